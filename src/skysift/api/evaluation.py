"""Scoring a model, or result files, against labels."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from skysift.api.inputs import Plan
from skysift.api.running import Pipeline
from skysift.api.settings import Settings
from skysift.datasets.formats.task_files import Results, read_results
from skysift.datasets.labels import Dataset, only_classes
from skysift.datasets.loading import read_dataset, splits
from skysift.datasets.renaming import Rename, check_renamed, new_names
from skysift.datasets.synonyms import class_hint
from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.evaluation.gating import TradeOff, deciles, trade_off
from skysift.evaluation.scoring import Metric, Scores, check_classes, check_metric, score
from skysift.runtime.bundle import DEFAULT_MODEL
from skysift.runtime.loading import Device, load
from skysift.runtime.model import Model
from skysift.scan.pipeline import SCORING_FLOOR, Gate
from skysift.scan.tile_costs import timed_tiles
from skysift.stream.sources import ImageSource, Reading

CREDIBLE = 0.001, 5
"""Metres per pixel. Some of DOTA's label files state degrees, or a figure for another image."""


def evaluate(
    data: str | Path,
    *,
    model: str | Path | Model | None = None,
    results: str | Path | None = None,
    metric: Metric = "voc07",
    split: str | None = None,
    gate: Gate = "scout",
    device: Device = "auto",
    upright: bool = False,
    difficult: bool = True,
    cap: int = 100,
    scales: Sequence[float] | None = None,
    zoom: bool = True,
    model_gsd: float | None = None,
    classes: Sequence[str] | None = None,
    class_field: str | None = None,
    rename: Rename = None,
) -> Scores:
    """AP per class of `model` (by default the shipped one), or of a folder or zip of DOTA `results`.

    A dataset with several splits is scored on `val`. `upright` compares upright boxes, `difficult=False`
    counts difficult objects like any other, and `cap` is COCO's limit on detections per image and class.
    The model runs at each of `scales`, and its boxes are pooled. With `classes`, only those are scored.
    `zoom` and `model_gsd` are as in `detect`, with the resolutions that the labels state.
    `rename` gives the labels' classes the model's names, such as `{"car": "small-vehicle"}`, and
    `class_field` is the attribute that holds the class in a GIS layer.
    """
    if model is not None and results is not None:
        raise SkysiftError("give a model or results to score, not both")
    check_metric(metric)
    if scales is not None and results is not None:
        raise SkysiftError("scales are for running a model, so they cannot go with results")
    dataset = _read(data, split, classes, class_field, rename)
    notes = dataset.notes
    found: Results | list[Detections]
    if results is None:
        model = model if isinstance(model, Model) else load(model or DEFAULT_MODEL, device)
        manifest = model.manifest
        settings = Settings(model, None, SCORING_FLOOR, gate, device, scales, zoom, model_gsd)
        source = partial(_source, _resolutions(dataset) if zoom and (manifest.zoom or model_gsd) else {})
        # A benchmark scores each image alone, so no stage runs.
        pipeline = Pipeline(Plan(_images(dataset), source, stages=[]), settings)
        notes += check_classes(dataset, manifest.classes, "the model")
        found = [result.found for result in pipeline.results()]
        if gate == "scout" and not manifest.thresholds.scout and not manifest.foreign:
            notes += ("This model has no scout, so it ran ungated; skysift calibrate fits one.",)
        if manifest.upright and not upright:
            upright, notes = True, (*notes, "Compared upright boxes, which are all that this model finds.")
    else:
        found = read_results(results)
        notes += check_classes(dataset, found.classes, str(results))
    scores = score(dataset, found, metric, upright=upright, difficult=difficult, cap=cap)
    return replace(scores, notes=notes + scores.notes)


def evaluate_gate(
    data: str | Path,
    *,
    model: str | Path | Model | None = None,
    metric: Metric = "voc07",
    split: str | None = None,
    device: Device = "auto",
    classes: Sequence[str] | None = None,
    class_field: str | None = None,
    rename: Rename = None,
) -> list[TradeOff]:
    """The OAN paper's Table 9: what its gate skips, loses and saves, at many thresholds and the model's.

    Speed is of the network alone, on one tile at a time and one worker.
    """
    model = model if isinstance(model, Model) else load(model or DEFAULT_MODEL, device)
    if (own := model.manifest.thresholds.oan) is None:
        raise SkysiftError("this model has no OAN head, so there is no gate to trade off")
    dataset, upright = _read(data, split, classes, class_field, rename), model.manifest.upright
    check_classes(dataset, model.classes, "the model")
    timed = [tile for name, path in _images(dataset) for tile in timed_tiles(model, name, path)]
    return trade_off(dataset, timed, [*deciles(timed), own], metric, upright, model.manifest.nms)


def _read(
    data: str | Path,
    split: str | None,
    classes: Sequence[str] | None,
    class_field: str | None,
    rename: Rename,
) -> Dataset:
    rename, several = new_names(rename), len(splits(data)) > 1
    dataset = read_dataset(
        data, split or ("val" if several else None), class_field=class_field, rename=rename
    )
    try:
        check_renamed(rename, [dataset])
    except SkysiftError as error:
        if not several:
            raise
        dataset = replace(dataset, notes=(*dataset.notes, str(error)))  # Another split may have that class.
    for name in classes or ():
        if name not in dataset.classes:
            raise SkysiftError(f"{data} labels no class {name!r}{class_hint(name, dataset.classes)}")
    return only_classes(dataset, classes) if classes else dataset


def _images(dataset: Dataset) -> list[tuple[str, Path]]:
    if bare := [image.name for image in dataset.images if image.image is None]:
        raise SkysiftError(
            f"{dataset.path} has no image for {bare[0]}; labels alone can only score --results"
        )
    return [(image.name, image.image) for image in dataset.images if image.image]


def _resolutions(dataset: Dataset) -> dict[str | None, float]:
    return {i.name: i.gsd for i in dataset.images if i.gsd and CREDIBLE[0] <= i.gsd <= CREDIBLE[1]}


def _source(resolutions: Mapping[str | None, float], name: str | None, path: Path) -> ImageSource:
    return ImageSource(path, Reading(gsd=resolutions.get(name)), name)
