"""Joining the windows' boxes into one box per object.

A box at a window's inner edge is a piece, not an object. It gives way to a window that saw that ground
better; where none did, the detector runs again in a window placed, and if need be reduced, around it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skysift.geometry import hulls, intersection, overlapping_pairs
from skysift.runtime.candidates import Candidates
from skysift.scan.inference import WindowResult, boxes_of
from skysift.scan.windows import Window, around, as_array

CONTEXT = 32
"""With this many more pixels between a box and its edges, one window saw an object better than another."""
REACH = 64
"""How far the window around a piece extends beyond it, at least."""
LARGE = 400
"""A piece is dropped if the window around it holds nothing, unless it is longer than this: then the whole
may be larger than anything that the model knows."""
RETRIES = 8
"""Each window reaches half a piece's length past a cut, so these follow an object 25 times as far."""

Redetect = Callable[[list[tuple[Window, int]]], Iterable[WindowResult]]
"""Runs the detector on (window, reduction) pairs."""


class WindowBoxes(NamedTuple):
    found: Candidates
    gaps: np.ndarray
    """(N, 4) from each box to the left, top, right and bottom of its window; infinite at the scene's edge."""
    sources: np.ndarray
    """(N,) the number of the window that saw each box."""

    def where(self, rows: Any) -> WindowBoxes:
        return WindowBoxes(self.found[rows], self.gaps[rows], self.sources[rows])

    def joined(self, more: WindowBoxes) -> WindowBoxes:
        found = Candidates.join([self.found, more.found])
        return WindowBoxes(found, np.r_[self.gaps, more.gaps], np.r_[self.sources, more.sources])

    @property
    def lengths(self) -> np.ndarray:
        return self.found.boxes[:, 2:4].max(1)

    @property
    def cut(self) -> np.ndarray:
        """(N, 4) the sides on which the object may go on. A cut object's box can stop short of the edge."""
        return self.gaps < np.clip(0.08 * self.lengths, 4, CONTEXT)[:, None]


def stitch(
    results: Sequence[WindowResult],
    extent: Window,
    redetect: Redetect,
    largest: tuple[int, int],
    least: float = 0,
) -> WindowBoxes:
    """The boxes of whole objects, of which some were seen from several windows.

    A window around a piece is reduced until it is no wider or higher than `largest`. A piece that scores
    under `least` gets no window, and is dropped.
    """
    seen, count = _gather(results, extent, 0), len(results)
    seen = seen.where(~_seen_better(seen, as_array([result.window for result in results]), extent))
    cut = seen.cut.any(1)
    whole, pieces = seen.where(~cut), seen.where(cut)
    for _ in range(RETRIES):
        pieces = pieces.where(pieces.found.scores >= least)
        pieces = pieces.where(~_covered(pieces.found, whole.found, 0.6))
        if not len(pieces.found):
            break
        results = list(redetect(_windows_around(pieces, extent, largest)))
        again, count = _gather(results, extent, count), count + len(results)
        again = again.where(np.unique(covers(pieces.found, again.found, 0.3, same_class=False)[1]))
        unconfirmed = pieces.where((pieces.lengths > LARGE) & ~_covered(pieces.found, again.found, 0.3))
        cut = again.cut.any(1)
        whole, pieces = whole.joined(again.where(~cut)).joined(unconfirmed), again.where(cut)
    return whole.joined(pieces.where(~_covered(pieces.found, whole.found, 0.6)))


def _gather(results: Sequence[WindowResult], extent: Window, first: int) -> WindowBoxes:
    found = boxes_of(results)
    owners = np.repeat(np.arange(len(results)), [len(result.found) for result in results])
    windows = as_array([result.window for result in results])[owners]
    bounds = hulls(found.boxes)
    # A half-trained model can put a box wholly off its window, where it saw nothing.
    inside = ((bounds[:, :2] < windows[:, 2:]) & (bounds[:, 2:] > windows[:, :2])).all(1)
    return WindowBoxes(found, _gaps(bounds, windows, extent), first + owners).where(inside)


def _gaps(bounds: np.ndarray, windows: np.ndarray, extent: Window) -> np.ndarray:
    return np.where(windows == np.array(extent), np.inf, (bounds - windows) * np.array([1, 1, -1, -1]))


def _seen_better(seen: WindowBoxes, windows: np.ndarray, extent: Window) -> np.ndarray:
    """Which boxes lie well inside another window, and clearly further from its edges than from their own."""
    bounds = hulls(seen.found.boxes)
    i, j = overlapping_pairs(bounds, windows)
    better = _gaps(bounds[i], windows[j], extent).min(1) > np.maximum(seen.gaps.min(1), 0)[i] + CONTEXT
    return np.isin(np.arange(len(bounds)), i[better])


def covers(
    pieces: Candidates, others: Candidates, share: float, same_class: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (i, j) in which others[j] covers `share` of pieces[i], or more."""
    groups = (pieces.labels, others.labels) if same_class else ()
    i, j = overlapping_pairs(hulls(pieces.boxes), hulls(others.boxes), *groups)
    enough = intersection(pieces.boxes[i], others.boxes[j]) >= share * pieces.boxes[i, 2] * pieces.boxes[i, 3]
    return i[enough], j[enough]


def _covered(pieces: Candidates, others: Candidates, share: float) -> np.ndarray:
    return np.isin(np.arange(len(pieces)), covers(pieces, others, share, same_class=True)[0])


def _windows_around(
    pieces: WindowBoxes, extent: Window, largest: tuple[int, int]
) -> list[tuple[Window, int]]:
    """Windows around the pieces, longest first, with their reductions. Neighbours share one."""
    bounds, lengths, cut = hulls(pieces.found.boxes), pieces.lengths, pieces.cut
    reach = np.maximum(cut * lengths[:, None] / 2, REACH)
    windows = [around(row, extent) for row in (bounds + reach * np.array([-1, -1, 1, 1])).tolist()]
    sides = np.array([(window.width, window.height) for window in windows])
    shrinks = (-(-sides // largest)).max(1)
    i, j = overlapping_pairs(as_array(windows), bounds)
    roomy = _gaps(bounds[j], as_array(windows)[i], extent).min(1) >= CONTEXT
    i, j = (rows[roomy & (shrinks[i] == shrinks[j])] for rows in (i, j))
    order = np.argsort(i)
    neighbours = np.split(j[order], np.searchsorted(i[order], np.arange(1, len(bounds))))
    requests, served = [], np.zeros(len(bounds), bool)
    for k in np.argsort(-lengths, kind="stable"):
        if not served[k]:
            served[neighbours[k]] = True
            requests.append((windows[k], int(shrinks[k])))
    return requests
