"""A detector on each kind of imagery: DOTA, tiny objects, big ships, drones, empty ground and another sensor.

Pictures are shown at the stated size, ungated, so that the figures are the weights' own; only the whole
satellite scenes get a default scan, for aircraft. A set that lacks the split is passed over.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

import skysift
from benchmarks.accuracy import COMMON
from benchmarks.arguments import header, parser_for, row
from benchmarks.intervals import mean_ap
from skysift.datasets.labels import Dataset
from skysift.datasets.loading import read_dataset, splits
from skysift.detections import Detections, Scene
from skysift.evaluation.gating import found, precision_recall
from skysift.evaluation.scoring import score
from skysift.geometry import from_corners
from skysift.runtime.model import Model
from skysift.scan.pipeline import SCORING_FLOOR

VEHICLES = ("small-vehicle", "large-vehicle", "car")
TINY = 16
Rows = Iterator[tuple[str, str]]


def main() -> None:
    parser = parser_for("benchmarks.domains", __doc__, scenes=True)
    parser.add_argument("sets", nargs="*", default=SETS, help=f"of {', '.join(SETS)}")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    model = skysift.load(args.model, args.device)
    header("Set", "What", f"{Path(args.model).name} on {args.split}")
    for name in args.sets:
        if args.split in splits(args.data / name):
            for cells in SETS[name](model, read_dataset(args.data / name, args.split)):
                row(name, *cells)


def detected(model: Model, dataset: Dataset, least: float | None = None, zoom: int = 1) -> list[Detections]:
    """Each picture as one window."""
    least, results = least or model.manifest.thresholds.min_score, []
    for image in dataset.images:
        rgb = cv2.resize(cv2.imread(image.image, cv2.IMREAD_COLOR_RGB), None, fx=zoom, fy=zoom)
        [verdict], size = model.detect([rgb], least), rgb.shape[1::-1]
        own = model.trimmed(model.settled(verdict.found, least), *size)
        results.append(Detections(own.boxes, own.scores, own.labels, model.classes, Scene(image.name, *size)))
    return results


def tiles(model: Model, dataset: Dataset) -> Rows:
    every = detected(model, dataset, SCORING_FLOOR)
    yield "mAP", f"{mean_ap(dataset, every)}"
    yield "mAP of the five commonest classes", f"{mean_ap(dataset, every, COMMON)}"
    sure = [each[each.scores >= model.manifest.thresholds.min_score] for each in every]
    tiny = [~i.difficult & (from_corners(i.corners)[:, 2:4].prod(1) < TINY**2) for i in dataset.images]
    hits = np.concatenate(list(map(found, dataset.images, sure, strict=True)))[np.concatenate(tiny)]
    yield f"Objects under {TINY} px that are found", f"{hits.mean():.1%} of {len(hits):,}"
    small = [each[each.boxes[:, 2:4].prod(1) < TINY**2] for each in sure]
    precisions = (f"{precision_recall(dataset, boxes)[0].value:.3f}" for boxes in (sure, small))
    yield f"Precision; of boxes under {TINY} px", "; ".join(precisions)


def ships(model: Model, dataset: Dataset) -> Rows:
    yield "AP50 (VOC12)", f"{score(dataset, detected(model, dataset, SCORING_FLOOR), 'voc12').ap['ship']:.3f}"


def vehicles(model: Model, dataset: Dataset) -> Rows:
    """Either vehicle class is right, and any other is a false alarm."""
    images = tuple(replace(image, names=np.full(len(image.names), "vehicle")) for image in dataset.images)
    other = (~np.isin(model.classes, VEHICLES)).astype(int)
    classes = "vehicle", "other"
    boxes = [replace(each, labels=other[each.labels], classes=classes) for each in detected(model, dataset)]
    yield _by_centre(Dataset(dataset.path, images, classes), boxes)


def aircraft(model: Model, dataset: Dataset) -> Rows:
    images = [image.image for image in dataset.images]
    yield _by_centre(dataset, list(skysift.detect_each(images, model=model, classes="plane")))


def ground(model: Model, dataset: Dataset) -> Rows:
    """The sets are not screened, so some of the vehicles are real."""
    for zoom in (1, 2, 4):
        boxes = detected(model, dataset, zoom=zoom)
        megapixels = sum(each.scene.width * each.scene.height for each in boxes) / 1e6
        cars = np.isin(np.concatenate([each.names for each in boxes]), VEHICLES)
        rates = f"{len(cars) / megapixels:.2f} ({len(cars)}); {(~cars).sum() / megapixels:.2f}"
        yield f"Boxes a megapixel at {zoom}x (how many); without vehicles", rates


def _by_centre(dataset: Dataset, boxes: list[Detections]) -> tuple[str, str]:
    precision, recall = precision_recall(dataset, boxes, "centre")
    return "Precision; recall, by centre", f"{precision.value or 0:.3f}; {recall.value:.3f} of {recall.total}"


SETS = {
    "dota-tiles": tiles,
    "hrsc2016": ships,
    "drone-cars": vehicles,
    "cars-heading": vehicles,
    "drone-street": vehicles,
    "background": ground,
    "background-wild": ground,
    "airbus-aircraft": aircraft,
}

if __name__ == "__main__":
    main()
