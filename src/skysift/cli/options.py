"""Options that several commands share."""

from typing import Annotated

import typer

from skysift.errors import SkysiftError

Device = Annotated[str, typer.Option(metavar="auto|cpu|cuda", help="auto takes CUDA where PyTorch has it.")]
Gate = Annotated[str, typer.Option(metavar="scout|oan|off", help="What decides where the detector looks.")]
Model = Annotated[
    str | None,
    typer.Option(metavar="NAME|PATH", help="A model folder, or a shipped model.", show_default="dota-light"),
]


def numbers(text: str, kind: type, option: str, example: str) -> tuple:
    """The values of a comma-separated option."""
    try:
        return tuple(kind(word) for word in text.split(","))
    except ValueError as error:
        raise SkysiftError(f"{option} takes numbers such as {example}, not {text!r}") from error
