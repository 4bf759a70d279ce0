"""Reading files with clear errors, and writing them so that nothing is lost and no partial one is left."""

import hashlib
import json
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any

from skysift.errors import SkysiftError

MAX_NAME = 255
"""Bytes in a file's name, on the usual file systems."""
_SCRATCH = ".skysift-"
_SETTLED = 2
"""Seconds in which a run has surely locked the scratch folder that it made."""


class Guard:
    """Decides, before any work is spent, whether a run may write a file.

    Nothing that the run reads is ever written. Any other existing file is replaced only if skysift wrote it,
    or with `overwrite`.
    """

    def __init__(self, inputs: Iterable[Path | str] = (), overwrite: bool = False) -> None:
        """`inputs` is gone through only once an output turns out to exist, so it may be a slow generator."""
        self._inputs, self.overwrite = inputs, overwrite

    def check(self, path: Path, is_ours: Callable[[Path], bool] = lambda _: False) -> None:
        """`is_ours` tells by its content whether an existing file is an earlier output of this kind."""
        check_writable(path)
        try:
            if not path.exists():
                return
            if not path.is_file():
                raise SkysiftError(f"cannot write {path}: it is not a regular file")
            if _identity(path) in self._read:
                raise SkysiftError(
                    f"{path} is an input, which an output must not overwrite: choose another name"
                )
            if not (self.overwrite or path.stat().st_size == 0 or is_ours(path)):
                raise SkysiftError(
                    f"{path} exists, and is not known to be an output of skysift: choose another name, "
                    "or give --overwrite"
                )
        except OSError as error:
            raise SkysiftError(f"cannot tell what {path} holds: {error.strerror or error}") from error

    @cached_property
    def _read(self) -> set[tuple[int, int]]:
        return {_identity(Path(file)) for file in self._inputs if os.path.isfile(file)}  # noqa: PTH113


def _identity(path: Path) -> tuple[int, int]:
    """The same under every name and link."""
    status = path.stat()
    return status.st_dev, status.st_ino


def head(path: Path, size: int = 1024) -> bytes:
    """The first bytes of a file."""
    with path.open("rb") as file:
        return file.read(size)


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


def beside(path: Path, stem: str, ending: str) -> Path:
    """A file in `path`'s folder. A name that would be too long is cut, and kept distinct by a digest."""
    encoded = os.fsencode(stem)
    if (room := MAX_NAME - len(os.fsencode(ending))) < len(encoded):
        stem = f"{encoded[: room - 9].decode(errors='ignore')}-{hashlib.sha256(encoded).hexdigest()[:8]}"
    return path.with_name(stem + ending)


def one_for_each(path: Path, names: list[str]) -> list[Path]:
    """`path` itself for one input, and for several a file each, with the input's name added."""
    if len(names) == 1:
        return [path]
    return [beside(path, f"{path.stem}-{name.replace('/', '-')}", path.suffix) for name in names]


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """An empty folder inside `folder`, for the length of the block. Those of killed runs are cleared."""
    folder.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(folder.absolute())
    # Not a TemporaryDirectory: on Windows, files that are moved out of one keep its owner-only rights.
    scratch = folder / f"{_SCRATCH}{os.urandom(4).hex()}"
    scratch.mkdir()
    try:
        with (scratch / "lock").open("wb") as lock:
            _hold(lock)
            (scratch / "files").mkdir()
            yield scratch / "files"
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _hold(lock: IO[bytes]) -> bool:
    """Lock a file until it is closed, if possible. On Windows, an open file cannot be deleted anyway."""
    if sys.platform == "win32":
        return True
    import fcntl

    with suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


@cache
def _clear_abandoned(folder: Path) -> None:
    for scratch in folder.glob(f"{_SCRATCH}{'?' * 8}"):
        with suppress(OSError):
            if scratch.is_symlink() or time.time() - scratch.stat().st_mtime < _SETTLED:
                continue
            with (scratch / "lock").open("ab") as lock:
                abandoned = _hold(lock)
            if abandoned:
                (scratch / "lock").unlink()
                shutil.rmtree(scratch)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` once the block has ended without an error."""
    try:
        with scratch_folder(folder) as scratch:
            yield scratch
            for file in sorted(scratch.rglob("*")):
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


def write_json(value: object, path: Path) -> None:
    """Bytes of a file name that are not text become question marks."""
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", "utf-8", "replace")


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
