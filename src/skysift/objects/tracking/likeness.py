"""Whether two sightings look like one object, by colour, shape and class."""

import cv2
import numpy as np

COLOURS = 6
"""The length of a colour signature."""
_ALONG, _ACROSS = np.meshgrid(np.linspace(-0.4, 0.4, 12), np.linspace(-0.3, 0.3, 3), indexing="ij")
_PARTS = np.stack([abs(_ALONG) < 0.2, abs(_ALONG) >= 0.2]).reshape(2, -1) / (_ALONG.size / 2)
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]]).T
_SPREAD = np.array([0.17, 0.04, 0.05] * 2)
"""How much each value differs between sightings of one object. Brightness goes with the exposure."""
_SIDE_SPREAD, _ANGLE_SPREAD = 0.12, 0.25
_OTHER_KIND = 9
"""Boxes of two classes, one with this many times the area of the other, never show one object."""
_ROWS = 2**14
"""OpenCV resamples fewer than 2**15 rows at once."""


def colours_of(rgb: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(N, COLOURS) the log brightness and two tints of the middle of each box, and of its two ends."""
    cx, cy, w, h, angle = boxes.T[:, :, None].astype(np.float32)
    u, v, cos, sin = w * _ALONG.ravel(), h * _ACROSS.ravel(), np.cos(angle), np.sin(angle)
    where = np.stack([cx + u * cos - v * sin - 0.5, cy + u * sin + v * cos - 0.5], -1, dtype=np.float32)
    parts = (cv2.split(where[k : k + _ROWS]) for k in range(0, len(boxes), _ROWS))
    samples = np.concatenate(
        [cv2.remap(rgb, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for x, y in parts]
    )
    return (np.log(_PARTS @ samples + 16) @ _OPPONENTS).reshape(-1, COLOURS)


def colour_cost(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """(N,) the log odds against each pair of signatures being one object's."""
    return 3 * np.log1p((((a - b) / _SPREAD) ** 2).mean(1)) - 2


def shape_cost(a: np.ndarray, b: np.ndarray, may_turn: np.ndarray | float) -> np.ndarray:
    """(N,) the same for pairs of whole boxes, long side first. `may_turn` is in radians."""
    sides = ((np.log(a[:, 2:4] / b[:, 2:4]) / _SIDE_SPREAD) ** 2).mean(1)
    slender = 1 - np.maximum(a[:, 3] / a[:, 2], b[:, 3] / b[:, 2]).clip(max=1) ** 2
    turned = (slender * np.sin(a[:, 4] - b[:, 4])) ** 2 / (_ANGLE_SPREAD**2 + may_turn**2)
    return 1.5 * np.log1p(sides) + np.log1p(turned) - 1


def class_cost(a: np.ndarray, b: np.ndarray, same_class: np.ndarray) -> np.ndarray:
    """(N,) the same for any pairs of boxes. A van may be called car and truck by turns, but not a bridge."""
    unlike = abs(np.log(a[:, 2:4].prod(1) / b[:, 2:4].prod(1))) > np.log(_OTHER_KIND)
    return np.where(unlike & ~same_class, np.inf, 0)
