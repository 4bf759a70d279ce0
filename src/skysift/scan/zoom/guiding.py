"""Scouting only part of a view: its band of a photo, or the ground that the main view's scout pointed at."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from skysift.geo.resolution import Resolution
from skysift.scan.coordinator import Executor
from skysift.scan.plan import plan
from skysift.scan.scouting import NO_GROUND
from skysift.scan.tasks import Job, Task, TaskResult
from skysift.scan.windows import CELL, Window

WARM = 0.1
"""Ground is enlarged for the scout from this share of its threshold in the main view, where small objects
are faint."""
OVERLAP = 1.03
"""Bands overlap by this factor of resolution, so that an object on the line is in both."""


@dataclass(frozen=True)
class Band:
    """The ground of an oblique photo that has about one resolution, in a view's pixels."""

    ruler: Resolution
    limits: tuple[float, float]
    ratio: tuple[float, float]
    """The scene's pixels to one of the view's."""

    def contains(self, points: np.ndarray, reach: float = 0) -> np.ndarray:
        """Whether (..., 2) `points` lie in it, or within `reach` of it along x and y."""
        assert self.ruler.slope is not None
        slack = reach * np.abs(np.multiply(self.ruler.slope[:2], self.ratio)).sum()
        scale = self.ruler.pixels_per_metre(points * self.ratio)
        return (scale + slack >= self.limits[0] / OVERLAP) & (scale - slack <= self.limits[1] * OVERLAP)


Prior = Callable[[Window], np.ndarray]
"""Gives a window's cells a heat before they are scouted. Those under `WARM` keep it, and are not scouted."""


def everywhere(block: Window) -> np.ndarray:
    return np.ones(centres(block).shape[:2], np.float32)


def carried_over(heat: np.ndarray, factor: np.ndarray) -> Prior:
    """`heat` as the prior of a view whose x and y, times `factor`, are those of the heat's view."""
    reach = int(np.ceil(factor.max())) | 1
    heat = cv2.dilate(heat.astype(np.float32), np.ones((reach, reach), np.uint8))

    def prior(block: Window) -> np.ndarray:
        cells = (centres(block) * factor // CELL).astype(int).clip(0, np.array(heat.shape[::-1]) - 1)
        return np.asarray(heat[cells[..., 1], cells[..., 0]])

    return prior


def guided(executor: Executor, prior: Prior) -> Executor:
    """`executor`, with the scouting of each block cut down to its warm parts.

    Those are ordinary tasks, so a journal or a cluster needs to know nothing of the prior. The audit samples
    the cold ground as it does any that was skipped.
    """

    def perform(job: Job, task: Task) -> TaskResult:
        if not task.scout:
            return executor.perform(job, task)
        [block] = task.windows
        heat = np.where(job.wanted(block), prior(block), NO_GROUND).astype(np.float32)
        parts = plan((heat >= WARM) | (job.kept(block) & (heat >= 0)), block, block)
        if sum(part.area for part in parts) > block.area / 2:
            parts = [block]
        results = []
        for part in parts:
            done = executor.perform(job, Task((part,), scout=True))
            heat[part.slices(block, CELL)] = done.heat
            results += done.results
        return TaskResult(results, heat)

    return executor._replace(perform=perform)


def unscouted(executor: Executor, prior: Prior) -> Executor:
    """`executor`, with `prior` in the scout's place. The audit samples the rest as usual."""

    def perform(job: Job, task: Task) -> TaskResult:
        if not task.scout:
            return executor.perform(job, task)
        [block] = task.windows
        heat = np.where(job.wanted(block), prior(block), NO_GROUND).astype(np.float32)
        regions = job.view.policy.block_regions(job.active(block, heat), block, job.view.extent)
        return TaskResult(executor.perform(job, Task(tuple(regions))).results if regions else [], heat)

    return executor._replace(perform=perform)


def centres(window: Window) -> np.ndarray:
    """(rows, columns, 2) the x and y of its cells' middles."""
    xs, ys = np.arange(window.x0, window.x1, CELL), np.arange(window.y0, window.y1, CELL)
    return np.stack(np.meshgrid(xs, ys), -1) + CELL / 2
