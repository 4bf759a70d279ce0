"""The camera of each keyframe, from the telemetry and from how the picture moves.

Most drones record no heading or tilt, and their height is above the take-off point. But the pixels give the
shape of the flight, and laying that over the GPS track gives the heading and the true scale.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from skysift.geo.camera import Camera, metres_per_degree, rotation
from skysift.geo.georef import WGS84
from skysift.geometry.homography import grid, project, within
from skysift.imagery.telemetry import Reading, Telemetry
from skysift.objects.tracking.keyframes import Keyframes

_PITCHES = np.arange(-90.0, -4, 0.5)
_ROTATIONS = np.array([rotation(0, pitch, 0) for pitch in _PITCHES])
_WARP = 0.02
"""The stretch, and the roll in radians, that relief and the lens add to a step between keyframes."""
_NEAR = 6
"""About how many keyframes either way have a say in the camera of one."""
_GPS = 1.5
"""Metres by which a position wanders."""
_HEIGHT, _GUESSED_HEIGHT = 0.1, 0.3
"""The likely errors of a recorded height, which takes the ground as level, and of one from objects' sizes."""
_YAW, _VAGUE = math.radians(3), math.radians(15)
"""The likely error of a recorded heading, and the one beyond which the GPS track gives none."""
_WRONG = 4
"""In standard deviations."""


@dataclass(frozen=True)
class FramePlacement:
    """A frame's pixels are carried to its keyframe, and placed by that one's camera."""

    camera: Camera
    to_key: tuple[float, ...]

    @property
    def crs(self) -> str:
        return WGS84

    def to_map(self, points: np.ndarray) -> np.ndarray:
        return self.camera.to_map(_carried(np.reshape(self.to_key, (3, 3)), points))

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return _carried(np.linalg.inv(np.reshape(self.to_key, (3, 3))), self.camera.to_pixels(points))


