"""Scanning the views of one scale in turn. What a main view showed guides those that follow it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from skysift.scan.coordinator import Coordinator
from skysift.scan.passes import Gating, Pass, ratio, scan_view, uses_scout
from skysift.scan.windows import CELL, Window
from skysift.scan.zoom import guiding
from skysift.scan.zoom.glimpses import Glimpses, cells_near
from skysift.scan.zoom.jobs import ViewJob
from skysift.scan.zoom.sizes import SizedView
from skysift.scan.zoom.views import ViewSpec

UNGLIMPSED = 0.9
"""The most heat that ground without a glimpse has in an enlarged view, where it only orders the audit."""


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
            glimpses, main_view = Glimpses(), job.view
            coordinator = replace(coordinator, executor=glimpses.gathering(coordinator.executor))
            done = main = _scan(coordinator, job, gate, guiding.everywhere if job.band else None)
        elif spec.role == "enlarged":
            assert isinstance(main_view, SizedView)
            done = _enlarged(coordinator, job, gate, main, glimpses.short(job.view.labels, main_view.needed))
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


def _enlarged(coordinator: Coordinator, job: ViewJob, gate: Gating, main: Pass, doubtful: np.ndarray) -> Pass:
    """Around the main view's `doubtful` boxes. Where that view was gated, the rest is audited."""
    if gate != "scout":
        return _scan(coordinator, job, gate, guiding.everywhere if job.band else None)
    extent = job.view.extent
    factor = ratio(main.extent, extent)
    near = cells_near(doubtful, extent, factor).astype(np.float32)
    if not main.scouted:
        return scan_view(
            coordinator, gate, lambda block: coordinator.job.active(block, near[block.slices(extent, CELL)])
        )
    carried = guiding.carried_over(main.heat, factor)

    def prior(block: Window) -> np.ndarray:
        return np.maximum(carried(block).clip(max=UNGLIMPSED), near[block.slices(extent, CELL)])

    told = replace(coordinator.job, elsewhere=main.found.placed(0, 0, 1 / factor.mean()))
    executor = guiding.unscouted(coordinator.executor, prior)
    return scan_view(replace(coordinator, job=told, executor=executor), gate)


def _reduced(
    coordinator: Coordinator, oversized: float, gate: Gating, main: Pass, glimpses: Glimpses
) -> Pass | None:
    """Its objects that are longer than `oversized` in the main view."""
    extent = coordinator.job.view.extent
    factor, long = ratio(main.extent, extent), glimpses.long(oversized)
    if math.hypot(main.extent.width, main.extent.height) < oversized or (gate == "scout" and not len(long)):
        return None
    near = cells_near(long, extent, factor)
    done = scan_view(coordinator, gate, (lambda b: near[b.slices(extent, CELL)]) if gate == "scout" else None)
    return done.keeping(done.found.boxes[:, 2:4].max(1) * factor.mean() > oversized)
