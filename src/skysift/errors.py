"""The one exception that users are meant to read, and help with wording it."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class SkysiftError(Exception):
    """Bad input or settings. The message is one line that names the cause and, where it can, the fix."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A bracketed hint at the closest of `choices`, or nothing when none is close."""
    return "".join(f" (did you mean {match!r}?)" for match in get_close_matches(word, list(choices), n=1))


def first_problem(error: Any) -> str:
    """A pydantic ValidationError as one line."""
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    return (f"{where}: " if where else "") + problem["msg"].removeprefix("Value error, ")
