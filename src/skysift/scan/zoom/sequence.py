"""Scanning the views of one scale in turn. What the scout saw in a main view guides those that follow it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from skysift.scan.coordinator import Coordinator
from skysift.scan.passes import Pass, ratio, scan_view, uses_scout
from skysift.scan.windows import Window
from skysift.scan.zoom import guiding
from skysift.scan.zoom.jobs import ViewJob
from skysift.scan.zoom.views import ViewSpec

OVERSIZED = 0.9
"""A reduced view adds only objects that are longer, in the main view, than this share of the largest that
the detector finds well."""
PATCH = 0.6
"""It looks at patches of the main view's active cells whose width or height is this share of that length."""


def scan_views(
    specs: Sequence[ViewSpec],
    jobs: Callable[[ViewSpec], ViewJob],
    coordinate: Callable[[ViewJob], Coordinator],
    gate: str,
) -> Iterator[Pass]:
    """The first of `specs` is a main view. A view that could add nothing gives no pass."""
    main: Pass | None = None
    for spec in specs:
        job = jobs(spec)
        extent, record = job.view.extent, job.rule.manifest.zoom
        oversized = OVERSIZED * record.largest if record and spec.role == "reduced" else 0
        coordinator, only = coordinate(job), None
        prior: guiding.Prior | None = guiding.everywhere if spec.band else None
        if main and main.scouted and oversized:
            if not (patches := guiding.large_patches(main.heat, PATCH * oversized)).any():
                continue
            only = guiding.carried_over(patches, ratio(main.extent, extent))
        elif main and math.hypot(main.extent.width, main.extent.height) < oversized:
            continue
        elif not uses_scout(job, gate):
            only = None if gate == "oan" else prior
        elif main and main.scouted and spec.role == "enlarged":
            prior = guiding.carried_over(main.heat, ratio(main.extent, extent))
        if prior:
            coordinator = replace(coordinator, executor=guiding.guided(coordinator.executor, prior))
        done = scan_view(coordinator, gate, only)._replace(role=spec.role)
        if job.band:
            done = done.keeping(job.band.contains(done.found.boxes[:, :2]))
        if spec.role == "main":
            main = done
        elif main and oversized:
            done = _longer_than(done, oversized, main.extent)
        credible = job.rule.credible(done.found, extent)
        yield done.keeping(credible)._replace(dropped=int((~credible).sum()))


def _longer_than(done: Pass, length: float, measured_in: Window) -> Pass:
    return done.keeping(done.found.boxes[:, 2:4].max(1) * ratio(measured_in, done.extent).mean() > length)
