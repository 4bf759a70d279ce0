"""A loaded model: pixels in, boxes out, with the work spread over its engine's workers."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import cv2
import numpy as np

from skysift.datasets.synonyms import class_hint
from skysift.errors import SkysiftError
from skysift.geometry import nms
from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK, STRIDE
from skysift.runtime.bundle import Manifest
from skysift.runtime.candidates import Candidates
from skysift.runtime.engine import Engine
from skysift.runtime.origin import Origin

RIVAL_SHARE = 0.5
"""The weaker of two classes on one object keeps this share of the default score at most, which is too little
to be reported and enough to count toward AP."""


class Prediction(NamedTuple):
    """What the whole detector made of one image."""

    found: Candidates
    objectness: np.ndarray | None = None
    """OAN's (rows, columns) scores, where the model has such a head."""
    full: bool = False
    """Whether the detector gave as many boxes as it can, so that there may be more."""


class Model:
    """Safe to share between threads and scans."""

    tile: tuple[int, int] | None = None
    """The width and height that another tool's detector was made for; None for skysift's own."""
    function: dict[str, Any] | None = None
    """The arguments of `load`, for a detector that is a function."""
    sides: tuple[int, ...] = ()
    """The lengths that regions are best grown to, for a model that runs windows of one shape together."""
    readers: int | None = None
    """How many threads should feed it, where that is more than the cores."""
    notes: tuple[str, ...] = ()
    """Choices made in loading it, which every scan reports."""

    def __init__(self, manifest: Manifest, engine: Engine, origin: Origin | None = None) -> None:
        self.manifest, self.engine, self.origin = manifest, engine, origin
        self._pool = ThreadPoolExecutor(engine.workers, "skysift-network")

    @cached_property
    def fingerprint(self) -> str | None:
        """A digest of its weights, and of the settings that decide a window's boxes and the scout's cells.

        None where that is unknown, as it is for a function.
        """
        if self.origin is None or self.function is not None:
            return None
        manifest, limits = self.manifest, self.manifest.thresholds
        boxes = manifest.classes, manifest.nms, manifest.rivals, limits.min_score
        cells = manifest.sizes, limits.oan, limits.scout, limits.together, limits.unlearnt
        text = json.dumps([self.origin.digest(), boxes, cells], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.manifest.classes

    def labels_of(self, names: Sequence[str] | None) -> np.ndarray:
        """The indices of the named classes, or of all. Case, spaces and underscores are forgiven."""
        if names is None:
            return np.arange(len(self.classes))
        known = {plain(name): k for k, name in enumerate(self.classes)} | {
            n: k for k, n in enumerate(self.classes)
        }
        for name in names or [""]:
            if plain(name) not in known:
                hint = class_hint(name, self.classes)
                raise SkysiftError(f"unknown class {name!r}{hint}; the model has {', '.join(self.classes)}")
        return np.unique([known.get(name, known[plain(name)]) for name in names])

    def scout_thresholds(self, labels: np.ndarray) -> np.ndarray:
        thresholds = self.manifest.thresholds
        factor = thresholds.together if len(labels) == len(self.classes) else 1
        return factor * np.array([thresholds.scout[self.classes[k]] for k in labels])

    def can_scout(self, labels: np.ndarray) -> bool:
        """Whether the scout has learnt the classes that were asked for by name."""
        unlearnt = self.manifest.thresholds.unlearnt
        return len(labels) == len(self.classes) or all(self.classes[k] not in unlearnt for k in labels)

    def scout(self, shrunk: np.ndarray) -> np.ndarray:
        """(K, rows, columns) cell scores for an (H, W, 3) image that is already reduced."""
        return self._pool.submit(
            self.engine.scout, padded(shrunk, SCOUT_CELL // SCOUT_SHRINK)[None]
        ).result()[0]

    def detect(
        self, images: Sequence[np.ndarray], min_score: float, oan: float | None = None
    ) -> list[Prediction | None]:
        """The boxes on each (H, W, 3) image; None where no cell exceeds `oan`, so only the trunk ran."""
        by_shape = defaultdict(list)
        for k in sorted(range(len(images)), key=lambda k: -images[k].size):
            by_shape[images[k].shape].append(k)
        size = self.engine.batch_size
        batches = [
            rows[start : start + size] for rows in by_shape.values() for start in range(0, len(rows), size)
        ]
        results = self._pool.map(
            lambda rows: self._detect([images[k] for k in rows], min_score, oan), batches
        )
        found = dict(zip(chain(*batches), chain(*results), strict=True))
        return [found[k] for k in range(len(images))]

    def settled(self, found: Candidates, min_score: float) -> Candidates:
        """A scene's final boxes: where the model wants it, with the weaker of two rival classes demoted."""
        if self.manifest.rivals:
            found = found.demoted(RIVAL_SHARE * self.manifest.thresholds.min_score)
            return found[found.scores >= min_score]
        return found

    def trimmed(self, found: Candidates, width: int, height: int) -> Candidates:
        """Where the model learnt the visible parts of cut objects, without what reaches off the image."""
        return found.trimmed(width, height) if self.manifest.trims else found

    def _detect(
        self, images: list[np.ndarray], min_score: float, oan: float | None
    ) -> list[Prediction | None]:
        objectness, maps = self.engine.trunk(np.stack([padded(image, STRIDE) for image in images]))
        active = [k for k, cells in enumerate(objectness) if oan is None or cells.max() > oan]
        results: list[Prediction | None] = [None] * len(images)
        if active:
            if len(active) < len(images):
                maps = [level[active] for level in maps]
            boxes, scores, labels, owners = self.engine.head(maps, min_score)
            found = Candidates(boxes, scores, labels)
            if len(found) > 1:
                kept = nms(boxes, scores, self.manifest.nms, owners * len(self.classes) + labels)
                found, owners = found[kept], owners[kept]
            for row, k in enumerate(active):
                results[k] = Prediction(found[(owners == row) & (found.scores >= min_score)], objectness[k])
        return results


def padded(image: np.ndarray, multiple: int) -> np.ndarray:
    """`image` with black added at the right and bottom, up to a multiple on each side."""
    below, right = (-side % multiple for side in image.shape[:2])
    return cv2.copyMakeBorder(image, 0, below, 0, right, cv2.BORDER_CONSTANT) if below or right else image


def plain(name: str) -> str:
    return "-".join(name.lower().replace("_", " ").split())
