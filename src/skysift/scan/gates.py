"""The gates: each decides which windows of a view the detector runs on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skysift.detections import Audit
from skysift.runtime.candidates import Candidates
from skysift.scan import audit
from skysift.scan.coordinator import Coordinator, window_results
from skysift.scan.inference import WindowResult, boxes_of
from skysift.scan.scouting import NO_GROUND
from skysift.scan.skipped import Skipped
from skysift.scan.tasks import Task
from skysift.scan.windows import CELL, Window, blocks, coverage


class GateResult(NamedTuple):
    passed: list[WindowResult]
    """Of the ground that the gate let through."""
    audited: list[WindowResult]
    """Of the audit's samples, and of the ground that was scanned because of them."""
    audit: Audit
    heat: np.ndarray
    """As in `ScanReport`."""
    screened: Sequence[Window] = ()
    """Further windows that the detector ran on, only to choose among the others."""

    def thanks_to_audit(self, found: Candidates) -> np.ndarray:
        """(N,) which of the final boxes only the audit's windows saw."""
        marked = ~audit.is_new(found, boxes_of(self.audited))
        if marked.any():
            marked[marked] = audit.is_new(found[marked], boxes_of(self.passed))
        return marked


def every_tile(coordinator: Coordinator, oan: float | None = None) -> GateResult:
    """The baseline, or with a threshold the paper's gate."""
    job = coordinator.job
    tiles = [tile for tile in job.tiles() if job.wanted(tile).any()]
    kept = [] if oan is None else [tile for tile in tiles if job.kept(tile).any()]
    results = coordinator.detect("Scanning", [tile for tile in tiles if tile not in kept], oan)
    results += coordinator.detect("Scanning", kept)
    heats = [(result.window, result.heat) for result in results if result.heat is not None]
    return GateResult(results, [], Audit(), _heat_map(heats, job.view.extent))


def scouted(coordinator: Coordinator) -> GateResult:
    """Regions around the scout's active cells, and then an audit of the rest."""
    job = coordinator.job
    policy, extent = job.view.policy, job.view.extent
    stage = "Scanning" if policy.plans_by_block else "Scouting"
    done = coordinator.run(stage, [Task((block,), scout=True) for block in blocks(extent)])
    passed = window_results(done)
    heats = [(block, np.asarray(each.heat)) for block, each in zip(blocks(extent), done, strict=True)]
    if not policy.plans_by_block:
        active = [(block, job.active(block, heat)) for block, heat in heats]
        passed = coordinator.detect("Scanning", policy.regions(active, extent))
    skipped, heat = Skipped(heats, extent), _heat_map(heats, extent)
    del done, heats
    return GateResult(passed, *audit.run(coordinator, skipped, passed), heat)


def _heat_map(parts: Sequence[tuple[Window, np.ndarray]], extent: Window) -> np.ndarray:
    heat = np.full(coverage([], extent).shape, NO_GROUND, np.float16)
    for window, values in parts:
        cells = heat[window.slices(extent, CELL)]
        np.maximum(cells, values, out=cells)
    return heat
