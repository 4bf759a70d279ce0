"""The camera's motion over the ground, from the pixels alone.

Each frame is registered on a keyframe, so a hovering camera does not drift. A keyframe is registered on the
one before it, and on an older one where the camera has come back. There is no common plane for a whole
flight, since errors would pile up in it: two keyframes are related along the shortest path between them.
"""

import heapq
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from skysift.detections import Detections
from skysift.geometry.homography import carry_boxes, normalised, shared_view, shrinking
from skysift.imagery.flow import Fit, corners_of, fitted, follow, reduced, working_size
from skysift.objects.registration import Features, features, match
from skysift.objects.tracking.spool import Spool

_OVERLAP = 0.7
"""A frame that shares less than this with its keyframe becomes the next."""
_REVISIT, _FAR = 0.2, 4
"""A keyframe is registered on an older one that shares this much with it and is this many steps away."""
_NEIGHBOURS = 200
_PATIENCE = 0.5
"""Seconds of frames that cannot be registered, after which the keyframe is given up."""
_CUT = 20
"""The mean change in grey level that tells a cut from featureless ground, such as water."""
_GUESSED = 4
"""How many steps it counts for where the camera was only assumed to stand still."""


class Pose(NamedTuple):
    key: int
    to_key: np.ndarray
    """The homography from the frame to that keyframe. Keyframes have the size of the first frame."""
    measured: bool
    """False where the frame could not be registered, and the camera is assumed not to have moved."""


class Path(NamedTuple):
    homography: np.ndarray
    steps: int


@dataclass
class Keyframe:
    time: float
    place: int
    """Of its picture in the spool."""
    to_previous: np.ndarray | None
    """None for the first, and after a cut."""
    measured: bool
    neighbours: dict[int, Path] = field(default_factory=dict)
    """From each of them to this one."""


class _Frame(NamedTuple):
    grey: np.ndarray
    boxes: np.ndarray
    time: float


