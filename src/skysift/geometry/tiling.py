"""The regular grid of overlapping windows that DOTA's tools use."""


def window_starts(length: int, size: int, overlap: int) -> list[int]:
    """Where windows start along an axis. The last one moves back to end at `length`."""
    last = max(length - size, 0)
    return [*range(0, last, size - overlap), last]
