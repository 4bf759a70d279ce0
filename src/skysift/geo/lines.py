"""Counting lines, read from a vector file."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from skysift.errors import SkysiftError
from skysift.geo.layers import layer_of, read_layers

_LINEAR = (
    shapely.GeometryType.LINESTRING,
    shapely.GeometryType.LINEARRING,
    shapely.GeometryType.MULTILINESTRING,
)


class CountingLines:
    """Named lines. Those that share a name count as one."""

    def __init__(self, source: Any) -> None:
        """`source` is what an area of interest takes, and lines are named as its polygons are."""
        file = isinstance(source, str | PathLike)
        layers = read_layers(Path(source)) if file else [layer_of(source, "lines=")]
        self.names: list[str] = []
        for layer in layers:
            linear = np.isin(shapely.get_type_id(layer.shapes), _LINEAR) & (shapely.length(layer.shapes) > 0)
            if len(wrong := np.flatnonzero(~linear)):
                raise SkysiftError(f"{layer.where(wrong[0])}: expected a line between two or more points")
            given = layer.texts("name", "label", "title") or [""] * len(layer.shapes)
            self.names += [name or str(count) for count, name in enumerate(given, len(self.names) + 1)]
        if not self.names:
            raise SkysiftError(f"{source if file else 'lines='} holds no line")
        self.layers = [layer for layer in layers if len(layer.shapes)]
