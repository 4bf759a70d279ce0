"""How often a detector reports an object on empty ground: measuring that, and what to expect of it."""

from collections.abc import Iterable
from statistics import NormalDist

import numpy as np

from skysift.detections import Detections
from skysift.runtime.bundle import Thresholds

UNMEASURED = 0.5
"""The rate of a model that records none. It errs low, which can cost time but never objects."""
UNFAMILIAR = 2
"""Users' ground gives this many times the false alarms of ground like that which a model was trained on."""
STUBBORN = 1 / 8
"""The share of false alarms that no score rules out: on ground that a model never saw, some are confident."""


def expected_rate(scores: np.ndarray, limits: Thresholds) -> np.ndarray:
    """False alarms per megapixel that reach each of `scores`."""
    rate = UNMEASURED if limits.false_alarms is None else limits.false_alarms
    # A function has no default score: it reports what it trusts.
    return rate * np.maximum(_relative(scores, limits.min_score or scores.min()), STUBBORN)


def measure_rate(empty: Iterable[Detections], min_score: float) -> float | None:
    """The false alarms to expect per megapixel at `min_score`, from scans of held-out empty images, if any.

    A few images hold too few at that score to count, so the scans must reach down to weaker boxes. Their
    number is taken at half of it, and scaled. The result errs high, by the chance in so small a count.
    """
    lower, boxes, pixels = min_score / 2, 0, 0
    for found in empty:
        boxes += int((found.scores >= lower).sum())
        pixels += found.scene.width * found.scene.height
    if not pixels:
        return None
    most = poisson_bound(np.array(boxes + 1), 0.05)
    return round(float(UNFAMILIAR * most / _relative(np.array(lower), min_score) / (pixels / 1e6)), 3)


def poisson_bound(counts: np.ndarray, confidence: float) -> np.ndarray:
    """What the mean behind each count exceeds, with this confidence (Wilson and Hilferty's approximation)."""
    z = NormalDist().inv_cdf(confidence)
    return counts * np.maximum(1 - 1 / (9 * counts) - z / (3 * np.sqrt(counts)), 0) ** 3


def _relative(scores: np.ndarray, reference: float) -> np.ndarray:
    """How many false alarms reach each score, for each that reaches `reference`.

    They thin out with the square of the odds of a score, on a scale that puts `reference` at 0.5. That fits
    the shipped model from 0.05 to 0.6, and holds for a model whose scores are all smaller by some factor.
    """
    return np.maximum(2 * reference / np.maximum(scores, 1e-6) - 1, 0) ** 2
