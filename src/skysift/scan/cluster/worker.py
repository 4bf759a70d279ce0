"""What runs on a cluster's machines: a model, and the scenes that it has been sent tasks of."""

import os
import socket
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import cv2
import ray

from skysift.errors import SkysiftError
from skysift.imagery import open_raster
from skysift.imagery.inputs import shown
from skysift.runtime.parcel import Parcel
from skysift.scan import identity
from skysift.scan.pipeline import Scanner
from skysift.scan.tasks import Job, Task, TaskResult


class Order(NamedTuple):
    """How to open a scene, and what should come of it."""

    source: Path | str
    bands: Sequence[int] | None
    gsd: float | None
    area: Any
    copy: str | None
    reading: str
    options: Mapping[str, Any] = {}
    """Further keywords for `open_raster`."""


class Worker:
    """A Ray actor, whose methods run on several threads at once."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._scenes: dict[int, tuple[Callable[[Hashable], Job], ExitStack]] = {}

    def start(
        self, parcel: Parcel, settings: dict[str, Any], device: str, cores: int, code: str
    ) -> tuple[str, bool]:
        """Load the model. Names its engine's arithmetic, and says whether a learnt gate's is 8-bit."""
        if identity.of_code() != code:
            raise SkysiftError(f"{socket.gethostname()} has another version of skysift: install the same")
        os.environ["SKYSIFT_CORES"] = str(cores)
        cv2.setNumThreads(cores)
        self._scanner = Scanner(parcel.load(device), **settings)
        gate_trainer = self._scanner.gate_trainer()
        return self._scanner.model.engine.arithmetic, bool(gate_trainer and gate_trainer.net.int8)

    def perform(self, scene: int, order: list[Any], key: Hashable, task: Task) -> TaskResult:
        """`order` holds a reference to the scene's Order, which is fetched only for its first task."""
        with self._lock:
            if scene not in self._scenes:
                self._scenes[scene] = self._open(ray.get(order[0]))
            job = self._scenes[scene][0](key)
        return job.perform(task)

    def release(self, scene: int) -> None:
        with self._lock:
            if scene in self._scenes:
                self._scenes.pop(scene)[1].close()

    def _open(self, order: Order) -> tuple[Callable[[Hashable], Job], ExitStack]:
        worker, image = f"the worker on {socket.gethostname()}", shown(order.source)
        advice = "every machine needs the same file at that path, as on a shared disk"
        with ExitStack() as resources:
            try:
                opened = open_raster(order.source, bands=order.bands, gsd=order.gsd, **order.options)
                raster = resources.enter_context(opened)
                seen = identity.of_copy(order.source), identity.of_reading(raster, order.area)
            except (SkysiftError, OSError) as error:
                raise SkysiftError(f"{worker} cannot see {image} ({error}): {advice}") from error
            if seen != (order.copy, order.reading):
                raise SkysiftError(f"{worker} sees a different {image}: {advice}")
            jobs = cache(self._scanner.jobs(raster, order.area))
            return jobs, resources.pop_all()
