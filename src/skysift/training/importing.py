"""From an mmrotate checkpoint to a model folder."""

import pickle
import re
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor

from skysift.datasets.classes import DOTA_CLASSES
from skysift.errors import SkysiftError, first_problem
from skysift.files import staging
from skysift.nn.architectures import overlaid
from skysift.nn.config import NetworkConfig
from skysift.nn.grids import MEAN, STD
from skysift.nn.network import Network
from skysift.runtime.bundle import Manifest, Thresholds, write_manifest
from skysift.training.export.graphs import export
from skysift.training.mmrotate import settings
from skysift.training.mmrotate.weights import CLASS_LAYERS, fill

ANGLES = ("le90", "le135", "oc")
MIN_SCORE = 0.3
"""What mmrotate shows by default. `calibrate` chooses a better one from labels."""


def import_checkpoint(
    path: Path, output: Path, classes: Sequence[str] | None, angles: str | None, log: Callable[[str], None]
) -> Manifest:
    network, manifest = read_checkpoint(path, classes, angles, log)
    with staging(output) as folder:
        export(network, folder)
        write_manifest(manifest, folder)
    return manifest


def read_checkpoint(
    path: Path,
    classes: Sequence[str] | None = None,
    angles: str | None = None,
    log: Callable[[str], None] = print,
) -> tuple[Network, Manifest]:
    """The detector in the checkpoint. Its gates are untrained, so they have no thresholds."""
    if angles not in (None, *ANGLES):
        raise SkysiftError(f"unknown angle convention {angles!r}; choose from {', '.join(ANGLES)}")
    try:
        weights, meta = _load(path)
        named = next((word for word in re.split(r"[^a-z0-9]", path.stem.lower()) if word in ANGLES), None)
        config, resize = _settings(weights, meta, angles or named, log)
        names = _classes(weights, config, classes or meta.get("CLASSES"), log)
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            network = Network(config, len(names)).eval()
        fill(network, weights)
    except SkysiftError as error:
        raise SkysiftError(f"cannot import {path}: {error}") from error
    return network, Manifest(
        classes=names,
        normalisation={"mean": MEAN, "std": STD},
        resize=resize,
        rivals=False,
        thresholds=Thresholds(min_score=MIN_SCORE),
        architecture=config.model_dump(mode="json"),
        training={"imported_from": path.name},
        terms="Imported: the terms of the checkpoint and of its training data apply.",
    )


def _load(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, "cpu", weights_only=True)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise SkysiftError(error.strerror) from error
    except Exception as error:  # A damaged file can fail anywhere in the unpickler.
        code = isinstance(error, pickle.UnpicklingError) and re.search(r"GLOBAL (\S+)", str(error))
        reason = f"it holds a pickled {code[1]}, and skysift loads only weights" if code else None
        raise SkysiftError(reason or "it is not a whole PyTorch checkpoint") from error
    weights = content.get("state_dict", content) if isinstance(content, dict) else None
    if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise SkysiftError("it holds no state_dict of tensors")
    meta = content.get("meta")
    weights = {str(key).removeprefix("module."): value for key, value in weights.items()}
    return weights, meta if isinstance(meta, dict) else {}


def _settings(
    weights: dict[str, Tensor], meta: dict[str, Any], angles: str | None, log: Callable[[str], None]
) -> tuple[NetworkConfig, tuple[int, int] | None]:
    text, resize = meta.get("config"), None
    if "dataset_meta" in meta or "cfg" in meta:
        raise SkysiftError("it comes from mmrotate 1.x, whose coders and anchors differ from those of 0.x")
    try:
        if text:
            stored = settings.parse(text)
            fields, resize = settings.from_config(stored), settings.whole_image_size(stored)
        else:
            fields = settings.from_keys(list(weights), angles)
            if fields["arch"] == "faster-rcnn-o" and len(weights.get("rpn_head.rpn_reg.bias", ())) == 3 * 6:
                fields["arch"] = "oriented-rcnn"
            log(
                f"The checkpoint holds no config, so it gets mmrotate's settings for {fields['arch']} on DOTA"
            )
        config = NetworkConfig.model_validate(overlaid(fields, {"backbone": {"frozen": True}}))
    except ValidationError as error:
        raise SkysiftError(f"its config: {first_problem(error)}") from error
    except (LookupError, TypeError, AttributeError, ValueError, SyntaxError, RecursionError) as error:
        raise SkysiftError(f"its config is not one of mmrotate 0.x ({error!r})") from error
    if config.two_stage:  # mmrotate cuts a crowd short at its count of proposals.
        config = config.model_copy(update={"proposals": config.proposals.model_copy(update={"confident": 1})})
    return config, resize


def _classes(
    weights: dict[str, Tensor], config: NetworkConfig, names: Any, log: Callable[[str], None]
) -> tuple[str, ...]:
    layer = next((weights[key] for name in CLASS_LAYERS if (key := f"{name}.bias") in weights), None)
    names = [names] if isinstance(names, str) else names  # As a tuple of one without its comma comes out.
    if layer is None:
        count = len(names or DOTA_CLASSES[:15])  # The missing layer is named with the other faults.
    else:
        count = layer.numel() - 1 if config.two_stage else layer.numel() // config.anchors.count
    if not names and count == 15:
        log("The checkpoint names no classes, so it gets DOTA-v1.0's; --classes gives others")
        names = DOTA_CLASSES[:count]
    names = tuple(map(str, names or ()))
    if not count or len(names) != count or len(set(names)) != count:
        raise SkysiftError(f"it has {count} classes and {len(set(names))} names; list them with --classes")
    return names
