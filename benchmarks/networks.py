"""The five ResNet-50 detectors against mmrotate, per tile and per step; light training against YOLO."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch

import skysift
from benchmarks.agreement import agreement, as_rows
from benchmarks.arguments import header, parser_for, row
from benchmarks.parity import NAMES, real_batch, tensors_of, whole_tile
from benchmarks.peers.clock import seconds_each
from skysift.api.datasets import convert
from skysift.runtime.bundle import read_manifest
from skysift.runtime.engine import cores
from skysift.runtime.torch_engine import load_network
from skysift.training.loop import half_type

PEERS = Path(__file__).parent / "peers"
FIVE = [name for name in NAMES if "le135" not in name]
SIDE, BATCH, STEPS = 512, 8, 12
PATIENCE = 100


def main() -> None:
    parser = parser_for("benchmarks.networks", __doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=FIVE)
    parser.add_argument("--mmrotate", help="the Python that has mmrotate 0.3.4")
    parser.add_argument("--ultralytics", help="the Python that has Ultralytics")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.mmrotate:
            batch = real_batch(args.data)
            batch["tile"] = whole_tile(batch)
            np.savez(Path(scratch, "batch.npz"), **batch)
            header("Detector", "Tile", "mmrotate", "Faster by", "Agreement", "Step", "mmrotate", "Faster by")
            for name in args.names:
                against_mmrotate(name, args.mmrotate, batch, Path(scratch))
        if args.ultralytics:
            against_yolo(args.ultralytics, args.data, Path(scratch))


def against_mmrotate(name: str, python: str, batch: dict, folder: Path) -> None:
    """Tiles go one to a core, as in a scan. A step is on two 512 px tiles; ours trains the gates too."""
    command = [python, "-W", "ignore", PEERS / "mmrotate_speed.py", folder, name]
    try:
        subprocess.run(command, check=True, capture_output=True, timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        print(f"mmrotate's {name} was stopped after {PATIENCE} s")
        if not (folder / f"{name}.npz").exists():
            return
    theirs = np.load(folder / f"{name}.npz")
    skysift.import_checkpoint(folder / f"{name}.pth", folder / name)
    model, found = skysift.load(folder / name, "cpu"), []
    per_tile = (
        seconds_each(lambda: found.extend(model.detect([batch["tile"]] * cores(), 0.05)), repeats=1) / cores()
    )
    network = (
        load_network(folder / name, read_manifest(folder / name))
        .to(memory_format=torch.channels_last)
        .train()
    )
    optimiser, inputs = torch.optim.SGD(network.parameters(), 1e-6, 0.9, fused=True), tensors_of(batch)
    half = half_type(torch.device("cpu"))

    def step() -> None:
        optimiser.zero_grad()
        with torch.autocast("cpu", half, enabled=half is not None):
            losses = network(*inputs)
        sum(losses.values()).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 35)
        optimiser.step()

    tile, training = (
        (f"{ours:.2f} s", f"{peer:.2f} s", f"{peer / ours:.2f}x")
        for ours, peer in ((per_tile, theirs["per_tile"]), (seconds_each(step), theirs["per_step"]))
    )
    row(name, *tile, agreement(as_rows(found[0].found), theirs["found"]), *training)
    shutil.rmtree(folder / name)


def against_yolo(python: str, data: Path, folder: Path) -> None:
    """Each tool's own training command on the same tiles, with its default augmentation."""
    tiles = folder / "tiles"
    for image in sorted((data / "dota-tiles" / "train" / "images").iterdir())[::30][: BATCH * STEPS]:
        for source in (image, image.parents[1] / "labelTxt" / f"{image.stem}.txt"):
            (tiles / source.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(source, tiles / source.parent.name)
    lines: list[str] = []
    skysift.train(tiles, folder / "light", steps=STEPS, batch=BATCH, device="cpu", log=lines.append)
    ours = BATCH / float(re.findall(r"([\d.]+) s/step", "".join(lines))[-1])
    convert(tiles, folder / "yolo", "yolo-obb")
    with (folder / "yolo" / "data.yaml").open("a") as settings:
        settings.write("train: images\nval: images\n")
    command = [
        python,
        PEERS / "ultralytics_tools.py",
        "train",
        folder / "yolo" / "data.yaml",
        str(SIDE),
        str(BATCH),
    ]
    theirs = float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])
    print(f"\nTraining at {SIDE} px, batch {BATCH}: {ours:.1f} images a second; YOLO26n-obb {theirs:.1f}")


if __name__ == "__main__":
    main()
