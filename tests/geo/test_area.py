import numpy as np
import shapely

from skysift.geo.area import Area

RING = shapely.box(0, 0, 256, 256).difference(shapely.box(64, 64, 192, 192))


def test_cells_match_areas_of_intersection():
    rng = np.random.default_rng(0)
    polygons = [RING, *(shapely.Polygon(rng.uniform(0, 700, (3, 2))) for _ in range(2))]
    cells = Area("abc", polygons).cells(0, 0, 600, 500, 64)
    union = shapely.union_all(polygons).intersection(shapely.box(0, 0, 600, 500))
    expected = [
        [union.intersection(shapely.box(x, y, x + 64, y + 64)).area > 0 for x in range(0, 600, 64)]
        for y in range(0, 500, 64)
    ]
    assert cells.tolist() == expected and 0 < cells.mean() < 1
    assert not Area("a", [RING]).cells(1000, 0, 1100, 50, 64).any()


def test_counts_with_holes_overlaps_and_shared_names():
    boxes = [shapely.box(0, 0, 40, 40), shapely.box(10, 10, 50, 50), shapely.box(900, 900, 910, 910)]
    area = Area(["ring", "yard", "yard", "far"], [RING, *boxes])
    points, labels = np.array([[20, 20], [45, 45], [128, 128], [250, 250]]), np.array([0, 1, 0, 1])
    assert area.contains(points).tolist() == [True, True, False, True]
    counts = area.counts(points, labels, ["car", "ship"])
    assert counts == {"ring": {"ship": 2, "car": 1}, "yard": {"car": 1, "ship": 1}, "far": {}}
    assert area.counts(points[:0], labels[:0], ["car"]) == {"ring": {}, "yard": {}, "far": {}}
    assert area.contains(points[:0]).shape == (0,)


def test_a_bow_tie_scaled():
    area = Area(["a"], [shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])]).scaled(2, 10)
    assert area.contains(np.array([[2, 50], [18, 50], [10, 10]])).tolist() == [True, True, False]
