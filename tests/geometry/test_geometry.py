import math

import numpy as np
import pytest
import shapely
import shapely.affinity
import torch
from hypothesis import given
from hypothesis import strategies as st

from skysift import geometry as g

rad = math.radians
backends = pytest.mark.parametrize("xp", [np.asarray, torch.as_tensor], ids=["numpy", "torch"])
seeds = st.integers(0, 2**31)


def random_boxes(seed, count, extent=150, side=60):
    rng = np.random.default_rng(seed)
    return rng.uniform([0, 0, 1, 1, -7], [extent, extent, side, side, 7], (count, 5))


def polygons(boxes):
    """Built without skysift, so that a wrong corner convention cannot cancel out."""
    return np.array(
        [
            shapely.affinity.rotate(
                shapely.box(x - w / 2, y - h / 2, x + w / 2, y + h / 2), a, use_radians=True
            )
            for x, y, w, h, a in boxes
        ]
    )


def shapely_iou(a, b):
    p, q = polygons(a)[:, None], polygons(b)[None]
    shared = shapely.area(shapely.intersection(p, q, grid_size=1e-9))
    return shared / (shapely.area(p) + shapely.area(q) - shared)


@backends
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_iou_matches_shapely(xp, dtype):
    a, b = random_boxes(0, 80).astype(dtype), random_boxes(1, 70).astype(dtype)
    expected = shapely_iou(a.astype(float), b.astype(float))
    assert (expected > 0).mean() > 0.1
    np.testing.assert_allclose(g.iou(xp(a), xp(b)), expected, atol=2e-5)


@backends
def test_iou_of_boxes_that_share_edges(xp):
    rng = np.random.default_rng(2)
    boxes = np.c_[
        rng.integers(0, 6, (60, 2)), 2 * rng.integers(1, 4, (60, 2)), rng.integers(0, 4, 60) * math.pi / 2
    ]
    np.testing.assert_allclose(
        g.iou(*[xp(boxes.astype(np.float32))] * 2), shapely_iou(boxes, boxes), atol=2e-5
    )


@backends
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ((0, 0, 180.6422271729, 136.3633728027, 0.9559648633),) * 2 + (1,),
        (
            (296.66201782, 458.73883057, 23.5157299, 47.67700195, rad(-0.08795166)),
            (296.66201, 458.73882, 23.51573, 47.67702, rad(-0.087951)),
            0.999999,
        ),
        ((100, 100, 100, 20, rad(89)), (100, 100, 20, 100, rad(-1)), 1),
        ((135.07, 406.72, 7.9445e-7, 1971.1, 1.7708), (151.008, 436.2173, 302.0159, 313.7347, 3.1184), 0),
        ((160, 153, 230, 23, rad(37)), (190, 127, 80, 21, rad(46)), 0),
        ((160, 153, 230, 23, rad(-37)), (190, 127, 80, 21, rad(-46)), 0.265493),
        ((50, 50, 100, 10, rad(45)), (50, 50, 100, 10, rad(-45)), 0.052632),
        ((50, 50, 10, 10, 0), (50, 50, 80, 80, 0), 0.015625),
        ((0, 0, 20, 20, 0), (8, 0, 20, 20, 0), 0.428571),
        ((5, 5, 0, 0, 0), (5, 5, 0, 0, 0), 0),
    ],
)
def test_iou_field_cases(xp, dtype, a, b, expected):
    a, b = xp(np.array([a], dtype)), xp(np.array([b], dtype))
    for value in (g.iou(a, b), g.iou(b, a)):
        assert float(value[0, 0]) == pytest.approx(expected, abs=1e-6 if expected == 0 else 3e-6)


def test_iou_takes_lists_and_empty_arrays():
    assert g.iou([[0, 0, 2, 2, 0]], [[1, 0, 2, 2, 0]])[0, 0] == pytest.approx(1 / 3)
    assert g.iou(np.zeros((0, 5)), random_boxes(0, 3)).shape == (0, 3)


def test_iou_gradients_are_right_and_finite():
    a = torch.tensor(random_boxes(3, 20, extent=20), requires_grad=True)
    assert torch.autograd.gradcheck(g.paired_iou, (a, torch.tensor(random_boxes(4, 20, extent=20))))
    odd = torch.tensor([[5, 5, 1000, 0.01, 0], [5, 5, 0, 0, 0], [5, 5, 8, 4, 0.3]], requires_grad=True)
    g.paired_iou(odd, odd.detach()).sum().backward()
    assert odd.grad.isfinite().all()


