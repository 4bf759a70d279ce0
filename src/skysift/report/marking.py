"""What is drawn on a frame of the marked video."""

import cv2
import numpy as np

from skysift.detections import Detections
from skysift.outputs.features import colour
from skysift.report.drawing import INK, SHADOW, Colour, Pen, class_counts, outline, pen_for
from skysift.stream.parts import Overlay

_SHAPE = (255, 224, 102)
_FAR = 1e6
"""OpenCV draws in 32-bit coordinates."""


def mark_frame(rgb: np.ndarray, found: Detections, overlay: Overlay | None) -> None:
    """Draw the boxes, and in the corner the frame's number, its time and its counts.

    With an `overlay`, also each object's number and trail, the lines and areas, and the counts so far.
    """
    pen = pen_for(*rgb.shape[1::-1])
    small = Pen(max(1, pen.line // 2), max(9, pen.text // 2))  # The words hide ground.
    lines = [(INK, f"frame {found.scene.frame}, {found.scene.time:.2f} s")]
    if overlay is None:
        outline(rgb, found, pen)
        lines += class_counts(found)
    else:
        _mark_tracks(rgb, found, overlay, pen, small)
        now = found.counts()
        lines += [
            (colour(found.classes.index(name)), f"{name}: {now.get(name, 0):,} now, {count:,} so far")
            for name, count in overlay.counts.items()
        ]
        lines += [(_SHAPE, caption) for caption in overlay.captions]
    for number, (ink, words) in enumerate(lines):
        small.tag(rgb, words, 0, number * (small.text + small.text // 3 * 2), ink)


def _mark_tracks(rgb: np.ndarray, found: Detections, overlay: Overlay, pen: Pen, small: Pen) -> None:
    for name, points in overlay.shapes:
        _path(rgb, points, _SHAPE, pen.line + 1)
        if len(shown := points[((points >= 0) & (points < rgb.shape[1::-1])).all(1)]):
            x, y = shown[len(shown) // 2].astype(int).tolist()
            small.tag(rgb, name, x, y, _SHAPE)
    inks = list(map(colour, found.labels.tolist()))
    for trail, box, ink in zip(overlay.trails, found.boxes, inks, strict=True):
        if np.hypot(*(trail[-1] - trail[0])) > box[2:4].max() / 2:  # An object at rest has none.
            _path(rgb, trail, ink, pen.line)
    outline(rgb, found, pen)
    tops = found.corners[np.arange(len(found)), found.corners[..., 1].argmin(1)].astype(int).tolist()
    for number, (x, y), ink in zip(map(str, found.columns["id"].tolist()), tops, inks, strict=True):
        small.tag(rgb, number, max(x - small.measure(number) // 2, 0), max(y - small.text * 3 // 2, 0), ink)


def _path(rgb: np.ndarray, points: np.ndarray, ink: Colour, width: int) -> None:
    """Broken where a point has no place in the frame's plane."""
    gaps = np.flatnonzero(~(abs(points) < _FAR).all(1))
    pieces = [piece[k > 0 :].round().astype(np.int32) for k, piece in enumerate(np.split(points, gaps))]
    for shade, thickness in (SHADOW, width + 1), (ink, width):
        cv2.polylines(
            rgb, [piece for piece in pieces if len(piece) > 1], False, shade, thickness, cv2.LINE_AA
        )
