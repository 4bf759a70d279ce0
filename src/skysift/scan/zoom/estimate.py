"""Estimating a picture's resolution from the objects in it.

The scout picks a few sites, and the detector looks at each at several zooms. Every box is a vote: a car that
is 90 px long says 5 cm per pixel. The same object may be a ship at another zoom, but ships come in all sizes
and shapes, so that vote is spread thin.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from skysift.geo.resolution import Resolution
from skysift.geometry import iou
from skysift.imagery import Raster
from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK
from skysift.runtime.candidates import Candidates
from skysift.runtime.model import Model
from skysift.scan.windows import Window
from skysift.scan.zoom.sizes import density, is_cut, table

SAMPLE = 6144, 4096
"""Only so much of a picture's middle is searched."""
PHOTO = 64e6
"""A picture with more pixels than this is no single photo, and may be a mosaic of several resolutions."""
SCOUTED = 1.5e6
"""The most pixels that the scout is given at once."""
SIDE, SITES = 224, 4
"""The side of the detector's windows, and how many places it looks at."""
SHRINKS = 0.5, 1, 2, 4, 8
CHANCE = 0.25
"""The weight of an object's being none of the things that the detector took it for."""
DISTINCT = 1.7
"""Two estimates disagree if one is this many times the other."""
LIKELY, CERTAIN = 1.5, 8
"""An estimate stands if its log-likelihood is so far above any that disagrees, and ends the search from so
far."""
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
    total, opinions = np.zeros(len(CANDIDATES)), []
    for number, site in enumerate(_sites(raster, model)):
        votes = _votes(_boxes_at(raster, model, site), model)
        total += votes
        if (own := _verdict(votes)).lead >= LIKELY:
            opinions.append(own.value)
        if _verdict(total).lead >= CERTAIN and number and not mosaic:
            break
    value, lead = _verdict(total)
    agreed = bool(opinions) and max(*opinions, value) < DISTINCT * min(*opinions, value)
    # Too fine a picture gives nonsense as it is, so reducing it is worth some risk. Nothing else is.
    too_fine = value * DISTINCT < min(
        size.lengths[1] / max(size.best, size.usual) for size in record.classes.values()
    )
    safe = too_fine and agreed and len(opinions) > 1 if mosaic else too_fine or agreed
    if lead < LIKELY or not safe:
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
        part = _around(_middle(extent), (1280, 1280), extent)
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


def _boxes_at(raster: Raster, model: Model, site: np.ndarray) -> Candidates:
    """The whole boxes that the detector finds around `site`, at every zoom, in the picture's pixels."""
    extent = Window(0, 0, raster.width, raster.height)
    shrinks = [k for k in SHRINKS if k <= 1 or k * SIDE <= 1.5 * max(raster.width, raster.height)]
    outer = _around(site, (int(SIDE * shrinks[-1]),) * 2, extent)
    rgb = raster.read(*outer).rgb
    windows = [_around(site, (int(SIDE * k),) * 2, outer) for k in shrinks]
    images = []
    for window, k in zip(windows, shrinks, strict=True):
        size = max(round(window.width / k), 1), max(round(window.height / k), 1)
        how = cv2.INTER_AREA if k > 1 else cv2.INTER_LINEAR
        images.append(cv2.resize(rgb[window.slices(outer)], size, interpolation=how))
    parts = []
    predictions = model.detect(images, model.manifest.thresholds.min_score / 2)
    for window, k, image, prediction in zip(windows, shrinks, images, predictions, strict=True):
        assert prediction is not None
        found = prediction.found[~is_cut(prediction.found.boxes, Window(0, 0, *image.shape[1::-1]))]
        parts.append(found.placed(window.x0, window.y0, k))
    return Candidates.join(parts)


def _votes(found: Candidates, model: Model) -> np.ndarray:
    """The log-likelihood of each of `CANDIDATES`. An object counts once, for its most fitting box."""
    lengths, aspects = (table(model.manifest, field, 3) for field in ("lengths", "aspects"))
    found = found[np.isfinite(lengths[found.labels, 0])].ranked()[:200]
    if not len(found):
        return np.zeros(len(CANDIDATES))
    long, short = found.boxes[:, 2:4].max(1), found.boxes[:, 2:4].min(1).clip(1)
    sureness = np.minimum(found.scores / model.manifest.thresholds.min_score / 2, 1) ** 2
    weights = sureness * density(long / short, aspects[found.labels])
    fits = weights[:, None] * density(long[:, None] * CANDIDATES, lengths[found.labels, None])
    objects = np.zeros_like(fits)
    np.maximum.at(objects, (iou(found.boxes, found.boxes) > 0.5).argmax(1), fits)
    return np.asarray(np.log1p(objects / CHANCE).sum(0))


def _verdict(votes: np.ndarray) -> Verdict:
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
