"""A file behind an http(s) URL, read by range requests.

GDAL's own HTTP reader takes a failed read of a tile table for an empty tile, keeps stale bytes for the life
of the process and prints signed URLs. So GDAL is given these bytes as a file, and never sees the address.
"""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from http import HTTPStatus
from threading import Event

import requests

from skysift.errors import SkysiftError
from skysift.imagery.inputs import shown

PAGE, PAGES_KEPT = 2**16, 256
"""Headers and tile tables are read a few bytes at a time, so those are fetched and kept in pages."""
RETRY_DELAYS = (0.5, 1, 2, 4)
TIMEOUTS = (20, 60)
"""Seconds to wait for a connection, and for the next byte."""
PARALLEL = 4


class _Passing(Exception):
    """A failure that may not happen again."""


class RemoteFile:
    """Every read is of the version that was there on opening. Several threads may read at once."""

    def __init__(self, url: str) -> None:
        self.label, self._url = shown(url), url
        self.size = 0
        self.version: str | None = None
        """The server's ETag, or else its time of last change."""
        self._session, self._closed = requests.Session(), Event()
        self._page = lru_cache(PAGES_KEPT)(lambda number: self._fetch(number * PAGE, (number + 1) * PAGE))
        try:
            self._page(0)  # The size comes with it. HEAD is no use: a URL that is signed for GET refuses it.
        except BaseException:
            self.close()
            raise

    def read(self, start: int, size: int) -> bytes:
        """Short only at the end of the file."""
        stop = min(start + size, self.size)
        if stop <= start:
            return b""
        if stop - start > PAGE:
            return self._fetch(start, stop)
        pages = range(start // PAGE, (stop - 1) // PAGE + 1)
        return b"".join(map(self._page, pages))[start % PAGE :][: stop - start]

    def read_many(self, starts: Sequence[int], sizes: Sequence[int]) -> list[bytes]:
        with ThreadPoolExecutor(PARALLEL) as pool:
            return list(pool.map(self.read, starts, sizes))

    def close(self) -> None:
        self._closed.set()
        self._page.cache_clear()
        self._session.close()

    def _fetch(self, start: int, stop: int) -> bytes:
        for delay in (*RETRY_DELAYS, None):
            try:
                return self._request(start, stop)
            except _Passing as error:
                reason = str(error)
            except (requests.RequestException, ValueError) as error:
                reason = _reason(error)
                if isinstance(error, ValueError | requests.exceptions.SSLError | requests.TooManyRedirects):
                    break
            if delay is None or self._closed.wait(delay):
                break
        # Raised out here, it carries no trace of the library's exceptions, which quote the whole URL.
        raise self._failure(reason)

    def _request(self, start: int, stop: int) -> bytes:
        headers = {"Range": f"bytes={start}-{stop - 1}", "Accept-Encoding": "identity"}
        with self._session.get(self._url, headers=headers, stream=True, timeout=TIMEOUTS) as reply:
            status = reply.status_code
            if status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS):
                raise _Passing(_status(status))
            if status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise self._failure("it changed while it was being read" if self.size else "it is empty")
            if status not in (HTTPStatus.OK, HTTPStatus.PARTIAL_CONTENT):
                raise self._failure(_status(status))
            given = re.fullmatch(rf"bytes {start}-\d+/(\d+)", reply.headers.get("Content-Range", ""))
            length = reply.headers.get("Content-Length", "")
            if not given and (start or not length.isdecimal() or int(length) > stop):
                raise self._failure("its server does not answer range requests; download the file")
            size = int(given[1] if given else length)
            version = reply.headers.get("ETag") or reply.headers.get("Last-Modified")
            if self.size and (size, version) != (self.size, self.version):
                raise self._failure("it changed while it was being read")
            data, wanted = reply.content, min(stop, size) - start
        if len(data) != wanted:
            raise _Passing(f"the server sent {len(data):,} of {wanted:,} bytes")
        self.size, self.version = size, version
        return data

    def _failure(self, reason: str) -> SkysiftError:
        return SkysiftError(f"cannot read {self.label}: {reason}")


def version_of(url: str) -> str | None:
    """Changes whenever the file does. None where there is no telling."""
    try:
        file = RemoteFile(url)
    except SkysiftError:
        return None
    file.close()
    return file.version and f"{file.size} {file.version}"


def _status(code: int) -> str:
    return f"HTTP {code} {next((status.phrase for status in HTTPStatus if status == code), '')}".rstrip()


def _reason(error: BaseException) -> str:
    """In words that cannot hold the URL."""
    if isinstance(error, ValueError):
        return "it is not a valid URL"
    if isinstance(error, requests.TooManyRedirects):
        return "it is redirected without end"
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, TimeoutError):
        return "the server did not answer in time"
    return getattr(error, "strerror", None) or "the connection was dropped"
