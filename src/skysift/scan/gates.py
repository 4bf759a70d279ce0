"""The gates: each decides which windows of a view the detector runs on."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from skysift.detections import Audit
from skysift.runtime.candidates import Candidates
from skysift.scan import audit
from skysift.scan.coordinator import MAX_READERS as MAX_READERS
from skysift.scan.coordinator import Coordinator, window_results
from skysift.scan.coordinator import Progress as Progress
from skysift.scan.inference import WindowResult, boxes_of
from skysift.scan.scouting import NO_GROUND
from skysift.scan.tasks import Job as Job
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
    """Regions around the scout's active cells, then rounds of audit until no real loss shows."""
    job = coordinator.job
    policy, extent = job.view.policy, job.view.extent
    stage = "Scanning" if policy.plans_by_block else "Scouting"
    done = coordinator.run(stage, [Task((block,), scout=True) for block in blocks(extent)])
    passed = window_results(done)
    skipped = [
        audit.Skipped(block, np.array(each.heat))  # A copy, which the audit may write in.
        for block, each in zip(blocks(extent), done, strict=True)
    ]
    del done
    if not policy.plans_by_block:
        active = [(block, job.active(block, heat)) for block, heat in skipped]
        passed = coordinator.detect("Scanning", policy.regions(active, extent))
    report, level, heat = Audit(), 1.0, _heat_map(skipped, extent)
    audited: list[WindowResult] = []
    admitted: list[WindowResult] = []
    earlier = 0  # Objects that earlier rounds found at this level.
    for round_ in count():
        known = boxes_of(passed + audited)
        _mark_scanned(skipped, passed + audited + admitted, extent)
        sample = audit.draw_sample(skipped, extent, round_)
        near, uniform = (coordinator.detect("Auditing", part) for part in (sample.near, sample.uniform))
        # What the last lowering let in is evidence too: if that ground was rich, so is the next.
        seen = admitted + near + uniform
        missed, lost = audit.count_new(seen, known), audit.count_lost(seen, known)
        # Uniform hits stand for all the skipped ground, but for the first, which may be a false alarm.
        estimate = earlier + lost + (sample.weight - 1) * max(audit.count_new(uniform, known) - 1, 0)
        audited += seen
        report = Audit(report.windows + len(near + uniform), report.missed + missed, report.lowered)
        if level == 0 or not sample.near:
            break
        if not audit.is_real_loss(estimate, known, heat, level, job.view.model.manifest):
            if not audit.is_rich(near, known):
                break
            earlier, admitted = earlier + lost, []
            continue
        earlier = 0
        level, report = audit.lowered(level), Audit(report.windows, report.missed, report.lowered + 1)
        regions = policy.regions([(block, left >= level) for block, left in skipped], extent)
        admitted = coordinator.detect("Widening", regions)
    return GateResult(passed, audited, report, heat)


def _heat_map(parts: Sequence[tuple[Window, np.ndarray]], extent: Window) -> np.ndarray:
    heat = np.full(coverage([], extent).shape, NO_GROUND, np.float16)
    for window, values in parts:
        cells = heat[window.slices(extent, CELL)]
        np.maximum(cells, values, out=cells)
    return heat


def _mark_scanned(skipped: list[audit.Skipped], results: list[WindowResult], extent: Window) -> None:
    """Take out of `skipped` the cells that the detector saw with some context."""
    seen = coverage((result.window.core(CELL, extent) for result in results), extent)
    for block, heat in skipped:
        heat[seen[block.slices(extent, CELL)]] = NO_GROUND