class Keyframes:
    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self.keys: list[Keyframe] = []
        self._small = working_size(size)
        self._shrink = shrinking(size, self._small)
        self._grow = np.linalg.inv(self._shrink)
        self._pictures: Spool[tuple[np.ndarray, np.ndarray]] = Spool()
        self._features = lru_cache(16)(self._features_of)
        self._to_key = self._motion = np.eye(3)
        self._inliers, self._lost_since = 0, np.inf

    def close(self) -> None:
        self._pictures.close()

    def add(self, found: Detections, grey: np.ndarray, motion: np.ndarray | None, key: bool) -> Pose:
        """Register the next frame, given its objects and a reduced copy. With `key` it becomes a keyframe.

        `motion` is a guess at the homography to the frame before.
        """
        shrink = shrinking((found.scene.width, found.scene.height), self._small)
        frame = _Frame(reduced(grey, self._small), carry_boxes(shrink, found.boxes), found.scene.time or 0)
        measured = True
        if motion is not None:
            self._motion = shrink @ motion @ np.linalg.inv(shrink)
        if self.keys:
            measured = self._register(frame)
            if key and self.keys[-1].time < frame.time:
                self._begin(frame, self._to_key, measured)
        else:
            self._begin(frame, None, True)
        self._last = frame
        return Pose(len(self.keys) - 1, normalised(self._grow @ self._to_key @ shrink), measured)

    def finish(self) -> None:
        """End with a keyframe, so that they span the whole flight."""
        if self._last.time > self.keys[-1].time and self._lost_since == np.inf:
            self._begin(self._last, self._to_key, True)

    def around(self, key: int, most: float = _NEIGHBOURS) -> dict[int, Path]:
        """The paths to a keyframe from those nearest to it, itself first."""
        paths: dict[int, Path] = {}
        queue = [(0, key, key)]
        while queue and len(paths) < most:
            steps, other, through = heapq.heappop(queue)
            if other in paths:
                continue
            if other == key:
                paths[key] = Path(np.eye(3), 0)
            else:
                step = self.keys[through].neighbours[other].homography
                paths[other] = Path(paths[through].homography @ step, steps)
            for beyond, path in self.keys[other].neighbours.items():
                if beyond not in paths:
                    heapq.heappush(queue, (steps + path.steps, beyond, other))
        return paths

    def chain(self, source: int, target: int) -> np.ndarray:
        """The homography between two keyframes by way of those between them in time; NaN across a cut."""
        homography = np.eye(3)
        for key in self.keys[min(source, target) + 1 : max(source, target) + 1]:
            if key.to_previous is None:
                return np.full((3, 3), np.nan)
            homography = homography @ key.to_previous
        return homography if source >= target else np.linalg.inv(homography)

    def _register(self, frame: _Frame) -> bool:
        fit = follow(self._reference, self._corners, frame.grey, self._to_key @ self._motion)
        if fit is None and self._lost_since == np.inf:
            fit = self._search(len(self.keys) - 1, frame.grey, features(frame.grey, 500))
        if fit is None:
            self._motion, self._lost_since = np.eye(3), min(self._lost_since, self._last.time)
            if _is_cut(self._last.grey, frame.grey):
                self._begin(frame, None, False)
            elif frame.time - self._lost_since >= _PATIENCE:
                self._begin(frame, self._to_key, False)
            return False
        steady = self._lost_since == np.inf
        self._motion = np.linalg.inv(self._to_key) @ fit.homography if steady else np.eye(3)
        self._to_key, self._lost_since = fit.homography, np.inf
        self._inliers = max(self._inliers, fit.inliers)
        if shared_view(fit.homography, self._small) < _OVERLAP or fit.inliers < self._inliers / 2:
            self._begin(frame, fit.homography, True)
        return True

    def _begin(self, frame: _Frame, to_previous: np.ndarray | None, measured: bool) -> None:
        """Make `frame` the keyframe."""
        self._reference, self._corners = frame.grey, corners_of(frame.grey, frame.boxes)
        self._to_key, self._inliers, self._lost_since = np.eye(3), 0, np.inf
        key, place = (
            len(self.keys),
            self._pictures.append((cv2.imencode(".jpg", frame.grey)[1], self._corners)),
        )
        step = None if to_previous is None else self._grow @ to_previous @ self._shrink
        self.keys.append(Keyframe(frame.time, place, step, measured))
        if to_previous is not None:
            self._join(key, key - 1, to_previous, 1 if measured else _GUESSED)
        if measured:
            self._revisit(key)
        else:
            self._recognise(key)

    def _revisit(self, key: int) -> None:
        """Register the keyframe on the older one that should share most ground with it."""
        far = {other: path.homography for other, path in self.around(key).items() if path.steps >= _FAR}
        if not far:
            return
        from_others = self._shrink @ np.array(list(far.values())) @ self._grow
        shares = shared_view(from_others, self._small)
        other, guess = list(far)[shares.argmax()], from_others[shares.argmax()]
        if shares.max() < _REVISIT:
            return
        fit = follow(*self._picture(other), self._reference, np.linalg.inv(guess))
        if fit := fit or self._search(other, self._reference, self._features(key)):
            self._join(key, other, fit.homography, 1)

    def _recognise(self, key: int) -> None:
        """After a cut or a stretch without features, try the last few keyframes and some earlier ones."""
        earlier = {*range(max(key - 3, 0), key), *np.linspace(0, key, 4, endpoint=False, dtype=int).tolist()}
        for other in sorted(earlier, reverse=True):
            if fit := self._search(other, self._reference, self._features(key)):
                return self._join(key, other, fit.homography, 1)

    def _search(self, key: int, grey: np.ndarray, own: Features) -> Fit | None:
        """Register `grey` on a keyframe without a guess. Flow has the last word, as it shuns the objects."""
        pairs = match(own, self._features(key))
        rough = pairs and fitted(pairs[0] - 0.5, pairs[1] - 0.5, self._small)
        return follow(*self._picture(key), grey, rough.homography) if rough else None

    def _join(self, key: int, other: int, to_other: np.ndarray, steps: int) -> None:
        homography = self._grow @ to_other @ self._shrink
        self.keys[other].neighbours[key] = Path(homography, steps)
        self.keys[key].neighbours[other] = Path(np.linalg.inv(homography), steps)

    def _picture(self, key: int) -> tuple[np.ndarray, np.ndarray]:
        encoded, corners = self._pictures.read(self.keys[key].place)
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE)), corners

    def _features_of(self, key: int) -> Features:
        return features(self._picture(key)[0], 500)


def _is_cut(before: np.ndarray, now: np.ndarray) -> bool:
    a, b = (cv2.resize(each, (16, 9), interpolation=cv2.INTER_AREA) for each in (before, now))
    return cv2.absdiff(a, b).mean() > _CUT
