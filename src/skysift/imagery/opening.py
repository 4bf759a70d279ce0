"""From a path, URL, dataset or array to a raster."""

import math
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery.array import Array
from skysift.imagery.bands import Style, choose_style
from skysift.imagery.chunks import Chunks, Strips, Tiles
from skysift.imagery.formats import PICTURES, driver_of
from skysift.imagery.inputs import is_url
from skysift.imagery.layer import Layer
from skysift.imagery.locating import locate
from skysift.imagery.orientation import Upright, upright_size
from skysift.imagery.painting import SOLID, Collared, Painted
from skysift.imagery.picture import Picture, has_sidecar
from skysift.imagery.raster import Raster
from skysift.imagery.source import Header, Source

MIN_CHUNK = 256


def open_raster(
    source: Any, *, bands: Sequence[int] | None = None, gsd: float | None = None, name: str | None = None
) -> Raster:
    """Open a path, the URL of a COG, a rasterio dataset (which stays open) or an array.

    `bands` are one or three numbers from 1. `gsd` supplies or overrides the metres per pixel.
    """
    if gsd is not None and not 0 < gsd < math.inf:
        raise SkysiftError(f"the ground resolution must be above 0 metres per pixel, not {gsd}")
    with ExitStack() as resources:
        opened = resources.enter_context(closing(open_source(source)))
        opened.verify()
        style = choose_style(opened, bands)
        scene, size, notes = locate(source, opened.header, name)
        if gsd is not None:
            aspect = math.sqrt(size[0] / size[1]) if size and abs(size[0] / size[1] - 1) > 0.01 else 1
            size = gsd * aspect, gsd / aspect
        levels = [_layer(level, style, opened.header, resources) for level in (opened, *opened.overviews)]
        return Raster(scene, levels, size, notes + style.notes, resources.pop_all())


def read_scene(path: Path | str) -> Scene:
    """The image's name, upright size and place on the map, from its header."""
    with closing(open_source(path)) as opened:
        return locate(path, opened.header)[0]


def image_size(path: Path | str) -> tuple[int, int]:
    """The upright width and height, from the header."""
    with closing(open_source(path)) as opened:
        return upright_size(opened.header)


def open_source(source: Any) -> Source:
    """Read the header. Plain pictures and arrays do without rasterio, which is slow to import."""
    if isinstance(source, np.ndarray):
        return Array(source)
    picture = None
    if local := isinstance(source, str | os.PathLike) and not is_url(source):
        path = Path(source)
        driver = driver_of(path)
        picture = Picture(path, driver) if driver in PICTURES else None
        if picture and not picture.needs_gdal and not has_sidecar(path):
            return picture

    from skysift.imagery import dataset

    if not local:
        return dataset.open_url(source) if is_url(source) else dataset.adopt(source)
    if not picture:
        return dataset.open_file(path, driver)
    picture.verify()
    opened = dataset.open_file(path, driver)
    known = opened.header
    if picture.needs_gdal:
        opened.header = replace(known, orientation=picture.header.orientation)
        return opened
    opened.close()
    nodata = known.nodata if known.palette is None else None
    picture.header = replace(
        picture.header, crs=known.crs, transform=known.transform, notes=known.notes, nodata=nodata
    )
    return picture


def _layer(source: Source, style: Style, full: Header, resources: ExitStack) -> Layer:
    header = source.header
    layer: Layer = Painted(source, style)
    solid = 0 if style.nodata_grey is None else max(SOLID * header.width // full.width, 3)
    if header.block:
        chunks: Chunks
        if header.striped:
            chunks = Strips(layer, header.block[1], sequential=header.sequential, margin=solid)
        else:
            chunks = Tiles(layer, *(side * -(-MIN_CHUNK // side) for side in header.block))
        layer = resources.enter_context(closing(chunks))
    if style.nodata_grey is not None:
        layer = Collared(layer, style.nodata_grey, solid)
    return layer if header.orientation == 1 else Upright(layer, header)
