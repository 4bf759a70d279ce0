"""Damage that GDAL only logs, while it returns wrong pixels as if all were well."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from threading import local

from skysift.imagery.jpeg import is_harmless

_DAMAGE = re.compile(
    r"Corrupt JPEG data.*|Premature end of JPEG.*|Cannot parse tile data|libpng: .*|failed in HFAEntry"
)

_thread = local()


class _Listener(logging.Filter):
    """Hears a logger of rasterio's at any level, and passes on only what the host program asked for."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._logger = logging.getLogger(name)
        self._logger.addFilter(self)
        self._asked = logging.NOTSET

    def tune_in(self) -> None:
        logger = self._logger
        if logger.disabled or logger.getEffectiveLevel() > logging.INFO:  # GDAL's errors come as INFO.
            self._asked = logging.CRITICAL if logger.disabled else logger.level
            logger.disabled = False
            logger.setLevel(logging.INFO)

    def filter(self, record: logging.LogRecord) -> bool:
        heard = getattr(_thread, "heard", None)
        if heard is not None and (damage := _DAMAGE.search(record.getMessage())):
            if not is_harmless(damage[0]):
                heard.append(damage[0].rstrip("'"))
            return False
        if self._logger.level != logging.INFO:  # The host has set it since.
            return True
        return record.levelno >= (self._asked or logging.getLogger("rasterio").getEffectiveLevel())


_listeners = _Listener("rasterio._err"), _Listener("rasterio._env")


@contextmanager
def complaints() -> Iterator[list[str]]:
    """Collects what GDAL says of damaged data in this thread."""
    for listener in _listeners:
        listener.tune_in()
    heard: list[str] = []
    _thread.heard = heard
    try:
        yield heard
    finally:
        _thread.heard = None
