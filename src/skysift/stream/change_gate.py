"""Scanning only the ground of a frame that is new, has changed, or lately held an object."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from skysift.detections import Detections
from skysift.geo.scene import Scene
from skysift.geometry import hulls
from skysift.geometry.homography import carry_boxes, shrinking
from skysift.scan.coordinator import Executor
from skysift.scan.scouting import NO_GROUND
from skysift.scan.tasks import Job, Task, TaskResult
from skysift.scan.windows import CELL, Window, around, coverage
from skysift.scan.zoom.guiding import carried_over, guided

WATCH = 0.7
"""Seconds for which the place of a box is scanned again, even though the detector has lost it."""
DOUBTFUL = 0.5
"""A box with this share of the lowest score is not reported, but its place is watched too."""
_CHANGE = 10
"""Grey levels by which a pixel must lie outside the range of its neighbours in the earlier frame. A quarter
of that range is added, for what resampling does to sharp detail."""

Keep = Callable[[], Detections] | None


def changed_cells(
    before: np.ndarray, now: np.ndarray, motion: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """The cells of a frame of that `size` in or beside which its reduced copy, `now`, shows anything new."""
    small = now.shape[1], now.shape[0]
    shrink, flags = shrinking(size, small), cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    before, now = (cv2.GaussianBlur(each, (3, 3), 0) for each in (before, now))
    # Black stands for ground that was out of view.
    warp = shrink @ motion @ np.linalg.inv(shrink)
    before = cv2.warpPerspective(np.maximum(before, 1), warp, small, None, flags)
    shown, near = np.greater(before, 0).view(np.uint8), np.ones((3, 3), np.uint8)
    exposure = (cv2.mean(now, shown)[0] + 1) / (cv2.mean(before, shown)[0] + 1)
    before = cv2.convertScaleAbs(before, alpha=exposure)
    low, high = cv2.erode(before, near), cv2.dilate(before, near)
    excess = cv2.max(cv2.subtract(now, high), cv2.subtract(low, now))
    changed = (excess > (high - low) // 4 + _CHANGE) | (shown == 0)
    rows, columns = (
        np.arange(0, side, CELL) * less // side for side, less in zip(size[::-1], now.shape, strict=True)
    )
    cells = np.logical_or.reduceat(np.logical_or.reduceat(changed, rows, 0), columns, 1)
    return cv2.dilate(cells.view(np.uint8), near).view(bool)


class _Seen(NamedTuple):
    """The boxes of one frame, which are added as its scan goes on."""

    time: float
    boxes: list[np.ndarray]
    motion: np.ndarray
    """From its frame to that of the gate which holds this."""


class ChangeGate:
    """Narrows the scan of one frame. It hands the places of recent boxes on to the next frame's gate."""

    def __init__(
        self, scene: Scene, cells: np.ndarray | None, motion: np.ndarray | None, previous: ChangeGate | None
    ) -> None:
        """`cells` are those that have changed, or None for all. `motion` leads to the previous frame."""
        self._cells, self._extent = cells, Window(0, 0, scene.width, scene.height)
        self._own = _Seen(scene.time or 0, [], np.eye(3))
        self._earlier: list[_Seen] = []
        if previous:
            onward = np.eye(3) if motion is None else np.linalg.inv(motion)
            recent = [each for each in previous._earlier if self._own.time - each.time <= WATCH]
            self._earlier = [each._replace(motion=onward @ each.motion) for each in (*recent, previous._own)]

    def scan(
        self, scan: Callable[[Keep, Executor], Detections], before: Keep, executor: Executor | None
    ) -> Detections:
        """`before` waits for the scan of the previous frame. No result depends on how long that takes."""
        if before is None:
            return scan(None, self._watching(executor or Executor()))
        watched = cache(partial(self._watched, before))
        executor = self._watching(executor or Executor())
        if self._cells is not None:
            executor = self._narrowed(executor, self._cells, watched)
        found = scan(watched, executor)
        before()  # The next gate reads the earlier ones' boxes once this one has ended.
        return found

    def _watched(self, before: Callable[[], Detections]) -> Detections:
        last = before()
        carried = [
            carry_boxes(each.motion, np.concatenate(each.boxes)) for each in self._earlier if each.boxes
        ]
        boxes = np.concatenate([np.zeros((0, 5)), *carried])
        boxes = boxes[np.isfinite(boxes).all(1)]
        return Detections(boxes, np.ones(len(boxes)), np.zeros(len(boxes), int), last.classes, last.scene)

    def _watching(self, executor: Executor) -> Executor:
        """`executor`, with its boxes noted, doubtful ones too. The scan gets only those that it asked for."""

        def perform(job: Job, task: Task) -> TaskResult:
            view, floor = job.view, job.view.min_score
            done = executor.perform(replace(job, view=replace(view, min_score=DOUBTFUL * floor)), task)
            onto_frame = np.diag([*self._ratio(view.extent), 1])
            results = []
            for each in done.results:
                glimpsed = each.found.scores == 0
                if not glimpsed.all():
                    self._own.boxes.append(carry_boxes(onto_frame, each.found.boxes[~glimpsed]))
                results.append(each._replace(found=each.found[glimpsed | (each.found.scores >= floor)]))
            return done._replace(results=results)

        return executor._replace(perform=perform)

    def _narrowed(
        self, executor: Executor, changed: np.ndarray, watched: Callable[[], Detections]
    ) -> Executor:
        """`executor`, with the scouting of blocks, and the tiles of a model without a scout, cut down."""

        @cache
        def due() -> np.ndarray:
            bounds = hulls(watched().boxes).tolist()
            return changed | coverage((around(row, self._extent) for row in bounds), self._extent)

        def perform(job: Job, task: Task) -> TaskResult:
            ratio = self._ratio(job.view.extent)
            if task.scout:
                prior = carried_over(due(), ratio)
                return guided(executor, lambda block: np.where(prior(block), 1, NO_GROUND)).perform(job, task)
            if task.shrink == 1 and set(task.windows) <= set(tiles := job.tiles()) and len(tiles) > 1:
                prior = carried_over(due(), ratio)
                task = task._replace(windows=tuple(tile for tile in task.windows if prior(tile).any()))
            return executor.perform(job, task) if task.windows else TaskResult([])

        return executor._replace(perform=perform)

    def _ratio(self, view: Window) -> np.ndarray:
        return np.array([self._extent.width / view.width, self._extent.height / view.height])
