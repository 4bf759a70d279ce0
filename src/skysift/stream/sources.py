"""Where pictures come from: an image, or the frames of a video."""

import os
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery import Raster, check_raster, open_raster
from skysift.imagery.inputs import is_url
from skysift.imagery.references import files_of
from skysift.runtime.engine import cores
from skysift.scan import identity
from skysift.stream.parts import Picture

if TYPE_CHECKING:
    from skysift.geo.aoi import AreaOfInterest
    from skysift.geo.area import Area
    from skysift.imagery.video import Frame

SMALL = 4096**2
"""Images of up to this many pixels are scanned several at a time, as one cannot keep every core busy."""


class Reading(NamedTuple):
    """What the user says about how to read the inputs: the keywords of `open_raster`."""

    bands: Sequence[int] | None = None
    gsd: float | None = None
    ground_height: float | None = None
    crs: Any = None
    transform: Any = None


class Source(ABC):
    """One input. Making it opens the file, so that a bad one is known before any long work."""

    scene: Scene
    """Of its first picture."""
    length: int | None = 1
    """About how many pictures it has, if that is known."""
    continuous = False
    """Whether each picture carries on from the one before."""

    def __init__(self, location: Any, reading: Reading) -> None:
        self.location, self.reading = location, reading
        """The location is a path, a URL with its credentials, or pixels in memory."""

    @property
    def small(self) -> bool:
        """Whether it pays to scan several of its pictures, or of its like, at a time."""
        return self.continuous or self.scene.width * self.scene.height <= SMALL

    @abstractmethod
    def pictures(self) -> Iterator[Picture]:
        """A source that turns out to be damaged raises `SkysiftError` after the pictures that it has."""

    @abstractmethod
    def files(self) -> list[Path]:
        """Every file that reading it opens."""

    @abstractmethod
    def version(self) -> str | None:
        """Changes whenever its pixels do. None where there is no telling."""

    @abstractmethod
    def key(self, version: str, raster: Raster, area: Area | None) -> Any:
        """What a journal knows one of its pictures by."""

    def area(self, aoi: AreaOfInterest) -> Area | None:
        """The only part that needs scanning, if that is known beforehand."""
        return None

    def reopener(self) -> Callable[[], Raster] | None:
        """Opens the picture again after the run, without keeping its pixels in memory until then."""
        return None


class ImageSource(Source):
    def __init__(self, location: Any, reading: Reading, name: str | None = None) -> None:
        super().__init__(location, reading)
        self._open = partial(open_raster, name=name, **reading._asdict())
        self.scene = check_raster(location, name=name, **reading._asdict())

    def pictures(self) -> Iterator[Picture]:
        yield Picture(self.scene, partial(self._open, self.location))

    def files(self) -> list[Path]:
        path = self.scene.path
        return list(files_of(path)) if isinstance(path, Path) else []

    def version(self) -> str | None:
        return identity.of_version(self.location)

    def key(self, version: str, raster: Raster, area: Area | None) -> Any:
        return identity.of_image(version, raster, area, self.reading.bands)

    def area(self, aoi: AreaOfInterest) -> Area | None:
        # A photo's tags can be far off until its flight has been adjusted, so it is scanned whole.
        return aoi.on(self.scene) if self.scene.transform or not self.scene.placement else None

    def reopener(self) -> Callable[[], Raster] | None:
        if self.scene.path is not None:
            return partial(
                self._open, self.location if is_url(self.location) else Path(self.scene.path).absolute()
            )
        return partial(_open_if_alive, self._open, weakref.ref(self.location))


class VideoSource(Source):
    continuous = True

    def __init__(
        self, location: str | PathLike, reading: Reading, name: str | None, every: int | None
    ) -> None:
        """Frames 0, `every` and so on are scanned in full. With None, only what tracking needs is scanned."""
        from skysift.imagery.video import Video

        super().__init__(location, reading)
        self._every = every
        self._video = partial(Video, os.fspath(location), name, ground_height=reading.ground_height or 0)
        with self._video() as video:
            self.scene, self.length = video.scene, video.length and -(-video.length // (every or 1))
            self._files = list(video.files)

    def pictures(self) -> Iterator[Picture]:
        from skysift.stream import footage

        every, choose = self._every or 1, footage.every_frame if self._every else footage.following
        replay = footage.Replay(partial(self._video, threads=cores()))
        with self._video(threads=cores()) as video:
            for frame, more in choose(video.frames(every), replay):
                opener = partial(self._open_frame, frame, cache(frame.rgb), video.notes)
                yield Picture(frame.scene, opener, frame.duration * every, more)
        if video.damage:
            raise video.damage

    def files(self) -> list[Path]:
        return self._files

    def version(self) -> str | None:
        return self._version

    def key(self, version: str, raster: Raster, area: Area | None) -> Any:
        frame = raster.scene.frame or 0
        previous = frame - self._every if frame and self._every else None
        return identity.of_frame(version, raster, area, frame, previous)

    @cached_property
    def _version(self) -> str | None:
        return identity.of_files(self._files)

    def _open_frame(self, frame: Frame, rgb: Callable[[], Any], notes: tuple[str, ...]) -> Raster:
        given = self.reading.gsd is not None
        raster = open_raster(rgb(), gsd=self.reading.gsd if given or not frame.tilt_known else frame.gsd)
        raster.scene, raster.notes, raster.gsd_given = frame.scene, notes, given
        return raster


def _open_if_alive(opener: Callable[[Any], Raster], reference: Callable[[], Any]) -> Raster:
    if (pixels := reference()) is None:
        raise SkysiftError("the array that was scanned is no longer in memory")
    return opener(pixels)
