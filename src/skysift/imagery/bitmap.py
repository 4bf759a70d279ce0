"""PNG, JPEG and like files, which are decoded whole, once, and without loading GDAL where possible."""

import copy
import io
import mmap
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from threading import Lock
from typing import Any

import cv2
import numpy as np

from skysift.errors import SkysiftError
from skysift.imagery.decoder import (
    COLOURS,
    Decoder,
    Header,
    check_size,
    cut,
    damaged,
    quiet,
    several_pages,
    truncated,
)
from skysift.imagery.jpeg import colour_space, decode_jpeg
from skysift.imagery.pixels import Rect

MAX_PIXELS = 2 * 10**9
IN_MEMORY = {"JPEG": 64_000_000, "PNG": 25_000_000, "WEBP": 32_000_000, "BMP": 25_000_000}
"""The most pixels that are decoded in one go, such that the decoder's peak stays near 250 MB."""

MAX_WHOLE_PIXELS = 2**28
"""For the formats that can only be decoded in one go."""

DRAFTS, LEAST_DRAFTED = (2, 4), 1024
"""JPEGs whose sides have so many pixels can be decoded at these reductions. An eighth would be little
quicker, and with fewer to choose from, a photo's views more often share one."""

_PLUGINS = {"PNG": "Png", "JPEG": "Jpeg", "WEBP": "WebP", "BMP": "Bmp", "AVIF": "Avif", "GIF": "Gif"}
_ROLES = {"L": ("gray",), "RGB": COLOURS, "RGBA": (*COLOURS, "alpha")}


