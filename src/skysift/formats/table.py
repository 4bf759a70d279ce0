"""Detections as CSV: pixel corners for any image, and places and sizes for a georeferenced one."""

import re
from collections.abc import Sequence
from pathlib import Path

from skysift.detections import Detections
from skysift.files import atomic
from skysift.formats import features
from skysift.imagery import georef

_PIXELS = dict.fromkeys(features.TEXTS, "%s") | {"score": f"%.{features.NUMBERS['score']}f"}
_PIXELS |= {f"{axis}{corner}": "%.2f" for corner in "1234" for axis in "xy"}
_PLACE = dict.fromkeys(("lon", "lat"), features.DEGREES)
_SIZE = {name: f"%.{decimals}f" for name, decimals in features.NUMBERS.items() if name != "score"}


def write_csv(found: Sequence[Detections], path: Path) -> None:
    """Write a header and one row per box. Cells that a scene cannot fill are left empty."""
    on_map = any(features.georeferenced(each.scene) for each in found)
    header = _PIXELS | _PLACE | _SIZE if on_map else _PIXELS
    with atomic(path) as scratch, features.open_text(scratch) as file:
        file.write(",".join(header) + "\n")
        for chunk in features.chunks(found):
            values = [*features.texts(chunk, _cell), chunk.scores, *chunk.corners.reshape(-1, 8).T]
            columns = dict(zip(_PIXELS, values, strict=True))
            if georef.on_earth(chunk.scene):
                columns |= zip(_PLACE, georef.to_lonlat(chunk.scene, chunk.boxes[:, :2]).T, strict=True)
            if features.georeferenced(chunk.scene):
                columns |= zip(_SIZE, features.numbers(chunk)[1:], strict=True)
            template = ",".join(header[name] if name in columns else "" for name in header) + "\n"
            file.writelines(features.lines(template, list(columns.values())))


def _cell(text: str) -> str:
    """`text` behind an apostrophe if a spreadsheet would run it, and in quotes if one could split it."""
    if re.match(r"\s*[=+\-@]|[\t\r]", text):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text
