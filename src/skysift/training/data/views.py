"""A turned, mirrored and scaled rectangle of one chip, with its labels."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from skysift.geometry import crop, to_corners
from skysift.nn.grids import KNOWN_STRIDE
from skysift.training.data.chips import Chip, area_mask

MIN_LENGTH, MIN_WIDTH, MIN_VISIBLE = 9, 3, 0.15
"""An object left smaller than this by scaling or cropping counts as neither object nor background."""


class Pose(NamedTuple):
    centre: np.ndarray
    """The chip's point that lands in the middle of the view."""
    angle: float = 0
    scale: float = 1
    mirror: bool = False


class View(NamedTuple):
    rgb: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    known: np.ndarray
    """(K, H / 8, W / 8), as in `Targets`."""


def cut_view(
    pixels: np.ndarray,
    chip: Chip,
    pose: Pose,
    size: tuple[int, int],
    round_labels: np.ndarray,
    fill: int = 0,
    *,
    uncut: bool = False,
) -> View:
    """The (width, height) view of `chip` in `pose`. Both sides are multiples of 8.

    Boxes are cut to the view; with `uncut`, those whose centres it holds stay whole, however small.
    """
    cos, sin, flip = math.cos(pose.angle), math.sin(pose.angle), -1 if pose.mirror else 1
    linear = pose.scale * np.array([[cos * flip, -sin], [sin * flip, cos]])
    shift = np.array(size) / 2 - linear @ pose.centre
    # OpenCV puts pixel centres on whole numbers, and boxes put them on halves. Rounding keeps a right-angle
    # turn at scale 1 free of blur.
    offset = np.round(shift + linear.sum(1) / 2 - 0.5)
    shift = offset + 0.5 - linear.sum(1) / 2
    # A warp reads only the four nearest pixels, so a reduced view is made larger first, and then averaged.
    factor = math.ceil(0.75 / pose.scale)
    matrix, larger = factor * np.c_[linear, offset + 0.5] - (0, 0, 0.5), (factor * size[0], factor * size[1])
    rgb = cv2.warpAffine(pixels, matrix, larger, flags=cv2.INTER_LINEAR, borderValue=(fill,) * 3)
    if factor > 1:
        rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)

    shape = size[1] // KNOWN_STRIDE, size[0] // KNOWN_STRIDE
    rings = [ring @ linear.T + shift for ring in chip.area or ()]
    known = area_mask(rings, shape, KNOWN_STRIDE) if rings else np.ones(shape, bool)
    sides, angles = chip.boxes[:, 2:4] * pose.scale, chip.boxes[:, 4] * flip + pose.angle
    if chip.headed:  # A mirror leaves the axis at minus its angle, but the nose at the other end.
        angles = (angles + math.pi * pose.mirror) % math.tau
    else:
        angles[round_labels[chip.labels] & (sides.max(1) < 1.25 * sides.min(1))] = 0
    whole = np.c_[chip.boxes[:, :2] @ linear.T + shift, sides, angles]
    near = (abs(whole[:, :2] - np.array(size) / 2) < (np.array(size) + sides.sum(1, keepdims=True)) / 2).all(
        1
    )
    whole, labels, difficult = whole[near], chip.labels[near], chip.difficult[near]
    boxes = crop(whole, *size) if len(whole) and not uncut else whole
    areas, sides = boxes[:, 2] * boxes[:, 3], boxes[:, 2:4]
    if uncut:
        good = ~difficult & ((boxes[:, :2] >= 0) & (boxes[:, :2] < size)).all(1)
    else:
        good = ~difficult & (sides.max(1) >= MIN_LENGTH) & (sides.min(1) >= MIN_WIDTH)
        good &= areas >= MIN_VISIBLE * whole[:, 2] * whole[:, 3]
    known &= ~painted(boxes[~good & (areas > 0)], shape, KNOWN_STRIDE, grow=6).view(bool)
    return View(rgb, boxes[good], labels[good], known & chip.labelled[:, None, None])


def painted(boxes: np.ndarray, shape: tuple[int, ...], cell: int, grow: float) -> np.ndarray:
    """A uint8 mask of cells, 1 under the boxes once each side is `grow` pixels longer."""
    mask = np.zeros(shape, np.uint8)
    if len(boxes):
        for corners in np.round(to_corners(boxes + np.array([0, 0, grow, grow, 0])) / cell * 16).astype(
            np.int32
        ):
            cv2.fillConvexPoly(mask, corners, (1,), shift=4)
    return mask
