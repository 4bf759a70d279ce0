"""Drawing boxes and words on RGB arrays, for the annotated picture and the marked video."""

from dataclasses import dataclass

import cv2
import numpy as np

from skysift.detections import Detections
from skysift.geometry import to_corners
from skysift.outputs.features import colour

PAPER, INK, SHADOW = (24, 24, 24), (240, 240, 240), (0, 0, 0)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_SUBPIXEL_BITS = 4

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Pen:
    """Sizes in proportion to the picture, so that it reads the same when it is fitted to a screen."""

    line: int
    text: int

    def measure(self, words: str) -> int:
        return cv2.getTextSize(words, _FONT, self.text / 22, self.line)[0][0]

    def write(self, canvas: np.ndarray, words: str, x: int, y: int, ink: Colour = INK) -> None:
        cv2.putText(canvas, words, (x, y), _FONT, self.text / 22, ink, self.line, cv2.LINE_AA)

    def tag(self, canvas: np.ndarray, words: str, x: int, y: int, ink: Colour = INK) -> None:
        """`words` on a dark patch whose top left is at x, y."""
        pad = self.text // 3
        cv2.rectangle(canvas, (x, y), (x + self.measure(words) + 2 * pad, y + self.text + 2 * pad), PAPER, -1)
        self.write(canvas, words, x + pad, y + pad + self.text, ink)


def pen_for(width: int, height: int) -> Pen:
    side = max(width, height)
    return Pen(line=max(1, round(side / 1400)), text=max(12, min(side // 90, width // 40)))


def class_counts(detections: Detections) -> list[tuple[Colour, str]]:
    return [
        (colour(detections.classes.index(name)), f"{name}: {count:,}")
        for name, count in detections.counts().items()
    ]


def outline(
    canvas: np.ndarray,
    detections: Detections,
    pen: Pen,
    origin: np.ndarray | float = 0,
    scale: np.ndarray | float = 1,
) -> None:
    """Outline the boxes over a dark edge, with a point on the nose of headed ones.

    A pixel of the scene lies at (pixel - origin) * scale. A box too small to see is drawn larger.
    """
    boxes = detections.boxes.astype(np.float64)
    boxes[:, 2:4] = np.maximum(boxes[:, 2:4], 2 * pen.line / np.min(scale))
    corners = to_corners(boxes)
    if detections.headed:  # The outline goes on from the third corner, round the tip and back along the nose.
        reach = boxes[:, 2] / 2 + boxes[:, 2:4].min(1) / 2
        tips = boxes[:, :2] + reach[:, None] * np.stack([np.cos(boxes[:, 4]), np.sin(boxes[:, 4])], 1)
        corners = np.concatenate([corners, tips[:, None]], 1)[:, [0, 1, 2, 4, 1, 2, 3]]
    # OpenCV puts whole coordinates at pixels' centres.
    corners = (corners - origin) * scale - 0.5
    points = np.round(corners * 2**_SUBPIXEL_BITS).astype(np.int32, order="C")
    line = max(2, pen.line)  # JPEG would wash the colour out of a thinner one.
    strokes = [(points, SHADOW, line + 1)]
    for label in np.argsort(-np.bincount(detections.labels)):  # Rare classes end up on top.
        strokes.append((points[detections.labels == label], colour(label), line))
    for outlines, ink, thickness in strokes:
        cv2.polylines(canvas, list(outlines), True, ink, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
