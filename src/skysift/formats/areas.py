"""Areas of interest, read from a vector file."""

from pathlib import Path

import numpy as np
import shapely

from skysift.detections import Scene
from skysift.errors import SkysiftError
from skysift.formats.layers import FAR, POLYGONAL, in_pixels, read_layers
from skysift.imagery import georef
from skysift.imagery.area import Area

_STEPS = 512
"""An outline is cut into at least this many pieces, since a straight line bends in another CRS."""
_SMALLEST_PIXEL_AREA = 256


def read_area(path: Path | str, scene: Scene) -> Area:
    """The file's polygons in the scene's pixels, named by their `name` attribute or else numbered from 1.

    They may all miss a georeferenced scene, as when one area serves a folder of scenes.
    """
    names: list[str] = []
    polygons: list[shapely.Geometry] = []
    for layer in read_layers(Path(path)):
        if len(wrong := np.flatnonzero(~np.isin(shapely.get_type_id(layer.shapes), POLYGONAL))):
            raise SkysiftError(f"{layer.where(wrong[0])}: expected a polygon")
        given = layer.texts("name", "label", "title") or [""] * len(layer.shapes)
        names += [name or str(count) for count, name in enumerate(given, len(names) + 1)]
        polygons += list(ground_in_pixels(layer.shapes, layer.crs, scene, layer.path))
    if not polygons:
        raise SkysiftError(f"{path} holds no polygon")
    if scene.transform is None:
        seen = shapely.intersection(polygons, shapely.box(0, 0, scene.width, scene.height))
        if shapely.area(seen).sum() < min(_SMALLEST_PIXEL_AREA, scene.width * scene.height):
            raise SkysiftError(f"{scene.name} is not georeferenced, so {path} must be drawn in its pixels")
    return Area(names, polygons)


def ground_in_pixels(shapes: np.ndarray, crs: str | None, scene: Scene, path: Path) -> np.ndarray:
    """Polygons of any extent as valid ones in pixels. Parts far from the scene may be cut away."""
    shapes = _valid(shapes)
    if crs is not None and georef.on_earth(scene):
        if any(name in crs for name in ("EPSG:4326", "EPSG::4326", "CRS84")):
            shapes = _valid(shapely.intersection(shapes, _surroundings(scene)))
        shapes = shapely.segmentize(shapes, np.maximum(shapely.length(shapes) / _STEPS, 1e-9))
    shapes = in_pixels(shapes, crs, scene)
    if (shapely.get_coordinates(shapes) >= FAR).any():
        raise SkysiftError(f"{path} reaches beyond the CRS of {scene.name}; save it in EPSG:4326")
    return _valid(shapes)


def _valid(shapes: np.ndarray) -> np.ndarray:
    return shapely.make_valid(shapes, method="structure", keep_collapsed=False)


def _surroundings(scene: Scene) -> shapely.Geometry:
    """Longitudes and latitudes well around the scene, beyond which its projection may fail."""
    grid = np.stack(np.meshgrid(np.linspace(0, scene.width, 5), np.linspace(0, scene.height, 5)), -1)
    lon, lat = georef.to_lonlat(scene, grid.reshape(-1, 2)).T
    lon = lon - 360 * np.round((lon - lon[0]) / 360)
    if np.ptp(lon) > 90:  # At a pole.
        return shapely.box(
            -360, -90 if lat[0] < 0 else lat.min() - 1, 360, lat.max() + 1 if lat[0] < 0 else 90
        )
    margin, turns = max(np.ptp(lon), np.ptp(lat)) / 2, np.array([-360, 0, 360])
    west, east = lon.min() - margin + turns, lon.max() + margin + turns
    return shapely.multipolygons(shapely.box(west, lat.min() - margin, east, lat.max() + margin))
