"""Areas of interest, read from a vector file."""

from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.geo.area import Area
from skysift.geo.footprint import footprint
from skysift.geo.layers import FAR, POLYGONAL, in_pixels, layer_of, read_layers
from skysift.geo.scene import Scene

_STEPS = 512
"""An outline is cut into this many pieces, since a straight line bends in another CRS."""
_SHORTEST = 1e-9
_SMALLEST_PIXEL_AREA = 256
_AROUND = 0.02
"""Polygons are cut off this share of a scene's perimeter beyond it."""


class AreaOfInterest:
    """Named polygons, read once for a whole run. They may overlap; those that share a name count as one."""

    def __init__(self, source: Any) -> None:
        """`source` is a vector file, a GeoDataFrame, a GeoSeries or a shapely geometry.

        Polygons are named by their `name` attribute, or else numbered from 1.
        """
        layers = (
            read_layers(Path(source)) if isinstance(source, str | PathLike) else [layer_of(source, "aoi=")]
        )
        self.names: list[str] = []
        for layer in layers:
            if len(wrong := np.flatnonzero(~np.isin(shapely.get_type_id(layer.shapes), POLYGONAL))):
                raise SkysiftError(f"{layer.where(wrong[0])}: expected a polygon")
            given = layer.texts("name", "label", "title") or [""] * len(layer.shapes)
            self.names += [name or str(count) for count, name in enumerate(given, len(self.names) + 1)]
        if not self.names:
            raise SkysiftError(f"{source if isinstance(source, str | PathLike) else 'aoi='} holds no polygon")
        self.layers = [replace(layer, shapes=_valid(layer.shapes)) for layer in layers if len(layer.shapes)]
        self._trees = [shapely.STRtree(layer.shapes) for layer in self.layers]

    def on(self, scene: Scene) -> Area:
        """The polygons that may touch the scene, in its pixels. A georeferenced scene may have none."""
        rows: list[int] = []
        polygons: list[shapely.Geometry] = []
        start = 0
        for layer, tree in zip(self.layers, self._trees, strict=True):
            near, shapes, step = np.arange(len(layer.shapes)), layer.shapes, _SHORTEST
            if scene.placement is not None:
                outline = footprint(scene, layer.crs)
                around = shapely.buffer(outline, _AROUND * shapely.length(outline), quad_segs=2)
                near = np.sort(tree.query(around, "intersects"))
                # A camera's view of the ground does not go on for ever, as a map's does.
                shapes = shapely.intersection(shapes[near], around if scene.transform else outline)
                step = max(shapely.length(outline) / _STEPS, step)
            rows += (start + near).tolist()
            polygons += list(ground_in_pixels(shapes, layer.crs, scene, layer.path, step))
            start += len(layer.shapes)
        if scene.placement is None:
            seen = shapely.intersection(polygons, shapely.box(0, 0, scene.width, scene.height))
            if shapely.area(seen).sum() < min(_SMALLEST_PIXEL_AREA, scene.width * scene.height):
                raise SkysiftError(
                    f"{scene.name} is not georeferenced, so {self.layers[0].path} must be drawn in its pixels"
                )
        return Area([self.names[row] for row in rows], polygons)

    def by_name(self, crs: str) -> tuple[str, dict[str, shapely.Geometry]]:
        """A CRS, and one shape in it for each name. `crs` is that of polygons whose file states none."""
        target = self.layers[0].crs or crs
        moves = (partial(georef.reproject, source=layer.crs or crs, target=target) for layer in self.layers)
        shapes = np.concatenate(
            [shapely.transform(layer.shapes, move) for layer, move in zip(self.layers, moves, strict=True)]
        )
        parts, owners = shapely.get_parts(shapes, return_index=True)
        numbers = {name: k for k, name in enumerate(dict.fromkeys(self.names))}
        groups = np.array([numbers[name] for name in self.names])[owners]
        order, joined = np.argsort(groups, kind="stable"), np.full(len(numbers), shapely.MultiPolygon())
        shapely.multipolygons(parts[order], indices=groups[order], out=joined)
        return target, dict(zip(numbers, joined, strict=True))


def ground_in_pixels(
    shapes: np.ndarray, crs: str | None, scene: Scene, path: Path, step: float = _SHORTEST
) -> np.ndarray:
    """Polygons of any extent as valid ones in pixels. Parts far from the scene may be cut away.

    A side no longer than `step`, in the units of `crs`, is taken to stay straight.
    """
    shapes = _valid(shapes)
    if crs is not None and georef.on_earth(scene):
        if any(name in crs for name in ("EPSG:4326", "EPSG::4326", "CRS84")):
            shapes = _valid(shapely.intersection(shapes, _surroundings(scene)))
        shapes = shapely.segmentize(shapes, np.maximum(shapely.length(shapes) / _STEPS, step))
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
