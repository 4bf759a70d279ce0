"""A video's frames on the map, the speeds of its objects, and what the summary says of its telemetry."""

from dataclasses import replace

import numpy as np

from skysift.geo.camera import Camera
from skysift.geo.scene import Scene
from skysift.geometry.homography import project
from skysift.imagery.telemetry import Telemetry
from skysift.objects.tracking.cameras import FramePlacement, Station, stations
from skysift.objects.tracking.following import FirstPass, Record
from skysift.objects.tracking.paths import Stretch

_MOMENT = 0.01
"""Seconds over which a velocity is turned into metres."""
_SLACK = 2.0
"""Seconds by which telemetry may outlast its video."""


class Placing:
    def __init__(self, first: FirstPass, telemetry: Telemetry | None, gsd: float | None) -> None:
        self._telemetry, self._gsd, self._end = telemetry, gsd, first.end
        self._stations = [Station(None)] * len(first.keyframes.keys)
        if telemetry:
            self._stations = stations(first.keyframes, telemetry, gsd, first.estimates)
        self._unplaced: dict[str, list[float]] = {}
        """By cause: how many frames, and the times of the first and the last."""

    @property
    def origin(self) -> Camera | None:
        """The first camera that is on the map."""
        return next((each.camera for each in self._stations if each.camera and not each.fault), None)

    def scene(self, record: Record) -> Scene:
        """With its placement, or with none."""
        camera, fault, _ = self._stations[record.pose.key]
        if self._telemetry and not self._telemetry.knows(record.time)[0]:
            fault = "no position"
        if fault:
            count, start, _ = self._unplaced.get(fault, [0, record.time, 0])
            self._unplaced[fault] = [count + 1, start, record.time]
        placement = FramePlacement(camera, tuple(record.pose.to_key.flat)) if camera and not fault else None
        return replace(record.found.scene, placement=placement)

    def speeds(self, stretch: Stretch) -> np.ndarray:
        """(R,) metres a second over the ground."""
        ends = np.stack([stretch.centres, stretch.centres + _MOMENT * stretch.velocities], 1)
        if camera := self._stations[stretch.records[0].pose.key].camera:
            ends = camera.to_ground(ends)
        else:
            to_frames = np.linalg.inv([record.pose.to_key for record in stretch.records])
            ends = project(to_frames[stretch.frames], ends) * (self._gsd or np.nan)
        return np.linalg.norm(ends[:, 1] - ends[:, 0], axis=1) / _MOMENT

    def errors(self, stretch: Stretch) -> np.ndarray:
        """(R,) the likely error of each position, in metres."""
        camera, fault, _ = self._stations[stretch.records[0].pose.key]
        return camera.error(stretch.centres) if camera and not fault else np.full(len(stretch.rows), np.nan)

    def notes(self, name: str) -> list[str]:
        """They are complete once every frame has been placed."""
        if not (telemetry := self._telemetry):
            return []
        source = telemetry.source
        if not telemetry.has("lon"):
            return [f"{name} is not on the map: {source} holds no position."]
        notes = [
            f"Not on the map: {count:,} of the frames of {name}, from {start:.1f} to {end:.1f} s, for which "
            f"{source} has {fault}."
            for fault, (count, start, end) in self._unplaced.items()
        ]
        if telemetry.span[1] > self._end + _SLACK:
            notes.append(
                f"{name} lasts {self._end:.0f} s and {source} {telemetry.span[1]:.0f} s. They are taken to "
                "start together; if the video's start was trimmed, its positions are wrong."
            )
        assumed = dict.fromkeys(sentence for each in self._stations for sentence in each.assumed)
        return notes + [f"The telemetry {sentence}." for sentence in assumed]
