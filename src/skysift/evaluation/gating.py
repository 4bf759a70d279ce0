"""What a gate loses and what it saves."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from skysift.datasets.formats.task_files import Results, pool, suppress
from skysift.datasets.labels import Dataset, LabelledImage
from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.evaluation.matching import Comparison, assign, by_centre, by_overlap, compare, verdicts
from skysift.evaluation.scoring import score
from skysift.geometry import overlapping_pairs
from skysift.geometry.quads import bounds

LONE_GAP = 128
"""Pixels of clear ground around a lone object: a gate's 64 px cell and its 64 px margin."""
CONFIDENT = 0.5
"""The score from which an ungated detection stands in for a label."""


@dataclass(frozen=True)
class Share:
    """`count` out of `total`."""

    count: int
    total: int

    @property
    def value(self) -> float | None:
        """From 0 to 1; None when there was nothing to count."""
        return self.count / self.total if self.total else None

    def as_json(self) -> dict[str, Any]:
        return {"share": self.value, **asdict(self)}


@dataclass(frozen=True)
class Kept:
    """Of the labelled objects that the ungated run finds, those that the gated run finds too."""

    pooled: Share
    classes: dict[str, Share]
    lone: Share
    """Among objects with no other of a class that the ungated run reports within `LONE_GAP` pixels."""

    def as_json(self) -> dict[str, Any]:
        classes = {name: share.as_json() for name, share in self.classes.items()}
        return {"pooled": self.pooled.as_json(), "lone": self.lone.as_json(), "classes": classes}


@dataclass(frozen=True, eq=False)
class TimedTile:
    """One tile of an ungated run."""

    window: tuple[float, float, float, float]
    """x0, y0, x1, y1 in the image's pixels."""
    gate_score: float
    """The highest of the gate's cells. The tile goes on when this is above the threshold."""
    detections: Detections
    """In the image's pixels; `scene.name` names the labelled image."""
    trunk_seconds: float
    """What the tile costs even when it is skipped: the backbone and the gate."""
    head_seconds: float
    """What skipping it saves."""


Tile = TimedTile


@dataclass(frozen=True)
class TradeOff:
    """A tile gate at one threshold: a row of the OAN paper's Table 9. Shares run from 0 to 1."""

    threshold: float
    skipped: float
    gate_precision: float | None
    """The share of skipped tiles that hold no object; None when none is skipped."""
    gate_recall: float
    """The share of objects in tiles that go on. An object counts once for each tile that holds its centre."""
    map: float
    tiles_per_second: float


def found(image: LabelledImage, detections: Detections, by: str = "iou") -> np.ndarray:
    """(N,) which of the image's objects are found by a detection of their class, each by one of its own.

    By "iou", a detection must overlap the object by more than 0.5. By "centre", its centre must lie in the
    object's box, which suits upright labels around turned objects.
    """
    renamed = replace(detections, scene=replace(detections.scene, name=image.name))
    return _found(compare(Dataset(Path(), (image,), ()), [renamed]), by)


def precision_recall(
    dataset: Dataset, results: Results | Sequence[Detections], by: str = "iou"
) -> tuple[Share, Share]:
    """Precision and recall of all of `results`, matched as in `found` and pooled over the labelled classes.

    Difficult objects count for nothing, and nor do detections of classes that the dataset does not label.
    """
    comparison = compare(dataset, results)
    right, wrong = verdicts(comparison, _choices(comparison, by))
    wrong &= np.isin(comparison.found.classes, dataset.classes)[comparison.found.labels]
    hits = int(right.sum())
    return Share(hits, hits + int(wrong.sum())), Share(hits, int((~comparison.difficult).sum()))


def kept(
    dataset: Dataset | None, ungated: Sequence[Detections], gated: Sequence[Detections], by: str = "iou"
) -> Kept:
    """The share kept, between two runs at the same least score. Difficult objects are left out.

    Without a dataset, the ungated detections that score `CONFIDENT` or more stand in for labels.
    """
    dataset = dataset or _as_labels(ungated)
    before, after = compare(dataset, ungated), compare(dataset, gated)
    truth = before.truth
    findable = _found(before, by) & ~before.difficult
    still = _found(after, by)

    def share(among: np.ndarray) -> Share:
        return Share(int((among & still).sum()), int(among.sum()))

    classes = {
        truth.classes[k]: share(findable & (truth.labels == k)) for k in np.unique(truth.labels[findable])
    }
    alone = _lone(truth, np.isin(truth.labels, before.found.labels))
    return Kept(share(findable), classes, share(findable & alone))


