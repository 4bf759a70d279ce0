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


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Iterable[object], limit: int = 3) -> str:
    """The first few items and a count of the rest, for a message."""
    words = [str(item) for item in items]
    return ", ".join(words[:limit]) + (f" and {len(words) - limit} more" if len(words) > limit else "")
