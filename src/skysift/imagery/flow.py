"""Registering a frame on a view that is nearly the same, by following corners with optical flow.

Pictures are small and grey, and coordinates are OpenCV's.
"""

from typing import NamedTuple

import cv2
import numpy as np

from skysift.geometry import to_corners
from skysift.geometry.homography import grid, normalised, project, within

WORKING_PIXELS = 480 * 270
"""Frames are registered at about this size."""
_FEWEST = 12
"""Fewer corners than this may agree by chance."""
_CORNERS = 50
"""How many are sought around the objects, and how many elsewhere."""
_WINDOW = 11
_TOLERANCE = 1.0
_STOP = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.03


class Fit(NamedTuple):
    homography: np.ndarray
    """From the frame to the reference."""
    inliers: int


def working_size(size: tuple[int, int], pixels: int = WORKING_PIXELS) -> tuple[int, int]:
    shrink = max(np.sqrt(size[0] * size[1] / pixels), 1)
    return max(round(size[0] / shrink), 1), max(round(size[1] / shrink), 1)


def reduced(grey: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Averaged down by halves, which OpenCV does several times faster than by any other factor."""
    while grey.shape[1] >= 2 * size[0] and grey.shape[0] >= 2 * size[1]:
        height, width = grey.shape[0] // 2, grey.shape[1] // 2
        grey = cv2.resize(grey, (width, height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(grey, size, interpolation=cv2.INTER_LINEAR)


def corners_of(grey: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(N, 2) corners of the ground. None is on an object, which may move, but many are beside one: the plane
    that most corners fit should be the one that objects stand on, and not that of the roofs."""

    def covered(scale: float, margin: float) -> np.ndarray:
        mask, grown = np.zeros_like(grey), boxes.copy()
        grown[:, 2:4] = boxes[:, 2:4] + scale * boxes[:, 2:3] + margin
        for outline in to_corners(grown).astype(np.int32, order="C"):
            cv2.fillConvexPoly(mask, outline, 1)
        return mask

    on, near = covered(0, _WINDOW / 2), covered(2, 3 * _WINDOW)
    spacing = np.sqrt(grey.size / _CORNERS) / 4
    found = cv2.goodFeaturesToTrack(grey, 0, 0.002, spacing, mask=1 - on, blockSize=5)
    if found is None:
        return np.zeros((0, 2), np.float32)
    corners = found[:, 0]
    x, y = corners.astype(int).T
    # The strongest of each cell come first, so that they spread over the picture.
    cells = x * 8 // grey.shape[1] * 6 + y * 6 // grey.shape[0]
    rank = np.tril(cells[:, None] == cells).sum(1)
    order = np.argsort(rank, kind="stable")
    beside = near[y, x][order] > 0
    return corners[np.concatenate([order[beside][:_CORNERS], order[~beside]])[: 2 * _CORNERS]]


def follow(reference: np.ndarray, corners: np.ndarray, grey: np.ndarray, guess: np.ndarray) -> Fit | None:
    """Correct a `guess` at the homography from `grey` to the `reference`, whose `corners` are given."""
    size = grey.shape[1], grey.shape[0]
    corners = corners[within(project(np.linalg.inv(guess), corners), size, _WINDOW / 2)]
    if len(corners) < _FEWEST:
        return None
    warped = cv2.warpPerspective(grey, guess, size, borderMode=cv2.BORDER_REPLICATE)
    left, top, width, height = cv2.boundingRect(corners)
    before, now = (cv2.mean(each[top : top + height, left : left + width])[0] for each in (reference, warped))
    warped = cv2.convertScaleAbs(warped, alpha=(before + 1) / (now + 1))  # The exposure changes.
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        reference, warped, corners, corners.copy(), winSize=(_WINDOW, _WINDOW), maxLevel=3, criteria=_STOP
    )
    followed = found.ravel() > 0
    fit = fitted(moved[followed], corners[followed], size)
    if fit is None or fit.inliers < len(corners) / 3:
        return None
    return Fit(normalised(fit.homography @ guess), fit.inliers)


def fitted(source: np.ndarray, target: np.ndarray, size: tuple[int, int]) -> Fit | None:
    """None unless enough of the (N, 2) points agree on something that a camera could do."""
    if len(source) < _FEWEST:
        return None
    homography, fits = cv2.findHomography(source, target, cv2.USAC_DEFAULT, _TOLERANCE, maxIters=300)
    spread = 0 if homography is None else _area(source[fits.ravel() > 0])
    if spread < size[0] * size[1] / 8:  # Perspective that is fitted to a patch goes wild outside it.
        similarity, fits = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=2 * _TOLERANCE)
        if similarity is None:
            return None
        homography = np.vstack([similarity, [0, 0, 1]])
    if fits.sum() < _FEWEST or abs(np.linalg.det(homography)) < 1e-6:
        return None
    homography, points = normalised(homography), grid(size, 2)
    carried = project(homography, points)
    if np.isnan(carried).any() or not 1 / 16 < _area(carried) / _area(points) < 16:
        return None
    return Fit(homography, int(fits.sum()))


def _area(points: np.ndarray) -> float:
    return cv2.contourArea(cv2.convexHull(points.astype(np.float32))) if len(points) > 2 else 0
