"""The benchmark scenes, built from one split of the real imagery. Each is a labelled dataset on disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import rasterio

from skysift.datasets.labels import Dataset, LabelledImage
from skysift.datasets.loading import read_dataset
from skysift.demo.scene import write_scene
from skysift.files import staging
from skysift.geometry.tiling import window_starts
from skysift.imagery import open_raster

PIECE, GROUND = 512, 400
"""The sides of the images in dota-tiles and in background."""

SIZES = {"sparse": (29200, 27620), "cars": (16384, 16384)}
SOUGHT = {"needle": "plane", "cars": "small-vehicle"}
GSDS = {"sparse": 0.15, "dense": 0.15}
"""Mosaics state a resolution at which the shipped model sees them at their own size, as a peer does."""
GSD = 0.3
"""That of the others. The pieces of cars are really brought to it."""

Placement = tuple[LabelledImage, int, int]


@dataclass(frozen=True)
class Benchmark:
    name: str
    folder: Path
    classes: str | None = None
    match: str = "iou"
    zoom: bool = True
    """False for images that state no resolution, which an estimate would have resampled."""

    @property
    def images(self) -> Path:
        return self.folder / "images"

    @property
    def options(self) -> list[str]:
        """For `skysift detect`."""
        return [*(["--classes", self.classes] if self.classes else []), *([] if self.zoom else ["--no-zoom"])]


def build(name: str, data: Path, split: str, folder: Path, seed: int) -> Benchmark:
    """The named scene, made under `folder` unless it is there already."""
    if name == "airports":
        scenes = data / "airbus-aircraft" / ("val" if split == "val" else "train")
        return Benchmark(name, scenes, "plane", "centre", zoom=False)
    target, only = folder / f"{name}-{split}-{seed}", SOUGHT.get(name)
    if not (target / "labelTxt").is_dir():
        rng = np.random.default_rng(seed)
        width, height = SIZES.get(name, (8192, 8192))
        pieces = list(read_dataset(data / "dota-tiles", split).images)
        placed = LAYOUTS[name](pieces, width, height, rng)
        ground = read_dataset(data / "background", split).images if name not in ("needle", "dense") else ()
        with staging(target) as scratch:
            _write(scratch, name, width, height, placed, [*_countryside(ground, width, height, rng), *placed])
        print(f"Built {name}: {occupied_share(placed, width, height, only):.1%} of tiles are occupied")
    return Benchmark(name, target, only)


def cut_of(scene: Benchmark, side: int) -> Benchmark:
    """The top left of a mosaic, as a scene of its own."""
    target = scene.folder.with_name(f"{scene.folder.name}-{side}")
    if not (target / "labelTxt").is_dir():
        [image] = read_dataset(scene.folder).images
        with open_raster(image.image) as raster, staging(target) as scratch:
            write_scene(raster.read(0, 0, side, side).rgb, scratch / "images" / image.image.name, raster.gsd)
            (scratch / "labelTxt").mkdir()
            inside = (image.corners.mean(1) < side).all(1)
            np.savetxt(scratch / "labelTxt" / f"{scene.name}.txt", _rows(image, 0, 0)[inside], "%s")
    return replace(scene, folder=target)


def sought(labels: Dataset, name: str | None) -> Dataset:
    """The labels in which objects of other classes than `name` count for nothing."""
    images = (replace(image, difficult=image.difficult | (image.names != name)) for image in labels.images)
    return replace(labels, images=tuple(images)) if name else labels


def occupied_share(placed: list[Placement], width: int, height: int, only: str | None = None) -> float:
    """The share of DOTA's 1024 px tiles that hold the centre of an object, or of one of class `only`."""
    centres = [
        image.corners.mean(1)[(image.names == only) | (only is None)] + (x, y) for image, x, y in placed
    ]
    points = np.concatenate([np.zeros((0, 2)), *centres])
    offsets = (points[:, k, None] - window_starts(side, 1024, 200) for k, side in enumerate((width, height)))
    columns, rows = (((offset >= 0) & (offset < 1024)).astype(np.float32) for offset in offsets)
    return float((rows.T @ columns > 0).mean())


def _sparse(
    pieces: list[LabelledImage], width: int, height: int, rng: np.random.Generator
) -> list[Placement]:
    """Clusters of 1x1 to 4x4 pieces at any pixel offset, until 14% of the tiles hold objects."""
    supply, placed = _shuffled(pieces, rng), []
    taken: list[np.ndarray] = []
    while occupied_share(placed, width, height) < 0.139:
        shape = rng.integers(1, 5, 2)
        start = rng.integers(0, np.array([width, height]) - shape * PIECE)
        bounds = np.r_[start, start + shape * PIECE]
        if any((bounds[:2] < other[2:]).all() and (other[:2] < bounds[2:]).all() for other in taken):
            continue
        cluster = [(next(supply), *(start + np.array(cell) * PIECE).tolist()) for cell in np.ndindex(*shape)]
        if occupied_share(placed + cluster, width, height) <= 0.142:
            placed += cluster
            taken.append(bounds)
    return placed


