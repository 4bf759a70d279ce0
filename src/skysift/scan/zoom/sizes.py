"""Judging boxes by their size on the ground: a 4.5 m vehicle is a car, and nothing 1 m long is a ship."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from skysift.geo.resolution import Resolution
from skysift.geometry import hulls, overlapping_pairs, paired_iou
from skysift.runtime.bundle import ClassSize, Manifest
from skysift.runtime.candidates import RIVAL_IOU, Candidates
from skysift.scan.inference import Patch, ScanView, WindowResult
from skysift.scan.windows import Window
from skysift.scan.zoom.glimpses import as_glimpses, doubtful_boxes, long_boxes

ERROR = 0.1
"""The likely relative error of a measured length, from its box and from the resolution."""
SECOND_OPINION = 0.2
"""A box with this share of the default score can still say which class an object is, or where to enlarge."""
DECISIVE, DAMNING = 0.5, 0.2
"""A size speaks against a class if it is less than that share as typical of it as of its rival. It never
counts for more than the second share, since resolutions can be wrong and odd objects exist."""
GUESSED = 1.5
"""The limits of size are this much wider where the resolution is an estimate."""
WARY = 1 / 3
"""The scout's thresholds are this share of the usual ones for a class that is too small in its view."""
_Z95 = 1.645


