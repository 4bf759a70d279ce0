"""What a DJI drone recorded of its flight, frame by frame or second by second."""

import math
import re
from array import array
from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skysift.errors import SkysiftError
from skysift.geo.camera import Camera
from skysift.imagery.subtitles import Cue, read_embedded, read_subrip, sidecar

USUAL_LENS = 24.0
"""The 35 mm equivalent focal length of most drones' main cameras."""
MIN_HEIGHT = 2.0
"""Lower than this, the height above the take-off point says nothing of the distance to the ground."""
MAX_GAP = 3.0
"""The most seconds between two readings across which values are interpolated."""
_FILM_WIDTH = 34.6
"""Of a 4:3 sensor with the diagonal of 35 mm film. A video takes the sensor's whole width."""
_EPOCH = datetime(2000, 1, 1)

_NUMBER = r"\s*([-+]?\d{1,9}(?:\.\d{1,12})?)"
_FIELD = re.compile(rf"\b([A-Za-z_]{{1,12}})(?: ?:| (?=\S{{1,12}}m\b)){_NUMBER}(?=[^\d.])")
_GPS = re.compile(rf"\b(?:GPS|RTK) ?\({_NUMBER},{_NUMBER}(,[^)]{{0,20}})?\)")
_GIMBAL = re.compile(rf"G\.PRY ?\({_NUMBER}[^,]?,{_NUMBER}[^,]?,{_NUMBER}[^,]?\)")
_CLOCK = re.compile(r"(\d{4})[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)(?:[.,](\d{3}))?")


class Reading(NamedTuple):
    """NaN for whatever was not recorded. Angles are those of a `Camera`."""

    lon: float
    lat: float
    height: float
    """Metres above the ground."""
    yaw: float
    pitch: float
    roll: float
    lens: float
    """The 35 mm equivalent focal length, with any digital zoom."""
    clock: float
    """Seconds since 2000, by the drone's own clock."""

    @property
    def taken(self) -> datetime | None:
        return None if math.isnan(self.clock) else _EPOCH + timedelta(seconds=round(self.clock, 3))

    def focal(self, size: tuple[int, int]) -> float:
        """In the pixels of a frame of this size."""
        return _or(self.lens, USUAL_LENS) / _FILM_WIDTH * max(size)

    def camera(self, size: tuple[int, int]) -> Camera:
        """Where the reading is silent, the camera is 100 m above 0, 0, looks down and faces north."""
        values = map(_or, self[:6], (0, 0, 100, 0, -90, 0), strict=True)
        lon, lat, height, yaw, pitch, roll = values
        return Camera((lon + 180) % 360 - 180, lat, height, yaw, pitch, roll, self.focal(size), size)

    @property
    def is_complete(self) -> bool:
        """Whether it places a frame without help."""
        return not math.isnan(self.lon + self.lat + self.height + self.yaw + self.pitch)


class Telemetry:
    def __init__(self, source: str, cues: Iterable[Cue], ground_height: float = 0) -> None:
        self.source = source
        """What messages call it."""
        flat = array("d")
        for start, text in cues:
            flat.extend((math.nan if start is None else start, *_reading(text, ground_height)))
        table = np.array(flat).reshape(-1, 1 + len(Reading._fields))
        if np.isnan(table[:, 0]).all() and len(table):  # One dialect has only the time of day.
            table[:, 0] = table[:, -1] - np.fmin.reduce(table[:, -1])
        table = table[~np.isnan(table[:, 0])]
        table = table[np.unique(table[:, 0], return_index=True)[1]]
        self.span: tuple[float, float] = (table[0, 0], table[-1, 0]) if len(table) else (0, 0)
        self.interval = min(float(np.median(np.diff(table[:, 0]))), MAX_GAP) if len(table) > 1 else 1.0
        """The usual seconds between readings."""
        self._series: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for name, values in zip(Reading._fields, table.T[1:], strict=True):
            if (known := ~np.isnan(values)).any():
                series = np.unwrap(values[known], period=360) if name in ("lon", "yaw") else values[known]
                self._series[name] = table[known, 0], series
        degrees = self._series["lat"][1] if self.has("lat") else np.zeros(0)
        places = next((k for k in range(3, 7) if np.allclose(degrees, degrees.round(k), 0, 1e-9)), 7)
        self.rounding = 111_000 / 10**places
        """The metres between one position that it can state and the next."""

    def has(self, name: str) -> bool:
        """Whether this field of a `Reading` is ever recorded."""
        return name in self._series

    def knows(self, seconds: float) -> tuple[bool, bool]:
        """Whether it has a position for that moment, and whether it has a height."""
        return not math.isnan(self._value("lon", seconds)), not math.isnan(self._value("height", seconds))

    def at(self, seconds: float) -> Reading:
        return Reading(*(self._value(name, seconds) for name in Reading._fields))

    def first_camera(self, size: tuple[int, int]) -> Camera | None:
        """Roughly where the flight begins."""
        return self.at(self._series["lon"][0][0]).camera(size) if self.has("lon") else None

    def _value(self, name: str, seconds: float) -> float:
        if name not in self._series:
            return math.nan
        times, values = self._series[name]
        after = int(times.searchsorted(seconds))
        if 0 < after < len(times) and (gap := times[after] - times[after - 1]) <= MAX_GAP:
            return float(values[after] + (values[after - 1] - values[after]) * (times[after] - seconds) / gap)
        nearest = min(max(after - 1, 0), min(after, len(times) - 1), key=lambda k: abs(times[k] - seconds))
        late = seconds - times[nearest]
        if abs(late) > self.interval + 1e-3:
            return math.nan
        return float(values[nearest] + late * (name == "clock"))


