"""What the user has said about an image, as plain data for Teach."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import shapely

from skysift.imagery import Raster, open_raster


def _no_boxes() -> np.ndarray:
    return np.zeros((0, 4, 2))


@dataclass(frozen=True, eq=False)
class Lesson:
    """The user's decisions on one image, in its own pixels."""

    source: str | Path
    corners: np.ndarray = field(default_factory=_no_boxes)
    """(N, 4, 2) the objects that the user drew or accepted."""
    names: np.ndarray = field(default_factory=lambda: np.zeros(0, str))
    """(N,) their classes."""
    rejected: np.ndarray = field(default_factory=_no_boxes)
    """(M, 4, 2) boxes that hold no object."""
    checked: Sequence[np.ndarray] = ()
    """(P, 2) outlines of ground where every object is in `corners` or `unsure`. They may overlap."""
    unsure: np.ndarray = field(default_factory=_no_boxes)
    """(U, 4, 2) undecided boxes, which are taught as neither object nor background."""
    bands: Sequence[int] | None = None
    gsd: float | None = None
    ground_height: float | None = None
    """These three say how to read the image, as in `detect`."""

    def __post_init__(self) -> None:
        for name in ("corners", "rejected", "unsure"):
            object.__setattr__(self, name, np.asarray(getattr(self, name), np.float64).reshape(-1, 4, 2))
        object.__setattr__(self, "names", np.asarray(self.names, str))

    @property
    def blank(self) -> bool:
        """Whether the user has decided nothing here."""
        return not (len(self.corners) or len(self.rejected) or len(self.checked))

    def checked_ground(self) -> shapely.Geometry:
        return shapely.union_all([shapely.Polygon(), *map(polygon, self.checked)])

    def open(self) -> Raster:
        return open_raster(self.source, bands=self.bands, gsd=self.gsd, ground_height=self.ground_height)


def polygon(outline: np.ndarray) -> shapely.Geometry:
    """The ground inside (P, 2) points, even if the outline crosses itself."""
    return shapely.make_valid(shapely.Polygon(outline), method="structure", keep_collapsed=False)
