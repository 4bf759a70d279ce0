"""The result of a scan."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from skysift.errors import SkysiftError
from skysift.geo.resolution import Resolution
from skysift.geo.scene import Scene
from skysift.geometry import to_corners

if TYPE_CHECKING:
    from skysift.imagery import Raster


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

    @staticmethod
    def of(found: Iterable[Detections]) -> Provenance | None:
        """That of several results together: every model and its terms, every class, and the lowest score."""
        parts = list(dict.fromkeys(each.provenance for each in found if each.provenance))
        if not parts:
            return None
        version, model, terms = (
            "; ".join(dict.fromkeys(filter(None, (getattr(part, name) for part in parts))))
            for name in ("version", "model", "terms")
        )
        classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
        return Provenance(version, model, terms, classes, min(part.min_score for part in parts))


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
    resolution: Resolution = field(default_factory=Resolution)
    """The metres per pixel that the scan went by, and their source."""
    dropped: int = 0
    """Boxes left out because no object of their class has that size."""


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
    open_image: Callable[[], Raster] | None = None
    """Opens the image as it was scanned, for outputs that show it. A video's frames keep no pixels."""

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

    def __add__(self, other: Detections) -> Detections:
        """The boxes of both, which must be of one scene. Classes are matched by name; no box is removed."""
        if not isinstance(other, Detections):
            return NotImplemented
        if other.scene != self.scene:
            raise SkysiftError("these detections are of two scenes: join them with skysift.Results([a, b])")
        parts, classes = aligned([self, other]), tuple(dict.fromkeys(self.classes + other.classes))
        labels = [np.array([*map(classes.index, each.classes)], int)[each.labels] for each in parts]
        return Detections(
            np.r_[self.boxes, other.boxes],
            np.r_[self.scores, other.scores],
            np.concatenate(labels),
            classes,
            self.scene,
            sheared=np.r_[self.corners, other.corners],
            headed=self.headed and other.headed,
            columns={
                name: np.concatenate([each.columns[name] for each in parts]) for name in parts[0].columns
            },
            provenance=Provenance.of(parts),
            open_image=self.open_image,
        )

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

    @property
    def public_columns(self) -> dict[str, np.ndarray]:
        """The columns that outputs hold: all but those whose names start with an underscore."""
        return {name: values for name, values in self.columns.items() if not name.startswith("_")}

    def counts(self) -> dict[str, int]:
        """Objects per class that has any, most numerous first."""
        counts = np.bincount(self.labels, minlength=len(self.classes))
        return {self.classes[k]: int(counts[k]) for k in np.argsort(-counts, kind="stable") if counts[k]}

    def to_geodataframe(self) -> Any:
        """A GeoPandas table with the fields of a GeoPackage, in the scene's CRS, or without one in pixels."""
        return Results([self]).to_geodataframe()

    def to_supervision(self) -> Any:
        """As supervision's `Detections`, with the oriented corners in `data["xyxyxyxy"]`."""
        from skysift.outputs.conversions import to_supervision

        return to_supervision(self)

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        return Results([self]).__geo_interface__

    def _repr_png_(self) -> bytes | None:
        """A notebook shows the boxes on their image, if that can still be opened."""
        if self.open_image is None:
            return None
        from skysift.report.picture import preview

        with suppress(SkysiftError), self.open_image() as raster:
            return preview(self, raster)
        return None

    def __getstate__(self) -> dict[str, Any]:
        """A pickled copy leaves the pixels behind."""
        return vars(self) | {"open_image": None}


class Results(list[Detections]):
    """The detections of several images or frames: a list that also counts and converts as a whole."""

    def counts(self) -> dict[str, int]:
        """Rows per class, most numerous first."""
        return dict(sum((Counter(each.counts()) for each in self), Counter[str]()).most_common())

    def to_geodataframe(self) -> Any:
        """One GeoPandas table, in the scenes' CRS, or in WGS84 if theirs differ."""
        from skysift.outputs.conversions import to_geodataframe

        return to_geodataframe(self)

    @property
    def __geo_interface__(self) -> dict[str, Any]:
        from skysift.outputs.conversions import to_feature_collection

        return to_feature_collection(self)


def aligned(found: Sequence[Detections]) -> list[Detections]:
    """The same detections, all with the same columns. Where one lacked a column, it is empty text or NaN."""
    blanks = {
        name: "" if column.dtype.kind in "UO" else np.nan
        for each in found
        for name, column in each.columns.items()
    }
    return [replace(each, columns=each.with_columns(**blanks).columns | each.columns) for each in found]
