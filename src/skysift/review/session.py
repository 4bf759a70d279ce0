"""An open project: its images, and the results of the round that is shown."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skysift.datasets.formats.review import located
from skysift.errors import SkysiftError
from skysift.review.edits import Conflict
from skysift.review.images import ProjectImage
from skysift.review.project import Project
from skysift.review.rounds import Proposals, StoredRound
from skysift.review.suggesting import FLOOR, with_weak_boxes
from skysift.runtime.bundle import SHIPPED
from skysift.runtime.loading import Device, load
from skysift.scan.pipeline import Scanner

_NOTHING = Proposals.of_rows()


class Session:
    """Hold `project.transaction()` to see its fields agree with each other and with the project."""

    round: StoredRound
    found: dict[int, Proposals]
    """By image, and so far for the one that is being scanned."""
    notes: dict[int, list[str]]
    """By image, for each whose scan has ended."""
    failures: dict[int, str]

    def __init__(self, project: Project, images: Sequence[ProjectImage], device: Device) -> None:
        self.project, self.images, self.device = project, images, device
        self.results = 0
        """Grows whenever the round or its boxes change."""
        self._scanners: dict[int, Scanner] = {}

    def begin(self, scanner: Scanner | None, options: Mapping[str, Any]) -> None:
        """Show the last round. A `scanner` other than the last that the user chose starts a new one."""
        chosen = [each for each in self.project.rounds() if not each.taught]
        if scanner is not None:
            last = chosen[-1] if chosen else None
            if (
                last
                and last.options == options
                and self.model_of(last) == self._located(self._place(scanner))
            ):
                self._scanners[last.id] = replace(scanner, min_score=last.floor or None)
            else:
                self.add_round(scanner, options)
        self._show_last_round()

    def add_round(
        self,
        scanner: Scanner,
        options: Mapping[str, Any],
        taught: dict[str, Any] | None = None,
        labels: dict[str, int] | None = None,
    ) -> None:
        """Without `labels`, the model's classes are the project's of the same names."""
        model, manifest = scanner.model, scanner.model.manifest
        with self.project.transaction():
            rounds = self.project.rounds()
            sought = [model.classes[k] for k in model.labels_of(scanner.classes)]
            round = StoredRound(
                id=len(rounds),
                model=self._place(scanner),
                name=model.origin.path.name if model.origin and not model.function else "a Python function",
                terms=manifest.terms,
                options=dict(options),
                labels=labels or self.project.labels_for(sought),
                min_score=scanner.floor,
                floor=min(scanner.floor, FLOOR),
                headed=manifest.headed,
                teachable=bool(model.origin) and not manifest.foreign,
                taught=taught,
            )
            self.project.put_round(round)
        self._scanners = {round.id: with_weak_boxes(scanner)}
        self._show_last_round()

    def keep_round(self, number: int, kept: bool) -> None:
        with self.project.transaction():
            rounds = {each.id: each for each in self.project.rounds()}
            if number not in rounds:
                raise Conflict(f"there is no round {number}")
            rounds[number] = rounds[number].model_copy(update={"kept": kept})
            if not any(each.kept for each in rounds.values()):
                raise Conflict("the only round cannot be dropped")
            self.project.put_round(rounds[number])
        self._show_last_round()

    def model_of(self, round: StoredRound) -> Path | None:
        return self._located(round.model)

    def scanner(self, round: StoredRound) -> Scanner:
        if round.id not in self._scanners:
            if (model := self.model_of(round)) is None:
                raise SkysiftError("this project was scanned with a Python function: pass it as model= again")
            options: dict[str, Any] = round.options | {"min_score": round.min_score or None}
            self._scanners[round.id] = with_weak_boxes(Scanner(load(model, self.device), **options))
        return self._scanners[round.id]

    def proposals(self, image: ProjectImage) -> Proposals:
        return self.found.get(image.id, _NOTHING)

    def unscanned(self) -> list[ProjectImage]:
        ended = {*self.notes, *self.failures}
        return [image for image in self.images if image.id not in ended and not image.problem]

    def show(
        self, round: StoredRound, image: ProjectImage, found: Proposals, notes: list[str] | None = None
    ) -> None:
        """Boxes from a scan, which has ended if it gives its `notes`."""
        with self.project.transaction():
            if round.id == self.round.id:
                self.found[image.id] = found
                self.notes |= {} if notes is None else {image.id: notes}
                self.results += 1

    def table(self) -> bytes:
        """Every proposal, best first, as float64 columns: its image, and then those of `Proposals`."""
        with self.project.transaction():
            parts = [np.insert(found.rows, 0, image, axis=1) for image, found in self.found.items()]
        rows = np.concatenate([np.zeros((0, 10)), *parts])
        return rows[np.argsort(-rows[:, 3], kind="stable")].T.astype("<f8").tobytes()

    def _show_last_round(self) -> None:
        with self.project.transaction():
            round = [each for each in self.project.rounds() if each.kept][-1]
            if self.results and round.id == self.round.id:
                return
            scans = self.project.scans(round.id)
            self.round, self.failures, self.results = round, {}, self.results + 1
            self.found = {image: found for image, (_, _, found) in scans.items()}
            self.notes = {
                image: notes
                for image, (version, notes, _) in scans.items()
                if self.images[image].problem or version == self.images[image].version
            }

    def _place(self, scanner: Scanner) -> list[str]:
        """A shipped model goes by its name, as the next installation may lie elsewhere."""
        origin = scanner.model.origin
        if not origin or scanner.model.function:
            return []
        return (
            [origin.path.name]
            if origin.path.parent == SHIPPED.absolute()
            else self.project.places(origin.path)
        )

    def _located(self, places: Sequence[str]) -> Path | None:
        if len(places) == 1 and not Path(places[0]).is_absolute():
            return SHIPPED / places[0]
        return Path(located(places, self.project.folder)) if places else None
