"""OAN's speed-up for the five detectors on ResNet-50, from the times of a passed tile and a skipped one."""

import tempfile
from functools import partial
from pathlib import Path

import torch

from benchmarks.arguments import header, parser_for, row
from benchmarks.parity import real_batch, whole_tile
from benchmarks.peers.clock import seconds_each
from skysift.nn.config import NetworkConfig
from skysift.nn.network import Network
from skysift.runtime.bundle import Manifest, Thresholds
from skysift.runtime.model import Model
from skysift.runtime.onnx_engine import OnnxEngine
from skysift.training.export.graphs import export

ARCHS = ("retinanet-o", "s2anet", "faster-rcnn-o", "roi-transformer", "oriented-rcnn")
SKIPPED = (0.35, 0.75)


def main() -> None:
    parser = parser_for("benchmarks.claims.speed", __doc__)
    parser.add_argument("archs", nargs="*", metavar="ARCH", default=ARCHS)
    args = parser.parse_args()
    tile = whole_tile(real_batch(args.data))
    header("Detector", "Passed tile", "Skipped tile", *(f"{share:.0%} skipped" for share in SKIPPED))
    for arch in args.archs:
        model = untrained(arch)
        tiles = [tile] * model.engine.workers
        # No score is above 1, and every score is above -1. The skipped tiles go first, and warm the trunk up.
        skipped, passed = (
            seconds_each(partial(model.detect, tiles, 0.5, gate), warm=gate < 0, repeats=1) / len(tiles)
            for gate in (1, -1)
        )
        gains = (passed / (share * skipped + (1 - share) * passed) - 1 for share in SKIPPED)
        row(arch, f"{passed:.2f} s", f"{skipped:.2f} s", *(f"{gain:+.0%}" for gain in gains))


def untrained(arch: str) -> Model:
    torch.manual_seed(0)
    network, classes = Network(NetworkConfig(arch=arch), 15), tuple(map(str, range(15)))
    manifest = Manifest(
        classes=classes, normalisation={}, thresholds=Thresholds(min_score=0.5), architecture={}
    )
    with tempfile.TemporaryDirectory() as scratch:
        export(network, Path(scratch))
        return Model(manifest, OnnxEngine(Path(scratch)))


if __name__ == "__main__":
    main()
