"""Where a main view may hold an object that is too large or too small for it.

The detector seldom overlooks such an object altogether: it gives it, or part of it, a box with a low score. A
task passes those boxes on as further rows with a score of 0, so that a journal or a cluster needs to know
nothing of them.
"""

from dataclasses import replace

import numpy as np

from skysift.geometry import hulls, overlapping_pairs, paired_iou
from skysift.runtime.candidates import NOTHING, Candidates
from skysift.scan.coordinator import Executor
from skysift.scan.tasks import Job, Task, TaskResult
from skysift.scan.windows import Window, around, coverage

LONG, FAINT = 0.8, 0.4
"""A box counts from that share of the length at which objects are too large, and of the default score."""
EXPLAINED = 0.3
"""A doubtful box that overlaps a sure one by this IoU is only a second opinion on it."""


def long_boxes(found: Candidates, oversized: float, default_score: float) -> Candidates:
    return found[(found.boxes[:, 2:4].max(1) > LONG * oversized) & (found.scores >= FAINT * default_score)]


def doubtful_boxes(found: Candidates, needed: np.ndarray, default_score: float) -> Candidates:
    """Those that more pixels could settle. `needed` is the length in pixels that is enough for each class."""
    sure = found[found.scores >= default_score]
    found = found[(found.scores < default_score) & (found.boxes[:, 2:4].max(1) < needed[found.labels])]
    i, j = overlapping_pairs(hulls(found.boxes), hulls(sure.boxes))
    return found[~np.isin(np.arange(len(found)), i[paired_iou(found.boxes[i], sure.boxes[j]) > EXPLAINED])]


def as_glimpses(found: Candidates) -> Candidates:
    return replace(found, scores=np.zeros_like(found.scores))


class Glimpses:
    """Those of one view."""

    def __init__(self) -> None:
        self._parts = [NOTHING]

    def gathering(self, executor: Executor) -> Executor:
        """`executor`, with the glimpses taken out of its results."""

        def perform(job: Job, task: Task) -> TaskResult:
            done, results = executor.perform(job, task), []
            for result in done.results:
                glimpsed = result.found.scores == 0
                self._parts.append(result.found[glimpsed])
                results.append(result._replace(found=result.found[~glimpsed]))
            return done._replace(results=results)

        return executor._replace(perform=perform)

    def long(self, oversized: float) -> np.ndarray:
        boxes = Candidates.join(self._parts).boxes
        return boxes[boxes[:, 2:4].max(1) > LONG * oversized]

    def short(self, labels: np.ndarray, needed: np.ndarray) -> np.ndarray:
        found = Candidates.join(self._parts)
        return found.boxes[
            np.isin(found.labels, labels) & (found.boxes[:, 2:4].max(1) < needed[found.labels])
        ]


def cells_near(boxes: np.ndarray, extent: Window, factor: np.ndarray) -> np.ndarray:
    """In a view whose x and y, times `factor`, are those of the boxes."""
    bounds = (hulls(boxes) + boxes[:, 2:4].max(1)[:, None] * (-1, -1, 1, 1) / 4) / np.tile(factor, 2)
    return coverage((around(row, extent) for row in bounds.tolist()), extent)
