"""A NumPy array as an image."""

from collections.abc import Sequence

import numpy as np

from skysift.errors import SkysiftError
from skysift.imagery.decoder import COLOURS, Decoder, Header, check_size, cut
from skysift.imagery.pixels import Rect

ROLES = {1: ("gray",), 3: COLOURS, 4: (*COLOURS, "alpha")}
MAX_BANDS = 16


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
