"""Exact overlap of quadrilaterals (N, 4, 2), since labels and other tools' results need not be rectangles."""

import numpy as np

from skysift.geometry import overlapping_pairs

_CHUNK = 2048
"""Pairs worked on at once, so that the temporaries stay in the CPU's cache."""


def bounds(corners: np.ndarray) -> np.ndarray:
    """(N, 4) x0, y0, x1, y1 of the upright rectangles around `corners`."""
    return np.concatenate([corners.min(1), corners.max(1)], 1)


def area(corners: np.ndarray) -> np.ndarray:
    """(N,) areas, whichever way the corners run."""
    first, second = corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1]
    return abs(first[:, 0] * second[:, 1] - first[:, 1] * second[:, 0]) / 2


def shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(N,) areas that the simple quadrilaterals a[i] and b[i] share; they may be concave."""
    chunks = (_shared_area(a[i : i + _CHUNK], b[i : i + _CHUNK]) for i in range(0, len(a), _CHUNK))
    return np.concatenate([np.zeros(0), *chunks])


def survivors(corners: np.ndarray, groups: np.ndarray, threshold: float) -> np.ndarray:
    """(N,) which quadrilaterals, given best first, survive greedy suppression within their group.

    An IoU above `threshold` suppresses. Rectangles belong in `geometry.nms`, which is faster in a crowd.
    """
    hulls, areas = bounds(corners), area(corners)
    i, j = overlapping_pairs(hulls, hulls, groups, groups)
    i, j = i[i < j], j[i < j]
    shared = shared_area(corners[i], corners[j])
    # Rounding leaves a trace of area between quadrilaterals that lie apart.
    clashes = np.flatnonzero(shared > threshold * (areas[i] + areas[j] - shared) + 1e-6)
    clashes = clashes[np.argsort(i[clashes])]
    alive = [True] * len(corners)
    for better, worse in zip(i[clashes].tolist(), j[clashes].tolist(), strict=True):
        alive[worse] &= not alive[better]
    return np.array(alive, bool)


def _shared_area(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A polygon is the signed sum of the trapezoids under its edges, so two polygons share the signed sum,
    over pairs of edges, of the integral of min(ya, yb) = (ya + yb - |ya - yb|) / 2. Around closed outlines
    only the last term is left.
    """
    (ax, ay), (bx, by) = np.ascontiguousarray(a.T)[:, :, None], np.ascontiguousarray(b.T)[:, None]
    ax1, ay1, bx1, by1 = np.roll(ax, -1, 0), np.roll(ay, -1, 0), np.roll(bx, -1, 1), np.roll(by, -1, 1)
    left = np.maximum(np.minimum(ax, ax1), np.minimum(bx, bx1))
    right = np.minimum(np.maximum(ax, ax1), np.maximum(bx, bx1))
    slope_a = (ay1 - ay) / np.where(ax1 == ax, 1, ax1 - ax)
    slope_b = (by1 - by) / np.where(bx1 == bx, 1, bx1 - bx)
    gap0, gap1 = (ay - by + slope_a * (x - ax) - slope_b * (x - bx) for x in (left, right))
    # Twice the mean of |gap|, which is less than the sum of its ends where the edges cross.
    ends = abs(gap0) + abs(gap1)
    gaps = ends + 2 * np.minimum(gap0 * gap1, 0) / np.where(ends == 0, 1, ends)
    signed = np.sign(ax1 - ax) * np.sign(bx1 - bx) * np.maximum(right - left, 0) * gaps
    return abs(signed.sum((0, 1))) / 4
