"""The unit of work that threads share out, a journal records and a cluster's workers receive."""

from typing import NamedTuple

import numpy as np

from skysift.errors import SkysiftError
from skysift.scan.inference import Look
from skysift.scan.windows import Window


class Task(NamedTuple):
    """Detect in `windows`; or, with `scout`, in the regions that the scout picks in that one block."""

    windows: tuple[Window, ...]
    scout: bool = False
    oan: float | None = None
    shrink: int = 1


class Answer(NamedTuple):
    looks: list[Look]
    interest: np.ndarray | None = None
    """The scout's opinion of each cell of the block."""


class Halt(SkysiftError):
    """A failure that is no one image's fault, so that going on to the next would not help."""
