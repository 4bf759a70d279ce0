"""Polygons from GeoJSON, GeoPackage and Shapefile, and their place on an image."""

import json
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from skysift.errors import SkysiftError
from skysift.files import read_json
from skysift.geo import georef
from skysift.geo.scene import Scene

POLYGONAL = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
_SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}
"""Checked first because GDAL goes by content, and some of its formats fetch URLs."""
FAR = 1e15
"""Stands in for the coordinates of a point that a CRS cannot show."""


@dataclass(frozen=True, eq=False)
class Layer:
    path: Path
    name: str
    crs: str | None
    """None where the coordinates can only be in the image's own system."""
    shapes: np.ndarray
    """(N,) shapely geometries; None for a feature without one."""
    ids: list[int]
    fields: dict[str, list[Any]]
    """Attribute values by lower-case name."""
    origin: dict[str, Any] = field(default_factory=dict)
    """In a layer that skysift wrote, the record of its run."""

    def where(self, row: int) -> str:
        layer = "" if self.name == self.path.stem else f", layer {self.name}"
        return f"{self.path}{layer}, feature {self.ids[row]}"

    def texts(self, *names: str) -> list[str] | None:
        """The first of these attributes that has any value, as text; '' where it is null."""
        columns = ([_text(value) for value in self.fields.get(name, ())] for name in names)
        return next(filter(any, columns), None)


def read_layers(path: Path) -> list[Layer]:
    return _read_with_gdal(path) if path.suffix.lower() in _SIGNATURES else [_read_geojson(path)]


def layer_of(source: Any, label: str) -> Layer:
    """A GeoDataFrame, a GeoSeries or shapely geometry as a layer. `label` is what messages call it."""
    shapes = np.array(getattr(source, "geometry", source), object, ndmin=1)
    if not shapely.is_valid_input(shapes).all():
        raise SkysiftError(f"{label} takes a path, a GeoDataFrame, a GeoSeries or a shapely geometry")
    crs = getattr(source, "crs", None)
    fields = {str(name).lower(): source[name].tolist() for name in getattr(source, "columns", ())}
    ids = list(range(1, len(shapes) + 1))
    return _checked(
        Layer(Path(label), label, crs.to_wkt() if crs else _unstated_crs(shapes), shapes, ids, fields)
    )


def _unstated_crs(shapes: np.ndarray) -> str | None:
    """Scripts often leave projected coordinates in a GeoJSON file or a geometry without saying so."""
    return georef.WGS84 if (abs(shapely.get_coordinates(shapes)) <= (360, 90)).all() else None


def in_pixels(shapes: np.ndarray, crs: str | None, scene: Scene) -> np.ndarray:
    """`shapes` on the scene. Without georeferencing they are pixels already, though QGIS counts y upwards."""

    def move(points: np.ndarray) -> np.ndarray:
        if scene.placement is None:
            return points * (1, -1) if len(points) and points[:, 1].mean() < 0 else points
        own = crs is None or not georef.on_earth(scene)
        pixels = georef.to_pixels(scene, points, scene.crs if own else crs)
        return np.nan_to_num(pixels, nan=FAR, posinf=FAR, neginf=FAR)

    return shapely.transform(shapes, move)


def _text(value: Any) -> str:
    if value is None or value != value:
        return ""
    return (
        str(int(value)) if isinstance(value, float) and value.is_integer() else " ".join(str(value).split())
    )


def _read_geojson(path: Path) -> Layer:
    match content := read_json(path):
        case {"type": "FeatureCollection", "features": list(features)}:
            pass
        case {"type": "Feature"}:
            features = [content]
        case {"type": str(), "coordinates": _}:
            features = [{"geometry": content}]
        case _:
            raise SkysiftError(f"{path}: expected a GeoJSON FeatureCollection")
    shapes = np.full(len(features), None)
    fields: dict[str, list[Any]] = {}
    for row, feature in enumerate(features):
        try:
            with np.errstate(invalid="ignore"):
                shapes[row] = shapely.geometry.shape(feature["geometry"]) if feature["geometry"] else None
            for name, value in (feature.get("properties") or {}).items():
                if name.lower() not in fields:
                    fields[name.lower()] = [None] * len(features)
                fields[name.lower()][row] = value
        except (
            LookupError,
            TypeError,
            ValueError,
            AttributeError,
            OverflowError,
            shapely.errors.ShapelyError,
        ) as error:
            raise SkysiftError(f"{path}, feature {row + 1}: expected a geometry and properties") from error
    match content.get("crs"):
        case {"properties": {"name": str(crs)}}:
            pass
        case None:
            crs = _unstated_crs(shapes) or ""
        case _:
            raise SkysiftError(f"{path}: expected a crs that is given by name, such as EPSG:32633")
    ids, origin = list(range(1, len(shapes) + 1)), content.get("skysift") or {}
    return _checked(Layer(path, path.stem, crs or None, shapes, ids, fields, origin))


def _read_with_gdal(path: Path) -> list[Layer]:
    import pyogrio

    layers, signature = [], _SIGNATURES[path.suffix.lower()]
    try:
        with path.open("rb") as file:
            if file.read(len(signature)) != signature:
                raise SkysiftError(f"{path} is not a valid {path.suffix} file")
        # pyogrio reads a path as a URL, which changes one with a "!" or a ";", unless it is in GDAL's form.
        name_for_gdal = str(path) if pyogrio.util.vsi_path(path) == str(path) else f"/vsisubfile/0_0,{path}"
        with warnings.catch_warnings(action="ignore"):
            for name in (name for name, geometry in pyogrio.list_layers(name_for_gdal) if geometry):
                about, ids, blobs, columns = pyogrio.raw.read(
                    name_for_gdal, layer=name, force_2d=True, return_fids=True
                )
                fields = {
                    key.lower(): column.tolist() for key, column in zip(about["fields"], columns, strict=True)
                }
                crs = None if "Undefined" in (about["crs"] or "") else about["crs"]
                notes = pyogrio.read_info(name_for_gdal, layer=name)["layer_metadata"] or {}
                shapes, origin = shapely.from_wkb(blobs), json.loads(notes.get("skysift", "{}"))
                layers.append(_checked(Layer(path, name, crs, shapes, ids.tolist(), fields, origin)))
    except (OSError, RuntimeError, ValueError, shapely.errors.ShapelyError) as error:
        raise SkysiftError(f"cannot read {path}: {' '.join(str(error).split())}") from error
    return layers


def _checked(layer: Layer) -> Layer:
    points, rows = shapely.get_coordinates(layer.shapes, return_index=True)
    if len(bad := rows[~(abs(points) < FAR).all(1)]):
        raise SkysiftError(f"{layer.where(bad[0])}: expected finite coordinates")
    return layer
