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
NO_GROUND = -1
"""The heat of a cell that holds no data or lies outside the area of interest."""


def scout_heat(view: ScanView, block: Window, patch: Patch | None) -> np.ndarray:
    """Per cell of `block`, the highest ratio of a sought class's score to its threshold: 1 is active."""

    def rate(shrunk: np.ndarray) -> np.ndarray:
        scores = view.model.scout(shrunk)[view.labels]
        scores = scores / view.model.scout_thresholds(view.labels)[:, None, None]
        small = np.array(
            [view.model.manifest.sizes.get(view.model.classes[k], 0) < SMALL for k in view.labels]
        )
        spread = cv2.dilate(scores[small].max(0, initial=0), np.ones((3, 3), np.uint8))
        floor = 0 if view.model.can_scout(view.labels) else 1
        return np.asarray(np.maximum(scores.max(0, initial=floor), spread), np.float32)

    values, ground = rated_cells(view, block, patch, rate)
    heat = np.where(ground, 0 if values is None else values, NO_GROUND).astype(np.float32)
    # Four bits of each mantissa keep the order and the side of 1, and make a journal a third of the size.
    return (heat.view(np.uint32) & 0xFFF80000).view(np.float32)


def rated_cells(
    view: ScanView, block: Window, patch: Patch | None, rate: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray | None, np.ndarray]:
    """The (rows, columns, ...) values that `rate` gives a block's reduced pixels, and which cells hold data.

    There are no values if none does. The pixels come from `patch`, or without one from the overviews.
    """
    reach = block.grown(HALO, view.extent)
    pixels = view.raster.read(*reach, SCOUT_SHRINK) if patch is None else reduced(patch.cut(reach))
    cell, own, ground = SCOUT_CELL // SCOUT_SHRINK, block.slices(reach, SCOUT_CELL), coverage([], reach)
    if not (part := data_bounds(pixels)):
        return None, ground[own]
    rated = rate(pixels.rgb[part.y0 : part.y1, part.x0 : part.x1])
    values, cells = (
        np.zeros(ground.shape + rated.shape[2:], rated.dtype),
        part.slices(Window(0, 0, 0, 0), cell),
    )
    values[cells], ground[cells] = rated, True
    if pixels.valid is not None:
        valid = padded(pixels.valid.view(np.uint8), cell).reshape(len(ground), cell, -1, cell)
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
