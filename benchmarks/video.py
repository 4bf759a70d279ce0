"""Video: the default gate against none on a 4K clip, and peak memory on a long clip against a short one."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from pathlib import Path

import av
import numpy as np

from benchmarks.arguments import parser_for
from benchmarks.measure import run_detect
from benchmarks.scenes import Benchmark, build
from skysift.datasets.labels import Dataset, labelled
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import kept
from skysift.files import atomic
from skysift.imagery import open_raster
from skysift.runtime.engine import cores

UHD, SMALL = (3840, 2160), (320, 192)
RATE = 30


@dataclass(frozen=True)
class Clip:
    path: Path
    labels: Dataset
    """One image a frame, named by its number, with the sought objects whose centres it shows."""
    objects: int
    """How many different ones the clip shows."""


def build_clip(scene: Benchmark, frames: int, size: tuple[int, int] = UHD) -> Clip:
    """An H.264 pan from the scene's left edge to its right, made beside the scene unless it is there already.

    Of the straight pans, it is the one that crosses most objects of the sought class, so that there are
    enough to count.
    """
    [image] = read_dataset(scene.folder).images
    sought = image.names == scene.classes
    corners, names, difficult = image.corners[sought], image.names[sought], image.difficult[sought]
    path = scene.folder.with_name(f"{scene.folder.name}-{size[0]}x{size[1]}-{frames}.mp4")

    def shown(origins: np.ndarray) -> np.ndarray:
        """(frames, objects)"""
        offsets = corners.mean(1) - origins[:, None]
        return ((offsets >= 0) & (offsets < size)).all(-1)

    with open_raster(image.image) as raster:
        heights = np.linspace(0, raster.height - size[1], 33)
        ends = product(heights, heights)
        pans = (np.linspace((0, a), (raster.width - size[0], b), frames).astype(int) for a, b in ends)
        origins = max(pans, key=lambda pan: (shown(pan).any(0).sum(), shown(pan).sum()))
        if not path.exists():
            _encode(raster.read(0, 0, raster.width, raster.height).rgb, origins, size, path)
    images = tuple(
        labelled(str(k), None, corners[rows] - origins[k], names[rows], difficult[rows])
        for k, rows in enumerate(shown(origins))
    )
    return Clip(path, Dataset(path, images, (scene.classes,)), int(shown(origins).any(0).sum()))


def _encode(rgb: np.ndarray, origins: np.ndarray, size: tuple[int, int], path: Path) -> None:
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


def speed(needle: Benchmark, frames: int, options: list[str]) -> None:
    clip = build_clip(needle, frames)
    options = [*options, "--classes", needle.classes]
    runs = {gate: run_detect(clip.path, [*options, "--gate", gate], False) for gate in ("off", "scout")}
    print(f"{frames} frames of {UHD[0]} x {UHD[1]}, across {clip.objects} aircraft\n")
    print("| Gate | Frames a second | Speed-up | Peak memory | Scanned |\n|---|---|---|---|---|")
    for gate, run in runs.items():
        rates = f"{frames / run.seconds:.2f} | {runs['off'].seconds / run.seconds:.2f}x"
        print(f"| {gate} | {rates} | {run.megabytes:.0f} MB | {run.scanned:.1%} |")
    print()
    for by in "iou", "centre":  # A box whose IoU with its label is near 0.5 counts by its centre alone.
        share = kept(clip.labels, runs["off"].found, runs["scout"].found, by).pooled
        print(f"Kept by {by}: {share.value or 0:.2%}, {share.count:,} of {share.total:,} ungated sightings")


def memory(needle: Benchmark, frames: int, options: list[str]) -> None:
    """Every frame is scanned for every class, and written to the CSV and to a marked video."""
    marked = needle.folder.with_name("marked.mp4")
    short, long = (
        run_detect(build_clip(needle, count, SMALL).path, [*options, "-o", str(marked)], False)
        for count in (frames // 10, frames)
    )
    with av.open(str(marked)) as container:
        written = container.streams.video[0].frames
    marked.unlink()
    print(
        f"Peak memory at {SMALL[0]} x {SMALL[1]}: {short.megabytes:.0f} MB for {frames // 10:,} frames and "
        f"{long.megabytes:.0f} MB for {frames:,} ({long.megabytes / short.megabytes - 1:+.1%}), "
        f"which wrote {sum(map(len, long.found)):,} rows and {written:,} marked frames"
    )


def main() -> None:
    parser = parser_for("benchmarks.video", __doc__, scenes=True)
    parser.add_argument("--only", choices=("speed", "memory"))
    parser.add_argument("--frames", type=int, default=48, help="of the 4K clip")
    parser.add_argument("--long", type=int, default=2000, help="frames of the long clip")
    args = parser.parse_args()
    needle = build("needle", args.data, args.split, args.folder, args.seed)
    options = ["--model", args.model, "--device", "cpu"]
    print(f"{cores()} cores; whole processes")
    if args.only != "memory":
        speed(needle, args.frames, options)
    if args.only != "speed":
        memory(needle, args.long, options)


if __name__ == "__main__":
    main()
