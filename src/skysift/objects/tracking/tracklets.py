"""Following objects from frame to frame, in unbroken stretches called tracklets."""

from typing import NamedTuple

import numpy as np

from skysift.geometry import overlapping_pairs
from skysift.objects.tracking import kalman
from skysift.objects.tracking.assignment import assign
from skysift.objects.tracking.likeness import COLOURS, class_cost, colour_cost, shape_cost

_NEW = 6.0
"""The cost of explaining a box as a new object."""
_MOVING = 1.0
"""The log odds against an object that has not moved yet being on the move."""
_MISSED = 1.5
"""The log odds against a tracklet that missed the last frame."""
_COAST = 0.7
"""Seconds without a box after which a tracklet ends. Longer gaps are bridged with hindsight."""
_SETTLE = 0.6
"""Seconds of whole boxes after which a velocity is known."""
_SHAPE_MEMORY = 0.3
"""Seconds over which sides are averaged."""


class Sightings(NamedTuple):
    """One frame's boxes, in its keyframe's pixels and with their long sides first."""

    key: int
    time: float
    boxes: np.ndarray
    margins: np.ndarray
    """(N,) pixels between each box and the frame's edge; none for a box that it cuts."""
    colours: np.ndarray
    labels: np.ndarray
    scores: np.ndarray


def tracklet_type(classes: int) -> np.dtype:
    return np.dtype(
        [
            ("number", "i8"),
            ("began", "f8"),
            ("now", kalman.STATE),  # At its last box.
            ("first", kalman.STATE),  # Once its velocity is known.
            ("last", kalman.STATE),  # At its last whole box.
            ("home", kalman.STATE),  # Where it was furthest from the frame's edge.
            ("origin", kalman.STATE),  # At its first whole box, but in the present keyframe.
            ("margin", "f8"),
            ("hits", "i8"),
            ("whole", "i8"),
            ("moved", "?"),
            ("colours", "f8", COLOURS),
            ("votes", "f4", (classes,)),  # The sum of its scores, by class.
        ]
    )


