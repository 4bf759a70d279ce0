"""Datasets decoded once into a scratch file, as plots from which any window can be cut quickly."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from skysift.errors import SkysiftError
from skysift.formats.datasets import read_dataset, splits
from skysift.formats.labels import Dataset, LabelledImage
from skysift.geometry import crop, from_corners, to_corners
from skysift.imagery import open_raster
from skysift.runtime.engine import cores
from skysift.scan.workers import in_order

PLOT = 1536
"""Larger images are cut into plots of at most this side, without overlap, so some can be held out."""
HELD_OUT = 0.1
"""The share of plots set aside from a dataset that has no calib split."""


@dataclass(frozen=True, eq=False)
class Plot:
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

    @property
    def occupied(self) -> bool:
        return not self.difficult.all()


@dataclass(frozen=True, eq=False)
class Corpus:
    classes: tuple[str, ...]
    train: list[Plot]
    calib: list[Plot]
    sources: list[dict[str, Any]]
    """What each dataset gave, for the record."""
    notes: list[str]
    spool: Path
    digest: str
    """Changes whenever a pixel or a label does."""

    def pixels(self, plot: Plot) -> np.ndarray:
        """(H, W, 3), mapped rather than read: memory follows the windows cut, not the dataset."""
        return np.memmap(self.spool, np.uint8, "r", plot.offset, (plot.height, plot.width, 3))

    def labels_of(self, plots: Sequence[Plot]) -> Dataset:
        names = np.array(self.classes)
        images = (
            LabelledImage(p.name, None, to_corners(p.boxes), names[p.labels], p.difficult, p.gsd, p.area)
            for p in plots
        )
        return Dataset(Path("the held-out images"), tuple(images), self.classes)


def load_corpus(
    paths: Sequence[Path], spool: Path, classes: Sequence[str] | None = None, *, training: bool = True
) -> Corpus:
    """Decode the train and calib splits of `paths` into `spool`. Val and test splits are never read.

    Without `training`, only images to calibrate on are wanted: the calib split, or else all that is given.
    """
    sets = [_read_splits(path, training) for path in paths]
    named = tuple(dict.fromkeys(name for parts in sets for part in parts.values() for name in part.classes))
    classes = tuple(classes or named)
    if not named:
        raise SkysiftError(f"there are no labelled objects in {', '.join(map(str, paths))}")
    if strangers := [name for name in named if name not in classes]:
        raise SkysiftError(f"the model has no class {strangers[0]!r}; it has {', '.join(classes)}")
    corpus, digest = Corpus(classes, [], [], [], [], spool, ""), hashlib.sha256()
    with spool.open("wb") as file:
        for path, parts in zip(paths, sets, strict=True):
            declared = {name for part in parts.values() for name in part.classes}
            labelled = np.array([name in declared or not declared for name in classes])
            plots: dict[str, list[Plot]] = {split: [] for split in parts}
            for split, part in parts.items():
                corpus.notes.extend(note for note in part.notes if note not in corpus.notes)
                for plot, rgb in _decode(part, classes, labelled):
                    plots[split].append(replace(plot, name=f"{plot.name}@{file.tell()}", offset=file.tell()))
                    file.write(rgb.data)
                    for array in (rgb[::7, ::7], plot.boxes.round(2), plot.labels, plot.difficult, labelled):
                        digest.update(array.tobytes())
            train, calib = (
                (plots.get("train", []), plots["calib"]) if "calib" in plots else _hold_out(plots["train"])
            )
            corpus.train.extend(train)
            corpus.calib.extend(calib)
            corpus.sources.append(
                {
                    "name": path.resolve().name,
                    "classes": [name for name in classes if name in declared],
                    "plots": len(train),
                    "objects": sum(int((~plot.difficult).sum()) for plot in train),
                    "held_out_plots": len(calib),
                }
            )
    if not any(plot.occupied for plot in (corpus.train if training else corpus.calib)):
        raise SkysiftError(f"there are no labelled objects to use in {', '.join(map(str, paths))}")
    return replace(corpus, digest=digest.hexdigest())


@contextmanager
def scratch_spool(folder: Path) -> Iterator[Path]:
    """A path in `folder` for `load_corpus` to decode into. A rerun clears a killed run's."""
    path, existed = folder / ".decoded-images", folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield path
    except OSError as error:
        raise SkysiftError(f"cannot keep the decoded images in {folder}: {error}") from error
    finally:
        with suppress(OSError):
            path.unlink(missing_ok=True)
            if not existed:
                folder.rmdir()  # Only if the run left nothing in it.


