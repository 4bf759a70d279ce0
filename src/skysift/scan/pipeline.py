"""One scene, from pixels to Detections."""

import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args

import numpy as np

from skysift.detections import Audit, Detections, ScanReport
from skysift.errors import SkysiftError
from skysift.geometry import from_corners, from_headed_corners, hulls, normalize, to_corners
from skysift.imagery import Raster
from skysift.runtime.candidates import Candidates
from skysift.runtime.model import Model
from skysift.scan.audit import is_new
from skysift.scan.coordinator import Coordinator, Executor, Progress
from skysift.scan.gates import every_tile, scouted
from skysift.scan.inference import ScanView, WindowResult
from skysift.scan.resolution import MAX_WHOLE, choose_sizing
from skysift.scan.stitch import stitch
from skysift.scan.tasks import Job
from skysift.scan.windows import Window, around, as_array, coverage, covered_share

if TYPE_CHECKING:
    from skysift.geo.area import Area

Gate = Literal["scout", "oan", "off"]
GATES = get_args(Gate)
SCORING_FLOOR = 0.05
"""The lowest score that counts toward AP, as in the papers."""
MIN_SCALE, MAX_SCALE, MAX_SCALES = 0.1, 4, 10


class Pass(NamedTuple):
    """What the scan of one view gave, in that view's pixels."""

    found: Candidates
    audited: np.ndarray
    """(N,) which boxes were found only thanks to the audit."""
    extent: Window
    windows: list[Window]
    audit: Audit
    heat: np.ndarray


