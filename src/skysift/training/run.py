"""From datasets to a model folder: train, export, calibrate."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from skysift.datasets.renaming import new_names
from skysift.errors import SkysiftError
from skysift.evaluation.scoring import Scores, score
from skysift.files import staging
from skysift.nn.config import NetworkConfig
from skysift.nn.grids import MEAN, STD
from skysift.nn.network import Network
from skysift.nn.scout import Scout
from skysift.runtime.bundle import MANIFEST, WEIGHTS, Manifest, Thresholds, find_model, read_manifest
from skysift.runtime.model import Model
from skysift.runtime.torch_engine import TorchEngine, load_network, pick_device
from skysift.training import checkpoint, curves
from skysift.training.config import TrainConfig, build_config
from skysift.training.data.chips import AS_LABELLED, Intake, Naming, in_parts
from skysift.training.data.corpus import Corpus, load_corpus, scratch_spool
from skysift.training.data.sampling import RandomWindows, Sampler, check_shareable
from skysift.training.data.tiles import FixedTiles
from skysift.training.export.graphs import export
from skysift.training.folders import check_new_model, check_resumed_model
from skysift.training.gates.calibration import LOWEST, calibrate_folder
from skysift.training.loop import Fitted, fit
from skysift.training.ranks import Ranks, join
from skysift.training.validation import detect_chips

STAND_INS = 300
"""With nothing held out, thresholds come from at most this many of the chips trained on."""
Log = Callable[[str], None]


def train(
    data: Sequence[Path],
    output: Path,
    recipe: str | Path | None,
    overrides: dict[str, Any],
    start: str | Path | None,
    device: str,
    log: Log,
    naming: Naming = AS_LABELLED,
) -> Manifest:
    """Train, or carry on from `output`'s checkpoint, and leave a model there. `start` is fine-tuned.

    Of several processes, only the first logs, reads `start`, and writes more than scratch in `output`.
    """
    target = pick_device(device, log)
    ranks, path = join(target), output / checkpoint.NAME
    log = log if ranks.rank == 0 else lambda _: None
    parent = None if start is None else ranks.first(lambda: read_manifest(find_model(start)))
    config = _same(ranks.each(lambda: _configure(recipe, overrides, start, parent)), "settings")
    check_shareable(config.schedule, ranks)
    run: dict[str, Any] = {
        "settings": config.model_dump(mode="json"),
        "starting model": start and Path(start).name,
        "--class-field": naming.class_field,
        "--rename": new_names(naming.rename) or None,
    }
    ranks.first(lambda: _check_resumable(path, run))
    with ExitStack() as scratch:
        corpus = _read(data, output, replace(intake(config), naming=naming), ranks, scratch)
        _describe(corpus, log)
        run["data"] = corpus.digest
        if finished := ranks.first(lambda: _check_resumable(path, run)):
            log(f"The run in {output} has finished already")
            return finished
        config = config.model_copy(update={"network": with_lengths(config, corpus, parent)})
        torch.manual_seed(config.schedule.seed)
        fresh = ranks.rank == 0 and not path.exists()
        network = ranks.own(lambda: _network(config, corpus, start, parent, fresh))
        batches, manifest = sampler(corpus, config, ranks), draft_manifest(config, corpus, parent)

        def validate(average: Network) -> Scores | None:
            if not any(chip.occupied for chip in corpus.calib):
                return None
            model = Model(manifest, TorchEngine(average, target))
            return score(corpus.labels_of(corpus.calib), detect_chips(model, corpus, corpus.calib))

        if isinstance(batches, FixedTiles):
            log(f"{len(batches.tiles):,} tiles hold an object, so an epoch is {batches.epoch:,} steps")
        crew = f", in {ranks.size} processes" if ranks.size > 1 else ""
        log(f"Training for up to {batches.steps:,} steps on {target.type}{crew}")
        fitted = fit(
            network, batches, batches.steps, target, log, path=path, run=run, validate=validate, ranks=ranks
        )
        log("Exporting and calibrating")
        return ranks.first(lambda: _finish(fitted, manifest, _sampled(corpus, config), output))


def intake(config: TrainConfig) -> Intake:
    return Intake(
        whole=config.tiling.mode == "grid",
        resize=config.resize,
        headed=config.network.heading,
        upright=config.network.upright,
        learn_difficult=config.learn_difficult,
        only=config.classes,
        hold_out=config.hold_out,
    )


def sampler(corpus: Corpus, config: TrainConfig, ranks: Ranks) -> Sampler:
    if config.tiling.mode == "random":
        return RandomWindows(corpus, config.schedule, config.augmentation, ranks, config.datasets)
    return FixedTiles(corpus, config.schedule, config.augmentation, config.tiling, ranks)


def _same(values: Sequence[Any], what: str) -> Any:
    if any(value != values[0] for value in values):
        raise SkysiftError(f"the machines' {what} differ; give each the same")
    return values[0]


def _configure(
    recipe: str | Path | None, overrides: dict[str, Any], start: str | Path | None, parent: Manifest | None
) -> TrainConfig:
    if parent is None:
        config = build_config(recipe, overrides)
        if config.renew:
            raise SkysiftError("renew is for fine-tuning; name the model to start from with --model")
        return config
    if parent.foreign:
        raise SkysiftError(f"{start} is another tool's detector, which cannot be fine-tuned here")
    config = build_config(recipe, overrides, parent.architecture)
    new, old = config.network, NetworkConfig.model_validate(parent.architecture)
    old = old.model_copy(update={"heading": old.heading or new.heading})
    for part, settings in new.parts().items():
        if part not in config.renew and settings != old.parts()[part]:
            cure = "" if part == "features" else f', or set renew = ["{part}"]'
            raise SkysiftError(
                f"a fine-tuned model keeps the network of {start}; leave its settings out{cure}"
            )
    return config


def _read(data: Sequence[Path], output: Path, how: Intake, ranks: Ranks, scratch: ExitStack) -> Corpus:
    """One process on each machine decodes the images, and the others there map its file."""

    def decode() -> Corpus:
        spool = scratch.enter_context(scratch_spool(output, ranks.machine))
        return load_corpus(data, spool, intake=how)

    corpora = ranks.each(lambda: None if ranks.local else decode(), slow=True)
    _same([corpus.digest for corpus in corpora if corpus], "data")
    corpus = corpora[ranks.rank - ranks.local]
    assert corpus is not None
    return corpus


def _describe(corpus: Corpus, log: Log) -> None:
    for each in corpus.datasets:
        held = (
            f"{each['objects']:,} objects of {', '.join(each['classes'])}"
            if each["objects"]
            else "empty ground"
        )
        log(f"{each['name']}: {held}; {each['chips']:,} images, and {each['held_out_chips']:,} held out")
    for note in corpus.notes:
        log(note)
    if not any(chip.occupied for chip in corpus.calib):
        log("No objects are held out: thresholds will come from the images trained on, with no score")


def _check_resumable(path: Path, run: dict[str, Any]) -> Manifest | None:
    """Returns the run's model if it has one. That is never written again: the user may have edited it."""
    if not path.exists():
        check_new_model(path.parent)
        return None
    header = checkpoint.read_header(path)
    earlier = header["run"]
    earlier["settings"] = TrainConfig.model_validate(earlier["settings"]).model_dump(mode="json")
    for key in run:
        if earlier.get(key) != run[key]:
            raise SkysiftError(f"{path.parent} holds a run whose {key} differed; choose another folder")
    if (path.parent / MANIFEST).exists() and (path.parent / WEIGHTS).exists():
        manifest = read_manifest(path.parent)
        if manifest.training.get("steps") == header["step"]:
            return manifest
    check_resumed_model(path.parent)
    return None


