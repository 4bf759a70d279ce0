"""Scanning many images alike, with a journal or on a cluster where asked."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from importlib.util import find_spec
from itertools import groupby
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery import Raster, open_raster
from skysift.imagery.inputs import is_url
from skysift.scan import identity
from skysift.scan.gates import Progress
from skysift.scan.journal import Journal
from skysift.scan.pipeline import Scanner
from skysift.scan.tasks import Halt
from skysift.scan.workers import in_order

if TYPE_CHECKING:
    from skysift.geo.area import Area
    from skysift.scan.cluster.pool import Pool

SMALL = 4096**2
"""Images of up to this many pixels are scanned several at a time, as one cannot keep every core busy."""
UNVERSIONED = "The server gave no ETag or Last-Modified, so a scan of this URL cannot be resumed."


class Batch:
    """Images that are read and scanned alike."""

    def __init__(
        self,
        scanner: Scanner,
        bands: Sequence[int] | None = None,
        gsd: float | None = None,
        aoi: str | Path | None = None,
        on_error: Callable[[SkysiftError], None] | None = None,
    ) -> None:
        self.scanner, self.bands, self.gsd, self.aoi, self._on_error = scanner, bands, gsd, aoi, on_error
        self.sources: dict[str, Path | str] = {}
        """By scene name. A scene's own path leaves out a URL's credentials."""
        self.journal: Journal | None = None
        self.pool: Pool | None = None

    @contextmanager
    def equipped(
        self,
        journal: str | Path | None,
        cluster: str | None,
        device: str,
        tell: Callable[[str], None] = lambda _: None,
    ) -> Iterator[None]:
        """Scans in this block keep a journal, which goes if the block ends well, and run on a cluster."""

        def run() -> str:
            return identity.of_scanner(self.scanner, self.pool.engine if self.pool else None)

        with ExitStack() as resources:
            if journal is not None:
                self.journal = resources.enter_context(Journal(Path(journal), run, tell))
            if cluster is not None:
                if not find_spec("ray"):
                    raise SkysiftError(
                        "a cluster needs the ray extra: in skysift's folder, run pip install '.[ray]'"
                    )
                from skysift.scan.cluster import pool

                self.pool = resources.enter_context(pool.cluster(cluster, self.scanner, device))
            yield

    def scan(
        self, source: Any, name: str | None = None, progress: Progress | None = None, small: bool = False
    ) -> Detections:
        """A `small` image is one of many, and goes to one worker whole."""
        # Taken before any pixel is read, so that a change from here on spoils the records.
        version = self.journal and identity.of_version(source)
        with ExitStack() as resources:
            raster = resources.enter_context(open_raster(source, bands=self.bands, gsd=self.gsd, name=name))
            area, crew = self.area(raster.scene), None
            if self.pool:
                crew = resources.enter_context(self.pool.crew(self._order(source, raster, area), small))
            if self.journal and version:
                scene = identity.digest(
                    version, self.bands and [*self.bands], identity.of_reading(raster, area)
                )
                crew = self.journal.around(crew, scene)
            elif self.journal:
                raster.notes += (UNVERSIONED,)
            return self.scanner.scan(raster, area, progress or (lambda *_: None), self.bands, crew=crew)

    def area(self, scene: Scene) -> "Area | None":
        if self.aoi is None:
            return None
        from skysift.geo.aoi import read_area

        return read_area(self.aoi, scene)

    def check(self, images: Sequence[tuple[str, Path | str]]) -> list[Scene]:
        """The scenes of the named images that open, so that a bad one is known before any long work."""
        scenes = []
        self.sources.update(images)
        for name, source in images:
            try:
                with open_raster(source, bands=self.bands, gsd=self.gsd, name=name) as raster:
                    scenes.append(raster.scene)
            except SkysiftError as error:
                self._fail(error)
        return scenes

    def scan_all(
        self, scenes: Sequence[Scene], progress: Progress | None = None
    ) -> Generator[Detections, None, None]:
        """`progress` hears of the stages of large scenes only."""

        def attempt(scene: Scene) -> Detections | SkysiftError:
            try:
                source = self.sources[scene.name]
                return self.scan(source, scene.name, None if small(scene) else progress, small(scene))
            except SkysiftError as error:
                return error

        def small(scene: Scene) -> bool:
            return len(scenes) > 1 and scene.width * scene.height <= SMALL

        threads = self.pool.slots if self.pool else min(self.scanner.model.engine.workers + 1, 8)
        for together, run in groupby(scenes, small):
            group = list(run)
            results = in_order(attempt, group, threads) if together else (attempt(each) for each in group)
            with closing(results):
                for result in results:
                    if isinstance(result, SkysiftError):
                        self._fail(result)
                    else:
                        yield result

    def _order(self, source: str | PathLike, raster: Raster, area: "Area | None") -> Any:
        from skysift.scan.cluster.worker import Order

        place = str(source) if is_url(source) else Path(source).absolute()
        copy, reading = identity.of_copy(place), identity.of_reading(raster, area)
        return Order(place, self.bands, self.gsd, area, copy, reading)

    def _fail(self, error: SkysiftError) -> None:
        if self._on_error is None or isinstance(error, Halt):
            raise error
        self._on_error(error)
