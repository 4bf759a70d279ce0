"""Where a main view may hold an object that is too large for it.

The detector gives such an object, or part of it, a long box with a low score. A task passes every long box on
as a further row with a score of 0, so that a journal or a cluster needs to know nothing of them.
"""

from dataclasses import replace

import numpy as np

from skysift.geometry import hulls
from skysift.runtime.candidates import Candidates
from skysift.scan.coordinator import Executor
from skysift.scan.tasks import Job, Task, TaskResult
from skysift.scan.windows import CELL, Window, around, coverage
from skysift.scan.zoom.guiding import Prior

LONG, FAINT = 0.8, 0.4
"""A box counts from that share of the length at which objects are too large, and of the default score."""


def glimpses_in(found: Candidates, oversized: float, default_score: float) -> Candidates:
    long = found[(found.boxes[:, 2:4].max(1) > LONG * oversized) & (found.scores >= FAINT * default_score)]
    return replace(long, scores=np.zeros_like(long.scores))


class Glimpses:
    """Those of one view."""

    def __init__(self) -> None:
        self._boxes: list[np.ndarray] = []

    def __bool__(self) -> bool:
        return bool(self._boxes)

    def gathering(self, executor: Executor) -> Executor:
        """`executor`, with the glimpses taken out of its results."""

        def perform(job: Job, task: Task) -> TaskResult:
            done, results = executor.perform(job, task), []
            for result in done.results:
                glimpsed = result.found.scores == 0
                self._boxes.extend(result.found.boxes[glimpsed])
                results.append(result._replace(found=result.found[~glimpsed]))
            return done._replace(results=results)

        return executor._replace(perform=perform)

    def around(self, extent: Window, factor: np.ndarray) -> Prior:
        """The cells near them, in a view whose x and y, times `factor`, are those of their own."""
        boxes = np.array(self._boxes)
        bounds = (hulls(boxes) + boxes[:, 2:4].max(1)[:, None] * (-1, -1, 1, 1) / 4) / np.tile(factor, 2)
        cells = coverage((around(row, extent) for row in bounds.tolist()), extent)
        return lambda block: cells[block.slices(extent, CELL)]
