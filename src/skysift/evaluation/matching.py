"""Pairing detections with labelled objects, over a whole dataset at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from skysift.datasets.formats.task_files import Results, class_key, image_id, pool
from skysift.datasets.labels import Dataset
from skysift.detections import Detections
from skysift.geometry import contains, from_corners, overlapping_pairs
from skysift.geometry.quads import area, bounds, shared_area


@dataclass(frozen=True, eq=False)
class Comparison:
    """Labels and detections as two tables that number their classes and images alike."""

    truth: Results
    difficult: np.ndarray
    """Per labelled object."""
    found: Results
    """Best first; equal scores keep their order."""
    unlabelled: np.ndarray
    """Per detection, whether it lies outside the ground that was labelled."""
    strangers: dict[str, int]
    """Detections left out, per image that the labels lack."""


@dataclass(frozen=True, eq=False)
class Pairs:
    """Detections and objects of the same class and image that might be matched."""

    detection: np.ndarray
    object: np.ndarray
    fit: np.ndarray
    """Higher is better."""

    def __getitem__(self, rows: np.ndarray) -> Pairs:
        return Pairs(self.detection[rows], self.object[rows], self.fit[rows])


def compare(dataset: Dataset, results: Results | Sequence[Detections]) -> Comparison:
    """Line `results` up with `dataset`. Classes that only the results have are numbered last."""
    found = results if isinstance(results, Results) else pool(results)
    images = tuple(image.name for image in dataset.images)
    names = np.concatenate([np.zeros(0, str), *(image.names.astype(str) for image in dataset.images)])
    present, inverse = np.unique(names, return_inverse=True)
    classes = tuple(dict.fromkeys([*dataset.classes, *present.tolist()]))
    class_numbers = _positions(found.classes, classes, class_key)
    others = tuple(name for name, number in zip(found.classes, class_numbers, strict=True) if number < 0)
    class_numbers[class_numbers < 0] = len(classes) + np.arange(len(others))
    truth = Results(
        np.concatenate([np.zeros((0, 4, 2)), *(image.corners for image in dataset.images)]),
        np.ones(len(names)),
        _positions(present.tolist(), classes, class_key)[inverse],
        np.repeat(np.arange(len(images)), [len(image.names) for image in dataset.images]),
        classes + others,
        images,
    )
    owners = _positions(found.images, images, image_id)[found.owners]
    lost = np.bincount(found.owners[owners < 0], minlength=len(found.images))
    strangers = {found.images[k]: int(lost[k]) for k in np.flatnonzero(lost)}
    found = replace(
        found, labels=class_numbers[found.labels], owners=owners, classes=truth.classes, images=images
    )[owners >= 0]
    found = found[np.argsort(-found.scores, kind="stable")]
    difficult = np.concatenate([np.zeros(0, bool), *(image.difficult for image in dataset.images)])
    return Comparison(truth, difficult.astype(bool), found, _unlabelled(dataset, found), strangers)


def by_overlap(
    found: Results, truth: Results, *, upright: bool = False, pad: float = 0, crowds: np.ndarray | None = None
) -> Pairs:
    """The pairs that may reach an IoU of 0.5, with their IoU as the fit.

    `upright` compares the enclosing upright boxes, with `pad` added to their widths and heights.
    For an object marked in `crowds`, the fit is the share of the detection that lies in it.
    """
    p, q = (bounds(table.corners) + np.array([0, 0, pad, pad]) for table in (found, truth))
    i, j = overlapping_pairs(p, q, found.groups, truth.groups)
    shared = (np.minimum(p[i, 2:], q[j, 2:]) - np.maximum(p[i, :2], q[j, :2])).prod(1)
    if upright:
        own, other = (p[:, 2:] - p[:, :2]).prod(1)[i], (q[:, 2:] - q[:, :2]).prod(1)[j]
    else:
        own, other = area(found.corners)[i], area(truth.corners)[j]
    crowd = np.zeros(len(j), bool) if crowds is None else crowds[j]

    def fit() -> np.ndarray:
        return shared / np.maximum(np.where(crowd, own, own + other - shared), 1e-12)

    if not upright:
        # The upright boxes' overlap bounds the true one, which rules out most pairs cheaply.
        shared = np.minimum(shared, np.minimum(own, other))
        likely = fit() > 0.49
        shared[likely] = np.minimum(
            shared[likely], shared_area(found.corners[i[likely]], truth.corners[j[likely]])
        )
    fits = fit()
    return Pairs(i, j, fits)[fits > 0.49]


def by_centre(found: Results, truth: Results) -> Pairs:
    """The pairs in which the detection's centre lies in the object's box. Nearer centres fit better."""
    centres, boxes = found.corners.mean(1), from_corners(truth.corners)
    i, j = overlapping_pairs(bounds(centres[:, None]), bounds(truth.corners), found.groups, truth.groups)
    return Pairs(i, j, -np.hypot(*(centres[i] - boxes[j, :2]).T))[contains(boxes[j], centres[i])]


def assign(pairs: Pairs, count: int, difficult: np.ndarray, *, reuse_difficult: bool = False) -> np.ndarray:
    """(count,) the object that each detection takes, or -1.

    Detections choose in turn. Each takes its best free object, a difficult one only for want of another.
    """
    pairs = pairs[np.lexsort((-pairs.object, -pairs.fit, difficult[pairs.object], pairs.detection))]
    choices, free = [-1] * count, [True] * len(difficult)
    lasting = (difficult & reuse_difficult).tolist()
    for i, j in zip(pairs.detection.tolist(), pairs.object.tolist(), strict=True):
        if choices[i] < 0 and free[j]:
            choices[i], free[j] = j, lasting[j]
    return np.array(choices, int)


def verdicts(comparison: Comparison, choices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which detections are right and which are wrong, given the object that each took.

    One that took a difficult object, or took none on unlabelled ground, is neither.
    """
    return np.append(~comparison.difficult, False)[choices], (choices < 0) & ~comparison.unlabelled


def _positions(names: Sequence[str], known: Sequence[str], spelling: Callable[[str], str]) -> np.ndarray:
    """Where each name, as it is or as task files spell it, stands in `known`; -1 where it does not."""
    index = {spelling(name): k for k, name in enumerate(known)} | {name: k for k, name in enumerate(known)}
    return np.array([index.get(name, index.get(spelling(name), -1)) for name in names], int)


def _unlabelled(dataset: Dataset, found: Results) -> np.ndarray:
    outside = np.zeros(len(found), bool)
    for number, image in enumerate(dataset.images):
        if image.area is not None:
            import shapely

            rows = np.flatnonzero(found.owners == number)
            centres = found.corners[rows].mean(1)
            outside[rows] = True
            for ring in image.area:
                outside[rows] ^= shapely.contains_xy(shapely.Polygon(ring), centres)
    return outside
