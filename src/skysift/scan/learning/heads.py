"""Logistic regression with a Gaussian prior: the chance that a site lies in a cell, given its features."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skysift.runtime.features import STEPS

RIDGE = 10
"""The prior precision of a feature's weight."""
MOST_STEPS, CLOSE = 15, 0.02
"""Newton's method ends after so many steps, or with one that gains less log-likelihood than this."""
GRID = 256
"""Weights are rounded to one part in this for rating. The sums are then exact, in any order."""
CHUNK = 4096


class Examples(NamedTuple):
    """A sample of scanned cells."""

    inputs: np.ndarray
    """(N, D) their features, and a one."""
    weights: np.ndarray
    """(N,) how many cells each stands for."""

    @classmethod
    def of(cls, codes: np.ndarray, weights: np.ndarray) -> Examples:
        return cls(np.c_[codes / STEPS, np.ones(len(codes))], weights)


def initial_prior(width: int, scored: bool) -> np.ndarray:
    """In the form of `Evidence.heads`: objects are rare, and follow any scores of the scout."""
    precision = np.diag([1, *[RIDGE] * (width - 1), 1 / 25])
    mean = np.r_[2 * scored, np.zeros(width - 1), -3 if scored else -8]
    return np.c_[precision, precision @ mean]


def mean_of(prior: np.ndarray) -> np.ndarray:
    return np.asarray(np.linalg.solve(prior[:, :-1], prior[:, -1]))


def fitted(
    examples: Examples, sites: np.ndarray, prior: np.ndarray, start: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The most likely weights given the (N,) `sites` in the cells, and what those add to `prior`."""
    (x, counts), precision, shift = examples, prior[:, :-1], prior[:, -1]
    weights = mean_of(prior) if start is None else start

    def cost(w: np.ndarray) -> float:
        logits = x @ w
        return float(counts @ np.logaddexp(0, logits) - sites @ logits + w @ (precision @ w / 2 - shift))

    now = cost(weights)
    for _ in range(MOST_STEPS):
        chance = _sigmoid(x @ weights)
        spread = counts * chance * (1 - chance)
        telling = spread > 1e-5 * spread.sum()
        scaled = x[telling] * np.sqrt(spread[telling])[:, None]
        curvature = scaled.T @ scaled
        slope = x.T @ (counts * chance - sites) + precision @ weights - shift
        step = np.linalg.solve(curvature + precision, slope)
        while (then := cost(weights - step)) > now + CLOSE:
            step /= 2
        weights, gain, now = weights - step, now - then, then
        if gain < CLOSE:
            break
    return weights, np.c_[curvature, (curvature + precision) @ weights - shift]


def chances(codes: np.ndarray, heads: Sequence[np.ndarray]) -> np.ndarray:
    """(N,) for cells with these (N, width) codes: the first head's, or the others' sum if that is more."""
    weights = np.rint(np.array(heads).T * GRID).astype(np.float32)
    result = np.empty(len(codes), np.float32)
    for start in range(0, len(codes), CHUNK):
        sums = codes[start : start + CHUNK].astype(np.float32) @ weights[:-1]
        each = _sigmoid((sums / STEPS + weights[-1]) / GRID)
        result[start : start + CHUNK] = np.maximum(each[:, 0], each[:, 1:].sum(1))
    return result


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-logits.clip(-30, 30))))
