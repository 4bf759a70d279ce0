"""How many objects on clear ground survive the 16-bit stretch when the scene also holds snow or cloud.

The ground is four DOTA tiles, turned into an 11-bit sensor's counts. The snow, cloud and patches are drawn.
Only the ground is shown to the detector, so that the stretch is all that differs.
"""

from collections.abc import Callable

import cv2
import numpy as np

import skysift
from benchmarks.arguments import header, parser_for, row
from skysift.datasets.labels import LabelledImage
from skysift.datasets.loading import read_dataset
from skysift.detections import Detections, Scene
from skysift.evaluation.gating import found
from skysift.imagery import open_raster
from skysift.runtime.model import Model

TILE = 512
Hazard = Callable[[np.ndarray, np.random.Generator], np.ndarray]


def main() -> None:
    parser = parser_for("benchmarks.glare", __doc__, scenes=True)
    parser.add_argument("--scenes", type=int, default=8)
    args = parser.parse_args()
    model, rng = skysift.load(args.model, "cpu"), np.random.default_rng(args.seed)
    tiles = [
        tile for tile in read_dataset(args.data / "dota-tiles", args.split).images if len(tile.names) > 9
    ]
    groups = rng.choice(len(tiles), (args.scenes, 4), replace=False)
    totals = dict.fromkeys(HAZARDS, 0)
    for group in ([tiles[k] for k in group] for group in groups):
        a, b, c, d = (cv2.imread(tile.image, cv2.IMREAD_COLOR_RGB) for tile in group)
        ground = counts(np.vstack([np.hstack([a, b]), np.hstack([c, d])]), rng)
        for name, hazard in HAZARDS.items():
            totals[name] += objects_found(model, hazard(ground, rng), group)
    header("The scene also holds", "Labelled objects found", "Share")
    for name, total in totals.items():
        row(name, total, f"{total / totals['nothing']:.1%}")


def objects_found(model: Model, scene: np.ndarray, tiles: list[LabelledImage]) -> int:
    least, total = model.manifest.thresholds.min_score, 0
    with open_raster(scene.clip(0, 65535).astype(np.uint16)) as raster:
        for k, tile in enumerate(tiles):
            x, y = TILE * (k % 2), TILE * (k // 2)
            [verdict] = model.detect([raster.read(x, y, x + TILE, y + TILE).rgb], least)
            own = model.settled(verdict.found, least)
            boxes = Detections(own.boxes, own.scores, own.labels, model.classes, Scene(tile.name, TILE, TILE))
            total += int(found(tile, boxes).sum())
    return total


def counts(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 150 + 7 * rgb.astype(np.float32) + 3 * rng.standard_normal(rgb.shape, np.float32)


def billows(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """(H, W, 1) of fractal noise with a standard deviation of 1."""
    height, width = shape[:2]
    octaves = (
        cv2.resize(
            rng.standard_normal((height // side + 2, width // side + 2), np.float32) * side,
            (width, height),
            interpolation=cv2.INTER_CUBIC,
        )
        for side in (4, 8, 16, 32, 64, 128, 256)
    )
    total = np.sum(list(octaves), 0)
    return (total / total.std())[..., None]


def beside(share: float, draw: Hazard) -> Hazard:
    """Adds ground on the right, which `draw` covers, until that is `share` of the scene."""

    def add(ground: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        width = round(ground.shape[1] * share / (1 - share))
        under = np.pad(ground, ((0, 0), (0, width), (0, 0)), "symmetric")[:, -width:]
        return np.hstack([ground, draw(under, rng)])

    return add


def snow(under: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 20000 + 600 * billows(under.shape, rng) + 400 * rng.standard_normal(under.shape, np.float32)


def rough_snow(under: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With as much detail as ground has."""
    drifts = cv2.GaussianBlur(rng.standard_normal(under.shape[:2], np.float32), (0, 0), 2)
    return snow(under, rng) + 2000 * (drifts / drifts.std())[..., None]


def cloud(under: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Thickens from nothing at its left edge."""
    cover = np.clip(np.arange(under.shape[1])[:, None] / 200, 0, 1) * np.clip(
        1 + billows(under.shape, rng) / 2, 0, 1
    )
    return under * (1 - cover) + cover * (12000 + 1500 * billows(under.shape, rng))


def patch(under: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    under[200:360, :160] = 65535
    return under


def sea(under: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return 250 + 8 * billows(under.shape, rng) + 6 * rng.standard_normal(under.shape, np.float32)


def sea_and_snow(under: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(np.arange(len(under))[:, None, None] < len(under) / 2, sea(under, rng), snow(under, rng))


HAZARDS: dict[str, Hazard] = {
    "nothing": lambda ground, _: ground,
    "60% snow": beside(0.6, snow),
    "90% snow": beside(0.9, snow),
    "60% cloud": beside(0.6, cloud),
    "a saturated patch of 160 px": beside(0.2, patch),
    "60% rough snow": beside(0.6, rough_snow),
    "60% dim snow": beside(0.6, lambda under, rng: snow(under, rng) / 6),
    "80% sea": beside(0.8, sea),
    "35% sea and 35% snow": beside(0.7, sea_and_snow),
    "60% ground 6 times as bright": beside(0.6, lambda under, _: 6 * under),
}


if __name__ == "__main__":
    main()
