"""The output formats, and choosing and checking them before a scan."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

from skysift.errors import SkysiftError
from skysift.files import Guard, check_writable, head
from skysift.geo.scene import Scene
from skysift.stream.parts import Add, Result, Run

FORMATS = {
    ".geojson": "outputs.geojson",
    ".gpkg": "outputs.geopackage",
    ".shp": "outputs.shapefile",
    ".kml": "outputs.kml",
    ".csv": "outputs.csv",
    ".html": "report.page",
    ".htm": "report.page",
    ".png": "report.picture",
    ".jpg": "report.picture",
    ".jpeg": "report.picture",
    ".mp4": "report.film",
}
"""The module for each ending. It has `check(path, scenes)`, `is_ours(path)` and `open_sink(path, run)`, and
`targets(path, scenes)` if it writes other files than `path`."""

TaskFormat = Literal["dota", "dota-task2"]
_TASKS = {"dota": 1, "dota-task2": 2}


class Output(NamedTuple):
    path: Path
    format: Any

    def targets(self, scenes: Sequence[Scene]) -> list[Path]:
        return self.format.targets(self.path, scenes) if hasattr(self.format, "targets") else [self.path]

    def written(self, scenes: Sequence[Scene]) -> list[Path]:
        """What to tell the user of: the file or folder that they named, or else each image's own."""
        targets = self.targets(scenes)
        whole = self.path in targets or self.path.is_dir()
        return [self.path] if whole else [target for target in targets if target.exists()]


def choose_outputs(paths: Sequence[Path], format: str | None, classes: Sequence[str]) -> list[Output]:
    """The ending picks the format, in any letter case. `format` is for the folders and zips among them."""
    if format is not None and format.lower() not in _TASKS:
        raise SkysiftError(
            f"unknown format {format!r}: choose from {', '.join(_TASKS)}, or let the ending pick one"
        )
    folders = [path for path in paths if path.is_dir() or path.suffix.lower() in ("", ".zip")] or paths
    return [
        Output(path, _format(path, format if path in folders else None, classes))
        for path in dict.fromkeys(paths)
    ]


def _format(path: Path, format: str | None, classes: Sequence[str]) -> Any:
    ending = path.suffix.lower()
    if format is None and ending in FORMATS:
        return import_module(f"skysift.{FORMATS[ending]}")
    if ending in FORMATS:
        raise SkysiftError(f"--format {format} writes a folder or a .zip, not a {ending} file such as {path}")
    if format is None and ending != ".zip":
        raise SkysiftError(
            f"cannot tell the format of {path} from its ending: use {', '.join(FORMATS)} or .zip, "
            "or --format dota for a folder"
        )
    from skysift.outputs.dota import TaskFiles

    check_writable(path, folder=ending != ".zip")
    return TaskFiles(_TASKS[(format or "dota").lower()], classes)


def check_outputs(outputs: Sequence[Output], scenes: Sequence[Scene], guard: Guard) -> None:
    """Refuse, before a scan of `scenes`, an output that could not be written after it or would do harm."""
    taken: set[Path] = set()
    for output in outputs:
        for k, target in enumerate(output.targets(scenes)):
            if k == 0 or target.exists():
                guard.check(target, output.format.is_ours)
            if (place := target.resolve()) in taken:
                raise SkysiftError(f"two outputs would both be {target}: choose other names")
            taken.add(place)
        output.format.check(output.path, scenes)


def check_stats(path: Path, guard: Guard) -> None:
    if path.suffix.lower() != ".json":
        raise SkysiftError(f"--stats writes JSON, so its name must end in .json, unlike {path}")
    guard.check(path, _is_summary)


def _is_summary(path: Path) -> bool:
    try:
        fields = json.loads(path.read_bytes()) if b'"objects"' in head(path, 32) else {}
    except ValueError:
        return False
    return {"objects", "counts", "megapixels", "scanned", "audit", "images", "failures"} <= set(fields)


@contextmanager
def writing(outputs: Sequence[Output], run: Run) -> Iterator[Add]:
    """Yield a function that gives a result to the run's summary and to every output.

    The files are finished in the order given, so a later failure costs none of the earlier ones.
    """
    with ExitStack() as stack:
        adds = [stack.enter_context(each.format.open_sink(each.path, run)) for each in reversed(outputs)]

        def add(result: Result) -> None:
            run.tally.add(result)
            for add in adds:
                add(result)

        yield add
