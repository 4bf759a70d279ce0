"""Detections as CSV: pixel corners for any image, and places and sizes for a georeferenced one."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from skysift import rows
from skysift.detections import Detections
from skysift.files import atomic
from skysift.geo import georef
from skysift.geo.scene import Scene
from skysift.outputs import features

_NUMBERS = {name: f"%.{decimals}f" for name, decimals in features.NUMBERS.items()}
_MOMENT = {"frame": "%d", "time": "%.6f"}
_CORNERS = {f"{axis}{corner}": "%.2f" for corner in "1234" for axis in "xy"}
_PLACE = dict.fromkeys(("lon", "lat"), features.DEGREES)


def write_csv(found: Sequence[Detections], path: Path) -> None:
    """Write a header and one row per box. Cells that a scene cannot fill are left empty."""
    with open_csv(path, [each.scene for each in found], any(each.headed for each in found)) as add:
        for each in found:
            add(each)


@contextmanager
def open_csv(path: Path, scenes: Sequence[Scene], headed: bool) -> Iterator[Callable[[Detections], None]]:
    """Yield a function that adds detections on the likes of `scenes`. The file appears at the end."""
    header = {"image": "%s"} | (_MOMENT if any(scene.frame is not None for scene in scenes) else {})
    header |= {"class": "%s", "score": _NUMBERS["score"]} | _CORNERS
    if any(features.georeferenced(scene) for scene in scenes):
        header |= _PLACE | _NUMBERS
    elif headed:
        header["azimuth"] = _NUMBERS["azimuth"]

    def add(found: Detections) -> None:
        for chunk in features.chunks([found]):
            columns = _columns(chunk)
            template = ",".join(header[name] if name in columns else "" for name in header) + "\n"
            file.write(rows.joined(template, [columns[name] for name in header if name in columns]))

    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(",".join(header).encode() + b"\n")
        yield add


def _columns(found: Detections) -> dict[str, np.ndarray]:
    scene, corners = found.scene, found.corners
    columns = dict(zip(features.TEXTS, features.texts(found, _cell), strict=True)) | {"score": found.scores}
    columns |= zip(_CORNERS, corners.reshape(-1, 8).T, strict=True)
    if scene.frame is not None:
        columns |= {"frame": np.full(len(found), scene.frame), "time": np.full(len(found), scene.time, float)}
    if georef.on_earth(scene):
        columns |= zip(_PLACE, georef.to_lonlat(scene, found.boxes[:, :2]).T, strict=True)
    if features.georeferenced(scene):
        columns |= zip(_NUMBERS, features.numbers(found), strict=True)
    elif found.headed:
        right, down = (corners[:, 1] - corners[:, 0]).T
        columns["azimuth"] = np.degrees(np.arctan2(right, -down)).round(features.NUMBERS["azimuth"]) % 360
    return columns


def _cell(text: str) -> str:
    """`text` behind an apostrophe if a spreadsheet would run it, and in quotes if one could split it."""
    text = text.replace("\0", "?")
    if re.match(r"\s*[=+\-@]|[\t\r]", text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