def _carried(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    return project(homography, np.reshape(points, (-1, 2))).reshape(np.shape(points))


class Station(NamedTuple):
    """What is known of one keyframe's camera."""

    camera: Camera | None
    """None without a scale."""
    fault: str = ""
    """Why it has no place on the map, in which case its camera gives only the scale."""
    assumed: tuple[str, ...] = ()
    """Sentences that follow the telemetry's name."""


class _Fix(NamedTuple):
    """Places are east + i north."""

    place: complex
    turn: complex
    """Takes the ground, as a camera at a height of 1 that faces north sees it, to metres."""
    error: float
    """The likely one of the turn's angle, and of the logarithm of its size."""
    misfit: bool


def stations(
    keyframes: Keyframes, telemetry: Telemetry, gsd: float | None, estimates: Mapping[int, float]
) -> list[Station]:
    """`gsd` is the user's. `estimates` has, by keyframe, the metres per pixel that its objects suggest."""
    readings = [telemetry.at(key.time) for key in keyframes.keys]
    cameras = [reading.camera(keyframes.size) for reading in readings]
    cameras = [
        replace(camera, pitch=_pitch(keyframes, key, cameras)) if math.isnan(reading.pitch) else camera
        for key, (camera, reading) in enumerate(zip(cameras, readings, strict=True))
    ]
    breaks = [k for k, key in enumerate(keyframes.keys) if key.to_previous is None or not key.measured]
    found: list[Station] = []
    for start, end in zip(breaks, [*breaks[1:], len(cameras)], strict=True):
        own, steps = cameras[start:end], [key.to_previous for key in keyframes.keys[start + 1 : end]]
        fixes = _fixes(own, readings[start:end], steps, math.hypot(_GPS, telemetry.rounding / 3))
        for key, fix in enumerate(fixes, start):
            found.append(_station(cameras[key], readings[key], fix, gsd, estimates.get(key)))
    return found


def _pitch(keyframes: Keyframes, key: int, cameras: Sequence[Camera]) -> float:
    """Straight down, unless the ground would then have to stretch, or the camera to roll, between views."""
    costs = np.zeros(len(_PITCHES))
    to_pixels = _intrinsics(cameras[key]) @ _ROTATIONS.swapaxes(1, 2)[:, :, :2]
    for other, (homography, steps) in keyframes.around(key, _NEAR).items():
        if steps:
            east, north = np.linalg.solve(homography @ _intrinsics(cameras[other]), to_pixels).transpose(
                2, 0, 1
            )
            a, b = (east**2).sum(1), (north**2).sum(1)
            faults = np.array([(a - b) / 2, (east * north).sum(1), np.cross(east, north)[:, 0]]) / (
                (a + b) / 2
            )
            costs += (faults**2).sum(0) / (steps * _WARP) ** 2
    return float(_PITCHES[costs.argmin()]) if costs[0] > 2 * costs.min() + 1 else -90.0


def _intrinsics(camera: Camera) -> np.ndarray:
    return np.array([[camera.focal, 0, camera.size[0] / 2], [0, camera.focal, camera.size[1] / 2], [0, 0, 1]])


def _step(before: Camera, now: Camera, to_previous: np.ndarray) -> tuple[complex, complex]:
    """The turn and the shift from the ground as `now` sees it to the same as `before` does."""
    points = grid(now.size, 12)
    earlier = project(to_previous, points)
    a, b = (
        replace(camera, height=1, yaw=0).to_ground(pixels) @ [1, 1j]
        for camera, pixels in ((before, earlier), (now, points))
    )
    shared = within(earlier, now.size) & np.isfinite(a + b)
    if shared.sum() < 2:
        return 1, 0
    a, b = a[shared], b[shared]
    return _similarity(b, a, (1 + abs(b) ** 2) ** -2)  # Far ground is the least certain.


def _similarity(source: np.ndarray, target: np.ndarray, weights: np.ndarray) -> tuple[complex, complex]:
    here, there = np.average(source, weights=weights), np.average(target, weights=weights)
    turn = (weights * (source - here).conj() * (target - there)).sum()
    turn /= (weights * abs(source - here) ** 2).sum() + 1e-12
    return turn, there - turn * here


def _fixes(
    cameras: Sequence[Camera], readings: Sequence[Reading], steps: Sequence[np.ndarray | None], noise: float
) -> list[_Fix]:
    """For keyframes that the pixels join, each from the part of the flight around it.

    A place is in metres from the keyframe's own reading. `noise` is the likely error of those.
    """
    turns, places = np.ones(len(cameras), complex), np.zeros(len(cameras), complex)
    for k, step in enumerate(steps, 1):
        turn, shift = _step(cameras[k - 1], cameras[k], np.asarray(step))
        turns[k], places[k] = turns[k - 1] * turn, places[k - 1] + turns[k - 1] * shift
    degrees, fixes = np.array([reading[:2] for reading in readings]), []
    for k, camera in enumerate(cameras):
        near = np.arange(max(k - 2 * _NEAR, 0), min(k + 2 * _NEAR + 1, len(cameras)))
        near = near[np.isfinite(degrees[near, 0] + degrees[k, 0])]
        if len(near) < 2:
            fixes.append(_Fix(0, 1, math.inf, False))
            continue
        seen, weights = (places[near] - places[k]) / turns[k], np.exp(-0.5 * ((near - k) / _NEAR) ** 2)
        recorded = (degrees[near] - degrees[k]) * metres_per_degree(camera.lat) @ [1, 1j]
        turn, place = _similarity(seen, recorded, weights)
        flown, shown = (
            math.sqrt(np.cov(each, aweights=weights, bias=True).real) for each in (recorded, seen)
        )
        slack = _WRONG * noise + flown / 5
        off = math.sqrt(np.average(abs(recorded - turn * seen - place) ** 2, weights=weights))
        shown *= camera.height if readings[k].height > 0 else abs(turn)
        misfit = off > slack or max(flown, shown) > 2 * min(flown, shown) + _WRONG * noise
        error = math.hypot(noise, off) / (2 * min(flown, shown) + 1e-9)
        fixes.append(_Fix(place if error < _VAGUE else 0, turn, math.inf if misfit else error, misfit))

    # Where the drone hovered, the heading is carried on from where it flew, or else from the first keyframe.
    clear = np.flatnonzero([fix.error < _VAGUE for fix in fixes])
    for k in sorted(set(range(len(fixes))) - set(clear)):
        other = clear[abs(clear - k).argmin()] if len(clear) else 0
        turn, error = (fixes[other].turn, 2 * fixes[other].error) if len(clear) else (1, math.inf)
        fixes[k] = fixes[k]._replace(turn=turn * turns[k] / turns[other], error=error)
    return fixes


def _station(
    camera: Camera, reading: Reading, fix: _Fix, gsd: float | None, estimate: float | None
) -> Station:
    """Each of height and heading is the mean of what was recorded and what the flight shows, by weight."""
    flew, assumed = math.isfinite(fix.error), []
    if gsd:
        height = camera.with_gsd(gsd).height
    elif reading.height > 0:
        height = camera.height * (abs(fix.turn) / camera.height) ** (1 / (1 + (fix.error / _HEIGHT) ** 2))
    elif flew:
        height = abs(fix.turn)
    elif estimate and not math.isnan(reading.lon):
        camera = replace(camera, height_error=_GUESSED_HEIGHT)
        height = camera.with_gsd(estimate).height
        assumed.append("gives no height, so the scale is estimated from the objects' sizes")
    else:
        return Station(
            None, "no position" if math.isnan(reading.lon) else "no height, which --gsd would supply"
        )

    yaw, error = -float(np.angle(fix.turn)), fix.error
    if not math.isnan(reading.yaw):
        apart = math.remainder(yaw - math.radians(reading.yaw), math.tau)
        if abs(apart) < _WRONG * math.hypot(error, _YAW):  # A gimbal's yaw can be half a turn off.
            yaw, error = yaw - apart / (1 + (_YAW / error) ** 2), min(error, _YAW)
    elif flew:
        assumed.append("gives no heading, so that is worked out from the GPS track and the picture's motion")
    else:
        assumed.append(
            "gives no heading and the drone hardly moves, so the top of the picture is taken as north"
        )
    if math.isnan(reading.pitch):
        way = "as straight down, unless the picture's motion shows otherwise"
        assumed.append(f"gives no tilt, so the camera is taken {way}")
    camera = replace(
        camera, height=height, yaw=math.degrees(yaw), yaw_error=math.degrees(min(error, math.pi))
    )
    if math.isnan(reading.lon) or fix.misfit:
        return Station(camera, "positions out of step with the picture" if fix.misfit else "no position")
    return Station(camera.moved(fix.place.real, fix.place.imag), "", tuple(assumed))
