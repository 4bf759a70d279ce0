"""Write the datasets of the third stage, as DOTA folders.

Usage: python recipes/dota-light/prepare.py DATA MODEL FOLDER [SET...]

MODEL is the second stage's. It gives upright boxes their angles, and points out objects that a set's labels
leave out. Only train and calib splits are read. Each folder's classes.txt lists the classes that the set may
teach as absent.
"""

import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
from joining import joined

import skysift
from skysift.datasets.classes import DOTA_CLASSES
from skysift.datasets.formats.dota import text
from skysift.datasets.labels import LabelledImage
from skysift.datasets.loading import read_dataset
from skysift.geometry import contains, from_corners, iou, nms, normalize, to_corners
from skysift.geometry.boxes import upright
from skysift.runtime.model import Model

CLASSES = DOTA_CLASSES[:15]
VEHICLES = ("small-vehicle", "large-vehicle")

Sample = tuple[np.ndarray | None, LabelledImage]
"""New BGR pixels, or None for the image's own file, and the labels."""


def write(folder: Path, samples: Iterable[Sample], classes: Sequence[str] = CLASSES) -> None:
    for part in ("images", "labelTxt"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    (folder / "classes.txt").write_text("\n".join(classes))
    for pixels, image in samples:
        if pixels is None:
            shutil.copyfile(image.image, folder / "images" / image.image.name)
        else:
            cv2.imwrite(folder / "images" / f"{image.name}.png", pixels)
        rows = text(image, {name: name for name in classes}, image.difficult)
        (folder / "labelTxt" / f"{image.name}.txt").write_text(rows)


def write_with_calib(folder: Path, images: list[LabelledImage], every: int, classes: Sequence[str]) -> None:
    for split in ("train", "calib"):
        own = [(None, image) for k, image in enumerate(images) if (k % every == 0) == (split == "calib")]
        write(folder / split, own, classes)


def finds(
    model: Model, image: LabelledImage, zooms: Sequence[float], least: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The model's boxes at those zooms, in the image's pixels, with their class names and scores."""
    rgb, rows = cv2.imread(str(image.image), cv2.IMREAD_COLOR_RGB), []
    for zoom in zooms:
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        found = model.detect([cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=method)], least)[0].found
        rows.append((found.boxes / (zoom, zoom, zoom, zoom, 1), found.labels, found.scores))
    boxes, labels, scores = map(np.concatenate, zip(*rows, strict=True))
    kept = nms(boxes, scores, 0.3)
    return boxes[kept], np.array(model.classes)[labels[kept]], scores[kept]


def with_doubts(image: LabelledImage, boxes: np.ndarray, name: str) -> LabelledImage:
    """With those of `boxes` that lie on no label added as difficult: neither object nor background."""
    boxes = boxes[~contains(from_corners(image.corners)[:, None], boxes[:, :2]).any(0)]
    return replace(
        image,
        corners=np.concatenate([image.corners, to_corners(boxes)]),
        names=np.array([*image.names, *[name] * len(boxes)], str),
        difficult=np.append(image.difficult, np.ones(len(boxes), bool)),
        headings=None,
    )


def with_tiny(image: LabelledImage, shape: tuple[int, ...]) -> LabelledImage:
    """Tiny objects become ordinary ones, which training teaches once a view enlarges them enough.

    Specks stay difficult, and so do the slivers that the picture's edge leaves of larger objects.
    """
    sides = np.sort(from_corners(image.corners)[:, 2:4], 1)
    cut = ((image.corners < 1.5) | (image.corners > np.array(shape[1::-1]) - 1.5)).any((1, 2))
    return replace(image, difficult=(sides < (2.5, 6)).any(1) | (cut & (sides < (4, 12)).any(1)))


def oriented(image: LabelledImage, found: np.ndarray) -> LabelledImage:
    """Upright vehicle labels, turned to the angle of the detection whose hull fits each best."""
    boxes, difficult = upright(from_corners(image.corners)), image.difficult.copy()
    fits = np.c_[iou(boxes, upright(found)), np.zeros(len(boxes))]
    for k, (x, y, width, height, _) in enumerate(boxes):
        if fits[k].max() < 0.55:
            difficult[k] = max(width, height) < 1.9 * min(width, height)  # Else it lies along an axis.
            continue
        *_, length, breadth, angle = normalize(found[fits[k].argmax()])
        cos, sin = abs(np.cos(angle)), abs(np.sin(angle))
        # The sides whose hull is the label. Rounded corners reach less far out than square ones, and near 45
        # degrees the hull says little, so the detection's sides weigh in.
        hull = np.array([[cos, sin], [sin, cos]]) * (1 - 0.2 * cos * sin)
        system, sides = np.r_[hull, 0.4 * np.eye(2)], [width, height, 0.4 * length, 0.4 * breadth]
        boxes[k] = x, y, *np.linalg.lstsq(system, sides)[0], angle
    return replace(image, corners=to_corners(boxes), difficult=difficult)


def vehicles(model: Model, source: Path, zooms: Sequence[float], turn: bool) -> Iterator[LabelledImage]:
    """A drone set in DOTA's two vehicle classes. Where it has one class, a vehicle's length decides."""
    dataset = read_dataset(source, "train")
    usual = np.median(np.concatenate([from_corners(i.corners)[:, 2:4].max(1) for i in dataset.images]))
    for image in dataset.images:
        boxes, names, scores = finds(model, image, zooms, 0.15)
        image = oriented(image, boxes) if turn else image
        if dataset.classes != VEHICLES:
            long = from_corners(image.corners)[:, 2:4].max(1) > 1.8 * usual
            image = replace(image, names=np.array(VEHICLES)[(long & turn).astype(int)])
        yield with_doubts(image, boxes[np.isin(names, VEHICLES) & (scores > 0.45)], VEHICLES[0])


def ships(model: Model, source: Path) -> Iterator[LabelledImage]:
    """HRSC2016 leaves small boats unlabelled, which must not be taught as background."""
    for image in read_dataset(source, "train").images:
        boxes, names, _ = finds(model, image, [1], 0.35)
        yield with_doubts(image, boxes[(names == "ship") & (boxes[:, 2:4].max(1) < 70)], "ship")


def ground(model: Model, source: Path) -> Iterator[LabelledImage]:
    """Empty ground is not screened, so what looks like a stray object counts for nothing."""
    for image in read_dataset(source, "train").images:
        boxes, names, scores = finds(model, image, [1, 2, 3], 0.25)
        stray = np.isin(names, [*VEHICLES, "swimming-pool"]) & (scores > 0.45)
        stray |= names == "baseball-diamond"  # Some of the grass is that of ball parks.
        yield with_doubts(image, boxes[stray], VEHICLES[0])


def write_joined(folder: Path, tiles: list[LabelledImage]) -> None:
    write(folder, ((pixels, with_tiny(image, pixels.shape)) for pixels, image in joined(tiles)))


def prepare(name: str, data: Path, model: Model, folder: Path) -> None:
    source, target = data / name, folder / name
    if name == "dota-tiles":
        tiles = sorted(read_dataset(source, "train").images, key=lambda tile: tile.name)
        scenes = [list(own) for _, own in groupby(tiles, lambda tile: tile.name.split("_")[0])]
        with get_context("spawn").Pool() as pool:
            pool.map(partial(write_joined, target / "train"), scenes, 8)
        write(target / "calib", ((None, image) for image in read_dataset(source, "calib").images))
    elif name == "dota-tiles-extra":
        write(target / "train", ((None, with_tiny(i, (512, 512))) for i in read_dataset(source).images))
    elif name == "hrsc2016":
        # Its ports hold unlabelled piers, vehicles, tanks, courts and pools, and its carriers hold aircraft.
        absent = ["ship", "bridge", "ground-track-field", "soccer-ball-field", "roundabout"]
        write_with_calib(target, list(ships(model, source)), 20, absent)
    elif name == "drone-cars":
        write(target / "train", ((None, image) for image in vehicles(model, source, [0.35, 0.5], True)))
    elif name == "drone-street":
        write_with_calib(target, list(vehicles(model, source, [0.4, 0.6], True)), 12, CLASSES)
    elif name == "cars-heading":
        absent = [each for each in CLASSES if each != "roundabout"]  # One view is of a roundabout.
        write(target / "train", ((None, i) for i in vehicles(model, source, [0.5, 0.8], False)), absent)
    else:
        write(target / "train", ((None, image) for image in ground(model, source)))
        write(target / "calib", ((None, image) for image in read_dataset(source, "calib").images))


SETS = (
    "dota-tiles",
    "dota-tiles-extra",
    "hrsc2016",
    "drone-cars",
    "drone-street",
    "cars-heading",
    "background",
    "background-wild",
)

if __name__ == "__main__":
    detector = skysift.load(sys.argv[2])
    for each in sys.argv[4:] or SETS:
        prepare(each, Path(sys.argv[1]), detector, Path(sys.argv[3]))
        print(f"Wrote {each}", flush=True)
