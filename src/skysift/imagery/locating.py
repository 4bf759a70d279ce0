"""Where an image lies, and how large its pixels are on the ground."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.geo.placement import AffinePlacement
from skysift.geo.scene import Scene
from skysift.imagery.decoder import Header
from skysift.imagery.inputs import is_url, shown, stem
from skysift.imagery.orientation import upright_size, upright_transform


def locate(
    source: Any, header: Header, name: str | None = None
) -> tuple[Scene, tuple[float, float] | None, tuple[str, ...]]:
    """The scene, its metres per pixel along x and y, and notes on its georeferencing."""
    given = os.fspath(source) if isinstance(source, str | os.PathLike) else getattr(source, "name", "")
    path = shown(given) if is_url(given) else Path(given) if os.path.isfile(given) else None  # noqa: PTH113
    name, transform = name or (stem(path) if path else "image"), upright_transform(header)
    placement = AffinePlacement(header.crs, transform) if header.crs and transform else None
    scene = Scene(name, *upright_size(header), path, placement)
    try:
        return scene, georef.pixel_size(scene), header.notes
    except SkysiftError as error:
        return replace(scene, placement=None), None, (f"{error}. Results are in pixels only.",)
