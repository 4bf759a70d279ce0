"""Options that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skysift.errors import SkysiftError

if TYPE_CHECKING:
    from skysift.geo.scene import Scene

Device = Annotated[
    str,
    typer.Option(
        metavar="auto|cpu|cpu-float|cpu-int8|cuda",
        help="auto takes CUDA where PyTorch has it. cpu-int8 is faster than cpu, and cpu-float exact.",
    ),
]
Gate = Annotated[str, typer.Option(metavar="scout|oan|off", help="What decides where the detector looks.")]
Model = Annotated[
    str | None,
    typer.Option(
        metavar="NAME|PATH",
        help="A model folder, a shipped model, or an Ultralytics ONNX export.",
        show_default="dota-light",
    ),
]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace existing files even if skysift did not write them.")
]
Scales = Annotated[
    str | None, typer.Option(metavar="0.5,1,1.5", help="Scan at each of these sizes, and pool the boxes.")
]


def numbers(text: str, kind: type, option: str, example: str) -> tuple:
    """The values of a comma-separated option."""
    try:
        return tuple(kind(word) for word in text.split(","))
    except ValueError as error:
        raise SkysiftError(f"{option} takes numbers such as {example}, not {text!r}") from error


def check_stats(stats: Path | None, scenes: Sequence["Scene"], inputs: Sequence[Path]) -> None:
    from skysift.outputs.results import check_output

    if stats:
        if stats.suffix.lower() != ".json":
            raise SkysiftError(f"--stats writes JSON, so its name must end in .json, unlike {stats}")
        check_output(stats, None, scenes, inputs=inputs, also=[".json"])
