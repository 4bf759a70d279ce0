"""TS4Net's anchor refinement module (arXiv 2108.03116)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from skysift.geometry import paired_iou
from skysift.nn import assigners
from skysift.nn.anchors import flatten, square_anchors
from skysift.nn.coders import CODERS
from skysift.nn.config import NetworkConfig, StageConfig
from skysift.nn.fpn import STRIDES
from skysift.nn.layers import Branch
from skysift.nn.losses import focal
from skysift.nn.targets import Targets


class TS4NetHead(nn.Module):
    """Cascaded stages: each turns the anchors that it is given into better ones for the next.

    The first starts from one square anchor per cell. Only the last stage's scores are reported; the
    earlier class branches serve training alone.
    """

    def __init__(self, config: NetworkConfig, classes: int) -> None:
        super().__init__()
        self.config, self.coder = config, CODERS[config.coder]
        levels = len(STRIDES)
        self.scores = nn.ModuleList(Branch(config.layers, levels, classes, 0.01) for _ in config.stages)
        self.boxes = nn.ModuleList(Branch(config.layers, levels, self.coder.size) for _ in config.stages)

    def predict(self, pyramid: list[Tensor], min_score: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The boxes, scores, labels and windows of every anchor and class that scores above `min_score`."""
        inputs, deltas = self._regress(pyramid)
        scores = _output(self.scores[-1], self.scores[-1](inputs[-1])).sigmoid()
        windows, cells, labels = (scores > min_score).nonzero().unbind(1)
        boxes = torch.cat(square_anchors(pyramid, STRIDES))[cells]
        for stage in deltas:
            boxes = self.coder.decode(stage[windows, cells], boxes)
        return boxes, scores[windows, cells, labels], labels, windows

    def losses(self, pyramid: list[Tensor], targets: Targets) -> dict[str, Tensor]:
        inputs, deltas = self._regress(pyramid)
        logits = [_output(branch, branch(x)) for branch, x in zip(self.scores, inputs, strict=True)]
        levels = square_anchors(pyramid, STRIDES)
        anchors = torch.cat(levels).expand(len(pyramid[0]), -1, -1)
        known = flatten([targets.known_at(stride) for stride in STRIDES])
        losses = {}
        for k, stage in enumerate(self.config.stages):
            if k:
                anchors = self.coder.decode(deltas[k - 1].detach(), anchors)
            matched = _assign(stage, anchors, [len(level) for level in levels], targets)
            losses[f"class{k + 1}"], losses[f"box{k + 1}"] = self._stage_losses(
                logits[k], deltas[k], anchors, matched, known, targets
            )
        return losses

    def _regress(self, pyramid: list[Tensor]) -> tuple[list[list[Tensor]], list[Tensor]]:
        """Each stage's input maps and its (B, A, coder size) deltas."""
        inputs, deltas, maps = [], [], pyramid
        for branch in self.boxes:
            inputs.append(maps)
            features = branch(maps)
            deltas.append(_output(branch, features))
            if self.config.cascade:
                maps = [x + y for x, y in zip(maps, features, strict=True)]
        return inputs, deltas

    def _stage_losses(
        self,
        logits: Tensor,
        deltas: Tensor,
        anchors: Tensor,
        matched: Tensor,
        known: Tensor,
        targets: Targets,
    ) -> tuple[Tensor, Tensor]:
        positive = (matched >= 0).nonzero(as_tuple=True)
        objects = matched[positive]
        truth, deltas, anchors = targets.boxes[objects], deltas[positive], anchors[positive]
        box = functional.smooth_l1_loss(
            deltas, self.coder.encode(truth, anchors), beta=1 / 9, reduction="sum"
        )
        ious = paired_iou(truth, self.coder.decode(deltas, anchors))
        box = box + self.config.iou_loss * (1 - ious).sum()

        entries = (*positive, targets.labels[objects])
        wanted = torch.zeros_like(logits)
        wanted[entries] = ious.detach() if self.config.iou_scores else 1
        counted = known & (matched != assigners.IGNORED)[..., None]
        counted[entries] = True
        score = (focal(logits, wanted, None if self.config.iou_scores else 0.25) * counted).sum()
        count = max(len(objects), len(logits))
        return score / count, box / count


def _output(branch: nn.Module, features: list[Tensor]) -> Tensor:
    """A branch's outputs per anchor, in float32 whatever precision the convolutions ran in."""
    assert isinstance(branch, Branch)
    return flatten([branch.output(x) for x in features]).float()


def _assign(stage: StageConfig, anchors: Tensor, level_sizes: list[int], targets: Targets) -> Tensor:
    if stage.assigner == "atss":
        return assigners.atss(anchors, level_sizes, targets, stage.min_side)
    return assigners.max_iou(anchors, targets, stage.positive, stage.negative)
