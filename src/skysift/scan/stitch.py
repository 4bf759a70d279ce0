"""Joining the windows' boxes into one box per object.

A box at a window's inner edge is a piece, not an object. It gives way to a window that saw that ground
better; where none did, the detector looks again in a window placed, and if need be reduced, around it.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from skysift.geometry import hulls, intersection, overlapping_pairs
from skysift.runtime.candidates import Candidates
from skysift.scan.looks import Look
from skysift.scan.windows import Window, around, as_array

CONTEXT = 32
"""With this many pixels between a box and every inner edge, the window saw the object well."""
MAX_LOOK = 1536
"""A second look with a longer side than this is reduced."""
LARGE = 400
"""A second look that finds nothing overrules a piece, unless it is longer than this: then the whole may be
larger than anything that the model knows."""
ROUNDS = 6
"""Each look reaches at least half a piece's length further, so these follow an object 11 times as far."""

LookAgain = Callable[[list[tuple[Window, int]]], Iterable[Look]]
"""Runs the detector on (window, reduction) pairs."""


def stitch(looks: Sequence[Look], scene: Window, look_again: LookAgain) -> Candidates:
    """The objects that `looks` saw, best first."""
    found, clearance = _gather(looks, scene)
    kept = ~_seen_better(found, clearance, as_array([look.window for look in looks]), scene)
    whole, pieces = _split(found[kept], clearance[kept])
    for _ in range(ROUNDS):
        pieces = pieces[~_covered(pieces, whole, 0.6)]
        if not len(pieces):
            break
        answers, clearance = _gather(list(look_again(_second_looks(pieces, scene))), scene)
        relevant = np.unique(_covers(pieces, answers, 0.3, same_class=False)[1])
        large = pieces.boxes[:, 2:4].max(1) > LARGE
        unanswered = pieces[large & ~_covered(pieces, answers, 0.3)]
        resolved, pieces = _split(answers[relevant], clearance[relevant])
        whole = Candidates.join([whole, resolved, unanswered])
    return Candidates.join([whole, pieces[~_covered(pieces, whole, 0.6)]]).suppressed()


def _gather(looks: Sequence[Look], scene: Window) -> tuple[Candidates, np.ndarray]:
    """All the boxes, and how far each is from an inner edge of the window that saw it."""
    found = Candidates.join(look.found for look in looks)
    windows = np.repeat(as_array([look.window for look in looks]), [len(look.found) for look in looks], 0)
    return found, _clearance(hulls(found.boxes), windows, scene)


def _clearance(bounds: np.ndarray, windows: np.ndarray, scene: Window) -> np.ndarray:
    gaps = (bounds - windows) * np.array([1, 1, -1, -1])
    return np.where(windows == np.array(scene), np.inf, gaps).min(1)


def _tolerance(found: Candidates) -> np.ndarray:
    """How far short of the edge the box of a cut object may stop."""
    return np.clip(0.08 * found.boxes[:, 2:4].max(1), 4, CONTEXT)


def _split(found: Candidates, clearance: np.ndarray) -> tuple[Candidates, Candidates]:
    cut = clearance < _tolerance(found)
    return found[~cut], found[cut]


def _seen_better(found: Candidates, clearance: np.ndarray, windows: np.ndarray, scene: Window) -> np.ndarray:
    """Which boxes are near their own window's edge, but well inside another."""
    near = np.flatnonzero(clearance < CONTEXT)
    bounds = hulls(found.boxes[near])
    i, j = overlapping_pairs(bounds, windows)
    better = np.zeros(len(found), bool)
    better[near[i[_clearance(bounds[i], windows[j], scene) >= CONTEXT]]] = True
    return better


def _covers(
    pieces: Candidates, others: Candidates, share: float, same_class: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (i, j) in which others[j] covers `share` of pieces[i], or more."""
    groups = (pieces.labels, others.labels) if same_class else ()
    i, j = overlapping_pairs(hulls(pieces.boxes), hulls(others.boxes), *groups)
    enough = intersection(pieces.boxes[i], others.boxes[j]) >= share * pieces.boxes[i, 2] * pieces.boxes[i, 3]
    return i[enough], j[enough]


def _covered(pieces: Candidates, others: Candidates, share: float) -> np.ndarray:
    return np.isin(np.arange(len(pieces)), _covers(pieces, others, share, same_class=True)[0])


def _second_looks(pieces: Candidates, scene: Window) -> list[tuple[Window, int]]:
    """Windows around the pieces, longest first, with their reductions. Neighbours share one."""
    bounds, lengths = hulls(pieces.boxes), pieces.boxes[:, 2:4].max(1)
    reach = np.maximum(lengths / 2, 2 * CONTEXT)[:, None] * np.array([-1, -1, 1, 1])
    windows = [around(row, scene) for row in (bounds + reach).tolist()]
    shrinks = np.array([-(-max(window.width, window.height) // MAX_LOOK) for window in windows])
    i, j = overlapping_pairs(as_array(windows), bounds)
    serves = (_clearance(bounds[j], as_array(windows)[i], scene) >= CONTEXT) & (shrinks[i] == shrinks[j])
    order = np.argsort(i[serves])
    neighbours = np.split(j[serves][order], np.searchsorted(i[serves][order], np.arange(1, len(pieces))))
    requests: list[tuple[Window, int]] = []
    served = np.zeros(len(pieces), bool)
    for k in np.argsort(-lengths, kind="stable"):
        if not served[k]:
            served[neighbours[k]] = True
            requests.append((windows[k], int(shrinks[k])))
    return requests
