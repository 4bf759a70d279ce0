"""What scans have learnt about where a detector finds objects, and its stored form."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Self
from zipfile import BadZipFile

import numpy as np

from skysift.errors import SkysiftError

ALL = -1
"""Stands for the label of the head that learns from every class."""


@dataclass(frozen=True)
class Evidence:
    """Every field is a sum over images, so the evidence of several images adds up."""

    heads: dict[int, np.ndarray] = field(default_factory=dict)
    """By label, what the data add to a head's prior: (D, D) to its precision, and beside that a column to
    its precision times its mean."""
    sites: dict[int, float] = field(default_factory=dict)
    """By label, the sites at which the detector found the class."""
    cells: int = 0
    """The ground that those were found on, skipped ground included."""
    tiles: int = 0
    occupied: int = 0
    """The tiles that held a confident box."""
    sampled: int = 0
    """The tiles that were scanned regardless of the heads."""
    expected: float = 0
    observed: float = 0
    """The sites that the heads predicted on unlikely ground before it was scanned, and those found there."""

    def __add__(self, other: Evidence) -> Evidence:
        sums: dict[str, Any] = {}
        for name in (each.name for each in fields(self)):
            a, b = getattr(self, name), getattr(other, name)
            sums[name] = (
                {k: a.get(k, 0) + b.get(k, 0) for k in sorted(a | b)} if isinstance(a, dict) else a + b
            )
        return Evidence(**sums)

    @property
    def total(self) -> float:
        """The sites of all classes."""
        return sum(self.sites.values())

    def write(self, path: Path) -> None:
        values = dict(vars(self))
        for name in ("heads", "sites"):
            values |= {name: list(values[name].values()), f"{name}_labels": list(values[name])}
        np.savez(path, **values)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with np.load(path) as arrays:
                keyed: dict[str, Any] = {
                    name: dict(zip(arrays[f"{name}_labels"].tolist(), arrays[name], strict=True))
                    for name in ("heads", "sites")
                }
                return cls(
                    **keyed, **{f.name: arrays[f.name].item() for f in fields(cls) if f.name not in keyed}
                )
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise SkysiftError(f"cannot read {path}: {error}") from error


class SavedEvidence(NamedTuple):
    evidence: Evidence
    classes: tuple[str, ...]
    """Those that were sought. It says nothing about any other choice."""
    min_score: float
    """Nor does it about weaker boxes than this."""
