"""Comparing two dates."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from skysift.api.detection import Scan
from skysift.api.inputs import Plan, for_images, only_images
from skysift.api.running import Pipeline
from skysift.api.settings import Paths, Settings
from skysift.detections import Results
from skysift.errors import SkysiftError
from skysift.imagery.inputs import find_inputs
from skysift.objects.areas import count_in_areas
from skysift.objects.comparing.counts import count_changes
from skysift.runtime.bundle import DEFAULT_MODEL
from skysift.runtime.loading import Device, ModelLike
from skysift.scan.pipeline import Gate
from skysift.stream.parts import Stage


def compare(
    before: Any,
    after: Any,
    *,
    model: ModelLike = DEFAULT_MODEL,
    classes: str | Sequence[str] | None = None,
    min_score: float | None = None,
    gate: Gate = "scout",
    device: Device = "auto",
    scales: Sequence[float] | None = None,
    zoom: bool = True,
    model_gsd: float | None = None,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    ground_height: float | None = None,
    aoi: Any = None,
    sightings: bool = False,
    output: Paths = (),
    stats: str | Path | None = None,
    overwrite: bool = False,
    journal: str | Path | None = None,
    cluster: str | None = None,
    on_error: Callable[[SkysiftError], None] | None = None,
) -> Comparison:
    """Find what stayed, arrived and left between two dates.

    The result is a list with a `Detections` for each image, the earlier date's first. Each object is in one
    of them: the later date's, if both found it. Its column `change` is "stayed", "arrived", "left", or
    "unseen" where the other date does not show its ground. The other settings are those of `detect_each`.

    Args:
        before: The earlier date: an image as `detect` takes it, a folder, or a list of files and folders.
        after: The later date.
    """
    settings = Settings.among(locals())
    plan = for_dates(before, after, settings)
    for note in plan.notes:
        warnings.warn(note, stacklevel=2)
    return Comparison(Scan(Pipeline(plan, settings), sightings))


class Comparison(Results):
    """The detections of both dates, image by image."""

    def __init__(self, scan: Scan) -> None:
        super().__init__(scan)
        self._summary = scan.summary()

    def summary(self) -> dict[str, Any]:
        """What `--stats` writes. `changes` has the counts by class, and `area_changes` those in each area."""
        return self._summary


def for_dates(before: Any, after: Any, settings: Settings) -> Plan:
    """If the dates' images share a name, all names begin with their date."""
    from skysift.objects.comparing.stage import DATES, compare_dates

    plans = [_for_date(given, date, settings) for given, date in zip((before, after), DATES, strict=True)]
    earlier, later = (plan.locations for plan in plans)
    if {str(name).casefold() for name, _ in earlier} & {str(name).casefold() for name, _ in later}:
        earlier, later = (
            [(f"{date}/{name}", location) for name, location in plan.locations]
            for plan, date in zip(plans, DATES, strict=True)
        )
    stages: list[Stage] = [
        partial(compare_dates, later={str(name) for name, _ in later}),
        count_in_areas,
        count_changes,
    ]
    return Plan([*earlier, *later], plans[0].source, stages, [*plans[0].notes, *plans[1].notes])


def _for_date(given: Any, date: str, settings: Settings) -> Plan:
    paths = [given] if isinstance(given, str | PathLike) else given
    if isinstance(paths, list | tuple):
        return only_images(find_inputs(paths), settings, "compare takes images")
    if settings.journal is not None or settings.cluster is not None:
        raise SkysiftError("journal= and cluster= need the images' paths or URLs")
    return for_images([(date, given)], settings)
