"""Where each object is in each frame, and how fast it goes, from its sightings before and after."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from skysift.geometry.homography import carry_boxes, project
from skysift.objects.tracking.following import Record, margins_of
from skysift.objects.tracking.keyframes import Keyframes

SPAN = 2.0
"""The longest gap between two sightings, in seconds, through which an object is given boxes."""
_SMOOTHING, _BRIEFEST = 0.55, 0.15
"""A velocity is fitted over so many seconds either way, to sightings that span at least so many."""
_FRAMES = 64
"""The most that are worked on at once."""
TRAIL = 2.0

_SIGHTING = np.dtype(
    [("track", "i8"), ("time", "f8"), ("box", "f8", 5), ("score", "f4"), ("whole", "?"), ("row", "i8")]
)


class Stretch(NamedTuple):
    """Frames that share a keyframe, and a row for each of their boxes, in the order of the frames."""

    records: Sequence[Record]
    frames: np.ndarray
    """(R,) indices into `records`."""
    tracks: np.ndarray
    rows: np.ndarray
    """(R,) among the detections of its frame; -1 for a box that was followed."""
    boxes: np.ndarray
    """(R, 5) in the frame's pixels."""
    scores: np.ndarray
    whole: np.ndarray
    centres: np.ndarray
    """(R, 2) in the keyframe's pixels."""
    velocities: np.ndarray
    """(R, 2) in the keyframe's pixels a second; NaN where too few sightings are whole."""
    sightings: np.ndarray
    """Those in and around the stretch, in the keyframe's pixels, by track and time."""
    chances: np.ndarray
    """A track's number for each scanned frame that detected it, or showed its whole place near such a one."""

    def trail(self, row: int) -> np.ndarray:
        """(K, 2) where a row's object has lately been, in its frame's pixels."""
        record, track = self.records[self.frames[row]], self.tracks[row]
        own = self.sightings[slice(*self.sightings["track"].searchsorted([track, track + 1]))]
        own = own[(own["time"] < record.time) & (own["time"] >= record.time - TRAIL) & own["whole"]]
        return project(np.linalg.inv(record.pose.to_key), np.r_[own["box"][:, :2], self.centres[[row]]])


class _Scanned(NamedTuple):
    key: int
    time: float
    sightings: np.ndarray


def stretches(records: Iterable[Record], tracks: np.ndarray, keyframes: Keyframes) -> Iterator[Stretch]:
    """`tracks` gives each tracklet's track. Only a few seconds of records are in memory at a time."""
    waiting, scanned, unread = deque[Record](), deque[_Scanned](), iter(records)

    def read() -> bool:
        if record := next(unread, None):
            waiting.append(record)
            if record.tracklets is not None:
                scanned.append(_Scanned(record.pose.key, record.time, _sightings(record, tracks)))
        return record is not None

    while waiting or read():
        own = [waiting.popleft()]
        key, step = own[0].pose.key, own[0].duration
        span = max(SPAN, 1.5 * step)
        while len(own) < _FRAMES and (waiting or read()) and waiting[0].pose.key == key:
            own.append(waiting.popleft())
        while scanned[-1].time < own[-1].time + span and read():
            pass
        while len(scanned) > 1 and scanned[1].time <= own[0].time - span:
            scanned.popleft()
        yield _stretch(
            own, _gathered(scanned, key, keyframes), np.array([each.time for each in scanned]), span
        )


def _sightings(record: Record, tracks: np.ndarray) -> np.ndarray:
    found = record.found
    sightings, boxes = np.zeros(len(found), _SIGHTING), found.boxes.astype(np.float64)
    sightings["track"], sightings["time"] = tracks[record.tracklets], record.time
    sightings["box"], sightings["score"] = carry_boxes(record.pose.to_key, boxes), found.scores
    sightings["whole"] = margins_of(boxes, (found.scene.width, found.scene.height)) > 0
    sightings["row"] = np.arange(len(found))
    return sightings


def _gathered(scanned: Iterable[_Scanned], key: int, keyframes: Keyframes) -> np.ndarray:
    """Their sightings in one keyframe's pixels, by track and time."""
    by_key: dict[int, list[np.ndarray]] = {}
    for each in scanned:
        by_key.setdefault(each.key, []).append(each.sightings)
    parts = [np.concatenate(part, dtype=_SIGHTING, casting="no") for part in by_key.values()]
    for other, part in zip(by_key, parts, strict=True):
        if other != key:
            part["box"] = carry_boxes(keyframes.chain(other, key), part["box"])
            part["track"][np.isnan(part["box"]).any(1)] = -1
    seen = np.concatenate(parts, dtype=_SIGHTING, casting="no")
    return seen[np.argsort(seen["track"], kind="stable")[(seen["track"] < 0).sum() :]]


