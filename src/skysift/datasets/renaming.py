"""Giving a dataset's classes other names as it is read."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from skysift.datasets.labels import Dataset
from skysift.datasets.synonyms import class_hint
from skysift.errors import SkysiftError, some

type Rename = Mapping[str, str] | str | None
"""New class names by old name, or the same as text: `car=small-vehicle,bus=large-vehicle`."""


def new_names(rename: Rename) -> dict[str, str]:
    """`rename` as a mapping, checked."""
    if isinstance(rename, str):
        pairs = [tuple(pair.split("=")) for pair in rename.split(",") if pair.strip()]
    else:
        pairs = list((rename or {}).items())
    names: dict[str, str] = {}
    for pair in pairs:
        if len(pair) != 2 or not all(isinstance(name, str) and name.strip() for name in pair):
            raise SkysiftError(
                f"--rename takes pairs such as car=small-vehicle,bus=large-vehicle, not {rename!r}"
            )
        old, new = (name.strip() for name in pair)
        if names.setdefault(old, new) != new:
            raise SkysiftError(f"--rename gives {old!r} two names: {names[old]!r} and {new!r}")
    return names


def renamed(dataset: Dataset, rename: Rename) -> Dataset:
    """Old names match in any letter case. Classes that end with the same name become one."""
    if not (names := new_names(rename)):
        return dataset
    folded = {old.casefold(): new for old, new in names.items() if old not in dataset.classes}
    new = {name: names.get(name) or folded.get(name.casefold(), name) for name in dataset.classes}
    images = (replace(i, names=np.array([new[n] for n in i.names.tolist()], str)) for i in dataset.images)
    classes = tuple(dict.fromkeys(new.values()))
    return replace(dataset, images=tuple(images), classes=classes, former_classes=dataset.classes)


def check_renamed(rename: Rename, datasets: Iterable[Dataset]) -> None:
    """Refuse an old name that none of the renamed `datasets` had, since it is probably misspelt."""
    former = list(dict.fromkeys(name for dataset in datasets for name in dataset.former_classes))
    for old in new_names(rename):
        if old.casefold() not in map(str.casefold, former):
            raise SkysiftError(
                f"--rename: the labels have no class {old!r}{class_hint(old, former)}; "
                f"they have {some(former, 20) or 'none'}"
            )
