"""Estimating a picture's resolution from the objects in it.

The scout picks a few sites, and the detector looks at each at several zooms. Every box is a vote: a car that
is 90 px long says 5 cm per pixel. The same object may be a ship at another zoom, but ships come in all sizes
and shapes, so that vote is spread thin.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from skysift.geo.resolution import Resolution
from skysift.geometry import iou
from skysift.imagery import Raster
from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK
from skysift.runtime.candidates import NOTHING, Candidates
from skysift.runtime.model import Model
from skysift.scan.windows import Window
from skysift.scan.zoom.sizes import density, is_cut, table

SAMPLE = 6144, 4096
"""Only so much of a picture's middle is searched."""
PHOTO = 64e6
"""A picture with more pixels than this is no single photo, and may be a mosaic of several resolutions."""
SCOUTED = 0.8e6
"""The most pixels that the scout is given at once."""
SIDE, SITES = 224, 4
"""The side of the detector's windows, and how many places it looks at."""
SHRINKS, CLOSER = (1, 2, 4, 8), 0.5
"""Each place is seen reduced by these, and enlarged too unless that shows the picture to be fine enough."""
CHANCE = 0.25
"""The weight of an object's being none of the things that the detector took it for."""
CLUTTER = 40
"""Boxes of fewer pixels than this count for less: in a fine picture, many things pass for small cars."""
DISTINCT = 1.7
"""Two estimates disagree if one is this many times the other."""
PLAUSIBLE, LIKELY = 0.3, 1.5
"""How far an estimate's log-likelihood must be above any that disagrees: to reduce a picture that seems too
fine, and otherwise."""
AMPLE, CERTAIN = 3, 8
"""The same, to end the search: where the estimate changes little, and otherwise."""
CANDIDATES = np.geomspace(0.005, 20, 280)
"""In the unit of the model's sizes, per pixel."""


class Verdict(NamedTuple):
    value: float
    lead: float
    """How far its log-likelihood is above that of any value that disagrees."""


def can_estimate(model: Model) -> bool:
    manifest = model.manifest
    return bool(manifest.zoom and manifest.thresholds.scout and not manifest.resize)


def estimate_resolution(raster: Raster, model: Model) -> Resolution:
    """Unknown, unless the objects are clear about it. The model must be one that `can_estimate`."""
    record, mosaic = model.manifest.zoom, raster.width * raster.height > PHOTO
    assert record is not None
    suited = min(size.lengths[1] / max(size.fair, size.usual) for size in record.classes.values())
    search, verdict, opinions = _Search(raster, model), Verdict(suited, 0), []
    for site in _sites(raster, model):
        found = search.look(site, SHRINKS)
        verdict = _verdict(search.found, model)
        if verdict.lead < LIKELY or verdict.value > suited * DISTINCT:
            found = Candidates.join([found, search.look(site, (CLOSER,))])
            verdict = _verdict(search.found, model)
        if (own := _verdict(found, model)).lead >= LIKELY:
            opinions.append(own.value)
        # Little hangs on an estimate that leaves the picture about as it is.
        mild = suited / DISTINCT < verdict.value < suited * DISTINCT
        if verdict.lead >= (AMPLE if mild else CERTAIN) and (mild or not mosaic):
            break
    value, lead = verdict
    agreed = bool(opinions) and max(*opinions, value) < DISTINCT * min(*opinions, value)
    # Too fine a picture gives nonsense as it is, so reducing it is worth some risk. Nothing else is.
    too_fine = value * DISTINCT < suited
    if mosaic:
        stands = too_fine and lead >= LIKELY and agreed and len(opinions) > 1
    else:
        stands = lead >= PLAUSIBLE if too_fine else lead >= LIKELY and agreed
    if not stands:
        return Resolution()
    value = float(f"{value:.2g}")
    return Resolution("pixels", value) if record.unit == "metres" else Resolution(relative=value)