def read_telemetry(video: Path, ground_height: float = 0) -> Telemetry | None:
    """From the .SRT file beside the video, or else from its own subtitles. None if it has neither.

    `ground_height` is in metres above the take-off point.
    """
    if not math.isfinite(ground_height):
        raise SkysiftError(f"the ground's height must be a number of metres, not {ground_height}")
    beside = sidecar(video)
    versions = ((each.stat().st_mtime_ns, each.stat().st_size) for each in (video, beside) if each)
    return _read(video, beside, ground_height, *versions)


@lru_cache(2)
def _read(video: Path, beside: Path | None, ground_height: float, *_versions: object) -> Telemetry | None:
    try:
        telemetry = Telemetry(beside.name, read_subrip(beside), ground_height) if beside else None
    except OSError as error:
        telemetry = Telemetry(f"{beside.name} ({error.strerror})", ()) if beside else None
    if telemetry and telemetry.has("lon"):
        return telemetry
    inside = Telemetry(f"the telemetry in {video.name}", read_embedded(video), ground_height)
    return inside if inside.has("lon") or inside.has("height") else telemetry


def _reading(text: str, ground_height: float) -> Reading:
    fields = {name.lower(): float(value) for name, value in _FIELD.findall(text)}

    def first(*names: str) -> float:
        return next((fields[name] for name in names if name in fields), math.nan)

    lon, lat = first("longitude", "longtitude"), first("latitude")
    if gps := _GPS.search(text):
        lon, lat = float(gps[1]), float(gps[2])
        # The Matrice 300 alone puts latitude first, and a height in metres after them.
        if (gps[3] or "").endswith("M") or abs(lat) > 90:
            lon, lat = lat, lon
    if not (abs(lon) <= 180 and abs(lat) < 90) or lon == lat == 0:
        lon = lat = math.nan
    pitch, roll, yaw = first("gb_pitch", "pitch"), first("gb_roll", "roll"), first("gb_yaw", "yaw")
    if gimbal := _GIMBAL.search(text):
        pitch, roll, yaw = map(float, gimbal.groups())
    # `altitude` is left alone: some models count it from the sea, and some from the take-off point.
    height = first("rel_alt", "barometer", "hb", "h") - ground_height
    lens, zoom = first("focal_len"), _or(first("dzoom_ratio"), 1)
    if not re.search(r"focal_len ?: ?\d+\.", text):  # A whole number is in tenths of a millimetre.
        lens /= 10
    lens *= zoom / 10_000 if zoom >= 10_000 else max(zoom, 1)
    height, lens = height if height >= MIN_HEIGHT else math.nan, lens if lens > 0 else math.nan
    return Reading(lon, lat, height, yaw, pitch, roll, lens, _clock(text))


def _clock(text: str) -> float:
    if not (clock := _CLOCK.search(text)):
        return math.nan
    year, month, day, hour, minute, second, thousandths = (int(part or 0) for part in clock.groups())
    if not 2000 <= year < 3000:
        return math.nan
    try:
        return (datetime(year, month, day, hour, minute, second, thousandths * 1000) - _EPOCH).total_seconds()
    except ValueError:
        return math.nan


def _or(value: float, otherwise: float) -> float:
    return otherwise if math.isnan(value) else value