@dataclass(frozen=True)
class Scanner:
    """A model and the settings to scan with, checked when it is made."""

    model: Model
    classes: Sequence[str] | None = None
    min_score: float | None = None
    gate: str = "scout"
    scales: Sequence[float] = (1.0,)
    """The scene is scanned at each of these multiples of the size that the model would see it at."""

    def __post_init__(self) -> None:
        self.model.labels_of(self.classes)
        if self.gate not in GATES:
            raise SkysiftError(f"unknown gate {self.gate!r}; choose from {', '.join(GATES)}")
        if self.gate == "oan" and self.model.manifest.thresholds.oan is None:
            raise SkysiftError("this model has no OAN head; use --gate scout or --gate off")
        if self.min_score is not None and not 0.01 <= self.min_score <= 1:
            raise SkysiftError(f"the minimum score must be from 0.01 to 1, not {self.min_score:g}")
        # The nearest to 1 comes first: the others' boxes are pooled in its pixels.
        scales = sorted(set(map(float, self.scales)), key=lambda scale: (abs(scale - 1), scale))
        if not 0 < len(scales) <= MAX_SCALES or not all(MIN_SCALE <= scale <= MAX_SCALE for scale in scales):
            raise SkysiftError(
                f"give 1 to {MAX_SCALES} scales, each from {MIN_SCALE} to {MAX_SCALE}, such as 0.5,1,1.5"
            )
        object.__setattr__(self, "scales", tuple(scales))

    @property
    def floor(self) -> float:
        """The lowest score that is reported."""
        return self.model.manifest.thresholds.min_score if self.min_score is None else self.min_score

    def jobs(self, raster: Raster, area: "Area | None") -> tuple[list[Job], tuple[str, ...]]:
        """A job for the view of `raster` at each scale, and notes on how they were sized."""
        sizing, labels = choose_sizing(raster, self.model.manifest), self.model.labels_of(self.classes)
        jobs = []
        for k, scale in enumerate(self.scales):
            view = ScanView(sizing.view(raster, scale), self.model, labels, self.floor)
            inside = area and area.scaled(*(1 / _ratio(raster, view.extent)))
            jobs.append(Job(view, inside, k, sizing.fitted and scale <= MAX_WHOLE))
        return jobs, sizing.notes

    def scan(
        self,
        raster: Raster,
        area: "Area | None" = None,
        progress: Progress = lambda *_: None,
        bands: Sequence[int] | None = None,
        keep: Callable[[], Detections] | None = None,
        executor: Executor | None = None,
        crew: Executor | None = None,
    ) -> Detections:
        """The objects in `raster`, or only those whose centres lie in `area`. `bands` is for the record.

        No gate skips the ground under what `keep` returns: in a video, what the frame before held. It is
        called only once a gate needs it, so it may wait for another scan.
        """
        started, manifest, gate = time.perf_counter(), self.model.manifest, self.gate
        jobs, notes = self.jobs(raster, area)
        if gate == "scout" and not manifest.thresholds.scout:
            gate, notes = "off", (*notes, "This model has no scout yet: skysift calibrate fits one.")
        passes = []
        for job in jobs:
            kept = keep and cache(partial(_cells_under, keep, raster, job.view.extent))
            passes.append(
                self._pass(
                    Coordinator(replace(job, keep=kept), executor or crew or Executor(), progress), gate
                )
            )

        pooled = self._in_first_view(passes)
        found = pooled if len(passes) == 1 else pooled.suppressed(manifest.nms)
        found = self.model.settled(found, self.floor).ranked()
        audited = np.concatenate([p.audited for p in passes])
        audited = is_new(found, pooled[~audited]) if audited.any() else np.zeros(len(found), bool)
        boxes, sheared = found.boxes if manifest.headed else normalize(found.boxes), None
        if jobs[0].view.raster is not raster:
            sheared = to_corners(boxes) * _ratio(raster, passes[0].extent)
            boxes = self._boxes(sheared)
        labels = jobs[0].view.labels
        classes, rows = tuple(manifest.classes[k] for k in labels), np.searchsorted(labels, found.labels)
        result = Detections(
            boxes, found.scores, rows, classes, raster.scene, sheared=sheared, headed=manifest.headed
        ).with_columns(audit=audited)
        windows = np.concatenate([as_array(p.windows) * np.tile(_ratio(raster, p.extent), 2) for p in passes])
        if area is not None:
            result = result[area.contains(boxes[:, :2])]
            if not len(windows):
                notes += ("The area of interest covers none of the image's data.",)
        total = sum(p.extent.area for p in passes)
        report = ScanReport(
            gate,
            time.perf_counter() - started,
            sum(covered_share(p.windows, p.extent) * (p.extent.area / total) for p in passes),
            windows.round().astype(np.int64),
            Audit(*map(sum, zip(*(astuple(p.audit) for p in passes), strict=True))),
            (*self.model.notes, *raster.notes, *notes),
            tuple(bands) if bands else None,
            {} if area is None else area.counts(result.boxes[:, :2], result.labels, classes),
            passes[0].heat,
        )
        return replace(result, report=report)

    def _pass(self, coordinator: Coordinator, gate: str) -> Pass:
        """Gate one view, and join its windows' boxes."""
        job, oan = coordinator.job, self.model.manifest.thresholds.oan if gate == "oan" else None
        policy, extent = job.view.policy, job.view.extent
        # On a single tile the scout and its audit would cost about as much as they could save.
        gated = (
            scouted(coordinator) if gate == "scout" and len(job.tiles()) > 1 else every_tile(coordinator, oan)
        )
        results = gated.passed + gated.audited
        windows = [result.window for result in results]

        def redetect(requests: list[tuple[Window, int]]) -> list[WindowResult]:
            requests = [(policy.grown(w, extent) if k == 1 else w, k) for w, k in requests]
            windows.extend(window for window, _ in requests)
            return coordinator.detect_reduced("Stitching", requests)

        whole = stitch(results, extent, redetect, policy.largest)
        found = self.model.trimmed(policy.distinct(whole.found, whole.sources), extent.width, extent.height)
        return Pass(found, gated.thanks_to_audit(found), extent, windows, gated.audit, gated.heat)

    def _in_first_view(self, passes: Sequence[Pass]) -> Candidates:
        """All their boxes, in the first view's pixels."""
        first, *others = passes
        moved = [
            replace(p.found, boxes=self._boxes(to_corners(p.found.boxes) * _ratio(first.extent, p.extent)))
            for p in others
        ]
        return Candidates.join([first.found, *moved])

    def _boxes(self, corners: np.ndarray) -> np.ndarray:
        return from_headed_corners(corners) if self.model.manifest.headed else from_corners(corners)


def _ratio(target: Raster | Window, view: Window) -> np.ndarray:
    """What x and y in `view` are multiplied by to lie in `target`."""
    return np.array([target.width / view.width, target.height / view.height])


def _cells_under(keep: Callable[[], Detections], raster: Raster, view: Window) -> np.ndarray:
    bounds = (hulls(keep().boxes) / np.tile(_ratio(raster, view), 2)).tolist()
    return coverage((around(row, view) for row in bounds), view)
