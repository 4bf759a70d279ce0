"""From a path, URL, dataset or array to a raster."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery.array import ArrayDecoder, from_pil, placed
from skysift.imagery.bands import Rendering, choose_bands, choose_rendering
from skysift.imagery.bitmap import BitmapDecoder
from skysift.imagery.chunks import ChunkCache, StripCache, TileCache
from skysift.imagery.decoder import Decoder, Header
from skysift.imagery.formats import BITMAPS, driver_of
from skysift.imagery.inputs import check_address, is_url
from skysift.imagery.locating import locate
from skysift.imagery.orientation import Upright, upright_size
from skysift.imagery.painting import SOLID, Collared, Painted
from skysift.imagery.pixels import Reader
from skysift.imagery.raster import Raster
from skysift.imagery.references import placing_files

MIN_CHUNK = 256


def open_raster(
    source: Any,
    *,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    name: str | None = None,
    ground_height: float | None = None,
    crs: Any = None,
    transform: Any = None,
) -> Raster:
    """Open a path, the URL of a COG, a rasterio dataset (which stays open), an array or a PIL image.

    `bands` are one or three numbers from 1. `gsd` supplies or overrides the metres per pixel, and
    `ground_height` is as in `locate`. `crs` and `transform`, as in rasterio, place an array or a PIL image.
    """
    with ExitStack() as resources:
        opened = resources.enter_context(_verified(source, gsd, crs, transform))
        rendering = choose_rendering(opened, bands)
        scene, size, notes = locate(source, opened.header, name, gsd, ground_height)
        levels = [
            _reader(level, rendering, opened.header, resources) for level in (opened, *opened.overviews)
        ]
        drafts = [
            _reader(resources.enter_context(closing(draft)), rendering, opened.header, resources)
            for draft in opened.drafts()
        ]
        notes += rendering.notes
        raster = Raster(scene, levels, size, notes, rendering.key, resources.pop_all(), drafts)
        raster.gsd_given = gsd is not None
        return raster


def check_raster(
    source: Any,
    *,
    bands: Sequence[int] | None = None,
    gsd: float | None = None,
    name: str | None = None,
    ground_height: float | None = None,
    crs: Any = None,
    transform: Any = None,
) -> Scene:
    """Refuse what `open_raster` would, and give its scene, without sampling the pixels for a stretch."""
    with _verified(source, gsd, crs, transform) as opened:
        choose_bands(opened.header, bands)
        return locate(source, opened.header, name, gsd, ground_height).scene


@contextmanager
def _verified(source: Any, gsd: float | None, crs: Any, transform: Any) -> Iterator[Decoder]:
    if gsd is not None and not 0 < gsd < math.inf:
        raise SkysiftError(f"the ground resolution must be above 0 metres per pixel, not {gsd}")
    with closing(open_decoder(source)) as opened:
        if crs is not None or transform is not None:
            opened.header = placed(opened.header, crs, transform)
        opened.verify()
        yield opened


def read_scene(
    path: Path | str, *, gsd: float | None = None, name: str | None = None, ground_height: float | None = None
) -> Scene:
    """The image's name, upright size and place on the map, from its header."""
    with closing(open_decoder(path)) as opened:
        return locate(path, opened.header, name, gsd, ground_height).scene


def image_size(path: Path | str) -> tuple[int, int]:
    """The upright width and height, from the header."""
    with closing(open_decoder(path)) as opened:
        return upright_size(opened.header)


def open_decoder(source: Any) -> Decoder:
    """Read the header. Plain pictures and arrays do without rasterio, which is slow to import."""
    if isinstance(source, np.ndarray):
        return ArrayDecoder(source)
    if (pillow := sys.modules.get("PIL.Image")) and isinstance(source, pillow.Image):
        return from_pil(source)
    bitmap = None
    if local := isinstance(source, str | os.PathLike) and not is_url(source):
        check_address(os.fspath(source))
        path = Path(source)
        driver = driver_of(path)
        bitmap = BitmapDecoder(path, driver) if driver in BITMAPS else None
        if bitmap and not bitmap.needs_gdal and not placing_files(path):
            return bitmap

    from skysift.imagery import gdal

    if not local:
        return gdal.open_url(source) if is_url(source) else gdal.adopt(source)
    if not bitmap:
        return gdal.open_file(path, driver)
    if driver == "AVIF":
        note = "Its world file is not read with AVIF, so results are in pixels only; convert it to GeoTIFF."
        bitmap.header = replace(bitmap.header, notes=(note,))
        return bitmap
    bitmap.verify()
    opened = gdal.open_file(path, driver)
    known = opened.header
    if bitmap.needs_gdal:
        opened.header = replace(known, orientation=bitmap.header.orientation)
        return opened
    opened.close()
    nodata = known.nodata if known.palette is None else None
    bitmap.header = replace(
        bitmap.header, crs=known.crs, transform=known.transform, notes=known.notes, nodata=nodata
    )
    return bitmap


def _reader(decoder: Decoder, rendering: Rendering, full: Header, resources: ExitStack) -> Reader:
    header = decoder.header
    reader: Reader = Painted(decoder, rendering)
    solid = 0 if rendering.nodata_grey is None else max(SOLID * header.width // full.width, 3)
    if header.block:
        chunks: ChunkCache
        if header.striped:
            chunks = StripCache(reader, header.block[1], sequential=header.sequential, margin=solid)
        else:
            chunks = TileCache(reader, *(side * -(-MIN_CHUNK // side) for side in header.block))
        reader = resources.enter_context(closing(chunks))
    if rendering.nodata_grey is not None:
        reader = Collared(reader, rendering.nodata_grey, solid)
    return reader if header.orientation == 1 else Upright(reader, header)
