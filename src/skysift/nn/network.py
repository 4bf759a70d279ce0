"""A detector with its two gates, and the three parts in which it is run."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn

from skysift.nn.backbone import Backbone
from skysift.nn.config import NetworkConfig
from skysift.nn.detectors.dense import DenseHead
from skysift.nn.detectors.head import ClassRows, Head
from skysift.nn.detectors.s2anet import S2ANetHead
from skysift.nn.detectors.two_stage import TwoStageHead
from skysift.nn.fpn import FPN
from skysift.nn.grids import STRIDE
from skysift.nn.oan import OanHead
from skysift.nn.scout import Scout
from skysift.nn.targets import Targets

HEADS: dict[str, type[Head]] = {
    "ts4net": DenseHead,
    "retinanet-o": DenseHead,
    "faster-rcnn-o": TwoStageHead,
    "roi-transformer": TwoStageHead,
    "s2anet": S2ANetHead,
    "oriented-rcnn": TwoStageHead,
    "retinanet": DenseHead,
    "faster-rcnn": TwoStageHead,
}


class Network(nn.Module):
    """Images are (B, H, W, 3) uint8 RGB, with sides that are multiples of 32."""

    def __init__(self, config: NetworkConfig, classes: int, pretrained: bool = False) -> None:
        super().__init__()
        self.config, self.classes, head = config, classes, HEADS[config.arch]
        strides = tuple(stride for stride in head.strides if stride <= STRIDE)
        self.backbone = Backbone(config.backbone, (config.oan.stride, *strides), pretrained)
        self.oan = OanHead(self.backbone.channels[0], config.oan)
        self.neck = FPN(self.backbone.channels[1:], config.layers)
        self.head = head(config, classes)
        self.scout = Scout(config.scout, classes, pretrained)

    def forward(self, images: Tensor, targets: Targets) -> dict[str, Tensor]:
        """The training losses, whose sum is the objective. Training is never gated."""
        watched, *maps = self.backbone(images)
        losses = self.head.losses(self.neck(maps), targets.upright() if self.config.upright else targets)
        losses["oan"] = self.oan.loss(self.oan(watched), targets)
        if self.scout.output.weight.requires_grad:
            losses["scout"] = self.scout.loss(images, targets)
        return losses

    def run_scout(self, shrunk: Tensor) -> tuple[Tensor, ...]:
        """(B, K, rows, columns) scores."""
        return (self.scout(shrunk).sigmoid(),)

    def run_trunk(self, images: Tensor) -> tuple[Tensor, ...]:
        """OAN's (B, rows, columns) scores, then the maps that the neck reads."""
        watched, *maps = self.backbone(images)
        return self.oan(watched).sigmoid(), *maps

    def run_head(self, min_score: Tensor, *maps: Tensor) -> tuple[Tensor, ...]:
        """Flat boxes, scores, labels and window indices, before NMS."""
        return self.head.predict(self.neck(list(maps)), min_score)

    def class_outputs(self) -> dict[str, ClassRows]:
        """The weights that have rows for each class, by name."""
        layers = {f"head.{name}": rows for name, rows in self.head.class_outputs().items()}
        layers["scout.output"] = ClassRows()
        return {f"{layer}.{kind}": rows for layer, rows in layers.items() for kind in ("weight", "bias")}

    @torch.no_grad()
    def inherit(
        self, parent: Network, classes: Sequence[str], known: Sequence[str], renewed: Collection[str] = ()
    ) -> None:
        """Take `parent`'s weights; of its per-class outputs, those of the classes with the same name.

        Box outputs that only this network has, for headings, stay as they are. So do OAN's statistics,
        and the `renewed` parts.
        """
        outputs, theirs = self.class_outputs(), parent.state_dict()
        for key, own in self.state_dict().items():
            if key.split(".")[0] in renewed:
                continue
            if key in outputs:
                groups, extra = outputs[key].groups, [None] * outputs[key].background
                mine, old = [*classes, *extra], [*known, *extra]
                rows = [k for k, name in enumerate(mine) if name in old]
                inherited = theirs[key].reshape(groups, len(old), -1)[:, [old.index(mine[k]) for k in rows]]
                own.view(groups, len(mine), -1)[:, rows] = inherited
            elif own.shape != theirs[key].shape:
                groups = self.config.anchors.count
                old_rows = theirs[key].reshape(groups, -1)
                own.view(groups, -1)[:, : old_rows.shape[1]] = old_rows
            elif key != "oan.history":
                own.copy_(theirs[key])
