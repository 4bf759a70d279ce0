"""What OAN does to accuracy: training with it, gating by it, and its head's ablations."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import skysift
from benchmarks.arguments import header, row
from benchmarks.claims.runs import RECIPES, log, parser_with_runs, trained
from benchmarks.intervals import mean_ap
from benchmarks.measure import detect_all
from benchmarks.scenes import build, cut_of
from skysift.datasets.labels import Dataset
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import Tile, TradeOff, trade_off
from skysift.imagery import open_raster
from skysift.nn.grids import STRIDE
from skysift.nn.network import Network
from skysift.runtime.model import Model, padded
from skysift.runtime.torch_engine import load_network
from skysift.scan.pipeline import SCORING_FLOOR
from skysift.scan.tile_costs import timed_tiles
from skysift.training.config import build_config
from skysift.training.data.corpus import Corpus, load_corpus, scratch_spool
from skysift.training.gates.oan_fitting import fit_oan

PARTS = ("training", "sweep", "heads")
HEADS = {
    "default": ("64 px cells, centre labels, C5", 76.02),
    "one-cell": ("One cell per tile", 71.40),
    "iof": ("IoF labels", 71.90),
    "c4": ("C4", 72.06),
    "c3": ("C3", 66.77),
}
HEAD_STEPS = 1200
SKIPPED = (0.1, 0.2, 0.3, 0.35, 0.4, 0.5, 0.6, 0.75, 0.85)


def main() -> None:
    parser = parser_with_runs("benchmarks.claims.oan", __doc__, scenes=True)
    parser.add_argument("parts", nargs="*", metavar="PART", default=PARTS, help=f"of {', '.join(PARTS)}")
    args = parser.parse_args()
    val, empty = (read_dataset(args.data / name, args.split) for name in ("dota-tiles", "background"))
    both, model = replace(val, images=val.images + empty.images), skysift.load(args.model, "cpu-float")
    if "training" in args.parts:
        folders = [trained(name, args.data / "dota-tiles", args.runs) for name in ("without-oan", "oan")]
        training(*folders, model, val, empty)
    tiles = tiles_of(model, both) if {"sweep", "heads"} & set(args.parts) else []
    if "sweep" in args.parts:
        sweep(model, both, tiles)
        scene = read_dataset(cut_of(build("sparse", args.data, args.split, args.folder, 0), 16384).folder)
        sweep(model, scene, tiles_of(model, scene))
    if "heads" in args.parts:
        with scratch_spool(args.runs) as spool:
            corpus = load_corpus([args.data / "dota-tiles", args.data / "background"], spool, model.classes)
            heads(model, corpus, both, tiles)


def training(without: Path, with_oan: Path, shipped: Model, val: Dataset, empty: Dataset) -> None:
    """False alarms are boxes on the empty images, at the floor that AP counts and at the default score."""
    header("Model", "Gate", "mAP", "Against the row above", "False alarms from 0.05", "At the default score")
    runs = {"Without OAN": (without, ["off"]), "With OAN": (with_oan, ["off", "oan"])}
    last = None
    for name, (folder, gates) in (runs | {"Shipped": (shipped, ["off", "oan"])}).items():
        model = skysift.load(folder, "cpu-float")
        for gate in gates:
            ap = mean_ap(val, detect_all(val, model, gate, SCORING_FLOOR))
            alarms = np.concatenate([each.scores for each in detect_all(empty, model, gate, SCORING_FLOOR)])
            gap = f"{ap - last:+}" if last and (model is not shipped or gate == "oan") else ""
            row(name, gate, f"{ap}", gap, len(alarms), (alarms >= model.manifest.thresholds.min_score).sum())
            last = ap


def tiles_of(model: Model, dataset: Dataset) -> list[Tile]:
    return [tile for image in dataset.images for tile in timed_tiles(model, image.name, image.image)]


def sweep(model: Model, dataset: Dataset, tiles: Sequence[Tile]) -> None:
    """The paper's Table 9."""
    own = model.manifest.thresholds.oan
    thresholds = [0, own, *np.quantile([tile.gate_score for tile in tiles], SKIPPED, method="lower")]
    print(f"\n{len(tiles)} tiles of {dataset.path.name}")
    header("Threshold", "Skipped", "Gate precision", "Gate recall", "mAP", "Speed")
    rows = trade_off(dataset, tiles, thresholds, nms=model.manifest.nms)
    for each in rows:
        speed = f"{each.tiles_per_second / rows[0].tiles_per_second - 1:+.0%}"
        row(f"{each.threshold:.3f}{' (Eq. 6)' * (each.threshold == own)}", *_cells(each), speed)


def heads(model: Model, corpus: Corpus, dataset: Dataset, tiles: Sequence[Tile]) -> None:
    """Each head is fitted to the model's frozen backbone, so the boxes are the same in every row."""
    print()
    header(
        "Head", "Paper", "Eq. 6", "Skipped", "Gate precision", "Gate recall", "mAP", "mAP with 35% skipped"
    )
    for name, cells in HEADS.items():
        network = _with_head(model, name, corpus)
        scores = np.array([_gate_score(network, image.image) for image in dataset.images])
        gated = [replace(tile, gate_score=score) for tile, score in zip(tiles, scores, strict=True)]
        own = network.oan.threshold()
        [result] = trade_off(dataset, gated, [own], nms=model.manifest.nms)
        passed = [tile.detections for tile in gated if tile.gate_score > np.quantile(scores, 0.35)]
        row(*cells, f"{own:.3f}", *_cells(result), f"{mean_ap(dataset, passed)}")


def _with_head(model: Model, recipe: str, corpus: Corpus) -> Network:
    config = build_config(RECIPES / "oan-heads" / f"{recipe}.toml", {}, model.manifest.architecture)
    torch.manual_seed(0)
    network = Network(config.network, len(model.classes))
    network.inherit(load_network(model.origin.path, model.manifest), model.classes, model.classes, ["oan"])
    network.oan = fit_oan(network, corpus, HEAD_STEPS, 60, torch.device("cpu"), log)
    return network.eval()


@torch.no_grad()
def _gate_score(network: Network, path: Path) -> float:
    with open_raster(path) as raster:
        rgb = padded(raster.read(0, 0, raster.width, raster.height).rgb, STRIDE)
    return float(network.run_trunk(torch.from_numpy(np.array(rgb))[None])[0].max())


def _cells(result: TradeOff) -> list[str]:
    precision = "" if result.gate_precision is None else f"{result.gate_precision:.1%}"
    return [f"{result.skipped:.0%}", precision, f"{result.gate_recall:.2%}", f"{100 * result.map:.1f}"]


if __name__ == "__main__":
    main()
