"""Average precision, as the DOTA devkit (VOC07, VOC12) and pycocotools (COCO) compute it."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np

from skysift.datasets.formats.task_files import Results, class_key
from skysift.datasets.labels import Dataset
from skysift.datasets.synonyms import likely_class
from skysift.detections import Detections
from skysift.errors import SkysiftError, some
from skysift.evaluation.matching import Comparison, assign, by_overlap, compare, verdicts

Metric = Literal["voc07", "voc12", "coco"]
FEW_OBJECTS = 30
"""With fewer, one object more or less moves the AP of a class by several points."""

# Both sets of levels are the references' own floating-point values: a recall of exactly 0.3 misses VOC07's.
_RECALL_LEVELS = {"voc07": np.arange(11) * 0.1, "coco": np.linspace(0, 1, 101)}
_COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)


@dataclass(frozen=True, eq=False)
class Curve:
    """One class's precision and recall at IoU 0.5, after each detection that counts, best first."""

    scores: np.ndarray
    precision: np.ndarray
    recall: np.ndarray
    objects: int
    """Labelled objects, without the difficult ones."""
    right: int
    wrong: int


@dataclass(frozen=True)
class HeadingError:
    """How far matched detections face from their objects, in degrees from 0 to 180."""

    objects: int
    median: float
    mean: float
    within_20: float
    """The share that are at most 20 degrees off."""

    def __str__(self) -> str:
        return (
            f"heading error of {self.objects:,} matched objects: median {self.median:.1f} degrees, "
            f"mean {self.mean:.1f}, {self.within_20:.1%} within 20"
        )


@dataclass(frozen=True, eq=False)
class Scores:
    """Average precision from 0 to 1, for each class that has labelled objects."""

    metric: str
    upright: bool
    ap: dict[str, float]
    """For "coco", the mean over IoU 0.5 to 0.95; otherwise at IoU 0.5."""
    curves: dict[str, Curve]
    notes: tuple[str, ...] = ()
    """What was left out of the scores, and why. Show these with the scores."""
    ap50: dict[str, float] = field(default_factory=dict)
    """For "coco" only, as is `ap75`."""
    ap75: dict[str, float] = field(default_factory=dict)
    heading: HeadingError | None = None
    """Over the objects matched at IoU 0.5, where both they and the detections have headings."""

    @property
    def map(self) -> float:
        """The plain mean of `ap` over the classes."""
        return _mean(self.ap.values())

    @property
    def objects(self) -> int:
        """How many labelled objects the scores rest on, without the difficult ones."""
        return sum(curve.objects for curve in self.curves.values())

    def as_json(self) -> dict[str, Any]:
        fields = {"metric": self.metric, "upright": self.upright, "map": self.map, "ap": self.ap}
        if self.metric == "coco":
            fields |= {"map50": _mean(self.ap50.values()), "ap50": self.ap50}
            fields |= {"map75": _mean(self.ap75.values()), "ap75": self.ap75}
        if self.heading:
            fields["heading"] = asdict(self.heading)
        counts = {
            name: {"objects": curve.objects, "right": curve.right, "wrong": curve.wrong}
            for name, curve in self.curves.items()
        }
        return fields | {"objects": self.objects, "counts": counts, "notes": list(self.notes)}


