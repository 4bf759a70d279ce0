"""Describing, converting and splitting datasets, and merging results on their patches."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from skysift.datasets.conversion import LabelFormat, check_format, write_splits
from skysift.datasets.formats import task_files
from skysift.datasets.loading import read_splits
from skysift.datasets.merging import merged
from skysift.datasets.patches import check_grid, write_patches
from skysift.datasets.renaming import Rename
from skysift.datasets.writing import check_output
from skysift.errors import SkysiftError
from skysift.files import Guard, check_writable


def info(subject: str | Path, *, class_field: str | None = None, rename: Rename = None) -> dict[str, Any]:
    """Facts about an image, a video, a dataset or a model, as values that can be written as JSON.

    A dataset gives its `format`, figures for each of its `splits`, `notes`, and every one of its `faults`.
    `class_field` and `rename` are as in `convert`.
    """
    from skysift.datasets.description import describe_dataset
    from skysift.imagery import describe_raster, is_image
    from skysift.imagery.formats import CONVERSIONS, VIDEO_SUFFIXES
    from skysift.imagery.inputs import is_url
    from skysift.runtime.bundle import MANIFEST, SHIPPED, find_model, read_manifest
    from skysift.runtime.loading import is_graph, load
    from skysift.scan.pipeline import Scanner

    path = Path(subject)
    if is_url(subject) or (
        not path.is_dir() and (is_image(path) or path.suffix.lower() in {*VIDEO_SUFFIXES, *CONVERSIONS})
    ):
        facts = describe_raster(subject, lambda raster: Scanner(load(device="cpu")).resolution(raster))
    elif is_graph(path) or (path.suffix.lower() == ".pt" and not path.is_dir()):
        facts = load(path).manifest.model_dump(mode="json")
    elif (path / MANIFEST).exists() or (not path.exists() and (SHIPPED / path).exists()):
        facts = read_manifest(find_model(subject)).model_dump(mode="json")
    else:
        return describe_dataset(path, class_field, rename)
    if class_field or rename:
        raise SkysiftError("--class-field and --rename are for a dataset, not an image or a model")
    return facts


def convert(
    data: str | Path,
    output: str | Path,
    format: LabelFormat,
    *,
    class_field: str | None = None,
    rename: Rename = None,
) -> list[str]:
    """Write every split of the dataset `data` into the new folder `output`, and return notes on what changed.

    `class_field` names the attribute that holds the class in a GIS layer. `rename` gives classes new names,
    such as `{"car": "small-vehicle"}`.
    """
    check_format(format)
    check_output(Path(data), Path(output))
    splits = read_splits(data, class_field=class_field, rename=rename)
    notes = [note for dataset in splits.values() for note in dataset.notes]
    return list(dict.fromkeys(notes + write_splits(splits, Path(output), format)))


def split(
    data: str | Path,
    output: str | Path,
    *,
    size: int = 1024,
    overlap: int = 200,
    rates: Sequence[float] = (1.0,),
    class_field: str | None = None,
    rename: Rename = None,
) -> list[str]:
    """Cut the dataset `data` into PNG patches with DOTA labels, in the new folder `output`, and return notes.

    Each image is first scaled by each of `rates`. Images without labels give patches without labels.
    `class_field` and `rename` are as in `convert`.
    """
    check_grid(size, overlap, rates)
    check_output(Path(data), Path(output))
    splits = read_splits(data, unlabelled=True, class_field=class_field, rename=rename)
    notes = [note for dataset in splits.values() for note in dataset.notes]
    return list(dict.fromkeys(notes + write_patches(splits, Path(output), size, overlap, rates)))


def merge(
    results: str | Path, output: str | Path, *, iou: float = 0.1, overwrite: bool = False
) -> dict[str, int]:
    """Join DOTA task files on patches into task files on whole images, and count the boxes by class.

    Either place is a folder or a zip. Boxes of one class that overlap by more than `iou` are one object.
    Files that skysift did not write are replaced only with `overwrite`.
    """
    source, target = Path(results), Path(output)
    if not 0 <= iou <= 1:
        raise SkysiftError(f"the IoU threshold must be from 0 to 1, not {iou}")
    check_writable(target, folder=not task_files.is_zip(target))
    if source.exists() and target.exists() and source.samefile(target):
        raise SkysiftError(f"{target} holds the results to merge: choose another place for the output")
    found = task_files.read_results(source)
    task, guard = 2 if found.upright else 1, Guard(task_files.files_of(source), overwrite)
    for path in task_files.task_paths(target, found.classes, task):
        guard.check(path, task_files.is_task_file)
    whole = merged(found, iou)
    task_files.write_task_files(whole, target, task)
    return {name: int((whole.labels == label).sum()) for label, name in enumerate(whole.classes)}
