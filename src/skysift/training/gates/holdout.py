"""What a model's gates keep and save, measured by real scans of chips that they have never seen."""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from skysift.datasets.labels import labelled
from skysift.detections import Detections
from skysift.evaluation.gating import CONFIDENT, found
from skysift.imagery import open_raster
from skysift.nn.grids import STRIDE
from skysift.runtime.canvases import pack
from skysift.runtime.model import Model
from skysift.scan.pipeline import Scanner
from skysift.training.data.chips import Chip
from skysift.training.data.corpus import Corpus


def try_gates(model: Model, corpus: Corpus, chips: Sequence[Chip], gates: Sequence[str]) -> dict[str, Any]:
    """Scan the chips as one mosaic, ungated and under each gate. The ungated boxes stand in for labels."""
    pixels = _mosaic(corpus, chips)

    def scan(gate: str) -> tuple[Detections, float]:
        with open_raster(pixels) as raster:
            started = time.process_time()
            return Scanner(model, gate=gate).scan(raster), time.process_time() - started

    ungated, seconds = scan("off")
    truth, confident = labelled("mosaic", None, ungated.corners, ungated.names), ungated.scores >= CONFIDENT
    report: dict[str, Any] = {"chips": len(chips), "boxes": len(ungated), "confident": int(confident.sum())}
    for gate in gates:
        gated, spent = scan(gate)
        kept = found(truth, gated) if len(ungated) else confident
        report[gate] = {
            "kept": int(kept.sum()),
            "kept_confident": int(kept[confident].sum()),
            "scanned": round(_scanned(gated) / _scanned(ungated), 3),
            "time": round(spent / max(seconds, 1e-3), 3),
        }
    return report


def describe(report: dict[str, Any]) -> list[str]:
    """The result of `try_gates` in words."""
    lines = [f"Tried on {report['chips']:,} chips that neither trained the gates nor set their thresholds:"]
    for gate in ("scout", "oan"):
        if result := report.get(gate):
            shares = (
                f"{result[kept]:,} of {report[total]:,} {what}"
                + (f" ({result[kept] / report[total]:.1%})" if report[total] else "")
                for kept, total, what in (
                    ("kept", "boxes", "ungated boxes"),
                    ("kept_confident", "confident", f"that score {CONFIDENT} or more"),
                )
            )
            lines.append(
                f"  --gate {gate} kept {', and '.join(shares)}; it scanned {result['scanned']:.0%} of the "
                f"ground, in {result['time']:.0%} of the processor time"
            )
    return lines


def _scanned(detections: Detections) -> float:
    assert detections.report is not None
    return detections.report.scanned


def _mosaic(corpus: Corpus, chips: Sequence[Chip]) -> np.ndarray:
    """The chips side by side as one RGBA image, transparent between them."""
    sizes = np.array([(chip.width, chip.height) for chip in chips])
    side = max(math.isqrt(int(sizes.prod(1).sum())), int(sizes.max()))
    while len(canvases := pack(sizes.tolist(), (side + STRIDE, side + STRIDE))) > 1:
        side += side // 20 + 1
    width, height = np.max([sizes[k] + (x, y) for k, x, y in canvases[0]], 0)
    pixels = np.zeros((height, width, 4), np.uint8)
    for k, x, y in canvases[0]:
        part = pixels[y : y + chips[k].height, x : x + chips[k].width]
        part[..., :3], part[..., 3] = corpus.pixels(chips[k]), 255
    return pixels
