"""Which classes a dataset labels."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from skysift.datasets.labels import Dataset, LabelledImage
from skysift.datasets.reading import Part, Report
from skysift.errors import some
from skysift.files import read_text

DOTA_CLASSES = (
    "plane",
    "baseball-diamond",
    "bridge",
    "ground-track-field",
    "small-vehicle",
    "large-vehicle",
    "ship",
    "tennis-court",
    "basketball-court",
    "storage-tank",
    "soccer-ball-field",
    "roundabout",
    "harbor",
    "swimming-pool",
    "helicopter",
    "container-crane",
    "airport",
    "helipad",
)
"""In the devkit's order: 15 in v1.0, 16 in v1.5 and 18 in v2.0."""


def listed_classes(part: Part) -> tuple[str, ...] | None:
    """The lines of the dataset's classes.txt, or of Darknet's obj.names, if it has one."""
    file = part.beside("classes.txt") or part.beside("obj.names")
    return tuple(name for line in read_text(file).splitlines() if (name := line.strip())) if file else None


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """In the devkit's order if all are DOTA's; otherwise sorted, with numbers by their value."""
    names = set(names)
    if names <= set(DOTA_CLASSES):
        return tuple(name for name in DOTA_CLASSES if name in names)
    return tuple(sorted(names, key=lambda name: name.zfill(12) if name.isdecimal() else name))


def _tidy(name: str) -> str:
    return unicodedata.normalize("NFC", " ".join(name.split()))


def assemble(
    part: Part,
    images: Iterable[LabelledImage],
    report: Report,
    declared: Sequence[str] | None = None,
    notes: Sequence[str] = (),
) -> Dataset:
    """The dataset of `images`, with the classes that its format or classes.txt declares, or those found.

    Names that differ only in letter case or spacing are one class, unless both are declared.
    """
    images = tuple(images)
    if repeated := [name for name, count in Counter(image.name for image in images).items() if count > 1]:
        report(f"{part.folder}: several images go by the name {some(repeated)}")
    declared = listed_classes(part) if declared is None else declared
    declared = declared and list(map(_tidy, declared))
    counts = Counter(name for image in images for name in image.names.tolist())
    spellings: dict[str, str] = {}
    for name in (*(declared or ()), *(name for name, _ in counts.most_common())):
        spellings.setdefault(_tidy(name).casefold(), _tidy(name))
    exact = set(declared or ())
    meant = {name: name if name in exact else spellings[_tidy(name).casefold()] for name in counts}
    if changed := [f"{name!r} as {other!r}" for name, other in meant.items() if name != other]:
        notes = (*notes, f"read the class {some(changed)}")
        images = tuple(replace(i, names=np.array([meant[n] for n in i.names], dtype=str)) for i in images)
    found = in_order(meant.values())
    for name in found if declared is not None else ():
        if name not in exact:
            listed = some(declared or ["the classes in the empty classes.txt"], 20)
            first = next(image.name for image in images if name in image.names)
            report(f"{part.folder}: {first} has a {name!r}, not one of {listed}")
    classes = tuple(dict.fromkeys((*(declared or ()), *found)))
    return Dataset(part.folder, images, classes, (*part.notes, *notes))
