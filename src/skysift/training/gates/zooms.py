"""Measuring each class's size, and how many pixels the detector needs to find it."""

import math
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np

from skysift.geo.resolution import Resolution
from skysift.geometry import contains
from skysift.runtime.bundle import ClassSize, Limits, Manifest, Spread, ZoomRecord
from skysift.runtime.model import Model
from skysift.scan.resolution import MAX_ENLARGEMENT
from skysift.scan.windows import Window
from skysift.scan.workers import in_order
from skysift.scan.zoom.sizes import SECOND_OPINION, SizeRule
from skysift.training.data.chips import Chip

LENGTHS = 8 * 2 ** (np.arange(13) / 2)
"""The lengths in pixels that objects are shown to the detector at."""
CONTEXT = 160
"""How much longer a window is than its object."""
FEWEST, MOST = 8, 120
"""A class needs so many whole objects to be measured, and so many are enough."""
PASSABLE, FAIR, BEST = 0.85, 0.95, 0.98
"""Shares of the class's highest recall."""
GLIMPSED = 0.95
"""The share of the objects that get a faint box of their own. In a crowd, the rest lie beside those."""
AIM = 1.3
"""A scan brings the median object this far beyond where the gain ends, so that the short ones get there too.
It starts to enlarge half as far beyond where the loss begins."""
TAIL, SLACK = 0.02, 2.5
"""A length is credible up to that factor beyond the labels, leaving out that share at either end."""
OVERFLOWING = 0.3
"""If this share of the longest labels are cut by their image's edge, longer objects may exist."""


class Objects(NamedTuple):
    """Labelled objects, one to a row."""

    chips: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    gsd: np.ndarray
    """NaN where unknown."""
    whole: np.ndarray

    def where(self, rows: np.ndarray) -> Objects:
        return Objects(*(column[rows] for column in self))

    @property
    def lengths(self) -> np.ndarray:
        return self.boxes[:, 2:4].max(1)


def measure_zoom(
    model: Model, chips: Sequence[Chip], held_out: int, pixels: Callable[[Chip], np.ndarray]
) -> ZoomRecord | None:
    """Sizes come from all labels. The detector is tried on the first `held_out` chips before the others."""
    objects = _objects(chips)
    metric = np.isfinite(objects.gsd).sum() * 2 > len(objects.gsd)
    if not metric:
        objects = objects._replace(gsd=np.ones(len(objects.gsd)))
    by_class = {
        name: own
        for label, name in enumerate(model.classes)
        if (own := objects.where((objects.labels == label) & np.isfinite(objects.gsd))).whole.sum() >= FEWEST
    }
    if not by_class:
        return None
    sizes = {name: _size(own) for name, own in by_class.items()}
    draft = ZoomRecord(unit="metres" if metric else "pixels", largest=1, classes=sizes)
    manifest, classes, tops = model.manifest.model_copy(update={"zoom": draft}), {}, []

    def scores(one: Objects) -> np.ndarray:
        return _scores(model, manifest, pixels(chips[int(one.chips[0])]), one)

    for name, own in by_class.items():
        whole, usual = own.where(own.whole), sizes[name].usual
        sample = (whole.where(row[None]) for row in _sample(whole, held_out))
        rows = list(in_order(scores, islice(sample, FEWEST), model.engine.workers))
        if np.nansum(rows):  # Else it has not learnt the class.
            rows += in_order(scores, sample, model.engine.workers)
        table = np.array(rows)
        fair, best, most = marks(found_shares(table, manifest.thresholds.min_score)) or (usual,) * 3
        faint = min(glimpsed_from(table, manifest.thresholds.min_score), fair)
        update = {"fair": _rounded(fair), "best": _rounded(best), "faint": _rounded(faint)}
        classes[name] = sizes[name].model_copy(update=update)
        tops.append(max(most, usual))
    return ZoomRecord(unit=draft.unit, largest=_rounded(np.quantile(tops, 0.9)), classes=classes)


def _size(objects: Objects) -> ClassSize:
    """What the labels of one class say. Their usual length in pixels stands in for what is needed."""
    whole = objects.where(objects.whole)
    usual = _rounded(np.median(whole.lengths))
    return ClassSize(
        lengths=_spread(whole.lengths * whole.gsd),
        widths=_spread(whole.boxes[:, 2:4].min(1) * whole.gsd),
        aspects=_spread(whole.lengths / whole.boxes[:, 2:4].min(1)),
        limits=_limits(objects.lengths * objects.gsd, objects.whole),
        pixel_limits=_limits(objects.lengths, objects.whole),
        usual=usual,
        fair=usual,
        best=usual,
    )


def merged(earlier: ZoomRecord | None, new: ZoomRecord | None) -> ZoomRecord | None:
    """The record of a detector that was measured again on other images. What was credible stays so."""
    if earlier is None or new is None or earlier.unit != new.unit:
        return new if earlier is None or (new and new.unit == "metres") else earlier

    def widest(a: Limits, b: Limits) -> Limits:
        return min(a[0], b[0]), a[1] and b[1] and max(a[1], b[1])

    classes = dict(earlier.classes)
    for name, size in new.classes.items():
        old = classes.get(name, size)
        limits = {field: widest(getattr(old, field), getattr(size, field)) for field in _LIMITS}
        classes[name] = size.model_copy(update=limits)
    return ZoomRecord(unit=new.unit, largest=max(earlier.largest, new.largest), classes=classes)


_LIMITS = "limits", "pixel_limits"


