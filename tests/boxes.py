"""Labels and detections made from boxes, for the tests of scoring, result files and pictures."""

import json
import tarfile
from pathlib import Path

import numpy as np

from skysift.datasets.labels import Dataset, LabelledImage
from skysift.detections import Detections
from skysift.geo.scene import Scene
from skysift.geometry import to_corners

CLASSES = ("car", "ship")


def detections(boxes, scores=0.9, labels=0, scene="a", classes=CLASSES, report=None):
    boxes = np.array(boxes, float).reshape(-1, 5)
    scene = scene if isinstance(scene, Scene) else Scene(scene, 2000, 2000)
    scores, labels = np.broadcast_to(scores, len(boxes)), np.broadcast_to(labels, len(boxes))
    return Detections(boxes, scores, labels, classes, scene, report)


def labelled(boxes, labels=0, difficult=False, name="a", **rest):
    corners = to_corners(np.array(boxes, float).reshape(-1, 5))
    names = np.array(CLASSES)[np.broadcast_to(labels, len(corners))]
    return LabelledImage(name, None, corners, names, np.broadcast_to(difficult, len(corners)), **rest)


def dataset(*images, classes=CLASSES):
    return Dataset(Path("labels"), images, classes)


def squares(*xs, y=50, side=20):
    return [(x, y, side, side, 0) for x in xs]


def unpack_devkit(data, part, folder):
    """Unpack one folder of the devkit's sample, and return it with what the devkit computes."""
    with tarfile.open(data / "devkit/dota-val.tar.xz") as archive:
        members = [member for member in archive if part in Path(member.name).parts]
        archive.extractall(folder, members, filter="data")
    return folder / part, json.loads((data / "devkit/expected.json").read_text())
