"""One scene, from pixels to Detections."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from skysift.detections import Audit, Detections, ScanReport
from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.geo.resolution import Resolution, stated_resolution
from skysift.geometry import hulls, normalize, to_corners
from skysift.imagery import Raster, open_raster
from skysift.runtime.bundle import Manifest
from skysift.runtime.model import Model
from skysift.scan import passes as pooling
from skysift.scan.audit import is_new
from skysift.scan.coordinator import Coordinator, Executor, Progress
from skysift.scan.learning.gate import LearntGate
from skysift.scan.learning.trainer import GateTrainer, learns
from skysift.scan.passes import boxes_around, ratio
from skysift.scan.windows import Window, around, coverage
from skysift.scan.zoom.estimate import can_estimate, estimate_resolution
from skysift.scan.zoom.gauge import Gauge
from skysift.scan.zoom.jobs import ViewJob, jobs_for
from skysift.scan.zoom.sequence import scan_views
from skysift.scan.zoom.views import Plan, ViewSpec, plan_views

if TYPE_CHECKING:
    from skysift.geo.area import Area

Gate = Literal["scout", "imagenet", "oan", "off"]
GATES = get_args(Gate)
SCORING_FLOOR = 0.05
"""The lowest score that counts toward AP, as in the papers."""
MIN_SCALE, MAX_SCALE, MAX_SCALES = 0.1, 4, 10


@dataclass(frozen=True)
class Scanner:
    """A model and the settings to scan with, checked when it is made."""

    model: Model
    classes: Sequence[str] | None = None
    min_score: float | None = None
    gate: str = "scout"
    scales: Sequence[float] = (1.0,)
    """The scene is scanned at each of these multiples of the sizes that the model would see it at."""
    zoom: bool = True
    """Whether to use the model's record of its classes' sizes."""
    model_gsd: float | None = None
    """The metres per pixel that the model was trained at, if it records none."""
    hints_below: float = 0
    """Weaker boxes cost no further windows: they are no loss to the audit, and are dropped at a seam."""

    def __post_init__(self) -> None:
        self.model.labels_of(self.classes)
        if self.gate not in GATES:
            raise SkysiftError(f"unknown gate {self.gate!r}; choose from {', '.join(GATES)}")
        if self.gate == "oan" and self.model.manifest.thresholds.oan is None:
            raise SkysiftError("this model has no OAN head; use --gate scout or --gate off")
        if self.gate == "imagenet" and not learns(self.model, self.gate):
            raise SkysiftError("--gate imagenet is for an ONNX export or a function; use --gate scout")
        if self.min_score is not None and not 0.01 <= self.min_score <= 1:
            raise SkysiftError(f"the minimum score must be from 0.01 to 1, not {self.min_score:g}")
        if self.model_gsd is not None:
            if not 0 < self.model_gsd < math.inf:
                raise SkysiftError(f"the model's resolution must be above 0 m, not {self.model_gsd:g}")
            if self._manifest.resize or (self._manifest.zoom and self._manifest.zoom.unit == "metres"):
                raise SkysiftError("this model records the sizes that it works at, so leave out --model-gsd")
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

    def resolution(self, raster: Raster, estimate: Resolution | None = None) -> Resolution:
        """What the raster states; where that will not do, `estimate`, or without one an estimate made now."""
        stated = stated_resolution(raster.scene, raster.pixel_size, raster.gsd_given)
        if not self._needs_estimate(raster):
            return stated
        if estimate is None:
            estimate = estimate_resolution(raster, self.model)
        return estimate if estimate.gsd else stated._replace(relative=estimate.relative)

    def gauge(self) -> Gauge:
        """What estimates the resolution of one video."""
        return Gauge(partial(estimate_resolution, model=self.model), self._needs_estimate)

    def gate_trainer(self) -> GateTrainer | None:
        """What learns the gate over one run, if the model needs that."""
        labels = self.model.labels_of(self.classes).tolist()
        return (
            GateTrainer(self.model, self.gate, labels, self.floor) if learns(self.model, self.gate) else None
        )

    def plan(self, raster: Raster, resolution: Resolution) -> Plan:
        labels = self.model.labels_of(self.classes).tolist()
        return plan_views(raster, resolution, self._manifest, labels, self.scales, self.model_gsd)

    def jobs(self, raster: Raster, area: Area | None) -> Callable[[ViewSpec], ViewJob]:
        """Gives the job for any of the plan's views."""
        return jobs_for(raster, area, self.model, self._manifest, self.floor)

    def scan(
        self,
        raster: Raster,
        area: Area | None = None,
        progress: Progress = lambda *_: None,
        bands: Sequence[int] | None = None,
        keep: Callable[[], Detections] | None = None,
        executor: Executor | None = None,
        resolution: Resolution | None = None,
        learnt: LearntGate | None = None,
    ) -> Detections:
        """The objects in `raster`, or only those whose centres lie in `area`. `bands` is for the record.

        No gate skips the ground under what `keep` returns: in a video, what the frame before held. It is
        called only once a gate needs it, so it may wait for another scan. `resolution` is an estimate that
        has been made already, as by a `Gauge`. `learnt` comes from a run's `gate_trainer`; without
        it, a gate that has to be learnt starts afresh.
        """
        started, manifest, gate = time.perf_counter(), self.model.manifest, self.gate
        resolution = self.resolution(raster, resolution)
        scales, notes = self.plan(raster, resolution)
        if learnt is None and (gate_trainer := self.gate_trainer()):
            learnt = gate_trainer.next_gate()
        if gate == "scout" and not manifest.thresholds.scout and not learnt:
            gate, notes = "off", (*notes, "This model has no scout yet: skysift calibrate fits one.")

        def coordinate(job: ViewJob) -> Coordinator:
            kept = keep and cache(partial(_cells_under, keep, raster, job.view.extent))
            job = replace(job, keep=kept, hints_below=self.hints_below)
            return Coordinator(job, executor or Executor(), progress)

        jobs = self.jobs(raster, area)
        by_scale = [list(scan_views(specs, jobs, coordinate, learnt or gate)) for specs in scales]
        passes = [each for group in by_scale for each in group]
        pooled = pooling.in_first_view(passes, manifest)
        found = self.model.settled(pooling.distinct(pooled, passes, manifest), self.floor).ranked()
        audited = np.concatenate([p.audited for p in passes])
        audited = is_new(found, pooled[~audited]) if audited.any() else np.zeros(len(found), bool)
        boxes, sheared = found.boxes if manifest.headed else normalize(found.boxes), None
        if (scales[0][0].fx, scales[0][0].fy) != (1, 1):
            sheared = to_corners(boxes) * ratio(raster, passes[0].extent)
            boxes = boxes_around(sheared, manifest)
        labels = self.model.labels_of(self.classes)
        classes, rows = tuple(manifest.classes[k] for k in labels), np.searchsorted(labels, found.labels)
        result = Detections(
            boxes, found.scores, rows, classes, raster.scene, sheared=sheared, headed=manifest.headed
        ).with_columns(audit=audited)
        windows = pooling.windows_in(raster, passes)
        if area is not None:
            result = result[area.contains(boxes[:, :2])]
            if not len(windows):
                notes += ("The area of interest covers none of the image's data.",)
        weights = [group[0].extent.area for group in by_scale]
        audit = Audit(*map(sum, zip(*(astuple(p.audit) for p in passes), strict=True)))
        report = ScanReport(
            gate,
            time.perf_counter() - started,
            float(np.average(list(map(pooling.share_scanned, by_scale)), weights=weights)),
            windows.round().astype(np.int64),
            replace(audit, missed=int(result.columns["audit"].sum())),
            (*self.model.notes, *raster.notes, *notes),
            tuple(bands) if bands else None,
            {} if area is None else area.counts(result.boxes[:, :2], result.labels, classes),
            pooling.highest_heat(by_scale[0]),
            resolution=resolution,
            dropped=sum(p.dropped for p in passes),
        )
        return replace(result, report=report)

    def rescan(
        self,
        rgb: np.ndarray,
        like: Detections,
        min_score: float,
        at: np.ndarray | None = None,
        labels: Sequence[int] | None = None,
    ) -> Detections:
        """The boxes on a small cut of the scene that `like` came from, ungated and at that scene's zooms.

        `at` is the cut's middle in the scene, which matters in an oblique photo. `labels`, among `like`'s
        classes, are the only ones to look for, which saves the zooms of the others.
        """
        if like.report:
            resolution = like.report.resolution
        else:
            resolution = stated_resolution(like.scene, georef.pixel_size(like.scene), given=False)
        gsd = resolution.gsd
        if resolution.slope and at is not None and (scale := float(resolution.pixels_per_metre(at))) > 0:
            gsd = 1 / scale
        with open_raster(rgb, gsd=gsd) as raster:
            if gsd:
                raster.pixel_size = gsd * resolution.aspect**0.5, gsd / resolution.aspect**0.5
            classes = self.classes if labels is None else [like.classes[k] for k in labels]
            scanner = replace(self, classes=classes, gate="off", min_score=min_score)
            found = scanner.scan(raster, resolution=resolution)
        rows = np.array([like.classes.index(name) for name in found.classes], int)
        return replace(found, labels=rows[found.labels], classes=like.classes)

    @cached_property
    def _manifest(self) -> Manifest:
        manifest = self.model.manifest
        return manifest if self.zoom else manifest.model_copy(update={"zoom": None, "working_scale": None})

    def _needs_estimate(self, raster: Raster) -> bool:
        record = self._manifest.zoom
        if record is None or not can_estimate(self.model):
            return False
        return raster.gsd is None or (record.unit == "pixels" and self.model_gsd is None)


def _cells_under(keep: Callable[[], Detections], raster: Raster, view: Window) -> np.ndarray:
    bounds = (hulls(keep().boxes) / np.tile(ratio(raster, view), 2)).tolist()
    return coverage((around(row, view) for row in bounds), view)
