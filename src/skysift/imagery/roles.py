"""What each band shows, by the description that the file gives it."""

import re
from collections.abc import Sequence

from skysift.imagery.decoder import COLOURS

_WORDS = {
    "other": r"red ?edge|swir|thermal|coastal|(deep|ultra) ?blue|yellow",
    "nir": r"\bnir|infra ?red|\bir\b|^n$",
    "red": r"\bred\b|^r$",
    "green": r"\bgreen\b|^g$",
    "blue": r"\bblue\b|^b$",
}
"""The first that matches counts, since "red edge" and "near infra-red" are not red."""
_NUMBERED = {2: "blue", 3: "green", 4: "red"}
"""As Sentinel-2, Landsat 8 and Landsat 9 number their bands."""


def described_roles(roles: Sequence[str], descriptions: Sequence[str | None]) -> tuple[str, ...]:
    """Descriptions overrule `roles`, since GDAL calls any three 8-bit bands RGB by default."""
    texts = [re.sub(r"[\W_]+", " ", text or "").strip().lower() for text in descriptions]
    named = [next((role for role, words in _WORDS.items() if re.search(words, text)), None) for text in texts]
    numbers = [
        int(found[1]) if (found := re.search(r"\bb(?:and)? ?(\d+)\b", text)) else None for text in texts
    ]
    # Numbers that run from 1 without a gap may be no more than the bands' places in some file.
    if not any(named) and 4 in numbers and set(numbers) != set(range(1, len(numbers) + 1)):
        named = [_NUMBERED.get(number, "other") if number else None for number in numbers]
    if roles[0] == "palette":
        return tuple(roles)
    # Where a description moves one colour, the other colours' default places mean nothing.
    moved = any(name and role in COLOURS and name != role for name, role in zip(named, roles, strict=True))
    return tuple(
        name or ("undefined" if role in COLOURS and (moved or role in named) else role)
        for name, role in zip(named, roles, strict=True)
    )
