"""The worker's side of a scan: tasks, which threads share out, a journal records and a cluster receives."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from skysift.errors import SkysiftError
from skysift.runtime.candidates import NOTHING, Candidates
from skysift.runtime.foreign import ForeignModel
from skysift.scan.inference import ScanView, WindowResult
from skysift.scan.plan import MAX_MARGIN
from skysift.scan.scouting import HALO, NO_GROUND, rated_cells, scout_heat
from skysift.scan.windows import CELL, Window, coverage

if TYPE_CHECKING:
    from skysift.geo.area import Area


class Task(NamedTuple):
    """Detect in `windows`; or, with `scout`, in the regions that the scout picks in that one block."""

    windows: tuple[Window, ...]
    scout: bool = False
    oan: float | None = None
    shrink: int = 1
    features: str | None = None
    """Instead, describe the cells of that one block, for the learnt gate of this name."""


class TaskResult(NamedTuple):
    results: list[WindowResult]
    heat: np.ndarray | None = None
    """Per cell of the block, the scout's score over its threshold."""
    features: np.ndarray | None = None
    """(rows, columns, width) codes, where the block has ground. Its `heat` then says only which cells do."""


class Halt(SkysiftError):
    """A failure that is no one image's fault, so that going on to the next would not help."""


@dataclass(frozen=True)
class Job:
    """All that a worker needs for one view. A task's result depends on this and the task alone."""

    view: ScanView
    area: Area | None
    """In the view's pixels."""
    key: Hashable = 0
    """Describes its view in full, in plain values, so that another machine can make the same job."""
    whole: bool = False
    """Whether the model sees the view as one window."""
    keep: Callable[[], np.ndarray] | None = None
    """Gives the cells of the view that are active whatever the gate says. It may block."""
    repeat: bool = False
    """Whether its ground has been audited in another view already, so that one small sample will do."""
    hints_below: float = 0
    """As the scanner's."""
    elsewhere: Candidates = NOTHING
    """The boxes that another view has found, in this one's pixels. The audit takes them for no loss."""

    def perform(self, task: Task) -> TaskResult:
        """Do one task, here and now."""
        if task.features:
            return self._describe(task.windows[0], task.features)
        if task.scout:
            return self._scout(*task.windows)
        if task.shrink > 1:
            return TaskResult(self.view.detect_reduced(task.windows[0], task.shrink))
        return TaskResult(self.view.detect(task.windows, oan=task.oan))

    def tiles(self) -> list[Window]:
        """The windows of an ungated scan."""
        return [self.view.extent] if self.whole else self.view.policy.tiles(self.view.extent)

    def wanted(self, window: Window) -> np.ndarray:
        """The cells of `window` that touch the area of interest."""
        return ~coverage([], window) if self.area is None else self.area.cells(*window, CELL)

    def kept(self, window: Window) -> np.ndarray:
        """The cells of `window` that no gate may skip."""
        if self.keep is None:
            return coverage([], window)
        return self.keep()[window.slices(self.view.extent, CELL)]

    def active(self, block: Window, heat: np.ndarray) -> np.ndarray:
        """The cells of `block` that the detector must see, given the scout's `heat`."""
        return (heat >= 1) | (self.kept(block) & (heat >= 0))

    def _describe(self, block: Window, gate: str) -> TaskResult:
        view, ground, codes = self.view, self.wanted(block), None
        assert isinstance(view.model, ForeignModel)
        if ground.any():
            net, names = view.model.feature_net(gate), [view.model.classes[k] for k in view.labels]
            patch = None if view.raster.has_overviews else view.read(block.grown(HALO, view.extent))
            codes, ground = rated_cells(view, block, patch, lambda shrunk: net(shrunk, names))
        return TaskResult([], np.where(ground, 0, NO_GROUND), codes)

    def _scout(self, block: Window) -> TaskResult:
        """Scout a block and detect in its regions, decoding its pixels once."""
        view, wanted = self.view, self.wanted(block)
        if not wanted.any():
            return TaskResult([], np.full(wanted.shape, NO_GROUND, np.float32))
        patch = None if view.raster.has_overviews else view.read(block.grown(MAX_MARGIN, view.extent))
        heat = np.where(wanted, scout_heat(view, block, patch), NO_GROUND)
        if not view.policy.plans_by_block:
            return TaskResult([], heat)
        regions = view.policy.block_regions(self.active(block, heat), block, view.extent)
        return TaskResult(view.detect(regions, patch), heat)
