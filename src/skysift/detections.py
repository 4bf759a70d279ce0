"""The result of a scan."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from skysift.geo.scene import Scene
from skysift.geometry import to_corners


@dataclass(frozen=True)
class Provenance:
    """What made a result. It travels with the outputs."""

    version: str
    """skysift's."""
    model: str
    terms: str
    """What the model may be used for."""
    classes: tuple[str, ...]
    """Those that were sought."""
    min_score: float


@dataclass(frozen=True)
class Audit:
    """What the detector saw on samples of the ground that the scout skipped."""

    windows: int = 0
    missed: int = 0
    """Confident objects found in those samples. They are part of the result."""
    lowered: int = 0
    """How many times the thresholds were lowered in response."""


@dataclass(frozen=True)
class ScanReport:
    """How a scene was scanned."""

    gate: str
    seconds: float
    scanned: float
    """The share of the scene that the whole detector ran on, margins and audit samples included."""
    windows: np.ndarray
    """(W, 4) x0, y0, x1, y1 of the ground that the whole detector ran on, in the scene's pixels."""
    audit: Audit = field(default_factory=Audit)
    notes: tuple[str, ...] = ()
    """Choices made on the user's behalf, such as the bands read."""
    bands: tuple[int, ...] | None = None
    """The bands that the user chose, if any."""
    areas: dict[str, dict[str, int]] = field(default_factory=dict)
    """With an area of interest, the objects per class in each of its polygons."""
    heat: np.ndarray | None = None
    """(rows, columns) objectness, in cells laid evenly over the scene: the scout's score, or OAN's where no
    scout ran, over its threshold. A cell is active from 1 up, and negative where nothing scored it."""


@dataclass(frozen=True, eq=False)
class Detections:
    """Oriented boxes on one scene. Indexing with a mask, a slice or indices selects from every field."""

    boxes: np.ndarray
    """(N, 5) cx, cy, w, h, angle, in the convention of `skysift.geometry`."""
    scores: np.ndarray
    """(N,) from 0 to 1."""
    labels: np.ndarray
    """(N,) indices into `classes`."""
    classes: tuple[str, ...]
    scene: Scene
    report: ScanReport | None = None
    sheared: np.ndarray | None = None
    """(N, 4, 2) the true corners on a resampled scene. Where ground pixels are oblong, as in degrees, a
    rectangle on the ground is a parallelogram in the image, and `boxes` only enclose it."""
    headed: bool = False
    """Whether each angle is a heading, from 0 to 2 pi: the object faces along it, and its nose is the side
    from the second corner to the third."""
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    """Further (N,) values by name, such as `id`: integers, floats (NaN for none), booleans or text."""
    provenance: Provenance | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> Detections:
        rows = np.atleast_1d(np.arange(len(self))[index])
        sheared = None if self.sheared is None else self.sheared[rows]
        fields: dict[str, Any] = {name: getattr(self, name)[rows] for name in ("boxes", "scores", "labels")}
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, **fields, sheared=sheared, columns=columns)

    def with_columns(self, **columns: Any) -> Detections:
        """A copy with these columns added or replaced. Each is a value for every box, or one for all."""
        filled = {name: np.broadcast_to(values, len(self)).copy() for name, values in columns.items()}
        return replace(self, columns=self.columns | filled)

    def __repr__(self) -> str:
        return f"Detections({self.scene.name!r}, {self.counts()})"

    @property
    def corners(self) -> np.ndarray:
        """(N, 4, 2) pixel corners, clockwise on screen."""
        return to_corners(self.boxes.astype(np.float64)) if self.sheared is None else self.sheared

    @property
    def names(self) -> np.ndarray:
        """(N,) class names."""
        return np.array(self.classes, dtype=str)[self.labels]

    def counts(self) -> dict[str, int]:
        """Objects per class that has any, most numerous first."""
        counts = np.bincount(self.labels, minlength=len(self.classes))
        return {self.classes[k]: int(counts[k]) for k in np.argsort(-counts, kind="stable") if counts[k]}