def found_shares(scores: np.ndarray, min_score: float) -> np.ndarray:
    """1 where an object is reported and 0 where not, with a slope between so that few objects suffice."""
    return np.asarray(((scores / min_score - 1) / 0.5 + 0.5).clip(0, 1))


def marks(scores: np.ndarray) -> tuple[float, float, float] | None:
    """The lengths at which a class becomes fair and best, and the longest at which it is passable.

    `scores` has a row for each object and a column for each of `LENGTHS`, with NaN where it was not shown.
    Only sharp images can show an object at great lengths, and their objects are easier. So each length is
    compared with the next on the objects that were shown at both. None if the detector finds nothing.
    """
    tried = np.isfinite(scores)
    tried &= tried.sum(0) >= max(FEWEST, len(scores) / 10)
    both = tried[:, :-1] & tried[:, 1:]
    steps = np.flatnonzero(both.any(0))
    if not len(steps) or not np.nansum(scores):
        return None
    before, after = (np.where(both, part, 0).sum(0)[steps] for part in (scores[:, :-1], scores[:, 1:]))
    prior = 0.02 * both.sum(0)[steps]  # So that lengths at which nothing is found compare as equal.
    curve = np.cumprod([1, *((after + prior) / (before + prior))])
    curve /= np.convolve(curve, np.ones(3) / 3, "same").max()
    lengths = LENGTHS[[*steps, steps[-1] + 1]]
    fair, best = (_reaching(share, curve, lengths) for share in (FAIR, BEST))
    return fair * AIM**0.5, best * AIM, float(lengths[curve >= PASSABLE][-1])


def glimpsed_from(scores: np.ndarray, min_score: float) -> float:
    """The length from which the objects that are found at any length get a box, however faint."""
    found = scores[(scores >= min_score).any(1)]
    curve = (found > 0).sum(0) / np.isfinite(found).sum(0).clip(1)
    return _reaching(GLIMPSED, curve, LENGTHS) if curve.max() >= GLIMPSED else math.inf


def _reaching(share: float, curve: np.ndarray, lengths: np.ndarray) -> float:
    """The length at which `curve` first reaches `share`."""
    k = int(np.argmax(curve >= share))
    around = slice(max(k - 1, 0), k + 1)
    return math.exp(np.interp(share, curve[around], np.log(lengths[around])))


def _objects(chips: Sequence[Chip]) -> Objects:
    owners = np.repeat(np.arange(len(chips)), [len(chip.boxes) for chip in chips])
    boxes, labels, difficult = (
        np.concatenate([getattr(chip, field) for chip in chips]) for field in ("boxes", "labels", "difficult")
    )
    gsd = np.array([chip.gsd or np.nan for chip in chips])[owners]
    whole = np.concatenate([chip.uncut for chip in chips])
    return Objects(owners, boxes, labels, gsd, whole).where(~difficult & (boxes[:, 2:4] > 0).all(1))


def _sample(objects: Objects, held_out: int) -> np.ndarray:
    """Rows of held-out chips first, and one from each chip before a second, lest one car park decide."""
    rows = np.random.default_rng(0).permutation(len(objects.chips))
    rows = rows[np.argsort(objects.chips[rows], kind="stable")]
    chips = objects.chips[rows]
    turn = np.arange(len(rows)) - np.searchsorted(chips, chips)
    lots = np.random.default_rng(0).random(len(rows))
    return rows[np.lexsort((lots, turn, chips >= held_out))[:MOST]]


def _scores(model: Model, manifest: Manifest, rgb: np.ndarray, one: Objects) -> np.ndarray:
    """The detector's score for one object at each of `LENGTHS`; NaN where that would enlarge it too much."""
    [box], [label], [gsd] = one.boxes, one.labels, one.gsd
    length, scores = box[2:4].max(), np.full(len(LENGTHS), np.nan)
    for k, shown in enumerate(LENGTHS):
        if (zoom := shown / length) > MAX_ENLARGEMENT:
            break
        reach = (shown + CONTEXT) / zoom / 2
        (x0, y0), (x1, y1) = (box[:2] - reach).clip(0).astype(int), (box[:2] + reach).astype(int)
        crop = np.ascontiguousarray(rgb[y0:y1, x0:x1])
        size = max(round(crop.shape[1] * zoom), 1), max(round(crop.shape[0] * zoom), 1)
        image = cv2.resize(crop, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC)
        [prediction] = model.detect([image], SECOND_OPINION * manifest.thresholds.min_score)
        assert prediction is not None
        rule = SizeRule(manifest, Resolution("given", gsd / zoom), (1, 1))
        found = rule.reclassed(prediction.found, Window(0, 0, *size)).placed(x0, y0, 1 / zoom)
        similar = abs(np.log(found.boxes[:, 2:4].max(1) / length)) < math.log(1.5)
        on_it = contains(box, found.boxes[:, :2]) & similar & (found.labels == label)
        scores[k] = found.scores[on_it].max(initial=0)
    return scores


def _spread(values: np.ndarray) -> Spread:
    low, middle, high = map(_rounded, np.quantile(values, [0.05, 0.5, 0.95]))
    return low, middle, high


def _limits(lengths: np.ndarray, whole: np.ndarray) -> Limits:
    least, most = np.quantile(lengths[whole], TAIL), np.quantile(lengths, 1 - TAIL)
    longest = np.argsort(-lengths, kind="stable")[: max(round(TAIL * len(lengths)), FEWEST)]
    overflowing = 1 - whole[longest].mean() >= OVERFLOWING
    return _rounded(least / SLACK), None if overflowing else _rounded(most * SLACK)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")
