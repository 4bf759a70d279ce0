"""Simulated reviews of the dense and sparse scenes: how often the estimate's interval holds the true count.

The reviewer answers each cell from the labels, difficult objects included. Each scene is scanned once.
"""

import numpy as np

import skysift
from benchmarks.arguments import header, parser_for, row
from benchmarks.scenes import build
from skysift.datasets.loading import read_dataset
from skysift.detections import Detections
from skysift.imagery import open_raster
from skysift.objects.estimating import Population, estimate
from skysift.review.suggesting import with_weak_boxes
from skysift.scan.pipeline import Scanner

SIZES = (20, 50, 100)
CLASSES = ("all", "small-vehicle", "ship", "plane")


def true_counts(population: Population, centres: np.ndarray) -> dict[tuple[int, int], int]:
    """By each cell's top left corner."""
    xs, ys = (np.unique(population.bounds[:, k::2]) for k in (0, 1))
    counts = np.histogram2d(*centres.clip(0, (xs[-1], ys[-1])).T, (xs, ys))[0].astype(int)
    return {(xs[i], ys[j]): count for (i, j), count in np.ndenumerate(counts)}


def review(
    scene: str, name: str, found: Detections, centres: np.ndarray, min_score: float, reviews: int
) -> None:
    """Print a row for each number of cells corrected."""
    population, total = Population([found], min_score), len(centres)
    truth, results = true_counts(population, centres), []
    for seed in range(reviews):
        sample = population.draw(seed, max(SIZES))
        counts = [truth[cell.x0, cell.y0] for cell in sample.cells]
        estimates = (estimate(sample, counts[:size]) for size in SIZES)
        results.append([(each.total, each.low, each.high) for each in estimates])
    every = np.array(list(truth.values()))
    for size, (totals, lows, highs) in zip(SIZES, np.transpose(results, (1, 2, 0)), strict=True):
        # The mean of n of N cells drawn evenly has the variance (1 / n - 1 / N) times that of the cells.
        error = np.mean((totals - total) ** 2) / len(every) ** 2
        uniform = 1 / (error / every.var(ddof=1) + 1 / len(every))
        held, width = ((lows <= total) & (total <= highs)).mean(), np.median(highs - lows) / 2 / total
        counted = f"{total:,}", f"{sample.detected:,}", f"{totals.mean():,.0f}"
        row(
            scene,
            name,
            *counted,
            f"{size} of {len(every):,}",
            f"{held:.1%}",
            f"{width:.0%}",
            f"{uniform:,.0f}",
        )


def main() -> None:
    parser = parser_for("benchmarks.estimate", __doc__, scenes=True)
    parser.add_argument("--reviews", type=int, default=1000)
    args = parser.parse_args()
    model = skysift.load(args.model, "cpu")
    counts = "True", "Detected", "Mean estimate"
    header("Scene", "Class", *counts, "Cells", "Holds the truth", "Half-width", "Uniform cells, as exact")
    for scene in ("dense", "sparse"):
        [labels] = read_dataset(build(scene, args.data, args.split, args.folder, args.seed).folder).images
        with open_raster(labels.image) as raster:
            found = with_weak_boxes(Scanner(model)).scan(raster)
        for name in CLASSES:
            own, centres = found[(found.names == name) | (name == "all")], labels.corners.mean(1)
            centres = centres[(labels.names == name) | (name == "all")]
            review(scene, name, own, centres, model.manifest.thresholds.min_score, args.reviews)


if __name__ == "__main__":
    main()
