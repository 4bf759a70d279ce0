"""Labelled images as chips: pieces of a size that can be decoded, held out and cut from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np

from skysift.datasets.labels import Dataset, LabelledImage
from skysift.datasets.renaming import Rename
from skysift.errors import SkysiftError
from skysift.geometry import crop, facing, from_corners, hulls
from skysift.imagery import Raster, open_raster
from skysift.runtime.engine import cores
from skysift.scan.resolution import fitting
from skysift.scan.workers import in_order

CHIP = 1536
"""Larger images are cut into chips of at most this side, without overlap, so some can be held out."""
HELD_OUT = 0.1
"""The share of chips set aside from a dataset that has no calib split."""


@dataclass(frozen=True)
class Naming:
    """Where labels get their classes from, as in `read_dataset`."""

    class_field: str | None = None
    rename: Rename = None


AS_LABELLED = Naming()


@dataclass(frozen=True)
class Intake:
    """How images and their labels become chips."""

    whole: bool = False
    """Each image to train on is one chip, however large."""
    resize: tuple[int, int] | None = None
    """The longer and the shorter side that each image is scaled to fit, as one chip."""
    headed: bool = False
    """Angles are headings. An object without one is difficult."""
    upright: bool = False
    """Detections are compared with the upright boxes around the objects."""
    learn_difficult: bool = False
    """In the train split, difficult objects are objects like any other."""
    only: tuple[str, ...] = ()
    """If given, the objects of all other classes are background."""
    hold_out: float = HELD_OUT
    naming: Naming = AS_LABELLED


@dataclass(frozen=True, eq=False)
class Chip:
    name: str
    width: int
    height: int
    boxes: np.ndarray
    labels: np.ndarray
    difficult: np.ndarray
    labelled: np.ndarray
    """(K,) the classes that its dataset labels."""
    area: tuple[np.ndarray, ...] | None
    gsd: float | None
    offset: int = 0
    """Where its pixels start in the scratch file."""
    headed: bool = False
    """Whether each box's angle is the way that its object faces."""
    pitch: int = 0
    """For a part of a wider image in the scratch file, that image's width."""
    dataset: str = ""
    """The name of its dataset's folder."""

    @property
    def occupied(self) -> bool:
        return not self.difficult.all()

    @property
    def uncut(self) -> np.ndarray:
        """(N,) which of its objects do not touch its edge."""
        bounds = hulls(self.boxes)
        return (bounds[:, :2] > 1).all(1) & (bounds[:, 2:] + 1 < (self.width, self.height)).all(1)


Piece = tuple[Chip | None, np.ndarray]
"""A chip and its pixels, or the first rows of them; or, without a chip, the next rows."""


def in_parts(images: Sequence[Chip]) -> list[Chip]:
    """Whole images of the scratch file as chips of the usual size, on the same pixels."""
    return [
        replace(
            chip,
            name=f"{image.name}+{x}+{y}",
            offset=image.offset + 3 * (y * image.width + x),
            pitch=image.width,
        )
        for image in images
        for chip, x, y in _parts(image)
    ]


def area_mask(rings: Sequence[np.ndarray], shape: tuple[int, int], cell: int) -> np.ndarray:
    """Which of the (rows, columns) cells lie inside the even-odd fill of `rings`."""
    outlines = [np.round((ring / cell - 0.5) * 16).astype(np.int32) for ring in rings]
    return cv2.fillPoly(np.zeros(shape, np.uint8), outlines, (1,), shift=4).view(bool)


def decode(
    dataset: Dataset, classes: tuple[str, ...], labelled: np.ndarray, intake: Intake
) -> Iterator[Piece]:
    """Small images are decoded on all cores, and a large one piece by piece as it is consumed."""

    def start(image: LabelledImage) -> tuple[list[Piece], Iterator[Piece]]:
        pieces = _pieces(image, classes, labelled, intake)
        return [piece for _, piece in zip(range(2), pieces, strict=False)], pieces

    for first, rest in in_order(start, dataset.images, min(cores(), 8)):
        yield from first
        yield from rest


def _pieces(
    image: LabelledImage, classes: tuple[str, ...], labelled: np.ndarray, intake: Intake
) -> Iterator[Piece]:
    if image.image is None:
        raise SkysiftError(f"the labels of {image.name} have no image to train on")
    with open_raster(image.image) as original:
        raster = original.resampled(fitting(original, intake.resize)) if intake.resize else original
        scale = np.array([raster.width / original.width, raster.height / original.height])
        boxes, difficult = from_corners(image.corners * scale), image.difficult & (not intake.learn_difficult)
        if intake.headed and len(boxes):
            headings = np.full(len(boxes), np.nan) if image.headings is None else image.headings
            boxes, difficult = facing(boxes, np.nan_to_num(headings)), difficult | np.isnan(headings)
        labels = np.array([classes.index(name) for name in image.names], np.int64)
        area, gsd = image.area and tuple(ring * scale for ring in image.area), image.gsd or original.gsd
        gsd = gsd and gsd / float(scale.mean())
        size = raster.width, raster.height
        whole = Chip(image.name, *size, boxes, labels, difficult, labelled, area, gsd, headed=intake.headed)
        if intake.whole or intake.resize:
            yield from _in_bands(whole, raster)
            return
        for chip, x, y in _parts(whole):
            yield chip, np.ascontiguousarray(raster.read(x, y, x + chip.width, y + chip.height).rgb)


def _in_bands(whole: Chip, raster: Raster) -> Iterator[Piece]:
    rows = max(CHIP**2 // whole.width, 256)
    for y in range(0, whole.height, rows):
        rgb = raster.read(0, y, whole.width, min(y + rows, whole.height)).rgb
        yield None if y else whole, np.ascontiguousarray(rgb)


def _parts(whole: Chip) -> Iterator[tuple[Chip, int, int]]:
    """Each chip of an image, and its x and y."""
    xs, ys = (np.linspace(0, n, -(-n // CHIP) + 1).astype(int).tolist() for n in (whole.width, whole.height))
    for y0, y1 in pairwise(ys):
        for x0, x1 in pairwise(xs):
            width, height = x1 - x0, y1 - y0
            area = whole.area and tuple(ring - (x0, y0) for ring in whole.area)
            moved = whole.boxes - (x0, y0, 0, 0, 0)
            if len(xs) + len(ys) > 4:
                moved = crop(moved, width, height)
            shown = moved[:, 2] * moved[:, 3]
            seen = shown > 0
            if area and not seen.any() and not area_mask(area, (-(-height // 8), -(-width // 8)), 8).any():
                continue
            difficult = whole.difficult | (shown < 0.15 * whole.boxes[:, 2] * whole.boxes[:, 3])
            objects = {"boxes": moved[seen], "labels": whole.labels[seen], "difficult": difficult[seen]}
            yield replace(whole, width=width, height=height, area=area, **objects), x0, y0
