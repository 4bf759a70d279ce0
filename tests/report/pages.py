"""Writing reports on made-up detections, and reading them back."""

import json
import re
from functools import partial

import numpy as np
import rasterio

from skysift.detections import Detections
from skysift.imagery import open_raster, read_scene
from skysift.outputs.features import colour
from skysift.report import page
from skysift.stream.parts import Picture, Result, Run

BOXES = [(200, 150, 80, 40, 0), (600, 450, 120, 50, 0.5), (600, 150, 60, 30, -1), (200, 450, 60, 60, 0)]


def make(scene, boxes=BOXES, scores=(0.9, 0.8, 0.7, 0.4), labels=(0, 1, 0, 2), **more):
    boxes, more = np.array(boxes, np.float32).reshape(-1, 5), {"classes": ("plane", "ship", "tank")} | more
    return Detections(boxes, np.array(scores, np.float32), np.array(labels, int), scene=scene, **more)


def scattered(scene, count, seed=0):
    rng = np.random.default_rng(seed)
    boxes = rng.random((count, 5)) * [scene.width, scene.height, 30, 10, 1] + [0, 0, 10, 5, 0]
    return make(scene, boxes, rng.uniform(0.1, 1, count), rng.choice(3, count, p=[0.9, 0.099, 0.001]))


def result(found, image=(128, 128, 128), best=None):
    """`image` is an array, a file or one colour."""
    scene = found.scene
    if isinstance(image, tuple):
        image = np.full((scene.height, scene.width, 3), image, np.uint8)
    return Result(
        found, Picture(scene, partial(open_raster, image)), None if best is None else np.array(best)
    )


def write(path, results, scenes=None, **fields):
    run = Run(scenes or [each.found.scene for each in results], **fields)
    with page.open_sink(path, run) as add:
        for each in results:
            run.tally.add(each)
            add(each)
    return path


def data_of(path):
    return json.loads(re.search(r'id="data">(.*?)</script>', path.read_text("utf-8"))[1])


def write_tiff(path, samples, **profile):
    count, height, width = samples.shape
    profile = {"crs": "EPSG:32633", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5e6)} | profile
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=samples.dtype, **profile) as file:
        file.write(samples)
    return read_scene(path)


def coloured(rgb, ink, tolerance=40):
    """(N, 2) x and y of the pixels that have a colour."""
    return np.argwhere((abs(rgb - ink) < tolerance).all(-1))[:, ::-1]


def inked(rgb, label):
    return coloured(rgb, colour(label))
