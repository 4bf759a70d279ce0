"""Detections as KML 2.2, for Google Earth: unfilled outlines in class colours."""

import html
import re
from collections.abc import Sequence
from pathlib import Path

from skysift import rows
from skysift.detections import Detections
from skysift.files import atomic
from skysift.outputs import features

_FIELDS = dict.fromkeys(features.TEXTS, ("string", "%s")) | {
    name: ("double", f"%.{decimals}f") for name, decimals in features.NUMBERS.items()
}
_HEAD = (
    '<?xml version="1.0" encoding="UTF-8"?>\n<kml xmlns="http://www.opengis.net/kml/2.2"><Document>\n%s'
    '<Schema name="detections" id="detections">'
    + "".join(f'<SimpleField name="{name}" type="{kind}"/>' for name, (kind, _) in _FIELDS.items())
    + "</Schema>\n<Folder><name>detections</name>\n"
)
_STYLE = (
    '<Style id="c%d"><LineStyle><color>ff%02x%02x%02x</color><width>2</width></LineStyle>'
    "<PolyStyle><fill>0</fill></PolyStyle></Style>\n"
)
_PLACEMARK = (
    '<Placemark><name>%s</name><styleUrl>#c%d</styleUrl><ExtendedData><SchemaData schemaUrl="#detections">'
    + "".join(f'<SimpleData name="{name}">{value}</SimpleData>' for name, (_, value) in _FIELDS.items())
    + "</SchemaData></ExtendedData>%s</Placemark>\n"
)


def write_kml(found: Sequence[Detections], path: Path) -> None:
    """Write one placemark per box and line."""
    labels = range(max((len(each.classes) for each in found), default=0))
    styles = "".join(_STYLE % (label, *features.colour(label)[::-1]) for label in labels)
    with atomic(path) as scratch, scratch.open("wb") as file:
        file.write((_HEAD % styles).encode())
        for chunk in features.chunks(found):
            image, name = features.texts(chunk, _escape)
            placed = features.on_globe(chunk, _polygon, _several)
            file.write(rows.joined(_PLACEMARK, [name, chunk.labels, image, name, *placed]))
        file.write(b"</Folder></Document></kml>\n")


def _escape(text: str) -> str:
    """XML has no way to write control characters."""
    return html.escape(re.sub("[\x00-\x1f\ufffe\uffff]", "?", text))


def _polygon(points: int) -> str:
    ring = " ".join([f"{features.DEGREES},{features.DEGREES}"] * points)
    boundary = f"<LinearRing><coordinates>{ring}</coordinates></LinearRing>"
    return f"<Polygon><outerBoundaryIs>{boundary}</outerBoundaryIs></Polygon>"


def _several(polygons: list[str]) -> str:
    return f"<MultiGeometry>{''.join(polygons)}</MultiGeometry>"
