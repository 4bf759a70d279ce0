"""One-stage heads: RetinaNet (arXiv 1708.02002), and TS4Net's cascade of two (arXiv 2108.03116)."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from skysift.geometry import paired_iou
from skysift.nn import assigners
from skysift.nn.anchors import make_anchors
from skysift.nn.coders import Coder, stage_coder
from skysift.nn.config import NetworkConfig, StageConfig
from skysift.nn.detectors.head import ClassRows, Head
from skysift.nn.fusing import fusable
from skysift.nn.layers import Branch
from skysift.nn.losses import focal
from skysift.nn.targets import Targets

PRIOR = 0.01


class CascadeStep(NamedTuple):
    """One stage's view of a training batch."""

    maps: list[Tensor]
    """What its class branch reads."""
    deltas: Tensor
    anchors: Tensor
    matched: Tensor
    """(B, A), as the assigners give it."""


class DenseHead(Head):
    """Cascaded stages: each turns the anchors that it is given into better ones for the next.

    Only the last stage's scores are reported; the earlier class branches serve training alone.
    """

    strides = (8, 16, 32, 64, 128)

    def __init__(self, config: NetworkConfig, classes: int) -> None:
        super().__init__(config, classes)
        self.coders, shapes = (
            [stage_coder(config, k) for k in range(len(config.stages))],
            config.anchors.count,
        )
        self.scores: Any = nn.ModuleList(Branch(config.layers, shapes * classes, PRIOR) for _ in self.coders)
        self.boxes: Any = nn.ModuleList(Branch(config.layers, shapes * coder.size) for coder in self.coders)

    def predict(self, pyramid: list[Tensor], min_score: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        inputs, deltas = self.regress(pyramid)
        scores = self._logits(-1, inputs[-1]).sigmoid()
        windows, cells, labels = (scores > min_score).nonzero().unbind(1)
        boxes = torch.cat(self.anchors(pyramid))[cells]
        if any(self.config.longest):
            taught = self._taught(boxes, labels)
            windows, cells, labels, boxes = windows[taught], cells[taught], labels[taught], boxes[taught]
        for coder, stage in zip(self.coders, deltas, strict=True):
            boxes = coder.decode(torch.cat(stage, 1)[windows, cells], boxes)
        return self.reported(boxes, pyramid), scores[windows, cells, labels], labels, windows

    def losses(self, pyramid: list[Tensor], targets: Targets) -> dict[str, Tensor]:
        stages, losses = self.stages(pyramid, targets), {}
        first = stages[0].anchors
        known = targets.known_at(torch.arange(len(first), device=first.device)[:, None], first[:1])
        for k, (maps, deltas, anchors, matched) in enumerate(stages):
            losses[f"class{k + 1}"], losses[f"box{k + 1}"] = self._stage_losses(
                self.coders[k], self._logits(k, maps), deltas, anchors, matched, known, targets
            )
        return losses

    def stages(self, pyramid: list[Tensor], targets: Targets) -> list[CascadeStep]:
        levels = self.anchors(pyramid)
        anchors, stages = torch.cat(levels).expand(len(pyramid[0]), -1, -1), list[CascadeStep]()
        for config, maps, deltas in zip(self.config.stages, *self.regress(pyramid), strict=True):
            if stages:
                anchors = self.coders[len(stages) - 1].decode(stages[-1].deltas.detach(), anchors)
            matched = _assign(config, anchors, [len(level) for level in levels], targets)
            stages.append(CascadeStep(maps, torch.cat(deltas, 1), anchors, matched))
        return stages

    def class_outputs(self) -> dict[str, ClassRows]:
        return {f"scores.{k}.output": ClassRows(self.config.anchors.count) for k in range(len(self.scores))}

    def anchors(self, pyramid: list[Tensor]) -> list[Tensor]:
        return make_anchors(pyramid, self.strides, self.config.anchors)

    def regress(self, pyramid: list[Tensor]) -> tuple[list[list[Tensor]], list[list[Tensor]]]:
        """Per stage and level, the maps that its class branch reads, and its (B, A, coder size) deltas."""
        inputs, deltas, maps = [], [], pyramid
        for coder, branch in zip(self.coders, self.boxes, strict=True):
            inputs.append(maps)
            features = branch(maps)
            deltas.append(branch.outputs(features, coder.size))
            if self.config.cascade:
                maps = [x + y for x, y in zip(maps, features, strict=True)]
        return inputs, deltas

    def _taught(self, anchors: Tensor, labels: Tensor) -> Tensor:
        """Which anchors are small enough to have learnt their class. The finest level's always are."""
        finest = self.strides[0] * max(self.config.anchors.scales)
        sides = anchors.new_tensor(
            [max(2 * (length or math.inf), finest + 1) for length in self.config.longest]
        )
        return anchors[:, 2] * anchors[:, 3] <= sides[labels].square()

    def _logits(self, stage: int, maps: list[Tensor]) -> Tensor:
        return torch.cat(self.scores[stage].outputs(self.scores[stage](maps), self.classes), 1)

    def _stage_losses(
        self,
        coder: Coder,
        logits: Tensor,
        deltas: Tensor,
        anchors: Tensor,
        matched: Tensor,
        known: Tensor,
        targets: Targets,
    ) -> tuple[Tensor, Tensor]:
        positive = (matched >= 0).nonzero(as_tuple=True)
        objects = matched[positive]
        box, ious = self._box_loss(coder, targets.boxes[objects], deltas[positive], anchors[positive])
        entries = (*positive, targets.labels[objects])
        wanted = torch.zeros_like(logits)
        wanted[entries] = ious if self.config.iou_scores else 1
        counted = known & (matched != assigners.IGNORED)[..., None]
        counted[positive] = True  # An object of one class is of no other, whatever its dataset labels.
        score = (focal(logits, wanted, None if self.config.iou_scores else 0.25) * counted).sum()
        count = (matched >= 0).sum(1).clamp(min=1).sum()
        return score / count, box / count

    @fusable(ragged=True)
    def _box_loss(
        self, coder: Coder, truth: Tensor, deltas: Tensor, anchors: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Summed over the positive anchors; and the IoUs that their scores learn."""
        box = functional.smooth_l1_loss(
            deltas, coder.encode(truth, anchors), beta=self.config.beta, reduction="none"
        )
        box = (box * box.new_tensor(coder.weights)).sum()
        decoded = coder.decode(deltas, anchors)
        ious = paired_iou(truth, decoded)
        if self.config.iou_loss:
            box = box + self.config.iou_loss * (1 - ious).sum()
        if self.config.iou_slack:
            slack = self.config.iou_slack * truth.new_tensor([0, 0, 1, 1, 0])
            ious = paired_iou(truth + slack, decoded.detach() + slack)
        return box, ious.detach()


def _assign(stage: StageConfig, anchors: Tensor, level_sizes: list[int], targets: Targets) -> Tensor:
    if stage.assigner == "atss":
        return assigners.atss(anchors, level_sizes, targets, stage.min_side)
    return assigners.max_iou(anchors, targets, stage.positive, stage.negative)
