"""Choosing the frames of a video that are scanned. Objects are followed through the others."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

import numpy as np

from skysift.errors import SkysiftError
from skysift.geo.resolution import Resolution
from skysift.geo.scene import Scene
from skysift.geometry.homography import normalised, shared_view, shrinking
from skysift.imagery import Raster, flow, open_raster
from skysift.imagery.video import Frame, Video
from skysift.stream.change_gate import ChangeGate, changed_cells

INTERVAL = 0.21
"""The most seconds between two scanned frames, in which a car moves about its own length."""
OVERLAP = 0.8
"""Two scanned frames in a row share at least this much of their views."""
REFRESH = 1.0
"""Seconds after which all ground is scanned again, whether or not it seems to have changed."""
_TILTED = 1.25, 4
"""By how much a tilt coarsens the middle of the picture: from a noticeable one to a nearly level camera."""
_DETAIL = 4
"""Changes are sought in this many times the pixels that frames are registered at."""


class Followed(NamedTuple):
    """A frame that is not scanned."""

    scene: Scene
    duration: float
    motion: np.ndarray
    """The homography to the scanned frame before it."""


class Replay:
    """Decodes a video's frames again, which is quick if they are asked for in order."""

    def __init__(self, video: Callable[[], Video]) -> None:
        self._video, self._opened = video, ExitStack()
        self._frames: Iterator[Frame] = iter(())
        self._frame: Frame | None = None

    def open(self, scene: Scene) -> Raster:
        if self._frame is None or (self._frame.scene.frame or 0) > (scene.frame or 0):
            self.close()
            self._frames = self._opened.enter_context(self._video()).frames()
        while self._frame is None or self._frame.scene.frame != scene.frame:
            if (frame := next(self._frames, None)) is None:
                raise SkysiftError(f"{scene.path} has changed since it was scanned")
            self._frame = frame
        raster = open_raster(self._frame.rgb())
        raster.scene = scene
        return raster

    def close(self) -> None:
        self._frames, self._frame = iter(()), None
        self._opened.close()


class Footage(NamedTuple):
    """What a scanned frame brings with it, for tracking."""

    reduced: Reduced
    replay: Replay
    motion: np.ndarray | None = None
    """The homography to the scanned frame before, if that is known."""
    followed: Sequence[Followed] = ()
    """The frames between the two."""
    change_gate: ChangeGate | None = None
    """Narrows the scan to the ground that needs it."""

    def allow_for_tilt(self, raster: Raster, estimate: Resolution | None) -> None:
        """A frame whose tilt is not recorded is opened without a resolution, so that one is estimated. This
        gives it that of its height, unless its objects are so much smaller that the camera must be tilted."""
        if raster.gsd is None and (least := self.reduced.frame.gsd):
            low, high = _TILTED
            if not (estimate and low < (estimate.gsd or 0) / least < high):
                raster.pixel_size = least, least


class Reduced:
    """A frame's grey copies, each made when it is first needed."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.time = frame, frame.scene.time or 0
        self.size = frame.scene.width, frame.scene.height
        self.shrink = shrinking(self.size, flow.working_size(self.size))

    @cached_property
    def detailed(self) -> np.ndarray:
        return self.frame.grey(flow.working_size(self.size, _DETAIL * flow.WORKING_PIXELS))

    def motion_of(self, later: Reduced, guess: np.ndarray) -> np.ndarray | None:
        """The homography from a later frame to this one, or None where they cannot be registered."""
        if later.size != self.size:
            return None
        grow = np.linalg.inv(self.shrink)
        fit = flow.follow(self.grey, self._corners, later.grey, self.shrink @ guess @ grow)
        return fit and normalised(grow @ fit.homography @ self.shrink)

    @cached_property
    def grey(self) -> np.ndarray:
        return flow.reduced(self.detailed, flow.working_size(self.size))

    @cached_property
    def _corners(self) -> np.ndarray:
        return flow.corners_of(self.grey, np.zeros((0, 5)))


def every_frame(frames: Iterable[Frame], replay: Replay) -> Iterator[tuple[Frame, Footage]]:
    """Each is scanned in full."""
    for frame in frames:
        yield frame, Footage(Reduced(frame), replay)


def following(frames: Iterable[Frame], replay: Replay) -> Iterator[tuple[Frame, Footage]]:
    """Some of the frames, each with a gate for the ground that is new or has changed since the one before."""
    before: Reduced | None = None
    gate, refreshed = None, -np.inf
    for now, motion, followed in _chosen(map(Reduced, frames)):
        cells = None
        if before and motion is not None and now.time - refreshed < REFRESH - 1e-6:
            cells = changed_cells(before.detailed, now.detailed, motion, now.size)
        else:
            refreshed = now.time
        gate = ChangeGate(now.frame.scene, cells, motion, gate)
        yield now.frame, Footage(now, replay, motion, followed, gate)
        before = now


def _chosen(frames: Iterator[Reduced]) -> Iterator[tuple[Reduced, np.ndarray | None, list[Followed]]]:
    """Frames that are as far apart as the limits allow, each with its motion and the frames passed over.

    The first and the last are chosen, and so is each one on either side of a failure to register.
    """
    if (chosen := next(frames, None)) is None:
        return
    yield chosen, None, []
    passed: list[Followed] = []
    latest, step = chosen, np.eye(3)
    for frame in frames:
        if passed:
            soon = frame.time - chosen.time <= INTERVAL
            motion = chosen.motion_of(frame, passed[-1].motion @ step) if soon else None
            if motion is None or shared_view(motion, frame.size) < OVERLAP:
                yield latest, passed[-1].motion, passed[:-1]
                chosen, passed = latest, []
            else:
                step = np.linalg.inv(passed[-1].motion) @ motion
        if not passed:
            motion = chosen.motion_of(frame, step)
            step = np.eye(3) if motion is None else motion
        if motion is None:
            yield frame, None, []
            chosen = frame
        else:
            passed.append(Followed(frame.frame.scene, frame.frame.duration, motion))
        latest = frame
    if passed:
        yield latest, passed[-1].motion, passed[:-1]
