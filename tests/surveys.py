"""Textured ground with painted rectangles on it, for tests that match pictures by their pixels."""

import cv2
import numpy as np

import skysift
from benchmarks.survey_inputs import CRS, NORTH, WEST
from skysift.geo import georef
from tests.scan.paint import paint, paint_model


def ground(width, height, boxes=(), seed=0):
    """Too dark for the stand-in network to find anything but the `boxes`."""
    rng = np.random.default_rng(seed)
    layers = (rng.random((height // step + 1, width // step + 1), np.float32) for step in (5, 13))
    grey = sum(cv2.resize(layer, (width, height), interpolation=cv2.INTER_CUBIC) for layer in layers)
    return paint(
        width, height, boxes, canvas=np.dstack([(20 + 65 * grey).clip(10, 160).astype(np.uint8)] * 3)
    )


def scan(inputs, **options):
    """The detections of each image, and the summary."""
    run = skysift.detect_each(inputs, model=paint_model(), gate="off", **options)
    return skysift.Results(run), run.summary()


def column(found, name):
    return np.concatenate([each.columns[name] for each in found])


def metres(found):
    """(N, 2) the boxes' centres, east and south of the ground's top-left corner."""
    points = [
        georef.reproject(georef.to_map(each.scene, each.boxes[:, :2]), each.scene.crs, CRS)
        for each in found
        if each.scene.placement
    ]
    return (np.concatenate(points) - (WEST, NORTH)) * (1, -1)


def gaps(points, truth):
    """From each true point to the nearest of `points`."""
    return np.linalg.norm(np.asarray(truth)[:, None] - points, axis=2).min(1)
