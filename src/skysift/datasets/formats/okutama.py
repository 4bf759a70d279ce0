"""Okutama-Action's labels: a text file for each video, whose frames lie in a folder of the same name."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from skysift.datasets.classes import assemble
from skysift.datasets.labels import Dataset, LabelledImage, labelled, upright_corners
from skysift.datasets.reading import Part, Report, by_stem, numbers, read_rows, report_rows
from skysift.errors import SkysiftError, some
from skysift.imagery import image_size

_ROW = 'track, xmin, ymin, xmax, ymax, frame, lost, occluded, generated and "Person"'
_VIDEO_SIZE = (3840, 2160)


def read(part: Part, report: Report) -> Dataset:
    # The sets of labels differ only in their actions and track numbers.
    files = by_stem([file for file in part.labels if "SingleActionLabels" in file.parts] or part.labels)
    videos: dict[str, dict[int, Path]] = defaultdict(dict)
    for image in part.images:
        if image.parent.name not in files or not image.stem.isdecimal():
            report(f"{image} has no labels: expected a numbered frame in a folder named after a label file")
        elif videos[image.parent.name].setdefault(int(image.stem), image) is not image:
            report(f"{image} repeats {videos[image.parent.name][int(image.stem)]}")
    images: list[LabelledImage] = []
    notes: list[str] = []
    for video, file in files.items():
        try:
            if video not in videos:
                raise SkysiftError(
                    f"{file} has no extracted frames: expected {video}/0.jpg, {video}/1.jpg..."
                )
            images += _read_video(file, videos[video], report, notes)
        except SkysiftError as error:
            report(str(error))
    return assemble(part, images, report, ("person",), notes)


def _read_video(
    path: Path, frames: dict[int, Path], report: Report, notes: list[str]
) -> Iterator[LabelledImage]:
    rows = read_rows(path)
    table = numbers([row[:9] if len(row) > 9 else () for _, row in rows], 9)
    good = ~np.isnan(table).any(1) & np.isin(table[:, 6], (0, 1))
    report_rows(path, rows, good, _ROW, report)
    table = table[good & (table[:, 6] == 0)]
    table = table[np.argsort(table[:, 5], kind="stable")]
    if absent := sorted(set(table[:, 5].astype(int).tolist()) - frames.keys()):
        notes.append(f"{path.name} labels frames that were not extracted: {some(absent)}")
    stated = re.fullmatch(r"([1-9]\d+)x([1-9]\d+)", path.parent.name)
    scale = np.divide(
        image_size(frames[min(frames)]), list(map(int, stated.groups())) if stated else _VIDEO_SIZE
    )
    corners, order = upright_corners(table[:, 1:5]) * scale, table[:, 5].copy()
    for frame, image in sorted(frames.items()):
        first, last = np.searchsorted(order, (frame, frame + 1))
        yield labelled(f"{path.stem}_{frame}", image, corners[first:last], ["person"] * int(last - first))
