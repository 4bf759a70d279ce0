"""Objects cut from one picture and blended into another, so that their setting is no clue."""

import math

import cv2
import numpy as np

from skysift.geometry import contains, intersection
from skysift.nn.grids import KNOWN_STRIDE
from skysift.training.data.views import View, painted

ROOTED = ("bridge", "harbor")
"""DOTA's classes that their setting makes what they are."""
TRIES = 6
"""How many random places are tried, for one that is clear of other objects."""
MARGIN = 0.4
"""Up to this share of an object's size in ground comes along with it."""


def patch_side(box: np.ndarray, scale: float) -> int:
    """The side of a view that holds the box at that scale and at any angle, with its margin."""
    return KNOWN_STRIDE * math.ceil((1.2 * math.hypot(*box[2:4]) * scale + 8) / KNOWN_STRIDE)


def pasted(view: View, patch: View, box: np.ndarray, rng: np.random.Generator) -> View:
    """`view` with what lies under `box` in the square `patch` blended in; as it was, if there is no room.

    The patch's objects that lie in the box come along with their labels.
    """
    side, room = len(patch.rgb), np.array(view.rgb.shape[1::-1]) - len(patch.rgb)
    if room.min() < 0:
        return view
    outline = box.copy()
    outline[2:4] += 4 + rng.uniform(0, MARGIN) * box[2:4].min()
    for _ in range(TRIES):
        x, y = KNOWN_STRIDE * rng.integers(room // KNOWN_STRIDE + 1)
        shift = np.array([x, y, 0, 0, 0])
        if not overlapping(view.boxes, outline + shift).any():
            break
    else:
        return view
    rgb, known = view.rgb.copy(), view.known.copy()
    alpha = cv2.blur(painted(outline[None], (side, side), 1, grow=0).astype(np.float32), (3, 3))
    under = rgb[y : y + side, x : x + side]
    under[:] = cv2.blendLinear(patch.rgb, under, alpha, 1 - alpha)
    # Of the neighbours that the outline cuts, nothing is known.
    inside, cells = contains(box, patch.boxes[:, :2]), patch.known.shape[1:]
    inside &= patch.boxes[:, 2:4].prod(1) <= 1.01 * box[2:4].prod()
    cut = painted(patch.boxes[~inside], cells, KNOWN_STRIDE, grow=0).view(bool)
    covered = painted(outline[None], cells, KNOWN_STRIDE, grow=0).view(bool)
    beneath = known[:, y // KNOWN_STRIDE :, x // KNOWN_STRIDE :][:, : cells[0], : cells[1]]
    beneath[:] = np.where(covered, patch.known & ~cut, beneath)
    boxes = np.concatenate([view.boxes, patch.boxes[inside] + shift])
    return View(rgb, boxes, np.concatenate([view.labels, patch.labels[inside]]), known)


def overlapping(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Which of `boxes` share any area with `box`."""
    near = np.hypot(*(boxes[:, :2] - box[:2]).T) < (np.hypot(*boxes[:, 2:4].T) + np.hypot(*box[2:4])) / 2
    if near.any():
        near[near] = intersection(np.broadcast_to(box, (near.sum(), 5)), boxes[near]) > 0
    return near
