"""Reading results back from the files that skysift writes."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import fields as dataclass_fields
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from skysift.detections import Detections, Provenance
from skysift.errors import SkysiftError
from skysift.files import read_text
from skysift.geo import georef
from skysift.geo.layers import POLYGONAL, Layer, read_layers
from skysift.geo.placement import AffinePlacement
from skysift.geo.scene import Scene
from skysift.geometry import from_corners
from skysift.outputs.csv import CORNERS
from skysift.outputs.gis import FIELDS

ENDINGS = (".geojson", ".gpkg", ".shp", ".csv")
_TEXTS = ("image", "class", "area", "change")
Fields = Mapping[str, np.ndarray]


def read_results(path: Path) -> list[Detections]:
    if path.suffix.lower() not in ENDINGS:
        raise SkysiftError(f"cannot read results from {path}: it must end in {', '.join(ENDINGS)}")
    try:
        return list(_from_table(path) if path.suffix.lower() == ".csv" else _from_map(path))
    except (LookupError, TypeError, ValueError, csv.Error) as error:
        raise SkysiftError(f"{path} does not hold results as skysift writes them ({error})") from error


def _from_table(path: Path) -> Iterator[Detections]:
    """A table does not record its images' sizes, so each scene is as large as its boxes need."""
    header, *lines = filter(None, csv.reader(io.StringIO(read_text(path), newline="")))
    table = np.array(lines, object).reshape(-1, len(header))
    fields = {name: _typed(name, table[:, k].tolist()) for k, name in enumerate(header)}
    for name in set(_TEXTS) & set(fields):  # Without the apostrophe that kept a spreadsheet from running it.
        fields[name] = np.array([re.sub(r"^'(?=\s*[=+\-@]|[\t\r])", "", text) for text in fields[name]], str)
    corners = np.stack([fields.pop(name) for name in CORNERS], -1).reshape(-1, 4, 2).astype(float)
    classes = tuple(dict.fromkeys(fields["class"].tolist()))
    for name, rows in _pictures(fields):
        width, height = np.ceil(corners[rows].max((0, 1))).astype(int).tolist()
        yield _detections(Scene(name, width, height), corners[rows], fields, rows, classes)


def _from_map(path: Path) -> Iterator[Detections]:
    layers = sorted(read_layers(path), key=lambda layer: layer.name != "detections")
    layer, origin = layers[0], layers[0].origin
    boxes = np.flatnonzero(
        shapely.is_missing(layer.shapes) | np.isin(shapely.get_type_id(layer.shapes), POLYGONAL)
    )
    columns = layer.fields or {name: [] for name in FIELDS}
    fields = {name: _typed(name, [values[k] for k in boxes]) for name, values in columns.items()}
    fields = {name: values for name, values in fields.items() if name not in FIELDS[3:]}
    names = [field.name for field in dataclass_fields(Provenance)]
    provenance = None
    if set(names) <= set(origin):
        stored: dict[str, Any] = {name: origin[name] for name in names}
        stored["classes"] = tuple(stored["classes"])
        provenance = Provenance(**stored)
    classes = tuple(dict.fromkeys([*origin.get("classes", ()), *fields["class"].tolist()]))
    scenes = {each["name"]: each for each in origin.get("scenes", ())}
    pictures = list(_pictures(fields))
    pictures += [(name, boxes[:0]) for name in scenes.keys() - set(fields["image"].tolist())]
    order = {name: k for k, name in enumerate(scenes)}
    for name, rows in sorted(pictures, key=lambda picture: order.get(picture[0], len(order))):
        points = _corners(layer.shapes[boxes[rows]])
        scene = _scene(name, scenes.get(name, {}), layer, points)
        pixels = georef.to_pixels(scene, points, layer.crs or scene.crs) if scene.placement else points
        yield replace(_detections(scene, _clockwise(pixels), fields, rows, classes), provenance=provenance)


