"""Each detector, trained on eight real tiles and scored on them; then ONNX against PyTorch, and every gate.

This checks the code. It says nothing of accuracy on other images.
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np

import skysift
from benchmarks.agreement import agreement, as_rows
from benchmarks.arguments import header, parser_for, row
from skysift.datasets.loading import read_dataset
from skysift.imagery import open_raster
from skysift.nn.architectures import ARCHITECTURES
from skysift.runtime.model import Model
from skysift.runtime.torch_engine import TorchEngine, load_network, pick_device

RECIPE = Path(__file__).parents[1] / "recipes" / "eight-tiles" / "recipe.toml"
ROUNDS, TARGET = 3, 0.9
GATES = "scout", "oan", "off"


def main() -> None:
    parser = parser_for("benchmarks.detectors", __doc__)
    parser.add_argument("archs", nargs="*", metavar="ARCH", default=list(ARCHITECTURES))
    parser.add_argument("--folder", type=Path, help="keeps the models, and carries on from them")
    parser.add_argument("--device", default="cpu", help="for training, and for PyTorch's side")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.folder or Path(scratch)
        tiles = eight_tiles(args.data, folder / "tiles")
        header("Detector", "Steps", "AP50", "ONNX against PyTorch", f"Boxes under {', '.join(GATES)}")
        passed = [check(arch, tiles, folder / arch, args.device) for arch in args.archs]
    raise SystemExit(0 if all(passed) else 1)


def check(arch: str, tiles: Path, first: Path, device: str) -> bool:
    """A detector that falls short is trained on with the same recipe, up to `ROUNDS` times in all."""
    start, steps = None, 0
    for folder in (first, *(first.with_name(f"{arch}-{k + 1}") for k in range(1, ROUNDS))):
        settings = {"model": start, "arch": arch, "config": RECIPE, "device": device}
        manifest = skysift.train(tiles, folder, **settings, log=lambda _: None)
        start, steps = folder, steps + manifest.training["steps"]
        if (ap := skysift.evaluate(tiles, model=folder, gate="off", device="cpu").map) >= TARGET:
            break
    model, scene = skysift.load(folder, "cpu"), mosaic(tiles)
    target = pick_device(device)
    twin = Model(manifest, TorchEngine(load_network(folder, manifest), target))
    # Blank ground is left out here: its scores tie, and NMS may keep any of them.
    both = (skysift.detect(scene[:, :2048], model=m, gate="off", min_score=0.05) for m in (model, twin))
    same = agreement(*map(as_rows, both))
    counts = [len(skysift.detect(scene, model=model, gate=gate)) for gate in GATES]
    row(arch, steps, f"{ap:.3f}", same, ", ".join(map(str, counts)))
    return ap >= TARGET and same.same and min(counts) > 0


def eight_tiles(data: Path, folder: Path) -> Path:
    """A seeded draw from the train tiles that hold 4 to 20 objects, none of them cut by the edge."""
    images = [i for i in read_dataset(data / "dota-tiles", "train").images if 4 <= (~i.difficult).sum() <= 20]
    images = [image for image in images if abs(image.corners - 256).max() < 254]
    for k in np.random.default_rng(0).choice(len(images), 8, replace=False):
        image = images[k].image
        for source in (image, image.parents[1] / "labelTxt" / f"{image.stem}.txt"):
            (folder / source.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(source, folder / source.parent.name)
    return folder


def mosaic(tiles: Path) -> np.ndarray:
    """The tiles in two rows, with as much blank ground beside them for the gates to skip."""
    scene = np.zeros((1024, 4096, 3), np.uint8)
    for k, path in enumerate(sorted((tiles / "images").iterdir())):
        with open_raster(path) as raster:
            y, x = 512 * (k // 4), 512 * (k % 4)
            scene[y : y + 512, x : x + 512] = raster.read(0, 0, 512, 512).rgb
    return scene


if __name__ == "__main__":
    main()