class BitmapDecoder(Decoder):
    def __init__(self, path: Path, driver: str) -> None:
        self._path, self._lock = path, Lock()
        self._samples: np.ndarray | None = None
        with quiet(), open_bitmap(path, driver) as image:
            width, height = image.size
            check_size(str(path), width, height, MAX_PIXELS)
            if driver not in IN_MEMORY and width * height > MAX_WHOLE_PIXELS:
                raise SkysiftError(
                    f"{path} is over the limit of 268 megapixels in {driver}: convert it to TIFF"
                )
            if getattr(image, "is_animated", False):
                raise several_pages(str(path), image.n_frames)
            grey = image.mode in ("1", "L") and driver != "JPEG"
            self._mode = "RGBA" if image.has_transparency_data else "L" if grey else "RGB"
            self._start = image.fp.tell() if driver == "JPEG" else 0
            deep = driver == "PNG" and any(";16" in str(tile[3]) for tile in image.tile)
            self.needs_gdal = deep or width * height > IN_MEMORY.get(driver, MAX_WHOLE_PIXELS)
            """Pillow drops the low byte of 16-bit colour, and cannot decode a few rows at a time."""
            self._bmp_end = _bmp_end(image) if driver == "BMP" else 0
            header = Header(str(path), driver, width, height, np.dtype(np.uint8), _ROLES[self._mode])
            untagged = not {"exif", "xmp"} & image.info.keys()
            self.header = replace(header, orientation=orientation_of(image), untagged=untagged)

    def verify(self) -> None:
        with self._path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            match self.header.format:
                case "JPEG":  # From the first scan on, since a thumbnail has an end marker of its own.
                    whole = data.rfind(b"\xff\xd9", self._start) >= 0
                case "PNG":
                    whole = data.rfind(b"\x00\x00\x00\x00IEND") >= 0
                case "WEBP":
                    whole = int.from_bytes(data[4:8], "little") + 8 <= len(data)
                case _:  # The decoders of AVIF and GIF notice for themselves.
                    whole = self._bmp_end <= len(data)
        if not whole:
            raise truncated(self.header.label)

    def decode(self, window: Rect, bands: Sequence[int]) -> np.ndarray:
        with self._lock:
            if self._samples is None:
                self._samples = self._load()
            return cut(self._samples, window, bands)

    def drafts(self) -> Sequence[Decoder]:
        header = self.header
        if header.format != "JPEG" or min(header.width, header.height) < LEAST_DRAFTED:
            return ()
        if colour_space(self._path.read_bytes()) != "YCbCr":  # Others may be lossless, or left to Pillow.
            return ()
        # Mirroring would move a last, partly filled row or column to the origin.
        fitting = (k for k in DRAFTS if header.orientation == 1 or header.width % k == header.height % k == 0)
        return [self._reduced(shrink) for shrink in fitting]

    def close(self) -> None:
        self._samples = None

    def _reduced(self, shrink: int) -> Decoder:
        draft, header = copy.copy(self), self.header
        draft._samples, draft._lock = None, Lock()
        draft.header = replace(header, width=-(-header.width // shrink), height=-(-header.height // shrink))
        return draft

    def _load(self) -> np.ndarray:
        if self.header.format == "JPEG":
            data = self._path.read_bytes()
            if colour_space(data) in ("YCbCr", "RGB", "Gray"):
                return decode_jpeg(data, self.header.label, (self.header.width, self.header.height))
        if self.header.format == "WEBP":  # OpenCV takes half of Pillow's time.
            bgr = cv2.imdecode(np.fromfile(self._path, np.uint8), cv2.IMREAD_UNCHANGED)
            if bgr is None:
                raise damaged(self.header.label, "its WebP data cannot be decoded")
            code = cv2.COLOR_BGRA2RGBA if self._mode == "RGBA" else cv2.COLOR_BGRA2RGB
            return cv2.cvtColor(bgr, code, dst=bgr)  # In place, which spares a large picture's page faults.
        with open_bitmap(self._path, self.header.format) as image:
            return np.atleast_3d(np.asarray(image if image.mode == self._mode else image.convert(self._mode)))


@contextmanager
def open_bitmap(path: Path, driver: str) -> Iterator[Any]:
    """Open through the format's own class, since `Image.open` applies a global limit of 179 megapixels."""
    from PIL.Image import DecompressionBombError

    name = _PLUGINS[driver]
    plugin = getattr(import_module(f"PIL.{name}ImagePlugin"), f"{name}ImageFile")
    try:
        try:
            image = plugin(path)
        except DecompressionBombError:
            if driver != "JPEG":
                raise
            head, size = _jpeg_head(path)
            image = plugin(head)
            image._size = size
        with image:
            yield image
    except DecompressionBombError as error:
        raise SkysiftError(f"{path} is too large to decode as {driver}: convert it to TIFF") from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error) as error:
        raise damaged(str(path), error) from error


def _jpeg_head(path: Path) -> tuple[io.BytesIO, tuple[int, int]]:
    """A JPEG's segments up to its pixels, claiming to be of one pixel; and its true size.

    Pillow's JPEG class applies the limit itself, and lifting it would lift it for the host program too.
    """
    size, marker = (0, 0), 0
    with path.open("rb") as file:
        head = bytearray(file.read(2))
        while marker != 0xDA:
            while (marker := struct.unpack("B", file.read(1))[0]) == 0xFF:
                pass
            length = file.read(2)
            body = file.read(max(int.from_bytes(length) - 2, 0))
            if 0xC0 <= marker <= 0xCF and marker not in (0xC4, 0xC8, 0xCC):  # The start of the frame.
                height, width = struct.unpack_from(">HH", body, 1)
                size, body = (width, height), body[:1] + b"\0\1\0\1" + body[5:]
            head += bytes([0xFF, marker]) + length + body
    return io.BytesIO(head), size


def orientation_of(image: Any) -> int:
    from PIL import ExifTags, Image

    exif = Image.Exif()
    try:  # `getexif` would decode a whole PNG in search of the tag.
        exif.load(image.info.get("exif", b""))
        orientation = int(exif.get(ExifTags.Base.Orientation, 1))
    except Exception:  # Viewers show a picture with unreadable EXIF data as it is stored.
        return 1
    return orientation if orientation in range(1, 9) else 1


def _bmp_end(image: Any) -> int:
    codec, _, offset, arguments = image.tile[0]
    return offset + (arguments[1] * image.height if codec == "raw" else 0)
