"""The checks that need a GPU, each beside its target. It needs no network, and exits with 1 on a miss."""

import subprocess
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

import numpy as np
import torch

import skysift
from benchmarks.arguments import header, parser_for, row
from benchmarks.detectors import RECIPE, eight_tiles
from benchmarks.scenes import build, cut_of
from skysift.imagery import open_raster
from skysift.nn.architectures import ARCHITECTURES
from skysift.runtime.bundle import find_model, read_manifest
from skysift.runtime.candidates import NOTHING, Candidates
from skysift.runtime.gpu import gpu_model
from skysift.runtime.model import Model
from skysift.runtime.proving import has_match
from skysift.runtime.torch_engine import CUDNN_AT, load_network, pick_device

CHECKS = ("agreement", "light", "heavy")
LIGHT_RECIPE = RECIPE.parents[1] / "dota-light" / "first.toml"
FLOOR, CONFIDENT = 0.05, 0.3
SAME_SHARE = 0.98
"""Half precision moves scores a little, and with that NMS now and then keeps another of two rivals."""
BUSY = 0.8


class Result(NamedTuple):
    check: str
    measured: str
    target: str
    met: bool | None
    """None where nothing could be measured."""


def main() -> None:
    parser = parser_for("benchmarks.gpu", __doc__, scenes=True)
    parser.add_argument("checks", nargs="*", metavar="CHECK", default=CHECKS, help=f"of {', '.join(CHECKS)}")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--archs", nargs="+", choices=ARCHITECTURES, default=ARCHITECTURES, metavar="ARCH")
    parser.add_argument("--minutes", type=float, default=2, help="of each training run that is watched")
    parser.add_argument("--batch", type=int, help="for those runs; the defaults need a large card")
    parser.add_argument("--heavy", type=Path, help="an Oriented R-CNN with a scout, instead of training one")
    parser.add_argument("--tiny", action="store_true", help="a rehearsal, whose figures mean nothing")
    args = parser.parse_args()
    if unknown := set(args.checks) - set(CHECKS):
        parser.error(f"unknown check {min(unknown)}")
    try:
        device = pick_device(args.device)
    except skysift.SkysiftError as error:
        parser.error(str(error))
    scene = None
    if set(args.checks) != {"agreement"}:
        scene = build("sparse", args.data, args.split, args.folder, args.seed)
        scene = (cut_of(scene, 1536) if args.tiny else scene).folder / "images" / "sparse.tif"
    card = torch.cuda.get_device_name() if device.type == "cuda" else "No GPU"
    print(f"{card}, PyTorch {torch.__version__}{'; a rehearsal' if args.tiny else ''}\n")
    header("Check", "Measured", "Target", "")
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        for *cells, met in results(args, device, scene, Path(scratch)):
            row(*cells, "" if met is None or args.tiny else "met" if met else "MISSED")
            missed |= met is not None and not met
    raise SystemExit(int(missed and not args.tiny))


def results(args: Namespace, device: torch.device, scene: Path | None, scratch: Path) -> Iterator[Result]:
    tiles = eight_tiles(args.data, scratch / "tiles")
    data = tiles if args.tiny else args.data / "dota-tiles"
    common = {"device": device.type} | ({"steps": 2, "batch": 1} if args.tiny else {})
    watched = {"steps": 10**6, "minutes": args.minutes, "batch": args.batch} | common
    if "agreement" in args.checks:
        for arch in args.archs:
            settings = {"steps": 400, "batch": 8, "arch": arch} | common
            recipe = from_scratch(scratch / f"{arch}.toml", f"extends = '{RECIPE}'")
            skysift.train(tiles, scratch / arch, config=recipe, log=lambda _: None, **settings)
            yield agreement(arch, scratch / arch, tiles, device, 1 if args.tiny else CUDNN_AT)
    if "light" in args.checks:
        yield scan(f"*sparse*, {args.model}", model_on(device, find_model(args.model)), scene, 3)
        recipe = from_scratch(scratch / "light.toml", f"extends = '{LIGHT_RECIPE}'")
        yield training("the light model", data, scratch / "light", config=recipe, **watched)
    if "heavy" in args.checks:
        if not args.heavy:
            network = "preset = 'light'" if args.tiny else "preset = 'paper'"
            recipe = from_scratch(scratch / "heavy.toml", f"{network}\n[schedule]\nvalidations = 0")
            settings = watched | {"arch": "oriented-rcnn", "config": recipe}
            yield training("Oriented R-CNN", data, scratch / "heavy", **settings)
        scout = None if args.heavy else find_model(args.model)
        yield scan(
            "*sparse*, Oriented R-CNN", model_on(device, args.heavy or scratch / "heavy", scout), scene, 5
        )