def lone(dataset: Dataset) -> np.ndarray:
    """Which of the dataset's objects, image after image, have no other within `LONE_GAP`."""
    truth = compare(dataset, []).truth
    return _lone(truth, np.ones(len(truth), bool))


def deciles(tiles: Sequence[TimedTile]) -> list[float]:
    """The thresholds that skip none of the tiles, and then about 10%, 20% and so on up to 90%."""
    gates = [tile.gate_score for tile in tiles]
    return [0, *np.quantile(gates or [0], np.arange(1, 10) / 10, method="lower")]


def trade_off(
    dataset: Dataset,
    tiles: Sequence[TimedTile],
    thresholds: Sequence[float],
    metric: str = "voc07",
    upright: bool = False,
    nms: float = 0.1,
) -> list[TradeOff]:
    """What gating `tiles` would have given at each threshold, lowest first.

    The tiles that go on are merged as the DOTA devkit merges them, and scored against the whole of `dataset`.
    """
    if not tiles:
        raise SkysiftError(f"{dataset.path} gave no tiles to gate")
    gates = np.array([tile.gate_score for tile in tiles])
    objects = _objects_per_tile(dataset, tiles)
    everything = pool([tile.detections for tile in tiles])
    counts = [len(tile.detections) for tile in tiles]
    trunk, heads = sum(tile.trunk_seconds for tile in tiles), np.array([tile.head_seconds for tile in tiles])
    rows = []
    for threshold in sorted(set(thresholds)):
        skipped = gates <= threshold
        merged = suppress(everything[np.repeat(~skipped, counts)], nms)
        rows.append(
            TradeOff(
                float(threshold),
                float(skipped.mean()),
                Share(int((objects[skipped] == 0).sum()), int(skipped.sum())).value,
                float(1 - objects[skipped].sum() / max(objects.sum(), 1)),
                score(dataset, merged, metric, upright=upright).map,
                float(len(tiles) / (trunk + heads[~skipped].sum())),
            )
        )
    return rows


def _choices(comparison: Comparison, by: str) -> np.ndarray:
    if by == "centre":
        pairs = by_centre(comparison.found, comparison.truth)
    elif by == "iou":
        pairs = by_overlap(comparison.found, comparison.truth)
        pairs = pairs[pairs.fit > 0.5]
    else:
        raise SkysiftError(f"cannot match by {by!r}: choose iou or centre")
    return assign(pairs, len(comparison.found), comparison.difficult)


def _found(comparison: Comparison, by: str) -> np.ndarray:
    return np.isin(np.arange(len(comparison.truth)), _choices(comparison, by))


def _as_labels(runs: Sequence[Detections]) -> Dataset:
    confident = [each[each.scores >= CONFIDENT] for each in runs]
    images = (
        LabelledImage(each.scene.name, None, each.corners, each.names, np.zeros(len(each), bool))
        for each in confident
    )
    return Dataset(Path(), tuple(images), ())


def _lone(truth: Results, sought: np.ndarray) -> np.ndarray:
    """(N,) which sought objects have no other within `LONE_GAP`, between the upright boxes around them."""
    import shapely

    alone = sought.copy()
    boxes = shapely.box(*bounds(truth.corners).T)
    for owner in np.unique(truth.owners[sought]):
        rows = np.flatnonzero(sought & (truth.owners == owner))
        tree = shapely.STRtree(boxes[rows])
        near, _ = tree.query_nearest(boxes[rows], max_distance=LONE_GAP, exclusive=True, all_matches=False)
        alone[rows[near]] = False
    return alone


def _objects_per_tile(dataset: Dataset, tiles: Sequence[TimedTile]) -> np.ndarray:
    truth = compare(dataset, []).truth
    numbers = {name: number for number, name in enumerate(truth.images)}
    names = [tile.detections.scene.name for tile in tiles]
    if unknown := [name for name in names if name not in numbers]:
        raise SkysiftError(f"{dataset.path} has no image named {unknown[0]!r}")
    windows, centres = np.array([tile.window for tile in tiles], float), truth.corners.mean(1)
    owners = np.array([numbers[name] for name in names])
    # With some size, centres make the search's strips few enough for windows to span cheaply.
    i, j = overlapping_pairs(windows, np.concatenate([centres, centres + 64], 1), owners, truth.owners)
    inside = ((windows[i, :2] <= centres[j]) & (centres[j] < windows[i, 2:])).all(1)
    return np.bincount(i[inside], minlength=len(tiles))
