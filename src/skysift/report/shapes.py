"""The lines that the report draws beside the boxes: the area of interest, counting lines and tracks.

A path is a flat list of x, y, x, y and so on.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from skysift.geo import georef
from skysift.report import layout
from skysift.report.collecting import Collected
from skysift.stream.parts import MapLayer, Run

MAX_POINTS = 60_000
"""In each of: the inside of the area of interest, its edges, and the layers."""
FINE = 0.5
"""Pixels by which a path may stray, unless that leaves too many points."""
_RIM = 2


def areas(
    pictures: Sequence[Collected], run: Run, outlines: Sequence[np.ndarray | None]
) -> tuple[list[Any], float]:
    """For each picture its part of the area of interest, in its pixels; and by how much paths may stray."""
    found: dict[int, dict[str, Any]] = {}
    insides: dict[int, shapely.Geometry] = {}
    edges: dict[int, shapely.Geometry] = {}
    for k, (each, outline) in enumerate(zip(pictures, outlines, strict=True)):
        scene = each.found.scene
        if each.open is None or not (run.aoi or each.shapes):
            continue
        ground = shapely.Polygon(layout.corners(scene) if outline is None else outline)
        given = [(name, points[np.isfinite(points).all(1)]) for name, points in each.shapes]
        named = [(name, shapely.LineString(points)) for name, points in given if len(points) > 1]
        lines = [line for _, line in named]
        if run.aoi and (scene.placement or not each.shapes):  # Else it moves with the camera, as `shapes` do.
            area = run.aoi.on(scene)
            polygons = [_polygonal(polygon) for polygon in area.polygons]
            insides[k] = _polygonal(shapely.union_all(shapely.intersection(polygons, ground)))
            if not each.shapes:  # A camera's polygons are cut at its footprint, and that cut is no edge.
                within = ground if scene.transform or not scene.placement else ground.buffer(-_RIM)
                lines += [polygon.boundary & within for polygon in polygons]
            named += zip(area.names, polygons, strict=True)
        edges[k] = shapely.GeometryCollection(list(shapely.intersection(lines, ground)))
        found[k] = {"names": _names([(name, shape & ground) for name, shape in named])}
    tolerance = FINE
    for field, shapes in ("inside", insides), ("edges", edges):
        simple, needed = _simplified(list(shapes.values()))
        tolerance = max(tolerance, needed)
        for k, shape in zip(shapes, simple, strict=True):
            found[k][field] = _paths(shape)
    return [found.get(k) for k in range(len(pictures))], tolerance


def layers(given: Sequence[MapLayer], sites: Sequence[layout.SiteMap]) -> tuple[list[dict[str, Any]], float]:
    """Each layer's paths on the nearest site's plane, with the `id` of any object that they belong to."""
    on_earth = [(k, site.plane) for k, site in enumerate(sites) if georef.on_earth(site.plane)]
    packed, tolerance = [], FINE
    for layer in given:
        planes = [(k, site.plane) for k, site in enumerate(sites) if site.plane.crs == layer.crs] or on_earth
        if not planes or not len(layer.shapes):
            continue
        points, owners = shapely.get_coordinates(layer.shapes, return_index=True)
        nearest, placed = np.full(len(points), np.inf), np.zeros_like(points)
        site = np.full(len(layer.shapes), -1)
        for k, plane in planes:
            on_plane = georef.to_pixels(plane, points, layer.crs)
            metres = np.hypot(*on_plane.T) * georef.pixel_sizes(plane, np.zeros((1, 2))).min()
            nearer = metres < np.minimum(nearest, 2 * layout.REACH)
            nearest[nearer], placed[nearer], site[owners[nearer]] = metres[nearer], on_plane[nearer], k
        site[owners[np.isinf(nearest)]] = -1
        rows = np.flatnonzero(site >= 0)
        simple, needed = _simplified(shapely.set_coordinates(layer.shapes.copy(), placed)[rows])
        ids = layer.fields.get("id", np.full(len(layer.shapes), None))[rows].tolist()
        paths = [
            [int(site[row]), number, path]
            for row, number, shape in zip(rows, ids, simple, strict=True)
            for path in _paths(shape)
        ]
        if paths:
            packed.append({"name": layer.name, "paths": paths})
            tolerance = max(tolerance, needed)
    return packed, tolerance


def _polygonal(shape: shapely.Geometry) -> shapely.Geometry:
    parts = shapely.get_parts(shapely.get_parts(shape))
    return shapely.MultiPolygon([part for part in parts if isinstance(part, shapely.Polygon)])


def _names(named: list[tuple[str, shapely.Geometry]]) -> list[list[Any]]:
    """Of the largest shapes: the name, where to write it, and how large the shape is."""
    shown = sorted((pair for pair in named if not pair[1].is_empty), key=lambda pair: -pair[1].length)[:20]
    return [
        [
            name,
            *shapely.get_coordinates(shape.point_on_surface())[0].round().tolist(),
            round(shape.length / 4),
        ]
        for name, shape in shown
    ]


def _simplified(shapes: Any) -> tuple[np.ndarray, float]:
    """Shapes of at most `MAX_POINTS` in all, and the tolerance that it took. What is smaller goes."""
    tolerance = FINE
    simple = shapely.simplify(np.array(shapes, object), tolerance)
    while shapely.get_num_coordinates(simple).sum() > MAX_POINTS:
        tolerance *= 2
        parts, owners = shapely.get_parts(shapely.simplify(simple, tolerance, False), return_index=True)
        large = shapely.length(parts) > 4 * tolerance
        simple = np.full(len(simple), shapely.GeometryCollection())
        if large.any():
            shapely.geometrycollections(parts[large], owners[large], out=simple)
    return simple, tolerance


def _paths(shape: shapely.Geometry) -> list[list[float]]:
    if isinstance(shape, shapely.Polygon):
        return [path for ring in shapely.get_rings(shape) for path in _paths(ring)]
    if hasattr(shape, "geoms"):
        return [path for part in shape.geoms for path in _paths(part)]
    return [] if shape.is_empty else [shapely.get_coordinates(shape).round(1).ravel().tolist()]
