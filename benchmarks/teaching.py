"""A scripted user teaches a new class in rounds, on suggested ground and on randomly chosen ground.

The user first checks patches that hold 20 objects in all. In each later round they correct the model's boxes
on further patches, from the labels. Every round is scored on images that the user never sees.
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

import skysift
from benchmarks.arguments import header, parser_for, row
from skysift.datasets.labels import Dataset, LabelledImage, labelled, upright_corners
from skysift.datasets.loading import read_dataset
from skysift.detections import Detections
from skysift.evaluation.scoring import score
from skysift.geometry import from_corners, iou
from skysift.imagery import open_raster
from skysift.review.lessons import Lesson, polygon
from skysift.review.suggesting import FLOOR, Patch, patch_side, suggest
from skysift.review.teaching import teach
from skysift.scan.pipeline import SCORING_FLOOR

FIRST_BOXES, CORRECTIONS, PATCHES = 20, 43, 10
"""A later round ends at so many corrections or patches, so three rounds and the first stay within 150."""
GOOD_BOX = 0.7
"""The user keeps the model's box as it is from this IoU up, and otherwise redraws it."""
POOL = 60
"""The most images in the user's project."""
TASKS = ("hrsc2016", "drone-cars", "boulders")


class Task(NamedTuple):
    project: list[LabelledImage]
    test: Dataset


def load_task(name: str, data: Path, tuning: bool) -> Task:
    """With one class, of a name that the model lacks. For tuning, the test is other training images."""
    if name == "boulders":
        photos = json.loads(Path(__file__).with_name("boulders.json").read_text())
        train, test = (
            [_boulders(data, *each) for each in photos[split].items()] for split in ("train", "val")
        )
    else:
        train, test = (list(read_dataset(data / name, split).images) for split in ("train", "val"))
    if tuning:
        train, test = [image for k, image in enumerate(train) if k % 3], train[::3][:POOL]
    new = {"hrsc2016": "hull", "drone-cars": "automobile", "boulders": "boulder"}[name]
    train, test = (
        [replace(each, names=np.full(len(each.names), new)) for each in part] for part in (train, test)
    )
    chosen = np.sort(np.random.default_rng(0).permutation(len(train))[:POOL])
    return Task([train[k] for k in chosen], Dataset(data / name, tuple(test), (new,)))


def _boulders(data: Path, name: str, labels: dict[str, list[list[int]]]) -> LabelledImage:
    boxes = np.reshape(labels["boulders"] + labels["doubtful"], (-1, 4))
    doubtful = np.arange(len(boxes)) >= len(labels["boulders"])
    path, area = data / "drone-photos/beach" / f"{name}.JPG", tuple(upright_corners(labels["area"]))
    return labelled(name, path, upright_corners(boxes), ["boulder"] * len(boxes), doubtful, area=area)


