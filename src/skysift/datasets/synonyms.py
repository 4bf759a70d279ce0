"""Other words for a class, to suggest when a name matches nothing."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

_KINDS = (
    "small-vehicle car automobile small-car van vehicle",
    "large-vehicle truck lorry bus cargo-truck dump-truck trailer",
    "plane airplane aeroplane aircraft airliner jet",
    "ship boat vessel barge yacht",
    "storage-tank tank oil-tank",
    "swimming-pool pool",
    "harbor harbour dock pier",
    "soccer-ball-field soccer-field football-field football-pitch",
    "baseball-diamond baseball-field",
    "person pedestrian people human",
)


def same_class(name: str, classes: Sequence[str]) -> str | None:
    """The one of `classes` that `name` is a spelling or a synonym of."""
    known = {_letters(other): other for other in classes}
    word = _letters(name)
    words = [word, word.removesuffix("s"), word.removesuffix("es")]
    for kind in _KINDS:
        if not set(synonyms := list(map(_letters, kind.split()))).isdisjoint(words):
            words += synonyms
    return next((known[w] for w in words if w in known), None)


def likely_class(name: str, classes: Sequence[str]) -> str | None:
    """The one of `classes` that `name` most likely stands for: a synonym, or else a near spelling."""
    known = {_letters(other): other for other in classes}
    near = (known[word] for word in get_close_matches(_letters(name), list(known), 1))
    return same_class(name, classes) or next(near, None)


def class_hint(name: str, classes: Sequence[str]) -> str:
    """A bracketed hint at `likely_class`, or nothing."""
    return f" (did you mean {match!r}?)" if (match := likely_class(name, classes)) else ""


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
