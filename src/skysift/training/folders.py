"""Which folders a model may be written to."""

from pathlib import Path

from skysift.errors import SkysiftError, some
from skysift.files import check_writable
from skysift.runtime.bundle import MANIFEST, WEIGHTS

PLOT, EVENTS = "curves.png", Path("tensorboard/events.out.tfevents.skysift")
"""What a training run keeps beside its checkpoint."""


def check_new_model(folder: Path) -> None:
    """Refuse a folder with any file that a new model would replace, or would take for a part of itself."""
    if MANIFEST in (taken := _taken(folder, PLOT, str(EVENTS))):
        raise SkysiftError(f"{folder} already holds a model; choose another folder")
    if taken:
        raise SkysiftError(f"{folder} already holds {some(taken)}; choose another folder")


def check_resumed_model(folder: Path) -> None:
    """The same for the folder of a run that has not yet written its model."""
    if taken := _taken(folder):
        raise SkysiftError(f"{folder} holds {some(taken)}, but its run has not finished; move that away")


def _taken(folder: Path, *others: str) -> list[str]:
    check_writable(folder, folder=True)
    try:
        files = [folder / name for name in (MANIFEST, WEIGHTS, *others)]
        graphs = [
            file for file in (folder.iterdir() if folder.exists() else ()) if file.suffix.lower() == ".onnx"
        ]
        return [
            str(file.relative_to(folder))
            for file in (*files, *sorted(graphs))
            if file.exists() or file.is_symlink()
        ]
    except OSError as error:
        raise SkysiftError(f"cannot tell what {folder} holds: {error.strerror or error}") from error
