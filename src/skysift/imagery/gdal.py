"""Images that GDAL decodes: GIS raster formats, a COG by URL, and any dataset that a caller has open."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import cv2
import numpy as np
from rasterio.io import DatasetReader, MemoryFile

from skysift.errors import SkysiftError
from skysift.imagery.bitmap import BitmapDecoder
from skysift.imagery.decoder import Decoder, truncated
from skysift.imagery.formats import BITMAPS
from skysift.imagery.handles import LOCAL, REMOTE, Handles
from skysift.imagery.inputs import legible, shown
from skysift.imagery.metadata import check_pages, is_inverted, read_header
from skysift.imagery.mosaic import Mosaic, plain_mosaic
from skysift.imagery.pixels import Rect
from skysift.imagery.references import exists, referenced
from skysift.imagery.tiff import JpegBlocks, block_table

WIDE_STRIP = 4096

_WITH_OVERVIEWS = ("GTiff", "JP2OpenJPEG", "VRT")
"""In other formats an overview may be empty, as a level of a tile database can be, or lie in any file."""
_ENDING_IN_PIXELS = ("GTiff", "JP2OpenJPEG", "HFA", "NITF", "EHdr", "PNM")
"""Formats whose last block is the last thing in the file."""
_MERGED = (np.uint8, np.uint16, np.int16, np.float32)
"""GDAL keeps each band of a decoded block apart, and OpenCV weaves these types together faster than it."""


class GdalDecoder(Decoder):
    def __init__(
        self, handles: Handles, path: Path | None = None, parts: dict[Path, str] | None = None
    ) -> None:
        """`path` is the local file, if there is one, and `parts` are the files that it refers to."""
        self._handles, self._path, self._parts = handles, path, parts or {}
        self._jpeg: JpegBlocks | Mosaic | None = None
        self._exit = ExitStack()
        self._exit.callback(handles.close)
        try:
            self.header = handles.use(lambda dataset: read_header(dataset, handles, path))
            self._inverted = handles.use(is_inverted)
            if self._inverted and self.header.nodata is not None:
                self.header = replace(self.header, nodata=self._white - self.header.nodata)
        except BaseException:
            self.close()
            raise
        if self.header.sequential:
            handles.keep_to_one()

    def decode(self, window: Rect, bands: Sequence[int]) -> np.ndarray:
        if self._jpeg and (samples := self._jpeg.decode(window, bands)) is not None:
            return samples
        x0, y0, x1, y1 = window
        header, indexes, spans = self.header, [k + 1 for k in bands], ((y0, y1), (x0, x1))

        def read(dataset: Any) -> np.ndarray:
            if header.block and len(bands) > 1 and header.dtype in _MERGED:
                return cv2.merge(list(dataset.read(indexes, window=spans)))
            samples = np.empty((y1 - y0, x1 - x0, len(bands)), header.dtype)
            dataset.read(indexes, out=samples.transpose(2, 0, 1), window=spans)
            return samples

        samples = self._handles.use(read)
        if self._inverted:
            grey = [k for k, band in enumerate(bands) if header.roles[band] != "alpha"]
            samples[..., grey] = self._white - samples[..., grey]
        return samples

    def mask(self, window: Rect) -> np.ndarray:
        x0, y0, x1, y1 = window
        return self._handles.use(lambda dataset: dataset.read_masks(1, window=((y0, y1), (x0, x1)))) > 0

    def verify(self) -> None:
        """Also finds the blocks and overviews that reading will use."""
        self._handles.use(lambda dataset: check_pages(dataset, self.header.label))
        tiled = {path: self._verify_part(path, driver) for path, driver in self._parts.items()}
        self._verify_level()
        if (path := self._path) and self.header.format == "VRT" and not self.header.masked:
            self._jpeg = self._handles.use(lambda dataset: plain_mosaic(dataset, path, tiled))
            self.header = replace(self.header, block=None) if self._jpeg else self.header
        if self._handles.lent or self.header.sequential or self.header.format not in _WITH_OVERVIEWS:
            return
        levels = map(self._overview, range(self._handles.use(lambda dataset: len(dataset.overviews(1)))))
        usable = (level for level in levels if level.header.masked == self.header.masked)
        self.overviews = sorted(usable, key=lambda level: -level.header.width)

    @property
    def _white(self) -> int:
        """What a sample and its inverse add up to."""
        dtype = self.header.dtype
        if dtype.kind == "u":
            return 2 ** (self.header.bits or 8 * dtype.itemsize) - 1
        return -1 if dtype.kind == "i" else 1

    def close(self) -> None:
        self._exit.close()

    def _overview(self, level: int) -> GdalDecoder:
        # Block offsets are into this file only if the overviews are not in a file of their own.
        inside = self._path and not self._parts and not exists(self._path.with_suffix(".aux"))
        overview = GdalDecoder(self._handles.overview(level), self._path if inside else None)
        self._exit.callback(overview.close)
        overview.header = replace(overview.header, nodata=self.header.nodata, bits=self.header.bits)
        overview._inverted = self._inverted
        if inside and self.header.format == "GTiff":
            overview._verify_level()
        return overview

    def _verify_level(self) -> None:
        header = self.header
        corner = header.width - 1, header.height - 1, header.width, header.height
        if header.format == "GTiff" and (path := self._path):
            self._handles.use(lambda dataset: self._index_blocks(dataset, path))
        elif header.format == "ENVI" and self._path:  # GDAL would give zeros for what is missing.
            offset = self._handles.use(lambda dataset: dataset.tags(ns="ENVI").get("header_offset", ""))
            size = header.width * header.height * len(header.roles) * header.dtype.itemsize
            if size + int(offset if offset.isdecimal() else 0) > self._path.stat().st_size:
                raise truncated(header.label)
        elif header.format in _ENDING_IN_PIXELS:
            self.decode(corner, [len(header.roles) - 1])
        if header.masked and not header.sequential:
            self.mask(corner)

    def _index_blocks(self, dataset: Any, path: Path) -> None:
        planar = dataset.tags(ns="IMAGE_STRUCTURE").get("INTERLEAVE") == "BAND"
        for band in dataset.indexes if planar else [1]:
            table = block_table(dataset, band)
            if table.sum(-1).max() > path.stat().st_size:
                raise truncated(self.header.label)
        if not table.all():  # Either the file is sparse, or the table itself is cut off: reading tells.
            row, column = np.argwhere(table[..., 1] == 0)[-1].tolist()
            if not self.header.sequential:
                dataset.read(band, window=dataset.block_window(band, row, column))
        if JpegBlocks.suits(dataset) and not self.header.sequential:
            blocks = JpegBlocks(path, dataset, table)
            self._jpeg = blocks if blocks.usable else None

    def _verify_part(self, path: Path, driver: str) -> JpegBlocks | None:
        """Returns the part's tiles, if they can be decoded without GDAL."""
        if driver in BITMAPS:
            BitmapDecoder(path, driver).verify()
        with closing(GdalDecoder(_local(path, driver), path)) as part:
            part._verify_level()
        own, other = self.header, part.header
        wide = other.width > max(WIDE_STRIP, own.width // 2)
        if own.format == "VRT" and wide and other.striped:
            self.header = replace(own, block=(own.width, 16), sequential=own.sequential or other.sequential)
            if self.header.sequential:
                self._handles.keep_to_one()
        return part._jpeg if isinstance(part._jpeg, JpegBlocks) and not other.striped else None


def open_file(path: Path, driver: str) -> GdalDecoder:
    parts = referenced(path, driver)
    return GdalDecoder(_local(path, driver), path, parts)


def open_url(url: str) -> GdalDecoder:
    from skysift.imagery.bridge import NAME, Bridge
    from skysift.imagery.remote import RemoteFile

    with ExitStack() as resources:
        file = resources.enter_context(closing(RemoteFile(url)))
        decoder = GdalDecoder(Handles(NAME, file.label, REMOTE, driver="GTiff", opener=Bridge(file)))
        decoder._exit.push(resources.pop_all())
        return decoder


def adopt(dataset: Any) -> GdalDecoder:
    """A caller's dataset or MemoryFile. A GeoTIFF is opened again, so that threads need not share it."""
    if not isinstance(dataset, MemoryFile) and not hasattr(dataset, "read_masks"):
        raise SkysiftError(
            f"cannot read a {type(dataset).__name__}: give a path, rasterio dataset, array or PIL image"
        )
    if dataset.closed:
        raise SkysiftError(f"the rasterio dataset {shown(dataset.name)} is closed")
    name = dataset.name
    if isinstance(dataset, MemoryFile):
        return GdalDecoder(Handles(name, "the file in memory", LOCAL))
    if type(dataset) is DatasetReader and dataset.driver == "GTiff" and not dataset.options:
        if name.startswith("/vsimem/"):
            return GdalDecoder(Handles(name, "the file in memory", LOCAL))
        if Path(name).is_file():
            return open_file(Path(name), "GTiff")
    return GdalDecoder(Handles("", shown(name), {}, lent=dataset))


def _local(path: Path, driver: str) -> Handles:
    name = str(path.absolute())
    if legible(name) == name:
        return Handles(name, str(path), LOCAL, driver=driver)
    # rasterio passes only UTF-8 names to GDAL, whose cache takes any name with escapes.
    settings = LOCAL | {"GDAL_DISABLE_READDIR_ON_OPEN": True}
    return Handles(f"/vsicached?file={quote(os.fsencode(name))}", shown(path), settings, driver=driver)
