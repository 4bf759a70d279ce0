"""The scan of one view, and the pooling of several views' results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import cv2
import numpy as np

from skysift.detections import Audit
from skysift.geometry import from_corners, from_headed_corners, paired_iou, to_corners
from skysift.imagery import Raster
from skysift.runtime.bundle import Manifest
from skysift.runtime.candidates import Candidates
from skysift.runtime.model import RIVAL_SHARE
from skysift.scan.coordinator import Coordinator
from skysift.scan.gates import GateResult, every_tile, scouted
from skysift.scan.inference import WindowResult
from skysift.scan.scouting import NO_GROUND
from skysift.scan.stitch import stitch
from skysift.scan.tasks import Job
from skysift.scan.windows import Window, around, as_array, blocks, coverage, covered_share

SAME_OBJECT = 0.4
"""An enlarged view's box and another view's are of one object above this IoU, whatever their classes. At the
lesser zoom such a box is only a few pixels wide, and fits loosely."""

Role = Literal["main", "enlarged", "reduced"]
Gating = str | Callable[[Coordinator], GateResult]
"""A gate's name, or one that is being learnt."""


class Pass(NamedTuple):
    """What the scan of one view gave, in that view's pixels."""

    found: Candidates
    audited: np.ndarray
    """(N,) which boxes were found only thanks to the audit."""
    extent: Window
    windows: list[Window]
    audit: Audit
    heat: np.ndarray
    scouted: bool
    """Whether the heat is the scout's."""
    role: Role = "main"
    dropped: int = 0
    """How many boxes were left out for their size."""

    def keeping(self, rows: np.ndarray) -> Pass:
        return self._replace(found=self.found[rows], audited=self.audited[rows])


def uses_scout(job: Job, gate: Gating) -> bool:
    """On a single tile the scout and its audit would cost about as much as they could save."""
    return gate == "scout" and len(job.tiles()) > 1


def scan_view(
    coordinator: Coordinator, gate: Gating, only: Callable[[Window], np.ndarray] | None = None
) -> Pass:
    """Gate one view, and join its windows' boxes. `only` takes the gate's place: it gives a block's heat."""
    job = coordinator.job
    model, policy, extent = job.view.model, job.view.policy, job.view.extent
    scouting = not only and uses_scout(job, gate)
    oan = model.manifest.thresholds.oan if gate == "oan" else None
    if only:
        regions = policy.regions([(b, (only(b) >= 1) & job.wanted(b)) for b in blocks(extent)], extent)
        unscored = np.full(coverage([], extent).shape, NO_GROUND, np.float16)
        gated = GateResult(coordinator.detect("Scanning", regions), [], Audit(), unscored)
    elif callable(gate) and len(job.tiles()) > 1:
        gated = gate(coordinator)
    else:
        gated = scouted(coordinator) if scouting else every_tile(coordinator, oan)
    results = gated.passed + gated.audited
    windows = [*(result.window for result in results), *gated.screened]

    def redetect(requests: list[tuple[Window, int]]) -> list[WindowResult]:
        requests = [(policy.grown(w, extent) if k == 1 else w, k) for w, k in requests]
        windows.extend(window for window, _ in requests)
        return coordinator.detect_reduced("Stitching", requests)

    whole = stitch(results, extent, redetect, policy.largest, job.hints_below)
    found = model.trimmed(policy.distinct(whole.found, whole.sources), extent.width, extent.height)
    return Pass(found, gated.thanks_to_audit(found), extent, windows, gated.audit, gated.heat, scouting)


def ratio(target: Raster | Window, view: Raster | Window) -> np.ndarray:
    """What x and y in `view` are multiplied by to lie in `target`."""
    return np.array([target.width / view.width, target.height / view.height])


def boxes_around(corners: np.ndarray, manifest: Manifest) -> np.ndarray:
    return from_headed_corners(corners) if manifest.headed else from_corners(corners)


def in_first_view(passes: Sequence[Pass], manifest: Manifest) -> Candidates:
    """All their boxes, in order, in the first view's pixels."""
    first, *others = passes
    moved = [
        replace(
            p.found, boxes=boxes_around(to_corners(p.found.boxes) * ratio(first.extent, p.extent), manifest)
        )
        for p in others
    ]
    return Candidates.join([first.found, *moved])


def distinct(pooled: Candidates, passes: Sequence[Pass], manifest: Manifest) -> Candidates:
    """One box per object, of those that `in_first_view` gives."""
    if len(passes) == 1:
        return pooled
    views = np.repeat(np.arange(len(passes)), [len(p.found) for p in passes])
    enlarged = np.array([p.role == "enlarged" for p in passes])[views]

    def rivals(i: np.ndarray, j: np.ndarray) -> np.ndarray:
        same = (views[i] != views[j]) & (enlarged[i] | enlarged[j])
        same[same] = paired_iou(pooled.boxes[i[same]], pooled.boxes[j[same]]) > SAME_OBJECT
        return np.asarray(same)

    if manifest.rivals and enlarged.any():
        demoted = np.minimum(pooled.scores, RIVAL_SHARE * manifest.thresholds.min_score)
        pooled = replace(pooled, scores=np.where(pooled.outranked(rivals), demoted, pooled.scores))
    return pooled.suppressed(manifest.nms)


def windows_in(target: Raster | Window, passes: Sequence[Pass]) -> np.ndarray:
    """(W, 4) their windows, in the pixels of `target`. A reduced view's do not count: it shows too little."""
    close = [p for p in passes if p.role != "reduced"]
    parts = [as_array(p.windows) * np.tile(ratio(target, p.extent), 2) for p in close]
    return np.concatenate([np.zeros((0, 4)), *parts])


def share_scanned(passes: Sequence[Pass]) -> float:
    """The share of the ground that the detector saw in any of these views."""
    first, *others = passes
    more = windows_in(first.extent, others).tolist()
    return covered_share([*first.windows, *(around(row, first.extent) for row in more)], first.extent)


def highest_heat(passes: Sequence[Pass]) -> np.ndarray:
    """On the first view's cells."""
    heat, *others = (p.heat for p in passes)
    for other in others:
        reach = -(-other.shape[1] // heat.shape[1])
        peaks = cv2.dilate(other.astype(np.float32), np.ones((reach, reach), np.uint8))
        resized = cv2.resize(peaks, heat.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        heat = np.maximum(heat, resized.astype(heat.dtype))
    return heat
