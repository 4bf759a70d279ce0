"""What flows through a run, and the shapes of its parts.

    sources -> scan -> stages -> sinks

A source yields pictures. The scan makes a `Result` of each. Stages rework the results, for instance to give
the sightings of one object one number. Sinks write them as they come.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from skysift.detections import Detections, Provenance
from skysift.geo.scene import Scene
from skysift.imagery import Raster
from skysift.stream.summary import Tally

if TYPE_CHECKING:
    from skysift.geo.aoi import AreaOfInterest
    from skysift.stream.footage import Footage


@dataclass(frozen=True, eq=False)
class Picture:
    """One image or frame. An image is read from its file again when it is opened; a frame holds its pixels,
    so keep few frames."""

    scene: Scene
    open: Callable[[], Raster]
    """The caller closes the raster."""
    duration: float = 0
    """For a frame, the seconds until the next one."""
    footage: Footage | None = None
    """For a frame that is scanned, what tracking needs besides."""


class Overlay(NamedTuple):
    """What a stage adds to a marked frame, in that frame's pixels."""

    trails: Sequence[np.ndarray]
    """For each box, the (K, 2) places where it has lately been."""
    shapes: Sequence[tuple[str, np.ndarray]]
    """The name and (K, 2) points of each counting line and area."""
    counts: Mapping[str, int]
    """Distinct objects so far, by class."""
    captions: Sequence[str]


class Result(NamedTuple):
    found: Detections
    """Every sighting in the picture."""
    picture: Picture
    best: np.ndarray | None = None
    """(N,) which sightings stand for their objects: over a whole run, one for each. None means all."""
    overlay: Overlay | None = None
    alone: Detections | None = None
    """What the picture's own scan found, if other pictures have since had a say in `found`."""

    @property
    def objects(self) -> Detections:
        return self.found if self.best is None else self.found[self.best]


Rescan = Callable[[np.ndarray, Detections, float, np.ndarray, Sequence[int] | None], Detections]
"""Scans RGB pixels ungated: at the zooms of an earlier scan, down to a score, as if they lay around a point
of that scan's picture, and for some of its labels or for all."""


class MapLayer(NamedTuple):
    """Shapes that a stage adds to the map outputs beside the boxes, such as tracks."""

    name: str
    crs: str
    shapes: np.ndarray
    """(N,) shapely geometries."""
    fields: dict[str, np.ndarray]
    """(N,) numbers or text for each."""
    with_boxes: bool = True
    """Whether it also goes into formats of one layer, such as GeoJSON, among the boxes."""


@dataclass(eq=False)
class Run:
    """What the parts of one run share. Stages add to it, and it is complete by the time that a sink ends."""

    scenes: list[Scene]
    """Of each image, and of each video's first frame."""
    provenance: Provenance | None = None
    aoi: AreaOfInterest | None = None
    sightings: bool = False
    """Whether tables and map layers get a row for each sighting, rather than for each object."""
    overwrite: bool = False
    """Whether outputs may replace files that skysift did not write."""
    failures: list[str] = field(default_factory=list)
    """One line for each input that could not be scanned in full."""
    notes: list[str] = field(default_factory=list)
    """Sentences for the summary: what was assumed or left out, and counts that a stage made."""
    facts: dict[str, Any] = field(default_factory=dict)
    """Further fields for `--stats`, as plain values."""
    layers: list[MapLayer] = field(default_factory=list)
    ids: Iterator[int] = field(default_factory=lambda: count(1))
    """Gives each object its number."""
    rescan: Rescan | None = None
    observers: list[Callable[[Raster], None]] = field(default_factory=list)
    """Each is called with every picture once it has been scanned, on the scan's thread. A stage that needs
    pixels thus gets them while they are still decoded."""
    tally: Tally = field(default_factory=Tally)

    def rows(self, result: Result) -> Detections:
        """What a table or a map layer lists of a result."""
        return result.found if self.sightings else result.objects

    def summary(self) -> dict[str, Any]:
        """What `--stats` writes."""
        return self.tally.summary(self)


Stage = Callable[[Iterable[Result], Run], Iterator[Result]]
"""It yields a result for each that it is given, in the same order, and holds back only what it must. A
column that it adds goes on every result, empty ones too. Tracking adds the unscanned frames."""

Add = Callable[[Result], None]
Sink = Callable[[Path, Run], AbstractContextManager[Add]]
"""Its file appears, whole, when the block ends without an error."""
