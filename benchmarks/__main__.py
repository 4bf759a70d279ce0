"""Build the scenes, scan each under every gate, and print the table."""

import statistics

import skysift
from benchmarks import safety
from benchmarks.arguments import header, parser_for, row
from benchmarks.measure import Run, run_detect, run_in_python
from benchmarks.scenes import NAMES, Benchmark, build, sought
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import kept, precision_recall
from skysift.evaluation.scoring import score
from skysift.runtime.engine import cores

COLUMNS = ("Scene", "Gate", "Time", "Speed-up", "Peak memory", "Scanned", "mAP", "Precision", "Recall")


def main() -> None:
    parser = parser_for("benchmarks", __doc__, scenes=True)
    parser.add_argument("scenes", nargs="*", metavar="SCENE", default=NAMES, help=f"of {', '.join(NAMES)}")
    parser.add_argument("--gates", default="scout,oan", help="to compare with --gate off")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--repeats", type=int, default=1, help="the median time is printed")
    args = parser.parse_args()
    if unknown := set(args.scenes) - set(NAMES):
        parser.error(f"unknown scene {unknown.pop()}")
    options, model = ["--model", args.model, "--device", args.device], skysift.load(args.model, args.device)
    built = [build(name, args.data, args.split, args.folder, args.seed) for name in args.scenes]

    print(f"\n{cores()} cores; whole processes; accuracy at the model's default score\n")
    header(*COLUMNS, *safety.COLUMNS, "Lost, gained")
    gates = args.gates.split(",")
    notes = [note for bench in built for note in compare(bench, gates, options, model, args.repeats)]
    print("", *notes, sep="\n")


def compare(
    benchmark: Benchmark, gates: list[str], options: list[str], model: skysift.Model, repeats: int
) -> list[str]:
    """Print a scene's rows, and return notes on its classes."""
    labels, by = read_dataset(benchmark.folder), benchmark.match
    runs: dict[str, list[Run]] = {gate: [] for gate in ("off", *gates)}
    for _ in range(repeats):
        for gate in runs:
            words = [*options, *benchmark.options, "--gate", gate]
            runs[gate].append(run_detect(benchmark.images, words, by == "iou"))
    seconds, notes = {gate: statistics.median(run.seconds for run in runs[gate]) for gate in runs}, []
    ungated = runs["off"][0].found
    for gate, (run, *_) in runs.items():
        share, ap = kept(labels, ungated, run.found, by), score(labels, run.found).ap
        mean = statistics.mean(ap[name] for name in ap if benchmark.classes in (None, name))
        shares = precision_recall(sought(labels, benchmark.classes), run.found, by)
        cells = [f"{seconds[gate]:.1f} s", f"{seconds['off'] / seconds[gate]:.2f}x"]
        cells += [f"{max(each.megabytes for each in runs[gate]):.0f} MB", f"{run.scanned:.1%}"]
        cells += [f"{mean:.3f}" if by == "iou" else "", *(f"{each.value or 0:.3f}" for each in shares)]
        if gate == "off":
            cells += [""] * (len(safety.COLUMNS) + 1)
        else:  # Only Python's results say which windows ran.
            gated = run_in_python(benchmark, benchmark.images, model, gate).found
            own = kept(labels, run.found, ungated, by).pooled
            changes = ", ".join(str(each.total - each.count) for each in (share.pooled, own))
            cells += [*safety.figures(benchmark, labels, ungated, gated), changes]
        row(benchmark.name, gate, *cells)
        if losses := [
            f"{name} {s.count}/{s.total}" for name, s in share.classes.items() if s.count < s.total
        ]:
            notes.append(f"{benchmark.name}, {gate}, classes with a loss: {', '.join(losses)}")
        if run.lowered:
            notes.append(
                f"{benchmark.name}, {gate}: times that the audit lowered the thresholds: {run.lowered}"
            )
    return notes


if __name__ == "__main__":
    main()
