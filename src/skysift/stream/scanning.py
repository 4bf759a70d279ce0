"""The scan as a part of the stream: pictures in and results out, in order, with one way to fail."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.geo.resolution import Resolution
from skysift.imagery import Raster
from skysift.imagery.inputs import is_url
from skysift.scan import identity
from skysift.scan.coordinator import Progress
from skysift.scan.journal import Journal
from skysift.scan.learning.gate import LearntGate
from skysift.scan.learning.trainer import GateTrainer
from skysift.scan.pipeline import Scanner
from skysift.scan.workers import in_order
from skysift.stream.parts import Picture, Result, Run
from skysift.stream.sources import Source

if TYPE_CHECKING:
    from skysift.geo.area import Area
    from skysift.scan.cluster.pool import Pool

MAX_IN_FLIGHT = 8
"""Each picture that is being scanned holds its pixels, so memory follows this number."""
UNVERSIONED = "The server gave no ETag or Last-Modified, so a scan of this URL cannot be resumed."


class Failure(NamedTuple):
    """What ended a source. Its pictures before that stand."""

    source: Source
    error: Exception


class _Turn(NamedTuple):
    source: Source
    picture: Picture
    found: Future[Detections]
    before: Future[Detections] | None
    """What was found in the picture that this one carries on from."""
    estimate: Resolution | None
    """Of a frame's resolution. An image makes its own."""
    learnt: LearntGate | None


@dataclass
class Scanning:
    scanner: Scanner
    run: Run
    progress: Progress | None = None
    """Hears of the stages of each picture that is scanned on its own."""
    journal: Journal | None = None
    pool: Pool | None = None
    gate_trainer: GateTrainer | None = None
    _failed: set[Source] = field(default_factory=set)

    @contextmanager
    def equipped(
        self, journal: Path | None, cluster: str | None, device: str, tell: Callable[[str], None]
    ) -> Iterator[None]:
        """Scans in this block keep a journal, which goes if the block ends well, and run on a cluster."""

        def settings() -> Any:
            return identity.of_scanner(self.scanner, self.pool.engine if self.pool else None)

        with ExitStack() as resources:
            if journal is not None:
                self.journal = resources.enter_context(Journal(journal, settings, tell))
            if cluster is not None:
                if not find_spec("ray"):
                    raise SkysiftError(
                        "a cluster needs the ray extra: in skysift's folder, run pip install '.[ray]'"
                    )
                from skysift.scan.cluster import pool

                self.pool = resources.enter_context(pool.cluster(cluster, self.scanner, device))
            yield

    def results(self, sources: Sequence[Source]) -> Generator[Result | Failure]:
        """Small pictures are scanned several at a time, while this thread reads on and uses the results.

        A frame's gate keeps the ground under the boxes of the frame before. It waits for those only after its
        own scout has run, so the cores stay busy and the result is that of scanning one after another.
        """
        several = len(sources) > 1 or any(source.continuous for source in sources)
        threads = self.pool.slots if self.pool else min(self.scanner.model.engine.workers + 1, MAX_IN_FLIGHT)
        for together, group in groupby(sources, lambda source: several and source.small):
            run = list(group)
            # Frames wait with their pixels, so few are read ahead.
            ahead, turns = threads + 1 if run[0].continuous else None, self._turns(run)
            alone = (self._attempt(turn, False) for turn in turns)
            with (
                closing(turns),
                closing(in_order(self._attempt, turns, threads, ahead) if together else alone) as done,
            ):
                for source, outcome in done:
                    if source not in self._failed:
                        if isinstance(outcome, Failure):
                            self._failed.add(source)
                        yield outcome

    def _turns(self, sources: Iterable[Source]) -> Generator[_Turn | Failure]:
        for source in sources:
            before, gauge = None, self.scanner.gauge() if source.continuous else None
            try:
                for picture in source.pictures():
                    if source in self._failed:
                        break
                    estimate = gauge.measure(picture.scene, picture.open) if gauge else None
                    learnt = self.gate_trainer.next_gate() if self.gate_trainer else None
                    yield (turn := _Turn(source, picture, Future(), before, estimate, learnt))
                    before = turn.found
            except Exception as error:
                yield Failure(source, error)

    def _attempt(self, turn: _Turn | Failure, together: bool = True) -> tuple[Source, Result | Failure]:
        if isinstance(turn, Failure):
            return turn.source, turn
        try:
            with turn.learnt.evidence.collecting() if turn.learnt else nullcontext():
                turn.found.set_result(self._scan(turn, together))
        except BaseException as error:
            turn.found.set_exception(error)  # Or the next frame would wait for ever.
            if not isinstance(error, Exception):
                raise
            return turn.source, Failure(turn.source, error)
        return turn.source, Result(turn.found.result(), turn.picture)

    def _scan(self, turn: _Turn, together: bool) -> Detections:
        source, aoi = turn.source, self.run.aoi
        # Taken before any pixel is read, so that a change from here on spoils the records.
        version = self.journal and source.version()
        with ExitStack() as resources:
            raster = resources.enter_context(turn.picture.open())
            area, executor = source.area(aoi) if aoi else None, None
            if self.pool:
                executor = resources.enter_context(self.pool.executor(_order(source, raster, area), together))
            if self.journal and version:
                executor = self.journal.around(executor, source.key(version, raster, area))
            elif self.journal:
                raster.notes += (UNVERSIONED,)
            progress = self.progress if self.progress and not together else lambda *_: None
            keep = turn.before.result if turn.before else None
            if footage := turn.picture.footage:
                footage.allow_for_tilt(raster, turn.estimate)
            bands, changes = source.reading.bands, footage and footage.change_gate
            scanner, learnt = self.scanner, turn.learnt
            if changes and learnt:  # A learnt gate would take the unchanged ground for empty.
                scanner, learnt = replace(scanner, gate="off"), None
            scan = partial(
                scanner.scan, raster, area, progress, bands, resolution=turn.estimate, learnt=learnt
            )
            found = changes.scan(scan, keep, executor) if changes else scan(keep, executor)
            for observe in self.run.observers:
                observe(raster)
        return replace(found, provenance=self.run.provenance, open_image=source.reopener())


def _order(source: Source, raster: Raster, area: Area | None) -> Any:
    from skysift.scan.cluster.worker import Order

    place = source.location if is_url(source.location) else Path(source.location).absolute()
    copy, reading = identity.of_copy(place), identity.of_reading(raster, area)
    options = {"ground_height": source.reading.ground_height}
    return Order(place, source.reading.bands, source.reading.gsd, area, copy, reading, options)
