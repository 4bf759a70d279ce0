"""Trying a GPU's engine against the CPU's on a sample window, before a scan relies on it."""

import cv2
import numpy as np

from skysift.errors import SkysiftError
from skysift.geometry import iou, to_corners
from skysift.runtime.batching import SIDES
from skysift.runtime.candidates import Candidates
from skysift.runtime.engine import Engine
from skysift.runtime.torch_engine import TorchEngine

SAME_SCORE, SAME_IOU = 0.03, 0.8
"""How far half precision may move a score and a box."""
_SIDE, _COMPARED = 256, 20


def prove(engine: TorchEngine, reference: Engine) -> None:
    """Raise unless `engine` agrees with `reference` on both kinds of kernel, and has room for any window."""
    images = sample_window()[None]
    scout, objectness, found = _answers(reference, images)
    best = found.ranked()[:_COMPARED]
    for cudnn in (False, True):
        with engine.forcing_cudnn(cudnn):
            our_scout, our_objectness, ours = _answers(engine, images)
        scores = (
            (our_scout, scout),
            (our_objectness, objectness),
            (ours.scores.max(initial=0), found.scores.max(initial=0)),
        )
        # Rounding may change which of two proposals a two-stage head keeps, so a few boxes may differ.
        lost = np.count_nonzero(~has_match(best, ours))
        if lost > len(best) / 4 or not all(np.allclose(a, b, rtol=0, atol=SAME_SCORE) for a, b in scores):
            raise SkysiftError("its results on a sample window differ from the CPU's")
    engine.head(engine.trunk(np.zeros((1, SIDES[-1], SIDES[-1], 3), np.uint8))[1], 1)


def has_match(wanted: Candidates, found: Candidates) -> np.ndarray:
    """(N,) whether `found` has each of the `wanted` boxes, but for rounding."""
    alike = (wanted.labels[:, None] == found.labels) & (
        abs(wanted.scores[:, None] - found.scores) <= SAME_SCORE
    )
    near = alike.any(0)
    return (alike[:, near] & (iou(wanted.boxes, found.boxes[near]) >= SAME_IOU)).any(1)


def sample_window() -> np.ndarray:
    """Rough ground with boxes of several sizes on it, so that the network has something to answer to."""
    rng = np.random.default_rng(0)
    image = rng.integers(80, 110, (_SIDE, _SIDE, 3), np.uint8)
    for x, y, length, angle in rng.uniform([20, 20, 14, 0], [_SIDE - 20, _SIDE - 20, 50, np.pi], (24, 4)):
        for share, colour in ((1, rng.integers(120, 256, 3).tolist()), (0.5, [40, 40, 50])):
            corners = to_corners(np.array([x, y, length * share, length * share * 0.45, angle]))
            cv2.fillConvexPoly(image, corners.round().astype(np.int32), colour, cv2.LINE_AA)
    return image


def _answers(engine: Engine, images: np.ndarray) -> tuple[np.ndarray, np.ndarray, Candidates]:
    objectness, maps = engine.trunk(images)
    return engine.scout(images), objectness, Candidates(*engine.head(maps, 0)[:3])
