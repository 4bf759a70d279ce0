"""What the gate keeps of objects that stand alone: real ones, pasted one by one on real empty ground.

Crowds hide a gate's losses, since one active cell keeps all its neighbours. An object that the scout passes
can still be lost, when another window takes its score just under the threshold.
"""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import rasterio

import skysift
from benchmarks.accuracy import active
from benchmarks.arguments import header, parser_for, row
from benchmarks.scenes import Benchmark
from skysift.datasets.labels import LabelledImage, labelled
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import found
from skysift.files import staging
from skysift.geometry import from_corners, to_corners

CELL, CELLS = 512, 8
"""A scene has this many cells along each side, and each cell holds one object."""
PATCH, LENGTHS = 128, (14, 96)
CLASSES = ("small-vehicle", "large-vehicle", "ship", "plane", "helicopter", "storage-tank")
GSD = 0.25
CONDITIONS = ("plain", "hazy", "dark", "snow-like")
Cutout = tuple[np.ndarray, np.ndarray, str]
"""A square of RGB pixels, the object's box in it, and its class."""


def main() -> None:
    parser = parser_for("benchmarks.lone", __doc__, scenes=True)
    parser.add_argument("--scenes", type=int, default=36, help=f"of {CELLS**2} objects each")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--zoom", action="store_true", help="also enlarge for small classes, as a scan does")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    model, (cutouts, grounds) = skysift.load(args.model, args.device), materials(args.data, args.split)
    header("Condition", "Pasted", "Found ungated", "Kept", "Of cars", "Passed by the scout", "Scanned")
    for condition in args.conditions:
        rows, scanned = [], []
        for k in range(args.scenes):
            rgb, truth = scene(cutouts, grounds, condition, np.random.default_rng([args.seed, k]))
            runs = [
                skysift.detect(rgb, model=model, gate=gate, gsd=GSD, zoom=args.zoom)
                for gate in ("off", "scout")
            ]
            passed = active(model, rgb, truth.corners.mean(1))
            rows.append([*(found(truth, run) for run in runs), passed, truth.names == "small-vehicle"])
            scanned.append(runs[1].report.scanned)
        ungated, gated, passed, cars = np.concatenate(rows, 1)
        shares = (f"{each.mean():.1%}" for each in (gated[ungated], gated[ungated & cars], passed[ungated]))
        row(condition, f"{len(cars):,}", f"{ungated.sum():,}", *shares, f"{np.mean(scanned):.1%}")


def materials(data: Path, split: str) -> tuple[list[list[Cutout]], list[np.ndarray]]:
    """Each tile's objects, and the pictures of empty ground."""
    cutouts = [list(_cutouts(tile)) for tile in read_dataset(data / "dota-tiles", split).images]
    grounds = read_dataset(data / "background-wild", split).images
    return [each for each in cutouts if each], [_rgb(ground) for ground in grounds]


def scene(
    cutouts: list[list[Cutout]], grounds: list[np.ndarray], condition: str, rng: np.random.Generator
) -> tuple[np.ndarray, LabelledImage]:
    """Every condition gets the same objects in the same places. Each tile is as likely as any other."""
    rgb, boxes, names = np.zeros((CELL * CELLS, CELL * CELLS, 3), np.uint8), [], []
    for top, left in CELL * np.array(list(np.ndindex(CELLS, CELLS))):
        ground = np.rot90(grounds[rng.integers(len(grounds))], rng.integers(4))
        ground = cv2.copyMakeBorder(ground, *[CELL // 4] * 2, *[CELL // 4] * 2, cv2.BORDER_REFLECT)
        ground = cv2.resize(ground, (CELL, CELL))  # A few pictures are some pixels short.
        if condition == "snow-like":
            ground = cv2.cvtColor(185 + cv2.cvtColor(ground, cv2.COLOR_RGB2GRAY) // 4, cv2.COLOR_GRAY2RGB)
        own = cutouts[rng.integers(len(cutouts))]
        patch, box, name = own[rng.integers(len(own))]
        x, y = rng.integers(CELL // 4, CELL // 2, 2)
        _paste(patch, box, ground[y : y + PATCH, x : x + PATCH])
        rgb[top : top + CELL, left : left + CELL] = ground
        boxes.append(box + np.array([left + x, top + y, 0, 0, 0]))
        names.append(name)
    gain, veil = {"hazy": (0.45, 115), "dark": (0.35, 0)}.get(condition, (1, 0))
    return cv2.convertScaleAbs(rgb, None, gain, veil), labelled("", None, to_corners(np.array(boxes)), names)


def strewn(mosaic: Benchmark, cutouts: list[list[Cutout]], count: int, seed: int) -> Benchmark:
    """A copy of a mosaic with objects pasted far from all others. Only these are labelled."""
    target = mosaic.folder.with_name(f"{mosaic.folder.name}-lone-{count}")
    if not (target / "labelTxt").is_dir():
        [image], rng = read_dataset(mosaic.folder).images, np.random.default_rng(seed)
        taken, rows = image.corners.mean(1), []
        with staging(target) as scratch:
            copy = shutil.copytree(mosaic.folder / "images", scratch / "images") / image.image.name
            with rasterio.open(copy, "r+") as file:
                while len(rows) < count:
                    x, y = corner = rng.integers((file.width - PATCH, file.height - PATCH))
                    if abs(taken - corner).max(1).min() < CELL:
                        continue
                    own, window = cutouts[rng.integers(len(cutouts))], ((y, y + PATCH), (x, x + PATCH))
                    patch, box, name = own[rng.integers(len(own))]
                    under = file.read(window=window).transpose(1, 2, 0).copy()
                    _paste(patch, box, under)
                    file.write(under.transpose(2, 0, 1), window=window)
                    rows.append([*(to_corners(box) + corner).round(1).ravel(), name, 0])
                    taken = np.vstack([taken, corner])
            (scratch / "labelTxt").mkdir()
            np.savetxt(scratch / "labelTxt" / f"{image.name}.txt", rows, "%s")
    return replace(mosaic, folder=target)


def _paste(patch: np.ndarray, box: np.ndarray, under: np.ndarray) -> None:
    alpha = _alpha(box)
    under[:] = cv2.blendLinear(patch, under, alpha, 1 - alpha)


def _rgb(image: LabelledImage) -> np.ndarray:
    return cv2.imread(image.image, cv2.IMREAD_COLOR_RGB)


def _cutouts(tile: LabelledImage) -> Iterator[Cutout]:
    rgb = np.pad(_rgb(tile), [(PATCH // 2,) * 2] * 2 + [(0, 0)])
    whole = ((tile.corners > 4) & (tile.corners < np.array(rgb.shape[1::-1]) - PATCH - 4)).all((1, 2))
    usable = whole & ~tile.difficult & np.isin(tile.names, CLASSES)
    for box, name in zip(from_corners(tile.corners)[usable], tile.names[usable], strict=True):
        if LENGTHS[0] <= box[2:4].max() <= LENGTHS[1]:
            x, y = box[:2].astype(int)
            yield rgb[y : y + PATCH, x : x + PATCH], box - (x - PATCH // 2, y - PATCH // 2, 0, 0, 0), name


def _alpha(box: np.ndarray) -> np.ndarray:
    """1 on the box, fading out over two pixels of the ground around it."""
    outline = to_corners(box + np.array([-0.5, -0.5, 2, 2, 0])) * 16
    mask = cv2.fillConvexPoly(np.zeros((PATCH, PATCH), np.float32), outline.astype(np.int32), 1, shift=4)
    return cv2.GaussianBlur(mask, (5, 5), 0.8)


if __name__ == "__main__":
    main()
