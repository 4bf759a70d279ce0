"""Exact overlap of oriented boxes, without sorting or branches, and with gradients."""

from skysift.geometry.arrays import Array, floating, namespace
from skysift.geometry.boxes import band_crossings, hulls, into_frame
from skysift.geometry.pairs import overlapping_pairs

_CPU_CHUNK = 8192
"""Pairs worked on at once on a CPU, so that the temporaries stay in its cache."""


def intersection(a: Array, b: Array) -> Array:
    """(N,) areas that the boxes a[i] and b[i] share."""
    a, b = floating(a), floating(b)
    xp = namespace(a)
    if str(a.device) == "cpu" and len(a) > _CPU_CHUNK:
        chunks = range(0, len(a), _CPU_CHUNK)
        return xp.concatenate([intersection(a[i : i + _CPU_CHUNK], b[i : i + _CPU_CHUNK]) for i in chunks])
    # b's corners are built in a's frame, so that boxes far from the origin lose no precision.
    cx, cy = into_frame(b[:, 0] - a[:, 0], b[:, 1] - a[:, 1], a[:, 4])
    w, h = b[:, 2] / 2, b[:, 3] / 2
    x, y = into_frame(xp.stack([-w, w, w, -w]), xp.stack([-h, -h, h, h]), a[:, 4] - b[:, 4])
    shared = _area_within(cx + x, cy + y, a[:, 2] / 2, a[:, 3] / 2)
    return xp.minimum(shared, xp.minimum(a[:, 2] * a[:, 3], b[:, 2] * b[:, 3]))


def paired_iou(a: Array, b: Array) -> Array:
    """(N,) intersection over union of the boxes a[i] and b[i]; 0 where both are empty."""
    a, b = floating(a), floating(b)
    shared = intersection(a, b)
    return shared / namespace(a).clip(a[:, 2] * a[:, 3] + b[:, 2] * b[:, 3] - shared, 1e-12, None)


def iou(a: Array, b: Array) -> Array:
    """(N, M) intersection over union of (N, 5) and (M, 5) boxes."""
    a, b = floating(a), floating(b)
    i, j = overlapping_pairs(hulls(a), hulls(b))
    values = paired_iou(a[i], b[j])
    matrix = namespace(a).zeros((len(a), len(b)), dtype=values.dtype, device=a.device)
    matrix[i, j] = values
    return matrix


def _area_within(x: Array, y: Array, half_w: Array, half_h: Array) -> Array:
    """The area of the polygons with (corners, N) coordinates x, y inside |x| <= half_w, |y| <= half_h.

    By Green's theorem it is the integral of clamp(y) dx around the part of the outline with |x| <= half_w.
    Cutting each edge where it crosses y = +-half_h leaves three pieces on which the integrand is linear,
    so that its midpoint value is exact.
    """
    xp = namespace(x)
    dx, dy = xp.roll(x, -1, 0) - x, xp.roll(y, -1, 0) - y
    first, last = (xp.clip(t, 0, 1) for t in band_crossings(x, dx, half_w))
    enter, leave = (xp.minimum(xp.maximum(t, first), last) for t in band_crossings(y, dy, half_h))
    total: Array = 0
    for t0, t1 in ((first, enter), (enter, leave), (leave, last)):
        total = total + (t1 - t0) * xp.minimum(xp.maximum(y + (t0 + t1) / 2 * dy, -half_h), half_h)
    return abs((total * dx).sum(0))
