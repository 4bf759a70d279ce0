"""Labels drawn over imagery in a GIS: GeoJSON, GeoPackage or Shapefile, in any CRS."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from skysift.datasets.classes import assemble
from skysift.datasets.labels import Dataset, LabelledImage, labelled
from skysift.datasets.outlines import filled, quadrilaterals
from skysift.datasets.reading import Part, Report, image_names
from skysift.datasets.writing import image_of, place_image, write_text
from skysift.errors import SkysiftError, some
from skysift.geo import georef
from skysift.geo.aoi import ground_in_pixels
from skysift.geo.layers import FAR, POLYGONAL, Layer, in_pixels, read_layers
from skysift.geo.scene import Scene
from skysift.imagery import read_scene

AREA_CLASS = "labelled-area"
CHIP = 2048
"""An image up to this many pixels a side is taken to be labelled all over, unless an area says otherwise."""
NEAR = 128
"""On a larger one without an area, only the ground within this many pixels of an object is."""

_AREA_CLASS = re.compile(r"labell?ed[-_ ]?area", re.IGNORECASE)
_AREA_LAYER = re.compile(r"(?:(.+?)[-_. ])??(?:labell?ed[-_ ]?)?(?:area|aoi)", re.IGNORECASE)
_CLASS_FIELDS = ("class", "class_name", "classname", "label", "category", "type", "name")
_OTHER_FIELDS = ("image", "id", "fid", "uuid", "difficult")
_FLAGS = dict.fromkeys(("", "0", "false", "no"), False) | dict.fromkeys(("1", "2", "true", "yes"), True)


@dataclass
class _Drawing:
    """What the layers put on one scene, in its pixels."""

    shapes: list[shapely.Geometry] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    difficult: list[bool] = field(default_factory=list)
    areas: list[shapely.Geometry] = field(default_factory=list)
    sources: dict[tuple[str, int, int], Layer] = field(default_factory=dict)
    """The layer that put an object of each class at each pixel."""
    scanned: bool = False
    """Whether the objects began as a scan's results, which cover the whole scene."""


def read(part: Part, report: Report) -> Dataset:
    if not part.images:
        raise SkysiftError(f"{part.labels[0]} needs the imagery that it was drawn over, in the same folder")
    scenes = {}
    notes: list[str] = []
    for path, name in image_names(part.images).items():
        try:
            scenes[name] = replace(_as_a_gis_shows(path), name=name, path=path)
        except SkysiftError as error:
            report(str(error))
    drawings: dict[str, _Drawing] = defaultdict(_Drawing)
    namesakes = defaultdict(list)
    for scene in scenes.values():
        namesakes[Path(str(scene.path)).stem].append(scene)
    for file in part.labels:
        try:
            for layer in read_layers(file):
                notes += _draw(layer, part.class_field, scenes, namesakes, drawings, report)
        except SkysiftError as error:
            report(str(error))
    if not drawings:
        report(f"{some(part.labels)}: nothing is drawn on {some(scenes)}")
    if bare := [name for name in scenes if name not in drawings]:
        notes.append(f"left out images on which nothing is drawn: {some(bare)}")
    if vague := [name for name, drawing in drawings.items() if _is_vague(drawing, scenes[name])]:
        notes.append(
            f"only the ground within {NEAR} px of an object counts as labelled in {some(vague)}; "
            f"draw a polygon of class {AREA_CLASS} around what was searched"
        )
    images = [_image(drawings[name], scene) for name, scene in scenes.items() if name in drawings]
    return assemble(part, images, report, notes=list(dict.fromkeys(notes)))


def write(splits: Mapping[str, Dataset], folder: Path) -> list[str]:
    unplaced = []
    for split, dataset in splits.items():
        write_text(folder / split / "classes.txt", "".join(f"{name}\n" for name in dataset.classes))
        for image in dataset.images:
            scene = _as_a_gis_shows(image_of(image, "GeoJSON"))
            place_image(image, folder / split)
            rows = zip(image.names.tolist(), image.difficult.tolist(), strict=True)
            properties = [{"image": image.name, "class": name, "difficult": hard} for name, hard in rows]
            _write_file(
                folder / split / f"{image.name}.geojson", shapely.polygons(image.corners), properties, scene
            )
            if image.area is not None or max(scene.width, scene.height) > CHIP:
                ground = _frame(scene) if image.area is None else filled(image.area)
                outline = np.array([shapely.segmentize(ground, NEAR)])
                _write_file(
                    folder / split / f"{image.name}.area.geojson", outline, [{"class": AREA_CLASS}], scene
                )
            unplaced += [] if georef.on_earth(scene) else [image.name]
    note = f"no longitude and latitude for {some(unplaced)}: wrote the coordinates that QGIS shows them at"
    return [note] if unplaced else []


def _as_a_gis_shows(path: Path) -> Scene:
    """A GIS does not place a photo by its camera's tags, so what is drawn on one is in pixels."""
    scene = read_scene(path)
    return scene if scene.transform else replace(scene, placement=None)