def area_mask(rings: Sequence[np.ndarray], shape: tuple[int, int], cell: int) -> np.ndarray:
    """Which of the (rows, columns) cells lie inside the even-odd fill of `rings`."""
    outlines = [np.round((ring / cell - 0.5) * 16).astype(np.int32) for ring in rings]
    return cv2.fillPoly(np.zeros(shape, np.uint8), outlines, (1,), shift=4).view(bool)


def _read_splits(path: Path, training: bool) -> dict[str, Dataset]:
    held = splits(path)
    if not training:
        return {"calib": read_dataset(path, "calib" if len(held) > 1 else None)}
    parts = {"train": read_dataset(path, "train" if held else None)}
    return parts | ({"calib": read_dataset(path, "calib")} if "calib" in held else {})


def _hold_out(plots: list[Plot]) -> tuple[list[Plot], list[Plot]]:
    """A seeded tenth of the occupied plots and of the empty ones, but never the only one."""
    held = set()
    for occupied in (True, False):
        rows = np.random.default_rng(0).permutation(
            [k for k, plot in enumerate(plots) if plot.occupied == occupied]
        )
        held.update(rows[: max(round(HELD_OUT * len(rows)), int(len(rows) > 2))].tolist())
    return [plot for k, plot in enumerate(plots) if k not in held], [plots[k] for k in sorted(held)]


def _decode(
    dataset: Dataset, classes: tuple[str, ...], labelled: np.ndarray
) -> Iterator[tuple[Plot, np.ndarray]]:
    """Small images are decoded on all cores, and a large one plot by plot as it is consumed."""

    def start(
        image: LabelledImage,
    ) -> tuple[list[tuple[Plot, np.ndarray]], Iterator[tuple[Plot, np.ndarray]]]:
        plots = _plots(image, classes, labelled)
        return [plot for _, plot in zip(range(2), plots, strict=False)], plots

    for first, rest in in_order(start, dataset.images, min(cores(), 8)):
        yield from first
        yield from rest


def _plots(
    image: LabelledImage, classes: tuple[str, ...], labelled: np.ndarray
) -> Iterator[tuple[Plot, np.ndarray]]:
    if image.image is None:
        raise SkysiftError(f"the labels of {image.name} have no image to train on")
    boxes, labels = (
        from_corners(image.corners),
        np.array([classes.index(name) for name in image.names], np.int64),
    )
    with open_raster(image.image) as raster:
        xs, ys = (
            np.linspace(0, n, -(-n // PLOT) + 1).astype(int).tolist() for n in (raster.width, raster.height)
        )
        for y0, y1 in pairwise(ys):
            for x0, x1 in pairwise(xs):
                width, height = x1 - x0, y1 - y0
                area = image.area and tuple(ring - (x0, y0) for ring in image.area)
                moved = boxes - (x0, y0, 0, 0, 0)
                if len(xs) + len(ys) > 4:
                    moved = crop(moved, width, height)
                seen = moved[:, 2] * moved[:, 3] > 0
                if (
                    area
                    and not seen.any()
                    and not area_mask(area, (-(-height // 8), -(-width // 8)), 8).any()
                ):
                    continue
                difficult = image.difficult | (moved[:, 2] * moved[:, 3] < 0.15 * boxes[:, 2] * boxes[:, 3])
                objects = moved[seen], labels[seen], difficult[seen]
                plot = Plot(image.name, width, height, *objects, labelled, area, image.gsd or raster.gsd)
                yield plot, np.ascontiguousarray(raster.read(x0, y0, x1, y1).rgb)