def density(values: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """How common `values` are, per unit of their logarithm, given (..., 3) percentiles as in `Spread`.

    Each side of the median is half a log-normal curve, widened by the error of measurement.
    """
    low, middle, high = np.moveaxis(np.log(spreads), -1, 0)
    below, above = np.hypot((middle - low) / _Z95, ERROR), np.hypot((high - middle) / _Z95, ERROR)
    offset = np.log(values) - middle
    z = offset / np.where(offset < 0, below, above)
    return np.asarray(np.exp(-z * z / 2) / (below + above) * np.sqrt(2 / np.pi))


def typicality(values: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Their `density` over that of the median. By density alone, a rare class of one size would claim every
    object of that size from a common class of many."""
    return np.asarray(density(values, spreads) / density(spreads[..., 1], spreads))


def table(manifest: Manifest, field: str, columns: int) -> np.ndarray:
    """(K, columns) one field of each class's `ClassSize`; NaN where there is none."""
    sizes: dict[str, ClassSize] = manifest.zoom.classes if manifest.zoom else {}
    rows = [getattr(sizes[name], field) if name in sizes else [None] * columns for name in manifest.classes]
    return np.array([np.ravel(row) for row in rows], float)


def is_cut(boxes: np.ndarray, window: Window) -> np.ndarray:
    """Which boxes reach the window's edge, so that their objects may be longer."""
    return np.asarray(((hulls(boxes) - window) * (1, 1, -1, -1) < 2).any(1))


@dataclass(frozen=True)
class SizeRule:
    """What a model's class sizes say of the boxes of one view."""

    manifest: Manifest
    ruler: Resolution | None
    """Of the scene, in the unit of the sizes. Without it, only lengths in pixels can be judged."""
    ratio: tuple[float, float]
    """The scene's pixels to one of the view's, along x and y."""

    def lengths(self, boxes: np.ndarray) -> np.ndarray:
        pixels = boxes[:, 2:4].max(1)
        if self.ruler is None:
            return pixels
        scale = self.ruler.pixels_per_metre(boxes[:, :2] * self.ratio).clip(1e-6)
        return np.asarray(pixels * np.sqrt(np.prod(self.ratio)) / scale)

    def credible(self, found: Candidates, extent: Window) -> np.ndarray:
        """(N,) which boxes have a length that their class can have."""
        least, most = table(self.manifest, "limits" if self.ruler else "pixel_limits", 2)[found.labels].T
        slack = GUESSED if self.ruler and self.ruler.source == "pixels" else 1
        lengths = self.lengths(found.boxes)
        short = (lengths * slack < least) & ~is_cut(found.boxes, extent)
        return np.asarray(~short & ~(lengths > most * slack))

    def reclassed(self, found: Candidates, window: Window) -> Candidates:
        """Where two classes claim one object, its size may decide for the smallest, though that scored less.

        That is how a detector errs: it takes a car with many pixels for a lorry. Between larger classes its
        own opinion proves the better one. The score of the class that the size speaks against is still
        evidence that an object is there, so it passes to the other, as far as the size rules it out.
        """
        if not self.manifest.rivals or len(np.unique(found.labels)) < 2:
            return found
        medians, bounds = self._spreads[0][:, 1], hulls(found.boxes)
        small = found.labels == np.nan_to_num(medians, nan=np.inf).argmin()
        i, j = np.flatnonzero(small), np.flatnonzero(~small)
        first, second = overlapping_pairs(bounds[i], bounds[j])
        if not len(first):
            return found
        i, j = i[first], j[second]
        same = paired_iou(found.boxes[i], found.boxes[j]) > RIVAL_IOU
        i, j = i[same], j[same]
        cut = is_cut(found.boxes, window)
        cut = cut[i] | cut[j]
        odds = np.maximum(self._fit(found[j], cut) / self._fit(found[i], cut), DAMNING)
        wins = (odds < DECISIVE) & (found.scores[i] > odds * found.scores[j])
        i, j, odds = i[wins], j[wins], odds[wins]
        passed = np.zeros(len(found))
        np.maximum.at(passed, i, found.scores[j] * (1 - odds))
        scores = (found.scores + (1 - found.scores) * passed).astype(np.float32)
        ceiling = SECOND_OPINION * self.manifest.thresholds.min_score
        scores[j] = np.minimum(found.scores[j], ceiling)
        return replace(found, scores=scores)

    def _fit(self, found: Candidates, cut: np.ndarray) -> np.ndarray:
        """How typical of its class each box is. A `cut` object may be longer, so its width tells."""
        lengths, widths, aspects = (spreads[found.labels] for spreads in self._spreads)
        length, aspect = (
            self.lengths(found.boxes),
            found.boxes[:, 2:4].max(1) / found.boxes[:, 2:4].min(1).clip(1),
        )
        whole = typicality(length, lengths) * typicality(aspect, aspects)
        part = typicality(np.fmax(length, lengths[:, 1]), lengths) * typicality(length / aspect, widths)
        return np.where(cut, part, whole) + 1e-3

    @cached_property
    def _spreads(self) -> list[np.ndarray]:
        return [table(self.manifest, field, 3) for field in ("lengths", "widths", "aspects")]


@dataclass(frozen=True)
class SizedView(ScanView):
    """A view whose boxes get their class by their size too, before any is left out for its class or score."""

    rule: SizeRule
    oversized: float | None = None
    """In a main view that a reduced one follows, the length from which objects are left to that."""
    undersized: tuple[int, ...] = ()
    """In a main view, the classes that enlarged views follow for."""

    @cached_property
    def needed(self) -> np.ndarray:
        """(K,) the length in pixels under which an object is worth enlarging; 0 for the other classes."""
        best = table(self.rule.manifest, "best", 1)[:, 0]
        return np.where(np.isin(np.arange(len(best)), self.undersized), best, 0)

    def scout_thresholds(self) -> np.ndarray:
        return super().scout_thresholds() * np.where(np.isin(self.labels, self.undersized), WARY, 1)

    def detect(
        self, windows: Sequence[Window], patch: Patch | None = None, oan: float | None = None
    ) -> list[WindowResult]:
        return list(map(self._judged, self._unfiltered.detect(windows, patch, oan)))

    def detect_reduced(self, window: Window, shrink: int) -> list[WindowResult]:
        return list(map(self._judged, self._unfiltered.detect_reduced(window, shrink)))

    @cached_property
    def _unfiltered(self) -> ScanView:
        floor = min(self.min_score, SECOND_OPINION * self._default_score)
        return ScanView(self.raster, self.model, np.arange(len(self.model.classes)), floor)

    def _judged(self, result: WindowResult) -> WindowResult:
        every, default = self.rule.reclassed(result.found, result.window), self._default_score
        parts = [self._sought(every[every.scores >= self.min_score])]
        if self.oversized:
            parts.append(as_glimpses(long_boxes(result.found, self.oversized, default)))
        if self.undersized:
            faint = every[every.scores >= SECOND_OPINION * default]
            parts.append(as_glimpses(doubtful_boxes(faint, self.needed, max(default, self.min_score))))
        return result._replace(found=Candidates.join(parts))

    @property
    def _default_score(self) -> float:
        return self.model.manifest.thresholds.min_score
