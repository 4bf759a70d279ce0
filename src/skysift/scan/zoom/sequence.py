"""Scanning the views of one scale in turn. What a main view showed guides those that follow it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from skysift.scan.coordinator import Coordinator
from skysift.scan.passes import Gating, Pass, ratio, scan_view, uses_scout
from skysift.scan.scouting import scout_heat
from skysift.scan.windows import coverage
from skysift.scan.zoom import guiding
from skysift.scan.zoom.glimpses import Glimpses
from skysift.scan.zoom.jobs import ViewJob
from skysift.scan.zoom.views import ViewSpec

UNAUDITED = 0.5
"""An enlarged view of one tile gets no audit, so its scout's thresholds are this share of the usual ones."""


def scan_views(
    specs: Sequence[ViewSpec],
    jobs: Callable[[ViewSpec], ViewJob],
    coordinate: Callable[[ViewJob], Coordinator],
    gate: Gating,
) -> Iterator[Pass]:
    """The first of `specs` is a main view. A view that could add nothing gives no pass."""
    for spec in specs:
        job = jobs(spec)
        coordinator = coordinate(job)
        if spec.role == "main":
            glimpses = Glimpses()
            coordinator = replace(coordinator, executor=glimpses.gathering(coordinator.executor))
            done = main = _scan(coordinator, job, gate, guiding.everywhere if job.band else None)
        elif spec.role == "enlarged":
            done = _enlarged(coordinator, job, gate, main)
        elif reduced := _reduced(coordinator, spec.oversized or 0, gate, main, glimpses):
            done = reduced
        else:
            continue
        if job.band:
            done = done.keeping(job.band.contains(done.found.boxes[:, :2]))
        credible = job.rule.credible(done.found, done.extent)
        yield done.keeping(credible)._replace(role=spec.role, dropped=int((~credible).sum()))


def _scan(coordinator: Coordinator, job: ViewJob, gate: Gating, prior: guiding.Prior | None) -> Pass:
    """With a `prior`, the scout sees only warm ground, and without a gate so does the detector."""
    if prior and uses_scout(job, gate):
        return scan_view(replace(coordinator, executor=guiding.guided(coordinator.executor, prior)), gate)
    return scan_view(coordinator, gate, None if gate == "oan" else prior)


def _enlarged(coordinator: Coordinator, job: ViewJob, gate: Gating, main: Pass) -> Pass:
    if gate == "scout" and not uses_scout(job, gate):
        heat = scout_heat(job.view, job.view.extent, None) / UNAUDITED
        return scan_view(coordinator, gate, lambda block: coordinator.job.active(block, heat))
    if not main.scouted:
        return _scan(coordinator, job, gate, guiding.everywhere if job.band else None)
    # The audit may have found objects on ground that the scout took for cold.
    heat = np.maximum(main.heat, coverage(main.windows, main.extent)) if main.audit.missed else main.heat
    return _scan(coordinator, job, gate, guiding.carried_over(heat, ratio(main.extent, job.view.extent)))


def _reduced(
    coordinator: Coordinator, oversized: float, gate: Gating, main: Pass, glimpses: Glimpses
) -> Pass | None:
    """Its objects that are longer than `oversized` in the main view."""
    extent = coordinator.job.view.extent
    factor = ratio(main.extent, extent)
    if math.hypot(main.extent.width, main.extent.height) < oversized or (gate == "scout" and not glimpses):
        return None
    done = scan_view(coordinator, gate, glimpses.around(extent, factor) if gate == "scout" else None)
    return done.keeping(done.found.boxes[:, 2:4].max(1) * factor.mean() > oversized)
