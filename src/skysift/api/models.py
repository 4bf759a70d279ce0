"""Bringing models in, and writing their graphs. PyTorch loads only when one of these is called."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from skysift.files import staging
from skysift.runtime.bundle import Manifest, find_model, read_manifest, write_manifest
from skysift.runtime.loading import require_torch
from skysift.training.folders import check_new_model

Angles = Literal["le90", "le135", "oc"]


def import_checkpoint(
    checkpoint: str | Path,
    output: str | Path,
    *,
    classes: str | Sequence[str] | None = None,
    angles: Angles | None = None,
    log: Callable[[str], None] = print,
) -> Manifest:
    """Turn an mmrotate 0.x checkpoint into a model in `output`. No pickled code runs.

    `classes` replaces the checkpoint's class names. `angles` is the convention of one without a config.
    """
    require_torch("importing")
    check_new_model(Path(output))
    from skysift.training import importing

    if isinstance(classes, str):
        classes = [name.strip() for name in classes.split(",") if name.strip()]
    return importing.import_checkpoint(Path(checkpoint), Path(output), classes, angles, log)


def export(model: str | Path, output: str | Path) -> Manifest:
    """Copy `model` to `output`, with ONNX graphs made afresh from its weights and its `model.json`."""
    require_torch("exporting")
    check_new_model(Path(output))
    from skysift.runtime.torch_engine import load_network
    from skysift.training.export.graphs import export as write_graphs

    source = find_model(model)
    manifest = read_manifest(source)
    network = load_network(source, manifest)
    with staging(Path(output)) as folder:
        write_graphs(network, folder)
        write_manifest(manifest, folder)
    return manifest
