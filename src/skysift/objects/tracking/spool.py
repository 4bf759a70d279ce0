"""A list that is kept on disk, so that memory does not grow with a video's length."""

import os
import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from skysift.errors import SkysiftError


class Spool[T]:
    """Its file has no name, and goes when it is closed or the process ends."""

    def __init__(self) -> None:
        with _reporting():
            self._file = tempfile.TemporaryFile(prefix="skysift-")  # noqa: SIM115

    def close(self) -> None:
        with suppress(OSError):  # A full disk has been reported already.
            self._file.close()

    def append(self, item: T) -> int:
        """Returns where to `read` it."""
        with _reporting():
            place = self._file.seek(0, os.SEEK_END)
            pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
            self._file.flush()
        return place

    def read(self, place: int) -> T:
        self._file.seek(place)
        return pickle.load(self._file)

    def __iter__(self) -> Iterator[T]:
        place, end = 0, self._file.seek(0, os.SEEK_END)
        while place < end:
            item = self.read(place)
            place = self._file.tell()
            yield item


@contextmanager
def _reporting() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SkysiftError(
            f"cannot keep the tracks in a temporary file: {error.strerror}; set TMPDIR to a folder with room"
        ) from error
