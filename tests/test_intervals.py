import numpy as np
import pytest

from benchmarks.intervals import mean_ap
from skysift.datasets.labels import Dataset, labelled
from skysift.detections import Detections
from skysift.evaluation.scoring import score
from skysift.geo.scene import Scene
from skysift.geometry import to_corners


def test_the_interval_is_the_binomial_one_where_ap_is_recall():
    """Each of 100 scenes has two tiles with one object, and 55 scenes are found."""
    box, names = np.array([[50.0, 50, 20, 10, 0]]), [f"P{k}_{tile}" for k in range(100) for tile in "ab"]
    dataset = Dataset(None, tuple(labelled(name, None, to_corners(box), ["car"]) for name in names), ("car",))
    found = [
        Detections(box, np.ones(1), np.zeros(1, int), ("car",), Scene(name, 99, 99)) for name in names[:110]
    ]
    estimate = mean_ap(dataset, found)
    assert estimate.value == pytest.approx(score(dataset, found).map)
    # Recall lies from 0.45 to 0.65, which reaches five to seven of VOC07's eleven levels.
    assert f"{estimate}" == "54.5 (45.5 to 63.6)"
    assert f"{estimate - estimate:+}" == "+0.0 (+0.0 to +0.0)"