def _stretch(records: Sequence[Record], seen: np.ndarray, scans: np.ndarray, span: float) -> Stretch:
    """`scans` are the times of the scanned frames that the sightings `seen` are from."""
    moments = np.array([record.time for record in records])
    present = np.unique(seen["track"])
    frames, tracks = np.arange(len(records)).repeat(len(present)), np.tile(present, len(records))
    times, index = moments[frames], _Index(seen, scans[0], scans[-1] + span)

    before, after = index.neighbours(tracks, times)
    since = np.where(before < 0, np.inf, times - seen["time"][before])
    until = np.where(after < 0, np.inf, seen["time"][after] - times)
    nearest, bridged = np.where(since <= until, before, after), since + until <= span
    velocities = _velocities(seen, tracks, times, index, max(_SMOOTHING, 1.1 * records[0].duration), span)
    share = np.divide(since, since + until, out=np.zeros(len(times)), where=bridged & (since > 0))
    start, end, boxes = seen["box"][before, :2], seen["box"][after, :2], seen["box"][nearest]
    carried_on = boxes[:, :2] + np.nan_to_num(velocities) * (times - seen["time"][nearest])[:, None]
    centres = boxes[:, :2] = np.where(bridged[:, None], start + share[:, None] * (end - start), carried_on)

    sizes = np.array([(record.found.scene.width, record.found.scene.height) for record in records])[frames]
    boxes = carry_boxes(np.linalg.inv([record.pose.to_key for record in records])[frames], boxes)
    detected, whole = since == 0, margins_of(boxes, sizes) > 0
    looked = np.array([record.tracklets is not None for record in records])[frames]
    # Beyond its first or last sighting, an object is followed only as far as the next frame that was scanned.
    scan = scans.searchsorted(moments).clip(max=len(scans) - 1)
    beside = (since <= (moments - scans[scan - 1])[frames]) | (until <= (scans[scan] - moments)[frames])
    in_view = ((boxes[:, :2] >= 0) & (boxes[:, :2] <= sizes)).all(1)
    shown = np.flatnonzero(detected | (in_view & (bridged | (beside & ~looked))))
    rows = np.where(detected, seen["row"][nearest], -1)
    shown = shown[np.lexsort((rows[shown], ~detected[shown], frames[shown]))]
    chances = tracks[detected | (looked & whole & (np.minimum(since, until) <= span))]
    fields = frames, tracks, rows, boxes, seen["score"][nearest], whole, centres, velocities
    return Stretch(records, *(field[shown] for field in fields), seen, chances)  # type: ignore[call-arg]


class _Index:
    """Finds sightings by track and time, with both laid along one axis."""

    def __init__(self, seen: np.ndarray, start: float, end: float) -> None:
        self._tracks, self._start, self._end = seen["track"], start, end
        self._present = np.unique(self._tracks)
        self._places = self._place(self._tracks, seen["time"])

    def search(self, tracks: np.ndarray, times: np.ndarray) -> np.ndarray:
        """How many sightings are of an earlier track, or of this one up to that time."""
        return self._places.searchsorted(self._place(tracks, times), "right")

    def neighbours(self, tracks: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The last sighting of each track up to its time, and the first after it; -1 for none."""
        after, owners = self.search(tracks, times), np.append(self._tracks, -1)
        return np.where(owners[after - 1] == tracks, after - 1, -1), np.where(
            owners[after] == tracks, after, -1
        )

    def _place(self, tracks: np.ndarray, times: np.ndarray) -> np.ndarray:
        seconds = times.clip(self._start - 1, self._end) - self._start
        return self._present.searchsorted(tracks) * (self._end - self._start + 2) + seconds


def _velocities(
    seen: np.ndarray, tracks: np.ndarray, times: np.ndarray, index: _Index, reach: float, span: float
) -> np.ndarray:
    """(Q, 2) the slope of a line through the whole sightings within `reach` seconds of each time; or, where
    those are too few, within `span`."""
    weights = seen["whole"] & np.isfinite(seen["box"][:, 0])
    t, points = seen["time"] - times[:1].sum(), np.nan_to_num(seen["box"][:, :2])
    terms = np.c_[np.ones(len(t)), t, t**2, points, points * t[:, None]] * weights[:, None]
    sums = np.r_[np.zeros((1, 7)), terms.cumsum(0)]
    velocities, rows = np.full((len(times), 2), np.nan), np.arange(len(times))
    for seconds in reach, span:
        first, last = (index.search(tracks[rows], times[rows] + way * seconds) for way in (-1, 1))
        total = sums[last] - sums[first]
        mean = total / total[:, :1].clip(1)
        variance = mean[:, 2] - mean[:, 1] ** 2
        known = variance >= (_BRIEFEST / 2) ** 2
        velocities[rows[known]] = (mean[:, 5:] - mean[:, 3:5] * mean[:, 1:2])[known] / variance[known, None]
        rows = rows[~known]
    return velocities
