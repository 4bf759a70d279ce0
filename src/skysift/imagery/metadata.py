"""What a GDAL dataset says of itself, checked against our limits."""

import re
from pathlib import Path, PurePath
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from skysift.errors import SkysiftError
from skysift.imagery.decoder import Header, check_size, several_pages
from skysift.imagery.formats import BITMAPS
from skysift.imagery.georeferencing import placement
from skysift.imagery.handles import Handles
from skysift.imagery.roles import described_roles

MAX_BLOCK_BYTES = 2**30
MAX_BLOCKS = 4_000_000


def read_header(dataset: Any, handles: Handles, path: Path | None) -> Header:
    label, width, height = handles.label, dataset.width, dataset.height
    check_size(label, width, height)
    if path and dataset.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):  # GDAL would open it, even if a URL.
        raise SkysiftError(f"{label} names an OVERVIEW_FILE, which may not be local: use an .ovr file")
    if path and dataset.driver == "HFA":  # Its pixels may lie in a file that it names.
        own, *others = map(PurePath, dataset.files)
        if any(file.parent != own.parent for file in others):
            raise SkysiftError(f"{label} draws on a file outside its own folder")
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
    if handles.bridge and columns < width:  # Fewer, larger requests.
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

    roles = described_roles([role.name for role in dataset.colorinterp], _descriptions(dataset))
    bits = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", "")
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
        bits=int(bits) if bits.isdecimal() and 0 < int(bits) < 8 * dtype.itemsize else None,
        masked=dataset.mask_flag_enums[0] == [MaskFlags.per_dataset],
        block=block,
        sequential=one_strip or dataset.driver in BITMAPS,
        layout=f"{layout}, {compression or 'uncompressed'}" if tiff else layout,
        crs=crs,
        transform=transform,
        notes=notes,
        metadata=dataset.tags() | dataset.tags(ns="IMAGERY"),
    )


def is_inverted(dataset: Any) -> bool:
    """Whether 0 is white, as TIFF allows, and no palette takes care of that."""
    stored = dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES"
    return stored and dataset.colorinterp[0] != ColorInterp.palette


def check_pages(dataset: Any, label: str) -> None:
    """Refuse a file of several images, of which GDAL reads the first. Small copies of it do not count."""
    pages = [text for key, text in dataset.tags(ns="SUBDATASETS").items() if key.endswith("_DESC")]
    for page in pages[1:]:
        size = re.search(r"(\d+)P x (\d+)L", page)
        width, height = map(int, size.groups()) if size else dataset.shape[::-1]
        shrunk = width / dataset.width
        if shrunk > 0.6 or abs(height - dataset.height * shrunk) > max(2, height / 8):
            raise several_pages(label, len(pages))


def _descriptions(dataset: Any) -> tuple[str | None, ...]:
    try:
        return tuple(dataset.descriptions)
    except UnicodeDecodeError:
        return (None,) * int(dataset.count)


def _palette(dataset: Any) -> np.ndarray | None:
    try:
        return np.array(list(dataset.colormap(1).values()), np.uint8)
    except ValueError:  # The band is called a palette and has none.
        return None
