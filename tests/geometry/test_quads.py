import numpy as np
import pytest
import shapely

from skysift.geometry import nms, quads, to_corners


@pytest.mark.parametrize("grid", [False, True], ids=["anywhere", "on a grid, sharing edges"])
def test_shared_area_equals_shapely(grid):
    corners = np.random.default_rng(0).uniform(0, 6, (2, 9000, 4, 2)) + 30_000
    corners = corners.round() if grid else corners
    a, b = corners[:, shapely.is_valid(shapely.polygons(corners)).all(0)]
    wanted = shapely.area(shapely.intersection(shapely.polygons(a), shapely.polygons(b)))
    assert quads.shared_area(a, b) == pytest.approx(wanted, abs=1e-8)
    assert quads.shared_area(a, a) == pytest.approx(shapely.area(shapely.polygons(a)), abs=1e-8)
    assert quads.area(a) == pytest.approx(shapely.area(shapely.polygons(a)), abs=1e-8)


@pytest.mark.parametrize("threshold", [0.01, 0.1, 0.5])
def test_survivors_among_rectangles_are_those_of_nms(threshold):
    random = np.random.default_rng(1)
    boxes, groups = random.uniform(1, [300, 300, 60, 30, 4], (600, 5)), random.integers(0, 2, 600)
    wanted = nms(boxes, -np.arange(600), threshold, groups)
    assert np.flatnonzero(quads.survivors(to_corners(boxes), groups, threshold)).tolist() == wanted.tolist()
