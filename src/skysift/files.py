"""Writing files so that a failure never leaves a partial one."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skysift.errors import SkysiftError


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once the block has ended without an error."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".skysift-", dir=folder) as scratch:
            yield Path(scratch)
            for file in sorted(Path(scratch).rglob("*")):
                if file.is_file():
                    target = folder / file.relative_to(scratch)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    file.replace(target)
    except OSError as error:
        raise SkysiftError(f"cannot write in {folder}: {error.strerror or error}") from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has ended without an error."""
    with staging(path.parent) as scratch:
        yield scratch / path.name


def check_writable(path: Path, *, folder: bool = False) -> None:
    """Refuse an output file or folder that could not be written, before any work is spent on it."""
    try:
        if path.exists() and path.is_dir() != folder:
            raise SkysiftError(
                f"cannot write {path}: it is {'a file, not a folder' if folder else 'a folder'}"
            )
        start = path.absolute() if folder else path.absolute().parent
        tempfile.TemporaryFile(dir=next(p for p in (start, *start.parents) if p.exists())).close()
    except OSError as error:
        raise SkysiftError(f"cannot write {path}: {error.strerror or error}") from error


def write_json(value: object, path: Path) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise SkysiftError(f"cannot read {path}: {error.strerror or error}") from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise SkysiftError(f"{path}, line {line}: expected UTF-8 text; save the file as UTF-8") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise SkysiftError(f"{path}, line {error.lineno}: not valid JSON ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise SkysiftError(f"{path}: not readable as JSON ({error})") from error
