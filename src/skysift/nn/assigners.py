"""Which object each anchor learns from.

Both assigners take (B, A, 5) anchors and return (B, A) indices into the boxes, or NEGATIVE or IGNORED.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from skysift.geometry import contains, hulls, overlapping_pairs, paired_iou
from skysift.nn.fusing import fusable
from skysift.nn.targets import Targets

NEGATIVE = -1
IGNORED = -2
TIE = 1e-5
"""IoUs this close, relatively, are equal but for rounding, as for an object inside several anchors."""


@torch.no_grad()
def atss(anchors: Tensor, level_sizes: Sequence[int], targets: Targets, min_side: float = 0) -> Tensor:
    """Adaptive training sample selection, on rotated IoU.

    Each object's candidates are the 9 nearest anchors of every level. Those whose IoU reaches the candidates'
    mean plus standard deviation, and whose centre is inside the object, are positive.
    """
    batch, count = anchors.shape[:2]
    if not len(targets.boxes):
        return anchors.new_full((batch, count), NEGATIVE, dtype=torch.long)
    boxes = targets.boxes.clone()
    boxes[:, 2:4] = boxes[:, 2:4].clamp(min=min_side)
    x, y = (anchors[..., k][targets.windows] - boxes[:, k, None] for k in (0, 1))
    nearest, start = [], 0
    for distances in (x * x + y * y).split(list(level_sizes), 1):
        nearest.append(distances.topk(min(9, distances.shape[1]), largest=False).indices + start)
        start += distances.shape[1]
    slots = torch.cat(nearest, 1) + targets.windows[:, None] * count
    owners = torch.arange(len(boxes), device=boxes.device)[:, None].expand_as(slots)
    candidates = anchors.flatten(0, 1)[slots]
    ious = _ious(boxes[owners.flatten()], candidates.flatten(0, 1)).view_as(slots)
    threshold = ious.mean(1, keepdim=True) + ious.std(1, keepdim=True)
    claims = torch.where((ious >= threshold) & contains(boxes[:, None], candidates[..., :2]), ious, 0)
    _, matched = _best_claims(batch * count, slots.flatten(), owners.flatten(), claims.flatten())
    return matched.view(batch, count)


@torch.no_grad()
def max_iou(
    anchors: Tensor,
    targets: Targets,
    positive: float,
    negative: float,
    rescue: float = 0,
    allowed: Tensor | None = None,
) -> Tensor:
    """Positive from `positive` up, negative below `negative`.

    Each object also keeps its best anchors, if their IoU is above `rescue`. Anchors that are not `allowed`
    are ignored.
    """
    batch, count = anchors.shape[:2]
    flat, boxes = anchors.flatten(0, 1), targets.boxes
    windows = torch.arange(batch * count, device=flat.device) // count
    if allowed is not None:
        windows = torch.where(allowed.flatten(), windows, batch)
    slots, owners = overlapping_pairs(hulls(flat), hulls(boxes), windows, targets.windows)
    ious = _ious(boxes[owners], flat[slots])
    best, matched = _best_claims(len(flat), slots, owners, ious)
    matched = torch.where(best >= positive, matched, torch.where(best < negative, NEGATIVE, IGNORED))
    tops = ious.new_zeros(len(boxes)).scatter_reduce(0, owners, ious, "amax")
    claims = (ious >= (1 - TIE) * tops[owners]) & (ious > rescue)
    _, rescued = _best_claims(len(flat), slots, owners, claims.float())
    matched = torch.where(rescued >= 0, rescued, matched).view(batch, count)
    return matched if allowed is None else torch.where(allowed, matched, IGNORED)


def sample(matched: Tensor, count: int, share: float) -> tuple[Tensor, Tensor]:
    """Windows and indices of `count` anchors per window, drawn at random: up to `share` of them positive."""
    lots, anchors = torch.rand(matched.shape, device=matched.device), matched.shape[1]
    drawn, rows = torch.where(matched >= 0, lots + 1, -1).topk(min(int(count * share), anchors))
    priority = torch.where(matched == NEGATIVE, lots, -1).scatter_reduce(1, rows, drawn, "amax")
    drawn, rows = priority.topk(min(count, anchors))
    windows, places = (drawn >= 0).nonzero(as_tuple=True)
    return windows, rows[windows, places]


@fusable(ragged=True)
def _ious(boxes: Tensor, anchors: Tensor) -> Tensor:
    return paired_iou(boxes, anchors)


def _best_claims(count: int, slots: Tensor, owners: Tensor, claims: Tensor) -> tuple[Tensor, Tensor]:
    """For each of `count` anchors, the strongest claim above 0 and its owner (the last on ties)."""
    best = claims.new_zeros(count).scatter_reduce(0, slots, claims, "amax")
    winners = torch.where((claims == best[slots]) & (claims > 0), owners, NEGATIVE)
    return best, slots.new_full((count,), NEGATIVE).scatter_reduce(0, slots, winners, "amax")
