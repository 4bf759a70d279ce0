"""Running the detector on windows of one raster."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from skysift.imagery import Pixels, Raster
from skysift.runtime.candidates import Candidates
from skysift.runtime.foreign import ForeignModel
from skysift.runtime.model import Model
from skysift.scan.plan import plan
from skysift.scan.tiled import by_call, halves, plan_tiled
from skysift.scan.windows import BLOCK, LATTICE, Window, around, coverage, enclosing, tiles, tiles_of


class Look(NamedTuple):
    """One run of the whole detector."""

    window: Window
    found: Candidates
    """In the raster's coordinates."""
    heat: np.ndarray | None = None
    """Per lattice cell of the window, OAN's score over its threshold, where the model has one."""


class Patch(NamedTuple):
    """Pixels that have been read already."""

    window: Window
    pixels: Pixels

    def cut(self, window: Window) -> Pixels:
        rows, columns = window.slices(self.window)
        return self.pixels.crop(columns.start, rows.start, columns.stop, rows.stop)


@dataclass(frozen=True)
class Looker:
    raster: Raster
    model: Model
    labels: np.ndarray
    """The classes wanted."""
    min_score: float

    @property
    def scene(self) -> Window:
        return Window(0, 0, self.raster.width, self.raster.height)

    def tiles(self) -> list[Window]:
        """The windows of an ungated scan."""
        return tiles_of(self.model.tile, self.scene) if self.model.tile else tiles(self.scene)

    def plan(self, active: np.ndarray, block: Window) -> list[Window]:
        """The windows that hold the active cells of `block`."""
        return self.plan_scene([(block, active)])

    @property
    def plans_by_block(self) -> bool:
        """Whether a block's windows can run once it is scouted. If not, `plan_scene` needs all blocks."""
        return self.model.tile is None

    def plan_scene(self, blocks: Sequence[tuple[Window, np.ndarray]]) -> list[Window]:
        """The windows that hold the active cells of all blocks."""
        if self.model.tile:
            return plan_tiled(blocks, self.scene, self.model.tile)
        return [window for block, active in blocks for window in plan(active, block, self.scene)]

    def groups(self, windows: Sequence[Window]) -> list[list[Window]]:
        """`windows` as tasks for `look`: those of one block are read together, or those of one call."""
        if isinstance(self.model, ForeignModel) and self.model.detector.fixed:
            return by_call(self._fitted(windows), self.model)
        groups = defaultdict(list)
        for window in windows:
            groups[window.y0 // BLOCK, window.x0 // BLOCK].append(window)
        return [groups[key] for key in sorted(groups)]

    def read(self, window: Window) -> Patch:
        return Patch(window, self.raster.read(*window))

    def look(
        self, windows: Sequence[Window], patch: Patch | None = None, oan: float | None = None
    ) -> list[Look]:
        """Detect in each window. One that holds no data, or that OAN stops, gives no Look."""
        if not windows:
            return []
        windows = self._fitted(windows)
        if patch is None and 2 * sum(window.area for window in windows) > enclosing(windows).area:
            patch = self.read(enclosing(windows))
        return self._detect(windows, [(patch or self.read(window)).cut(window) for window in windows], 1, oan)

    def look_reduced(self, window: Window, shrink: int) -> list[Look]:
        return self._detect([window], [self.raster.read(*window, shrink)], shrink, None)

    def _fitted(self, windows: Sequence[Window]) -> Sequence[Window]:
        """With any window that is larger than the detector's tile cut into tiles."""
        size = self.model.tile
        return [tile for window in windows for tile in tiles_of(size, window)] if size else windows

    def _detect(
        self, windows: Sequence[Window], views: list[Pixels], shrink: int, oan: float | None
    ) -> list[Look]:
        jobs = [
            (w, view, part) for w, view in zip(windows, views, strict=True) if (part := data_bounds(view))
        ]
        images = [view.rgb[part.y0 : part.y1, part.x0 : part.x1] for _, view, part in jobs]
        looks = []
        for (window, view, part), verdict in zip(
            jobs, self.model.detect(images, self.min_score, oan), strict=True
        ):
            full = verdict is not None and verdict.full and shrink == 1
            # A window that shared a full canvas may have room enough on its own.
            if full and (again := [window] if len(jobs) > 1 else halves(window)):
                looks += [look for each in again for look in self.look([each], Patch(window, view))]
            elif verdict is not None:
                found = self._wanted(verdict.found).placed(part.x0, part.y0)
                if view.valid is not None:
                    columns, rows = (
                        found.boxes[:, :2].clip(0, np.array(view.valid.shape[::-1]) - 1).astype(int).T
                    )
                    found = found[view.valid[rows, columns]]
                heat = self._heat(window, part, verdict.objectness) if shrink == 1 else None
                looks.append(Look(window, found.placed(window.x0, window.y0, shrink), heat))
        return looks

    def _wanted(self, found: Candidates) -> Candidates:
        """The boxes of the wanted classes. The others demote their rivals now, as they cannot later."""
        if len(self.labels) < len(self.model.classes):
            found = self.model.settled(found, self.min_score)
        return found[np.isin(found.labels, self.labels)]

    def _heat(self, window: Window, part: Window, objectness: np.ndarray | None) -> np.ndarray | None:
        if objectness is None or not (threshold := self.model.manifest.thresholds.oan):
            return None
        heat = np.full(coverage([], window).shape, -1, np.float32)
        cells = heat[part.slices(Window(0, 0, 0, 0), LATTICE)]
        cells[:] = cv2.resize(objectness / threshold, cells.shape[::-1], interpolation=cv2.INTER_NEAREST)
        return heat


def data_bounds(pixels: Pixels) -> Window | None:
    """The part of an image that holds data, on the lattice and with a rim of the fill; None if none does."""
    whole = Window(0, 0, pixels.rgb.shape[1], pixels.rgb.shape[0])
    if pixels.valid is None:
        return whole
    x, y, width, height = cv2.boundingRect(pixels.valid.view(np.uint8))
    return around((x, y, x + width, y + height), whole).grown(LATTICE, whole) if width else None