def score(
    dataset: Dataset,
    results: Results | Sequence[Detections],
    metric: str = "voc07",
    *,
    upright: bool = False,
    difficult: bool = True,
    cap: int = 100,
) -> Scores:
    """Score `results` against the labels of `dataset`, matching images and classes by name.

    `upright` compares the upright boxes around both, as is always done for Task 2 results.
    `difficult=False` counts difficult objects like any other, which is DOTA-v1.5's rule.
    `cap` is how many detections per image and class "coco" looks at; the other metrics look at all.
    """
    check_metric(metric)
    if cap < 1:
        raise SkysiftError(f"the cap on detections per image and class must be at least 1, not {cap}")
    comparison = compare(dataset, results)
    if not difficult:
        comparison = replace(comparison, difficult=np.zeros_like(comparison.difficult))
    classes = comparison.truth.classes
    objects = np.bincount(comparison.truth.labels[~comparison.difficult], minlength=len(classes))
    _check(dataset, comparison, objects)
    upright = upright or comparison.found.upright
    notes = _notes(comparison, objects)
    if metric == "coco":
        before = len(comparison.found)
        comparison = _capped(comparison, cap)
        if over := before - len(comparison.found):
            notes.append(f"Left out {over:,} detections beyond the cap of {cap} per image and class.")
        choices = _coco_choices(comparison, upright)
    else:
        choices = [voc_choices(comparison, upright)]
    curves = [_curves(comparison, each, objects) for each in choices]
    aps = [{name: average_precision(curve, metric) for name, curve in each.items()} for each in curves]
    ap = {name: _mean([each[name] for each in aps]) for name in aps[0]}
    heading = None
    if not isinstance(results, Results) and any(each.headed for each in results):
        heading = _heading_error(dataset, comparison, choices[0])
        notes += [] if heading else ["No heading error: no matched object has a labelled heading."]
    scores = Scores(metric, upright, ap, curves[0], tuple(notes), heading=heading)
    return replace(scores, ap50=aps[0], ap75=aps[5]) if metric == "coco" else scores


def check_metric(metric: str) -> None:
    if metric not in get_args(Metric):
        raise SkysiftError(f"unknown metric {metric!r}: choose from {', '.join(get_args(Metric))}")


def check_classes(dataset: Dataset, classes: Sequence[str], owner: str) -> tuple[str, ...]:
    """A note on labelled classes that `owner`, a model or results, lacks. It is an error to lack them all."""
    labelled = {name for image in dataset.images for name in image.names.tolist()}
    known = set(map(class_key, classes))
    if not (lacking := sorted(name for name in labelled if class_key(name) not in known)):
        return ()
    spare = [name for name in classes if class_key(name) not in map(class_key, labelled)]
    pairs = [f"{name}={match}" for name in lacking if (match := likely_class(name, spare))]
    option = shlex.quote(",".join(pairs or [f"{lacking[0]}=CLASS"]))
    fix = f"where only the name differs, give --rename {option}"
    if len(lacking) == len(labelled):
        raise SkysiftError(
            f"{owner} has none of the labels' classes ({some(lacking, 8)}); {fix}. It has {some(classes, 20)}"
        )
    return (f"No class {some(lacking, 8)} in {owner}; {fix}.",)


def voc_choices(comparison: Comparison, upright: bool) -> np.ndarray:
    """A detection may take only the object that it overlaps most, the first on ties: no second choice."""
    pairs = by_overlap(comparison.found, comparison.truth, upright=upright, pad=1 if upright else 0)
    pairs = pairs[pairs.fit > 0.5]
    pairs = pairs[np.lexsort((pairs.object, -pairs.fit, pairs.detection))]
    pairs = pairs[np.diff(pairs.detection, prepend=-1) > 0]
    return assign(pairs, len(comparison.found), comparison.difficult, reuse_difficult=True)


def _coco_choices(comparison: Comparison, upright: bool) -> list[np.ndarray]:
    """The matches at each IoU threshold, with difficult objects in the part of COCO's crowds."""
    found, difficult = comparison.found, comparison.difficult
    pairs = by_overlap(found, comparison.truth, upright=upright, crowds=difficult)
    return [
        assign(pairs[pairs.fit >= t], len(found), difficult, reuse_difficult=True) for t in _COCO_THRESHOLDS
    ]


def _capped(comparison: Comparison, cap: int) -> Comparison:
    """The best `cap` detections of each image and class, with equal scores in the order of the images."""
    found = comparison.found
    order = np.argsort(found.groups, kind="stable")
    ordered = found.groups[order]
    rows = order[np.arange(len(order)) - np.searchsorted(ordered, ordered) < cap]
    rows = rows[np.argsort(-found.scores[rows], kind="stable")]
    return replace(comparison, found=found[rows], unlabelled=comparison.unlabelled[rows])


