from dataclasses import replace

import numpy as np
import pytest

from skysift.evaluation.scoring import score
from tests.boxes import dataset, detections, labelled, squares


def facing(degrees):
    boxes = np.array(squares(*range(50, 50 + 100 * len(degrees), 100)), float)
    boxes[:, 4] = np.radians(degrees)
    return boxes


@pytest.mark.parametrize("metric", ["voc07", "coco"])
def test_the_error_goes_the_shorter_way_round_over_matched_objects(metric):
    truth = labelled(
        facing([0] * 6), difficult=[0, 0, 0, 1, 0, 0], headings=np.radians([355, 0, 90, 0, np.nan, 0])
    )
    found = replace(detections(facing([5, 180, 71, 90, 90]), np.linspace(0.5, 0.9, 5)), headed=True)
    wanted = {"objects": 3, "median": 19, "mean": (10 + 180 + 19) / 3, "within_20": 2 / 3}
    assert score(dataset(truth), [found], metric).as_json()["heading"] == pytest.approx(wanted)


def test_there_is_no_error_unless_both_sides_have_headings():
    found, plain = detections(facing([0])), labelled(facing([0]))
    assert "heading" not in score(dataset(replace(plain, headings=np.zeros(1))), [found]).as_json()
    scores = score(dataset(plain), [replace(found, headed=True)])
    assert scores.heading is None and "No heading error" in scores.notes[-1]
