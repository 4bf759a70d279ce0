"""Filling a template with many rows of values at once, in NumPy."""

import re
from collections.abc import Sequence

import numpy as np

CHUNK = 10_000
"""Rows turned into text at once, which bounds the memory that writing takes."""
_GROUP = 10_000
_PLACES = np.array([1000, 100, 10, 1])
_DIGITS = (np.arange(_GROUP)[:, None] // _PLACES % 10 + ord("0")).astype(np.uint8).view("S4")[:, 0]


def filled(template: str, columns: Sequence[np.ndarray]) -> np.ndarray:
    """(N,) bytes: `template % row` for each row of `columns`, with stray zero bytes that `joined` drops.

    A column for `%s` holds bytes: see `encoded`.
    """
    first, *rest = (part.replace("\0", "%") for part in re.split(r"(%[.\d]*[a-z])", template))
    fields = [np.bytes_(first.encode())]
    for conversion, words, column in zip(rest[::2], rest[1::2], columns, strict=True):
        fields += [*_fields(conversion, column), np.bytes_(words.encode())]
    rows = np.empty(len(columns[0]), [("", field.dtype) for field in fields])
    for name, field in zip(rows.dtype.names or (), fields, strict=True):
        rows[name] = field
    return rows.view(f"S{rows.itemsize}")


def joined(template: str, columns: Sequence[np.ndarray]) -> bytes:
    """The rows of `filled`, one after another."""
    text = filled(template, columns).view(np.uint8)
    return text[text != 0].tobytes()


def literal(text: str) -> str:
    """`text` for a template, in which its per cent signs then stand for themselves."""
    return text.replace("%", "\0")


def encoded(texts: Sequence[str]) -> np.ndarray:
    """(N,) UTF-8. Bytes of a file name that are not text become question marks."""
    return np.array([text.encode(errors="replace") for text in texts], bytes)


def _fields(conversion: str, column: np.ndarray) -> list:
    if conversion == "%s":
        return [column]
    if conversion[-1] in "df":
        decimals = int(conversion[2:-1] or 0)
        scaled = np.rint(column * np.float64(10**decimals))
        if abs(scaled).max(initial=0) < 2**53:  # Not so for NaN.
            return _fixed(scaled.astype(np.int64), decimals)
    return [np.array(list(map(conversion.encode().__mod__, column.tolist())), bytes)]


def _fixed(scaled: np.ndarray, decimals: int) -> list:
    """The sign, the whole part, the point and the decimals of numbers that are 10 ** `decimals` too large."""
    size = abs(scaled)
    count = max(len(str(size.max(initial=0))), decimals + 1)
    groups, rest = np.empty((len(size), -(-count // 4)), "S4"), size
    for k in reversed(range(groups.shape[1])):
        higher = rest // _GROUP
        groups[:, k], rest = _DIGITS.take(rest - higher * _GROUP), higher
    digits, whole = groups.view(np.uint8)[:, -count:], count - decimals
    for k in range(whole - 1):
        digits[:, k] *= size >= 10 ** (count - 1 - k)
    fields: list = [digits[:, :whole].view(f"S{whole}")[:, 0]]
    if decimals:
        fields += [np.bytes_(b"."), digits[:, whole:].view(f"S{decimals}")[:, 0]]
    return [np.where(scaled < 0, b"-", b""), *fields] if scaled.min(initial=0) < 0 else fields
