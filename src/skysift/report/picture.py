"""The annotated picture: a reduced scene with its boxes, close-ups and a legend."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import shapely

from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.files import atomic, one_for_each
from skysift.geo.area import Area
from skysift.geo.scene import Scene
from skysift.geometry import hulls
from skysift.imagery.marks import is_marked, marked_picture
from skysift.imagery.pixels import Rect, pieces
from skysift.imagery.raster import Raster
from skysift.report.drawing import INK, PAPER, Colour, Pen, class_counts, outline, pen_for
from skysift.runtime.engine import cores
from skysift.scan.workers import in_order
from skysift.stream.parts import Add, Result, Run

ENDINGS = (".png", ".jpg", ".jpeg")
MAX_SIDE = 4096
"""The longest side of the reduced scene."""
PREVIEW_SIDE = 1024

_BLOCK = (2048, 1024)
"""About how many columns and rows are read at once."""
_READERS = 8
_MIN_WIDTH = 480
"""Room for the legend under a narrow scene."""
_CHIPS_FROM = 3
"""The reduction from which close-ups are added."""
_CHIPS = 6
_HATCH, _VEIL, _AREA = (170, 160, 220), (60, 66, 75), (255, 224, 102)


def check(path: Path, scenes: Sequence[Scene]) -> None:
    if any(scene.frame is not None for scene in scenes):
        raise SkysiftError(f"{path} would be one picture: for a video, write .mp4 or .html")


def is_ours(path: Path) -> bool:
    return is_marked(path)


def targets(path: Path, scenes: Sequence[Scene]) -> list[Path]:
    return one_for_each(path, [scene.name for scene in scenes])


@contextmanager
def open_sink(path: Path, run: Run) -> Iterator[Add]:
    """Writes each image's picture, with every sighting, as its result comes."""
    files = dict(zip((scene.name for scene in run.scenes), targets(path, run.scenes), strict=True))

    def add(result: Result) -> None:
        scene = result.found.scene
        with result.picture.open() as raster:
            draw(result.found, raster, files[scene.name], area=run.aoi.on(scene) if run.aoi else None)

    yield add


def preview(detections: Detections, raster: Raster) -> bytes:
    """The picture as a PNG that suits a notebook."""
    return _encode(_compose(detections, overview(raster, PREVIEW_SIDE), raster), ".png")


