"""What a round of teaching is asked to do, what it reports, and what it leaves for the next."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import shapely
from pydantic import BaseModel, ValidationError

from skysift.errors import SkysiftError, first_problem, plural
from skysift.evaluation.scoring import FEW_OBJECTS
from skysift.files import read_bytes
from skysift.review.lessons import Lesson

HISTORY = "teaching.json"


@dataclass(frozen=True)
class Assignment:
    """What the child process is sent."""

    lessons: Sequence[Lesson]
    output: Path
    start: str | Path | None
    previous: Path | None
    device: str
    steps: int | None


@dataclass(frozen=True)
class Round:
    objects: int
    """How many it was trained on."""
    score: float | None
    """AP50 on checked ground that no round has trained on. None if that ground holds no object."""
    scored: int
    """The objects on that ground."""
    previous_score: float | None
    """The round before, on the same ground."""
    terms: str
    notes: tuple[str, ...] = ()

    @property
    def summary(self) -> str:
        taught = f"Learnt from {plural(self.objects, 'object')}."
        if self.score is None:
            return f"{taught} Check more ground that holds objects, and the next round will have a score."
        before = "" if self.previous_score is None else f" (the round before: {self.previous_score:.2f})"
        doubt = ", which is too few to trust it" if self.scored < FEW_OBJECTS else ""
        objects = plural(self.scored, "object")
        return f"{taught} AP50 {self.score:.2f}{before} on {objects} that it did not train on{doubt}."


class History(BaseModel):
    """Kept in a round's model folder, so that later rounds are never scored on ground that it has seen."""

    format: Literal[1] = 1
    start: str | None = None
    """A digest of the model that the first round started from; None for ImageNet weights."""
    taught: dict[str, str] = {}
    """By `image_key`, the ground that any round so far trained on, as WKT in the image's pixels."""
    held_out: dict[str, str] = {}
    """Likewise, the ground that this round was scored on."""

    @classmethod
    def read(cls, folder: Path) -> History:
        try:
            return cls.model_validate_json(read_bytes(folder / HISTORY))
        except ValidationError as error:
            raise SkysiftError(f"{folder / HISTORY}: {first_problem(error)}") from error

    def write(self, folder: Path) -> None:
        (folder / HISTORY).write_text(self.model_dump_json(), encoding="utf-8")


def image_key(lesson: Lesson) -> str:
    """It survives moving the images, and tells nothing of them to whoever is sent the model.

    Images with one file name share a key, which can only keep more ground out of the score.
    """
    name = Path(str(lesson.source).partition("?")[0]).name
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def ground_of(record: dict[str, str], lesson: Lesson) -> shapely.Geometry:
    return shapely.from_wkt(record.get(image_key(lesson), "POLYGON EMPTY"))