def from_scratch(path: Path, settings: str) -> Path:
    path.write_text(f"pretrained = false\n{settings}\n")
    return path


def model_on(device: torch.device, folder: Path, scout: Path | None = None) -> Model:
    """With the scout of the model in `scout`: one that has trained for minutes would skip little ground."""
    manifest = read_manifest(folder)
    network = load_network(folder, manifest)
    if scout:
        donor = read_manifest(scout)
        network.scout, rows = load_network(scout, donor).scout, [*map(donor.classes.index, manifest.classes)]
        for weights in network.scout.output.parameters():
            weights.data = weights.data[rows]
        gate = donor.thresholds.model_dump(include={"scout", "together", "unlearnt"})
        thresholds = manifest.thresholds.model_copy(update=gate)
        manifest = manifest.model_copy(update={"thresholds": thresholds, "gsd": donor.gsd})
    return gpu_model(manifest, network, device)


def agreement(arch: str, folder: Path, tiles: Path, device: torch.device, rounds: int) -> Result:
    """Against ONNX Runtime. The worst of `rounds`, which pass through PyTorch's own kernels and cuDNN's."""
    images = []
    for path in sorted((tiles / "images").iterdir()):
        with open_raster(path) as raster:
            images.append(raster.read(0, 0, raster.width, raster.height).rgb)

    def found(model: Model) -> list[Candidates]:
        return [prediction.found if prediction else NOTHING for prediction in model.detect(images, FLOOR)]

    expected, model, tallies = found(skysift.load(folder, "cpu-float")), model_on(device, folder), []
    for _ in range(rounds):
        pairs = zip(expected, found(model), strict=True)
        tallies.append(np.concatenate([np.r_[matched(a, b), matched(b, a)] for a, b in pairs]))
    worst = min(tallies, key=lambda tally: tally.mean() if len(tally) else 0)
    return Result(
        f"{arch} agrees with the CPU",
        f"{worst.sum()} of both sides' {len(worst)} boxes",
        f"{SAME_SHARE:.0%}, of 20 or more",
        len(worst) >= 20 and bool(worst.mean() >= SAME_SHARE),
    )


def matched(ours: Candidates, theirs: Candidates) -> np.ndarray:
    """For each of our confident boxes, whether they have it too."""
    return has_match(ours[ours.scores >= CONFIDENT], theirs)


def scan(name: str, model: Model, scene: Path, target: float) -> Result:
    """Start-up is loading the model and starting CUDA. The first scan is judged."""
    blank = np.zeros((64, 64, 3), np.uint8)
    model.scout(blank), model.detect([blank], FLOOR)
    seconds = []
    for _ in range(3):
        started = time.perf_counter()
        found = skysift.detect(scene, model=model, zoom=False)
        seconds.append(time.perf_counter() - started)
    facts = f"{found.report.scanned:.0%} scanned, {len(found):,} boxes"
    measured = "{:.2f} s, then {:.2f} and {:.2f}; ".format(*seconds) + facts
    return Result(name, measured, f"under {target} s", seconds[0] < target)


def training(name: str, data: Path, output: Path, **settings: object) -> Result:
    """From the log's first line of progress to its last, which leaves out set-up and export."""
    times: list[float] = []
    with utilisation(settings["device"] == "cuda") as samples:
        skysift.train(
            data, output, log=lambda line: "s/step" in line and times.append(time.time()), **settings
        )
    busy, check = (
        [share for at, share in samples if times[0] <= at <= times[-1]],
        f"GPU busy, training {name}",
    )
    if not busy:
        return Result(check, "not measured", f"{BUSY:.0%}", False if samples else None)
    return Result(
        check, f"{np.mean(busy):.0%}, over {len(busy)} samples", f"{BUSY:.0%}", np.mean(busy) >= BUSY
    )


@contextmanager
def utilisation(cuda: bool) -> Iterator[list[tuple[float, float]]]:
    """Times, and the share of the moment before each in which a kernel ran, as nvidia-smi gives it."""
    samples: list[tuple[float, float]] = []
    if not cuda:
        yield samples
        return
    card = f"--id=GPU-{torch.cuda.get_device_properties(0).uuid}"
    query, ended = (
        ["nvidia-smi", card, "--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"],
        Event(),
    )

    def sample() -> None:
        samples.append((time.time(), float(subprocess.check_output(query)) / 100))

    def watch() -> None:
        while not ended.wait(0.5):
            sample()

    sample()  # Fails here, rather than in the thread, if the card does not tell.
    Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        ended.set()


if __name__ == "__main__":
    main()