def overview(raster: Raster, side: int | None = None) -> np.ndarray:
    """(H, W, 3) RGB of the whole scene, at most `side` or `MAX_SIDE` a side, read a few blocks at a time."""
    shrink = math.ceil(max(raster.width, raster.height) / (side or MAX_SIDE))
    across, down = (shrink * math.ceil(side / shrink) for side in _BLOCK)
    reduced = np.empty((math.ceil(raster.height / shrink), math.ceil(raster.width / shrink), 3), np.uint8)

    def read(block: Rect) -> None:
        rgb = raster.read(*block, shrink).rgb
        reduced[block[1] // shrink :, block[0] // shrink :][: rgb.shape[0], : rgb.shape[1]] = rgb

    list(in_order(read, pieces(0, 0, raster.width, raster.height, across, down), min(cores(), _READERS)))
    return reduced


def draw(
    detections: Detections,
    source: Raster | np.ndarray,
    path: Path | str,
    raster: Raster | None = None,
    area: Area | None = None,
) -> None:
    """Write the picture as PNG or JPEG.

    `source` is the scene's raster, or an RGB array of the whole scene at any scale. Close-ups need pixels at
    full resolution, so with an array they are drawn only if `raster` is given too.
    """
    path = Path(path)
    if path.suffix.lower() not in ENDINGS:
        raise SkysiftError(f"cannot tell the format of {path} from its ending: use {', '.join(ENDINGS)}")
    if not isinstance(source, np.ndarray):
        raster = source
        source = overview(raster)
    encoded = _encode(_compose(detections, source, raster, area), path.suffix.lower())
    with atomic(path) as scratch:
        scratch.write_bytes(encoded)


def _encode(rgb: np.ndarray, ending: str) -> bytes:
    return marked_picture(cv2.imencode(ending, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes())


def _compose(
    detections: Detections, source: np.ndarray, raster: Raster | None, area: Area | None = None
) -> np.ndarray:
    fit = min(1, MAX_SIDE / max(source.shape[:2]))
    size = np.ceil(np.array(source.shape[1::-1]) * fit - 1e-6).astype(int)
    scene = cv2.resize(source, size.tolist(), interpolation=cv2.INTER_AREA)
    scale = size / [detections.scene.width, detections.scene.height]
    width = max(int(size[0]), _MIN_WIDTH, int(size[1]) // 4)
    pen = pen_for(width, int(size[1]))

    entries = class_counts(detections) or [(PAPER, "nothing found")]
    inside = np.ones(scene.shape[:2], bool) if area is None else _inside(scene, area, scale)
    if detections.report and _hatch(scene, inside, detections.report.windows * np.tile(scale, 2), pen):
        entries.append(
            (_HATCH, f"hatched: ground that was skipped ({detections.report.scanned:.1%} scanned)")
        )
    if not inside.all():
        _veil(scene, inside, pen)
        entries.append((_VEIL, "grey: outside the area of interest"))
    outline(scene, detections, pen, scale=scale)
    panels = [scene]
    if raster is not None and len(detections) and scale.min() <= 1 / _CHIPS_FROM:
        panels.append(_close_ups(scene, detections, raster, width, pen))
    panels.append(_legend(entries, width, pen))
    padded = [
        cv2.copyMakeBorder(p, 0, 0, 0, width - p.shape[1], cv2.BORDER_CONSTANT, value=PAPER) for p in panels
    ]
    return np.concatenate(padded)


def _hatch(canvas: np.ndarray, inside: np.ndarray, windows: np.ndarray, pen: Pen) -> bool:
    """Mark what is `inside` but not in the (W, 4) `windows`, and say whether anything is.

    It is darkened and given light stripes, so that it shows on snow and on water alike.
    """
    skipped = inside.copy()
    outward = np.concatenate([np.floor(windows[:, :2]), np.ceil(windows[:, 2:])], 1)
    for x0, y0, x1, y1 in outward.clip(0).astype(int).tolist():
        skipped[y0:y1, x0:x1] = False
    if not skipped.any():
        return False
    marked, (height, width) = cv2.convertScaleAbs(canvas, alpha=0.5), skipped.shape
    for x in range(0, width + height, 24 * pen.line):
        cv2.line(marked, (x, 0), (x - height, height), _HATCH, max(pen.line // 3, 1))
    cv2.copyTo(marked, skipped.view(np.uint8), canvas)
    return True


def _inside(canvas: np.ndarray, area: Area, scale: np.ndarray) -> np.ndarray:
    """Which pixels of the reduced scene the area holds."""
    inside, (height, width) = np.zeros(canvas.shape[:2], np.uint8), canvas.shape[:2]
    polygons = shapely.transform(np.array(area.polygons, object), lambda points: points * scale - 0.5)
    for part in shapely.get_parts(shapely.clip_by_rect(polygons, -2, -2, width + 2, height + 2)):
        rings = [shapely.get_coordinates(ring).round().astype(np.int32) for ring in shapely.get_rings(part)]
        cv2.fillPoly(inside, rings, 1)
    return inside.view(bool)


def _veil(canvas: np.ndarray, inside: np.ndarray, pen: Pen) -> None:
    """Grey what is not `inside`, and draw the edge."""
    veiled = cv2.addWeighted(canvas, 0.3, np.full_like(canvas, _VEIL), 0.7, 0)
    cv2.copyTo(veiled, (~inside).view(np.uint8), canvas)
    kernel = np.ones((2 * pen.line + 1,) * 2, np.uint8)
    canvas[cv2.morphologyEx(inside.view(np.uint8), cv2.MORPH_GRADIENT, kernel).view(bool)] = _AREA


def _close_ups(scene: np.ndarray, detections: Detections, raster: Raster, width: int, pen: Pen) -> np.ndarray:
    """A strip of numbered close-ups, whose places are marked on the reduced `scene`."""
    count, gap = min(_CHIPS, max(2, width // 300)), pen.text // 2
    side = (width - gap) // count - gap
    strip = np.full((side + gap, width, 3), PAPER, np.uint8)
    extent = np.array([detections.scene.width, detections.scene.height])
    to_raster, to_scene = np.array([raster.width, raster.height]) / extent, scene.shape[1::-1] / extent
    bounds = hulls(detections.boxes)
    for number, window in enumerate(_spots(detections, count, side / 3)):
        pixels = np.round(window * to_raster).astype(int)
        low, high = pixels / to_raster
        span = pixels[1] - pixels[0]
        left, top, right, bottom = pixels.ravel().tolist()
        rgb = raster.read(left, top, right, bottom, shrink=max(1, int(span.max()) // side)).rgb
        size = np.maximum(span * side // span.max(), 1)
        chip = cv2.resize(rgb, size.tolist(), interpolation=cv2.INTER_CUBIC)
        seen = ((bounds[:, 2:] > low) & (bounds[:, :2] < high)).all(1)
        outline(chip, detections[seen], pen, low, size / (high - low))
        pen.tag(chip, str(number + 1), 0, 0)
        strip[gap:, gap + number * (side + gap) :][: size[1], : size[0]] = chip
        (x0, y0), (x1, y1) = (window * to_scene + [[-3 * pen.line], [3 * pen.line]]).astype(int).tolist()
        cv2.rectangle(scene, (x0, y0), (x1, y1), INK, pen.line)
        x = x1 if x1 + 2 * pen.text < scene.shape[1] else x0 - 2 * pen.text
        pen.tag(scene, str(number + 1), x, max(0, min(y0, scene.shape[0] - 2 * pen.text)))
    return strip


def _spots(detections: Detections, count: int, least: float) -> list[np.ndarray]:
    """(2, 2) corners of up to `count` windows: around the best box not yet shown, of each class in turn."""
    extent = np.array([detections.scene.width, detections.scene.height])
    centres, sizes = detections.boxes[:, :2], detections.boxes[:, 2:4].max(1)
    turns = np.zeros(len(detections.classes))
    waiting = np.ones(len(detections), bool)
    windows: list[np.ndarray] = []
    while len(windows) < count and waiting.any():
        best = np.argmax(np.where(waiting, detections.scores - turns[detections.labels], -np.inf))
        span = np.minimum(max(least, 1.5 * sizes[best]), extent)
        low = np.clip(centres[best] - span / 2, 0, extent - span)
        windows.append(np.stack([low, low + span]))
        turns[detections.labels[best]] += 1
        waiting &= (abs(centres - centres[best]) > span).any(1)
    return windows


def _legend(entries: list[tuple[Colour, str]], width: int, pen: Pen) -> np.ndarray:
    """Swatches with their words, flowing over as many lines as they need."""
    places, x, y = [], pen.text, pen.text
    for _, words in entries:
        length = 2 * pen.text + pen.measure(words)
        if x > pen.text and x + length > width:
            x, y = pen.text, y + 2 * pen.text
        places.append((x, y))
        x += length + 2 * pen.text
    legend = np.full((y + 2 * pen.text, width, 3), PAPER, np.uint8)
    for (ink, words), (x, y) in zip(entries, places, strict=True):
        cv2.rectangle(legend, (x, y), (x + pen.text, y + pen.text), ink, -1)
        pen.write(legend, words, x + pen.text * 3 // 2, y + pen.text)
    return legend