class Tracker:
    def __init__(self, classes: int) -> None:
        self._live = np.zeros(0, tracklet_type(classes))
        self._ended: list[np.ndarray] = []
        self._count, self._time = 0, -np.inf

    def change_key(self, key: int, from_previous: np.ndarray) -> None:
        """`from_previous` is NaN at a cut, which ends every tracklet."""
        now = kalman.carry(self._live["now"], from_previous, key)
        origin = kalman.carry(self._live["origin"], from_previous, key)
        origin[self._live["moved"]] = now[self._live["moved"]]  # It has served, and may lie far behind.
        self._end(behind := np.isnan(now["box"] + origin["box"]).any(1))
        self._live["now"], self._live["origin"] = now[~behind], origin[~behind]

    def add(self, seen: Sightings) -> np.ndarray:
        """(N,) the number of each box's tracklet."""
        last = self._live["now"]["time"]
        self._end((last < self._time) & (seen.time - last > _COAST))
        ahead, noise = (
            kalman.predict(self._live["now"], seen.time),
            kalman.jitter(seen.boxes, seen.margins > 0),
        )
        rows, columns = assign(*self._costs(ahead, seen, noise))
        states = ahead[rows]
        kalman.correct(states, seen.boxes[columns, :2], noise[columns])

        fresh = np.flatnonzero(np.bincount(columns, minlength=len(seen.boxes)) == 0)
        if len(fresh):
            born = np.zeros(len(fresh), self._live.dtype)
            born["number"], born["began"] = self._count + np.arange(len(fresh)), seen.time
            born["now"] = kalman.begin(seen.key, seen.time, seen.boxes[fresh], seen.margins[fresh] > 0)
            rows, columns = np.r_[rows, len(self._live) + np.arange(len(fresh))], np.r_[columns, fresh]
            states = np.concatenate([states, born["now"]], dtype=kalman.STATE, casting="no")
            self._live = np.concatenate([self._live, born], dtype=born.dtype, casting="no")
        self._record(rows, states, seen, columns)
        self._count, self._time = self._count + len(fresh), seen.time
        numbers = np.empty(len(columns), int)
        numbers[columns] = self._live["number"][rows]
        return numbers

    def finish(self) -> np.ndarray:
        """Every tracklet, by number."""
        tracklets = np.zeros(self._count, self._live.dtype)
        self._ended.append(self._live)
        while self._ended:
            part = self._ended.pop()
            tracklets[part["number"]] = part
        return tracklets

    def _end(self, which: np.ndarray) -> None:
        if which.any():
            self._ended.append(self._live[which])
            self._live = self._live[~which]

    def _costs(
        self, ahead: np.ndarray, seen: Sightings, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Pairs of a tracklet and a box, and the log odds against each."""
        live, centres = self._live, seen.boxes[:, :2]
        spread = ahead["covariance"][:, :2, :2]
        i, j = overlapping_pairs(kalman.reach(ahead["box"][:, :2], spread), kalman.reach(centres, noise, 3))
        boxes, was, resting = ahead["box"][i], live["now"], ~live["moved"][i]
        sizes, seconds = kalman.size_of(boxes), seen.time - was["time"][i]
        cost = kalman.surprise(centres[j] - boxes[:, :2], spread[i] + noise[j], sizes) + _MOVING * resting
        stays = kalman.surprise(
            centres[j] - was["box"][i, :2], was["covariance"][i, :2, :2] + noise[j], sizes
        )
        cost = np.where(resting, np.minimum(cost, stays), cost) + _MISSED * (was["time"][i] < self._time)
        colours = colour_cost(live["colours"][i], seen.colours[j])
        shapes = shape_cost(boxes, seen.boxes[j], seconds / 2)
        cost += np.where((live["whole"][i] > 0) & (seen.margins[j] > 0), colours + shapes, colours / 2)
        cost += class_cost(boxes, seen.boxes[j], live["votes"].argmax(1)[i] == seen.labels[j])
        return i, j, cost - _NEW

    def _record(self, rows: np.ndarray, states: np.ndarray, seen: Sightings, columns: np.ndarray) -> None:
        """Add the boxes in `columns` to the tracklets in `rows`, whose corrected `states` are given."""
        live, boxes, margins = self._live, seen.boxes[columns], seen.margins[columns]
        whole, before = margins > 0, live["whole"][rows]
        # Cut boxes describe an object only until there is a whole one.
        telling = whole | (before == 0)
        recent = 1 - np.exp((live["now"]["time"][rows] - seen.time) / _SHAPE_MEMORY)
        weight = (telling * np.maximum(1 / (before + 1), recent.clip(max=0.5)))[:, None]
        states["box"][:, 2:4] += weight * (boxes[:, 2:4] - states["box"][:, 2:4])
        states["box"][telling, 4] = boxes[telling, 4]
        live["colours"][rows] += weight * (seen.colours[columns] - live["colours"][rows])
        live["votes"][rows, seen.labels[columns]] += seen.scores[columns] * np.where(whole, 1, 0.1)
        live["hits"][rows] += 1
        live["whole"][rows] += whole
        live["now"][rows] = states

        origin = live["origin"]
        origin[rows[before == 0]] = states[before == 0]
        young = telling & ((before < 2) | (seen.time - origin["time"][rows] <= _SETTLE))
        central = (before == 0) | (margins > live["margin"][rows])
        for name, which in ("first", young), ("last", telling), ("home", central):
            live[name][rows[which]] = states[which]
        live["margin"][rows[central]] = margins[central]
        travelled = np.hypot(*(states["box"][:, :2] - origin["box"][rows, :2]).T)
        live["moved"][rows] |= whole & (travelled > kalman.size_of(states["box"]))
