"""From the description of a view to the job that scans it, the same on any machine."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from skysift.imagery import Raster
from skysift.runtime.bundle import Manifest
from skysift.runtime.model import Model
from skysift.scan.inference import ScanView
from skysift.scan.passes import ratio
from skysift.scan.tasks import Job
from skysift.scan.windows import CELL, Window
from skysift.scan.zoom.guiding import Band, centres
from skysift.scan.zoom.sizes import SizedView, SizeRule
from skysift.scan.zoom.views import REDUCTION, ViewSpec

if TYPE_CHECKING:
    from skysift.geo.area import Area


@dataclass(frozen=True, kw_only=True)
class ViewJob(Job):
    rule: SizeRule
    band: Band | None
    """The only part of an oblique photo that it scans."""

    def wanted(self, window: Window) -> np.ndarray:
        cells = super().wanted(window)
        return cells & self.band.contains(centres(window), CELL / 2) if self.band else cells


def jobs_for(
    raster: Raster, area: Area | None, model: Model, manifest: Manifest, min_score: float
) -> Callable[[ViewSpec], ViewJob]:
    """`manifest` is the model's, without what the user has turned off."""

    @cache
    def resampled(fx: float, fy: float, keep: bool) -> Raster:
        return raster if fx == fy == 1 else raster.resampled(fx, fy, keep=keep)

    def job(spec: ViewSpec) -> ViewJob:
        if spec.role == "reduced" and max(spec.fx, spec.fy) * REDUCTION < 1:
            # The main view may still hold its pixels, and has far fewer than the scene.
            seen = resampled(spec.fx * REDUCTION, spec.fy * REDUCTION, True).resampled(1 / REDUCTION)
        else:
            seen = resampled(spec.fx, spec.fy, spec.role == "main")
        x, y = ratio(raster, seen).tolist()
        rule, parts = SizeRule(manifest, spec.ruler, (x, y)), (seen, model, np.array(spec.labels), min_score)
        oversized = spec.oversized if spec.role == "main" else None
        view = SizedView(*parts, rule, oversized, spec.undersized) if spec.ruler else ScanView(*parts)
        band = Band(spec.ruler, spec.band, (x, y)) if spec.ruler and spec.band else None
        own = area and area.scaled(1 / x, 1 / y)
        return ViewJob(view, own, spec, spec.whole, repeat=spec.role == "enlarged", rule=rule, band=band)

    return job
