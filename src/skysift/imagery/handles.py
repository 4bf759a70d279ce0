"""Handles on a GDAL dataset, and the settings under which they are used."""

import os
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context
from functools import cache
from queue import Empty, LifoQueue
from threading import Lock, current_thread, main_thread
from typing import TYPE_CHECKING, Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import RasterioError

from skysift.errors import SkysiftError
from skysift.imagery.complaints import complaints
from skysift.imagery.decoder import damaged, quiet
from skysift.imagery.inputs import without_secrets

if TYPE_CHECKING:
    from skysift.imagery.bridge import Bridge

CACHE_BYTES = 48 * 2**20
OFFLINE = {
    # A second guard, should a file name an address in a way that `references` does not know.
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://",
    "GDAL_HTTPS_PROXY": "offline://",
}
LOCAL = OFFLINE | {
    "GTIFF_DIRECT_IO": True,
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "GDAL_ALLOW_LARGE_LIBJPEG_MEM_ALLOC": True,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # That path fills in missing rows without a word.
}
REMOTE = OFFLINE | {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_PAM_ENABLED": False}


@cache
def _deputy(process: int) -> ThreadPoolExecutor:
    """Works for the main thread, where rasterio would apply our settings to every thread of the process.

    Each process has its own, since a fork copies no threads.
    """
    return ThreadPoolExecutor(1, "skysift-gdal")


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
        self.bridge: Bridge | None = options.get("opener")
        self._settings, self._options = settings, options
        self._idle: LifoQueue[Any] = LifoQueue()
        self._limit = lent is not None
        self._damage: str | None = None
        if lent is not None:
            self._idle.put(lent)
        # rasterio finds an opener through context variables, also when it closes the handle.
        self._context = Context()
        self._closer = weakref.finalize(
            self, _close, self._idle if lent is None else LifoQueue(), self._context
        )
        self._closed = False
        _cache_limit.hold()

    def keep_to_one(self) -> None:
        """Make threads take turns on the handle that is open, for a decoder that has to keep its place."""
        self._limit = True

    def overview(self, level: int) -> Handles:
        return Handles(self.name, self.label, self._settings, overview_level=level, **self._options)

    def use[T](self, job: Callable[[Any], T]) -> T:
        """What `job` makes of a handle. Every failure of GDAL's, raised or not, is a `SkysiftError`."""
        if self._closed:
            raise ValueError(f"{self.label} is closed")
        if self._settings and current_thread() is main_thread():
            return _deputy(os.getpid()).submit(self._use, job).result()
        return self._use(job)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._closer()
            _cache_limit.release()

    def _use[T](self, job: Callable[[Any], T]) -> T:
        cause = None
        with complaints() as heard:
            try:
                with rasterio.Env(**self._settings):
                    dataset = self._take()
                    try:
                        result = job(dataset)
                    finally:
                        # GDAL keeps a block that it has complained of, and serves it again in silence.
                        self._damage = self._damage or next(iter(heard), None)
                        self._idle.put(dataset)
            except (RasterioError, CPLE_BaseError) as error:
                cause = _first_cause(error)
            except SkysiftError:
                if not (self.bridge and self.bridge.failure):  # Else that is the true cause.
                    raise
        # Raised out here, these carry no trace of GDAL's errors, which may quote a lent dataset's URL.
        if self.bridge and self.bridge.failure:
            raise self.bridge.failure
        if cause and self.bridge:
            raise SkysiftError(f"cannot read {self.label} as a GeoTIFF: {cause}")
        if cause or self._damage:
            raise damaged(self.label, cause or self._damage)
        return result

    def _take(self) -> Any:
        try:
            return self._idle.get(block=self._limit)
        except Empty:
            with quiet():
                return self._context.run(rasterio.open, self.name, **self._options)


def _close(idle: LifoQueue[Any], context: Context) -> None:
    while not idle.empty():
        context.copy().run(idle.get().close)


def _first_cause(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    words = (without_secrets(word) if "://" in word else word for word in str(error).split())
    return " ".join("it" if "/vsiriopener" in word else word for word in words) or "no reason given"
