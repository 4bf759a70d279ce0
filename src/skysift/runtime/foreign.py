"""Another tool's detector as a model, with or without a gate of its own."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain
from pathlib import Path
from threading import Lock
from typing import Any, Protocol

import numpy as np

from skysift.errors import SkysiftError
from skysift.geometry import from_hulls, hulls
from skysift.runtime.bundle import EVIDENCE, Manifest, Thresholds
from skysift.runtime.candidates import Candidates
from skysift.runtime.canvases import Place, pack_calls, painted
from skysift.runtime.engine import Engine
from skysift.runtime.evidence import Evidence, SavedEvidence
from skysift.runtime.features import FeatureNet, FeatureSource, shipped_source
from skysift.runtime.model import Model, Prediction
from skysift.runtime.origin import Origin

FILL = 114
"""The grey that Ultralytics pads with, in training too."""
SEAM_IOU = 0.5
"""Two windows' boxes of a class are one object above this IoU. Within a window, the detector decides."""
LEARNT = "learnt_gate"
"""The entry of a manifest's `architecture` that describes a gate which a scan saved."""


class Detector(Protocol):
    classes: tuple[str, ...]
    tile: tuple[int, int]
    """The largest width and height to give it, in multiples of 32."""
    fixed: bool
    """Whether it takes that size only."""
    batch: int
    threads: int
    upright: bool
    """Whether its boxes are upright, and end at the image's edges."""

    def canvas(self, width: int, height: int) -> tuple[int, int]:
        """The size that an image is padded to."""

    def __call__(self, canvases: list[np.ndarray], min_score: float) -> list[Prediction]:
        """The final boxes on up to `batch` (H, W, 3) canvases of one size."""


def draft_manifest(classes: Sequence[str], min_score: float, terms: str = "", **facts: Any) -> Manifest:
    """The manifest of a detector that has no scout yet."""
    return Manifest(
        classes=tuple(classes),
        normalisation={},
        nms=SEAM_IOU,
        rivals=False,
        upright=facts.get("task") == "detect",
        thresholds=Thresholds(min_score=min_score),
        architecture=facts,
        terms=terms,
    )


def detector_terms(manifest: Manifest) -> str:
    """The model's terms, without those of a scout that was added to it."""
    return re.split(r"The scout (?:is|started from) ", manifest.terms)[0].strip()


class ForeignModel(Model):
    """Its engine runs only a scout that `calibrate` has fitted."""

    saved: SavedEvidence | None = None

    def __init__(
        self,
        manifest: Manifest,
        detector: Detector,
        engine: Engine,
        origin: Origin | None,
        device: str = "cpu",
    ) -> None:
        super().__init__(manifest, engine, origin)
        self.detector, self.tile = detector, detector.tile
        self._calls = ThreadPoolExecutor(detector.threads, "skysift-detector")
        self._device, self._nets, self._loading = device, dict[str, FeatureNet](), Lock()
        if LEARNT in manifest.architecture and origin:
            self._load_gate(origin.path)

    def feature_net(self, gate: str) -> FeatureNet:
        """The network whose features `gate` is learnt on."""
        with self._loading:
            if gate not in self._nets:
                self._nets[gate] = FeatureNet(shipped_source(gate), self._device)
            return self._nets[gate]

    def _load_gate(self, folder: Path) -> None:
        try:
            record = self.manifest.architecture[LEARNT]
            source = FeatureSource(folder, tuple(record["knows"]), record["terms"])
            sought, min_score = tuple(record["sought"]), float(record["min_score"])
        except (KeyError, TypeError, ValueError) as error:
            raise SkysiftError(f"{folder}: architecture.{LEARNT} is not as a scan saved it") from error
        net, evidence = FeatureNet(source, self._device), Evidence.read(folder / EVIDENCE)
        if any(head.shape != (net.width + 1, net.width + 2) for head in evidence.heads.values()):
            raise SkysiftError(f"{folder / EVIDENCE} was not learnt on the scout beside it")
        self._nets["scout"], self.saved = net, SavedEvidence(evidence, sought, min_score)

    def _layout(self, sizes: Sequence[tuple[int, int]]) -> list[list[list[Place]]]:
        """How images of these (width, height) sizes are laid out: per call, per canvas, their places."""
        if not self.detector.fixed:
            return [[[Place(k, 0, 0)]] for k in range(len(sizes))]
        return pack_calls(sizes, self.detector.tile, self.detector.batch)

    def detect(
        self, images: Sequence[np.ndarray], min_score: float, oan: float | None = None
    ) -> list[Prediction | None]:
        """The boxes on each (H, W, 3) image, none of which is larger than a tile."""
        calls = self._layout([(image.shape[1], image.shape[0]) for image in images])
        predictions = dict(chain(*self._calls.map(lambda call: self._call(images, call, min_score), calls)))
        return [predictions[k] for k in range(len(images))]

    def _call(
        self, images: Sequence[np.ndarray], canvases: list[list[Place]], min_score: float
    ) -> list[tuple[int, Prediction]]:
        height, width = images[canvases[0][0].image].shape[:2]
        size = self.detector.canvas(width, height)
        canvases = [self._centred(images, places, size) for places in canvases]
        outputs = self.detector([painted(images, places, size, FILL) for places in canvases], min_score)
        return [
            (place.image, output._replace(found=self._share(output.found, images[place.image], place)))
            for places, output in zip(canvases, outputs, strict=True)
            for place in places
        ]

    def _centred(
        self, images: Sequence[np.ndarray], places: list[Place], size: tuple[int, int]
    ) -> list[Place]:
        """An image that Ultralytics would not resize is padded as it would pad it: on both sides."""
        height, width = images[places[0].image].shape[:2]
        if len(places) > 1 or (width < self.detector.tile[0] and height < self.detector.tile[1]):
            return places
        return [Place(places[0].image, (size[0] - width) // 2, (size[1] - height) // 2)]

    def _share(self, found: Candidates, image: np.ndarray, place: Place) -> Candidates:
        """The boxes whose centres lie on one image of a canvas, in its coordinates."""
        found, extent = found.placed(-place.x, -place.y), np.array(image.shape[1::-1])
        found = found[((found.boxes[:, :2] >= 0) & (found.boxes[:, :2] < extent)).all(1)]
        if self.detector.upright:
            return replace(found, boxes=from_hulls(hulls(found.boxes).clip(0, np.tile(extent, 2))))
        return found
