"""Does enlarging a coarse scene help? Real images are reduced, then scanned at several resolutions.

Usage: python -m benchmarks.coarse DATA
"""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import skysift
from skysift.datasets.labels import Dataset, LabelledImage
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import precision_recall
from skysift.imagery import open_raster
from skysift.runtime.model import Model

COARSE = (1.5, 2.5, 4.0)
TARGETS = (None, 1.0, 0.5)


def scan(model: Model, image: LabelledImage, coarse: float, target: float | None) -> skysift.Detections:
    """Detections in the original's pixels, from a copy at `coarse` metres that is enlarged to `target`."""
    with open_raster(image.image) as raster:
        rgb = raster.read(0, 0, raster.width, raster.height).rgb
    side = max(round(len(rgb) * image.gsd / coarse), 1)
    with open_raster(cv2.resize(rgb, (side, side), interpolation=cv2.INTER_AREA)) as raster:
        view = raster.resampled(coarse / (target or coarse))
        found = skysift.detect(view.read(0, 0, view.width, view.height).rgb, model=model)
    scale = np.array([len(rgb) / view.width] * 4 + [1])
    return replace(found, boxes=found.boxes * scale, scene=replace(found.scene, name=image.name))


def main(data: Path) -> None:
    model = skysift.load(device="cpu")
    airports, tiles = (
        read_dataset(data / "airbus-aircraft", "train"),
        read_dataset(data / "dota-tiles", "calib"),
    )
    sets: dict[str, Dataset] = {
        "Airports": replace(airports, images=tuple(replace(image, gsd=0.5) for image in airports.images[:6])),
        "DOTA tiles": replace(
            tiles, images=tuple(image for image in tiles.images if 0 < (image.gsd or 0) < 1)
        ),
    }
    print("Precision / recall, matched by centre\n")
    print("| Set | Scene | As it is | At 1 m | At 0.5 m |\n|---|---|---|---|---|")
    for name, labels in sets.items():
        for coarse in COARSE:
            runs = ([scan(model, image, coarse, target) for image in labels.images] for target in TARGETS)
            cells = (
                " / ".join(f"{s.value or 0:.2f}" for s in precision_recall(labels, run, "centre"))
                for run in runs
            )
            print(f"| {name} | {coarse:g} m | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
