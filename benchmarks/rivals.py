"""skysift against YOLO26n-obb, on the benchmark scenes: whole processes, side by side."""

import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.arguments import header, parser_for, row
from benchmarks.measure import Run, read_table, run_detect, timed
from benchmarks.scenes import NAMES, Benchmark, build, cut_of, sought
from benchmarks.video import build_clip
from skysift.datasets.labels import Dataset
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import precision_recall
from skysift.geo.scene import Scene
from skysift.runtime.bundle import find_model
from skysift.runtime.onnx_engine import runs_int8

PEERS = Path(__file__).parent / "peers"
CASES = (*NAMES, "clip", "sahi", "start")
FRAMES = 24
INT8 = "skysift, `cpu-int8`"


def main() -> None:
    parser = parser_for("benchmarks.rivals", __doc__, scenes=True)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=CASES, help=f"of {', '.join(CASES)}")
    parser.add_argument(
        "--python", required=True, help="with ultralytics, sahi, openvino, nncf, rasterio and av"
    )
    parser.add_argument("--yolo", type=Path, required=True, help="the folder that peers/train_yolo.py filled")
    parser.add_argument("--repeats", type=int, default=1, help="the median time is printed")
    args = parser.parse_args()
    weights = args.yolo / "yolo26n-obb.pt"
    graph, int8 = weights.with_suffix(".onnx"), weights.with_suffix(".xml")
    if not int8.exists():
        tiles = args.data / "dota-tiles" / "calib" / "images"
        subprocess.run(
            [args.python, PEERS / "yolo_int8.py", graph, tiles, int8], check=True, capture_output=True
        )
    scan, tools = ([args.python, PEERS / name] for name in ("yolo_scan.py", "ultralytics_tools.py"))
    every_tile = {"YOLO, ONNX Runtime fp32": [*scan, graph], "YOLO, OpenVINO int8": [*scan, int8]}
    ours = {"skysift": "cpu"} | ({INT8: "cpu-int8"} if runs_int8(find_model(args.model)) else {})
    tile = next((args.data / "dota-tiles" / "calib" / "images").iterdir())
    run_peer([*scan, int8], tile, [], [])  # OpenVINO compiles its graph once, and keeps it.
    own_tools = {
        "sahi": {"SAHI": [*tools, "sahi", weights]},
        "start": {"`yolo predict`": [*tools, "predict", weights]},
    }

    header("Work", "Tool", "Time", "skysift is faster by", "In int8", "Peak memory", "Precision", "Recall")
    for case in args.cases:
        base = {"clip": "needle", "sahi": "sparse", "start": "dense"}.get(case, case)
        scene = build(base, args.data, args.split, args.folder, args.seed)
        if case in own_tools:
            scene = cut_of(scene, 8192 if case == "sahi" else 1024)
        source, labels = scene.folder / "images", read_dataset(scene.folder)
        if case == "clip":
            clip = build_clip(scene, FRAMES)
            source, labels = clip.path, clip.labels
        elif case in own_tools:
            [source] = source.iterdir()
        only = [scene.classes] if scene.classes else []
        options = ["--model", args.model, *(["--classes", *only] if only else [])]
        runners: dict[str, Callable[[], Run]] = {
            name: partial(run_detect, source, [*options, "--device", device], False)
            for name, device in ours.items()
        }
        scenes = [Scene(image.name, 0, 0) for image in labels.images]
        for name, command in own_tools.get(case, every_tile).items():
            runners[name] = partial(run_peer, command, source, only, scenes)
        compare(case, scene, labels, runners, args.repeats)


def run_peer(command: list[object], source: Path, only: list[str], scenes: Sequence[Scene]) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "found.csv")
        return Run(*timed([*command, source, table, *only]), 1, 0, read_table(table, scenes))


def compare(
    case: str, scene: Benchmark, labels: Dataset, runners: dict[str, Callable[[], Run]], repeats: int
) -> None:
    rounds = [{name: runner() for name, runner in runners.items()} for _ in range(repeats)]
    seconds = {name: statistics.median(runs[name].seconds for runs in rounds) for name in runners}
    for name, run in rounds[0].items():
        shares = precision_recall(sought(labels, scene.classes), run.found, scene.match)
        leads = [
            f"{seconds[name] / seconds[own]:.2f}x" if own in seconds and "skysift" not in name else ""
            for own in ("skysift", INT8)
        ]
        row(
            case,
            name,
            f"{seconds[name]:.2f} s",
            *leads,
            f"{run.megabytes:.0f} MB",
            *(f"{s.value or 0:.3f}" for s in shares),
        )


if __name__ == "__main__":
    main()
