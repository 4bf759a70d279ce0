"""One strip of a view, as the learnt gate sees it: its cells, which were scanned, and what they held."""

from collections.abc import Iterator, Sequence

import numpy as np

from skysift.runtime.candidates import Candidates
from skysift.scan.inference import boxes_of
from skysift.scan.learning.screening import Screener
from skysift.scan.learning.stopping import CONFIDENT, site_numbers, site_shares
from skysift.scan.tasks import Task
from skysift.scan.windows import CELL, Window, blocks, coverage, enclosing


class Strip:
    """Whole rows of tiles. Its arrays have a value for each cell of `window`, row by row."""

    def __init__(self, screener: Screener, tiles: range) -> None:
        self.screener, self.tiles = screener, tiles
        self.window, job = enclosing([screener.owned[k] for k in tiles]), screener.job
        owners = screener.owners[self.window.slices(job.view.extent, CELL)]
        self.shape, self.owners = owners.shape, owners.ravel()
        """The number of each cell's tile."""
        self.wanted = job.wanted(self.window).ravel()
        """The cells in the area of interest; after `describe`, those of them that hold data."""
        self.seen = np.zeros(len(self.owners), bool)
        """The cells that the detector has run on with some context, in a tile or a small window."""
        self._note([])

    @classmethod
    def split(cls, screener: Screener, most: int) -> Iterator[Strip]:
        """The whole view, in strips of about `most` cells or fewer."""
        count, across = len(screener.tiles), sum(tile.y0 == 0 for tile in screener.tiles)
        parts = -(-screener.owners.size // most)
        step = across * -(-(count // across) // parts)
        return (cls(screener, range(start, min(start + step, count))) for start in range(0, count, step))

    def tiles_left(self) -> np.ndarray:
        """The numbers of the tiles that an ungated scan would still run."""
        screener = self.screener
        left = (
            k
            for k in self.tiles
            if k not in screener.scanned and screener.job.wanted(screener.tiles[k]).any()
        )
        return np.fromiter(left, np.int64)

    def scan_tiles(self, stage: str, numbers: np.ndarray) -> None:
        self.screener.scan_tiles(stage, numbers.tolist())
        self._note([])

    def scan_cells(self, stage: str, cells: np.ndarray) -> None:
        """In whole tiles where they are many, and elsewhere in small windows around them."""
        view, active = self.screener.job.view, self.as_map(cells)
        parts = [(block, active[block.slices(self.window, CELL)]) for block in self._blocks()]
        windows = view.policy.regions(parts, view.extent)
        self.screener.screen(stage, windows)
        self.seen[cells] = True
        self._note(windows)

    def describe(self, gate: str, width: int) -> np.ndarray:
        """(cells, `width`) their features' codes."""
        codes, wanted = np.zeros((*self.shape, width), np.int8), self.wanted.reshape(self.shape)
        tasks = [Task((block,), features=gate) for block in self._blocks()]
        for task, done in zip(tasks, self.screener.each("Scouting", tasks), strict=True):
            cells = task.windows[0].slices(self.window, CELL)
            wanted[cells] &= np.asarray(done.heat) >= 0
            if done.features is not None:
                codes[cells] = done.features
        return codes.reshape(-1, width)

    def sites(self, stale: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cell, label and share of a site of each box found, but for sites that touch `stale` cells."""
        sites = site_numbers(self._found)
        found = self._found[~np.isin(sites, sites[stale[self._cells(self._found)]])]
        cells = self._cells(found)
        counted = self.seen[cells] & self.wanted[cells]
        return cells[counted], found.labels[counted], site_shares(found[counted])

    def occupied(self) -> int:
        """How many of its scanned tiles own a confident box."""
        tiles = self.owners[self._cells(self._found[self._found.scores >= CONFIDENT])]
        return len(self.screener.scanned.keys() & tiles.tolist())

    def as_map(self, cells: np.ndarray) -> np.ndarray:
        """(rows, columns) True at the cells with these numbers."""
        marked = np.zeros(len(self.owners), bool)
        marked[cells] = True
        return marked.reshape(self.shape)

    def _note(self, windows: Sequence[Window]) -> None:
        """Take in these small windows, and the tiles scanned so far."""
        screener, own = self.screener, self.window
        cores = (
            w.core(CELL, screener.job.view.extent)
            for w in (*windows, *(screener.tiles[k] for k in screener.scanned))
        )
        self.seen |= coverage(cores, own).ravel() | np.isin(self.owners, list(screener.scanned))
        found = boxes_of(screener.results()).placed(-own.x0, -own.y0)
        centres = found.boxes[:, :2]
        self._found = found[((centres >= 0) & (centres < (own.width, own.height))).all(1)]

    def _cells(self, found: Candidates) -> np.ndarray:
        return np.asarray((found.boxes[:, :2] // CELL).astype(np.int64) @ (1, self.shape[1]))

    def _blocks(self) -> list[Window]:
        top, level = self.window.y0, Window(0, 0, self.window.width, self.window.height)
        return [Window(x0, y0 + top, x1, y1 + top) for x0, y0, x1, y1 in blocks(level)]
