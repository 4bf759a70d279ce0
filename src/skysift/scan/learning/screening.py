"""Using small windows only to find the tiles that are worth scanning.

A detector's scores change with what surrounds a window, and most of all where many windows are packed into
one image: it then reports objects that it would not report in their tiles. So such a box is only a lead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from skysift.geometry import hulls, overlapping_pairs
from skysift.runtime.candidates import Candidates
from skysift.scan.coordinator import Coordinator
from skysift.scan.inference import WindowResult, boxes_of
from skysift.scan.learning.stopping import CONFIDENT
from skysift.scan.tiled import shares
from skysift.scan.windows import CELL, Window, coverage

SECOND_LOOK = 320
"""The side of a window in which a lone object scores about as it does in its tile."""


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
        self.scan_tiles(stage, self._tiles_of(self._confirmed(stage, leads)))

    def scan_tiles(self, stage: str, numbers: Sequence[int]) -> None:
        """From the top down, so that a file is read in its own order."""
        numbers = sorted(set(numbers) - set(self.scanned))
        self.scanned.update((k, []) for k in numbers)
        corners = np.array([self.tiles[k] for k in numbers])
        for result in super().detect(stage, [self.tiles[k] for k in numbers]):
            # A tile with more boxes than the detector can list comes back in parts.
            holds = ((corners[:, :2] <= result.window[:2]) & (corners[:, 2:] >= result.window[2:])).all(1)
            self.scanned[numbers[holds.argmax()]].append(result)

    def _confirmed(self, stage: str, leads: Candidates) -> Candidates:
        """Most false leads end in a second look, with more around them. The others are given back."""
        if len(set(self._tiles_of(leads))) <= 1:
            return leads
        view = self.job.view
        side = min(SECOND_LOOK, min(view.policy.largest) // (2 * CELL) * CELL)
        fits = leads.boxes[:, 2:4].max(1) <= side / 2
        # Near leads share a window, in which each has a quarter of its side around it, or more.
        step = max(side // (2 * CELL), 1) * CELL
        room = np.maximum(np.array(view.extent[2:]) - side + CELL - 1, 0) // CELL * CELL
        starts = (np.rint((leads.boxes[fits, :2] - side / 2) / step).astype(np.int64) * step).clip(0, room)
        windows = [Window(x, y, x + side, y + side) for x, y in np.unique(starts, axis=0).tolist()]
        again = self._leads(stage, [window.grown(0, view.extent) for window in windows])
        repeated = np.isin(
            np.arange(len(again)), overlapping_pairs(hulls(again.boxes), hulls(leads.boxes))[0]
        )
        return Candidates.join([leads[~fits], again[repeated | (again.scores >= CONFIDENT)]])

    def _leads(self, stage: str, windows: Sequence[Window]) -> Candidates:
        """The boxes in these windows whose tiles have not been scanned."""
        self.screened.extend(windows)
        found = boxes_of(super().detect(stage, windows))
        return found[~np.isin(self._tiles_of(found), list(self.scanned))]

    def _tiles_of(self, found: Candidates) -> list[int]:
        last = np.array(self.owners.shape[::-1]) - 1
        columns, rows = (found.boxes[:, :2] // CELL).astype(np.int64).clip(0, last).T
        return list(self.owners[rows, columns].tolist())
