"""Bootstrap intervals for VOC07 mAP. Whole scenes are drawn, since a scene's tiles are alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skysift.datasets.labels import Dataset
from skysift.detections import Detections
from skysift.evaluation.matching import compare, verdicts
from skysift.evaluation.scoring import Curve, average_precision, voc_choices

DRAWS = 1000


class Estimate(NamedTuple):
    """The draws depend on the dataset alone, so that two estimates on it can be subtracted pair by pair."""

    value: float
    draws: np.ndarray

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.draws - other.draws)

    def __format__(self, sign: str) -> str:
        """In points, with the 95% interval."""
        value, low, high = 100 * np.r_[self.value, np.nanquantile(self.draws, [0.025, 0.975])]
        return f"{value:{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})"


def mean_ap(dataset: Dataset, found: Sequence[Detections], classes: Sequence[str] = ()) -> Estimate:
    """Over `classes`, or all that are labelled. A DOTA tile's scene is the start of its name."""
    comparison = compare(dataset, found)
    truth, boxes = comparison.truth, comparison.found
    right, wrong = verdicts(comparison, voc_choices(comparison, upright=False))
    names, scenes = np.unique([name.split("_")[0] for name in truth.images], return_inverse=True)
    drawn = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), DRAWS)
    weights = np.r_[np.ones((1, len(names)), int), drawn][:, scenes]
    aps = []
    for label in map(truth.classes.index, classes or dataset.classes):
        rows = (boxes.labels == label) & (right | wrong)
        objects = weights[:, truth.owners[(truth.labels == label) & ~comparison.difficult]].sum(1)
        aps.append(
            [_ap(right[rows], w[boxes.owners[rows]], n) for w, n in zip(weights, objects, strict=True)]
        )
    means = np.nanmean(aps, 0)
    return Estimate(float(means[0]), means[1:])


def _ap(right: np.ndarray, repeats: np.ndarray, objects: int) -> float:
    if not objects:
        return np.nan
    hits = np.cumsum(np.repeat(right, repeats))
    curve = Curve(np.zeros(0), hits / np.arange(1, len(hits) + 1), hits / objects, objects, 0, 0)
    return average_precision(curve, "voc07")
