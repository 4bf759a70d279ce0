"""Drawn images of crates, and lessons on them."""

import cv2
import numpy as np

from skysift.datasets.labels import upright_corners
from skysift.review.lessons import Lesson


def square(x0, y0, x1, y1):
    return upright_corners([x0, y0, x1, y1])[0]


def yard(path, places, size=(1024, 512), side=24):
    """Write an image with a crate at each x and y, and return their corners."""
    rgb = np.full((size[1], size[0], 3), 60, np.uint8)
    for x, y in places:
        rgb[y : y + side, x : x + side] = 250
    cv2.imwrite(str(path), rgb)
    return upright_corners([[x, y, x + side, y + side] for x, y in places])


def lesson_of(path, corners, **fields):
    return Lesson(path, corners, ["crate"] * len(corners), **fields)


def rows_of_crates(path):
    """Three crates in each of eight 256 px squares, all checked."""
    places = [(x + k, y + k) for x in range(0, 1024, 256) for y in (0, 256) for k in (40, 110, 180)]
    return lesson_of(path, yard(path, places), checked=[square(0, 0, 1024, 512)])
