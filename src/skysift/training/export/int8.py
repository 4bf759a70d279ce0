"""Adding 8-bit graphs to a model folder, with ranges measured on real chips."""

from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from skysift.imagery import Pixels
from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK, STRIDE
from skysift.runtime.bundle import Manifest
from skysift.runtime.model import padded
from skysift.runtime.onnx_engine import (
    INT8,
    PROBE,
    Int8Engine,
    MixedEngine,
    OnnxEngine,
    open_session,
    runs_int8,
)
from skysift.scan.scouting import reduced
from skysift.training.data.corpus import Corpus

FEWEST, MOST = 64, 160
"""Chips with objects to measure on. With fewer, a new scene would often exceed the ranges."""
SIDE = 512
CHECKED, MOST_ERROR = 8, 0.25
"""On so many other chips, the outputs may be off by this share of their spread."""
FAMILY = "mobilenetv4_conv"
"""The backbones that are known to be faster this way."""


def add_int8(manifest: Manifest, folder: Path, corpus: Corpus) -> None:
    """For the scout and a light detector, unless `folder` has them or they cannot be made here."""
    windows, architecture = _windows(corpus), manifest.architecture
    if len(windows) < FEWEST or (folder / PROBE).exists() or not find_spec("onnx"):
        return
    import onnx

    from skysift.training.export.quantising import Feed, probe, quantised

    def write(part: str, name: str, feeds: Iterable[Feed], until: str | None = None) -> None:
        onnx.save(quantised(onnx.load(folder / f"{part}.onnx"), feeds, until), folder / name)

    def write_checked(part: str, name: str, images: list[np.ndarray], until: str | None = None) -> None:
        feeds = [{"images": image[None]} for image in images]
        write(part, name, feeds[CHECKED:], until)
        if not _error(folder / f"{part}.onnx", folder / name, feeds[:CHECKED]) <= MOST_ERROR:
            (folder / name).unlink()

    onnx.save(probe(), folder / PROBE)
    usable, light = runs_int8(folder), not manifest.foreign and architecture["layers"]["light"]
    if usable and manifest.thresholds.scout and _suits(architecture["scout"]):
        shrunk = [padded(reduced(Pixels(rgb)).rgb, SCOUT_CELL // SCOUT_SHRINK) for rgb in windows]
        write_checked("scout", MixedEngine.files["scout"], shrunk)
    if usable and light and _suits(architecture):
        images = [padded(rgb, STRIDE) for rgb in windows]
        write_checked("trunk", MixedEngine.files["trunk"], images, "map0")
        write_checked("trunk", Int8Engine.files["trunk"], images)
    if (folder / Int8Engine.files["trunk"]).exists():
        engine = OnnxEngine(folder, ["trunk", "head"])
        maps = (engine.trunk(padded(rgb, STRIDE)[None])[1] for rgb in windows)
        write("head", Int8Engine.files["head"], (engine.head_inputs(each, 1) for each in maps))
    if len(list(folder.glob(f"*{INT8}"))) == 1:  # No graph was kept.
        (folder / PROBE).unlink()


def _suits(network: dict[str, Any]) -> bool:
    return network["backbone"]["name"].startswith(FAMILY)


def _error(exact: Path, rounded: Path, feeds: list[dict[str, np.ndarray]]) -> float:
    """Of the worst output."""

    def outputs(graph: Path) -> list[np.ndarray]:
        session = open_session(graph)
        runs = (session.run(None, feed) for feed in feeds)
        return [np.concatenate(parts, None) for parts in zip(*runs, strict=True)]

    return max(
        (a - b).std() / (a.std() + 1e-6) for a, b in zip(outputs(exact), outputs(rounded), strict=True)
    )


def _windows(corpus: Corpus) -> list[np.ndarray]:
    """One around an object of each chip drawn, as objects give the largest values."""
    rng, chips = np.random.default_rng(0), [chip for chip in corpus.train + corpus.calib if chip.occupied]
    windows = []
    for chip in (chips[k] for k in rng.permutation(len(chips))[:MOST]):
        room = np.maximum(np.array([chip.width, chip.height]) - SIDE, 0)
        x, y = (rng.choice(chip.boxes)[:2] - SIDE / 2).clip(0, room).astype(int)
        windows.append(np.asarray(corpus.pixels(chip)[y : y + SIDE, x : x + SIDE]))
    return windows
