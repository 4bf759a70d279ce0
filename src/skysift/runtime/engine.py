"""What a network must offer to be run, whichever library runs it."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np


class Engine(Protocol):
    """Images are (B, H, W, 3) uint8 RGB whose sides are multiples of 32 (16 for the scout)."""

    workers: int
    """How many threads may usefully call it at once."""
    batch_size: int
    arithmetic: str
    """Names the number formats that it computes in. Journals hold this name, so it never changes."""

    def scout(self, shrunk: np.ndarray) -> np.ndarray:
        """(B, K, rows, columns) scores."""

    def trunk(self, images: np.ndarray) -> tuple[np.ndarray, list[Any]]:
        """OAN's (B, rows, columns) scores, and feature maps that stay in the engine's own memory."""

    def head(self, maps: list[Any], min_score: float) -> list[np.ndarray]:
        """Flat boxes, scores, labels and image indices, before NMS."""


def first_line(error: Exception) -> str:
    """Of a library's error, which may go on with pages of advice."""
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def fallback_note(error: Exception) -> str:
    """What the user is told when `auto` passes over a GPU."""
    reason = first_line(error).partition("; ")[0].rstrip(".")  # Without the advice to use the CPU.
    return f"Ran on the CPU, since the GPU could not be used: {reason}."


def cores() -> int:
    """How many cores this process may use. A cluster's worker is told its share in SKYSIFT_CORES."""
    if (share := os.environ.get("SKYSIFT_CORES", "").strip()).isdecimal() and int(share):
        return int(share)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, cpu_quota()))


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """The cores' worth of time that a container or other control group allows; infinite without a limit."""
    try:
        groups = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError, UnicodeError:
        return math.inf
    quotas = [math.inf]
    for _, controllers, path in groups:
        if not controllers:  # Version 2.
            mount, names = "sys/fs/cgroup", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A parent's limit holds too, and a container may see its own group as the top of the mount.
        group = Path(path.lstrip("/"))
        for folder in (root / mount / place for place in (group, *group.parents)):
            with suppress(OSError, ValueError):  # No limit is written as `max` or -1.
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                quotas.append(quota / period if quota > 0 else math.inf)
    return min(quotas)
