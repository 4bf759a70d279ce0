"""Painting in a turned and shifted frame, and keeping the labels of what was painted."""

import math
from dataclasses import dataclass, field, replace

import cv2
import numpy as np
from numpy.typing import ArrayLike

from skysift.geometry import to_corners


@dataclass(frozen=True)
class Brush:
    canvas: np.ndarray
    rng: np.random.Generator
    x: float = 0
    y: float = 0
    angle: float = 0
    objects: list[tuple[str, tuple[float, ...]]] = field(default_factory=list)
    """Class names and boxes, in the canvas's pixels. Brushes made by `at` share the list."""

    def at(self, x: float, y: float, angle: float = 0) -> Brush:
        ((x, y),) = self._placed([(x, y)])
        return replace(self, x=x, y=y, angle=self.angle + angle)

    def label(self, name: str, w: float, h: float, upright: bool = False) -> None:
        self.objects.append((name, (self.x, self.y, w, h, 0 if upright else self.angle)))

    def polygon(self, points: ArrayLike, colour: ArrayLike, shadow: float = 0) -> None:
        placed = self._placed(points)
        if shadow:
            cv2.fillPoly(self.canvas, [_fixed(placed + shadow)], (38, 42, 48), cv2.LINE_AA, 4)
        cv2.fillPoly(self.canvas, [_fixed(placed)], np.asarray(colour, float).tolist(), cv2.LINE_AA, 4)

    def rectangle(self, w: float, h: float, colour: ArrayLike, shadow: float = 0) -> None:
        self.polygon(to_corners(np.array([0, 0, w, h, 0.0])), colour, shadow)

    def disc(self, radius: float, colour: ArrayLike, shadow: float = 0, wobble: float = 0) -> None:
        turns = np.linspace(0, math.tau, 48, endpoint=False)
        radii = radius * (1 + wobble * sum(np.sin(k * turns + self.rng.uniform(0, 7)) / k for k in (2, 3, 5)))
        self.polygon(np.c_[radii * np.cos(turns), radii * np.sin(turns)], colour, shadow)

    def mirrored(self, half: ArrayLike, colour: ArrayLike, shadow: float = 0) -> None:
        """A shape that is symmetric about its x axis, from the points of one side."""
        half = np.asarray(half, float)
        self.polygon(np.r_[half, half[::-1] * (1, -1)], colour, shadow)

    def line(self, points: ArrayLike, colour: ArrayLike, width: int = 1) -> None:
        shade = np.asarray(colour, float).tolist()
        cv2.polylines(self.canvas, [_fixed(self._placed(points))], False, shade, width, cv2.LINE_AA, 4)

    def _placed(self, points: ArrayLike) -> np.ndarray:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.asarray(points, float) @ np.array([[cos, sin], [-sin, cos]]) + (self.x, self.y)


def _fixed(points: np.ndarray) -> np.ndarray:
    return np.round((points - 0.5) * 16).astype(np.int32)
