"""One run, from its checks to its summary: sources, scan, stages and sinks."""

import os
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from skysift.api.inputs import Plan
from skysift.api.settings import Settings, as_list
from skysift.api.sinks import check_outputs, check_stats, choose_outputs, writing
from skysift.detections import Provenance
from skysift.errors import SkysiftError, plural
from skysift.files import Guard, write_json
from skysift.imagery.inputs import shown
from skysift.scan.pipeline import Scanner
from skysift.scan.tasks import Halt
from skysift.stream.parts import Result, Run
from skysift.stream.scanning import Failure, Scanning
from skysift.stream.sources import Source
from skysift.training.folders import check_new_model
from skysift.version import VERSION


class NothingScanned(SkysiftError):
    """Every input has failed, and each failure has been reported."""


class Pipeline:
    """Making one checks the inputs, the outputs and the settings. Nothing is scanned until it is run."""

    def __init__(self, plan: Plan, settings: Settings, started: float | None = None) -> None:
        self.settings, self.stages, self._started = settings, plan.stages, started or time.perf_counter()
        self.scanner = settings.scanner()
        if settings.journal is not None and self.scanner.model.fingerprint is None:
            raise SkysiftError(
                "journal= needs a model from files: nothing tells whether a function has changed"
            )
        self.gate_trainer, provenance = self.scanner.gate_trainer(), provenance_of(self.scanner)
        if self.gate_trainer:
            provenance = replace(provenance, terms=self.gate_trainer.terms)
        if settings.save_model is not None:
            if not self.gate_trainer:
                raise SkysiftError(
                    "--save-model is for a gate that is learnt, as for an ONNX export or a function"
                )
            check_new_model(Path(settings.save_model))
        self.run = Run([], provenance, sightings=settings.sightings, overwrite=settings.overwrite)
        self.run.notes += plan.notes
        self.run.rescan = self.scanner.rescan
        if settings.aoi is not None:
            from skysift.geo.aoi import AreaOfInterest

            self.run.aoi = AreaOfInterest(settings.aoi)
        paths = [Path(path) for path in as_list(settings.output)]
        self.outputs = choose_outputs(paths, settings.format, provenance.classes)
        self.sources: list[Source] = []
        for name, location in plan.locations:
            try:
                self.sources.append(plan.source(name, location))
            except Exception as error:
                self._fail(explained(error, location))
        self.run.scenes += [source.scene for source in self.sources]
        self._stop: Exception | None = None
        if self.sources:
            guard = Guard(self._files_read(plan), settings.overwrite)
            check_outputs(self.outputs, self.run.scenes, guard)
            if settings.stats is not None:
                check_stats(Path(settings.stats), guard)

    def results(
        self, tell: Callable[[str], None] = lambda _: None, advance: Callable[[], None] = lambda: None
    ) -> Generator[Result]:
        """The outputs appear, and the journal goes, once the last result has been taken.

        `tell` hears of the journal, and `advance` of each picture that has been scanned.
        """
        settings, run = self.settings, self.run
        scanning = Scanning(self.scanner, run, settings.progress, gate_trainer=self.gate_trainer)
        journal = None if settings.journal is None else Path(settings.journal)
        with scanning.equipped(journal, settings.cluster, settings.device, tell):
            with writing(self.outputs, run) as add, closing(self._scanned(scanning, advance)) as scanned:
                results: Iterator[Result] = scanned
                for stage in self.stages:
                    results = stage(results, run)
                for result in results:
                    add(result)
                    yield result
                self._close_learning()
                if scanning.pool and scanning.pool.lost:
                    lost = plural(scanning.pool.lost, "worker")
                    run.notes.append(f"The cluster lost {lost}, whose tasks others took over.")
            run.facts["resumed"] = scanning.journal.reused if scanning.journal else 0
            run.tally.seconds = time.perf_counter() - self._started
            if settings.stats is not None:
                write_json(run.summary(), Path(settings.stats))
            if self._stop:
                raise self._stop

    def _close_learning(self) -> None:
        if self.gate_trainer:
            self.run.notes += self.gate_trainer.notes(self.run.summary()["scanned"])
            if (folder := self.settings.save_model) is not None:
                self.gate_trainer.save(Path(folder))
                self.run.notes.append(f"Saved the model and its gate in {Path(folder).name}.")

    def _scanned(self, scanning: Scanning, advance: Callable[[], None]) -> Generator[Result]:
        """Without an `on_error`, the first failure ends the input, and is raised once the rest has flowed."""
        count = 0
        with closing(scanning.results(self.sources)) as outcomes:
            for outcome in outcomes:
                if not isinstance(outcome, Failure):
                    count += 1
                    footage = outcome.picture.footage
                    for _ in range(1 + len(footage.followed if footage else ())):
                        advance()
                    yield outcome
                elif isinstance(outcome.error, Halt):
                    raise outcome.error
                elif self.settings.on_error:
                    self._fail(explained(outcome.error, outcome.source.location))
                else:
                    self._stop = outcome.error
                    self.run.failures.append(str(explained(outcome.error, outcome.source.location)))
                    break
        if not count:
            raise self._stop or NothingScanned("no input could be scanned")

    def _fail(self, error: SkysiftError) -> None:
        if self.settings.on_error is None:
            raise error
        self.run.failures.append(str(error))
        self.settings.on_error(error)

    def _files_read(self, plan: Plan) -> Iterator[Path | str]:
        """Inputs that failed to open are the user's files too."""
        yield from (Path(location) for _, location in plan.locations if isinstance(location, str | PathLike))
        for source in self.sources:
            yield from source.files()
        if origin := self.scanner.model.origin:
            yield from origin.stamps
        for vector in (self.settings.aoi, self.settings.lines):
            if isinstance(vector, str | PathLike):
                yield Path(vector)


def provenance_of(scanner: Scanner) -> Provenance:
    """It names the model by its folder or file alone, since outputs are passed on."""
    model = scanner.model
    name = model.origin.path.name if model.origin and not model.function else "a Python function"
    classes = tuple(model.classes[k] for k in model.labels_of(scanner.classes))
    return Provenance(VERSION, name, model.manifest.terms, classes, scanner.floor)


def explained(error: Exception, location: Any) -> SkysiftError:
    """Whatever a library raises on one input, as one line that names it."""
    if isinstance(error, SkysiftError):
        return error
    name = shown(os.fspath(location)) if isinstance(location, str | PathLike) else "the image"
    said = " ".join(str(error).split())
    if isinstance(location, str):
        said = said.replace(location, name)  # A URL may hold a secret.
    explained = SkysiftError(f"cannot scan {name}: {said or 'it failed'} ({type(error).__name__})")
    explained.__cause__, explained.__suppress_context__ = error if name == str(location) else None, True
    return explained
