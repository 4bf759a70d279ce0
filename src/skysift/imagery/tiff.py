"""The blocks of a TIFF file, reached without GDAL's decoder."""

from collections.abc import Sequence
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from skysift.imagery.jpeg import colour_space, decode_jpeg
from skysift.imagery.layer import Window, pieces
from skysift.imagery.source import cut, damaged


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
        self._label, self._table, self._lock = str(path), table, Lock()
        self._height, self._width = dataset.block_shapes[0]
        self._tables = bytes.fromhex(dataset.get_tag_item("JPEGTABLES", "TIFF", bidx=1) or "ffd8ffd9")[:-2]
        self._file = path.open("rb")
        stored = dataset.tags(ns="IMAGE_STRUCTURE").get("SOURCE_COLOR_SPACE", "RGB")
        first = table[table[..., 1] > 0][:1]
        self.usable = len(first) == 1 and colour_space(self._stream(*first[0].tolist())) == stored
        """TIFF lets a stream leave its colour space unsaid, and libjpeg would then guess wrongly."""

    @staticmethod
    def suits(dataset: Any) -> bool:
        structure = dataset.tags(ns="IMAGE_STRUCTURE")
        return (
            dataset.dtypes == ("uint8",) * 3
            and structure.get("COMPRESSION") in ("JPEG", "YCbCr JPEG")
            and structure.get("INTERLEAVE") == "PIXEL"
        )

    def decode(self, window: Window, bands: Sequence[int]) -> np.ndarray | None:
        """None if the window has a block that the file omits."""
        x0, y0, x1, y1 = window
        left, top = x0 - x0 % self._width, y0 - y0 % self._height
        blocks = list(pieces(left, top, x1, y1, self._width, self._height))
        samples = np.empty((y1 - top, x1 - left, 3), np.uint8) if len(blocks) > 1 else None
        for x, y, right, bottom in blocks:
            offset, size = self._table[y // self._height, x // self._width].tolist()
            if not size:
                return None
            block = decode_jpeg(self._stream(offset, size), self._label)[: bottom - y, : right - x]
            if block.shape[:2] != (bottom - y, right - x):
                raise damaged(self._label, f"the block at column {x}, row {y} is too small")
            if samples is None:
                samples = block
            else:
                samples[y - top : bottom - top, x - left : right - left] = block
        assert samples is not None
        return cut(samples, (x0 - left, y0 - top, x1 - left, y1 - top), bands)

    def close(self) -> None:
        self._file.close()

    def _stream(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset + 2)
            return self._tables + self._file.read(size - 2)
