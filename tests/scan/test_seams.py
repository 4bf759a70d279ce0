import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import skysift
from skysift.geometry import iou
from skysift.runtime.candidates import Candidates
from skysift.runtime.model import Model
from skysift.scan import stitch as stitching
from skysift.scan.inference import WindowResult
from skysift.scan.windows import Window, blocks, coverage, tiles
from tests.scan.paint import PaintEngine, paint, paint_model

gates = pytest.mark.parametrize("gate", ["scout", "oan", "off"])


def assert_finds_exactly(boxes, width, height, gate, least=0.9):
    found = skysift.detect(paint(width, height, boxes), model=paint_model(), gate=gate)
    assert len(found) == len(boxes)
    assert iou(np.array(boxes, float), found.boxes).max(1).min() > least


def stitch(results, extent, redetect):
    return stitching.stitch(results, extent, redetect, (1536, 1536))


def seen(window, box, score):
    return WindowResult(Window(*window), Candidates(np.array([box], float), np.array([score]), np.array([0])))


def test_a_piece_that_outscores_its_whole_gives_way():
    results = [
        seen((0, 0, 1024, 1024), (1007, 500, 34, 20, 0), 0.95),
        seen((824, 0, 1848, 1024), (1040, 500, 100, 20, 0), 0.6),
    ]
    found = stitch(
        results, Window(0, 0, 1848, 1024), lambda _: pytest.fail("no further window is needed")
    ).found
    assert found.boxes.tolist() == [[1040, 500, 100, 20, 0]]


def test_a_piece_that_a_window_around_it_does_not_confirm_is_dropped():
    asked = []
    results = [seen((0, 0, 512, 512), (500, 200, 24, 10, 0), 0.9)]
    assert (
        len(stitch(results, Window(0, 0, 2000, 2000), lambda requests: asked.extend(requests) or []).found)
        == 0
    )
    assert asked == [(Window(416, 128, 576, 288), 1)]


def test_a_piece_too_large_to_confirm_is_kept():
    results = [seen((0, 0, 1024, 1024), (574, 500, 900, 40, 0), 0.9)]
    assert len(stitch(results, Window(0, 0, 4000, 4000), lambda _: []).found) == 1


@gates
@pytest.mark.parametrize(
    "box",
    [
        (1040, 500, 100, 20, 0),
        (920, 500, 600, 40, 0.1),
        (2048, 2048, 700, 300, 0.8),
        (2400, 1500, 4300, 90, 0.3),
    ],
)
def test_an_object_across_seams_gives_one_whole_box(gate, box):
    assert_finds_exactly([box], 4800, 3000, gate)


@gates
def test_an_object_in_the_last_corner(gate):
    assert_finds_exactly([(1015, 1020, 20, 10, 0)], 1025, 1025, gate)


@gates
@pytest.mark.parametrize(("width", "height"), [(10, 10), (1, 1), (1, 50_000), (50_000, 1)])
def test_tiny_and_thin_images(gate, width, height):
    assert len(skysift.detect(np.zeros((height, width, 3), np.uint8), model=paint_model(), gate=gate)) == 0


@gates
def test_there_is_no_cap_per_window(gate):
    boxes = [(10 + 20 * i, 10 + 20 * j, 12, 6, 0) for i in range(50) for j in range(50)]
    assert_finds_exactly(boxes, 1200, 1024, gate)


@gates
@settings(max_examples=4)
@given(seed=st.integers(0, 2**31))
def test_results_do_not_depend_on_where_the_grid_falls(gate, seed):
    rng = np.random.default_rng(seed)
    centres = np.mgrid[300:2700:340, 300:2700:340].reshape(2, -1).T + rng.uniform(-120, 120, 2)
    boxes = np.c_[centres, rng.uniform([40, 20, 0], [300, 100, 3.2], (len(centres), 3))]
    assert_finds_exactly(boxes, 3000, 3000, gate, least=0.85)


def test_the_baseline_has_the_papers_number_of_tiles():
    assert len(tiles(Window(0, 0, 29200, 27620))) == 1224


@given(width=st.integers(1, 9000), height=st.integers(1, 9000))
def test_tiles_and_blocks_cover_the_scene(width, height):
    scene = Window(0, 0, width, height)
    assert coverage(tiles(scene), scene).all() and all(t.grown(0, scene) == t for t in tiles(scene))
    assert coverage(blocks(scene), scene).all() and sum(block.area for block in blocks(scene)) == scene.area


def test_a_box_wholly_off_its_window_is_no_object():
    results = [seen((0, 0, 512, 512), (-3000, 200, 24, 10, 0), 0.9)]
    assert not len(stitch(results, Window(0, 0, 2000, 2000), lambda _: pytest.fail("nothing is cut")).found)


def test_a_weaker_rival_class_is_demoted_once_whichever_classes_are_sought():
    class Torn(PaintEngine):
        def head(self, maps, min_score):
            boxes = np.tile([50.0, 50, 30, 12, 0], (2, 1))
            return [boxes, np.float32([0.8, 0.6]), np.array([0, 1]), np.zeros(2, int)]

    model, image = Model(paint_model().manifest, Torn()), paint(128, 128, [])
    for classes in (None, "green"):
        found = skysift.detect(image, model=model, classes=classes, min_score=0.01)
        assert found.scores[found.names == "green"] == pytest.approx(
            [model.manifest.thresholds.min_score / 2]
        )


@pytest.mark.parametrize(("trims", "wanted"), [(False, [5, 50, 30, 12]), (True, [10, 50, 20, 12])])
def test_a_model_that_learnt_visible_parts_ends_its_boxes_at_the_edge(trims, wanted):
    class Overreaching(PaintEngine):
        def head(self, maps, min_score):
            boxes = np.array([[5.0, 50, 30, 12, 0], [70, 50, 30, 12, 1]])
            return [boxes, np.float32([0.8, 0.6]), np.zeros(2, int), np.zeros(2, int)]

    model = Model(paint_model().manifest.model_copy(update={"trims": trims}), Overreaching())
    found = skysift.detect(paint(128, 128, []), model=model)
    np.testing.assert_allclose(found.boxes, [[*wanted, 0], [70, 50, 30, 12, 1]], atol=1e-6)
