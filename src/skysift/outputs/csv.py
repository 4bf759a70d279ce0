"""Detections as CSV: pixel corners for any image, and places and sizes for a georeferenced one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from skysift import rows
from skysift.detections import Detections
from skysift.files import atomic, head
from skysift.geo import georef
from skysift.geo.scene import Scene
from skysift.outputs import features
from skysift.outputs.features import Cells
from skysift.stream.parts import Add, Result, Run

CORNERS = tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy")
_CONVERSIONS = dict.fromkeys(CORNERS, "%.2f") | dict.fromkeys(("lon", "lat"), features.DEGREES)


def check(path: Path, scenes: Sequence[Scene]) -> None:
    features.check_on_earth(scenes)


def is_ours(path: Path) -> bool:
    return bool(re.match(f"image,(frame,time,)?class,score,{','.join(CORNERS)}[,\n]".encode(), head(path)))


@contextmanager
def open_sink(path: Path, run: Run) -> Iterator[Add]:
    """A row for each object, but in a video for each frame and box. Cells without a value are empty."""
    header: list[str] = []

    def begin(first: Detections | None) -> None:
        header.extend(_header(run.scenes, first))
        file.write(",".join(map(_cell, header)).encode(errors="replace") + b"\n")

    def add(result: Result) -> None:
        if not header:
            begin(result.found)
        for chunk in features.chunks(run.rows(result) if result.found.scene.frame is None else result.found):
            cells = _cells(chunk, header)
            template = ",".join(cells[name].conversion if name in cells else "" for name in header) + "\n"
            file.write(rows.joined(template, [each.values for each in cells.values()]))

    with atomic(path) as scratch, scratch.open("wb") as file:
        yield add
        if not header:
            begin(None)


def _header(scenes: Sequence[Scene], first: Detections | None) -> list[str]:
    moment = ["frame", "time"] if any(scene.frame is not None for scene in scenes) else []
    place = ["azimuth"] if first is not None and first.headed else []
    if any(scene.placement for scene in scenes):
        place = ["lon", "lat", "length_m", "width_m", "azimuth"]
    columns = () if first is None else first.public_columns
    return list(dict.fromkeys(["image", *moment, "class", "score", *CORNERS, *place, *columns]))


def _cells(found: Detections, header: Sequence[str]) -> dict[str, Cells]:
    fields = features.attributes(found) | dict(zip(CORNERS, found.corners.reshape(-1, 8).T, strict=True))
    if georef.on_earth(found.scene):
        fields |= zip(("lon", "lat"), georef.to_lonlat(found.scene, found.boxes[:, :2]).T, strict=True)
    return {
        name: features.cells(name, fields[name], _cell, "", _CONVERSIONS.get(name))
        for name in header
        if name in fields
    }


def _cell(text: str) -> str:
    """`text` behind an apostrophe if a spreadsheet would run it, and in quotes if one could split it."""
    text = text.replace("\0", "?")
    if re.match(r"\s*[=+\-@]|[\t\r]", text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
