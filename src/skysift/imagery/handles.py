"""Handles on a GDAL dataset, and the settings under which they are used."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from queue import Empty, LifoQueue
from threading import Lock
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import RasterioError

from skysift.errors import SkysiftError
from skysift.imagery.decoder import damaged, quiet

CACHE_BYTES = 48 * 2**20
LOCAL = {
    # A second guard, should a file name an address in a way that `references` does not know.
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://",
    "GDAL_HTTPS_PROXY": "offline://",
    "GTIFF_DIRECT_IO": True,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "GDAL_ALLOW_LARGE_LIBJPEG_MEM_ALLOC": True,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # That path fills in missing rows without a word.
}
_REMOTE = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_INGESTED_BYTES_AT_OPEN": 65536,
    "GDAL_HTTP_CONNECTTIMEOUT": 20,
    "GDAL_HTTP_TIMEOUT": 120,
    "GDAL_HTTP_MAX_RETRY": 3,
    "GDAL_HTTP_RETRY_DELAY": 1,
}


def remote_settings() -> dict[str, Any]:
    return {key: value for key, value in _REMOTE.items() if key not in os.environ}


class _CacheLimit:
    """GDAL's one block cache defaults to 5% of RAM. It is kept small while any of our files is open."""

    def __init__(self) -> None:
        self._lock, self._users, self._before = Lock(), 0, 0

    def hold(self) -> None:
        with self._lock:
            if not self._users:
                self._before = get_gdal_config("GDAL_CACHEMAX")
                set_gdal_config("GDAL_CACHEMAX", min(self._before, CACHE_BYTES))
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                set_gdal_config("GDAL_CACHEMAX", self._before)


_cache_limit = _CacheLimit()


class Handles:
    """Lends each thread a handle of its own, since one handle serves one thread at a time."""

    def __init__(
        self, name: str, label: str, settings: dict[str, Any], lent: Any = None, **options: Any
    ) -> None:
        """`lent` is a caller's dataset, which is shared in turns and never closed."""
        self.name, self.label, self.lent = name, label, lent
        self.remote = name.startswith("/vsicurl/")
        self._settings, self._options = settings, options
        self._idle: LifoQueue[Any] = LifoQueue()
        self._limit, self._closed = lent is not None, False
        if lent is not None:
            self._idle.put(lent)
        _cache_limit.hold()

    def keep_to_one(self) -> None:
        """Make threads take turns on the handle that is open, for a decoder that has to keep its place."""
        self._limit = True

    def overview(self, level: int) -> Handles:
        return Handles(self.name, self.label, self._settings, overview_level=level, **self._options)

    @contextmanager
    def borrow(self) -> Iterator[Any]:
        if self._closed:
            raise ValueError(f"{self.label} is closed")
        try:
            with rasterio.Env(**self._settings):
                dataset = self._take()
                try:
                    yield dataset
                finally:
                    self._idle.put(dataset)
        except (RasterioError, CPLE_BaseError) as error:
            raise self._explained(error) from error

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            while self.lent is None and not self._idle.empty():
                self._idle.get().close()
            _cache_limit.release()

    def _take(self) -> Any:
        try:
            return self._idle.get(block=self._limit)
        except Empty:
            with quiet():
                return rasterio.open(self.name, **self._options)

    def _explained(self, error: BaseException) -> SkysiftError:
        while error.__cause__:
            error = error.__cause__
        if not self.remote:
            return damaged(self.label, error)
        cause = str(error).replace(self.name, "it").replace(self.name.removeprefix("/vsicurl/"), "it")
        cause = cause.replace(self.name.partition("?")[2] or "\0", "")
        return SkysiftError(f"cannot read {self.label} as a GeoTIFF: {' '.join(cause.split())}")
