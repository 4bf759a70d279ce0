"""Any timm network as a source of feature maps."""

import logging
from typing import Any, Self

import timm
import torch
from torch import Tensor, nn

from skysift.errors import SkysiftError
from skysift.nn.config import BackboneConfig
from skysift.nn.fusing import fusable
from skysift.nn.grids import MEAN, STD
from skysift.nn.layers import hasten


class Backbone(nn.Module):
    """(B, H, W, 3) RGB on a 0-255 scale to one (B, C, H / stride, W / stride) map per stride."""

    mean: Tensor
    gain: Tensor

    def __init__(self, config: BackboneConfig, strides: tuple[int, ...], pretrained: bool = False) -> None:
        super().__init__()
        self.body = _create(config, pretrained)
        hasten(self.body)
        reductions = self.body.feature_info.reduction()
        if not set(strides) <= set(reductions):
            raise SkysiftError(f"backbone {config.name} has maps at strides {reductions}, not at {strides}")
        self.picks = [reductions.index(stride) for stride in strides]
        self.register_buffer("mean", torch.tensor(MEAN).view(3, 1, 1), persistent=False)
        self.register_buffer("gain", 1 / torch.tensor(STD).view(3, 1, 1), persistent=False)
        self.frozen, probe = config.frozen, torch.zeros(1, 64, 64, 3)
        with torch.no_grad():
            self.channels = [m.shape[1] for m in self.eval()(probe)]
        if self.frozen:
            self._freeze_up_to(sum(reduction <= 4 for reduction in reductions) - 1, probe)
        self.train()

    @fusable()
    def forward(self, images: Tensor) -> list[Tensor]:
        maps = self._maps(images)
        if getattr(self.body, "output_fmt", None) == "NHWC":
            return [maps[k].permute(0, 3, 1, 2) for k in self.picks]
        return [maps[k] for k in self.picks]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen:
            for module in self.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        return self

    def _maps(self, images: Tensor) -> list[Tensor]:
        return self.body((images.permute(0, 3, 1, 2).float() - self.mean) * self.gain)

    @torch.enable_grad()
    def _freeze_up_to(self, index: int, probe: Tensor) -> None:
        """Freeze the weights that a map depends on, whatever the network calls them."""
        weights = list(self.parameters())
        gradients = torch.autograd.grad(self._maps(probe)[index].sum(), weights, allow_unused=True)
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.requires_grad_(gradient is None)


def _create(config: BackboneConfig, pretrained: bool) -> Any:
    if not timm.is_model(config.name):
        raise SkysiftError(f"timm has no backbone called {config.name!r}; timm.list_models() names them")
    # timm warns about the classifier's weights, which a feature extractor has no use for.
    logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
    # Swin is built for 224 px, where its last stage is one window, unless it is told otherwise.
    any_size: dict[str, Any] = {"strict_img_size": False, "always_partition": True}
    options = any_size if config.name.startswith("swin") else {}
    try:
        body = timm.create_model(config.name, pretrained=pretrained, features_only=True, **options)
        for name in config.drop:
            body.set_submodule(name, nn.Identity(), strict=True)
    except (OSError, RuntimeError, AttributeError) as error:
        raise SkysiftError(f"cannot build backbone {config.name}: {str(error).splitlines()[0]}") from error
    return body
