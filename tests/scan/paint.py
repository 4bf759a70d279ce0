"""A stand-in network that finds painted rectangles exactly, so that the scan is tested apart from any model.

Red rectangles are class "red", and green ones "green". The blue channel inside one is its scout score.
"""

import cv2
import numpy as np

from skysift.geometry import to_corners
from skysift.runtime.bundle import Manifest, Thresholds
from skysift.runtime.model import Model


def paint(width, height, boxes, channel=0, visibility=1.0, canvas=None):
    canvas = np.zeros((height, width, 3), np.uint8) if canvas is None else canvas
    colour = [0, 0, round(255 * visibility)]
    colour[channel] = 255
    for corners in to_corners(np.reshape(boxes, (-1, 5)) - np.array([0.5, 0.5, 1, 1, 0])):
        cv2.fillConvexPoly(canvas, np.round(corners * 16).astype(np.int32), colour, shift=4)
    return canvas


class PaintEngine:
    workers, arithmetic = 2, "float"

    def __init__(self, batch_size=1):
        self.batch_size, self.trunk_pixels, self.head_batches = batch_size, [], []

    def scout(self, shrunk):
        image = shrunk[0].astype(np.float32) / 255
        scores = (image[..., :2] > 0) * image[..., 2:]
        return scores.reshape(len(image) // 16, 16, -1, 16, 2).max((1, 3)).transpose(2, 0, 1)[None]

    def trunk(self, images):
        assert images.shape[1] % 32 == images.shape[2] % 32 == 0
        self.trunk_pixels.append(images[..., 0].size)
        return images[..., :2].max((1, 2, 3)).reshape(-1, 1, 1) / 255, [images]

    def head(self, maps, min_score):
        self.head_batches.append(len(maps[0]))
        rows = []
        for owner, image in enumerate(maps[0]):
            for label in (0, 1):
                mask = (image[..., label] > 200).astype(np.uint8)
                for outline in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
                    (x, y), (w, h), degrees = cv2.minAreaRect(outline)
                    score = 0.7 + 0.29 / (1 + w * h / 1000)  # A piece outscores its whole.
                    rows.append([x + 0.5, y + 0.5, w + 1, h + 1, np.radians(degrees), score, label, owner])
        rows = np.reshape(rows, (-1, 8))
        return [rows[:, :5], rows[:, 5].astype(np.float32), rows[:, 6].astype(int), rows[:, 7].astype(int)]


def paint_model(threshold=0.1, gsd=None, batch_size=1):
    thresholds = Thresholds(
        min_score=0.3, oan=0.5, scout={"red": threshold, "green": threshold}, recall=0.995
    )
    manifest = Manifest(
        classes=("red", "green"), normalisation={}, gsd=gsd, thresholds=thresholds, architecture={}
    )
    return Model(manifest, PaintEngine(batch_size))
