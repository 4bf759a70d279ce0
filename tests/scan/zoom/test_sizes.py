import numpy as np
import pytest

from skysift.scan.zoom.sizes import density
from tests.scan.paint import PaintEngine, paint
from tests.scan.zoom.sized import boxes_at, scan, size, sized_model


class Confused(PaintEngine):
    """Takes everything for green, and a little for red."""

    def head(self, maps, min_score):
        boxes, scores, _, owners = super().head(maps, min_score)
        opinions = np.repeat(np.float32([0.2, 0.8]), len(scores)), np.repeat([0, 1], len(scores))
        return [np.tile(boxes, (2, 1)), *opinions, np.tile(owners, 2)]


@pytest.mark.parametrize("classes", [None, ["red"], ["green"]])
def test_size_decides_between_two_classes_on_one_object(classes):
    model = sized_model(Confused(), green=size(10, 80, limits=(1, 50)))
    image = paint(400, 300, np.r_[boxes_at([(10, 10)], 4, 0.125), boxes_at([(30, 20)], 10, 0.125)])
    found = scan(image, 0.125, model, classes=classes)
    lengths = dict(zip(found.names, found.boxes[:, 2] * 0.125, strict=True))
    expected = {name: {"red": 4, "green": 10}[name] for name in classes or ("red", "green")}
    assert len(found) == len(expected) and lengths == pytest.approx(expected, rel=0.1)


def test_boxes_of_a_size_that_their_class_never_has_are_left_out_and_counted():
    boxes = np.concatenate(
        [boxes_at([(8 + 15 * k, 15)], length, 0.125) for k, length in enumerate((1, 4, 14))]
    )
    found = scan(paint(480, 240, boxes), 0.125, sized_model(PaintEngine()))
    assert len(found) == 1 and found.report.dropped == 2


def test_an_object_cut_by_the_edge_is_not_too_short():
    assert len(scan(paint(200, 200, [(100, 2, 10, 6, 0)]), 0.125, sized_model(PaintEngine()))) == 1


def test_the_density_of_sizes_sums_to_one_and_keeps_its_percentiles():
    logs = np.linspace(-4, 8, 4001)
    shares = np.cumsum(density(np.exp(logs), np.array([2.0, 8.0, 32.0]))) * (logs[1] - logs[0])
    assert np.interp(np.log([2, 8, 32, 2000]), logs, shares) == pytest.approx([0.05, 0.5, 0.95, 1], abs=0.01)


class Sure(Confused):
    """Takes everything for red, and a little for green."""

    def head(self, maps, min_score):
        boxes, scores, labels, owners = super().head(maps, min_score)
        return [boxes, scores, 1 - labels, owners]


def test_a_wrong_resolution_does_not_hand_a_sure_object_to_a_larger_class():
    model = sized_model(Sure(), green=size(8, 64))
    assert scan(paint(400, 300, boxes_at([(20, 20)], 8, 0.125)), 0.125, model).counts() == {"red": 1}
