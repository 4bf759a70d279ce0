"""The networks that describe each cell of a scene, for a gate that is learnt during the scan."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skysift.datasets.synonyms import same_class
from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK
from skysift.runtime.bundle import DEFAULT_MODEL, SHIPPED, read_manifest
from skysift.runtime.model import padded

GRAPH = "scout.onnx"
STEPS = 16
"""A feature's 8-bit code is its value times this."""


class FeatureSource(NamedTuple):
    folder: Path
    classes: tuple[str, ...]
    """Those that the network has scores for."""
    terms: str


def shipped_source(gate: str) -> FeatureSource:
    """What `--gate scout` or `--gate imagenet` learns on."""
    if gate == "imagenet":
        terms = "The scout is timm's MobileNetV4 (Apache-2.0), trained on ImageNet alone."
        return FeatureSource(SHIPPED / "imagenet", (), terms)
    manifest = read_manifest(SHIPPED / DEFAULT_MODEL)
    terms = f"The scout is {DEFAULT_MODEL}'s, which --gate imagenet does without. {manifest.terms}"
    return FeatureSource(SHIPPED / DEFAULT_MODEL, manifest.classes, terms)


class FeatureNet:
    """Safe to share between threads."""

    def __init__(self, source: FeatureSource, device: str) -> None:
        from skysift.runtime.onnx_engine import INT8, PROBE, open_session, runs_int8

        self.source, rounded = source, f"scout{INT8}"
        self.files = [path for name in (GRAPH, rounded, PROBE) if (path := source.folder / name).exists()]
        self.int8 = device != "cpu-float" and (source.folder / rounded).exists() and runs_int8(source.folder)
        self._session = open_session(source.folder / (rounded if self.int8 else GRAPH))
        self.width = self(np.zeros((SCOUT_CELL, SCOUT_CELL, 3), np.uint8), []).shape[-1]

    def channel(self, name: str) -> int | None:
        """Where its scores for a class are, if it knows the class by this name or a synonym."""
        match = same_class(name, self.source.classes)
        return None if match is None else self.source.classes.index(match)

    def __call__(self, shrunk: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """(rows, columns, `width`) 8-bit codes for an (H, W, 3) image that is already reduced.

        The first is half the logarithm of its best score for the named classes: of any class, if it does not
        know them all, and 0 if it knows none.
        """
        feed = {"images": padded(shrunk, SCOUT_CELL // SCOUT_SHRINK)[None]}
        [features], *scores = self._session.run(["features", *["scores"] * bool(self.source.classes)], feed)
        log_score = np.zeros_like(features[0])
        if scores:
            channels = [self.channel(name) for name in names]
            best = scores[0][0][channels if channels and None not in channels else slice(None)].max(0)
            log_score = np.log(np.maximum(best, 1e-7)) / 2
        values = np.concatenate([log_score[..., None], features.transpose(1, 2, 0)], 2)
        return np.asarray(np.rint(values * STEPS).clip(-127, 127), np.int8)
