"""Calibrating a model's gates, or fitting them. PyTorch loads only for fitting."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, get_args

from skysift.datasets.layout import BACKGROUND, find_parts
from skysift.datasets.renaming import Rename
from skysift.errors import SkysiftError
from skysift.imagery import IMAGE_SUFFIXES, find_images
from skysift.imagery.inputs import is_url
from skysift.runtime.bundle import DEFAULT_MODEL, Manifest
from skysift.runtime.loading import Device, ModelLike, load, require_torch
from skysift.training.folders import check_new_model

MINUTES, STEPS = 5, 1500
Start = Literal["dota", "imagenet"]


def calibrate(
    data: str | Path | Sequence[str | Path],
    output: str | Path,
    *,
    model: ModelLike = DEFAULT_MODEL,
    recall: float = 0.995,
    refit: bool = False,
    start: Start = "dota",
    minutes: float | None = None,
    steps: int | None = None,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    class_field: str | None = None,
    rename: Rename = None,
    device: Device = "auto",
    log: Callable[[str], None] = print,
) -> Manifest:
    """Copy `model` to `output`, with gates that keep `recall` of what it finds on imagery like `data`.

    For a skysift model with a scout, and labelled data, only the default score and the thresholds change.
    Otherwise, or with `refit`, a scout is fitted in `steps` or about `minutes`, whichever ends first. `bands`
    and `gsd` say how to read unlabelled images, as in `detect`; `class_field` and `rename` how to read
    labels, as in `train`. With `start="imagenet"` the scout starts from ImageNet weights, which are
    downloaded, and has nothing of DOTA in it.
    """
    from skysift.training.data.chips import Naming
    from skysift.training.gates.calibration import recalibrate
    from skysift.training.gates.pseudo_labels import Images

    output, items = Path(output), [data] if isinstance(data, str | Path) else data
    if not 0 < recall < 1:
        raise SkysiftError(f"the recall to keep must lie between 0 and 1, such as 0.995, not {recall:g}")
    if (minutes is not None and not 0 < minutes < math.inf) or (steps is not None and steps < 1):
        raise SkysiftError("minutes and steps must be above 0")
    if start not in get_args(Start):
        raise SkysiftError(f"unknown start {start!r}; choose from {', '.join(get_args(Start))}")
    if not items:
        raise SkysiftError("give some images to calibrate on")
    check_new_model(output)
    loaded = load(model, device)
    if loaded.origin is None and loaded.function is None:
        raise SkysiftError("only a model that skysift.load returned can be calibrated")
    manifest, datasets = loaded.manifest, []
    sources: list[str | Path] = []
    fitting = refit or start == "imagenet" or manifest.foreign or not manifest.thresholds.scout
    for item in items:
        try:
            labelled, images = _contents(item)
        except SkysiftError as error:
            labelled, images = False, [source for _, source in find_images([item])]
            if not fitting:
                raise SkysiftError(f"{error}; to fit the scout to the images alone, add --refit") from error
            if not manifest.foreign:
                log(f"Using the images alone: {error}")
        if labelled and not manifest.foreign:
            datasets.append(Path(item))
        else:
            sources += images
    naming = Naming(class_field, rename)
    if (class_field or rename) and not datasets:
        raise SkysiftError("--class-field and --rename are for labels, and none are in use here")
    if datasets and loaded.origin and not fitting:
        if any(option is not None for option in (minutes, steps, bands, gsd)):
            raise SkysiftError("minutes, steps, bands and gsd are for fitting a scout: add --refit")
        return recalibrate([Path(item) for item in items], loaded.origin.path, output, recall, log, naming)
    if not datasets and not sources:
        raise SkysiftError(f"there is no image in {', '.join(map(str, items))}")
    require_torch("fitting a scout")
    from skysift.training.gates.gate_fitting import Effort, fit_gates

    effort = Effort(minutes or MINUTES, steps or STEPS, device, start == "imagenet")
    unlabelled = Images([source for _, source in find_images(sources)], bands, gsd)
    return fit_gates(loaded, datasets, unlabelled, output, recall, effort, log, naming)


def _contents(item: str | Path) -> tuple[bool, Sequence[str | Path]]:
    """Whether `item` has labels, and its images; of a dataset with splits, those of train and calib."""
    if is_url(item) or (Path(item).suffix.lower() in IMAGE_SUFFIXES and not Path(item).is_dir()):
        return False, [item]
    parts = find_parts(Path(item))
    usable = [part for split, part in parts.items() if len(parts) == 1 or split in ("train", "calib")]
    return any(part.format != BACKGROUND for part in parts.values()), [i for p in usable for i in p.images]
