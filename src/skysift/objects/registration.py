"""Finding the same ground in two pictures, whatever their rotation and scale."""

from typing import NamedTuple

import cv2
import numpy as np

MIN_MATCHES = 12
"""Unrelated pictures give up to about eight pairs that fit a homography by chance."""
_RATIO = 0.8
"""A match must be this much closer than the runner-up, which rules out one of a row of like cars."""


class Features(NamedTuple):
    points: np.ndarray
    """(N, 2) x and y, where (0, 0) is the picture's top-left corner."""
    descriptors: np.ndarray
    """(N, 128) uint8 RootSIFT: the square roots of SIFT's histograms, which match more surely."""


def features(grey: np.ndarray, most: int = 1000, mask: np.ndarray | None = None) -> Features:
    """The strongest SIFT features of an (H, W) uint8 picture, where the boolean `mask` allows."""
    sift = cv2.SIFT.create(most, 3, 0.02, 10, 1.6, cv2.CV_8U, True)
    keys, descriptors = sift.detectAndCompute(grey, None if mask is None else mask.astype(np.uint8))
    if not keys:
        return Features(np.zeros((0, 2), np.float32), np.zeros((0, 128), np.uint8))
    roots = np.sqrt(descriptors / np.maximum(descriptors.sum(1, keepdims=True), 1))
    return Features(np.asarray(cv2.KeyPoint.convert(keys)) + 0.5, (512 * roots).clip(0, 255).astype(np.uint8))


def candidates(a: Features, b: Features) -> tuple[np.ndarray, np.ndarray]:
    """Indices into `a` and `b` of the features that look like each other and like no other."""
    if min(len(a.points), len(b.points)) < 2:
        return np.zeros(0, int), np.zeros(0, int)
    # A matrix product would wake BLAS's threads, which then spin on the cores that the scan needs.
    distances, nearest = cv2.batchDistance(
        a.descriptors, b.descriptors, cv2.CV_32S, normType=cv2.NORM_L1, K=2
    )
    best, order = nearest[:, 0], np.argsort(distances[:, 0], kind="stable")
    rows = order[np.unique(best[order], return_index=True)[1]]
    rows = rows[distances[rows, 0] < _RATIO * distances[rows, 1]]
    # SIFT repeats a point for each of its main directions.
    rows = rows[np.unique(a.points[rows], axis=0, return_index=True)[1]]
    return rows, best[rows]


def match(a: Features, b: Features, tolerance: float = 3.0) -> tuple[np.ndarray, np.ndarray] | None:
    """(K, 2) points in `a` and in `b` that one homography relates to within `tolerance` pixels of `b`.

    None where the pictures share no ground. The same input always gives the same answer.
    """
    i, j = candidates(a, b)
    if len(i) < MIN_MATCHES:
        return None
    homography, fits = cv2.findHomography(
        a.points[i], b.points[j], cv2.USAC_DEFAULT, tolerance, maxIters=1000
    )
    if homography is None or fits.sum() < MIN_MATCHES:
        return None
    kept = fits.ravel() > 0
    return a.points[i[kept]].astype(np.float64), b.points[j[kept]].astype(np.float64)
