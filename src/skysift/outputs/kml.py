"""Detections as KML 2.2, for Google Earth: unfilled outlines in class colours."""

import html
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
from skysift.stream.parts import Add, MapLayer, Result, Run

LAYER = "detections"
_START = b'<?xml version="1.0" encoding="UTF-8"?>\n<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n'
_STYLE = (
    b'<Style id="c%d"><LineStyle><color>ff%02x%02x%02x</color><width>2</width></LineStyle>'
    b"<PolyStyle><fill>0</fill></PolyStyle></Style>\n"
)
_TYPES = {"i": "int", "u": "int", "b": "int", "f": "double"}


def check(path: Path, scenes: Sequence[Scene]) -> None:
    features.check_placed(path, scenes, in_degrees=True)


def is_ours(path: Path) -> bool:
    start = head(path, 65536)
    return start.startswith(_START) and f'<Schema name="{LAYER}" id="{LAYER}">'.encode() in start


@contextmanager
def open_sink(path: Path, run: Run) -> Iterator[Add]:
    """One placemark to a line."""

    def add(result: Result) -> None:
        if file.tell() == empty:
            file.write(_folder(LAYER, features.attributes(result.found[:0])))
        for chunk in features.chunks(run.rows(result)):
            file.write(_boxes(chunk))

    with atomic(path) as scratch, scratch.open("wb") as file:
        styles = (_STYLE % (k, *features.colour(k)[::-1]) for k in range(len(features.PALETTE)))
        empty = file.write(_START + b"".join(styles))
        yield add
        file.write((_folder(LAYER, {}) if file.tell() == empty else b"") + b"</Folder>\n")
        file.writelines(_lines(layer) for layer in run.layers if layer.with_boxes and len(layer.shapes))
        file.write(b"</Document></kml>\n")


def _folder(name: str, fields: Mapping[str, np.ndarray]) -> bytes:
    """The schema of a folder's placemarks, and the folder's start."""
    schema = "".join(
        f'<SimpleField name="{_escape(field)}" type="{_TYPES.get(column.dtype.kind, "string")}"/>'
        for field, column in fields.items()
    )
    return f'<Schema name="{name}" id="{name}">{schema}</Schema>\n<Folder><name>{name}</name>\n'.encode()


def _boxes(found: Detections) -> bytes:
    lonlat = features.corners_on_globe(found)
    outlines = features.outlines(lonlat, _polygon, _several, "")
    return _placemarks(LAYER, features.attributes(found, lonlat), found.labels, outlines)


def _lines(layer: MapLayer) -> bytes:
    import shapely

    points = map(shapely.get_coordinates, features.shapes_on_globe(layer))
    texts = (" ".join(f"{x:.8f},{y:.8f}" for x, y in line) for line in points)
    shapes = rows.encoded([f"<LineString><coordinates>{text}</coordinates></LineString>" for text in texts])
    placemarks = _placemarks(layer.name, layer.fields, np.zeros(len(shapes), int), shapes)
    return _folder(layer.name, layer.fields) + placemarks + b"</Folder>\n"


def _placemarks(
    schema: str, fields: Mapping[str, np.ndarray], labels: np.ndarray, shapes: np.ndarray
) -> bytes:
    cells = {name: features.cells(name, column, _escape, "") for name, column in fields.items()}
    title = cells.get("class") or next(iter(cells.values()))
    data = "".join(
        f'<SimpleData name="{rows.literal(_escape(name))}">{each.conversion}</SimpleData>'
        for name, each in cells.items()
    )
    template = (
        f"<Placemark><name>{title.conversion}</name><styleUrl>#c%d</styleUrl>"
        f'<ExtendedData><SchemaData schemaUrl="#{schema}">{data}</SchemaData></ExtendedData>%s</Placemark>\n'
    )
    styles = labels % len(features.PALETTE)
    return rows.joined(template, [title.values, styles, *(each.values for each in cells.values()), shapes])


def _escape(text: str) -> str:
    """XML has no way to write control characters."""
    return html.escape(re.sub("[\x00-\x1f\ufffe\uffff]", "?", text))


def _polygon(points: int) -> str:
    ring = " ".join([f"{features.DEGREES},{features.DEGREES}"] * points)
    boundary = f"<LinearRing><coordinates>{ring}</coordinates></LinearRing>"
    return f"<Polygon><outerBoundaryIs>{boundary}</outerBoundaryIs></Polygon>"


def _several(polygons: list[str]) -> str:
    return f"<MultiGeometry>{''.join(polygons)}</MultiGeometry>"
