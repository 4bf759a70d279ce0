"""Batches made of the windows of all threads, for an engine whose calls cost more than their pixels."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK, STRIDE
from skysift.runtime.bundle import Manifest
from skysift.runtime.engine import Engine, cores
from skysift.runtime.model import Model, Prediction, padded
from skysift.runtime.origin import Origin

SIDES = (224, 512, 1024, 1408)
"""From the audit's windows to the planner's longest."""
IN_FLIGHT = 3
"""One batch is on its way to the device and one is in NMS while the third runs."""
MAX_READERS = 32

Work = Callable[[list[np.ndarray]], Sequence[Any]]
"""Gives a result for each of some images of one shape."""


class _Request(NamedTuple):
    work: Work
    image: np.ndarray
    result: Future[Any]


class Batcher:
    """Runs together the images that came while it was busy. None waits for a batch to fill.

    A batch holds a power of two of them, so that each shape of image makes few shapes of batch.
    """

    def __init__(self, images: int, pixels: int, threads: int) -> None:
        self._images, self._pixels = images, pixels
        self._lock, self._pool = Lock(), ThreadPoolExecutor(threads, "skysift-batch")
        self._waiting: dict[tuple[Hashable, tuple[int, ...]], list[_Request]] = {}

    def submit(self, work: Work, kind: Hashable, images: Sequence[np.ndarray]) -> list[Future[Any]]:
        """Images of one `kind` and shape may share a batch, which the `work` of any of them then runs."""
        requests = [_Request(work, image, Future()) for image in images]
        with self._lock:
            for request in requests:
                self._waiting.setdefault((kind, request.image.shape), []).append(request)
        for _ in requests:  # As many turns as images, so that none is left over.
            self._pool.submit(self._turn)
        return [request.result for request in requests]

    def _turn(self) -> None:
        if not (batch := self._take()):
            return
        try:
            results = batch[0].work([request.image for request in batch])
            for request, result in list(zip(batch, results, strict=True)):
                request.result.set_result(result)
        except BaseException as error:
            for request in batch:
                request.result.set_exception(error)

    def _take(self) -> list[_Request]:
        """From the first queue, whose remainder goes to the back."""
        with self._lock:
            if not self._waiting:
                return []
            key = next(iter(self._waiting))
            queue, (height, width, *_) = self._waiting.pop(key), key[1]
            most = max(min(len(queue), self._images, self._pixels // (height * width)), 1)
            count = 1 << most.bit_length() - 1
            if queue[count:]:
                self._waiting[key] = queue[count:]
            return queue[:count]


class BatchingModel(Model):
    """A batch holds up to `pixels`, unless a single image is larger."""

    sides = SIDES

    def __init__(self, manifest: Manifest, engine: Engine, pixels: int, origin: Origin | None = None) -> None:
        super().__init__(manifest, engine, origin)
        # A reader spends part of its time waiting for the device, and the waiting ones fill the batches.
        self.readers = min(2 * cores(), MAX_READERS)
        self._batcher = Batcher(engine.batch_size, pixels, IN_FLIGHT)

    def scout(self, shrunk: np.ndarray) -> np.ndarray:
        [scores] = self._batcher.submit(self._scout, "scout", [padded(shrunk, SCOUT_CELL // SCOUT_SHRINK)])
        return scores.result()

    def detect(
        self, images: Sequence[np.ndarray], min_score: float, oan: float | None = None
    ) -> list[Prediction | None]:
        work = partial(self._detect, min_score=min_score, oan=oan)
        predictions = self._batcher.submit(
            work, (min_score, oan), [padded(image, STRIDE) for image in images]
        )
        return [prediction.result() for prediction in predictions]

    def _scout(self, images: list[np.ndarray]) -> list[np.ndarray]:
        return list(self.engine.scout(np.stack(images)))
