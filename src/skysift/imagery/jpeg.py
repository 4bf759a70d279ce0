"""JPEG decoding by libjpeg-turbo, which is four times as fast as the libjpeg in rasterio's wheels."""

from functools import partial

import numpy as np
import simplejpeg

from skysift.imagery.decoder import damaged

_HARMLESS = ("extraneous bytes", "unknown JFIF revision", "Invalid SOS parameters", "Unknown Adobe", "ICC")


def is_harmless(warning: str) -> bool:
    """Whether the pixels are whole in spite of this warning from libjpeg."""
    return any(words in warning for words in _HARMLESS)


def decode_jpeg(data: bytes, label: str, size: tuple[int, int] = (0, 0)) -> np.ndarray:
    """(H, W, 3) RGB. Missing or corrupt data is an error, where libjpeg itself would paint grey.

    `size` is a width and height to decode it at: whole eighths of its own, rounded up.
    """
    decode = partial(simplejpeg.decode_jpeg, data, min_width=size[0], min_height=size[1])
    try:
        try:
            return decode()
        except ValueError as error:
            if not is_harmless(str(error)):
                raise
            return decode(strict=False)
    except ValueError as error:
        raise damaged(label, error) from error


def colour_space(data: bytes) -> str | None:
    """YCbCr, RGB, Gray, CMYK or YCCK; None for a stream that `decode_jpeg` does not take."""
    try:
        return simplejpeg.decode_jpeg_header(data, strict=False)[2]
    except ValueError, KeyError:
        return None
