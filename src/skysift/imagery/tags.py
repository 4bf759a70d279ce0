"""What a photo's EXIF and XMP tags say about its camera, in one form for all makers."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from skysift.geo.camera import attitude, rotation
from skysift.imagery.decoder import quiet

_PLUGINS = {"JPEG": "Jpeg", "PNG": "Png", "WEBP": "WebP", "GTiff": "Tiff"}
_PROPERTY = re.compile(r"""[<\s]([\w-]{1,40}):(\w{1,40})(?:\s*=\s*["']|>)([^"'<]{1,80})""")
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
"""In each of EXIF's units of focal plane resolution."""
_TIMES = ("DATETIMEORIGINAL", "ACQUISITIONDATETIME", "ACQUISITIONDATE", "TIFFTAGDATETIME")
_FILM_DIAGONAL = math.hypot(36, 24)


@dataclass(frozen=True)
class Tags:
    """None stands for what the photo does not say. Angles are those of `skysift.geo.camera.Camera`."""

    position: tuple[float, float] | None = None
    """Longitude and latitude."""
    position_error: float | None = None
    height: float | None = None
    """Metres above the take-off point or the ground."""
    altitude: float | None = None
    """Metres above sea level."""
    yaw: float | None = None
    pitch: float | None = None
    roll: float | None = None
    focal: float | None = None
    """As a share of the picture's longer side, so that it holds for a resized copy."""
    cropped: bool = False
    taken: datetime | None = None


def read_tags(path: Path, driver: str) -> Tags:
    """From the file's header alone. Tags that are damaged count as missing."""
    from PIL import ExifTags, Image

    if driver not in _PLUGINS:
        return Tags()
    name = _PLUGINS[driver]
    opener = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    exif: dict[Any, Any] = {}
    xmp, size = "", (1, 1)
    # Pillow fails on bad tags in many ways, and cannot open every TIFF that GDAL can.
    with quiet(), suppress(Exception), opener(path) as image:
        packet, size = image.info.get("xmp") or b"", image.size
        xmp = packet if isinstance(packet, str) else packet.decode("utf-8", "replace")
        stored = image.getexif() if driver == "GTiff" else Image.Exif()  # `getexif` decodes a whole PNG.
        if driver != "GTiff":
            stored.load(image.info.get("exif", b""))
        for folder, names in ((ExifTags.IFD.Exif, ExifTags.TAGS), (ExifTags.IFD.GPSInfo, ExifTags.GPSTAGS)):
            exif |= {names.get(key): value for key, value in stored.get_ifd(folder).items()}
    found = _PROPERTY.findall(xmp)
    # Makers share names but not prefixes, so each property goes by its name with the prefix and without.
    properties = {key: value for prefix, name, value in found for key in (name, f"{prefix}:{name}")}
    return _interpret(properties | exif, size)


def _interpret(tags: dict[Any, Any], size: tuple[int, int]) -> Tags:
    altitude = _number(tags, "GPSAltitude", "AbsoluteAltitude")
    if altitude and tags.get("GPSAltitudeRef") in (1, b"\x01", "1"):
        altitude = -abs(altitude)
    original = _number(tags, "ExifImageWidth"), _number(tags, "ExifImageHeight")
    long, short = sorted((original[0], original[1]) if original[0] and original[1] else size, reverse=True)
    reshaped = abs(long / short * min(size) / max(size) - 1) > 0.02 and max(size) != long
    return Tags(
        _position(tags),
        _number(tags, "RtkStdLon", "GPSXYAccuracy", "GPSHPositioningError") or None,
        _number(tags, "AboveGroundAltitude", "RelativeAltitude"),
        altitude,
        *_attitude(tags),
        _focal(tags, long, short),
        reshaped or str(tags.get("crs:HasCrop")).lower() == "true",
        time_taken(tags),
    )


def _number(tags: dict[Any, Any], *names: str) -> float | None:
    """The first of these tags that holds a finite number. XMP may write it as a fraction."""
    for name in names:
        with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
            above, _, below = tags[name].partition("/") if isinstance(tags[name], str) else (tags[name], 0, 1)
            if math.isfinite(value := float(above) / float(below or 1)):
                return value
    return None


def _position(tags: dict[Any, Any]) -> tuple[float, float] | None:
    lon = _degrees(tags, "GPSLongitude", "GpsLongitude", "GpsLongtitude", "drone-dji:Longitude")  # Sic.
    lat = _degrees(tags, "GPSLatitude", "GpsLatitude", "drone-dji:Latitude")
    if lon is None or lat is None or abs(lon) > 180 or abs(lat) >= 90 or lon == lat == 0:  # 0, 0 is no fix.
        return None
    return lon, lat


def _degrees(tags: dict[Any, Any], standard: str, *decimal: str) -> float | None:
    with suppress(KeyError, TypeError, ValueError, ZeroDivisionError):
        parts, side = tags[standard], str(tags.get(f"{standard}Ref"))
        if isinstance(parts, str):  # XMP's form, such as 46,50.556N.
            side = parts[-1:]
        parts = parts.rstrip("NSEW").split(",") if isinstance(parts, str) else parts
        value = sum(float(part) / 60**place for place, part in enumerate(parts))
        if math.isfinite(value):
            return -abs(value) if side.upper().startswith(("S", "W")) else value
    return _number(tags, *decimal)


def _attitude(tags: dict[Any, Any]) -> tuple[float | None, float | None, float | None]:
    heading = _number(tags, "FlightYawDegree", "GPSImgDirection", "GPSTrack")
    for form, level in (("Gimbal{}Degree", 0), ("Camera{}Degree", 0), ("Camera:{}", 90)):
        yaw, pitch, roll = (_number(tags, form.format(axis)) for axis in ("Yaw", "Pitch", "Roll"))
        # Pix4D's `Camera:` tags count pitch from straight down. Some DJI models write zeros for unknown.
        if pitch is not None and (level or yaw or pitch or roll):
            if level and roll:  # Its roll is about the line of flight, not the line of sight.
                return _from_airframe(yaw or heading or 0, pitch, roll)
            return heading if yaw is None else yaw, pitch - level, roll
    return heading, None, None


def _from_airframe(yaw: float, pitch: float, roll: float) -> tuple[float, float, float]:
    """The attitude of a camera that looks through the floor of an aircraft with this attitude."""
    right, down, ahead = rotation(yaw, pitch, roll).T
    return attitude(np.stack([right, -ahead, down], 1))


def _focal(tags: dict[Any, Any], long: float, short: float) -> float | None:
    lens, film = _number(tags, "FocalLength"), _number(tags, "FocalLengthIn35mmFilm")
    density = _number(tags, "FocalPlaneXResolution")
    unit = _MILLIMETRES.get(int(_number(tags, "FocalPlaneResolutionUnit") or 2))
    exact = lens * density / unit / long if lens and density and unit else None
    if not film or film < 0:
        return exact if exact and exact > 0 else None
    # The 35 mm equivalent goes by the whole sensor's diagonal, and a wide picture is a band across the
    # sensor, which is 4:3 if it is small and otherwise 3:2.
    aspect = min(long / short, 4 / 3 if lens and film / lens > 3 else 3 / 2)
    rounded = film / _FILM_DIAGONAL * math.hypot(1, 1 / aspect)
    # Editors that resize a photo often update its size and leave the focal plane's resolution as it was.
    return exact if exact and abs(exact / rounded - 1) < 0.1 else rounded


def time_taken(tags: Mapping[Any, Any]) -> datetime | None:
    """By the camera's or the satellite's clock, from EXIF or from GDAL's metadata.

    A photo's `DateTime` is not used, as it is when the file was saved. A GeoTIFF often has no other time.
    """
    named = {str(name).upper().replace("_", ""): value for name, value in tags.items()}
    for name in _TIMES:
        digits = re.sub(r"\D", "", str(named.get(name)))
        with suppress(ValueError):
            return datetime.strptime(digits[:14].ljust(14, "0"), "%Y%m%d%H%M%S")
    return None
