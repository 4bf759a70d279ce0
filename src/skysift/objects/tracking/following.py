"""The first pass over a video: each frame's pose and tracklets, kept on disk until the video has ended."""

from collections.abc import Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from skysift.detections import Audit, Detections
from skysift.geo.scene import Scene
from skysift.geometry import hulls, normalize
from skysift.geometry.homography import carry_boxes, normalised
from skysift.imagery.telemetry import Telemetry
from skysift.objects.tracking.keyframes import Keyframes, Pose
from skysift.objects.tracking.likeness import COLOURS, colours_of
from skysift.objects.tracking.spool import Spool
from skysift.objects.tracking.tracklets import Sightings, Tracker
from skysift.stream.footage import Footage, Replay
from skysift.stream.parts import Result

_EDGE = 2
"""A box that comes within this many pixels of the frame's edge is taken to be cut by it."""


class Record(NamedTuple):
    """One frame."""

    found: Detections
    duration: float
    pose: Pose
    tracklets: np.ndarray | None = None
    """(N,) of its boxes; None for a frame that was not scanned."""

    @property
    def time(self) -> float:
        return self.found.scene.time or 0


def margins_of(boxes: np.ndarray, size: np.ndarray | tuple[int, int]) -> np.ndarray:
    """(N,) pixels between each box and the edge of its frame; none or less for one that the edge cuts."""
    bounds = hulls(boxes)
    return np.minimum(bounds[:, :2], size - bounds[:, 2:]).min(1) - _EDGE


class FirstPass:
    classes: tuple[str, ...]
    tracker: Tracker
    replay: Replay

    def __init__(self, first: Scene, telemetry: Telemetry | None) -> None:
        self.keyframes, self._opened = Keyframes((first.width, first.height)), ExitStack()
        self.records: Spool[Record] = Spool()
        self.estimates: dict[int, float] = {}
        """By keyframe, the metres per pixel that its scan went by."""
        self.frames = self.scanned = self.unmeasured = 0
        self.end = 0.0
        """The last frame's time."""
        self._telemetry, self._known = telemetry, (False, False)
        self._pose = Pose(0, np.eye(3), True)

    def close(self) -> None:
        self.keyframes.close()
        self.records.close()
        self._opened.close()

    def read(self, results: Iterable[Result]) -> None:
        """Those of the whole video."""
        for result in results:
            footage = result.picture.footage
            assert footage
            if not self.frames:
                self.classes, self.tracker = result.found.classes, Tracker(len(result.found.classes))
                self.replay = self._opened.enter_context(closing(footage.replay))
            self._add(result, footage)
        self.keyframes.finish()

    def _add(self, result: Result, footage: Footage) -> None:
        found, self.end = replace(result.found, sheared=None), result.found.scene.time or 0
        boxes, size = normalize(found.boxes.astype(np.float64)), (found.scene.width, found.scene.height)
        known = self._telemetry.knows(self.end) if self._telemetry else self._known
        # A keyframe is placed by its own reading, so one begins wherever the readings start or stop.
        pose = self.keyframes.add(found, footage.reduced.grey, footage.motion, key=known != self._known)
        for key in range(self._pose.key + 1, pose.key + 1):
            self.tracker.change_key(key, self.keyframes.chain(key - 1, key))
        if found.report and found.report.resolution.gsd:
            self.estimates.setdefault(pose.key, found.report.resolution.gsd)
        self._add_followed(found, footage, pose)

        with result.picture.open() as raster:
            colours = (
                colours_of(raster.read(0, 0, *size).rgb, boxes) if len(boxes) else np.zeros((0, COLOURS))
            )
        carried = carry_boxes(pose.to_key, boxes)
        carried = np.where(np.isnan(carried), boxes, carried)
        seen = Sightings(
            pose.key, self.end, carried, margins_of(boxes, size), colours, found.labels, found.scores
        )
        self.records.append(Record(found, result.picture.duration, pose, self.tracker.add(seen)))
        self._pose, self._known = pose, known
        self.frames, self.scanned = self.frames + 1 + len(footage.followed), self.scanned + 1
        self.unmeasured += (not pose.measured) * (1 + len(footage.followed))

    def _add_followed(self, found: Detections, footage: Footage, pose: Pose) -> None:
        """The frames before `found`. Their motion was measured with the objects in the picture, so it is
        bent to end at the pose that was measured without them."""
        if not footage.followed or footage.motion is None:
            return
        before, nothing = self._pose, found[:0]
        if report := found.report:
            idle = replace(report, seconds=0, scanned=0, windows=report.windows[:0], heat=None, dropped=0)
            nothing = replace(nothing, report=replace(idle, audit=Audit()))
        end = normalised(
            self.keyframes.chain(pose.key, before.key) @ pose.to_key @ np.linalg.inv(footage.motion)
        )
        end = before.to_key if np.isnan(end).any() else end
        for k, (scene, duration, motion) in enumerate(footage.followed, 1):
            start = before.to_key + (end - before.to_key) * k / (len(footage.followed) + 1)
            self.records.append(
                Record(replace(nothing, scene=scene), duration, before._replace(to_key=start @ motion))
            )
