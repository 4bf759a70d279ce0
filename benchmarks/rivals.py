"""skysift against YOLO26n-obb, on the benchmark scenes: whole processes, side by side."""

import argparse
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import skysift
from benchmarks import safety
from benchmarks.arguments import header, parser_for, row
from benchmarks.measure import Run, read_table, run_detect, run_in_python, timed
from benchmarks.scenes import NAMES, Benchmark, build, cut_of, sought
from benchmarks.survey_inputs import full_size_photos
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import precision_recall
from skysift.geo.scene import Scene
from skysift.imagery import open_raster
from skysift.scan.pipeline import Scanner

PEERS = Path(__file__).parent / "peers"
CASES = (*NAMES, "cars", "sahi", "start", "photos")
CUTS = {"cars": ("cars", 8192), "sahi": ("sparse", 8192), "start": ("dense", 1024)}
"""The cases that are the top left of a scene, with their sides."""
OURS, PYTHON, FLOATS = "skysift", "skysift, from Python", "skysift, `cpu-float`"
UNGATED = "skysift, from Python, ungated"
FASTEST, PLAIN = "YOLO, OpenVINO int8", "YOLO, ONNX Runtime fp32"
ZOOMS = (1, 1.25, 1.5, 2)
"""For cars, the peer is enlarged by each in turn until its recall is skysift's."""
ENOUGH = 10
"""A run of so many seconds is not repeated."""

Runners = dict[str, Callable[[], Run]]


def main() -> None:
    parser = parser_for("benchmarks.rivals", __doc__, scenes=True)
    parser.add_argument("cases", nargs="*", metavar="CASE", default=CASES, help=f"of {', '.join(CASES)}")
    parser.add_argument("--python", required=True, help="with ultralytics, sahi, openvino, nncf and rasterio")
    parser.add_argument("--yolo", type=Path, required=True, help="holds yolo26n-obb.pt and its ONNX export")
    parser.add_argument("--repeats", type=int, default=1, help="the median time is printed")
    args = parser.parse_args()
    if unknown := set(args.cases) - set(CASES):
        parser.error(f"unknown case {unknown.pop()}")
    tiles, int8 = args.data / "dota-tiles" / "calib" / "images", args.yolo / "yolo26n-obb.xml"
    if not int8.exists():
        command = [args.python, PEERS / "yolo_int8.py", int8.with_suffix(".onnx"), tiles, int8]
        subprocess.run(command, check=True, capture_output=True)
    # OpenVINO compiles its graph once, and keeps it.
    run_peer([args.python, PEERS / "yolo_scan.py", int8], next(tiles.iterdir()), [], [])

    model = skysift.load(args.model, "cpu")
    if scenes := [case for case in args.cases if case != "photos"]:
        speeds = "Time", "skysift is faster by", "In floats", "Peak memory"
        header("Work", "Tool", *speeds, "Scanned", "Precision", "Recall")
        losses = {case: compare(case, args, model) for case in scenes}
        print()
        header("Work", *safety.COLUMNS)
        for case, cells in losses.items():
            row(case, *cells)
    if "photos" in args.cases:
        print()
        photos(args, model)


