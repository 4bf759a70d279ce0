"""From outlines of any shape to quadrilaterals."""

from collections.abc import Sequence

import numpy as np
import shapely


def quadrilaterals(polygons: np.ndarray) -> np.ndarray:
    """(N, 4, 2) corners, clockwise on screen: a quadrilateral's own, else the smallest rectangle's."""
    plain = shapely.get_type_id(polygons) == shapely.GeometryType.POLYGON
    plain &= (shapely.get_num_coordinates(polygons) == 5) & shapely.is_valid(polygons)
    shapes = polygons.copy()
    with np.errstate(all="ignore"):  # GEOS divides by zero on upright edges.
        shapes[~plain] = shapely.oriented_envelope(polygons[~plain])
    # An outline without area leaves a line or a point, whose last point is repeated.
    counts = shapely.get_num_coordinates(shapes)[:, None]
    corners = shapely.get_coordinates(shapes)[
        counts.cumsum(0) - counts + np.minimum(np.arange(4), counts - 1)
    ]
    (ax, ay), (bx, by) = (corners[:, 2] - corners[:, 0]).T, (corners[:, 3] - corners[:, 1]).T
    return np.where((ax * by < ay * bx)[:, None, None], corners[:, [0, 3, 2, 1]], corners)


def enclosing(outlines: Sequence[np.ndarray]) -> np.ndarray:
    """The `quadrilaterals` of outlines that are each three or more (P, 2) points."""
    if not outlines:
        return np.zeros((0, 4, 2))
    owners = np.repeat(np.arange(len(outlines)), list(map(len, outlines)))
    return quadrilaterals(shapely.polygons(shapely.linearrings(np.concatenate(outlines), indices=owners)))


def filled(rings: tuple[np.ndarray, ...]) -> shapely.Geometry:
    """The ground that the rings of `LabelledImage.area` enclose."""
    ground = shapely.Polygon()
    for ring in rings:
        ground = ground.symmetric_difference(shapely.make_valid(shapely.Polygon(ring)))
    return ground
