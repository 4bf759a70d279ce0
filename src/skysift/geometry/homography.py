"""Carrying points and boxes from one view of flat ground to another, by a (3, 3) homography."""

import numpy as np


def normalised(homography: np.ndarray) -> np.ndarray:
    """With a determinant of 1, so that long products neither overflow nor change sign."""
    return homography / np.cbrt(np.linalg.det(homography))


def project(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., N, 2) points by (..., 3, 3) homographies. NaN for what lies behind the other view."""
    rays = points @ homography[..., :2].swapaxes(-1, -2) + homography[..., None, :, 2]
    return rays[..., :2] / np.where(rays[..., 2:] > 1e-9, rays[..., 2:], np.nan)


def jacobians(homography: np.ndarray, points: np.ndarray, projected: np.ndarray) -> np.ndarray:
    """(N, 2, 2) how small steps at `points` are carried, by one homography or by one each."""
    depth = (points * homography[..., 2, :2]).sum(-1) + homography[..., 2, 2]
    return (homography[..., :2, :2] - projected[:, :, None] * homography[..., 2:, :2]) / depth[:, None, None]


def carry_boxes(homography: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(N, 5) boxes, by one homography or by one each. They keep their w sides and their areas of ground."""
    centres = project(homography, boxes[:, None, :2])[:, 0]
    (a, b), (c, d) = jacobians(homography, boxes[:, :2], centres).transpose(1, 2, 0)
    cos, sin = np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
    x, y = a * cos + b * sin, c * cos + d * sin
    stretch = np.hypot(x, y)
    sides = boxes[:, 2] * stretch, boxes[:, 3] * abs(a * d - b * c) / stretch
    return np.column_stack([centres, *sides, np.arctan2(y, x)])


def grid(size: tuple[int, int], count: int = 6) -> np.ndarray:
    """(count * count, 2) points spread evenly over a picture."""
    return (np.indices((count, count)).reshape(2, -1).T + 0.5) / count * size


def shared_view(homography: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The share of either of two views that the other shows, whichever is less."""
    both = np.stack([homography, np.linalg.inv(homography)])
    return within(project(both, grid(size, 16)), size).mean(-1).min(0)


def shrinking(size: tuple[int, int], small: tuple[int, int]) -> np.ndarray:
    """From a picture's pixels to those of a reduced copy, as OpenCV counts them: from a pixel's centre."""
    x, y = np.divide(small, size)
    return np.array([[x, 0, -0.5], [0, y, -0.5], [0, 0, 1]])


def within(points: np.ndarray, size: tuple[int, int], margin: float = 0) -> np.ndarray:
    x, y = points[..., 0], points[..., 1]
    return (x >= margin) & (y >= margin) & (x <= size[0] - margin) & (y <= size[1] - margin)