def _cars(pieces: list[LabelledImage], width: int, height: int, rng: np.random.Generator) -> list[Placement]:
    """As sparse, of the pieces that hold cars and are finer than `GSD`, each reduced to it."""
    fine = [piece for piece in pieces if piece.gsd and piece.gsd <= GSD and SOUGHT["cars"] in piece.names]
    return _sparse([replace(p, corners=p.corners * _side(p) / PIECE) for p in fine], width, height, rng)


def _side(piece: LabelledImage) -> int:
    """At `GSD`."""
    return round(PIECE * piece.gsd / GSD)


def _dense(pieces: list[LabelledImage], width: int, height: int, rng: np.random.Generator) -> list[Placement]:
    supply = _shuffled(pieces, rng)
    return [(next(supply), x, y) for y in range(0, height, PIECE) for x in range(0, width, PIECE)]


def _needle(
    pieces: list[LabelledImage], width: int, height: int, rng: np.random.Generator
) -> list[Placement]:
    """Pieces without aircraft, with some swapped for pieces with, until one tile in twenty holds aircraft."""
    placed = _dense([piece for piece in pieces if "plane" not in piece.names], width, height, rng)
    supply = _shuffled([piece for piece in pieces if "plane" in piece.names], rng)
    while occupied_share(placed, width, height, "plane") < 0.0499:
        trial, k = placed.copy(), int(rng.integers(len(placed)))
        trial[k] = next(supply), *placed[k][1:]
        if occupied_share(trial, width, height, "plane") < 0.0501:
            placed = trial
    return placed


LAYOUTS: dict[str, Callable[..., list[Placement]]] = {
    "sparse": _sparse,
    "cars": _cars,
    "needle": _needle,
    "dense": _dense,
    "empty": lambda *_: [],
}
NAMES = ("sparse", "needle", "airports", "dense")


def _shuffled(images: list[LabelledImage], rng: np.random.Generator) -> Iterator[LabelledImage]:
    """Every image once, in random order, before any comes again."""
    while True:
        yield from (images[k] for k in rng.permutation(len(images)))


def _countryside(
    ground: tuple[LabelledImage, ...], width: int, height: int, rng: np.random.Generator
) -> list[Placement]:
    supply = _shuffled(list(ground), rng)
    return [(next(supply), x, y) for y in range(0, height, GROUND) for x in range(0, width, GROUND) if ground]


@cache
def _pixels(path: Path, side: int | None) -> np.ndarray:
    with open_raster(path) as raster:
        rgb = raster.read(0, 0, raster.width, raster.height).rgb
    return cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA) if side else rgb


def _write(
    folder: Path, name: str, width: int, height: int, labelled: list[Placement], layers: list[Placement]
) -> None:
    """A tiled JPEG GeoTIFF without overviews, painted strip by strip, and its labels."""
    (folder / "images").mkdir()
    (folder / "labelTxt").mkdir()
    gsd = GSDS.get(name, GSD)
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(gsd, 0, 500_000, 0, -gsd, 5_000_000)}
    sides = {image.image: _side(image) for image, _, _ in labelled} if name == "cars" else {}
    layout = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}
    with rasterio.open(
        folder / "images" / f"{name}.tif", "w", "GTiff", width, height, 3, dtype="uint8", **place, **layout
    ) as file:
        for top in range(0, height, 1024):
            strip = np.zeros((min(1024, height - top), width, 3), np.uint8)
            for image, x, y in layers:
                if top - PIECE < y < top + len(strip):
                    part = _pixels(image.image, sides.get(image.image))
                    part = part[max(top - y, 0) : top + len(strip) - y, : width - x]
                    strip[max(y - top, 0) :, x:][: part.shape[0], : part.shape[1]] = part
            file.write(strip.transpose(2, 0, 1), window=((top, top + len(strip)), (0, width)))
    rows = [row for placement in labelled for row in _rows(*placement)]
    np.savetxt(folder / "labelTxt" / f"{name}.txt", rows, "%s")


def _rows(image: LabelledImage, x: int, y: int) -> np.ndarray:
    """The lines of a DOTA label file for an image placed at (x, y)."""
    corners = (image.corners + np.array([x, y])).reshape(-1, 8).round(1)
    return np.c_[corners.astype(str), image.names, image.difficult.astype(int)]
