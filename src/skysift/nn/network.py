"""A detector with its two gates, and the three parts in which it is run."""

from torch import Tensor, nn

from skysift.nn.backbone import Backbone
from skysift.nn.config import NetworkConfig
from skysift.nn.detectors.ts4net import TS4NetHead
from skysift.nn.fpn import FPN, STRIDES
from skysift.nn.oan import OanHead
from skysift.nn.scout import Scout
from skysift.nn.targets import Targets


class Network(nn.Module):
    """Images are (B, H, W, 3) uint8 RGB, with sides that are multiples of 32."""

    def __init__(self, config: NetworkConfig, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.backbone = Backbone(config.backbone, STRIDES[:3], pretrained)
        self.oan = OanHead(self.backbone.channels[-1], config.oan)
        self.neck = FPN(self.backbone.channels, config.layers)
        self.head = TS4NetHead(config, classes)
        self.scout = Scout(config.scout, classes, pretrained)

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """The training losses, whose sum is the objective. Training is never gated."""
        maps = self.backbone(images)
        return {
            **self.head.losses(self.neck(maps), targets),
            "oan": self.oan.loss(self.oan(maps[-1]), targets),
            "scout": self.scout.loss(images, targets),
        }

    def class_outputs(self) -> list[str]:
        """The names of the weights that have one row per class."""
        layers = ["scout.output", *(f"head.scores.{k}.output" for k in range(len(self.head.scores)))]
        return [f"{layer}.{kind}" for layer in layers for kind in ("weight", "bias")]

    def run_scout(self, shrunk: Tensor) -> tuple[Tensor, ...]:
        """(B, K, rows, columns) scores."""
        return (self.scout(shrunk).sigmoid(),)

    def run_trunk(self, images: Tensor) -> tuple[Tensor, ...]:
        """OAN's (B, rows, columns) scores, then the backbone's maps."""
        maps = self.backbone(images)
        return self.oan(maps[-1]).sigmoid(), *maps

    def run_head(self, min_score: Tensor, *maps: Tensor) -> tuple[Tensor, ...]:
        """Flat boxes, scores, labels and window indices, before NMS."""
        return self.head.predict(self.neck(list(maps)), min_score)
