"""A drawn landscape of fields, with a few sites that hold objects."""

import math
from pathlib import Path

import cv2
import numpy as np

from skysift.datasets.labels import LabelledImage, labelled
from skysift.demo.brush import Brush
from skysift.demo.sites import RADIUS, SITES
from skysift.files import atomic, head
from skysift.geometry import to_corners

GSD = 0.25
_CROPS = np.array(
    [(92, 118, 66), (118, 134, 78), (158, 148, 100), (132, 112, 86), (74, 102, 62), (140, 146, 92)]
)
_DESCRIPTION = "A scene drawn by skysift"
_GRAIN = 512


def draw_scene(width: int, height: int, sites: int, seed: int) -> tuple[np.ndarray, LabelledImage]:
    """An RGB picture and its labels. Sites take their kinds in turn, from the seed's, and never overlap."""
    rng = np.random.default_rng(seed)
    brush = Brush(np.empty((height, width, 3), np.uint8), rng)
    _fields(brush.at(width / 2, height / 2, rng.uniform(0, math.pi)), math.hypot(width, height) / 2)
    across, down = width // (2 * RADIUS), height // (2 * RADIUS)
    for k, lot in enumerate(rng.permutation(across * down)[:sites]):
        x, y = (lot % across + 0.5) * width / across, (lot // across + 0.5) * height / down
        SITES[(seed + k) % len(SITES)](brush.at(x, y, rng.uniform(0, math.tau)))
    _roughen(brush.canvas, rng)
    names, boxes = (
        [name for name, _ in brush.objects],
        np.array([box for _, box in brush.objects]).reshape(-1, 5),
    )
    return brush.canvas, labelled(f"drawn-{seed}", None, to_corners(boxes), names)


def is_drawn(path: Path) -> bool:
    """Whether `write_scene` wrote the file."""
    return _DESCRIPTION.encode() in head(path, 65536)


def write_scene(rgb: np.ndarray, path: Path, gsd: float = GSD) -> None:
    """Save a picture as a tiled JPEG GeoTIFF, placed in the open Atlantic where it fools no one."""
    import rasterio

    height, width = rgb.shape[:2]
    place = {"crs": "EPSG:32626", "transform": rasterio.Affine(gsd, 0, 500_000, 0, -gsd, 5_000_000)}
    layout = {"tiled": True, "compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": 90}
    with (
        atomic(path) as scratch,
        rasterio.open(scratch, "w", "GTiff", width, height, 3, dtype="uint8", **place, **layout) as file,
    ):
        file.update_tags(TIFFTAG_IMAGEDESCRIPTION=_DESCRIPTION)
        for top in range(0, height, 256):
            rows = rgb[top : top + 256]
            file.write(rows.transpose(2, 0, 1), window=((top, top + len(rows)), (0, width)))


def _fields(brush: Brush, reach: float) -> None:
    rng, y = brush.rng, -reach
    while y < reach:
        depth, x = rng.uniform(300, 700), -reach
        while x < reach:
            length, crop = rng.uniform(300, 900), _CROPS[rng.integers(len(_CROPS))] + rng.normal(0, 4, 3)
            field = brush.at(x + length / 2, y + depth / 2)
            field.rectangle(length + 2, depth + 2, crop)
            field.line(
                [(-length / 2, depth / 2), (-length / 2, -depth / 2), (length / 2, -depth / 2)], crop * 0.7, 4
            )
            if rng.random() < 0.3:
                for step in np.arange(-length / 2, length / 2, 22):
                    tree = field.at(*rng.normal((step, -depth / 2), 4))
                    cv2.circle(
                        brush.canvas,
                        (int(tree.x), int(tree.y)),
                        int(rng.uniform(8, 16)),
                        rng.normal((48, 72, 44), 4).tolist(),
                        -1,
                    )
            x += length
        y += depth


def _roughen(canvas: np.ndarray, rng: np.random.Generator) -> None:
    """Soften the edges and add a grain, as a lens and a sensor would."""
    noise = rng.normal(0, 1, (_GRAIN, _GRAIN, 3)).astype(np.float32)
    grain = 128 + 2 * noise + 22 * cv2.GaussianBlur(noise[..., 0], (0, 0), 2.5)[..., None]
    strip = np.tile(grain.astype(np.uint8), (1, -(-canvas.shape[1] // _GRAIN), 1))[:, : canvas.shape[1]]
    for top in range(0, len(canvas), _GRAIN):
        rows = canvas[top : top + _GRAIN]
        rows[:] = cv2.addWeighted(cv2.GaussianBlur(rows, (3, 3), 0.6), 1, strip[: len(rows)], 1, -128)
