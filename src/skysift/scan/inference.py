"""Running the detector on windows of one raster."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from skysift.imagery import Pixels, Raster
from skysift.runtime.candidates import Candidates
from skysift.runtime.model import Model
from skysift.scan.policy import WindowPolicy, policy_for
from skysift.scan.tiled import halves
from skysift.scan.windows import CELL, Window, around, coverage, enclosing


class WindowResult(NamedTuple):
    """One run of the whole detector."""

    window: Window
    found: Candidates
    """In the raster's coordinates."""
    heat: np.ndarray | None = None
    """Per cell of the window, OAN's score over its threshold, where the model has one."""


class Patch(NamedTuple):
    """Pixels that have been read already."""

    window: Window
    pixels: Pixels

    def cut(self, window: Window) -> Pixels:
        rows, columns = window.slices(self.window)
        return self.pixels.crop(columns.start, rows.start, columns.stop, rows.stop)


@dataclass(frozen=True)
class ScanView:
    """A scene at the size that a model sees it at, and what the model seeks there."""

    raster: Raster
    model: Model
    labels: np.ndarray
    """The classes sought."""
    min_score: float

    @property
    def extent(self) -> Window:
        return Window(0, 0, self.raster.width, self.raster.height)

    @cached_property
    def policy(self) -> WindowPolicy:
        return policy_for(self.model)

    def scout_thresholds(self) -> np.ndarray:
        """For each class sought."""
        return self.model.scout_thresholds(self.labels)

    def read(self, window: Window) -> Patch:
        return Patch(window, self.raster.read(*window))

    def detect(
        self, windows: Sequence[Window], patch: Patch | None = None, oan: float | None = None
    ) -> list[WindowResult]:
        """Detect in each window. One that holds no data, or that OAN stops, gives no result."""
        if not windows:
            return []
        windows = self.policy.split(windows)
        if patch is None and 2 * sum(window.area for window in windows) > enclosing(windows).area:
            patch = self.read(enclosing(windows))
        return self._detect(windows, [(patch or self.read(window)).cut(window) for window in windows], 1, oan)

    def detect_reduced(self, window: Window, shrink: int) -> list[WindowResult]:
        return self._detect([window], [self.raster.read(*window, shrink)], shrink, None)

    def _detect(
        self, windows: Sequence[Window], crops: list[Pixels], shrink: int, oan: float | None
    ) -> list[WindowResult]:
        inputs = [
            (w, crop, part) for w, crop in zip(windows, crops, strict=True) if (part := data_bounds(crop))
        ]
        images = [crop.rgb[part.y0 : part.y1, part.x0 : part.x1] for _, crop, part in inputs]
        results = []
        for (window, crop, part), prediction in zip(
            inputs, self.model.detect(images, self.min_score, oan), strict=True
        ):
            full = prediction is not None and prediction.full and shrink == 1
            # A window that shared a full canvas may have room enough on its own.
            if full and (again := [window] if len(inputs) > 1 else halves(window)):
                results += [result for each in again for result in self.detect([each], Patch(window, crop))]
            elif prediction is not None:
                found = self._sought(prediction.found).placed(part.x0, part.y0)
                if crop.valid is not None:
                    columns, rows = (
                        found.boxes[:, :2].clip(0, np.array(crop.valid.shape[::-1]) - 1).astype(int).T
                    )
                    found = found[crop.valid[rows, columns]]
                heat = self._heat(window, part, prediction.objectness) if shrink == 1 else None
                results.append(WindowResult(window, found.placed(window.x0, window.y0, shrink), heat))
        return results

    def _sought(self, found: Candidates) -> Candidates:
        """The boxes of the classes sought. The others demote their rivals now, as they cannot later."""
        if not len(found) or len(self.labels) == len(self.model.classes):
            return found
        found = self.model.settled(found, self.min_score)
        return found[np.isin(found.labels, self.labels)]

    def _heat(self, window: Window, part: Window, objectness: np.ndarray | None) -> np.ndarray | None:
        if objectness is None or not (threshold := self.model.manifest.thresholds.oan):
            return None
        heat = np.full(coverage([], window).shape, -1, np.float32)
        cells = heat[part.slices(Window(0, 0, 0, 0), CELL)]
        cells[:] = cv2.resize(objectness / threshold, cells.shape[::-1], interpolation=cv2.INTER_NEAREST)
        return heat


def boxes_of(results: Iterable[WindowResult]) -> Candidates:
    """All their boxes, duplicates included."""
    return Candidates.join(result.found for result in results)


def data_bounds(pixels: Pixels) -> Window | None:
    """The part of an image that holds data, in whole cells and with a rim of the fill; None if none does."""
    whole = Window(0, 0, pixels.rgb.shape[1], pixels.rgb.shape[0])
    if pixels.valid is None:
        return whole
    x, y, width, height = cv2.boundingRect(pixels.valid.view(np.uint8))
    return around((x, y, x + width, y + height), whole).grown(CELL, whole) if width else None
