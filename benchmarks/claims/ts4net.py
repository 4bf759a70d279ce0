"""TS4Net's table of assigners on hrsc2016: train each row, score it, and count its positive samples."""

from pathlib import Path

import numpy as np
import torch

import skysift
from benchmarks.arguments import header, row
from benchmarks.claims.runs import RECIPES, parser_with_runs, trained
from benchmarks.intervals import mean_ap
from benchmarks.measure import detect_all
from skysift.datasets.loading import read_dataset
from skysift.evaluation.scoring import score
from skysift.runtime.bundle import DEFAULT_MODEL, read_manifest
from skysift.runtime.torch_engine import load_network
from skysift.scan.pipeline import SCORING_FLOOR
from skysift.training.config import build_config
from skysift.training.data.corpus import load_corpus, scratch_spool
from skysift.training.data.sampling import Sampler
from skysift.training.ranks import ALONE
from skysift.training.run import intake, sampler

ROWS = {
    "atss-maxiou": ("ATSS, then Max-IoU", 89.44),
    "atss-maxiou-seed-1": ("The same, with another seed", ""),
    "atss-atss": ("ATSS twice", 88.12),
    "maxiou-maxiou": ("Max-IoU twice", 87.37),
    "maxiou-atss": ("Max-IoU, then ATSS", 86.18),
    "retinanet": ("RetinaNet: one stage, 27 anchors", 83.32),
    "one-anchor": ("One stage, one anchor", 82.03),
    "light": ("ATSS, then Max-IoU, with the light preset's head", ""),
    "longer": ("All of `dota-light`, fine-tuned for longer", ""),
}
COUNTED = 40
"""Training batches."""


def main() -> None:
    parser = parser_with_runs("benchmarks.claims.ts4net", __doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", default=list(ROWS), help=f"of {', '.join(ROWS)}")
    args = parser.parse_args()
    data = args.data / "hrsc2016"
    folders = [trained(f"ts4net/{name}", data, args.runs, DEFAULT_MODEL) for name in args.rows]
    val, config, first = read_dataset(data, "val"), build_config(RECIPES / "ts4net.toml", {}), None
    header("Head", "Paper", "AP50", "Against the first row", "AP75", "Positives per ship, by stage")
    with scratch_spool(args.runs) as spool:
        batches = sampler(load_corpus([data], spool, intake=intake(config)), config, ALONE)
        for name, folder in zip(args.rows, folders, strict=True):
            found = detect_all(val, skysift.load(folder, "cpu-float"), "off", SCORING_FLOOR)
            ap, strict = mean_ap(val, found), 100 * score(val, found, "coco").ap75["ship"]
            gap, first = f"{ap - first:+}" if first else "", first or ap
            counts = ", ".join(f"{count:.1f}" for count in positives(folder, batches))
            row(*ROWS[name], f"{ap}", gap, f"{strict:.1f}", counts)


@torch.no_grad()
def positives(folder: Path, batches: Sampler) -> np.ndarray:
    """Per stage, the mean number of anchors that learn from one object, once training has ended."""
    network, counts = load_network(folder, read_manifest(folder)), []
    for images, targets in map(batches.__getitem__, range(COUNTED)):
        stages = network.head.stages(network.neck(network.backbone(images)[1:]), targets)
        counts.append([len(targets.boxes), *(int((stage.matched >= 0).sum()) for stage in stages)])
    objects, *anchors = np.sum(counts, 0)
    return np.array(anchors) / objects


if __name__ == "__main__":
    main()
