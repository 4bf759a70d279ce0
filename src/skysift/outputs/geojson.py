"""Detections as GeoJSON, by RFC 7946: WGS84, anticlockwise rings, cut at the antimeridian."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from skysift import rows
from skysift.detections import Detections
from skysift.files import atomic, head
from skysift.geo.scene import Scene
from skysift.outputs import features
from skysift.stream.parts import Add, Result, Run

_START = b'{"type":"FeatureCollection",'
_OURS = (
    rb'"skysift":\{|'
    rb'"features":\[\n(\]\}\n$|\{"type":"Feature","properties":\{"image":".*?","class":".*?","score":)'
)
"""How our files go on: with the record of their run, or in those that have none, with our first fields."""
_POLYGON = '{"type":"Polygon","coordinates":'


def check(path: Path, scenes: Sequence[Scene]) -> None:
    features.check_placed(path, scenes, in_degrees=True)


def is_ours(path: Path) -> bool:
    start = head(path, 4096)
    return start.startswith(_START) and bool(re.match(_OURS, start.removeprefix(_START)))


@contextmanager
def open_sink(path: Path, run: Run) -> Iterator[Add]:
    """One feature to a line. The member `skysift` says what made them."""

    def write(text: bytes) -> None:
        file.write(text.removeprefix(b",") if file.tell() == first else text)

    def add(result: Result) -> None:
        for chunk in features.chunks(run.rows(result)):
            write(_boxes(chunk))

    with atomic(path) as scratch, scratch.open("wb") as file:
        origin = json.dumps(features.origin(run), separators=(",", ":"))
        first = file.write(_START + f'"skysift":{origin},\n"features":['.encode())
        yield add
        for layer in run.layers:
            if layer.with_boxes and len(layer.shapes):
                import shapely

                shapes = [text or "null" for text in shapely.to_geojson(features.shapes_on_globe(layer))]
                write(_features(layer.fields, rows.encoded(shapes)))
        file.write(b"\n]}\n")


def as_mappings(found: Detections) -> list[dict]:
    """The features that a file would hold."""
    return json.loads(b"[%s]" % b"".join(map(_boxes, features.chunks(found))).removeprefix(b","))


def _boxes(found: Detections) -> bytes:
    lonlat = features.corners_on_globe(found)
    outlines = features.outlines(lonlat, _polygon, _multipolygon, "null")
    return _features(features.attributes(found, lonlat), outlines)


def _features(fields: Mapping[str, np.ndarray], shapes: np.ndarray) -> bytes:
    """Each after a comma."""
    cells = {name: features.cells(name, column, json.dumps, "null") for name, column in fields.items()}
    properties = ",".join(
        f"{rows.literal(json.dumps(name))}:{each.conversion}" for name, each in cells.items()
    )
    template = ',\n{"type":"Feature","properties":{' + properties + '},"geometry":%s}'
    return rows.joined(template, [*(each.values for each in cells.values()), shapes])


def _polygon(points: int) -> str:
    return _POLYGON + "[[" + ",".join([f"[{features.DEGREES},{features.DEGREES}]"] * points) + "]]}"


def _multipolygon(polygons: list[str]) -> str:
    parts = ",".join(polygon[len(_POLYGON) : -1] for polygon in polygons)
    return '{"type":"MultiPolygon","coordinates":[' + parts + "]}"
