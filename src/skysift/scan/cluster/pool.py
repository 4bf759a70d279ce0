"""The cluster's workers: who is ready, who gets the next task, and what happens when one dies."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from threading import Condition
from typing import Any, NamedTuple

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayError, RayTaskError

from skysift.errors import SkysiftError
from skysift.runtime.loading import on_cpu
from skysift.runtime.parcel import Parcel
from skysift.scan import identity
from skysift.scan.cluster.connection import connected, one_line
from skysift.scan.cluster.worker import Order, Worker
from skysift.scan.coordinator import Executor
from skysift.scan.pipeline import Scanner
from skysift.scan.tasks import Halt, Job, Task, TaskResult

CPU_CORES, GPU_CORES = 4, 8
"""The most cores that one worker takes. Its threads share a model, decoded pixels and Python's one lock."""
PATIENCE = 120
"""How many seconds to wait while there is no worker at all."""
_LOST = (RayActorError, OutOfMemoryError)


class Reservation(NamedTuple):
    """What one worker reserves."""

    cores: int
    gpus: int

    @property
    def slots(self) -> int:
        """Tasks at once: one more than cores, which hides the reading and the round trip."""
        return self.cores + 1


@dataclass(eq=False)
class Member:
    actor: Any
    reservation: Reservation
    busy: int = 0

    @property
    def load(self) -> float:
        return self.busy / self.reservation.slots


def reservations(nodes: Sequence[Mapping[str, float]], device: str) -> list[Reservation]:
    """A worker for each GPU; without any, or for a CPU, workers that divide each machine's cores evenly."""
    gpus = device != on_cpu(device) and any(node.get("GPU", 0) >= 1 for node in nodes)
    if device == "cuda" and not gpus:
        raise SkysiftError("the cluster has no GPU; use --device cpu")
    found = []
    for node in nodes:
        cores = int(node.get("CPU", 0))
        count = min(int(node.get("GPU", 0)), cores) if gpus else -(-cores // CPU_CORES)
        found += [Reservation(min((cores + k) // count, GPU_CORES), int(gpus)) for k in range(count)]
    if not found:
        raise SkysiftError("the cluster has no machine with a CPU to offer")
    return found


@contextmanager
def cluster(address: str, scanner: Scanner, device: str) -> Iterator[Pool]:
    parcel = Parcel.of(scanner.model)
    with connected(address):
        pool = Pool(scanner, parcel, device)
        try:
            pool.start()
            yield pool
        finally:
            pool.close()


class Pool:
    def __init__(self, scanner: Scanner, parcel: Parcel, device: str) -> None:
        self._reservations = reservations(
            [node["Resources"] for node in ray.nodes() if node["Alive"]], device
        )
        self.slots = sum(reservation.slots for reservation in self._reservations)
        self.engine: str | None = None
        """The arithmetic of the workers' engines."""
        self._arithmetic: tuple[str, bool] | None = None
        self.lost = 0
        """How many workers have died at work."""
        settings = {f.name: getattr(scanner, f.name) for f in fields(scanner) if f.name != "model"}
        self._setup = ray.put(parcel), settings, device if self._reservations[0].gpus else on_cpu(device)
        self._actor: Any = ray.remote(Worker)
        self._scenes = itertools.count()
        self._changed = Condition()
        self._members: list[Member] = []
        self._ready: list[Member] = []
        self._gone: set[Member] = set()
        self._failure: str | None = None

    def start(self) -> None:
        """Returns once one worker is ready. The others join as the cluster finds room for them."""
        with self._changed:
            for reservation in self._reservations:
                self._enlist(reservation)
            self._await_any()

    def close(self) -> None:
        with self._changed:
            self._failure = self._failure or "the cluster has been closed"
            self._changed.notify_all()
            for member in self._members:
                ray.kill(member.actor)
            # A thread that called Ray after its shutdown would start a new cluster, with Ray's defaults.
            self._changed.wait_for(lambda: not any(member.busy for member in self._members), PATIENCE)

    @contextmanager
    def executor(self, order: Order, together: bool) -> Iterator[Executor]:
        """Performs one scene's tasks. If `together`, on one worker, so that it is decoded once."""
        with self._changed:
            self._await_any()
            scene, reference = next(self._scenes), [ray.put(order)]
        used: set[Member] = set()

        def perform(job: Job, task: Task) -> TaskResult:
            # One machine may take several workers with it, each of which is missed only when it is tried.
            for _ in range(len(self._reservations) + 2):
                with self._taken(used, together) as member:
                    try:
                        return ray.get(member.actor.perform.remote(scene, reference, job.key, task))
                    except RayTaskError as error:
                        kind = SkysiftError if isinstance(error.cause, SkysiftError) else Halt
                        raise kind(_explained(error)) from error
                    except _LOST as error:
                        cause = one_line(error)
                        self._replace(member)
                    except RayError as error:
                        raise Halt(f"the cluster failed: {one_line(error)}") from error
            raise Halt(f"the cluster's workers keep dying: {cause}")

        try:
            yield Executor(perform, self.slots)
        finally:
            with self._changed:
                for member in used.intersection(self._ready) if not self._failure else ():
                    member.actor.release.remote(scene)

    @contextmanager
    def _taken(self, used: set[Member], together: bool) -> Iterator[Member]:
        """The least busy worker, once it has a free slot; or the one that has the scene already."""
        with self._changed:
            while True:
                self._await_any()
                own = used.intersection(self._ready) if together else None
                member = min(own or self._ready, key=lambda member: member.load)
                if own or member.load < 1:
                    break
                self._changed.wait()
            member.busy += 1
            used.add(member)
        try:
            yield member
        finally:
            with self._changed:
                member.busy -= 1
                self._changed.notify_all()

    def _await_any(self) -> None:
        if not self._changed.wait_for(lambda: self._ready or self._failure, PATIENCE):
            self._failure = f"the cluster has had no room for a worker for {PATIENCE} s"
        if self._failure:
            raise Halt(self._failure)

    def _enlist(self, reservation: Reservation) -> None:
        options = {
            "num_cpus": reservation.cores,
            "num_gpus": reservation.gpus,
            "max_concurrency": reservation.slots,
        }
        member = Member(self._actor.options(**options).remote(), reservation)
        self._members.append(member)
        started = member.actor.start.remote(*self._setup, reservation.cores, identity.of_code())
        started.future().add_done_callback(partial(self._started, member))

    def _started(self, member: Member, outcome: Future[tuple[str, bool]]) -> None:
        with self._changed:
            error = outcome.exception()
            if error is None:
                self._arithmetic = self._arithmetic or outcome.result()
                self.engine = self._arithmetic[0]
                self._ready.append(member)
                if outcome.result() != self._arithmetic:
                    self._failure = "the workers' processors differ: give --device cpu-float or --device cuda"
            elif isinstance(error, RayTaskError):
                self._failure = self._failure or _explained(error)
            else:  # Its machine has gone, or cannot run it. The others may do without it.
                self._gone.add(member)
                if len(self._gone) == len(self._members):
                    self._failure = self._failure or f"no worker could start: {one_line(error)}"
            self._changed.notify_all()

    def _replace(self, member: Member) -> None:
        """Its successor starts if and when the cluster has room again."""
        with self._changed:
            if member in self._ready and not self._failure:
                self._ready.remove(member)
                self._gone.add(member)
                self.lost += 1
                ray.kill(member.actor)
                self._enlist(member.reservation)


def _explained(error: RayTaskError) -> str:
    return (
        str(error.cause) if isinstance(error.cause, SkysiftError) else f"a worker failed: {one_line(error)}"
    )
