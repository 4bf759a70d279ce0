from dataclasses import astuple

import numpy as np
import pytest

from skysift.errors import SkysiftError
from skysift.evaluation.gating import Share, TimedTile, deciles, found, kept, precision_recall, trade_off
from tests.boxes import dataset, detections, labelled, squares


@pytest.mark.parametrize("by", ["iou", "centre"])
def test_a_detection_finds_one_object_of_its_class(by):
    image = labelled(squares(50, 53, 150, 250))
    assert found(image, detections(squares(52, 150), labels=[0, 1]), by).tolist() == [
        False,
        True,
        False,
        False,
    ]
    assert found(image, detections(squares(52, 52)), by).tolist() == [True, True, False, False]
    assert not found(image, detections([]), by).any()
    assert found(labelled([]), detections(squares(52)), by).shape == (0,)


def test_centres_match_turned_boxes_to_upright_labels():
    image = labelled(squares(100, 300, side=60))
    run = detections([(105, 50, 70, 15, 0.8), (331, 50, 60, 60, 0), (900, 50, 9, 9, 0)], labels=[0, 0, 1])
    assert not found(image, run).any()
    assert found(image, run, "centre").tolist() == [True, False]
    assert precision_recall(dataset(image, classes=("car",)), [run], "centre") == (Share(1, 2), Share(1, 2))
    with pytest.raises(SkysiftError, match="iou or centre"):
        found(image, run, "size")


def test_kept_counts_only_what_the_ungated_run_finds():
    xs, labels = np.array([50, 100, 150, 600, 900, 1200, 1500]), np.array([0, 0, 0, 1, 1, 1, 1])
    truth = dataset(labelled(squares(*xs), labels, difficult=xs == 1500))
    everything = detections(squares(*xs), labels=labels)
    result = kept(truth, [everything[xs != 1200]], [everything[(xs != 900) & (xs != 1500)]])
    assert result.pooled == Share(4, 5)
    assert result.classes == {"car": Share(3, 3), "ship": Share(1, 2)}
    assert result.as_json()["lone"] == {"share": 0.5, "count": 1, "total": 2}


@pytest.mark.parametrize(("gap", "cars_sought", "lone"), [(127, True, 0), (129, True, 2), (10, False, 1)])
def test_lone_objects_have_no_sought_neighbour(gap, cars_sought, lone):
    boxes = squares(50, 70 + gap)
    truth = dataset(labelled(boxes, [1, 0]), labelled(squares(60), 1, name="b"))
    run = [detections(boxes, labels=[1, 0])[[True, cars_sought]]]
    assert kept(truth, run, run).lone == Share(lone, lone)


def test_confident_detections_stand_in_for_labels():
    run = detections(squares(50, 150, 250), [0.9, 0.6, 0.3])
    assert kept(None, [run], [run[:1]]).pooled == Share(1, 2)
    assert kept(None, [run[2:]], []).pooled.value is None


def test_trade_off_rows():
    truth = dataset(labelled(squares(20, 90, 210)))
    tiles = [
        TimedTile((x, 0, x + 100, 100), gate, detections(squares(*seen), confidence), 0.1, 0.2)
        for x, gate, seen, confidence in [
            (0, 0.9, (20, 90), 0.8),
            (80, 0.7, (90,), 0.7),
            (160, 0.3, (210,), 0.6),
            (240, 0.1, (300,), 0.9),
        ]
    ]
    rows = trade_off(truth, tiles, [0.3, 0, 0.1], "voc12")
    assert astuple(rows[0]) == pytest.approx((0, 0, None, 1, 0.75, 4 / 1.2))
    assert astuple(rows[1]) == pytest.approx((0.1, 0.25, 1, 1, 1, 4 / 1.0))
    assert astuple(rows[2]) == pytest.approx((0.3, 0.5, 0.5, 0.75, 2 / 3, 4 / 0.8))
    assert [row.skipped for row in trade_off(truth, tiles, deciles(tiles))] == [0, 0.25, 0.5, 0.75]
