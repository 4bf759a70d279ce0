"""Build the scenes, scan each under every gate, and print the table."""

import argparse
import compileall
import os
import statistics
from dataclasses import replace
from pathlib import Path

import skysift
from benchmarks.measure import Run, run_detect
from benchmarks.scenes import NAMES, Benchmark, build
from skysift.demo.scene import write_scene
from skysift.evaluation.gating import Share, kept, precision_recall
from skysift.evaluation.scoring import score
from skysift.formats.datasets import read_dataset
from skysift.formats.labels import Dataset
from skysift.imagery import open_raster
from skysift.runtime.engine import cores

COLUMNS = (
    "Scene",
    "Gate",
    "Time",
    "Speed-up",
    "Peak memory",
    "Scanned",
    "mAP",
    "Precision",
    "Recall",
    "Kept",
    "Lone kept",
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "scenes", nargs="*", metavar="SCENE", help=f"of {', '.join(NAMES)} and start; all by default"
    )
    parser.add_argument(
        "--data", type=Path, default=os.environ.get("SKYSIFT_DATA"), help="default: $SKYSIFT_DATA"
    )
    parser.add_argument(
        "--split", choices=("val", "calib"), default="val", help="tune on calib, report on val"
    )
    parser.add_argument("--seed", type=int, default=0, help="another seed lays the mosaics out afresh")
    parser.add_argument("--gates", default="scout,oan", help="to compare with --gate off")
    parser.add_argument("--repeats", type=int, default=1, help="the median time is printed")
    parser.add_argument("--model", default="dota-light")
    parser.add_argument(
        "--folder", type=Path, default=Path(__file__).parent / "scenes", help="keeps the scenes"
    )
    args = parser.parse_args()
    if args.data is None:
        parser.error("give the folder of real imagery with --data or SKYSIFT_DATA")
    if unknown := set(args.scenes) - {*NAMES, "start"}:
        parser.error(f"unknown scene {unknown.pop()}")
    compileall.compile_dir(Path(skysift.__file__).parent, quiet=1)  # As pip does when it installs.
    names, options = args.scenes or [*NAMES, "start"], ["--model", args.model, "--device", "cpu"]
    built = [build(name, args.data, args.split, args.folder, args.seed) for name in names if name != "start"]

    print(f"\n{cores()} cores; whole processes; accuracy at the model's default score\n")
    print(_row(*COLUMNS), _row(*["---"] * len(COLUMNS)), sep="\n")
    notes = [note for bench in built for note in compare(bench, args.gates.split(","), options, args.repeats)]
    if "start" in names:
        notes.append(cold_start(build("dense", args.data, args.split, args.folder, args.seed), options))
    print("", *notes, sep="\n")


def compare(benchmark: Benchmark, gates: list[str], options: list[str], repeats: int) -> list[str]:
    """Print a scene's rows, and return notes on its classes."""
    labels, by = read_dataset(benchmark.folder), benchmark.match
    options = options + (["--classes", benchmark.classes] if benchmark.classes else [])
    runs: dict[str, list[Run]] = {gate: [] for gate in ("off", *gates)}
    for _ in range(repeats):
        for gate in runs:
            runs[gate].append(
                run_detect(benchmark.folder / "images", [*options, "--gate", gate], by == "iou")
            )
    seconds, notes = {gate: statistics.median(run.seconds for run in runs[gate]) for gate in runs}, []
    for gate, (run, *_) in runs.items():
        share, ap = kept(labels, runs["off"][0].found, run.found, by), score(labels, run.found).ap
        mean = statistics.mean(ap[name] for name in ap if benchmark.classes in (None, name))
        precision, recall = precision_recall(_sought(labels, benchmark.classes), run.found, by)
        cells = [f"{seconds[gate]:.1f} s", f"{seconds['off'] / seconds[gate]:.2f}x"]
        cells += [f"{max(each.megabytes for each in runs[gate]):.0f} MB", f"{run.scanned:.1%}"]
        cells += [
            f"{mean:.3f}" if by == "iou" else "",
            f"{precision.value or 0:.3f}",
            f"{recall.value or 0:.3f}",
        ]
        cells += [_share(share.pooled), _share(share.lone)] if gate != "off" else ["", ""]
        print(_row(benchmark.name, gate, *cells), flush=True)
        if losses := [
            f"{name} {s.count}/{s.total}" for name, s in share.classes.items() if s.count < s.total
        ]:
            notes.append(f"{benchmark.name}, {gate}, classes with a loss: {', '.join(losses)}")
        if run.lowered:
            notes.append(
                f"{benchmark.name}, {gate}: times that the audit lowered the thresholds: {run.lowered}"
            )
    return notes


def cold_start(dense: Benchmark, options: list[str]) -> str:
    path = dense.folder.with_name("start.tif")
    with open_raster(dense.folder / "images" / "dense.tif") as raster:
        write_scene(raster.read(0, 0, 1024, 1024).rgb, path)
    runs = [run_detect(path, options, geojson=True) for _ in range(7)]
    seconds = statistics.median(run.seconds for run in runs)
    return (
        f"One 1024 px GeoTIFF, {len(runs[0].found[0])} boxes, start to output: {seconds:.2f} s (median of 7)"
    )


def _sought(labels: Dataset, name: str | None) -> Dataset:
    """The labels in which objects of other classes than `name` count for nothing."""
    images = (replace(image, difficult=image.difficult | (image.names != name)) for image in labels.images)
    return replace(labels, images=tuple(images)) if name else labels


def _share(share: Share) -> str:
    return f"{share.value:.2%} of {share.total:,}" if share.total else "none"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
