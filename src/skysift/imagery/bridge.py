"""Shows a remote file to GDAL, through rasterio's Python openers."""

import io
from collections.abc import Callable
from typing import Any

from rasterio.abc import MultiByteRangeResourceContainer

from skysift.imagery.decoder import truncated
from skysift.imagery.remote import RemoteFile

NAME = "remote.tif"


class Bridge(MultiByteRangeResourceContainer):
    """A folder that holds one file, called `NAME`."""

    def __init__(self, file: RemoteFile) -> None:
        self.file = file
        self.failure: BaseException | None = None
        """No exception can pass through GDAL, so the first is kept here. Nothing read after it is sound."""

    def attempt[T](self, read: Callable[[], T], otherwise: T) -> T:
        try:
            return otherwise if self.failure else read()
        except BaseException as error:
            self.failure = self.failure or error
            return otherwise

    def open(self, path: str, mode: str = "rb", **_: Any) -> _Cursor:
        self.size(path)
        return _Cursor(self)

    def size(self, path: str) -> int:
        if not self.isfile(path):
            raise FileNotFoundError(path)
        return self.file.size

    def isfile(self, path: str) -> bool:
        return path == NAME

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return [NAME]

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


class _Cursor(io.RawIOBase):
    def __init__(self, bridge: Bridge) -> None:
        self._bridge, self._position = bridge, 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._bridge.file.size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        file = self._bridge.file
        data = self._bridge.attempt(lambda: file.read(self._position, file.size if size < 0 else size), b"")
        self._position += len(data)
        return data

    def get_byte_ranges(self, offsets: list[int], sizes: list[int]) -> list[bytes]:
        """GDAL takes each range for whole, so one that is not must be kept as a failure."""
        file = self._bridge.file

        def read() -> list[bytes]:
            if any(offset + size > file.size for offset, size in zip(offsets, sizes, strict=True)):
                raise truncated(file.label)
            return file.read_many(offsets, sizes)

        return self._bridge.attempt(read, None) or [bytes(size) for size in sizes]