@backends
@given(seed=seeds)
def test_overlapping_pairs_match_brute_force(xp, seed):
    rng = np.random.default_rng(seed)
    a, b = (
        g.hulls(random_boxes(seed, 40, side=20)).round(),
        g.hulls(random_boxes(seed + 1, 30, side=90)).round(),
    )
    ga, gb = rng.integers(0, 3, 40), rng.integers(0, 3, 30)
    meet = (a[:, None, :2] <= b[:, 2:]).all(-1) & (b[:, :2] <= a[:, None, 2:]).all(-1) & (ga[:, None] == gb)
    i, j = g.overlapping_pairs(xp(a), xp(b), xp(ga), xp(gb))
    assert sorted(zip(i.tolist(), j.tolist(), strict=True)) == [tuple(p) for p in np.argwhere(meet).tolist()]


@backends
@pytest.mark.parametrize(("extent", "threshold"), [(100, 0.1), (900, 0.1), (300, 0.5), (3000, 0.0)])
def test_nms_matches_the_plain_greedy_loop(xp, extent, threshold):
    rng = np.random.default_rng(5)
    boxes, scores, groups = random_boxes(6, 1500, extent), rng.random(1500).round(2), rng.integers(0, 2, 1500)
    clash = (g.iou(boxes, boxes) > threshold) & (groups[:, None] == groups)
    expected = []
    for i in np.argsort(-scores, kind="stable"):
        if not clash[expected, i].any():
            expected.append(i)
    assert g.nms(xp(boxes), xp(scores), threshold, xp(groups)).tolist() == expected


def test_nms_keeps_crossed_and_nested_boxes():
    crossed = np.array([[50, 50, 100, 10, rad(45)], [50, 50, 100, 10, rad(-45)]])
    nested = np.array([[50, 50, 10, 10, 0], [50, 50, 80, 80, 0]])
    for boxes in (crossed, nested):
        assert g.nms(boxes, np.array([0.8, 0.9]), 0.1).tolist() == [1, 0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_boxes_are_still_suppressed(dtype):
    boxes = torch.tensor([[900, 900, 400, 300, 0.5], [904, 900, 400, 300, 0.5]], dtype=dtype)
    assert g.iou(boxes, boxes).dtype == torch.float32
    assert g.nms(boxes, torch.tensor([0.9, 0.8], dtype=dtype), 0.1).tolist() == [0]


def test_nms_of_a_huge_pile_of_copies():
    boxes = np.r_[random_boxes(7, 5000, extent=1e6), np.tile([-99, -99, 9, 9, 0], (65_000, 1))]
    assert len(g.nms(boxes, -np.arange(70_000.0), 0.5)) == 5001


def test_normalize_field_case():
    box = np.array([[50, 50, 15, 45, rad(245)]])
    np.testing.assert_allclose(g.normalize(box), [[50, 50, 45, 15, rad(-25)]])
    assert shapely.hausdorff_distance(shapely.polygons(g.to_corners(g.normalize(box))), polygons(box)) < 1e-9


@backends
@given(seed=seeds)
def test_corners_round_trip(xp, seed):
    boxes = random_boxes(seed, 20)
    np.testing.assert_allclose(g.from_corners(g.to_corners(xp(boxes))), g.normalize(boxes), atol=1e-8)
    np.testing.assert_allclose(g.hulls(xp(boxes)), shapely.bounds(polygons(boxes)), atol=1e-8)


@given(seed=seeds)
def test_from_corners_is_the_smallest_rectangle(seed):
    points = np.random.default_rng(seed).uniform(0, 100, (20, 4, 2))
    boxes = g.from_corners(points)
    expected = shapely.area(shapely.oriented_envelope(shapely.multipoints(points)))
    np.testing.assert_allclose(boxes[:, 2] * boxes[:, 3], expected, rtol=1e-6)
    assert g.contains((boxes + np.array([0, 0, 1e-6, 1e-6, 0]))[:, None], points).all()


@backends
def test_crop_encloses_the_visible_part_and_keeps_the_angle(xp):
    boxes = np.r_[[[5, 3, 80, 20, rad(20)], [40, 30, 500, 400, 1]], random_boxes(8, 200) - [30, 30, 0, 0, 0]]
    cropped = np.asarray(g.crop(xp(boxes), 80, 60))
    np.testing.assert_array_equal(cropped[:, 4], boxes[:, 4])
    for visible, (x, y, w, h, a) in zip(polygons(boxes) & shapely.box(0, 0, 80, 60), cropped, strict=True):
        if visible.is_empty:
            assert w == h == 0
        else:
            upright = shapely.affinity.rotate(visible, -a, origin=(x, y), use_radians=True)
            np.testing.assert_allclose(
                upright.bounds, [x - w / 2, y - h / 2, x + w / 2, y + h / 2], atol=1e-6
            )
