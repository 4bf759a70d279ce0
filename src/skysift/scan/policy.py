"""What differs between models in a scan: their windows' shapes, how those are grouped, and duplicates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from skysift.geometry import paired_iou
from skysift.runtime.candidates import RIVAL_IOU, Candidates
from skysift.runtime.foreign import ForeignModel
from skysift.runtime.model import Model
from skysift.scan.plan import MAX_MARGIN, MAX_SIDE, plan
from skysift.scan.rounding import grown, rounded
from skysift.scan.tiled import by_call, plan_tiled
from skysift.scan.windows import BLOCK, Window, tiles, tiles_of

ActiveCells = Sequence[tuple[Window, np.ndarray]]
"""Blocks, each with the mask of its cells that the detector must see."""
MANY_BLOCKS = 12
"""A scene with so many keeps the cores busy without cutting full blocks in four, which costs 12% more."""


@dataclass(frozen=True)
class WindowPolicy:
    """For skysift's own networks, which take windows of any size. `extent` is always the whole image."""

    iou: float
    """Above this overlap, two boxes of a class are one object."""
    sides: tuple[int, ...] = ()
    """The lengths that windows are grown to, where windows of one shape run together, as on a GPU."""
    largest: tuple[int, int] = (1536, 1536)
    """A window that has to be wider or higher than this, to hold one object, is reduced."""
    lean: bool = False
    """Whether the network's maps are in 8 bits, so that a whole block fits in memory as one window."""

    plans_by_block: ClassVar[bool] = True
    """Whether a block's regions can run as soon as it is scouted, while its pixels are still at hand."""

    def tiles(self, extent: Window) -> list[Window]:
        """The windows of an ungated scan."""
        return tiles(extent)

    def block_regions(self, active: np.ndarray, block: Window, extent: Window) -> list[Window]:
        """Windows that hold the active cells of one block, and reach no more than `MAX_MARGIN` beyond it."""
        return rounded(self._plan(active, block, extent), self.sides, block.grown(MAX_MARGIN, extent))

    def regions(self, blocks: ActiveCells, extent: Window) -> list[Window]:
        """Windows that hold the active cells of all blocks."""
        return [self.grown(w, extent) for block, active in blocks for w in self._plan(active, block, extent)]

    def grown(self, window: Window, extent: Window) -> Window:
        """`window`, or a larger one that costs the model no more."""
        return grown(window, self.sides, extent)

    def split(self, windows: Sequence[Window]) -> Sequence[Window]:
        """With any window that is too large for the model cut into parts."""
        return windows

    def groups(self, windows: Sequence[Window]) -> list[list[Window]]:
        """The windows of each task. Those of one block go together, so that it is read once."""
        groups = defaultdict(list)
        for window in windows:
            groups[window.y0 // BLOCK, window.x0 // BLOCK].append(window)
        return [groups[key] for key in sorted(groups)]

    def distinct(self, found: Candidates, sources: np.ndarray) -> Candidates:
        """One box per object, best first. `sources` numbers the window that each box came from."""
        return found.suppressed(self.iou)

    def _plan(self, active: np.ndarray, block: Window, extent: Window) -> list[Window]:
        whole = self.lean and extent.area >= MANY_BLOCKS * BLOCK**2
        return plan(active, block, extent, BLOCK + 2 * MAX_MARGIN if whole else MAX_SIDE)


@dataclass(frozen=True)
class TilePolicy(WindowPolicy):
    """For another tool's detector, which was made for tiles of the size `largest`."""

    plans_by_block: ClassVar[bool] = False

    def tiles(self, extent: Window) -> list[Window]:
        return tiles_of(self.largest, extent)

    def regions(self, blocks: ActiveCells, extent: Window) -> list[Window]:
        return plan_tiled(blocks, extent, self.largest)

    def split(self, windows: Sequence[Window]) -> Sequence[Window]:
        return [tile for window in windows for tile in self.tiles(window)]

    def distinct(self, found: Candidates, sources: np.ndarray) -> Candidates:
        """Boxes that the detector gave together all stay. Only another window's better box removes one."""

        def repeats(i: np.ndarray, j: np.ndarray) -> np.ndarray:
            limits = np.where(found.labels[i] == found.labels[j], self.iou, RIVAL_IOU)
            same = sources[i] != sources[j]
            same[same] = paired_iou(found.boxes[i[same]], found.boxes[j[same]]) > limits[same]
            return same

        return found[~found.outranked(repeats)].ranked()


@dataclass(frozen=True, kw_only=True)
class PackingPolicy(TilePolicy):
    """For one that takes whole tiles only, so that small windows are packed side by side."""

    batch: int
    """How many tiles it takes in one call."""

    def groups(self, windows: Sequence[Window]) -> list[list[Window]]:
        return by_call(self.split(windows), self.largest, self.batch)


def policy_for(model: Model) -> WindowPolicy:
    """The one place where the scan asks what kind of model it has."""
    if not isinstance(model, ForeignModel):
        return WindowPolicy(model.manifest.nms, model.sides, lean=model.engine.arithmetic == "int8")
    iou, detector = model.manifest.nms, model.detector
    if detector.fixed:
        return PackingPolicy(iou, largest=detector.tile, batch=detector.batch)
    return TilePolicy(iou, largest=detector.tile)
