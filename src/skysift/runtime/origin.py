"""Where a model was loaded from: enough to tell it from any other, and to load it on another machine."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from skysift.errors import SkysiftError
from skysift.runtime.bundle import EVIDENCE, MANIFEST, WEIGHTS


@dataclass(frozen=True)
class Origin:
    path: Path
    """A model folder or an ONNX file."""
    stamps: dict[Path, tuple[int, int]]
    """Each file's size and time of change when it was loaded."""

    @classmethod
    def of(cls, path: Path) -> Self:
        path = path.absolute()
        parts = (file for name in (WEIGHTS, EVIDENCE, "*.onnx") for file in path.glob(name))
        files = [path / MANIFEST, *parts] if path.is_dir() else [path]
        with _reading(path):
            return cls(path, {file: _stamp(file) for file in sorted(files)})

    def contents(self) -> dict[str, bytes]:
        """The files by name, as they were when the model was loaded."""
        with _reading(self.path):
            contents = {file.name: file.read_bytes() for file in self.stamps}
            if any(_stamp(file) != stamp for file, stamp in self.stamps.items()):
                raise SkysiftError(f"{self.path} has changed since it was loaded; load it again")
        return contents

    def digest(self) -> str:
        """Of the weights and graphs. The manifest is left out, as much of it is only a description."""
        hashes = (hashlib.sha256(file).digest() for name, file in self.contents().items() if name != MANIFEST)
        return hashlib.sha256(b"".join(hashes)).hexdigest()


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SkysiftError(f"cannot read {path}: {error.strerror or error}") from error
