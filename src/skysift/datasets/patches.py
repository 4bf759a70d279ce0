"""Cutting a dataset into patches, as the DOTA devkit does."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from skysift.datasets.formats import dota
from skysift.datasets.labels import Dataset
from skysift.datasets.writing import write_text
from skysift.errors import SkysiftError
from skysift.files import staging

_PATCH_NAME = re.compile(r"(.+)__(\d+(?:\.\d+)?)__(\d+)___(\d+)")
_LARGEST_SIZE = 16384
_RATES = (0.05, 16)


def parse_patch_name(name: str) -> tuple[str, float, int, int] | None:
    """The image id, rate, x and y in `{id}__{rate}__{x}___{y}`; None for any other name."""
    match = _PATCH_NAME.fullmatch(name)
    return (match[1], float(match[2]), int(match[3]), int(match[4])) if match else None


def check_grid(size: int, overlap: int, rates: Sequence[float]) -> None:
    if not 0 <= overlap < size <= _LARGEST_SIZE:
        raise SkysiftError(f"expected 0 <= overlap < size <= {_LARGEST_SIZE}, but got {overlap} and {size}")
    if not rates or not all(_RATES[0] <= rate <= _RATES[1] for rate in rates):
        raise SkysiftError(f"expected rates from {_RATES[0]} to {_RATES[1]}, but got {list(rates)}")


def write_patches(
    splits: Mapping[str, Dataset], folder: Path, size: int, overlap: int, rates: Sequence[float]
) -> list[str]:
    """Cut every split into PNG patches with DOTA labels, and return notes."""
    import cv2

    from skysift.datasets.cutting import cut_patches

    notes: list[str] = []
    with staging(folder) as scratch:
        for split, dataset in splits.items():
            (scratch / split / "images").mkdir(parents=True)
            spelling = dota.spell(dataset.classes, notes)
            if spelling:
                write_text(scratch / split / "classes.txt", "".join(f"{n}\n" for n in spelling.values()))
            for image in dataset.images:
                for patch, flags, pixels in cut_patches(image, size, overlap, rates):
                    png = cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1]
                    png.tofile(scratch / split / "images" / f"{patch.name}.png")
                    if spelling:
                        write_text(
                            scratch / split / "labelTxt" / f"{patch.name}.txt",
                            dota.text(patch, spelling, flags),
                        )
            if any(image.area is not None for image in dataset.images):
                notes.append(
                    "ground outside the labelled area is black, and patches without any are left out"
                )
    return notes
