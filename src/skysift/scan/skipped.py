"""The ground that a gate skipped, and samples of it."""

from collections.abc import Sequence

import numpy as np

from skysift.scan.inference import WindowResult
from skysift.scan.scouting import NO_GROUND
from skysift.scan.windows import CELL, Window, coverage

SAMPLE_SIDE = 224


class Skipped:
    """The ground that the detector has not seen, block by block."""

    def __init__(self, blocks: Sequence[tuple[Window, np.ndarray]], extent: Window) -> None:
        self._blocks = [(block, np.array(heat)) for block, heat in blocks]
        self._extent = extent

    def area(self, least: float = 0) -> int:
        """The pixels of this heat or more."""
        return sum(int((heat >= least).sum()) for _, heat in self._blocks) * CELL**2

    def above(self, level: float) -> list[tuple[Window, np.ndarray]]:
        return [(block, heat >= level) for block, heat in self._blocks]

    def holds(self, points: np.ndarray) -> np.ndarray:
        """Which of the (N, 2) points lie on it."""
        cells = coverage([], self._extent)
        for block, heat in self._blocks:
            cells[block.slices(self._extent, CELL)] = heat >= 0
        columns, rows = (points // CELL).astype(int).clip(0, np.array(cells.shape[::-1]) - 1).T
        return np.asarray(cells[rows, columns])

    def remove(self, results: Sequence[WindowResult]) -> None:
        """Take out the cells that the detector saw with some context."""
        seen = coverage((result.window.core(CELL, self._extent) for result in results), self._extent)
        for block, heat in self._blocks:
            heat[seen[block.slices(self._extent, CELL)]] = NO_GROUND

    def draw(self, count: int, seed: int, uniform: bool) -> dict[Window, float]:
        """Windows around the hottest cells, or around any, each with its cell's heat.

        None is centred in another. Each block has its own lots, which also settle ties.
        """
        values = []
        for block, heat in self._blocks:
            lots = np.random.default_rng([seed, uniform, *block]).random(heat.shape, np.float32)
            values.append(np.where(heat < 0, -1, lots if uniform else heat * (1 + lots / 32) + lots * 1e-9))
        tops = np.array([cells.max() for cells in values])
        drawn: dict[Window, float] = {}
        while len(drawn) < count and tops.max(initial=-1) >= 0:
            k = int(tops.argmax())
            (block, heat), cells = self._blocks[k], values[k]
            row, column = divmod(int(cells.argmax()), cells.shape[1])
            x, y = block.x0 + column * CELL, block.y0 + row * CELL
            window = Window(x, y, x + CELL, y + CELL).grown((SAMPLE_SIDE - CELL) // 2, self._extent)
            drawn[window] = float(heat[row, column])
            cells[window.slices(block, CELL)] = -1
            tops[k] = cells.max()
        return drawn
