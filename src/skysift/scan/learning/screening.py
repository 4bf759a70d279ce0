"""Using small windows only to find the tiles that are worth scanning.

A detector's scores change with what surrounds a window, and most of all where many windows are packed into
one image: it then reports objects that it would not report in their tiles. So such a box is only a lead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from skysift.runtime.candidates import Candidates
from skysift.scan.audit import is_new
from skysift.scan.coordinator import Coordinator
from skysift.scan.inference import WindowResult, boxes_of
from skysift.scan.learning.stopping import CONFIDENT
from skysift.scan.tiled import shares
from skysift.scan.windows import CELL, Window, coverage

FEWEST_WEAK = 4
STRONG = 0.6
"""A lead is followed if it is confident, or has this share of its class's best score in a whole tile."""


@dataclass(frozen=True)
class Screener(Coordinator):
    """Every box that it gives is from a tile of the ungated scan."""

    scanned: dict[int, list[WindowResult]] = field(default_factory=dict)
    """By the number of their tile, in the order of scanning."""
    screened: list[Window] = field(default_factory=list)
    """The other windows that the detector has run on."""

    @cached_property
    def tiles(self) -> list[Window]:
        return self.job.tiles()

    @cached_property
    def owned(self) -> list[Window]:
        """The part of each tile that is nearer its middle than any other's."""
        return shares(self.tiles)

    @cached_property
    def owners(self) -> np.ndarray:
        """(rows, columns) the number of the tile that owns each cell."""
        extent = self.job.view.extent
        owners = coverage([], extent).astype(np.int32)
        for k, part in enumerate(self.owned):
            owners[part.slices(extent, CELL)] = k
        return owners

    def results(self, start: int = 0) -> list[WindowResult]:
        """Of all but the first `start` tiles that were scanned, in the order of an ungated scan."""
        return [result for k in sorted(list(self.scanned)[start:]) for result in self.scanned[k]]

    def detect(self, stage: str, windows: Sequence[Window], oan: float | None = None) -> list[WindowResult]:
        """Each window, with the boxes that the tiles scanned so far have in it."""
        self.screen(stage, windows)
        found = boxes_of(self.results())
        centres = found.boxes[:, :2]
        return [
            WindowResult(window, found[((centres >= window[:2]) & (centres < window[2:])).all(1)])
            for window in windows
        ]

    def screen(self, stage: str, windows: Sequence[Window]) -> None:
        """Scan those of `windows` that are tiles, and the tiles to which the others give a lead."""
        numbers = {tile: k for k, tile in enumerate(self.tiles)}
        self.scan_tiles(stage, [numbers[window] for window in windows if window in numbers])
        leads = self._leads(stage, [window for window in windows if window not in numbers])
        strong = self._strong(leads)
        self._follow(stage, leads[strong], weak_too=False)
        # Weak leads are followed, best first and ever more at a time, while half of them come true.
        weak, count = leads[~strong].ranked(), FEWEST_WEAK
        while len(weak := self._open(weak)):
            batch, weak, count = weak[:count], weak[count:], 2 * count
            self._follow(stage, batch, weak_too=True)
            if is_new(batch, boxes_of(self.results())).mean() > 0.5:
                break

    def scan_tiles(self, stage: str, numbers: Sequence[int]) -> None:
        """From the top down, so that a file is read in its own order."""
        numbers = sorted(set(numbers) - set(self.scanned))
        self.scanned.update((k, []) for k in numbers)
        corners = np.array([self.tiles[k] for k in numbers])
        for result in super().detect(stage, [self.tiles[k] for k in numbers]):
            # A tile with more boxes than the detector can list comes back in parts.
            holds = ((corners[:, :2] <= result.window[:2]) & (corners[:, 2:] >= result.window[2:])).all(1)
            self.scanned[numbers[holds.argmax()]].append(result)

    def _follow(self, stage: str, leads: Candidates, weak_too: bool) -> None:
        """Scan their tiles. Most false leads end in a cheaper look first, at a quarter of a tile."""
        quarters = list(dict.fromkeys(self._quarter(centre) for centre in leads.boxes[:, :2]))
        if len(set(self._tiles_of(leads))) > max(len(quarters) / 2, 2):
            leads = self._leads(stage, quarters)
        self.scan_tiles(stage, self._tiles_of(leads[self._strong(leads) | weak_too]))

    def _leads(self, stage: str, windows: Sequence[Window]) -> Candidates:
        self.screened.extend(windows)
        return self._open(boxes_of(super().detect(stage, windows)))

    def _open(self, leads: Candidates) -> Candidates:
        """Those whose tiles have not been scanned."""
        return leads[~np.isin(self._tiles_of(leads), list(self.scanned))]

    def _strong(self, leads: Candidates) -> np.ndarray:
        known, best = boxes_of(self.results()), np.zeros(len(self.job.view.model.classes))
        np.maximum.at(best, known.labels, known.scores)
        return np.asarray(leads.scores >= np.minimum(STRONG * best[leads.labels], CONFIDENT))

    def _tiles_of(self, found: Candidates) -> list[int]:
        last = np.array(self.owners.shape[::-1]) - 1
        columns, rows = (found.boxes[:, :2] // CELL).astype(np.int64).clip(0, last).T
        return list(self.owners[rows, columns].tolist())

    def _quarter(self, centre: np.ndarray) -> Window:
        """A window of half a tile's sides with `centre` in its middle half. Near centres share one."""
        view = self.job.view
        sides = np.array(view.policy.largest) // (2 * CELL) * CELL
        step = np.maximum(sides // (2 * CELL), 1) * CELL
        room = np.maximum(np.array(view.extent[2:]) - sides + CELL - 1, 0) // CELL * CELL
        start = (np.rint((centre - sides / 2) / step).astype(np.int64) * step).clip(0, room)
        return Window(*start.tolist(), *(start + sides).tolist()).grown(0, view.extent)
