"""Video: speed on 4K pans, and the cost of tracking."""

import time
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from pathlib import Path

import av
import numpy as np

import skysift
from benchmarks.arguments import header, parser_for, row
from benchmarks.flights import build_flight
from benchmarks.measure import run_detect
from benchmarks.scenes import Benchmark, build, cut_of
from skysift.datasets.labels import Dataset, labelled
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import kept, precision_recall
from skysift.files import atomic
from skysift.imagery import open_raster
from skysift.runtime.engine import cores

UHD = 3840, 2160
RATE, SHORT = 30, 48
CASES = "needle", "farmland", "cost"


@dataclass(frozen=True)
class Clip:
    path: Path
    labels: Dataset
    """One image a frame, named by its number, with the sought objects whose centres it shows."""
    objects: int
    """How many different ones the clip shows."""


def build_clip(scene: Benchmark, frames: int) -> Clip:
    """An H.264 pan from the scene's left edge to its right, made beside the scene unless it is there already.

    Of the straight pans, it is the one that crosses most objects of the sought class, so that there are
    enough to count.
    """
    [image] = read_dataset(scene.folder).images
    sought = (image.names == scene.classes) | (scene.classes is None)
    corners, names, difficult = image.corners[sought], image.names[sought], image.difficult[sought]
    path = scene.folder.with_name(f"{scene.folder.name}-{UHD[0]}x{UHD[1]}-{frames}.mp4")

    def shown(origins: np.ndarray) -> np.ndarray:
        """(frames, objects)"""
        offsets = corners.mean(1) - origins[:, None]
        return ((offsets >= 0) & (offsets < UHD)).all(-1)

    with open_raster(image.image) as raster:
        heights = np.linspace(0, raster.height - UHD[1], 33)
        ends = product(heights, heights)
        pans = (np.linspace((0, a), (raster.width - UHD[0], b), frames).astype(int) for a, b in ends)
        origins = max(pans, key=lambda pan: (shown(pan).any(0).sum(), shown(pan).sum()))
        if not path.exists():
            encode(raster.read(0, 0, raster.width, raster.height).rgb, origins, UHD, path)
    images = tuple(
        labelled(str(k), None, corners[rows] - origins[k], names[rows], difficult[rows])
        for k, rows in enumerate(shown(origins))
    )
    return Clip(
        path, Dataset(path, images, tuple(np.unique(names).tolist())), int(shown(origins).any(0).sum())
    )


def encode(rgb: np.ndarray, origins: np.ndarray, size: tuple[int, int], path: Path) -> None:
    """A frame of that `size` for each of the (N, 2) `origins` in the picture."""
    with atomic(path) as scratch, av.open(str(scratch.absolute()), "w") as container:
        stream = container.add_stream(
            "libx264", RATE, {"crf": "18", "preset": "veryfast", "colorspace": "bt709"}
        )
        stream.cctx.width, stream.cctx.height = size
        for number, (x, y) in enumerate(origins):
            frame = av.VideoFrame.from_ndarray(rgb[y : y + size[1], x : x + size[0]].copy())
            frame = frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")
            frame.pts, frame.time_base = number, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def speed(scene: Benchmark, frames: int, options: list[str], ungated: bool) -> None:
    """The default against detecting in every frame, and with `ungated` against scanning all of each."""
    clip = build_clip(scene, frames)
    options = [*options, *(["--classes", scene.classes] if scene.classes else [])]
    ways = ([("--gate", "off")] if ungated else []) + [("--every", "1"), ()]
    runs = [run_detect(clip.path, [*options, *way], False) for way in ways]
    print(f"\n{scene.name}: {frames} frames of {UHD[0]} x {UHD[1]}, across {clip.objects} labelled objects\n")
    header(
        "Run", "Frames a second", "Speed-up", "Peak memory", "Scanned", "Count", "Recall", "Precision", "Kept"
    )
    for way, run in zip(ways, runs, strict=True):
        precision, recall = precision_recall(clip.labels, run.found, "centre")
        row(
            f"`{' '.join(way)}`" if way else "default",
            f"{frames / run.seconds:.1f}",
            f"{runs[0].seconds / run.seconds:.1f}x",
            f"{run.megabytes:.0f} MB",
            f"{run.scanned:.1%}",
            run.objects,
            f"{recall.value or 0:.1%}",
            f"{precision.value or 0:.1%}",
            f"{kept(clip.labels, runs[0].found, run.found, 'centre').pooled.value or 0:.1%}",
        )


def cost(clip: Path, model: str) -> None:
    """Processor time with every frame scanned, with tracking and without."""
    loaded, seconds = skysift.load(model, "cpu"), {}
    for track in False, True:
        started = time.process_time()
        count = sum(1 for _ in skysift.detect_video(clip, model=loaded, every=1, track=track))
        seconds[track] = time.process_time() - started
    print(
        f"\nOn {clip.name}, tracking adds {(seconds[True] - seconds[False]) / count * 1e3:.1f} ms of "
        f"processor time a frame, or {seconds[True] / seconds[False] - 1:.0%}"
    )


def main() -> None:
    parser = parser_for("benchmarks.video", __doc__, scenes=True)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=CASES, help=f"of {', '.join(CASES)}")
    parser.add_argument("--frames", type=int, default=240, help="of the pan over needle")
    args = parser.parse_args()
    place, options = (
        (args.data, args.split, args.folder, args.seed),
        ["--model", args.model, "--device", "cpu"],
    )
    print(f"{cores()} cores; whole processes")
    if "needle" in args.cases:
        speed(build("needle", *place), args.frames, [*options, "--no-zoom"], False)
    if "farmland" in args.cases:
        speed(cut_of(build("sparse", *place), 8192), SHORT, [*options, "--no-zoom"], True)
    if "cost" in args.cases:
        cost(build_flight("return", *place)[0], args.model)


if __name__ == "__main__":
    main()
