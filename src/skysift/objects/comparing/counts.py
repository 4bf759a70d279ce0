"""The stage that counts what stayed, arrived and left, by class and by area."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from skysift.stream.parts import MapLayer, Result, Run

COUNTS = ("before", "after", "stayed", "arrived", "left", "unseen")
"""The objects of each date, and those with each value of `change`."""

Table = dict[str, dict[str, int]]
"""The `COUNTS` of each class."""


def count_changes(results: Iterable[Result], run: Run) -> Iterator[Result]:
    """Adds `changes` and, with an area of interest, `area_changes` to the summary and the areas' layer."""
    total: Counter[tuple[str, str]] = Counter()
    areas: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for result in results:
        objects = result.objects
        change, date = objects.columns["change"], objects.columns["date"]
        area = run.aoi.on(objects.scene) if run.aoi and len(objects) else None
        for key in COUNTS:
            own = objects[(change == key) | (date == key) | ((change == "stayed") & (key in COUNTS[:2]))]
            total.update({(label, key): count for label, count in own.counts().items()})
            if area and len(own):
                for name, counts in area.counts(own.boxes[:, :2], own.labels, own.classes).items():
                    areas[name].update({(label, key): count for label, count in counts.items()})
        yield result
    run.facts["changes"] = _table(total)
    if run.aoi is not None:
        tables = run.facts["area_changes"] = {name: _table(areas[name]) for name in run.aoi.names}
        run.layers[:] = [_with_changes(each, tables) if each.name == "areas" else each for each in run.layers]


def _table(counts: Counter[tuple[str, str]]) -> Table:
    """The most numerous class comes first."""
    table = {label: {key: counts[label, key] for key in COUNTS} for label, _ in counts}
    return dict(sorted(table.items(), key=lambda item: -sum(item[1].values())))


def _with_changes(layer: MapLayer, tables: dict[str, Table]) -> MapLayer:
    """The areas' layer with `COUNTS`, in all and by class, in place of counts that mix the dates."""
    rows = [tables[name] for name in layer.fields["name"].tolist()]
    fields = {name: layer.fields[name] for name in ("name", "covered")}
    fields |= {key: np.array([sum(each[key] for each in row.values()) for row in rows]) for key in COUNTS}
    for label in dict.fromkeys(label for row in rows for label in row):
        fields |= {
            f"{key}_{label}": np.array([row.get(label, {}).get(key, 0) for row in rows]) for key in COUNTS
        }
    return layer._replace(fields=fields)