def _sites(raster: Raster, model: Model) -> Iterator[np.ndarray]:
    """The x and y of the places where the scout, at any zoom, is surest of a class of definite size."""
    extent = Window(0, 0, raster.width, raster.height)
    ground, shrink = _around(_middle(extent), SAMPLE, extent), SCOUT_SHRINK
    while ground.area / shrink**2 > SCOUTED:
        shrink *= 2
    rgb = raster.read(*ground, shrink).rgb
    pictures = [(ground, shrink, rgb)]
    if shrink > SCOUT_SHRINK:
        part = _around(_middle(extent), (1024, 1024), extent)
        pictures.append((part, SCOUT_SHRINK, raster.read(*part, SCOUT_SHRINK).rgb))
    while shrink < SHRINKS[-1] * SCOUT_SHRINK and min(rgb.shape[:2]) >= SIDE:
        rgb, shrink = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), shrink * 2
        pictures.append((ground, shrink, rgb))

    spreads = table(model.manifest, "lengths", 3)
    telling = np.nan_to_num(density(spreads[:, 1], spreads))[:, None, None]
    thresholds = model.scout_thresholds(np.arange(len(model.classes)))[:, None, None]
    points, merits = [], []
    for window, shrink, rgb in pictures:
        scores = model.scout(rgb)
        merit = np.where(scores >= thresholds, scores * telling, 0).max(0)
        rows, columns = np.nonzero(merit)
        points.append((np.c_[columns, rows] + 0.5) * shrink * SCOUT_CELL / SCOUT_SHRINK + window[:2])
        merits.append(merit[rows, columns])
    left = np.concatenate(points)[np.argsort(-np.concatenate(merits), kind="stable")]
    apart = max(SIDE, max(ground.width, ground.height) / 8)
    for _ in range(SITES):
        if len(left):
            yield left[0]
            left = left[abs(left - left[0]).max(1) > apart]


class _Search:
    """The whole boxes that the detector has found so far, in the picture's pixels."""

    def __init__(self, raster: Raster, model: Model) -> None:
        self._raster, self._model, self.found = raster, model, NOTHING
        self._seen: list[tuple[float, Window]] = []

    def look(self, site: np.ndarray, shrinks: Sequence[float]) -> Candidates:
        """Around `site`, at those of the reductions that show new ground."""
        raster, model, looks = self._raster, self._model, []
        for k in shrinks:
            window = _around(site, (int(SIDE * k),) * 2, Window(0, 0, raster.width, raster.height))
            known = any(
                k == own and abs(_middle(window) - _middle(other)).max() < SIDE * k / 2
                for own, other in self._seen
            )
            if not known and (k <= 1 or k * SIDE <= 1.5 * max(raster.width, raster.height)):
                looks.append((k, window))
        self._seen += looks
        images = [
            raster.read(*window, int(k)).rgb
            if k >= 1
            else cv2.resize(raster.read(*window).rgb, None, fx=1 / k, fy=1 / k, interpolation=cv2.INTER_CUBIC)
            for k, window in looks
        ]
        parts, predictions = [], model.detect(images, model.manifest.thresholds.min_score / 2)
        for (k, window), image, prediction in zip(looks, images, predictions, strict=True):
            assert prediction is not None
            whole = ~is_cut(prediction.found.boxes, Window(0, 0, *image.shape[1::-1]))
            parts.append(prediction.found[whole].placed(window.x0, window.y0, k))
        self.found = Candidates.join([self.found, *parts])
        return Candidates.join(parts)


def _votes(found: Candidates, model: Model) -> np.ndarray:
    """The log-likelihood of each of `CANDIDATES`. An object counts once, for its most fitting box."""
    lengths, aspects = (table(model.manifest, field, 3) for field in ("lengths", "aspects"))
    found = found[np.isfinite(lengths[found.labels, 0])].ranked()[:200]
    if not len(found):
        return np.zeros(len(CANDIDATES))
    long, short = found.boxes[:, 2:4].max(1), found.boxes[:, 2:4].min(1).clip(1)
    sureness = np.minimum(found.scores / model.manifest.thresholds.min_score / 2, 1) ** 2
    weights = sureness * density(long / short, aspects[found.labels]) * np.minimum(long / CLUTTER, 1)
    fits = weights[:, None] * density(long[:, None] * CANDIDATES, lengths[found.labels, None])
    objects = np.zeros_like(fits)
    np.maximum.at(objects, (iou(found.boxes, found.boxes) > 0.5).argmax(1), fits)
    return np.asarray(np.log1p(objects / CHANCE).sum(0))


def _verdict(found: Candidates, model: Model) -> Verdict:
    votes = _votes(found, model)
    value = CANDIDATES[votes.argmax()]
    others = votes[abs(np.log(CANDIDATES / value)) > np.log(DISTINCT)]
    return Verdict(float(value), float(votes.max() - others.max()))


def _middle(window: Window) -> np.ndarray:
    return np.array([window.x0 + window.x1, window.y0 + window.y1]) / 2


def _around(point: np.ndarray, size: tuple[int, ...], within: Window) -> Window:
    """A window of that size at most, with `point` as near its middle as `within` allows."""
    sides = np.minimum(size, (within.width, within.height))
    start = np.clip(point - sides / 2, within[:2], within[2:] - sides).astype(int)
    return Window(*start.tolist(), *(start + sides).tolist())