def _curves(comparison: Comparison, choices: np.ndarray, objects: np.ndarray) -> dict[str, Curve]:
    found = comparison.found
    right, wrong = verdicts(comparison, choices)
    curves = {}
    for label in np.flatnonzero(objects):
        rows = np.flatnonzero((found.labels == label) & (right | wrong))
        hits = np.cumsum(right[rows])
        precision, recall = hits / np.arange(1, len(rows) + 1), hits / objects[label]
        counts = int(objects[label]), int(right[rows].sum()), int(wrong[rows].sum())
        curves[found.classes[label]] = Curve(found.scores[rows], precision, recall, *counts)
    return curves


def _heading_error(dataset: Dataset, comparison: Comparison, choices: np.ndarray) -> HeadingError | None:
    """A headed box faces from its first corner to its second."""
    labelled = np.concatenate(
        [np.full(len(i.names), np.nan) if i.headings is None else i.headings for i in dataset.images]
    )
    right, _ = verdicts(comparison, choices)
    corners, wanted = comparison.found.corners[right], labelled[choices[right]]
    x, y = (corners[:, 1] - corners[:, 0]).T
    errors = abs((np.degrees(np.arctan2(y, x) - wanted)[~np.isnan(wanted)] + 180) % 360 - 180)
    if not len(errors):
        return None
    return HeadingError(
        len(errors), float(np.median(errors)), float(errors.mean()), float((errors <= 20).mean())
    )


def average_precision(curve: Curve, metric: str) -> float:
    best = np.maximum.accumulate(curve.precision[::-1])[::-1]
    if metric == "voc12":
        return float(np.diff(curve.recall, prepend=0) @ best)
    return float(np.append(best, 0)[np.searchsorted(curve.recall, _RECALL_LEVELS[metric])].mean())


def _check(dataset: Dataset, comparison: Comparison, objects: np.ndarray) -> None:
    """Refuse a comparison whose score would say nothing about the detections."""
    if not objects.any():
        every = ", other than difficult ones" if len(comparison.truth) else ""
        raise SkysiftError(f"{dataset.path} has no labelled objects to score against{every}")
    if comparison.strangers and not len(comparison.found):
        stranger = next(iter(comparison.strangers))
        hint = "; join patches first with `skysift merge`" if "___" in stranger else ""
        raise SkysiftError(
            f"no image of the results is in {dataset.path}: they have names like {stranger!r}, "
            f"and the labels like {dataset.images[0].name!r}{hint}"
        )


def _notes(comparison: Comparison, objects: np.ndarray) -> list[str]:
    found, strangers = comparison.found, comparison.strangers
    detections = np.bincount(found.labels, minlength=len(objects))
    classes = np.array(found.classes)
    notes = []
    if strangers:
        notes.append(
            f"Left out {sum(strangers.values()):,} detections on images that the labels lack: "
            f"{some(strangers, 8)}."
        )
    if (unscored := (objects == 0) & (detections > 0)).any():
        notes.append(
            f"Left out {detections[unscored].sum():,} detections of classes with no labelled object to find: "
            f"{some(classes[unscored], 8)}."
        )
    if (unfound := (objects > 0) & (detections == 0)).any():
        notes.append(f"No detections, so an AP of 0, for: {some(classes[unfound], 8)}.")
    if (few := (objects > 0) & (objects < FEW_OBJECTS)).any():
        counts = (f"{name} ({count})" for name, count in zip(classes[few], objects[few], strict=True))
        notes.append(f"Too few labelled objects for a reliable AP: {some(counts, 8)}.")
    if outside := comparison.unlabelled.sum():
        notes.append(f"{outside:,} detections lie outside the labelled area and do not count as wrong.")
    return notes


def _mean(values: Collection[float]) -> float:
    return sum(values) / len(values)