def with_lengths(config: TrainConfig, corpus: Corpus, parent: Manifest | None) -> NetworkConfig:
    """The network's settings, with the longest object of each class that it, or its parent, is shown."""
    longest = np.zeros(len(corpus.classes))
    for chip in corpus.train:
        own = config.datasets.get(chip.dataset)
        scales = (own and own.scale) or (*config.augmentation.scale, *config.tiling.rates)
        np.maximum.at(longest, chip.labels, chip.boxes[:, 2:4].max(1) * max(scales))
    if parent and "head" not in config.renew:
        earlier = dict(zip(parent.classes, parent.architecture.get("longest", ()), strict=False))
        inherited = [earlier.get(name) or np.inf if name in parent.classes else 0 for name in corpus.classes]
        longest = np.maximum(longest, inherited)
    lengths = tuple(float(length) if length < np.inf else None for length in np.ceil(longest).clip(1))
    return config.network.model_copy(update={"longest": lengths})


def _network(
    config: TrainConfig, corpus: Corpus, start: str | Path | None, parent: Manifest | None, fresh: bool
) -> Network:
    """Unless it is `fresh`, its weights will come from a checkpoint or from another process."""
    count = len(corpus.classes)
    network = Network(config.network, count, fresh and config.pretrained and not parent)
    if fresh and parent and start:
        renewed = {*config.renew, *(() if parent.thresholds.scout else ["scout"])}
        network.inherit(load_network(find_model(start), parent), corpus.classes, parent.classes, renewed)
        if "scout" in renewed:
            network.scout = Scout(config.network.scout, count, config.pretrained)
    network.scout.requires_grad_(config.train_scout)
    return network