class User:
    """Knows the labels, and keeps a lesson for each image."""

    def __init__(self, images: Sequence[LabelledImage], seed: int) -> None:
        self.images, self.rng, self.corrections = images, np.random.default_rng(seed), 0
        self.lessons = [Lesson(each.image, unsure=each.corners[each.difficult]) for each in images]
        self.sizes = []
        for each in images:
            with open_raster(each.image) as raster:
                self.sizes.append(np.array([raster.width, raster.height]))

    def begin(self) -> None:
        """Check the ground around an object of one image after another, until it holds the first boxes."""
        side = patch_side([], [Lesson(each.image, each.corners) for each in self.images])
        for k in self.rng.integers(len(self.images), size=1000).tolist():
            if self.corrections < FIRST_BOXES and len(centres := self.images[k].corners.mean(1)):
                self.correct(self.patch(k, self.rng.choice(centres), side), None, FIRST_BOXES, idle=False)

    def patch(self, image: int, centre: np.ndarray, side: int) -> Patch:
        sides = np.minimum(self.sizes[image], side)
        low = (centre - sides / 2).clip(0, self.sizes[image] - sides)
        return Patch(image, *map(int, (*low, *(low + sides))), "")

    def random_patches(self, side: int) -> Iterator[Patch]:
        for k in self.rng.integers(len(self.images), size=1000).tolist():
            patch = self.patch(k, self.rng.random(2) * self.sizes[k], side)
            ground = polygon(patch.outline)
            if (ground & self.lessons[k].checked_ground()).area < ground.area / 2:
                yield patch

    def correct(self, patch: Patch, shown: Detections | None, budget: int, idle: bool = True) -> bool:
        """Put the patch right and mark it as checked, unless that would pass `budget`.

        Drawing, redrawing and rejecting a box are one correction each. Without `idle`, a patch that needs
        none is passed over.
        """
        image, lesson = self.images[patch.image], self.lessons[patch.image]
        ground = polygon(patch.outline) & (polygon(image.area[0]) if image.area else polygon(patch.outline))
        new = ground - lesson.checked_ground()

        def inside(corners: np.ndarray) -> np.ndarray:
            return shapely.intersects_xy(new, corners.mean(1))

        rows = np.flatnonzero(inside(image.corners) & ~image.difficult)
        corners, rejected, cost = image.corners[rows], np.zeros((0, 4, 2)), len(rows)
        if shown is not None and len(shown):
            fits = iou(from_corners(image.corners), shown.boxes.astype(np.float64))
            good = fits[rows].max(1) >= GOOD_BOX
            corners[good] = shown.corners[fits[rows].argmax(1)[good]]
            matched = np.isin(np.arange(len(shown)), fits.argmax(1)[fits.max(1) > 0.1])
            spare = inside(shown.corners) & ~matched
            rejected = shown.corners[spare & (fits.max(0, initial=0) <= 0.1)]
            cost += int(spare.sum() - good.sum())
        if self.corrections + cost > budget or not (cost or idle) or not ground.area:
            return False
        self.corrections += cost
        self.lessons[patch.image] = replace(
            lesson,
            corners=np.concatenate([lesson.corners, corners]),
            names=np.concatenate([lesson.names, image.names[rows]]),
            rejected=np.concatenate([lesson.rejected, rejected]),
            checked=[*lesson.checked, shapely.get_coordinates(ground)],
        )
        return True

    def answer(self, found: Sequence[Detections], min_score: float, suggested: bool) -> None:
        """One round of corrections."""
        if suggested:
            patches = iter(suggest(found, self.lessons, min_score, 5 * PATCHES))
        else:
            patches = self.random_patches(patch_side(found, self.lessons))
        budget, done = self.corrections + CORRECTIONS, 0
        for patch in patches:
            boxes = found[patch.image]
            done += self.correct(patch, boxes[boxes.scores >= min_score], budget)
            if done == PATCHES or self.corrections == budget:
                break


def scan(images: Sequence[LabelledImage], model: skysift.Model, min_score: float) -> list[Detections]:
    return [skysift.detect(each.image, model=model, min_score=min_score) for each in images]


def cpu_seconds() -> float:
    return sum(os.times()[:4])


def run(name: str, task: Task, start: str | None, args: argparse.Namespace, folder: Path) -> None:
    """Print a row for each round."""

    def lesson(user: User, ground: str, number: int, previous: Path | None) -> tuple[Path, list[Detections]]:
        output, began, spent = folder / f"{name}-{ground}-{number}", time.monotonic(), cpu_seconds()
        result = teach(user.lessons, output, start=start, previous=previous, device=args.device)
        model = skysift.load(output, args.device)
        found = scan(task.project, model, FLOOR) if number < args.rounds or not number else []
        costs = f"{time.monotonic() - began:.0f} s", f"{cpu_seconds() - spent:.0f} s"
        ap = score(task.test, scan(task.test.images, model, SCORING_FLOOR), "voc12").map
        shown = "none" if result.score is None else f"{result.score:.2f} on {result.scored}"
        boxes = sum(len(each.corners) for each in user.lessons)
        row(name, ground, number, user.corrections, boxes, f"{ap:.3f}", shown, *costs)
        return output, found

    user = User(task.project, args.seed)
    user.begin()
    first, begun = lesson(user, "first", 0, None), (user.lessons.copy(), user.corrections)
    for ground in args.ground.split(","):
        (previous, found), user.lessons, user.corrections = first, begun[0].copy(), begun[1]
        for number in range(1, args.rounds + 1):
            min_score = skysift.load(previous, args.device).manifest.thresholds.min_score
            user.answer(found, min_score, ground == "suggested")
            previous, found = lesson(user, ground, number, previous)


def main() -> None:
    parser = parser_for("benchmarks.teaching", __doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", default=TASKS, help=f"of {', '.join(TASKS)}")
    parser.add_argument("--model", default="dota-light", help="to start from, or 'imagenet'")
    parser.add_argument("--rounds", type=int, default=3, help="after the first 20 boxes")
    parser.add_argument("--ground", default="suggested,random")
    parser.add_argument("--tuning", action="store_true", help="score on other training images, not on val")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--keep", type=Path, help="a folder to leave the models in")
    args = parser.parse_args()
    print("AP50 is VOC12's, with the model's gate. Times are for teaching and then scanning the project.\n")
    header("Task", "Ground", "Round", "Corrections", "Boxes", "AP50", "Score shown", "Time", "CPU time")
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.tasks:
            start = None if args.model == "imagenet" else args.model
            run(name, load_task(name, args.data, args.tuning), start, args, args.keep or Path(scratch))


if __name__ == "__main__":
    main()
