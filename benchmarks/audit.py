"""Does the audit rescue a scan whose scout is wrong? And does it leave one alone that is right?"""

from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import skysift
from benchmarks.arguments import header, parser_for, row
from benchmarks.scenes import GSD, GSDS, Benchmark, build
from skysift.datasets.labels import Dataset
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import kept
from skysift.imagery import find_images, open_raster
from skysift.runtime.engine import Engine
from skysift.runtime.model import Model

SIDE = 8192
TARGET = 0.98
COPIES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "As it is": lambda rgb: rgb,
    "Hazy": lambda rgb: cv2.transform(rgb, np.c_[0.4 * np.eye(3), [120, 125, 135]]),
    "Dark": lambda rgb: cv2.convertScaleAbs(rgb, alpha=0.3),
    # As in colour infrared: plants turn red, and the other bands move down one place.
    "False colour": lambda rgb: cv2.transform(rgb, np.array([[-0.6, 2.2, -0.6], [1, 0, 0], [0, 1, 0]])),
}
THRESHOLDS = (0.5, 0.9, 0.999)
"""For every class, in place of about 0.08."""
SCALES = (1, 0.5, 0.25)
UHD, PIECE = (3840, 2160), 256


def cut(benchmark: Benchmark) -> tuple[np.ndarray, Dataset]:
    """Of the squares that fit in the scene, the one with the median number of objects, and its labels."""
    labels = read_dataset(benchmark.folder)
    (image,) = labels.images
    centres = image.corners.mean(1)
    with open_raster(image.image) as raster:
        starts = SIDE * np.array(list(np.ndindex(raster.width // SIDE, raster.height // SIDE)))
        inside = ((centres >= starts[:, None]) & (centres < starts[:, None] + SIDE)).all(2)
        k = np.argsort(inside.sum(1), kind="stable")[len(starts) // 2]
        rgb = raster.read(*starts[k], *(starts[k] + SIDE)).rgb
    rows = {name: getattr(image, name)[inside[k]] for name in ("corners", "names", "difficult")}
    rows["corners"] = rows["corners"] - starts[k]
    return rgb, replace(labels, images=(replace(image, name="image", **rows),))


def raised(model: Model, threshold: float) -> Model:
    scout = {"scout": dict.fromkeys(model.classes, threshold), "together": 1}
    thresholds = model.manifest.thresholds.model_copy(update=scout)
    return Model(model.manifest.model_copy(update={"thresholds": thresholds}), model.engine)


class Blind:
    """An engine whose scout sees nothing, and whose detector's scores are multiplied by `scale`."""

    def __init__(self, engine: Engine, scale: float) -> None:
        self._engine, self._scale = engine, scale

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def scout(self, shrunk: np.ndarray) -> np.ndarray:
        return np.zeros_like(self._engine.scout(shrunk))

    def head(self, maps: list[Any], min_score: float) -> list[np.ndarray]:
        boxes, scores, *rest = self._engine.head(maps, min_score / self._scale)
        return [boxes, scores * self._scale, *rest]


def blinded(model: Model, scale: float) -> Model:
    """Its default score is scaled too, so that it reports the same boxes."""
    limits = model.manifest.thresholds
    thresholds = limits.model_copy(update={"min_score": limits.min_score * scale})
    return Model(model.manifest.model_copy(update={"thresholds": thresholds}), Blind(model.engine, scale))


def fields(folder: Path, frames: int, seed: int) -> Iterator[np.ndarray]:
    """4K frames of empty ground: a folder's square images in random order, each turned at random."""
    rng, pieces = np.random.default_rng(seed), []
    for _, path in find_images([folder]):
        with open_raster(path) as raster:
            pieces.append(cv2.resize(raster.read(0, 0, raster.width, raster.height).rgb, (PIECE, PIECE)))
    for _ in range(frames):
        picks = rng.integers(len(pieces), size=(-(-UHD[1] // PIECE), UHD[0] // PIECE))
        rows = [np.hstack([np.rot90(pieces[k], rng.integers(4)) for k in row]) for row in picks]
        yield np.vstack(rows)[: UHD[1]]


def rescue(name: str, model: Model, options: Namespace) -> int:
    """Print a scene's rows, and count those that fall short."""
    benchmark, short = build(name, options.data, options.split, options.folder, options.seed), 0
    original, labels = cut(benchmark)
    faulty = {f"Thresholds of {threshold}": raised(model, threshold) for threshold in THRESHOLDS}
    faulty |= {f"Blind, scores x {scale}": blinded(model, scale) for scale in SCALES}
    settings = {"classes": benchmark.classes, "gsd": GSDS.get(name, GSD)}
    for copy, spoil in COPIES.items():
        rgb = spoil(original)
        ungated = skysift.detect(rgb, model=model, gate="off", **settings)
        for scout, gated in ({"Calibrated": model} | (faulty if rgb is original else {})).items():
            found = skysift.detect(rgb, model=gated, **settings)
            share, report = kept(labels, [ungated], [found]).pooled, found.report
            short += share.count < TARGET * share.total
            result = f"{share.value:.2%} of {share.total:,}" if share.total else "none to keep"
            row(
                name, copy, scout, report.audit.windows, report.audit.lowered, f"{report.scanned:.1%}", result
            )
    return short


def main() -> None:
    parser = parser_for("benchmarks.audit", __doc__, scenes=True)
    parser.add_argument("scenes", nargs="*", default=["sparse", "dense", "needle"])
    parser.add_argument("--frames", type=int, default=20, help="of empty fields")
    options = parser.parse_intermixed_args()
    model = skysift.load(options.model)
    header("Scene", "Copy", "Scout", "Samples", "Lowered", "Scanned", "Kept")
    short = sum(rescue(name, model, options) for name in options.scenes)
    print(f"\n{short} of these runs kept less than {TARGET:.0%}")
    frames = fields(options.data / "background-wild" / options.split, options.frames, options.seed)
    audits = [skysift.detect(rgb, model=model, gsd=GSD).report.audit for rgb in frames]
    samples, boxes = sum(each.windows for each in audits), sum(each.missed for each in audits)
    print(
        f"In {len(audits)} 4K frames of empty fields, the audit took {samples} samples, saw {boxes} new "
        f"boxes and widened the scan of {sum(each.lowered > 0 for each in audits)} frames"
    )


if __name__ == "__main__":
    main()
