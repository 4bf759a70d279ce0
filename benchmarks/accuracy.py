"""A model's mAP on dota-tiles, its false alarms on background, and what its scout passes, all unzoomed."""

from pathlib import Path

import cv2
import numpy as np

import skysift
from benchmarks.arguments import parser_for
from benchmarks.errors import marked, sheet
from benchmarks.intervals import mean_ap
from benchmarks.measure import detect_all
from benchmarks.scenes import GROUND, build
from skysift.datasets.labels import Dataset
from skysift.datasets.loading import read_dataset
from skysift.detections import Detections
from skysift.evaluation.gating import Share, kept
from skysift.imagery import open_raster
from skysift.runtime.model import Model
from skysift.scan.inference import ScanView
from skysift.scan.pipeline import SCORING_FLOOR
from skysift.scan.scouting import scout_heat
from skysift.scan.windows import CELL

COMMON = ("plane", "ship", "small-vehicle", "large-vehicle", "tennis-court")
MANY = 50


def main() -> None:
    parser = parser_for("benchmarks.accuracy", __doc__, scenes=True)
    parser.add_argument("--picture", type=Path, help="the false alarms on background")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    model = skysift.load(args.model, args.device)
    tiles, empty = (read_dataset(args.data / name, args.split) for name in ("dota-tiles", "background"))
    found = detect_all(tiles, model, "off", SCORING_FLOOR, zoom=False)
    print(f"mAP {mean_ap(tiles, found)}; of {', '.join(COMMON)}, {mean_ap(tiles, found, COMMON)}")

    alarms = detect_all(empty, model, "scout", None, zoom=False)
    count, megapixels = sum(map(len, alarms)), len(alarms) * GROUND**2 / 1e6
    print(f"{count} boxes on {megapixels:.0f} megapixels of background: {count / megapixels:.2f} to each")
    if args.picture and count:
        pairs = zip(empty.images, alarms, strict=True)
        cv2.imwrite(args.picture, sheet([marked(i, boxes, i.difficult) for i, boxes in pairs if len(boxes)]))

    if model.manifest.thresholds.scout:
        scout(model, tiles, [boxes[boxes.scores >= model.manifest.thresholds.min_score] for boxes in found])
        [scene] = (build("empty", args.data, args.split, args.folder, args.seed).folder / "images").iterdir()
        scanned = skysift.detect(scene, model=model, zoom=False).report.scanned
        print(f"A scan of a mosaic of background covers {scanned:.1%}")


def scout(model: Model, tiles: Dataset, found: list[Detections]) -> None:
    """The scout's own losses, apart from the boxes that change with their window."""
    passed = [
        boxes[active(model, image.image, boxes.boxes[:, :2])]
        for image, boxes in zip(tiles.images, found, strict=True)
    ]
    shares = kept(tiles, found, passed)
    many = {name: share for name, share in shares.classes.items() if share.total >= MANY}
    worst = min(many, key=lambda name: many[name].value)
    named: dict[str, Share] = {
        "all": shares.pooled,
        "lone": shares.lone,
        f"the worst class, {worst}": many[worst],
    }
    print(
        "The scout passes", "; ".join(f"{s.value:.2%} of {s.total:,} ({name})" for name, s in named.items())
    )


def active(model: Model, image: Path | np.ndarray, points: np.ndarray) -> np.ndarray:
    """Which of the points lie on active cells."""
    with open_raster(image) as raster:
        view = ScanView(raster, model, model.labels_of(None), 0)
        ratios = scout_heat(view, view.extent, None)
    columns, rows = (points // CELL).astype(int).clip(0, len(ratios) - 1).T
    return ratios[rows, columns] >= 1


if __name__ == "__main__":
    main()
