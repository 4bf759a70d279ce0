"""Does the audit rescue a scan whose scout is wrong? Thresholds are raised, and scenes are spoilt."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

import skysift
from benchmarks.arguments import header, parser_for, row
from benchmarks.scenes import Benchmark, build
from skysift.datasets.labels import Dataset
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import kept
from skysift.imagery import open_raster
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


def main() -> None:
    parser = parser_for("benchmarks.audit", __doc__, scenes=True)
    parser.add_argument("scenes", nargs="*", default=["sparse", "dense", "needle"])
    options = parser.parse_intermixed_args()
    model, short = skysift.load(options.model), 0
    header("Scene", "Copy", "Thresholds", "Lowered", "Scanned", "Kept")
    for name in options.scenes:
        benchmark = build(name, options.data, options.split, options.folder, options.seed)
        original, labels = cut(benchmark)
        for copy, spoil in COPIES.items():
            rgb = spoil(original)
            ungated = skysift.detect(rgb, model=model, classes=benchmark.classes, gate="off")
            for threshold in (None, *THRESHOLDS) if rgb is original else (None,):
                gated = raised(model, threshold) if threshold else model
                found = skysift.detect(rgb, model=gated, classes=benchmark.classes)
                share, report = kept(labels, [ungated], [found]).pooled, found.report
                short += share.count < TARGET * share.total
                cells = name, copy, threshold or "Calibrated", report.audit.lowered, f"{report.scanned:.1%}"
                result = f"{share.value:.2%} of {share.total:,}" if share.total else "none to keep"
                row(*cells, result)
    print(f"\n{short} of these runs kept less than {TARGET:.0%}")


if __name__ == "__main__":
    main()
