"""An edit, as the page sends it: rows to change, each with what the page believes it holds now.

An edit is saved whole or not at all, and only if those beliefs are true. So no tab overwrites another's work,
and undoing is an edit like any other, with `before` and `after` swapped.
"""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from skysift.errors import SkysiftError

Id = Annotated[int, Field(ge=0, lt=2**53)]
"""JavaScript holds these exactly."""
Pixel = Annotated[float, Field(gt=-1e9, lt=1e9)]


class Conflict(SkysiftError):
    """The project is not as the request supposes, so trying again would not help."""


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class ClassRow(_Strict):
    name: Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]+$")]


class DecisionRow(_Strict):
    image: Id
    label: Id
    accepted: bool
    box: tuple[Pixel, Pixel, Pixel, Pixel, Pixel, Pixel]

    @model_validator(mode="after")
    def _has_area(self) -> Self:
        _, _, ux, uy, vx, vy = self.box
        if ux * vy == uy * vx:
            raise ValueError("a box needs a length and a width")
        return self


class GroundRow(_Strict):
    image: Id
    ring: Annotated[list[tuple[Pixel, Pixel]], Field(min_length=3, max_length=10_000)]
    labels: list[Id]
    """The classes that it was checked for."""


class ClassChange(_Strict):
    table: Literal["classes"]
    id: Id
    before: ClassRow | None
    after: ClassRow | None


class DecisionChange(_Strict):
    table: Literal["decisions"]
    id: Id
    before: DecisionRow | None
    after: DecisionRow | None


class GroundChange(_Strict):
    table: Literal["ground"]
    id: Id
    before: GroundRow | None
    after: GroundRow | None


Change = ClassChange | DecisionChange | GroundChange


class Edit(_Strict):
    key: Id
    """Chosen by the page, so that an edit which is sent twice is saved once."""
    words: Annotated[str, Field(max_length=300)]
    """What the page calls it, as in "Undo: accept 12 boxes". The app's own edits have none, and no undo."""
    undoes: Id | None = None
    changes: list[Annotated[Change, Field(discriminator="table")]]
