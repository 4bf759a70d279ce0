"""The work in the background: scanning what the shown round has not, and teaching. One job runs at a time."""

import threading
import time
from collections.abc import Callable
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skysift.errors import SkysiftError
from skysift.geometry import from_corners, nms, to_corners
from skysift.review import guidance, teaching
from skysift.review.edits import Conflict
from skysift.review.images import ProjectImage
from skysift.review.project import Unsaved
from skysift.review.rounds import Proposals, StoredRound
from skysift.review.session import Session
from skysift.runtime.bundle import DEFAULT_MODEL
from skysift.runtime.candidates import Candidates
from skysift.runtime.loading import load
from skysift.scan.coordinator import Executor
from skysift.scan.pipeline import Scanner

_PREVIEW_SECONDS = 1.0


class Activity(NamedTuple):
    kind: str
    """Either scan or teach."""
    words: str
    share: float


class Worker:
    def __init__(self, session: Session, explain: Callable[[Exception, Path | str], SkysiftError]) -> None:
        self._session, self._explain = session, explain
        self.activity: Activity | None = None
        self.problem: str | None = None
        """Why the last round of Teach failed."""
        self._wanted: bool | None = None
        """While Teach waits or runs, whether it starts from ImageNet weights."""
        self._closing = False
        self._turn, self._interrupt = threading.Condition(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="skysift-review", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        with self._turn:
            self._closing = True
            self.replan()
        self._thread.join()

    def teach(self, from_imagenet: bool) -> None:
        """A scan gives way, and carries on afterwards if no round comes of it."""
        with self._turn:
            if self._wanted is not None:
                raise Conflict("a round is being taught already")
            self._wanted, self.problem = from_imagenet, None
            self.activity = Activity("teach", "Starting", 0)
            self.replan()

    def cancel(self) -> None:
        with self._turn:
            if self._wanted is not None:
                self._wanted = None
                self.replan()

    def keep_round(self, number: int, kept: bool) -> None:
        with self._turn:
            if self._wanted is not None:
                raise Conflict("a round is being taught: wait for it, or cancel it")
            self._session.keep_round(number, kept)
            self.replan()

    def retry(self) -> None:
        """Scan the images that failed again."""
        with self._turn:
            self._session.failures.clear()
            self._turn.notify()

    def replan(self) -> None:
        """End the job in hand, and see what is to do now."""
        with self._turn:
            self._interrupt.set()
            self._turn.notify()

    def _run(self) -> None:
        session = self._session
        while True:
            with self._turn:
                while not (self._closing or self._wanted is not None or session.unscanned()):
                    self.activity = None
                    self._turn.wait()
                if self._closing:
                    return
                self._interrupt.clear()
                wanted, round, waiting = self._wanted, session.round, session.unscanned()
            if wanted is None:
                self._scan_all(round, waiting)
            else:
                self._teach_once(wanted)

    def _scan_all(self, round: StoredRound, images: list[ProjectImage]) -> None:
        session = self._session
        failures, everything = session.failures, sum(map(_pixels, session.images))
        done = everything - sum(map(_pixels, images))
        for image in images:
            try:
                self._scan(round, image, done / everything, _pixels(image) / everything)
            except teaching.Cancelled:
                return
            except Exception as error:
                failures[image.id] = str(self._explain(error, image.location))
            done += _pixels(image)

    def _scan(self, round: StoredRound, image: ProjectImage, before: float, part: float) -> None:
        session = self._session
        count, number = len(session.images), len(session.notes) + len(session.failures) + 1
        words = "Scanning" if count == 1 else f"Scanning image {min(number, count):,} of {count:,}"

        def progress(stage: str, done: int, total: int) -> None:
            with self._turn:
                if self._interrupt.is_set():
                    raise teaching.Cancelled
                self.activity = Activity("scan", stage if count == 1 else words, before + part * done / total)

        progress(words, 0, 1)
        scanner, version = session.scanner(round), image.version
        preview = _Preview(scanner, round, image, lambda found: session.show(round, image, found))
        with image.open() as raster:
            found = scanner.scan(
                raster, None, progress, image.reading.bands, executor=Executor(preview.perform)
            )
        labels = np.array([round.labels[name] for name in found.classes])[found.labels]
        proposals = Proposals.of(image.id, found.corners, labels, found.scores)
        notes = list(found.report.notes) if found.report else []
        try:
            session.project.put_scan(round.id, image.id, version, notes, proposals)
        except Unsaved as error:
            notes.append(f"The scan's boxes are shown, but will be sought again next time: {error}")
        session.show(round, image, proposals, notes)

    def _teach_once(self, from_imagenet: bool) -> None:
        try:
            self._teach(from_imagenet)
        except teaching.Cancelled:
            return
        except Exception as error:
            known = isinstance(error, SkysiftError)
            self.problem = str(error) if known else f"{error} ({type(error).__name__})"
        with self._turn:
            if not self._interrupt.is_set():
                self._wanted = None

    def _teach(self, from_imagenet: bool) -> None:
        session, project = self._session, self._session.project
        with project.transaction():
            rounds = [each for each in project.rounds() if each.kept]
            lessons, names = guidance.lessons(session, project.decisions(), unsure=True), project.classes()
        chosen = next((each for each in reversed(rounds) if not each.taught), None)
        start = session.model_of(chosen) if chosen and chosen.teachable else DEFAULT_MODEL
        origin = "ImageNet" if from_imagenet else Path(str(start)).name
        last = rounds[-1]
        previous = session.model_of(last) if last.taught and last.taught["start"] == origin else None
        folders = (project.folder / "models" / f"round-{k}" for k in count(len(project.rounds())))
        output = next(folder for folder in folders if not folder.exists())

        def progress(share: float, words: str) -> None:
            self.activity = Activity("teach", words, share)

        result = teaching.teach(
            lessons,
            output,
            start=None if from_imagenet else start,
            previous=previous,
            device=session.device,
            progress=progress,
            cancel=self._interrupt,
        )
        scanner = Scanner(load(output, session.device))
        ids = {name: k for k, name in names.items()}
        labels = {name: ids[name] for name in scanner.model.classes}
        about = asdict(result) | {"summary": result.summary, "start": origin}
        session.add_round(scanner, {}, about, labels)


class _Preview:
    """Shows the boxes of a large image's windows as they come, before the scan has joined them."""

    def __init__(
        self, scanner: Scanner, round: StoredRound, image: ProjectImage, show: Callable[[Proposals], None]
    ) -> None:
        self._model, self._image, self._show, self._floor = scanner.model, image, show, round.floor
        self._labels = np.array([round.labels.get(name, -1) for name in self._model.classes])
        self._parts: list[Candidates] = []
        self._corners: list[np.ndarray] = []
        self._turn, self._shown = threading.Lock(), time.monotonic()

    def perform(self, job: Any, task: Any) -> Any:
        done = job.perform(task)
        scene, extent = self._image.scene, job.view.extent
        found = Candidates.join(result.found for result in done.results)
        with self._turn:
            self._parts.append(found)
            self._corners.append(
                to_corners(found.boxes) * (scene.width / extent.width, scene.height / extent.height)
            )
            if len(found) and time.monotonic() > self._shown + _PREVIEW_SECONDS:
                self._show(self._joined())
                self._shown = time.monotonic()
        return done

    def _joined(self) -> Proposals:
        found, corners = Candidates.join(self._parts), np.concatenate(self._corners)
        rows = nms(from_corners(corners), found.scores, self._model.manifest.nms, found.labels)
        return Proposals.of(
            self._image.id, corners[rows], self._labels[found.labels[rows]], found.scores[rows]
        )


def _pixels(image: ProjectImage) -> int:
    return image.scene.width * image.scene.height
