"""Images that GDAL decodes: TIFF, VRT, JPEG 2000, a COG by URL, and any dataset that a caller has open."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from rasterio.enums import MaskFlags
from rasterio.io import DatasetReader, MemoryFile

from skysift.errors import SkysiftError
from skysift.imagery.bitmap import BitmapDecoder
from skysift.imagery.decoder import COLOURS, Decoder, Header, check_size, truncated
from skysift.imagery.formats import BITMAPS
from skysift.imagery.georeferencing import placement
from skysift.imagery.handles import LOCAL, Handles, remote_settings
from skysift.imagery.inputs import shown
from skysift.imagery.mosaic import Mosaic, plain_mosaic
from skysift.imagery.pixels import Rect
from skysift.imagery.references import referenced
from skysift.imagery.tiff import JpegBlocks, block_table

MAX_BLOCK_BYTES = 2**30
MAX_BLOCKS = 4_000_000
WIDE_STRIP = 4096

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
            with handles.borrow() as dataset:
                self.header = _header(dataset, handles, path)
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
        with self._handles.borrow() as dataset:
            if header.block and len(bands) > 1 and header.dtype in _MERGED:
                return cv2.merge(list(dataset.read(indexes, window=spans)))
            samples = np.empty((y1 - y0, x1 - x0, len(bands)), header.dtype)
            dataset.read(indexes, out=samples.transpose(2, 0, 1), window=spans)
        return samples

    def mask(self, window: Rect) -> np.ndarray:
        x0, y0, x1, y1 = window
        with self._handles.borrow() as dataset:
            return dataset.read_masks(1, window=((y0, y1), (x0, x1))) > 0

    def verify(self) -> None:
        """Also finds the blocks and overviews that reading will use."""
        tiled = {path: self._verify_part(path, driver) for path, driver in self._parts.items()}
        self._verify_level()
        with self._handles.borrow() as dataset:
            if self._path and self.header.format == "VRT" and not self.header.masked:
                self._jpeg = plain_mosaic(dataset, self._path, tiled)
                self.header = replace(self.header, block=None) if self._jpeg else self.header
            count = 0 if self._handles.lent or self.header.sequential else len(dataset.overviews(1))
        levels = [self._overview(level) for level in range(count)]
        usable = (level for level in levels if level.header.masked == self.header.masked)
        self.overviews = sorted(usable, key=lambda level: -level.header.width)

    def close(self) -> None:
        self._exit.close()

    def _overview(self, level: int) -> GdalDecoder:
        # Block offsets are into this file only if the overviews are not in a file of their own.
        inside = self._path and not self._parts and not self._path.with_suffix(".aux").exists()
        overview = GdalDecoder(self._handles.overview(level), self._path if inside else None)
        self._exit.callback(overview.close)
        overview.header = replace(overview.header, nodata=self.header.nodata)
        if inside and self.header.format == "GTiff":
            overview._verify_level()
        return overview

    def _verify_level(self) -> None:
        header = self.header
        corner = header.width - 1, header.height - 1, header.width, header.height
        if header.format == "GTiff" and self._path:
            self._index_blocks(self._path)
        elif header.format in ("GTiff", "JP2OpenJPEG"):  # The last block is the last thing in such a file.
            self.decode(corner, [len(header.roles) - 1])
        if header.masked and not header.sequential:
            self.mask(corner)

    def _index_blocks(self, path: Path) -> None:
        with self._handles.borrow() as dataset:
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
    return GdalDecoder(Handles(f"/vsicurl/{url}", shown(url), remote_settings(), driver="GTiff"))


def adopt(dataset: Any) -> GdalDecoder:
    """A caller's dataset or MemoryFile. A GeoTIFF is opened again, so that threads need not share it."""
    if not isinstance(dataset, MemoryFile) and not hasattr(dataset, "read_masks"):
        raise SkysiftError(f"cannot read a {type(dataset).__name__}: give a path, rasterio dataset or array")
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
    return Handles(str(path.absolute()), str(path), LOCAL, driver=driver)


def _header(dataset: Any, handles: Handles, path: Path | None) -> Header:
    label, width, height = handles.label, dataset.width, dataset.height
    check_size(label, width, height)
    if path and dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):  # GDAL would open it, even if a URL.
        raise SkysiftError(f"{label} names an OVERVIEW_FILE, which may not be local: use an .ovr file")
    if not dataset.count:
        raise SkysiftError(f"{label} has no bands")
    if any(dtype.startswith("complex") for dtype in dataset.dtypes) or len(set(dataset.dtypes)) > 1:
        raise SkysiftError(
            f"{label} has {', '.join(set(dataset.dtypes))} bands: convert them to one real type"
        )
    dtype = np.dtype(dataset.dtypes[0])
    rows, columns = dataset.block_shapes[0]
    if rows * columns * dataset.count * dtype.itemsize > MAX_BLOCK_BYTES:
        raise SkysiftError(f"{label} has blocks of {columns:,} x {rows:,} pixels; the limit is 1 GB a block")
    tiff = dataset.driver == "GTiff"
    if tiff and width * height > MAX_BLOCKS * rows * columns:
        raise SkysiftError(f"{label} has more blocks than the limit of {MAX_BLOCKS:,}: use larger tiles")

    compression = dataset.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION")
    layout = f"strips of {rows} rows" if columns == width != rows else f"tiles of {columns} x {rows}"
    block: tuple[int, int] | None = (columns, rows)
    if handles.remote and columns < width:  # Fewer, larger requests.
        block = (columns * -(-1024 // columns), rows * -(-1024 // rows))
    elif dataset.driver == "VRT":
        block = (512, 512)
    elif tiff and path and not compression and columns == width:
        block = None
    # GDAL presents a TIFF of one tall strip as rows, which have no offsets of their own.
    one_strip = (
        bool(tiff and path and compression and rows == 1 < height)
        and bool(dataset.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", bidx=1))
        and not dataset.get_tag_item("BLOCK_OFFSET_0_1", "TIFF", bidx=1)
    )

    roles = tuple(role.name for role in dataset.colorinterp)
    described = tuple((text or "").strip().lower() for text in dataset.descriptions)
    if set(COLOURS) <= set(described):
        roles = tuple(
            text if text in COLOURS or role in COLOURS else role
            for text, role in zip(described, roles, strict=True)
        )
    crs, transform, notes = placement(dataset, path)
    return Header(
        label,
        dataset.driver,
        width,
        height,
        dtype,
        roles,
        nodata=dataset.nodata,
        palette=_palette(dataset) if roles[0] == "palette" else None,
        masked=dataset.mask_flag_enums[0] == [MaskFlags.per_dataset],
        block=block,
        sequential=one_strip or dataset.driver in BITMAPS,
        layout=f"{layout}, {compression or 'uncompressed'}" if tiff else layout,
        crs=crs,
        transform=transform,
        notes=notes,
    )


def _palette(dataset: Any) -> np.ndarray | None:
    try:
        return np.array(list(dataset.colormap(1).values()), np.uint8)
    except ValueError:  # The band is called a palette and has none.
        return None
