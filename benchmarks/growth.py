"""How time and memory grow with the length of a survey or a video.

The pictures are tiny, the ground is drawn, and a threshold stands in for the detector. So what is measured is
the merging and the tracking. The counts show only that the work was done.
"""

import argparse
import json
import math
import os
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

import skysift
from benchmarks.arguments import header, row
from benchmarks.measure import timed
from benchmarks.survey_inputs import fly
from benchmarks.video import encode

SIZE, GSD = (256, 160), 0.25
SPACING = 96
"""Pixels between parked cars."""
STEP = 2
"""Pixels that the camera moves in a frame."""


def white_boxes(rgb: np.ndarray) -> np.ndarray:
    white = cv2.inRange(rgb, (190,) * 3, (255,) * 3)
    outlines, _ = cv2.findContours(white, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = [cv2.boxPoints(cv2.minAreaRect(each)) + 0.5 for each in outlines if cv2.contourArea(each) > 30]
    return np.reshape(boxes, (-1, 4, 2))


def ground(width: int, height: int) -> tuple[np.ndarray, int]:
    """Rough ground that repeats nowhere, and the number of white cars on it."""
    rng = np.random.default_rng(0)
    noise = rng.integers(20, 140, (height // 6, width // 6), np.uint8)
    rgb = cv2.merge([cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)] * 3)
    bays = np.array(list(np.ndindex(width // SPACING, height // SPACING))) + 0.5
    for x, y in (bays + rng.uniform(-0.25, 0.25, bays.shape)) * SPACING:
        corners = cv2.boxPoints(((x, y), (18, 8), rng.uniform(0, 180)))
        cv2.fillConvexPoly(rgb, corners.round().astype(np.int32), (255, 255, 255))
    return rgb, len(bays)


def survey(count: int, scratch: Path) -> tuple[Path, int, int]:
    """About so many photos, at 60% overlap each way. Returns their folder, their number and the cars'."""
    across = round(math.sqrt(count)) - 1
    rgb, cars = ground(*(int(0.4 * side * across) for side in SIZE))
    return scratch / "photos", len(fly(scratch / "photos", rgb, GSD, (0.6, 0.6), size=SIZE)), cars


def video(count: int, scratch: Path) -> tuple[Path, int, int]:
    """About so many frames, to and fro in strips that overlap by half."""
    gap = SIZE[1] // 2
    strips = round(math.sqrt(count * STEP / gap))
    length = math.ceil((count * STEP + gap) / strips) - gap
    path = np.array([(x, k * gap) for k in range(strips) for x in (0, length)[:: -1 if k % 2 else 1]])
    flown = np.r_[0, abs(np.diff(path, axis=0)).sum(1).cumsum()]
    origins = np.stack([np.interp(np.arange(count) * STEP, flown, each) for each in path.T], 1)
    rgb, cars = ground(*(path.max(0) + SIZE).tolist())
    encode(rgb, origins.astype(int), SIZE, scratch / "clip.mp4")
    return scratch / "clip.mp4", count, cars


def scan(source: str, stats: str) -> None:
    """What the measured process does."""
    model, table = skysift.load(white_boxes, tile=SIZE), Path(stats).with_name("rows")
    if Path(source).is_dir():
        run = skysift.detect_each(source, model=model, gate="off", output=f"{table}.gpkg", stats=stats)
    else:
        run = skysift.detect_video(source, model=model, output=f"{table}.csv", stats=stats)
    for _ in run:
        pass


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--photos", type=int, nargs="*", default=[200, 2000])
    parser.add_argument("--frames", type=int, nargs="*", default=[10_000, 100_000])
    args = parser.parse_args()
    header("Input", "Cars", "Counted", "Processor time", "A picture", "Peak memory")
    program = "import sys; from benchmarks.growth import scan; scan(*sys.argv[1:])"
    for make, unit, counts in (survey, "photos", args.photos), (video, "frames", args.frames):
        for count in counts:
            with tempfile.TemporaryDirectory() as scratch:
                (source, pictures, cars), stats = make(count, Path(scratch)), Path(scratch, "stats.json")
                started = sum(os.times()[2:4])
                _, megabytes = timed([sys.executable, "-c", program, source, stats])
                seconds, objects = sum(os.times()[2:4]) - started, json.loads(stats.read_text())["objects"]
            costs = f"{seconds:.0f} s", f"{seconds / pictures * 1e3:.1f} ms", f"{megabytes:.0f} MB"
            row(f"{pictures:,} {unit}", f"{cars:,}", f"{objects:,}", *costs)


if __name__ == "__main__":
    main()
