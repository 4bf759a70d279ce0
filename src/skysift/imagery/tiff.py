"""The blocks of a TIFF file, reached without GDAL's decoder."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from skysift.errors import SkysiftError
from skysift.imagery.decoder import cut, damaged
from skysift.imagery.jpeg import colour_space, decode_jpeg
from skysift.imagery.pixels import Rect, pieces


def block_table(dataset: Any, band: int = 1) -> np.ndarray:
    """(rows, columns, 2) offset and size in bytes of each block; 0 for a block that a sparse file omits."""
    height, width = dataset.block_shapes[0]
    rows, columns = -(-dataset.height // height), -(-dataset.width // width)
    items = (f"BLOCK_{k}_{x}_{y}" for y in range(rows) for x in range(columns) for k in ("OFFSET", "SIZE"))
    values = (int(dataset.get_tag_item(item, "TIFF", bidx=band) or 0) for item in items)
    return np.fromiter(values, np.uint64).reshape(rows, columns, 2)


class JpegBlocks:
    """The colour blocks of a JPEG-compressed TIFF, each of which is a JPEG stream less the shared tables."""

    def __init__(self, path: Path, dataset: Any, table: np.ndarray) -> None:
        self._path, self._label, self._table = path.absolute(), str(path), table
        self.width, self.height = dataset.width, dataset.height
        self._height, self._width = dataset.block_shapes[0]
        self._tables = bytes.fromhex(dataset.get_tag_item("JPEGTABLES", "TIFF", bidx=1) or "ffd8ffd9")[:-2]
        stored = dataset.tags(ns="IMAGE_STRUCTURE").get("SOURCE_COLOR_SPACE", "RGB")
        first = table[table[..., 1] > 0][:1]
        with self._open() as file:
            self.usable = len(first) == 1 and colour_space(self._stream(file, *first[0].tolist())) == stored
        """TIFF lets a stream leave its colour space unsaid, and libjpeg would then guess wrongly."""
        self.complete = bool(table.all())
        """Whether the file omits no block."""

    @staticmethod
    def suits(dataset: Any) -> bool:
        structure = dataset.tags(ns="IMAGE_STRUCTURE")
        return (
            dataset.dtypes == ("uint8",) * 3
            and structure.get("COMPRESSION") in ("JPEG", "YCbCr JPEG")
            and structure.get("INTERLEAVE") == "PIXEL"
        )

    def decode(self, window: Rect, bands: Sequence[int]) -> np.ndarray | None:
        """None if the window has a block that the file omits."""
        x0, y0, x1, y1 = window
        blocks = list(
            pieces(x0 - x0 % self._width, y0 - y0 % self._height, x1, y1, self._width, self._height)
        )
        samples = np.empty((y1 - y0, x1 - x0, 3), np.uint8)
        with self._open() as file:
            for x, y, right, bottom in blocks:
                offset, size = self._table[y // self._height, x // self._width].tolist()
                if not size:
                    return None
                block = decode_jpeg(self._stream(file, offset, size), self._label)[: bottom - y, : right - x]
                if block.shape[:2] != (bottom - y, right - x):
                    raise damaged(self._label, f"the block at column {x}, row {y} is too small")
                block = block[max(y0 - y, 0) :, max(x0 - x, 0) :]
                if len(blocks) == 1:
                    samples = block
                else:
                    samples[max(y - y0, 0) : bottom - y0, max(x - x0, 0) : right - x0] = block
        return cut(samples, (0, 0, x1 - x0, y1 - y0), bands)

    def _open(self) -> BinaryIO:
        """Each read opens the file for itself, so threads share nothing and a mosaic may have any number."""
        try:
            return self._path.open("rb", buffering=0)
        except OSError as error:
            raise SkysiftError(f"cannot read {self._label}: {error.strerror}") from error

    def _stream(self, file: BinaryIO, offset: int, size: int) -> bytes:
        file.seek(offset + 2)
        return self._tables + file.read(size - 2)
