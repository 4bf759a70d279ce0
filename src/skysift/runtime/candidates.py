"""Boxes on their way from the network to the result."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skysift.geometry import crop, hulls, nms, overlapping_pairs, paired_iou

NMS_IOU = 0.1
RIVAL_IOU = 0.7
"""Boxes of two classes that overlap this much are two opinions on one object."""


@dataclass(frozen=True, eq=False)
class Candidates:
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> Candidates:
        return Candidates(self.boxes[rows], self.scores[rows], self.labels[rows])

    @staticmethod
    def join(parts: Iterable[Candidates]) -> Candidates:
        parts = [NOTHING, *parts]
        return Candidates(
            *(np.concatenate([getattr(p, f) for p in parts]) for f in ("boxes", "scores", "labels"))
        )

    def placed(self, x: float, y: float, scale: float = 1) -> Candidates:
        """In the coordinates of the scene, given the origin and reduction of the window that saw them."""
        return replace(self, boxes=self.boxes * np.array([scale] * 4 + [1.0]) + np.array([x, y, 0, 0, 0]))

    def suppressed(self, iou: float = NMS_IOU) -> Candidates:
        """One box per object and class, best first."""
        return self[nms(self.boxes, self.scores, iou, self.labels)] if len(self) > 1 else self

    def ranked(self) -> Candidates:
        """Best first. Ties keep their order."""
        return self[np.argsort(-self.scores, kind="stable")]

    def outranked(
        self, same: Callable[[np.ndarray, np.ndarray], np.ndarray], by_class: bool = False
    ) -> np.ndarray:
        """(N,) which boxes have a better one on the same object, whether or not that is outranked itself.

        This is "fast NMS". `same(i, j)` judges pairs of touching boxes, of which i ranks before j.
        """
        bounds = hulls(self.boxes)
        i, j = overlapping_pairs(bounds, bounds, *([self.labels] * 2 if by_class else []))
        before = (self.scores[i] > self.scores[j]) | ((self.scores[i] == self.scores[j]) & (i < j))
        i, j = i[before], j[before]
        return np.isin(np.arange(len(self)), j[same(i, j)])

    def trimmed(self, width: int, height: int) -> Candidates:
        """With each box cut down to the part that lies on an image of that size."""
        bounds, boxes = hulls(self.boxes), self.boxes.copy()
        over = (bounds[:, :2] < 0).any(1) | (bounds[:, 2:] > (width, height)).any(1)
        boxes[over] = crop(boxes[over], width, height)
        return replace(self, boxes=boxes)[(boxes[:, 2:4] > 0).all(1)]

    def demoted(self, ceiling: float) -> Candidates:
        """So that a van is not counted as both car and truck, the weaker class scores `ceiling` at most."""
        if len(np.unique(self.labels)) < 2:
            return self

        def rivals(i: np.ndarray, j: np.ndarray) -> np.ndarray:
            same = (self.scores[i] > self.scores[j]) & (self.labels[i] != self.labels[j])
            same[same] = paired_iou(self.boxes[i[same]], self.boxes[j[same]]) > RIVAL_IOU
            return same

        scores = np.where(self.outranked(rivals), np.minimum(self.scores, ceiling), self.scores)
        return replace(self, scores=scores)


NOTHING = Candidates(np.zeros((0, 5)), np.zeros(0, np.float32), np.zeros(0, np.int64))
