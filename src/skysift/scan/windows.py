"""Rectangles of a scene: the tile grid, the blocks, and sums over them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from skysift.geometry.tiling import window_starts
from skysift.nn.grids import SCOUT_CELL

TILE = 1024
OVERLAP = 200
BLOCK = 2048
CELL = SCOUT_CELL
"""Every window starts on a multiple of this. A network's output shifts with its input only by whole
strides, so on this grid an object gets nearly the same box and score from any window that holds it."""


class Window(NamedTuple):
    x0: int
    y0: int
    x1: int
    y1: int

    @property
    def width(self) -> int:
        return self.x1 - self.x0

    @property
    def height(self) -> int:
        return self.y1 - self.y0

    @property
    def area(self) -> int:
        return self.width * self.height

    def grown(self, margin: int, within: Window) -> Window:
        return Window(
            max(self.x0 - margin, within.x0),
            max(self.y0 - margin, within.y0),
            min(self.x1 + margin, within.x1),
            min(self.y1 + margin, within.y1),
        )

    def core(self, margin: int, extent: Window) -> Window:
        """Without a margin along its inner edges: those that are not the scene's."""
        steps = zip(self, extent, (margin, margin, -margin, -margin), strict=True)
        return Window(*(edge if edge == outer else edge + step for edge, outer, step in steps))

    def slices(self, outer: Window, cell: int = 1) -> tuple[slice, slice]:
        """The rows and columns that it touches in an array of cells laid over `outer`."""
        x0, y0, x1, y1 = self.x0 - outer.x0, self.y0 - outer.y0, self.x1 - outer.x0, self.y1 - outer.y0
        return slice(max(y0, 0) // cell, max(-(-y1 // cell), 0)), slice(
            max(x0, 0) // cell, max(-(-x1 // cell), 0)
        )


def around(bounds: Sequence[float], within: Window) -> Window:
    """The smallest window of whole cells that holds x0, y0, x1, y1, as far as `within` allows."""
    x0, y0, x1, y1 = (int(v // CELL) * CELL for v in (bounds[0], bounds[1], -bounds[2], -bounds[3]))
    return Window(x0, y0, -x1, -y1).grown(0, within)


def enclosing(windows: Sequence[Window]) -> Window:
    x0, y0, x1, y1 = zip(*windows, strict=True)
    return Window(min(x0), min(y0), max(x1), max(y1))


def tiles(extent: Window) -> list[Window]:
    """DOTA's grid of 1024 px tiles with an overlap of 200, each start moved back to a whole cell."""

    def spans(length: int) -> list[tuple[int, int]]:
        *starts, last = sorted({start - start % CELL for start in window_starts(length, TILE, OVERLAP)})
        return [*((start, start + TILE) for start in starts), (last, length)]

    return [Window(x0, y0, x1, y1) for y0, y1 in spans(extent.height) for x0, x1 in spans(extent.width)]


def tiles_of(size: tuple[int, int], extent: Window) -> list[Window]:
    """A grid of tiles no larger than `size`, whose sides are whole cells, and which overlap by a fifth."""

    def spans(start: int, end: int, side: int) -> list[tuple[int, int]]:
        overlap = min(max(min(side // 5, OVERLAP) // CELL, 1) * CELL, side - CELL)
        last = start - min(start + side - end, 0) // CELL * CELL
        return [(k, min(k + side, end)) for k in [*range(start, last, side - overlap), last]]

    rows, columns = spans(extent.y0, extent.y1, size[1]), spans(extent.x0, extent.x1, size[0])
    return [Window(x0, y0, x1, y1) for y0, y1 in rows for x0, x1 in columns]


def blocks(extent: Window) -> list[Window]:
    """The fixed units of work, row by row. They depend on the scene's size alone."""

    def spans(length: int) -> list[tuple[int, int]]:
        starts = list(range(0, length, BLOCK))
        if len(starts) > 1 and length - starts[-1] <= BLOCK // 4:
            starts.pop()  # A sliver joins its neighbour, which saves a seam.
        return list(pairwise([*starts, length]))

    return [Window(x0, y0, x1, y1) for y0, y1 in spans(extent.height) for x0, x1 in spans(extent.width)]


def coverage(windows: Iterable[Window], outer: Window) -> np.ndarray:
    """Which cells of `outer` the windows touch."""
    rows, columns = outer.slices(outer, CELL)
    covered = np.zeros((rows.stop, columns.stop), bool)
    for window in windows:
        covered[window.slices(outer, CELL)] = True
    return covered


def covered_share(windows: Iterable[Window], extent: Window) -> float:
    heights, widths = (np.diff([*range(0, side, CELL), side]) for side in (extent.height, extent.width))
    return float(np.einsum("i,ij,j", heights, coverage(windows, extent), widths) / extent.area)


def as_array(windows: Sequence[Window]) -> np.ndarray:
    return np.array(windows, np.int64).reshape(-1, 4)
