"""One process: its time, its peak memory and what it found."""

import csv
import json
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import skysift
from benchmarks.scenes import Benchmark
from skysift.datasets.labels import Dataset
from skysift.detections import Detections
from skysift.geo.scene import Scene
from skysift.geometry import from_corners
from skysift.runtime.loading import ModelLike

_LAUNCHER = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""
"""A child's peak memory starts from its parent's, so the timed process is started by a small one."""


@dataclass(frozen=True)
class Run:
    seconds: float
    megabytes: float
    scanned: float
    lowered: int
    found: list[Detections]
    objects: int | None = None
    """The distinct count."""


def timed(command: Sequence[object]) -> tuple[float, float]:
    """The seconds and peak megabytes of one process."""
    launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
    seconds, peak = map(float, subprocess.run(launch, stdout=subprocess.PIPE, check=True).stdout.split())
    return seconds, peak / 1e6 * (1 if sys.platform == "darwin" else 1024)


def run_detect(source: Path, options: list[str], geojson: bool) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        table, stats = Path(scratch, "found.csv"), Path(scratch, "stats.json")
        outputs = [
            "-o",
            table,
            "--stats",
            stats,
            *(["-o", Path(scratch, "found.geojson")] if geojson else []),
        ]
        command = [sys.executable, "-m", "skysift", "detect", source, *outputs, *options]
        seconds, megabytes = timed(command)
        summary = json.loads(stats.read_text())
        scenes = [Scene(image["name"], image["width"], image["height"]) for image in summary["images"]]
        if frames := summary["images"][0].get("frames"):  # Each is a scene, named by its number.
            scenes = [replace(scenes[0], name=str(k)) for k in range(frames)]
        lowered, found = summary["audit"]["lowered"], read_table(table, scenes)
        return Run(seconds, megabytes, summary["scanned"], lowered, found, summary["objects"])


def run_in_python(
    scene: Benchmark, source: Path, model: skysift.Model, gate: str = "scout", **options: object
) -> Run:
    """With the model and the libraries loaded. Its memory is not measured."""
    options |= {"model": model, "classes": scene.classes, "zoom": scene.zoom, "gate": gate}
    started = time.perf_counter()
    found = list(skysift.detect_each(source, **options))
    seconds, reports = time.perf_counter() - started, [each.report for each in found]
    scanned = float(np.mean([report.scanned for report in reports]))
    return Run(seconds, 0, scanned, sum(report.audit.lowered for report in reports), found)


def read_table(table: Path, scenes: Sequence[Scene]) -> list[Detections]:
    rows = defaultdict(list)
    with table.open(newline="", encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            rows[row.get("frame", row["image"])].append(row)
    found = []
    for scene in scenes:
        own = rows[scene.name]
        corners = np.array([[row[f"{axis}{k}"] for k in "1234" for axis in "xy"] for row in own], float)
        classes, labels = np.unique([row["class"] for row in own], return_inverse=True)
        scores = np.array([row["score"] for row in own], float)
        found.append(
            Detections(
                from_corners(corners.reshape(-1, 4, 2)), scores, labels, tuple(classes.tolist()), scene
            )
        )
    return found


def detect_all(
    dataset: Dataset, model: ModelLike, gate: str, min_score: float | None, zoom: bool = True
) -> list[Detections]:
    """In this process, for accuracy alone."""
    images = [image.image for image in dataset.images]
    return list(skysift.detect_each(images, model=model, gate=gate, min_score=min_score, zoom=zoom))
