"""Joining tracklets into tracks, with hindsight: across flicker, under trees, and between overflights."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np

from skysift.geometry import overlapping_pairs
from skysift.geometry.homography import grid, project, within
from skysift.objects.tracking import kalman
from skysift.objects.tracking.assignment import assign
from skysift.objects.tracking.keyframes import Keyframes, Path
from skysift.objects.tracking.likeness import class_cost, colour_cost, shape_cost

MAX_GAP = 15.0
"""The most seconds for which a moving object may be out of sight and keep its number."""
_NEW_AT_REST, _NEW_ON_THE_MOVE = 5.0, 9.0
"""The cost of explaining a tracklet as a new object."""
_DRIFT = 0.003
"""The error that each step between keyframes adds, as a share of the frame's longer side."""
_CREEP = 0.2
"""The speed, in sizes a second, that parallax and jitter can give an object at rest."""
_BATCH = 400


def link(tracklets: np.ndarray, keyframes: Keyframes) -> np.ndarray:
    """(T,) for each tracklet, the number of the first tracklet of its track."""
    tracks, taken = np.arange(len(tracklets)), np.zeros(len(tracklets), bool)
    ends: dict[int, list[int]] = defaultdict(list)
    homes, ended = _rests(tracklets, "last")["key"], tracklets["now"]["time"]
    may_rest, drift = _restless(tracklets, "last") < 2 * _NEW_AT_REST, _DRIFT * max(keyframes.size)
    for key, group in groupby(range(len(tracklets)), tracklets["first"]["key"].__getitem__):
        paths, numbers = keyframes.around(int(key)), np.array(list(group))
        near = _in_reach(paths, keyframes, tracklets["began"][numbers[0]] - MAX_GAP)
        for batch in np.array_split(numbers, -(-len(numbers) // _BATCH)):
            for number in batch.tolist():
                ends[int(homes[number])].append(number)
            recent = tracklets["began"][batch[0]] - MAX_GAP
            for other in near:
                ends[other] = [k for k in ends[other] if not taken[k] and (may_rest[k] or ended[k] >= recent)]
            earlier = np.array([number for other in near for number in ends[other]], int)
            i, j = _pairs(tracklets[earlier], tracklets[batch], paths, drift)
            taken[earlier[i]] = True
            for later, before in sorted(zip(batch[j].tolist(), earlier[i].tolist(), strict=True)):
                tracks[later] = tracks[before]
    return tracks


def _in_reach(paths: Mapping[int, Path], keyframes: Keyframes, since: float) -> list[int]:
    """The keyframes that show ground in or near the one that the `paths` lead to, or that served `since`."""
    size, keys = keyframes.size, keyframes.keys
    views = project(np.array([path.homography for path in paths.values()]), grid(size))
    beside = within(views, size, -max(size) / 2).any(1).tolist()
    return [
        key
        for key, close in zip(paths, beside, strict=True)
        if close or key + 1 == len(keys) or keys[key + 1].time >= since
    ]


def _gathered(states: np.ndarray, paths: Mapping[int, Path]) -> tuple[np.ndarray, np.ndarray]:
    """The `states` in the keyframe that the `paths` lead to, and the steps taken. NaN where none leads."""
    carried, steps = states.copy(), np.zeros(len(states))
    carried["box"] = np.nan
    for key in np.unique(states["key"]).tolist():
        if key in paths:
            rows = states["key"] == key
            carried[rows] = kalman.carry(states[rows], paths[key].homography, next(iter(paths)))
            steps[rows] = paths[key].steps
    return carried, steps


def _rests(tracklets: np.ndarray, end: str) -> np.ndarray:
    """Where each stands at that end, if it stands still. One that never moved is best placed mid-frame."""
    states = tracklets[end].copy()
    states[~tracklets["moved"]] = tracklets["home"][~tracklets["moved"]]
    return states


def _restless(tracklets: np.ndarray, end: str) -> np.ndarray:
    """(N,) the log odds against each standing still at that end."""
    states = tracklets[end]
    creep = (_CREEP * kalman.size_of(states["box"]))[:, None, None] ** 2 * np.eye(2)
    odds = kalman.distance(states["velocity"], states["covariance"][:, 2:, 2:] + creep) / 2
    lasted = tracklets["last"]["time"] - tracklets["origin"]["time"]
    return np.where(tracklets["moved"], odds + 1, odds / (1 + lasted**2))


def _pairs(
    earlier: np.ndarray, later: np.ndarray, paths: Mapping[int, Path], drift: float
) -> tuple[np.ndarray, np.ndarray]:
    """Which of the `earlier` tracklets goes on as which of the `later`."""
    options: Sequence[tuple[np.ndarray, ...]] = [
        way(earlier, later, paths, drift) for way in (_at_rest, _on_the_move)
    ]
    i, j, cost = map(np.concatenate, zip(*options, strict=True))
    colours = colour_cost(earlier["colours"][i], later["colours"][j])
    cost += np.where((earlier["whole"][i] > 0) & (later["whole"][j] > 0), colours, colours / 2)
    same_class = earlier["votes"].argmax(1)[i] == later["votes"].argmax(1)[j]
    cost += class_cost(earlier["last"]["box"][i], later["first"]["box"][j], same_class)
    order = np.argsort(cost, kind="stable")
    cheapest = order[np.unique((i * len(later) + j)[order], return_index=True)[1]]
    return assign(i[cheapest], j[cheapest], cost[cheapest])


def _near(
    a: np.ndarray, b: np.ndarray, ended: np.ndarray, began: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of hulls that overlap, of which the first ended before the second began. NaN is left out."""
    rows, columns = (np.flatnonzero((abs(hulls) < 1e6).all(1)) for hulls in (a, b))
    i, j = overlapping_pairs(a[rows], b[columns])
    ordered = ended[rows[i]] < began[columns[j]]
    return rows[i[ordered]], columns[j[ordered]]


def _at_rest(
    earlier: np.ndarray, later: np.ndarray, paths: Mapping[int, Path], drift: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def placed(tracklets: np.ndarray, end: str) -> tuple[np.ndarray, np.ndarray]:
        states, steps = _gathered(_rests(tracklets, end), paths)
        spread = kalman.jitter(states["box"], tracklets["whole"] > 0)
        return states["box"], spread + drift**2 * steps[:, None, None] * np.eye(2)

    (a, spread_a), (b, spread_b) = placed(earlier, "last"), placed(later, "first")
    hulls = kalman.reach(a[:, :2], spread_a), kalman.reach(b[:, :2], spread_b)
    i, j = _near(*hulls, earlier["now"]["time"], later["began"])
    cost = kalman.surprise(a[i, :2] - b[j, :2], spread_a[i] + spread_b[j], kalman.size_of(a[i]))
    cost += _restless(earlier, "last")[i] + _restless(later, "first")[j]
    cost += shape_cost(a[i], b[j], 0) * ((earlier["whole"][i] > 0) & (later["whole"][j] > 0))
    return i, j, cost - _NEW_AT_REST


def _on_the_move(
    earlier: np.ndarray, later: np.ndarray, paths: Mapping[int, Path], drift: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rows = np.flatnonzero(earlier["now"]["time"] >= later["began"].min() - MAX_GAP)
    earlier = earlier[rows]
    (a, steps), (b, _) = _gathered(earlier["last"], paths), _gathered(later["first"], paths)
    gaps = b["time"] - a["time"][:, None]
    possible = (earlier["now"]["time"][:, None] < later["began"]) & (gaps <= MAX_GAP)
    # A guess at a velocity does not carry far, and nor does an object that had not been seen to move.
    possible &= (earlier["moved"][:, None] & later["moved"]) | (gaps <= MAX_GAP / 5)
    i, j = np.nonzero(possible & ~np.isnan(a["box"][:, :1] + b["box"][:, 0]))
    a, b, seconds = kalman.predict(a[i], b["time"][j]), b[j], gaps[i, j]
    spread = a["covariance"] + b["covariance"]
    spread[:, :2, :2] += drift**2 * steps[i, None, None] * np.eye(2)
    errors = np.c_[a["box"][:, :2] - b["box"][:, :2], a["velocity"] - b["velocity"]]
    cost = kalman.surprise(errors, spread, kalman.size_of(a["box"]))
    cost += shape_cost(a["box"], b["box"], seconds / 2) * (
        (earlier["whole"][i] > 0) & (later["whole"][j] > 0)
    )
    return rows[i], j, cost - _NEW_ON_THE_MOVE