def _write_file(path: Path, shapes: np.ndarray, properties: Sequence[Any], scene: Scene) -> None:
    def move(points: np.ndarray) -> np.ndarray:
        if georef.on_earth(scene):
            lonlat = georef.to_lonlat(scene, points)
            lonlat[:, 0] -= 360 * np.round((lonlat[:, 0] - lonlat[:1, 0]) / 360)
            return lonlat.round(10)
        matrix = np.reshape(scene.transform or (1, 0, 0, 0, -1, 0), (2, 3))
        return points @ matrix[:, :2].T + matrix[:, 2]

    moved = shapely.orient_polygons(shapely.transform(shapes, move))
    features = [
        f'{{"type":"Feature","properties":{json.dumps(values)},"geometry":{geometry}}}'
        for values, geometry in zip(properties, shapely.to_geojson(moved), strict=True)
    ]
    write_text(path, '{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n")


def _draw(
    layer: Layer,
    class_field: str | None,
    scenes: Mapping[str, Scene],
    namesakes: Mapping[str, list[Scene]],
    drawings: dict[str, _Drawing],
    report: Report,
) -> Iterator[str]:
    """Add the layer's features to the drawings of the scenes that they lie on, and yield notes."""
    about = _AREA_LAYER.fullmatch(layer.name) if layer.name not in namesakes else None
    stems = (layer.name, layer.path.stem, about[1] if about else "")
    own = next((namesakes[stem] for stem in stems if stem in namesakes), [])
    own = [scene for scene in own if Path(str(scene.path)).parent == layer.path.parent] or own
    own = [scene for scene in own if scene.transform] or own  # Not the picture of a scan's results.
    if about and (about[1] is None or about[1] in namesakes):
        names = [AREA_CLASS] * len(layer.shapes)
    else:
        names, notes = _classes(layer, class_field, namesakes)
        yield from notes
    flags = [_FLAGS.get(text.lower()) for text in layer.texts("difficult") or [""] * len(names)]
    usable = np.isin(shapely.get_type_id(layer.shapes), POLYGONAL) & ~shapely.is_empty(layer.shapes)
    for row, (name, flag) in enumerate(zip(names, flags, strict=True)):
        if not usable[row] or not name or flag is None:
            wanted = "a polygon" if not usable[row] else "a class" if not name else "0 or 1 in difficult"
            report(f"{layer.where(row)}: expected {wanted}")
            usable[row] = False
    is_area = np.array([bool(_AREA_CLASS.fullmatch(name)) for name in names], dtype=bool)
    if not len(names):  # An empty file named after an image says that nothing is there.
        drawings.update({scene.name: drawings[scene.name] for scene in own if not about})
    placed = np.zeros(len(names), bool)
    for scene, rows in _candidates(layer, np.flatnonzero(usable), own, scenes):
        shapes = layer.shapes[rows]
        shapes[~is_area[rows]] = in_pixels(shapes[~is_area[rows]], layer.crs, scene)
        if is_area[rows].any():
            shapes[is_area[rows]] = ground_in_pixels(shapes[is_area[rows]], layer.crs, scene, layer.path)
        seen = shapely.intersects(shapely.convex_hull(shapes), _frame(scene)) & (shapely.length(shapes) < FAR)
        seen[is_area[rows]] = shapely.area(shapely.intersection(shapes[is_area[rows]], _frame(scene))) > 0
        if scene.transform is None and seen.any() and shapely.length(shapes[seen]).max() < 1:
            raise SkysiftError(f"{layer.path} is in degrees, but {scene.path} is not georeferenced")
        placed[rows[seen]] = True
        spots = shapely.bounds(shapes[seen])[:, :2].round().tolist()
        for row, shape, (x, y) in zip(rows[seen].tolist(), shapes[seen], spots, strict=True):
            drawing = drawings[scene.name]
            if is_area[row]:
                drawing.areas.append(shape)
                continue
            if (other := drawing.sources.setdefault((names[row], x, y), layer)) is not layer:
                raise SkysiftError(f"{layer.where(row)} is also in {other.path}; keep one copy")
            pieces = _pieces(shape)
            if len(pieces) > 1:
                yield f"each separate part of a multipolygon in {layer.path.name} is an object"
            drawing.shapes += pieces
            drawing.names += [names[row]] * len(pieces)
            drawing.difficult += [bool(flags[row])] * len(pieces)
            drawing.scanned |= "score" in layer.fields and "image" in layer.fields
    if len(lost := np.flatnonzero(usable & ~placed)):
        if not placed.any():
            tried = some(scene.name for scene in own or scenes.values())
            raise SkysiftError(f"{layer.path}: nothing in {layer.name} lies on {tried}; check the CRS")
        ids = some(layer.ids[row] for row in lost)
        yield f"left out features of {layer.path.name} that lie on no image: {ids}"


def _classes(
    layer: Layer, class_field: str | None, namesakes: Mapping[str, Any]
) -> tuple[list[str], list[str]]:
    """Each feature's class, '' where it has none, and notes on where they were taken from."""
    blank, usual = [""] * len(layer.shapes), layer.texts(*_CLASS_FIELDS)
    if not blank or (usual and all(map(_AREA_CLASS.fullmatch, usual))):
        return usual or [], []
    if class_field:
        if class_field.lower() not in layer.fields:
            raise SkysiftError(
                f"{layer.path}: {layer.name} has no attribute {class_field!r}; "
                f"it has {some(layer.fields, 8) or 'none'}"
            )
        chosen = zip(usual or blank, layer.texts(class_field.lower()) or blank, strict=True)
        return [AREA_CLASS if _AREA_CLASS.fullmatch(other) else name for other, name in chosen], []
    if usual or not layer.fields.keys().isdisjoint(_CLASS_FIELDS[:-2]):
        return usual or blank, []  # Unlike `type` and `name`, these are there to hold the class.
    texts = [
        key
        for key, values in layer.fields.items()
        if key not in _OTHER_FIELDS and any(isinstance(value, str) and value.strip() for value in values)
    ]
    if len(texts) > 1:
        raise SkysiftError(
            f"{layer.path}: expected an attribute named class, but found {some(texts, 8)}; "
            "choose one with --class-field"
        )
    if texts:
        return layer.texts(*texts) or blank, [
            f"took the classes in {layer.path.name} from {texts[0]}, its only text attribute"
        ]
    name = "object" if layer.name in namesakes else layer.name
    hint = "; name one with --class-field" if layer.fields.keys() - set(_OTHER_FIELDS) else ""
    return [name] * len(blank), [
        f"{layer.path.name} has no class attribute, so its objects are {name!r}{hint}"
    ]


def _candidates(
    layer: Layer, rows: np.ndarray, own: Sequence[Scene], scenes: Mapping[str, Scene]
) -> Iterator[tuple[Scene, np.ndarray]]:
    """Scenes, each with the features that may lie on it: by the file's name, by `image`, or else by place."""
    if own or len(scenes) == 1:
        yield from ((scene, rows) for scene in own or scenes.values())
        return
    stated = layer.texts("image") or [""] * len(layer.shapes)
    groups = defaultdict(list)
    for row in rows.tolist():
        name = stated[row] if stated[row] in scenes else Path(stated[row]).stem
        groups[name if name in scenes else ""].append(row)
    free = groups.pop("", [])
    for name, group in groups.items():
        # A feature that was copied and moved in a GIS still names the image that it came from.
        seen = shapely.intersects(
            in_pixels(layer.shapes[group], layer.crs, scenes[name]), _frame(scenes[name])
        )
        yield scenes[name], np.array(group)[seen]
        free += np.array(group)[~seen].tolist()
    mapped = [scene for scene in scenes.values() if scene.transform and scene.crs]
    if free and not mapped:
        raise SkysiftError(
            f"{layer.where(free[0])}: expected an `image` attribute; no image is georeferenced"
        )
    trees: dict[str | None, tuple[Scene, shapely.STRtree]] = {}
    for scene in mapped if free else ():
        if scene.crs not in trees:
            trees[scene.crs] = scene, shapely.STRtree(in_pixels(layer.shapes[free], layer.crs, scene))
        first, tree = trees[scene.crs]
        outline = georef.to_map(scene, shapely.get_coordinates(_frame(scene)))
        near = tree.query(shapely.polygons(georef.to_pixels(first, outline, scene.crs)))
        yield scene, np.array(free)[np.sort(near)]


def _pieces(shape: shapely.Geometry) -> list[shapely.Geometry]:
    """The separate polygons of a feature. Parts that touch, as at the antimeridian, are one."""
    if shape.geom_type == "Polygon":
        return [shape]
    parts = list(shape.geoms)
    joined = shapely.get_parts(shapely.union_all(shapely.buffer(parts, 0.01, join_style="mitre")))
    return parts if len(joined) == len(parts) else list(joined)


def _frame(scene: Scene) -> shapely.Geometry:
    return shapely.box(0, 0, scene.width, scene.height)


def _is_vague(drawing: _Drawing, scene: Scene) -> bool:
    """Whether nothing says how much of a large scene was searched."""
    return (
        bool(drawing.shapes)
        and not (drawing.areas or drawing.scanned)
        and max(scene.width, scene.height) > CHIP
    )


def _image(drawing: _Drawing, scene: Scene) -> LabelledImage:
    corners = quadrilaterals(np.array(drawing.shapes, dtype=object))
    areas = (
        shapely.buffer(shapely.polygons(corners), NEAR, quad_segs=2)
        if _is_vague(drawing, scene)
        else drawing.areas
    )
    rings = None
    if len(areas):
        ground = shapely.union_all(areas).intersection(_frame(scene))
        if not ground.buffer(0.1, join_style="mitre").covers(_frame(scene)):
            outlines = shapely.get_rings(shapely.get_parts(ground.simplify(0.01)))
            rings = tuple(shapely.get_coordinates(ring)[:-1] for ring in outlines)
    return labelled(scene.name, Path(str(scene.path)), corners, drawing.names, drawing.difficult, area=rings)
