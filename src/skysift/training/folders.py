"""Which folders a model may be written to."""

from pathlib import Path

from skysift.errors import SkysiftError, some
from skysift.files import check_writable
from skysift.runtime.bundle import MANIFEST, WEIGHTS


def check_new_model(folder: Path) -> None:
    """A model is whatever lies in its folder, so a new one needs a folder of its own."""
    contents = _contents(folder)
    if MANIFEST in contents:
        raise SkysiftError(f"{folder} already holds a model; choose another folder")
    if contents:
        raise SkysiftError(f"{folder} already holds {some(contents)}; choose a new or empty folder")


def check_resumed_model(folder: Path) -> None:
    """Files may have joined a run's checkpoint since, but none that its model would replace."""
    contents = _contents(folder)
    if MANIFEST not in contents and (taken := [n for n in contents if n == WEIGHTS or n.endswith(".onnx")]):
        raise SkysiftError(f"{folder} holds {some(taken)}, which this run did not write; move that away")


def _contents(folder: Path) -> list[str]:
    """Without hidden files, and empty ones such as the log that a shell has just opened."""
    check_writable(folder, folder=True)
    try:
        entries = sorted(folder.iterdir()) if folder.exists() else []
        shown = (entry for entry in entries if not entry.name.startswith("."))
        return [entry.name for entry in shown if not entry.is_file() or entry.stat().st_size]
    except OSError as error:
        raise SkysiftError(f"cannot tell what {folder} holds: {error.strerror or error}") from error
