"""The picture that boxes lie on."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from skysift.geo.placement import AffinePlacement, Placement, Transform


@dataclass(frozen=True)
class Scene:
    """An image, or a frame of a video. Pixel (0, 0) is the top-left corner of the upright picture."""

    name: str
    """What outputs call the image or video; unique within a run."""
    width: int
    height: int
    path: Path | str | None = None
    """The file or URL; None for an array."""
    placement: Placement | None = None
    """Where its pixels lie on the ground, if that is known."""
    frame: int | None = None
    """In a video, the frame's number, from 0."""
    time: float | None = None
    """In a video, the seconds since its first frame."""
    taken: datetime | None = None
    """When the picture was taken, if its file says."""

    @property
    def crs(self) -> str | None:
        """The coordinate system of its placement."""
        return self.placement.crs if self.placement else None

    @property
    def transform(self) -> Transform | None:
        """The affine transform from pixels to `crs`. Only a map-projected image has one."""
        return self.placement.transform if isinstance(self.placement, AffinePlacement) else None
