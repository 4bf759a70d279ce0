"""Greedy non-maximum suppression of oriented boxes."""

from skysift.geometry.arrays import Array, arange, floating, namespace
from skysift.geometry.boxes import hulls
from skysift.geometry.overlap import paired_iou
from skysift.geometry.pairs import Sweep

_FIRST_BATCH = 256
_PAIRS_PER_BOX = 12
"""A batch shrinks until its boxes have about this many neighbours within it."""


def nms(boxes: Array, scores: Array, threshold: float, groups: Array | None = None) -> Array:
    """Indices of the boxes kept, best first. There is no cap, and ties go to the earlier box.

    A kept box removes the lower-scoring boxes of its integer group whose IoU with it is above `threshold`.
    The best boxes are settled in batches, and each batch's survivors thin all the rest at once, so that
    a crowd costs about one IoU per box rather than one per pair.
    """
    boxes = floating(boxes)
    xp = namespace(boxes)
    bounds, areas = hulls(boxes), boxes[:, 2] * boxes[:, 3]

    def sweep(a: Array, b: Array) -> Sweep:
        return Sweep(bounds[a], bounds[b], *(() if groups is None else (groups[a], groups[b])))

    def clash(a: Array, b: Array) -> Array:
        # The hulls' overlap bounds the boxes' overlap, which rules out most pairs cheaply.
        p, q = bounds[a], bounds[b]
        sides = xp.minimum(p[:, 2:], q[:, 2:]) - xp.maximum(p[:, :2], q[:, :2])
        likely = sides[:, 0] * sides[:, 1] * (1.01 + threshold) >= threshold * (areas[a] + areas[b])
        rows = xp.where(likely)[0]
        return rows[paired_iou(boxes[a[rows]], boxes[b[rows]]) > threshold]

    waiting = xp.argsort(-floating(scores), stable=True)
    kept, size = [waiting[:0]], _FIRST_BATCH
    while len(waiting):
        batch = waiting[:size]
        within = sweep(batch, batch)
        if size > _FIRST_BATCH and within.candidates > _PAIRS_PER_BOX * size:
            size //= 2
            continue
        i, j = within.pairs()
        i, j = i[i < j], j[i < j]
        rows = clash(batch[i], batch[j])
        survivors = batch[_settle(len(batch), i[rows], j[rows])]
        kept.append(survivors)
        if not len(waiting := waiting[size:]):
            break
        i, j = sweep(survivors, waiting).pairs()
        alive = arange(len(waiting), waiting) >= 0
        alive[j[clash(survivors[i], waiting[j])]] = False
        waiting, size = waiting[alive], size * 4
    return xp.concatenate(kept)


def _settle(count: int, better: Array, worse: Array) -> list[int]:
    """The ranks that survive when each surviving rank better[k] removes worse[k]."""
    order = namespace(better).argsort(better)
    alive = [True] * count
    for i, j in zip(better[order].tolist(), worse[order].tolist(), strict=True):
        if alive[i]:
            alive[j] = False
    return [rank for rank in range(count) if alive[rank]]
