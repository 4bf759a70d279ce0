import numpy as np
import pytest

from skysift.objects.tracking.likeness import COLOURS
from skysift.objects.tracking.tracklets import Sightings, Tracker


def at_the_edge(time, sides, label):
    box = np.array([[300, 200, *sides, 0]], float)
    return Sightings(0, time, box, np.zeros(1), np.zeros((1, COLOURS)), np.array([label]), np.ones(1))


@pytest.mark.parametrize(
    ("sides", "label", "same"), [((30, 12), 0, True), ((150, 120), 1, True), ((30, 12), 1, False)]
)
def test_a_far_smaller_box_of_another_class_is_another_object(sides, label, same):
    tracker = Tracker(2)
    first, second = tracker.add(at_the_edge(0, (200, 150), 0)), tracker.add(at_the_edge(0.2, sides, label))
    assert (first == second).tolist() == [same]
