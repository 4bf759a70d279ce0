"""Sharing out the ground that several images show, so that an estimate counts it once."""

from collections.abc import Iterator, Sequence

import numpy as np
import shapely

from skysift.geo.scene import Scene
from skysift.objects.ground.plane import Plane
from skysift.objects.merging.overlaps import overlapping

_SLIVER = 0.002
"""Images that share less than this of their ground only abut."""


def any_overlap(scenes: Sequence[Scene]) -> bool:
    """Photos count as overlapping when they lie near each other, since their tags may be far off."""
    for members, _, outlines in _clusters(scenes):
        if not all(scenes[k].transform for k in members):
            return True
        first, second = shapely.STRtree(outlines).query(outlines, "intersects")
        shared = shapely.area(shapely.intersection(outlines[first], outlines[second]))
        if (shared > _SLIVER * shapely.area(outlines[first]))[first != second].any():
            return True
    return False


def own_ground(scenes: Sequence[Scene]) -> list[shapely.Geometry | None]:
    """For each image, the part that stands for its ground, in its pixels; None for all of it.

    Ground goes to the image whose middle is nearest, or if that one lacks it, to the first that shows it.
    """
    owned: list[shapely.Geometry | None] = [None] * len(scenes)
    for members, plane, outlines in _clusters(scenes):
        middles = shapely.get_coordinates(shapely.centroid(outlines))
        distinct = np.sort(np.unique(middles.round(2), axis=0, return_index=True)[1])
        parts = np.full(len(members), shapely.Polygon())
        if len(distinct) > 1:
            around = shapely.box(*shapely.total_bounds(outlines))
            cells = shapely.voronoi_polygons(
                shapely.MultiPoint(middles[distinct]), extend_to=around, ordered=True
            )
            parts[distinct] = shapely.intersection(shapely.get_parts(cells), outlines[distinct])
        tree = shapely.STRtree(outlines)
        for row, k in enumerate(members):
            others = [other for other in tree.query(outlines[row]) if other != row]
            parts[row] = outlines[row].difference(shapely.union_all([shapely.Polygon(), *parts[others]]))
            owned[k] = _in_pixels(parts[row], scenes[k], plane)
    return owned


def _clusters(scenes: Sequence[Scene]) -> Iterator[tuple[list[int], Plane, np.ndarray]]:
    for members in overlapping(scenes):
        plane = Plane(scenes[members[0]])
        outlines = {k: outline for k in members if (outline := plane.outline(scenes[k])).area}
        if len(outlines) > 1:
            yield list(outlines), plane, np.array(list(outlines.values()))


def _in_pixels(ground: shapely.Geometry, scene: Scene, plane: Plane) -> shapely.Geometry:
    """Without the hairlines that subtracting leaves."""
    pixels = shapely.make_valid(shapely.transform(ground, lambda points: plane.pixels(scene, points)))
    solid = pixels.buffer(-0.5, join_style="mitre").buffer(0.5, join_style="mitre")
    return solid.simplify(0.1) & shapely.box(0, 0, scene.width, scene.height)
