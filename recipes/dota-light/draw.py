"""Write the few drawn scenes that the shipped model trains on, so that it knows the demo's objects.

Usage: python recipes/dota-light/draw.py FOLDER
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from skysift.datasets.classes import DOTA_CLASSES
from skysift.demo.scene import draw_scene

SPLITS = {"train": (range(1000, 1040), 1), "calib": (range(2000, 2002), 0)}
"""Seeds, none of which the demo or the tests use, and sites per scene. With no object in calib, no drawn one
enters a threshold or a score."""


def main(folder: Path) -> None:
    for split, (seeds, sites) in SPLITS.items():
        images, labels = folder / split / "images", folder / split / "labelTxt"
        images.mkdir(parents=True, exist_ok=True)
        labels.mkdir(exist_ok=True)
        (folder / split / "classes.txt").write_text("\n".join(DOTA_CLASSES[:15]))
        for seed in seeds:
            rgb, truth = draw_scene(768, 768, sites, seed)
            cv2.imwrite(str(images / f"{truth.name}.webp"), rgb[..., ::-1], [cv2.IMWRITE_WEBP_QUALITY, 90])
            rows = np.c_[truth.corners.reshape(-1, 8).round(1).astype(str), truth.names]
            np.savetxt(labels / f"{truth.name}.txt", rows, "%s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
