"""skysift info"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer


def info(
    subject: Annotated[
        str, typer.Argument(metavar="IMAGE|DATA|MODEL", help="A path, or a shipped model's name.")
    ],
) -> None:
    """Describe an image, a dataset or a model. A dataset's faulty rows are listed, and fail the command."""
    from skysift.datasets.description import describe_dataset
    from skysift.imagery import IMAGE_SUFFIXES, describe_raster
    from skysift.imagery.inputs import VIDEO_SUFFIXES, is_url
    from skysift.runtime.bundle import MANIFEST, SHIPPED, find_model, read_manifest
    from skysift.runtime.loading import is_graph, load

    path = Path(subject)
    facts: dict[str, Any]
    if is_url(subject) or (path.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES and not path.is_dir()):
        facts = describe_raster(subject)
    elif is_graph(path) or (path.suffix.lower() == ".pt" and not path.is_dir()):
        facts = load(path).manifest.model_dump(mode="json")
    elif (path / MANIFEST).exists() or (not path.exists() and (SHIPPED / path).exists()):
        facts = read_manifest(find_model(subject)).model_dump(mode="json")
    else:
        facts = describe_dataset(path)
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
