"""Detections as GeoJSON, by RFC 7946: WGS84, anticlockwise rings, cut at the antimeridian."""

import json
from collections.abc import Sequence
from pathlib import Path

from skysift import rows
from skysift.detections import Detections
from skysift.files import atomic
from skysift.outputs import features

_PROPERTIES = [f'"{name}":%s' for name in features.TEXTS] + [
    f'"{name}":%.{decimals}f' for name, decimals in features.NUMBERS.items()
]
_FEATURE = ',\n{"type":"Feature","properties":{' + ",".join(_PROPERTIES) + '},"geometry":%s}'
_POLYGON = '{"type":"Polygon","coordinates":'


def write_geojson(found: Sequence[Detections], path: Path) -> None:
    """Write one feature per box and line."""
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write(b'{"type":"FeatureCollection","features":[')
        for number, chunk in enumerate(features.chunks(found)):
            columns = features.texts(chunk, json.dumps) + features.on_globe(chunk, _polygon, _multipolygon)
            text = rows.joined(_FEATURE, columns)
            file.write(text if number else text.removeprefix(b","))
        file.write(b"\n]}\n")


def _polygon(points: int) -> str:
    return _POLYGON + "[[" + ",".join([f"[{features.DEGREES},{features.DEGREES}]"] * points) + "]]}"


def _multipolygon(polygons: list[str]) -> str:
    parts = ",".join(polygon[len(_POLYGON) : -1] for polygon in polygons)
    return '{"type":"MultiPolygon","coordinates":[' + parts + "]}"
