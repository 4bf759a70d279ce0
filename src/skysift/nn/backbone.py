"""Any timm network as a source of feature maps."""

import logging
from typing import Any

import timm
import torch
from torch import Tensor, nn

from skysift.errors import SkysiftError
from skysift.nn.config import BackboneConfig

MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)


class Backbone(nn.Module):
    """(B, H, W, 3) RGB on a 0-255 scale to one (B, C, H / stride, W / stride) map per stride."""

    mean: Tensor
    gain: Tensor

    def __init__(self, config: BackboneConfig, strides: tuple[int, ...], pretrained: bool = False) -> None:
        super().__init__()
        self.body = _create(config, pretrained)
        reductions = self.body.feature_info.reduction()
        if not set(strides) <= set(reductions):
            raise SkysiftError(f"backbone {config.name} has maps at strides {reductions}, not at {strides}")
        self.picks = [reductions.index(stride) for stride in strides]
        self.register_buffer("mean", torch.tensor(MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("gain", 1 / torch.tensor(STD).view(3, 1, 1), persistent=False)
        with torch.no_grad():
            self.channels = [m.shape[1] for m in self.eval()(torch.zeros(1, 64, 64, 3))]
        self.train()

    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self.body((images.permute(0, 3, 1, 2).float() - self.mean) * self.gain)
        return [maps[k] for k in self.picks]


def _create(config: BackboneConfig, pretrained: bool) -> Any:
    if not timm.is_model(config.name):
        raise SkysiftError(f"timm has no backbone called {config.name!r}; timm.list_models() names them")
    # timm warns about the classifier's weights, which a feature extractor has no use for.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    try:
        body = timm.create_model(config.name, pretrained=pretrained, features_only=True)
        for name in config.drop:
            body.set_submodule(name, nn.Identity(), strict=True)
    except (OSError, RuntimeError, AttributeError) as error:
        raise SkysiftError(f"cannot build backbone {config.name}: {str(error).splitlines()[0]}") from error
    return body