def draft_manifest(config: TrainConfig, corpus: Corpus, parent: Manifest | None) -> Manifest:
    """The manifest before calibration."""
    gsds, gsd = [chip.gsd for chip in corpus.train if chip.gsd], None
    if gsds:
        scales = config.augmentation.scale if config.tiling.mode == "random" else config.tiling.rates
        finest, coarsest = np.quantile(gsds, [0.05, 0.95]) / (max(scales), min(scales))
        gsd = float(f"{min(finest, np.median(gsds)):.3g}"), float(f"{max(coarsest, np.median(gsds)):.3g}")
    record = config.model_dump(mode="json", exclude={"network", "classes", "recall", "nms", "terms"})
    record |= {"data": corpus.datasets} | ({"fine_tuned_from": parent.training} if parent else {})
    return Manifest(
        classes=corpus.classes,
        normalisation={"mean": MEAN, "std": STD},
        gsd=gsd,
        resize=config.resize,
        headed=config.network.heading,
        upright=config.network.upright,
        nms=config.nms or (parent or config.network).nms,
        trims=config.tiling.mode == "random" and not config.network.upright,
        thresholds=Thresholds(
            min_score=0.3,
            scout=dict.fromkeys(corpus.classes if config.train_scout else (), LOWEST),
            recall=config.recall,
        ),
        architecture=config.network.model_dump(mode="json"),
        training=record,
        terms=" ".join(filter(None, dict.fromkeys([parent.terms if parent else "", config.terms]))),
    )


def _sampled(corpus: Corpus, config: TrainConfig) -> Corpus:
    chips = in_parts(corpus.train) if intake(config).whole else corpus.train
    if len(chips) > STAND_INS:
        chips = [chips[k] for k in np.random.default_rng(0).permutation(len(chips)) if chips[k].occupied]
    return replace(corpus, train=chips[:STAND_INS])


def _finish(fitted: Fitted[Network], draft: Manifest, corpus: Corpus, output: Path) -> Manifest:
    thresholds = draft.thresholds.model_copy(update={"oan": fitted.network.oan.threshold()})
    draft = draft.model_copy(
        update={"thresholds": thresholds, "training": draft.training | {"steps": fitted.steps}}
    )
    with staging(output) as folder:
        export(fitted.network, folder)
        manifest = calibrate_folder(draft, folder, corpus, thresholds.recall)
    if held_out := manifest.scores.get("calib"):
        curves.write_curves(
            [*fitted.curves, curves.point(fitted.steps, {curves.HELD_OUT: held_out["map"]})], output
        )
    return manifest
