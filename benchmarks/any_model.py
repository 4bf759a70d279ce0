"""A YOLO export with the gate that a scan learns for it, against its own ungated scan: whole processes."""

import ast
import os
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import onnx

from benchmarks.arguments import header, parser_for, row
from benchmarks.lone import materials, strewn
from benchmarks.measure import Run, run_detect
from benchmarks.scenes import Benchmark, build, cut_of
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import kept
from skysift.runtime.model import plain

CASES = {
    "sparse": ("sparse", "scout", False),
    "renamed": ("sparse", "scout", True),
    "imagenet": ("sparse", "imagenet", False),
    "cut": ("cut", "scout", False),
    "cut-renamed": ("cut", "scout", True),
    "cut-imagenet": ("cut", "imagenet", False),
    "lone": ("lone", "scout", False),
    "lone-renamed": ("lone", "scout", True),
    "dense": ("dense", "scout", False),
}
"""The scene, the gate, and whether the classes get names that the scout does not know."""
CUT, LONE = 12000, 60
"""The side of the cut of *sparse*, and how many objects are strewn over a copy of that."""


def renamed(graph: Path, target: Path) -> dict[str, str]:
    """Write a copy whose classes have meaningless names, and give the true name for each."""
    model = onnx.load(graph)
    [entry] = (entry for entry in model.metadata_props if entry.key == "names")
    names = ast.literal_eval(entry.value)
    entry.value = str({k: f"kind {k}" for k in names})
    onnx.save(model, target)
    return {f"kind {k}": name for k, name in names.items()}


def measured(source: Path, graph: Path, gate: str, names: dict[str, str]) -> tuple[Run, float]:
    """The run, with its classes spelt as in the labels, and its processor time."""
    before = sum(os.times()[2:4])
    run = run_detect(source, ["--model", str(graph), "--gate", gate], False)
    found = [replace(each, classes=tuple(plain(names.get(n, n)) for n in each.classes)) for each in run.found]
    return replace(run, found=found), sum(os.times()[2:4]) - before


def scene_of(name: str, args: Namespace) -> Benchmark:
    scene = build("dense" if name == "dense" else "sparse", args.data, args.split, args.folder, args.seed)
    if name in ("cut", "lone"):
        scene = cut_of(scene, CUT)
    return strewn(scene, materials(args.data, args.split)[0], LONE, args.seed) if name == "lone" else scene


def main() -> None:
    parser = parser_for("benchmarks.any_model", __doc__, scenes=True)
    parser.add_argument("graph", type=Path, help="an Ultralytics ONNX export")
    parser.add_argument("cases", nargs="*", metavar="CASE", default=CASES, help=f"of {', '.join(CASES)}")
    args, ungated = parser.parse_intermixed_args(), {}
    header("Case", "Time", "Speed-up", "CPU time", "Speed-up", "Scanned", "Boxes", "Kept", "Confident kept")
    with tempfile.TemporaryDirectory() as scratch:
        names = renamed(args.graph, disguised := Path(scratch, "renamed.onnx"))
        for case in args.cases:
            name, gate, disguise = CASES[case]
            folder = scene_of(name, args).folder
            if name not in ungated:
                off, cpu = ungated[name] = measured(folder / "images", args.graph, "off", names)
                boxes = f"{sum(map(len, off.found)):,}"
                row(f"{name}, ungated", f"{off.seconds:.1f} s", "", f"{cpu:.1f} s", "", "100%", boxes, "", "")
            (off, off_cpu), graph = ungated[name], disguised if disguise else args.graph
            run, cpu = measured(folder / "images", graph, gate, names)
            shares = (kept(labels, off.found, run.found).pooled for labels in (read_dataset(folder), None))
            row(
                case,
                f"{run.seconds:.1f} s",
                f"{off.seconds / run.seconds:.2f}x",
                f"{cpu:.1f} s",
                f"{off_cpu / cpu:.2f}x",
                f"{run.scanned:.1%}",
                f"{sum(map(len, run.found)):,}",
                *(f"{share.count:,} of {share.total:,}" for share in shares),
            )


if __name__ == "__main__":
    main()
