"""A NumPy array or a PIL image."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from skysift.errors import SkysiftError
from skysift.geo.placement import Transform
from skysift.imagery.bitmap import orientation_of
from skysift.imagery.decoder import COLOURS, Decoder, Header, check_size, cut, damaged
from skysift.imagery.pixels import Rect

ROLES = {1: ("gray",), 3: COLOURS, 4: (*COLOURS, "alpha")}
MAX_BANDS = 16
MAX_PIXEL_ASPECT = 100


class ArrayDecoder(Decoder):
    """(H, W), (H, W, C) or (C, H, W) samples. A masked array's mask counts where it covers every band."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = _bands_last(array)
        height, width, count = self._array.shape
        check_size("the array", width, height)
        roles = ROLES.get(count, ("undefined",) * count)
        masked = np.ma.getmask(array) is not np.ma.nomask
        self.header = Header("the array", "array", width, height, array.dtype, roles, masked=masked)

    def decode(self, window: Rect, bands: Sequence[int]) -> np.ndarray:
        return cut(np.ma.getdata(self._array), window, bands)

    def mask(self, window: Rect) -> np.ndarray:
        x0, y0, x1, y1 = window
        return ~np.asarray(np.ma.getmaskarray(self._array)[y0:y1, x0:x1].all(-1))


def from_pil(image: Any) -> ArrayDecoder:
    """Upright, as the same picture is from its file."""
    mode = "RGBA" if image.has_transparency_data else "RGB"
    deep = image.mode.startswith(("I", "F"))
    try:
        samples = np.asarray(image if deep or image.mode == mode else image.convert(mode))
    except (OSError, ValueError) as error:
        raise damaged("the PIL image", error) from error
    decoder = ArrayDecoder(np.atleast_3d(samples.astype(samples.dtype.newbyteorder("="), copy=False)))
    decoder.header = replace(
        decoder.header, label="the PIL image", format="PIL", orientation=orientation_of(image)
    )
    return decoder


def placed(header: Header, crs: Any, transform: Any) -> Header:
    """`header` with the georeferencing that a caller gives."""
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    if header.format not in ("array", "PIL"):
        raise SkysiftError(f"crs and transform are for arrays and PIL images, not for {header.label}")
    if crs is None or transform is None:
        raise SkysiftError("give both crs and transform, or neither")
    try:
        return replace(header, crs=CRS.from_user_input(crs).to_wkt(), transform=_transform(transform))
    except CRSError as error:
        raise SkysiftError(f"{crs!r} is not a CRS: give one such as 'EPSG:32633'") from error


def _transform(given: Any) -> Transform:
    try:
        values = np.array(tuple(given), float).ravel()
    except TypeError, ValueError:
        values = np.empty(0)
    if len(values) in (6, 9) and np.isfinite(values).all():
        a, b, c, d, e, f = values[:6].tolist()
        # In GDAL's order the origin stands where a pixel's size belongs, which gives absurdly long pixels.
        if np.linalg.cond([[a, b], [d, e]]) < MAX_PIXEL_ASPECT:
            return a, b, c, d, e, f
    raise SkysiftError(
        "transform must be an Affine as in rasterio, or its numbers a, b, c, d, e, f; "
        "Affine.from_gdal converts GDAL's order"
    )


def _bands_last(array: np.ndarray) -> np.ndarray:
    if array.ndim == 2:
        return array[..., None]
    if array.ndim == 3:
        first, _, last = array.shape
        if last in ROLES or last <= MAX_BANDS < first:
            return array
        if first in ROLES or first <= MAX_BANDS < last:
            return array.transpose(1, 2, 0)
    raise SkysiftError(f"cannot tell the bands of an array of shape {array.shape}: give (H, W) or (H, W, 3)")