def compare(case: str, args: argparse.Namespace, model: skysift.Model) -> list[str]:
    """Print a case's rows, and return what its gate lost."""
    base, side = CUTS.get(case, (case, None))
    scene = build(base, args.data, args.split, args.folder, args.seed)
    scene = cut_of(scene, side) if side else scene
    labels = sought(read_dataset(scene.folder), scene.classes)
    source = labels.images[0].image if side else scene.images
    if case != "cars" and scene.zoom:
        _check_zoom(labels.images[0].image, Scanner(model, scene.classes and [scene.classes]))
    options = ["--model", args.model, *scene.options, "--device"]
    runners: Runners = {
        OURS: partial(run_detect, source, [*options, "cpu"], False),
        PYTHON: partial(run_in_python, scene, source, model),
        FLOATS: partial(run_detect, source, [*options, "cpu-float"], False),
        UNGATED: partial(run_in_python, scene, source, model, "off"),
    }
    runs = {name: [runner()] for name, runner in runners.items()}

    def accuracy(name: str) -> list[float]:
        return [share.value or 0 for share in precision_recall(labels, runs[name][0].found, scene.match)]

    for name, runner in _peers(case, args, scene, source, [image.name for image in labels.images]).items():
        runners[name], runs[name] = runner, [runner()]
        if case == "cars" and accuracy(name)[1] >= accuracy(OURS)[1]:
            break
    for _ in range(args.repeats - 1):
        for name in (name for name in runners if name != UNGATED and runs[name][0].seconds < ENOUGH):
            runs[name].append(runners[name]())
    seconds = {name: statistics.median(run.seconds for run in own) for name, own in runs.items()}
    for name, (run, *_) in runs.items():
        leads = [f"{seconds[name] / seconds[own]:.2f}x" * (OURS not in name) for own in (OURS, FLOATS)]
        cells = [f"{seconds[name]:.2f} s", *leads, _memory(run), f"{run.scanned:.0%}"]
        row(case, name, *cells, *(f"{share:.3f}" for share in accuracy(name)))
    return safety.figures(scene, labels, runs[UNGATED][0].found, runs[PYTHON][0].found)


def _memory(run: Run) -> str:
    return f"{run.megabytes:.0f} MB" if run.megabytes else ""


def _peers(case: str, args: argparse.Namespace, scene: Benchmark, source: Path, names: list[str]) -> Runners:
    def peer(script: str, *before: object, after: Sequence[object] = ()) -> Callable[[], Run]:
        words = [*filter(None, [scene.classes]), *after]
        return partial(run_peer, [args.python, PEERS / script, *before], source, words, names)

    weights, graph, int8 = (args.yolo / f"yolo26n-obb.{ending}" for ending in ("pt", "onnx", "xml"))
    return {
        "sahi": {"SAHI": peer("ultralytics_tools.py", "sahi", weights)},
        "start": {"`yolo predict`": peer("ultralytics_tools.py", "predict", weights)},
        "cars": {f"{FASTEST}, at {zoom}x": peer("yolo_scan.py", int8, after=[zoom]) for zoom in ZOOMS},
        "dense": {FASTEST: peer("yolo_scan.py", int8), PLAIN: peer("yolo_scan.py", graph)},
    }.get(case, {FASTEST: peer("yolo_scan.py", int8)})


def _check_zoom(image: Path, scanner: Scanner) -> None:
    with open_raster(image) as raster:
        [views] = scanner.plan(raster, scanner.resolution(raster)).scales
    if zooms := [view.fx for view in views if view.role != "reduced" and view.fx != 1]:
        print(f"This model sees {image.name} at {zooms} times its size, and the peer does not")


def run_peer(command: list[object], source: Path, words: list[object], names: Sequence[str]) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        table = Path(scratch, "found.csv")
        cost = timed([*command, source, table, *words])
        return Run(*cost, 1, 0, read_table(table, [Scene(name, 0, 0) for name in names]))


def photos(args: argparse.Namespace, model: skysift.Model) -> None:
    """A real flight, brought to 20 megapixels, to one GeoPackage. It has no labels, and no peer does this."""
    card = full_size_photos(args.data, args.folder)
    header("Photos", "Tool", "Time", "Photos a second", "Peak memory", "Distinct objects")
    count = len(list(card.glob("*.JPG")))
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "found.gpkg")
        command = partial(run_detect, card, geojson=False)
        options = ["--model", args.model, "-o", str(output), "--overwrite", "--device"]
        runners: Runners = {
            OURS: partial(command, [*options, "cpu"]),
            PYTHON: partial(run_in_python, Benchmark("", card), card, model, output=output, overwrite=True),
            FLOATS: partial(command, [*options, "cpu-float"]),
        }
        for name, runner in runners.items():
            runs = [runner() for _ in range(args.repeats)]
            seconds = statistics.median(run.seconds for run in runs)
            objects = sum(map(len, skysift.read(output)))
            row(count, name, f"{seconds:.2f} s", f"{count / seconds:.1f}", _memory(runs[0]), objects)


if __name__ == "__main__":
    main()
