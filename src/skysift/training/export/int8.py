"""Adding 8-bit graphs to a model folder, with ranges measured on real chips."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from skysift.imagery import Pixels
from skysift.nn.grids import SCOUT_CELL, SCOUT_SHRINK, STRIDE
from skysift.runtime.bundle import Manifest
from skysift.runtime.model import padded
from skysift.runtime.onnx_engine import INT8, PROBE, Int8Engine, open_session, runs_int8
from skysift.scan.scouting import reduced
from skysift.training.data.corpus import Corpus

if TYPE_CHECKING:
    from onnx import ModelProto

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

    from skysift.training.export.quantising import probe

    onnx.save(probe(), folder / PROBE)
    usable, light = runs_int8(folder), not manifest.foreign and architecture["layers"]["light"]
    if usable and manifest.thresholds.scout and _suits(architecture["scout"]):
        _add_scout(folder, [padded(reduced(Pixels(rgb)).rgb, SCOUT_CELL // SCOUT_SHRINK) for rgb in windows])
    if usable and light and _suits(architecture):
        _add_detector(folder, [padded(rgb, STRIDE) for rgb in windows])
    if len(list(folder.glob(f"*{INT8}"))) == 1:  # No graph was kept.
        (folder / PROBE).unlink()


def _add_scout(folder: Path, images: list[np.ndarray]) -> None:
    import onnx

    from skysift.training.export.quantising import quantised
    from skysift.training.export.surgery import optimised

    exact, feeds = onnx.load(folder / "scout.onnx"), [{"images": image[None]} for image in images]
    rounded = optimised(quantised(exact, feeds[CHECKED:]))
    if _error(exact, rounded, feeds[:CHECKED]) <= MOST_ERROR:
        onnx.save(rounded, folder / Int8Engine.files["scout"])


def _add_detector(folder: Path, images: list[np.ndarray]) -> None:
    import onnx

    from skysift.training.export.quantising import quantised_detector
    from skysift.training.export.surgery import ending_early, optimised

    exact, feeds = onnx.load(folder / "trunk.onnx"), [{"images": image[None]} for image in images]
    graphs = quantised_detector(exact, onnx.load(folder / "head.onnx"), feeds[CHECKED:])
    if _error(exact, graphs.trunk_giving_floats, feeds[:CHECKED]) <= MOST_ERROR:
        onnx.save(optimised(graphs.trunk), folder / Int8Engine.files["trunk"])
        maps = open_session(folder / Int8Engine.files["trunk"]).run(None, feeds[0])[1:]
        onnx.save(ending_early(optimised(graphs.head), maps), folder / Int8Engine.files["head"])


def _suits(network: dict[str, Any]) -> bool:
    return network["backbone"]["name"].startswith(FAMILY)


def _error(exact: ModelProto, rounded: ModelProto, feeds: list[dict[str, np.ndarray]]) -> float:
    """Of the worst output."""

    def outputs(graph: ModelProto) -> list[np.ndarray]:
        session = open_session(graph.SerializeToString())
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
