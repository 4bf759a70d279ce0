"""Joining the windows' boxes into one box per object.

A box at a window's inner edge is a piece, not an object. It gives way to a window that saw that ground
better; where none did, the detector looks again in a window placed, and if need be reduced, around it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from skysift.geometry import hulls, intersection, overlapping_pairs, paired_iou
from skysift.runtime.candidates import RIVAL_IOU, Candidates
from skysift.scan.inference import Look, Looker
from skysift.scan.windows import Window, around, as_array

CONTEXT = 32
"""With this many more pixels between a box and its edges, one window saw an object better than another."""
REACH = 64
"""How far a second look extends beyond a piece, at least."""
MAX_LOOK = 1536, 1536
"""A second look that is wider or higher than this is reduced."""
LARGE = 400
"""A second look that finds nothing overrules a piece, unless it is longer than this: then the whole may be
larger than anything that the model knows."""
ROUNDS = 8
"""Each look reaches half a piece's length past a cut, so these follow an object 25 times as far."""

LookAgain = Callable[[list[tuple[Window, int]]], Iterable[Look]]
"""Runs the detector on (window, reduction) pairs."""


class Sightings(NamedTuple):
    found: Candidates
    gaps: np.ndarray
    """(N, 4) from each box to the left, top, right and bottom of its window; infinite at the scene's edge."""
    looks: np.ndarray
    """(N,) the number of the look that saw each box."""

    def where(self, rows: Any) -> "Sightings":
        return Sightings(self.found[rows], self.gaps[rows], self.looks[rows])

    def joined(self, more: "Sightings") -> "Sightings":
        found = Candidates.join([self.found, more.found])
        return Sightings(found, np.r_[self.gaps, more.gaps], np.r_[self.looks, more.looks])

    @property
    def lengths(self) -> np.ndarray:
        return self.found.boxes[:, 2:4].max(1)

    @property
    def cut(self) -> np.ndarray:
        """(N, 4) the sides on which the object may go on. A cut object's box can stop short of the edge."""
        return self.gaps < np.clip(0.08 * self.lengths, 4, CONTEXT)[:, None]


def objects(looks: Sequence[Look], looker: Looker, look_again: LookAgain) -> Candidates:
    """The objects that `looks` saw, one box each. What another tool's detector gave together stays."""
    model = looker.model
    seen = stitch(looks, looker.scene, look_again, model.tile or MAX_LOOK)
    if model.manifest.foreign:
        return _without_repeats(seen, model.manifest.nms)
    return seen.found.suppressed(model.manifest.nms)


def stitch(
    looks: Sequence[Look], scene: Window, look_again: LookAgain, largest: tuple[int, int] = MAX_LOOK
) -> Sightings:
    """The boxes of whole objects, of which some were seen from several windows."""
    seen, count = _gather(looks, scene, 0), len(looks)
    seen = seen.where(~_seen_better(seen, as_array([look.window for look in looks]), scene))
    cut = seen.cut.any(1)
    whole, pieces = seen.where(~cut), seen.where(cut)
    for _ in range(ROUNDS):
        pieces = pieces.where(~_covered(pieces.found, whole.found, 0.6))
        if not len(pieces.found):
            break
        looks = list(look_again(_second_looks(pieces, scene, largest)))
        answers, count = _gather(looks, scene, count), count + len(looks)
        answers = answers.where(np.unique(_covers(pieces.found, answers.found, 0.3, same_class=False)[1]))
        unanswered = pieces.where((pieces.lengths > LARGE) & ~_covered(pieces.found, answers.found, 0.3))
        cut = answers.cut.any(1)
        whole, pieces = whole.joined(answers.where(~cut)).joined(unanswered), answers.where(cut)
    return whole.joined(pieces.where(~_covered(pieces.found, whole.found, 0.6)))


def _without_repeats(seen: Sightings, iou: float) -> Candidates:
    """Without the boxes of which another window has a better one: of their class, or a rival of any."""
    seen = seen.where(np.argsort(-seen.found.scores, kind="stable"))
    found, bounds = seen.found, hulls(seen.found.boxes)
    i, j = overlapping_pairs(bounds, bounds)
    i, j = (rows[(i < j) & (seen.looks[i] != seen.looks[j])] for rows in (i, j))
    limits = np.where(found.labels[i] == found.labels[j], iou, RIVAL_IOU)
    return found[~np.isin(np.arange(len(found)), j[paired_iou(found.boxes[i], found.boxes[j]) > limits])]


def _gather(looks: Sequence[Look], scene: Window, first: int) -> Sightings:
    found = Candidates.join(look.found for look in looks)
    owners = np.repeat(np.arange(len(looks)), [len(look.found) for look in looks])
    windows = as_array([look.window for look in looks])[owners]
    bounds = hulls(found.boxes)
    # A half-trained model can put a box wholly off its window, where it saw nothing.
    inside = ((bounds[:, :2] < windows[:, 2:]) & (bounds[:, 2:] > windows[:, :2])).all(1)
    return Sightings(found, _gaps(bounds, windows, scene), first + owners).where(inside)


def _gaps(bounds: np.ndarray, windows: np.ndarray, scene: Window) -> np.ndarray:
    return np.where(windows == np.array(scene), np.inf, (bounds - windows) * np.array([1, 1, -1, -1]))


def _seen_better(seen: Sightings, windows: np.ndarray, scene: Window) -> np.ndarray:
    """Which boxes lie well inside another window, and clearly further from its edges than from their own."""
    bounds = hulls(seen.found.boxes)
    i, j = overlapping_pairs(bounds, windows)
    better = _gaps(bounds[i], windows[j], scene).min(1) > np.maximum(seen.gaps.min(1), 0)[i] + CONTEXT
    return np.isin(np.arange(len(bounds)), i[better])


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


def _second_looks(pieces: Sightings, scene: Window, largest: tuple[int, int]) -> list[tuple[Window, int]]:
    """Windows around the pieces, longest first, with their reductions. Neighbours share one."""
    bounds, lengths, cut = hulls(pieces.found.boxes), pieces.lengths, pieces.cut
    reach = np.maximum(cut * lengths[:, None] / 2, REACH)
    windows = [around(row, scene) for row in (bounds + reach * np.array([-1, -1, 1, 1])).tolist()]
    sides = np.array([(window.width, window.height) for window in windows])
    shrinks = (-(-sides // largest)).max(1)
    i, j = overlapping_pairs(as_array(windows), bounds)
    roomy = _gaps(bounds[j], as_array(windows)[i], scene).min(1) >= CONTEXT
    i, j = (rows[roomy & (shrinks[i] == shrinks[j])] for rows in (i, j))
    order = np.argsort(i)
    neighbours = np.split(j[order], np.searchsorted(i[order], np.arange(1, len(bounds))))
    requests, served = [], np.zeros(len(bounds), bool)
    for k in np.argsort(-lengths, kind="stable"):
        if not served[k]:
            served[neighbours[k]] = True
            requests.append((windows[k], int(shrinks[k])))
    return requests
