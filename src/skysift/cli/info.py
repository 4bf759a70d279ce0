"""skysift info"""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import typer

from skysift.cli import label_options


def info(
    subject: Annotated[
        str, typer.Argument(metavar="IMAGE|DATA|MODEL", help="A path, or a shipped model's name.")
    ],
    class_field: label_options.ClassField = None,
    rename: label_options.Rename = None,
) -> None:
    """Describe an image, a dataset or a model. A dataset's faulty rows are listed, and fail the command."""
    from skysift.api import datasets

    facts = datasets.info(subject, class_field=class_field, rename=rename)
    typer.echo("\n".join(_outline(facts, "")))
    raise typer.Exit(1 if facts.get("faults") else 0)


def _outline(facts: Mapping[str, Any], indent: str) -> Iterator[str]:
    for key, value in facts.items():
        if value in (None, "", [], {}):
            continue
        if isinstance(value, list) and (isinstance(value[0], dict) or key in ("notes", "faults")):
            value = {str(number): item for number, item in enumerate(value, 1)}
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _outline(value, indent + "  ")
        else:
            yield f"{indent}{key}: {_text(value)}"


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_text, value))
    return f"{value:.5g}" if isinstance(value, float) else str(value)