def _scene(name: str, record: Mapping[str, Any], layer: Layer, points: np.ndarray) -> Scene:
    """Where the file has no transform for it, as for a drone photo, its pixels are metres east and south."""
    scene = Scene(name, record.get("width", 1), record.get("height", 1))
    if "transform" in record:
        crs = layer.origin["systems"][record["crs"]]
        return replace(scene, placement=AffinePlacement(crs, tuple(record["transform"])))
    points = points[np.isfinite(points).all(-1)]
    if not len(points) or layer.crs is None:
        return scene
    crs = layer.crs
    if georef.full_turn(crs):
        lon, lat = georef.reproject(points[:1], crs, georef.WGS84)[0]
        crs = f"+proj=aeqd +lon_0={lon} +lat_0={lat} +datum=WGS84 +type=crs"
        points = georef.reproject(points, layer.crs, crs)
    (west, south), (east, north) = points.min(0), points.max(0)
    placement = AffinePlacement(crs, (1, 0, west, 0, -1, north))
    return Scene(name, int(east - west) + 1, int(north - south) + 1, placement=placement)


def _corners(shapes: np.ndarray) -> np.ndarray:
    """(N, 4, 2); NaN for a row without a shape. What is no quadrilateral gets its smallest rectangle."""
    shapes, corners = shapes.copy(), np.full((len(shapes), 4, 2), np.nan)
    for k in np.flatnonzero(~np.isin(shapely.get_num_coordinates(shapes), (0, 5))):
        points = shapely.get_coordinates(shapes[k])
        if shapes[k].geom_type == "MultiPolygon" and np.ptp(points[:, 0]) > 359:  # Cut at the antimeridian.
            points[:, 0] %= 360
        shapes[k] = shapely.oriented_envelope(shapely.MultiPoint(points))
    whole = shapely.get_num_coordinates(shapes) == 5
    corners[whole] = shapely.get_coordinates(shapes[whole]).reshape(-1, 5, 2)[:, :4]
    return corners


def _clockwise(corners: np.ndarray) -> np.ndarray:
    """On screen, from the same first corner."""
    first, second = corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]
    turned = first[:, 0] * second[:, 1] < first[:, 1] * second[:, 0]
    return np.where(turned[:, None, None], corners[:, [0, 3, 2, 1]], corners)


def _pictures(fields: Fields) -> Iterator[tuple[str, np.ndarray]]:
    """The name and rows of each image or frame."""
    groups, images = defaultdict(list), fields["image"].tolist()
    for row, key in enumerate(zip(images, fields.get("frame", np.zeros(len(images))).tolist(), strict=True)):
        groups[key].append(row)
    return ((name, np.array(rows)) for (name, _), rows in groups.items())


def _detections(
    scene: Scene, corners: np.ndarray, fields: Fields, rows: np.ndarray, classes: tuple[str, ...]
) -> Detections:
    columns = {name: values[rows] for name, values in fields.items() if name != "image"}
    frames, times = columns.pop("frame", rows[:0]), columns.pop("time", rows[:0])
    if len(frames):
        scene = replace(scene, frame=int(frames[0]), time=float(times[0]))
    labels = np.array([classes.index(name) for name in columns.pop("class").tolist()], np.int64)
    scores = columns.pop("score").astype(np.float32)
    return Detections(from_corners(corners), scores, labels, classes, scene, sheared=corners, columns=columns)


def _typed(name: str, values: list[Any]) -> np.ndarray:
    """Whole numbers, floats or text, whichever holds every value."""
    if name not in _TEXTS:
        try:
            numbers = np.array([np.nan if value in (None, "") else value for value in values], float)
            whole = all(isinstance(value, int) or str(value).lstrip("-").isdecimal() for value in values)
            return numbers.astype(np.int64) if whole else numbers
        except TypeError, ValueError:
            pass
    return np.array(["" if value is None else value for value in values], str)
