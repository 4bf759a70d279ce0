"""VisDrone's labels: comma-separated rows of upright boxes, in a text file for each image or each video."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from skysift.datasets.classes import assemble
from skysift.datasets.labels import Dataset, LabelledImage, upright_corners
from skysift.datasets.reading import Part, Report, numbers, read_pairs, read_rows, report_rows
from skysift.datasets.shapes import Shapes
from skysift.errors import SkysiftError, some

CLASSES = (
    "pedestrian",
    "people",
    "bicycle",
    "car",
    "van",
    "truck",
    "tricycle",
    "awning-tricycle",
    "bus",
    "motor",
)
"""Categories 1 to 10. The benchmark ignores 0, which marks crowded or blurred ground, and 11, "others"."""
_ROW = "left,top,width,height,score,category,truncation,occlusion, with a category from 0 to 11"


def read(part: Part, report: Report) -> Dataset:
    videos: dict[str, dict[int, Path]] = defaultdict(dict)
    stems, stills = {file.stem for file in part.labels}, []
    for image in part.images:
        if image.parent.name in stems and image.stem.isdecimal():
            videos[image.parent.name][int(image.stem)] = image
        else:
            stills.append(image)
    images = list(read_pairs(stills, [f for f in part.labels if f.stem not in videos], _read_still, report))
    for file in (file for file in part.labels if file.stem in videos):
        try:
            images += _read_video(file, videos[file.stem], report)
        except SkysiftError as error:
            report(str(error))
    ignoring = any(image.area is not None for image in images)
    notes = (
        ['the ground under VisDrone\'s ignored regions and "others" counts as not labelled']
        if ignoring
        else []
    )
    return assemble(part, images, report, CLASSES, notes)


def _read_still(path: Path, image: Path | None, report: Report) -> LabelledImage:
    return _shapes(_table(path, 8, _ROW, report)).on(path.stem, image)


def _read_video(path: Path, frames: dict[int, Path], report: Report) -> list[LabelledImage]:
    table = _table(path, 10, f"frame,track,{_ROW}", report)
    table = table[np.argsort(table[:, 0], kind="stable")]
    order = table[:, 0].copy()
    if absent := sorted(set(order.astype(int).tolist()) - frames.keys()):
        report(f"{path} labels frames that have no image: {some(absent)}")
    return [
        _shapes(table[slice(*np.searchsorted(order, (frame, frame + 1))), 2:]).on(
            f"{path.stem}_{image.stem}", image
        )
        for frame, image in sorted(frames.items())
    ]


def _table(path: Path, width: int, expected: str, report: Report) -> np.ndarray:
    rows = read_rows(path)
    table = numbers([" ".join(row).rstrip(",").split(",") for _, row in rows], width)
    good = ~np.isnan(table).any(1) & np.isin(table[:, -3], range(12)) & (table[:, -6:-4] >= 0).all(1)
    report_rows(path, rows, good, expected, report)
    return table[good]


def _shapes(table: np.ndarray) -> Shapes:
    """An object with a score of 0 does not count in the benchmark."""
    shapes, boxes = Shapes(), upright_corners(np.c_[table[:, :2], table[:, :2] + table[:, 2:4]])
    for corners, (score, category) in zip(boxes, table[:, 4:6].tolist(), strict=True):
        if 1 <= category <= len(CLASSES):
            shapes.add(corners, CLASSES[int(category) - 1], score == 0)
        else:
            shapes.ignored.append(corners)
    return shapes
