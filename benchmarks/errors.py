"""What a model gets wrong on dota-tiles at its default score: by class, by size and by kind."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

import skysift
from benchmarks.arguments import header, parser_for, row
from benchmarks.measure import detect_all
from skysift.datasets.labels import LabelledImage
from skysift.datasets.loading import read_dataset
from skysift.detections import Detections
from skysift.evaluation.gating import found
from skysift.geometry import from_corners, iou
from skysift.scan.pipeline import SCORING_FLOOR

MISSES = ("Found", "Scored too low", "Other class", "Poor box", "Unseen")
ALARMS = ("Right", "Twice", "Other class", "Poor box", "No label")
SIDES = (16, 32, 96)
SHOWN = 12


def main() -> None:
    parser = parser_for("benchmarks.errors", __doc__, scenes=True)
    parser.add_argument(
        "--picture", type=Path, help="the worst tiles: labels green, misses yellow, boxes red"
    )
    args = parser.parse_args()
    model, labels = skysift.load(args.model), read_dataset(args.data / "dota-tiles", args.split)
    least, images = model.manifest.thresholds.min_score, labels.images
    every = detect_all(labels, model, "off", SCORING_FLOOR, zoom=False)
    sure = [boxes[boxes.scores >= least] for boxes in every]
    misses = list(map(kinds_of_miss, images, sure, every, strict=True))
    alarms = list(map(kinds_of_alarm, images, sure, strict=True))

    boxes = from_corners(np.concatenate([image.corners for image in images]))
    sizes = np.array([f"Under {side} px" for side in SIDES] + ["Larger"])
    names = np.concatenate([image.names for image in images])
    table("Objects", MISSES, np.concatenate(misses), names)
    table("Objects", MISSES, np.concatenate(misses), sizes[np.digitize(boxes[:, 2:4].prod(1) ** 0.5, SIDES)])
    table("Boxes", ALARMS, np.concatenate(alarms), np.concatenate([each.names for each in sure]))
    if args.picture:
        worst = np.argsort([-(m > 0).sum() - (a > 0).sum() for m, a in zip(misses, alarms, strict=True)])
        cv2.imwrite(args.picture, sheet([marked(images[k], sure[k], misses[k] > 0) for k in worst[:SHOWN]]))


def kinds_of_miss(image: LabelledImage, sure: Detections, every: Detections) -> np.ndarray:
    """Per object, an index into MISSES, or -1 for a difficult one."""
    overlap, same = iou(from_corners(image.corners), every.boxes), image.names[:, None] == every.names
    reported = np.arange(len(every)) < len(sure)  # They come best first.
    other, poor = (overlap > 0.5) & ~same & reported, (overlap > 0.1) & same
    kinds = [image.difficult, found(image, sure), other.any(1), found(image, every), poor.any(1)]
    return np.select(kinds, [-1, 0, 2, 1, 3], 4)


def kinds_of_alarm(image: LabelledImage, sure: Detections) -> np.ndarray:
    """Per box, an index into ALARMS, or -1 on a difficult object."""
    overlap, same = iou(sure.boxes, from_corners(image.corners)), sure.names[:, None] == image.names
    hits = (overlap > 0.5) & same
    kinds = [
        hits & image.difficult,
        hits & (hits.cumsum(0) == 1),
        hits,
        overlap > 0.5,
        (overlap > 0.1) & same,
    ]
    return np.select([kind.any(1) for kind in kinds], range(-1, 4), 4)


def table(what: str, columns: Sequence[str], kinds: np.ndarray, groups: np.ndarray) -> None:
    print()
    header("", what, *columns)
    kinds, groups = kinds[kinds >= 0], groups[kinds >= 0]
    for group, count in [("All", len(kinds)), *Counter(groups.tolist()).most_common()]:
        counts = np.bincount(kinds[(groups == group) | (group == "All")], minlength=len(columns))
        row(group, f"{count:,}", *(f"{share:.0%}" for share in counts / count))


def marked(image: LabelledImage, boxes: Detections, missed: np.ndarray) -> np.ndarray:
    """A BGR picture."""
    picture = cv2.imread(image.image)
    layers = {(0, 255, 0): image.corners, (0, 255, 255): image.corners[missed], (0, 0, 255): boxes.corners}
    for colour, corners in layers.items():
        cv2.polylines(picture, list(corners.round().astype(np.int32)), True, colour)
    return picture


def sheet(pictures: list[np.ndarray], columns: int = 4) -> np.ndarray:
    pictures = pictures + [0 * pictures[0]] * (-len(pictures) % columns)
    return np.vstack([np.hstack(pictures[k : k + columns]) for k in range(0, len(pictures), columns)])


if __name__ == "__main__":
    main()
