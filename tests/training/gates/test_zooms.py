import numpy as np
import pytest

from skysift.runtime.model import Model
from skysift.training.data.chips import Chip
from skysift.training.gates.zooms import measure_zoom, merged
from tests.scan.paint import paint, paint_model
from tests.scan.zoom.sized import Myopic

MODEL = Model(paint_model().manifest, Myopic())


def measured(length, gsd, count=10):
    """The record of chips that each hold one red object of about `length` pixels."""
    chips = [
        Chip(str(k), 160, 160, box, np.zeros(1, int), np.zeros(1, bool), np.ones(2, bool), None, gsd)
        for k, own in enumerate(np.linspace(0.9, 1.1, count) * length)
        for box in [np.array([[80, 80, own, own / 2, 0.3]])]
    ]
    return measure_zoom(MODEL, chips, 0, lambda chip: paint(160, 160, chip.boxes))


def test_the_record_has_the_labels_sizes_and_the_detectors_range():
    record = measured(80, 0.05)
    assert record.unit == "metres" and list(record.classes) == ["red"]
    size = record.classes["red"]
    assert size.lengths == pytest.approx((3.6, 4, 4.4), rel=0.02) and size.usual == 80
    assert size.limits[0] < 3 and 5 < size.limits[1] < 20
    assert 8 < size.faint < 16
    assert 20 <= size.fair <= size.best < 32
    assert 128 < record.largest <= 200


def test_without_a_resolution_sizes_are_in_pixels():
    record = measured(20, None)
    assert record.unit == "pixels" and record.classes["red"].lengths[1] == 20


def test_a_class_with_few_labels_gets_no_record():
    assert measured(40, 0.1, count=5) is None


def test_measuring_again_keeps_what_was_credible_and_the_metres():
    short, long, unitless = measured(20, 0.2), measured(20, 1), measured(20, None)
    limits = merged(short, long).classes["red"].limits
    assert limits == (short.classes["red"].limits[0], long.classes["red"].limits[1])
    assert merged(short, unitless) == merged(short, None) == merged(unitless, short) == short
