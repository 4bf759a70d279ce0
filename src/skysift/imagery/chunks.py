"""Decoding on a fixed grid, and keeping what neighbouring windows will want, in bounded memory."""

import tempfile
from collections import deque
from concurrent.futures import Future
from threading import Lock
from typing import IO

import numpy as np

from skysift.errors import SkysiftError
from skysift.imagery.pixels import Canvas, Filter, Pixels, Reader, Rect, pieces

MB = 2**20
OVERLAP = 256
"""The most by which neighbouring windows are expected to overlap, in pixels."""
SIDE_BYTES, FLOOR_BYTES = 24 * MB, 112 * MB
MIN_STRIP_BYTES, MAX_STRIP_BYTES = 48 * MB, 240 * MB


class ChunkCache(Filter):
    """Reads the reader below in whole chunks. Threads that want the same chunk share one decoding of it."""

    def __init__(self, below: Reader, width: int, height: int) -> None:
        super().__init__(below)
        self._size = min(width, self.width), min(height, self.height)
        self._bytes = 3 * self._size[0] * self._size[1]
        self._chunks: dict[Rect, Future[Pixels | Spilled]] = {}
        self._lock = Lock()

    def read(self, x0: int, y0: int, x1: int, y1: int) -> Pixels:
        window, canvas = (x0, y0, x1, y1), Canvas(x0, y0, x1, y1)
        # Kept chunks go first, before new ones can push them out; those that another thread has, last.
        chunks = sorted(self._under(window), key=lambda chunk: chunk not in self._chunks)
        waiting = []
        for chunk in chunks:
            future = self._fetch(chunk, window)
            if future.done():
                canvas.paste(_loaded(future.result()), *chunk[:2])
            else:
                waiting.append((chunk, future))
        for chunk, future in waiting:
            canvas.paste(_loaded(future.result()), *chunk[:2])
        return canvas.pixels

    def close(self) -> None:
        self._chunks.clear()

    def _under(self, window: Rect) -> list[Rect]:
        (x0, y0, x1, y1), (width, height) = window, self._size
        right, bottom = min(x1 + -x1 % width, self.width), min(y1 + -y1 % height, self.height)
        return list(pieces(x0 - x0 % width, y0 - y0 % height, right, bottom, width, height))

    def _fetch(self, chunk: Rect, window: Rect) -> Future[Pixels | Spilled]:
        with self._lock:
            if future := self._chunks.get(chunk):
                return future
            future = self._chunks[chunk] = Future()
        try:
            future.set_result(self._decode(chunk))
        except BaseException as error:
            future.set_exception(error)
            self._chunks.pop(chunk, None)
            raise
        with self._lock:
            self._keep(chunk, window)
        return future

    def _decode(self, chunk: Rect) -> Pixels | Spilled:
        return self.below.read(*chunk)

    def _keep(self, chunk: Rect, window: Rect) -> None:
        """Decide how long a chunk that was just decoded for `window` stays."""
        raise NotImplementedError

    def _enqueue(self, chunk: Rect, queue: deque[Rect], budget: int) -> None:
        queue.append(chunk)
        while len(queue) > max(budget // self._bytes, 1):
            self._chunks.pop(queue.popleft(), None)


class TileCache(ChunkCache):
    """For windows in row-major order: a window's sides are wanted again soon, and its floor one row later."""

    def __init__(self, below: Reader, width: int, height: int) -> None:
        super().__init__(below, width, height)
        self._sides: deque[Rect] = deque()
        self._floor: deque[Rect] = deque()
        self._floor_bytes = min(3 * (self.width + 8192) * (height + max(height, OVERLAP)), FLOOR_BYTES)
        self._small = 3 * self.width * self.height <= SIDE_BYTES

    def _keep(self, chunk: Rect, window: Rect) -> None:
        if chunk[3] > window[3] - OVERLAP:
            self._enqueue(chunk, self._floor, self._floor_bytes)
        elif self._small or min(chunk[0] - window[0], chunk[1] - window[1], window[2] - chunk[2]) < OVERLAP:
            self._enqueue(chunk, self._sides, SIDE_BYTES)
        else:
            self._chunks.pop(chunk, None)


class StripCache(ChunkCache):
    """Keeps the full-width rows under one row of windows: in memory, or in a temporary file if too many."""

    def __init__(self, below: Reader, rows: int, *, sequential: bool = False, margin: int = 0) -> None:
        """`margin` is how far above and below each window its reader may look as well."""
        super().__init__(below, below.width, rows * max(2**20 // (below.width * rows), 1))
        self._queue: deque[Rect] = deque()
        self._budget, self._margin = MIN_STRIP_BYTES, margin
        self._sequential, self._decoded_to, self._order = sequential, 0, Lock()
        self._file: IO[bytes] | None = None
        self._spill = sequential and 3 * self.width * self.height > MIN_STRIP_BYTES
        self.striped = not sequential

    def expect(self, x0: int, y0: int, x1: int, y1: int) -> None:
        """Make room for the rows of this window, if it has neighbours that will want them."""
        if x1 - x0 < self.width:
            rows = min(y1 - y0 + 2 * self._margin, self.height) + 3 * self._size[1]
            if 3 * self.width * rows > MAX_STRIP_BYTES:
                self._spill = True
            else:
                self._budget = max(self._budget, 3 * self.width * rows)

    def read(self, x0: int, y0: int, x1: int, y1: int) -> Pixels:
        if not self._sequential:
            self.expect(x0, y0, x1, y1)
        while self._sequential and self._decoded_to < y1:
            with self._order:
                if self._decoded_to < y1:
                    [chunk] = self._under((0, self._decoded_to, 1, self._decoded_to + 1))
                    self._fetch(chunk, chunk).result()
                    self._decoded_to = chunk[3]
        return super().read(x0, y0, x1, y1)

    def close(self) -> None:
        super().close()
        if self._file:
            self._file.close()

    def _decode(self, chunk: Rect) -> Pixels | Spilled:
        pixels = self.below.read(*chunk)
        if not self._spill:
            return pixels
        try:
            with self._lock:
                self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
                return Spilled(self._file, self._lock, pixels)
        except OSError as error:
            raise SkysiftError(
                f"cannot keep decoded rows in {tempfile.gettempdir()}: {error}; set TMPDIR, or tile the image"
            ) from error

    def _keep(self, chunk: Rect, window: Rect) -> None:
        future = self._chunks.get(chunk)
        if future and not self._sequential and isinstance(future.result(), Pixels):
            self._enqueue(chunk, self._queue, self._budget)


class Spilled:
    """A chunk in a temporary file. It is mapped for each use, so only the pages read take memory, briefly."""

    def __init__(self, file: IO[bytes], lock: Lock, pixels: Pixels) -> None:
        self._file, self._lock, self._shape = file, lock, pixels.rgb.shape
        self._offset, self._masked = file.seek(0, 2), pixels.valid is not None
        np.ascontiguousarray(pixels.rgb).tofile(file)
        if pixels.valid is not None:
            np.ascontiguousarray(pixels.valid).tofile(file)

    def load(self) -> Pixels:
        with self._lock:  # Mapping moves the file's position.
            rgb = np.memmap(self._file, np.uint8, "r", self._offset, self._shape)
            if not self._masked:
                return Pixels(rgb)
            return Pixels(rgb, np.memmap(self._file, bool, "r", self._offset + rgb.size, self._shape[:2]))


def _loaded(chunk: Pixels | Spilled) -> Pixels:
    return chunk.load() if isinstance(chunk, Spilled) else chunk
