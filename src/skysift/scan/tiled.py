"""Windows for another tool's detector, which was made for tiles of one size."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import cv2
import numpy as np

from skysift.runtime.canvases import pack_calls
from skysift.scan.plan import MARGIN, MAX_MARGIN, plan
from skysift.scan.windows import BLOCK, CELL, Window, coverage, tiles_of

BUSY = 0.2
"""A tile of another tool's detector runs whole if its regions would fill this share of it."""
SMALLEST_TILE = 256
"""Smaller tiles always run whole."""


def plan_tiled(
    blocks: Sequence[tuple[Window, np.ndarray]], extent: Window, size: tuple[int, int]
) -> list[Window]:
    """For a detector made for tiles of `size`: its grid's busy tiles, and regions around the other cells.

    A tile of the grid gives exactly the ungated boxes. In a region, a box's score moves with its context.
    """
    active = coverage([], extent)
    for block, part in blocks:
        active[block.slices(extent, CELL)] |= part
    needed = cv2.dilate(active.view(np.uint8), np.ones((2 * MARGIN // CELL + 1,) * 2, np.uint8))
    least = BUSY * size[0] * size[1] / CELL**2 if min(size) >= SMALLEST_TILE else 1
    grid, busy = tiles_of(size, extent), []
    for tile, own in zip(grid, shares(grid), strict=True):
        cells = own.slices(extent, CELL)
        if active[cells].any() and needed[cells].sum() >= least:
            busy.append(tile)
            active[cells] = False
    side = min(size) - 2 * (MAX_MARGIN - MARGIN)
    return busy + [
        region
        for block, _ in blocks
        for region in plan(active[block.slices(extent, CELL)], block, extent, side)
    ]


def shares(grid: Sequence[Window]) -> list[Window]:
    """The part of each tile that is nearer its middle than any other's, in whole cells."""

    def parts(spans: set[tuple[int, int]]) -> dict[int, tuple[int, int]]:
        starts, ends = zip(*sorted(spans), strict=True)
        middles = [(a + b) // (2 * CELL) * CELL for a, b in zip(starts[1:], ends, strict=False)]
        return dict(zip(starts, pairwise([starts[0], *middles, ends[-1]]), strict=True))

    xs, ys = parts({(t.x0, t.x1) for t in grid}), parts({(t.y0, t.y1) for t in grid})
    return [Window(xs[t.x0][0], ys[t.y0][0], xs[t.x0][1], ys[t.y0][1]) for t in grid]


def halves(window: Window) -> list[Window]:
    """Two overlapping parts of a window that held more boxes than the detector lists; none if it is tiny."""
    x0, y0, x1, y1 = window
    middle = max(window.width, window.height) // (2 * CELL) * CELL
    if middle <= 2 * CELL:
        return []
    if window.width >= window.height:
        return [Window(x0, y0, x0 + middle + CELL, y1), Window(x0 + middle - CELL, y0, x1, y1)]
    return [Window(x0, y0, x1, y0 + middle + CELL), Window(x0, y0 + middle - CELL, x1, y1)]


def by_call(windows: Sequence[Window], tile: tuple[int, int], batch: int) -> list[list[Window]]:
    """Packed band by band, so that reading moves down the scene. A band's last call joins the next band."""
    groups: list[list[Window]] = []
    for _, band in groupby(sorted(windows, key=lambda w: (w.y0, w.x0)), lambda w: w.y0 // BLOCK):
        waiting = [*(groups.pop() if groups else []), *band]
        calls = pack_calls([(window.width, window.height) for window in waiting], tile, batch)
        groups += [[waiting[place.image] for canvas in call for place in canvas] for call in calls]
    return groups
