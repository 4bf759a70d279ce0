"""The scout's scores for one block."""

from collections.abc import Callable

import cv2
import numpy as np

from skysift.imagery import Pixels
from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK
from skysift.runtime.model import padded
from skysift.scan.inference import Patch, ScanView, data_bounds
from skysift.scan.windows import Window, coverage

HALO = 32
"""How far the scout sees beyond its block, so that a small object on the edge is whole."""
SMALL = 40
"""A class whose typical side is under this many pixels is told by its surroundings as much as by its shape,
so its cells pass their heat to their neighbours."""
FLAT = 8
"""Ground whose colours vary by no more than so many levels, as calm water's do, is not worth scouting. The
faintest object in DOTA's calibration tiles spans 27."""
NO_GROUND = -1
"""The heat of a cell that holds no data or lies outside the area of interest."""

_CELL = SCOUT_CELL // SCOUT_SHRINK
_AROUND = np.ones((3, 3), np.uint8)


def scout_heat(view: ScanView, block: Window, patch: Patch | None) -> np.ndarray:
    """Per cell of `block`, the highest ratio of a sought class's score to its threshold: 1 is active."""

    model, labels = view.model, view.labels

    def rate(shrunk: np.ndarray) -> np.ndarray:
        varied = _varied_cells(shrunk)
        heat = np.full(varied.shape, 0 if model.can_scout(labels) else 1, np.float32)
        if not varied.any():
            return heat
        x, y, width, height = cv2.boundingRect(varied.view(np.uint8))
        part = shrunk[y * _CELL : (y + height) * _CELL, x * _CELL : (x + width) * _CELL]
        scores = model.scout(part)[labels] / view.scout_thresholds()[:, None, None]
        small = np.array([model.manifest.sizes.get(model.classes[k], 0) < SMALL for k in labels])
        spread = cv2.dilate(scores[small].max(0, initial=0), _AROUND)
        cells = heat[y : y + height, x : x + width]
        cells[:] = np.maximum(cells, np.maximum(scores.max(0), spread))
        return heat

    values, ground = rated_cells(view, block, patch, rate)
    heat = np.where(ground, 0 if values is None else values, NO_GROUND).astype(np.float32)
    # Four bits of each mantissa keep the order and the side of 1, and make a journal a third of the size.
    return (heat.view(np.uint32) & 0xFFF80000).view(np.float32)


def _varied_cells(shrunk: np.ndarray) -> np.ndarray:
    """Which cells are not flat, taken together with their neighbours; and those next to them, for context."""
    below, right = (-side % _CELL for side in shrunk.shape[:2])
    if below or right:
        shrunk = cv2.copyMakeBorder(shrunk, 0, below, 0, right, cv2.BORDER_REPLICATE)
    rows = shrunk.reshape(-1, _CELL, shrunk.shape[1], 3)

    def extremes(pick: np.ufunc) -> np.ndarray:
        """Down and then across, each time over whole rows, which is where NumPy is fast."""
        columns = cv2.transpose(pick.reduce(rows, 1))
        return cv2.transpose(pick.reduce(columns.reshape(-1, _CELL, len(rows), 3), 1))

    spans = cv2.dilate(extremes(np.maximum), _AROUND) - cv2.erode(extremes(np.minimum), _AROUND)
    return cv2.dilate(spans.max(2), _AROUND) > FLAT


def rated_cells(
    view: ScanView, block: Window, patch: Patch | None, rate: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray | None, np.ndarray]:
    """The (rows, columns, ...) values that `rate` gives a block's reduced pixels, and which cells hold data.

    There are no values if none does. The pixels come from `patch`, or without one from the overviews.
    """
    reach = block.grown(HALO, view.extent)
    pixels = view.raster.read(*reach, SCOUT_SHRINK) if patch is None else reduced(patch.cut(reach))
    own, ground = block.slices(reach, SCOUT_CELL), coverage([], reach)
    if not (part := data_bounds(pixels)):
        return None, ground[own]
    rated = rate(pixels.rgb[part.y0 : part.y1, part.x0 : part.x1])
    values, cells = (
        np.zeros(ground.shape + rated.shape[2:], rated.dtype),
        part.slices(Window(0, 0, 0, 0), _CELL),
    )
    values[cells], ground[cells] = rated, True
    if pixels.valid is not None:
        valid = padded(pixels.valid.view(np.uint8), _CELL).reshape(len(ground), _CELL, -1, _CELL)
        ground &= valid.any((1, 3))
    return values[own], ground[own]


def reduced(pixels: Pixels) -> Pixels:
    """Pixels at the scout's resolution."""
    factor = 1 / SCOUT_SHRINK
    rgb = cv2.resize(
        padded(pixels.rgb, SCOUT_SHRINK), None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA
    )
    valid = pixels.valid
    return Pixels(rgb, None if valid is None else np.ascontiguousarray(valid[::SCOUT_SHRINK, ::SCOUT_SHRINK]))
