"""The scout's scores for one block."""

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
    """Per cell of `block`, the highest ratio of a sought class's score to its threshold: 1 is active.

    The reduced pixels come from `patch`, or without one from the raster's overviews.
    """
    reach = block.grown(HALO, view.extent)
    pixels = view.raster.read(*reach, SCOUT_SHRINK) if patch is None else reduced(patch.cut(reach))
    cell = SCOUT_CELL // SCOUT_SHRINK
    heat = np.full(coverage([], reach).shape, NO_GROUND, np.float32)
    if part := data_bounds(pixels):
        thresholds = view.model.scout_thresholds(view.labels)
        scores = view.model.scout(pixels.rgb[part.y0 : part.y1, part.x0 : part.x1])[view.labels]
        scores = scores / thresholds[:, None, None]
        small = np.array(
            [view.model.manifest.sizes.get(view.model.classes[k], 0) < SMALL for k in view.labels]
        )
        spread = cv2.dilate(scores[small].max(0, initial=0), np.ones((3, 3), np.uint8))
        floor = 0 if view.model.can_scout(view.labels) else 1
        heat[part.slices(Window(0, 0, 0, 0), cell)] = np.maximum(scores.max(0, initial=floor), spread)
    if pixels.valid is not None:
        valid = padded(pixels.valid.view(np.uint8), cell).reshape(len(heat), cell, -1, cell)
        heat[~valid.any((1, 3))] = NO_GROUND
    # Four bits of each mantissa keep the order and the side of 1, and make a journal a third of the size.
    return (heat.view(np.uint32) & 0xFFF80000).view(np.float32)[block.slices(reach, SCOUT_CELL)]


def reduced(pixels: Pixels) -> Pixels:
    """Pixels at the scout's resolution."""
    factor = 1 / SCOUT_SHRINK
    rgb = cv2.resize(
        padded(pixels.rgb, SCOUT_SHRINK), None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA
    )
    valid = pixels.valid
    return Pixels(rgb, None if valid is None else np.ascontiguousarray(valid[::SCOUT_SHRINK, ::SCOUT_SHRINK]))
