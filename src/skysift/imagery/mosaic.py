"""A VRT that only lays JPEG-tiled TIFFs side by side, decoded as fast as one such file is."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from skysift.imagery.decoder import cut
from skysift.imagery.pixels import Rect
from skysift.imagery.references import source_path
from skysift.imagery.tiff import JpegBlocks

_PLAIN_BAND = {"SimpleSource", "ColorInterp", "Description", "Metadata", "Histograms", "NoDataValue"}
_PLAIN_SOURCE = {"SourceFilename", "SourceBand", "SourceProperties", "SrcRect", "DstRect"}
_RECTANGLE = ("xOff", "yOff", "xSize", "ySize")

_Part = tuple[JpegBlocks, tuple[int, int], Rect]
"""A file, where its corner lies in the mosaic, and the mosaic's pixels that it gives."""


class Mosaic:
    def __init__(self, parts: Sequence[_Part], background: int) -> None:
        """Later parts lie over earlier ones."""
        self._parts, self._background = parts, background
        self._bounds = np.array([bounds for _, _, bounds in parts])

    def decode(self, window: Rect, bands: Sequence[int]) -> np.ndarray | None:
        x0, y0, x1, y1 = window
        shared = np.c_[
            np.maximum(self._bounds[:, :2], window[:2]), np.minimum(self._bounds[:, 2:], window[2:])
        ]
        samples = None
        for k in np.flatnonzero((shared[:, :2] < shared[:, 2:]).all(1)).tolist():
            (blocks, (x, y), _), (left, top, right, bottom) = self._parts[k], shared[k].tolist()
            piece = blocks.decode((left - x, top - y, right - x, bottom - y), range(3))
            if (left, top, right, bottom) == window:
                samples = piece
                continue
            if samples is None:
                samples = np.full((y1 - y0, x1 - x0, 3), self._background, np.uint8)
            samples[top - y0 : bottom - y0, left - x0 : right - x0] = piece
        return None if samples is None else cut(samples, (0, 0, x1 - x0, y1 - y0), bands)


def plain_mosaic(dataset: Any, path: Path, files: Mapping[Path, JpegBlocks | None]) -> Mosaic | None:
    """None if the VRT at `path` does anything more than copy whole pixels from `files`, band for band."""
    if dataset.dtypes != ("uint8",) * 3 or len(set(dataset.nodatavals)) > 1 or not any(files.values()):
        return None
    # GDAL's own account of the file has one spelling for everything.
    root = ElementTree.fromstring(dataset.tags(ns="xml:VRT")["xml:VRT"])
    layouts = []
    for band in root.findall("VRTRasterBand"):
        if "subClass" in root.attrib | band.attrib or {child.tag for child in band} - _PLAIN_BAND:
            return None
        layouts.append([_part(source, band.get("band"), path, files) for source in band.iter("SimpleSource")])
    parts = [part for part in layouts[0] if part]
    plain = parts and layouts == [parts] * 3 and (dataset.nodata or 0) in range(256)
    return Mosaic(parts, int(dataset.nodata or 0)) if plain else None


def _part(
    source: ElementTree.Element, band: str | None, path: Path, files: Mapping[Path, JpegBlocks | None]
) -> _Part | None:
    fields = {child.tag: child for child in source}
    if set(fields) | {"SourceProperties"} != _PLAIN_SOURCE or fields["SourceBand"].text != band:
        return None
    name = fields["SourceFilename"]
    blocks = files.get(source_path(path, name.text or "", name.get("relativeToVRT") == "1"))
    taken, placed = (
        np.array([fields[tag].get(key) for key in _RECTANGLE], float) for tag in ("SrcRect", "DstRect")
    )
    if (
        not blocks
        or not blocks.complete
        or (taken[2:] != placed[2:]).any()
        or (np.r_[taken, placed] % 1).any()
    ):
        return None
    x, y = (placed[:2] - taken[:2]).astype(int).tolist()
    left, top, right, bottom = np.r_[taken[:2], taken[:2] + taken[2:]].astype(int).tolist()
    bounds = max(left, 0) + x, max(top, 0) + y, min(right, blocks.width) + x, min(bottom, blocks.height) + y
    return blocks, (x, y), bounds
