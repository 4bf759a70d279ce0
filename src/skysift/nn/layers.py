"""Convolution blocks shared by the FPN and the heads."""

import math

from torch import Tensor, nn

from skysift.nn.anchors import flatten
from skysift.nn.config import LayerConfig
from skysift.nn.depthwise import Depthwise
from skysift.nn.fusing import fusable
from skysift.nn.winograd import Conv3x3

LEVELS = 5
"""The maps in a feature pyramid."""


def conv3x3(inputs: int, outputs: int, light: bool, stride: int = 1) -> nn.Module:
    """A 3x3 convolution; when `light`, a depthwise-separable one that leaves the bias to a batch norm."""
    if not light:
        return Conv3x3(inputs, outputs) if stride == 1 else nn.Conv2d(inputs, outputs, 3, stride, 1)
    return nn.Sequential(
        (nn.Conv2d if stride == 1 else Depthwise)(inputs, inputs, 3, stride, 1, groups=inputs, bias=False),
        nn.Conv2d(inputs, outputs, 1, bias=False),
    )


def hasten(network: nn.Module) -> None:
    """Turn another library's convolutions into our faster kinds, where one suits."""
    for conv in network.modules():
        for kind in (Conv3x3, Depthwise):
            if type(conv) is nn.Conv2d and kind.suits(conv):
                conv.__class__ = kind


def norm(channels: int, light: bool) -> nn.Module:
    return nn.BatchNorm2d(channels) if light else nn.Identity()


def set_prior(layer: nn.Conv2d | nn.Linear, probability: float, std: float = 0.01) -> None:
    """Start an output layer at a constant sigmoid score, so that the many negatives do not swamp training."""
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=std)
    nn.init.constant_(layer.bias, math.log(probability / (1 - probability)))


class Branch(nn.Module):
    """A tower of convolutions and its output layer, shared by all levels. Batch norms are per level."""

    def __init__(
        self,
        config: LayerConfig,
        outputs: int,
        prior: float = 0.5,
        inputs: int | None = None,
        kernel: int = 3,
    ) -> None:
        super().__init__()
        width, light = config.width, config.light
        widths, kernel = [inputs or width] + [width] * (config.depth - 1), 1 if light else kernel
        self.convs = nn.ModuleList(conv3x3(channels, width, light) for channels in widths)
        self.norms = nn.ModuleList(norm(width, light) for _ in range(LEVELS * config.depth))
        self.output = Conv3x3(width, outputs) if kernel == 3 else nn.Conv2d(width, outputs, 1)
        for conv in self.convs:
            if isinstance(conv, nn.Conv2d):
                set_prior(conv, 0.5)
        set_prior(self.output, prior)

    @fusable()
    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        """The tower's features on each level."""
        for k, conv in enumerate(self.convs):
            maps = [self.norms[k * len(maps) + level](conv(x)).relu() for level, x in enumerate(maps)]
        return maps

    def outputs(self, features: list[Tensor], size: int) -> list[Tensor]:
        """Per level, (B, anchors, size) outputs, in float32 whatever precision the convolutions ran in."""
        return [flatten(self.output(x), size).float() for x in features]
