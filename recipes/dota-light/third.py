"""The third stage: fine-tune the detector and the scout on every set, blend them back, and calibrate.

Usage: python recipes/dota-light/third.py SETS MODEL FOLDER

SETS is what prepare.py and draw.py wrote, and MODEL is the second stage's. FOLDER gets the finished model.
Run again, it carries on.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from skysift.nn.network import Network
from skysift.runtime.bundle import Manifest, read_manifest
from skysift.runtime.torch_engine import load_network, pick_device
from skysift.training.config import TrainConfig, build_config
from skysift.training.data.corpus import Corpus, load_corpus, scratch_spool
from skysift.training.export.graphs import export
from skysift.training.gates.calibration import calibrate_folder
from skysift.training.gates.scout_fitting import ScoutLoss
from skysift.training.loop import fit
from skysift.training.ranks import ALONE
from skysift.training.run import intake, sampler

HERE, DEVICE = Path(__file__).parent, pick_device("auto")
BLEND = 0.7
"""How far the weights move towards the fine-tuned ones. Moved all the way, they lose on DOTA."""
CALIBRATED_ON = ("dota-tiles", "background", "background-wild")
"""The other sets leave objects unlabelled, or give no resolution."""


@dataclass
class Run:
    """Several trainings on one corpus, each by the settings of its name."""

    parent: Manifest
    configs: dict[str, TrainConfig]
    corpus: Corpus
    folder: Path
    records: dict[str, dict] = field(default_factory=dict)

    def trained[Module: nn.Module](self, name: str, network: Module) -> Module:
        config, path = self.configs[name], self.folder / name / "checkpoint.safetensors"
        path.parent.mkdir(exist_ok=True)
        batches = sampler(self.corpus, config, ALONE)
        fitted = fit(network, batches, batches.steps, DEVICE, partial(print, flush=True), path=path)
        record = config.model_dump(mode="json", include={"schedule", "augmentation", "datasets"})
        self.records[name] = record | {"steps": fitted.steps}
        return fitted.network

    def finish(self, network: Network, detector: str) -> None:
        """Write the model. `detector` names the training that its record leads with."""
        parent, corpus, config = self.parent, self.corpus, self.configs[detector]
        others = {name: record for name, record in self.records.items() if name != detector}
        origin = {"data": corpus.datasets, "fine_tuned_from": parent.training}
        changes = {
            "architecture": parent.architecture | {"iou_slack": config.network.iou_slack},
            "thresholds": parent.thresholds.model_copy(update={"oan": network.oan.threshold()}),
            "training": self.records[detector] | others | origin,
            "terms": f"{parent.terms} {config.terms}",
        }
        train, calib = (
            [chip for chip in chips if chip.dataset in CALIBRATED_ON]
            for chips in (corpus.train, corpus.calib)
        )
        export(network, self.folder)
        labelled = replace(corpus, train=train, calib=calib)
        calibrate_folder(parent.model_copy(update=changes), self.folder, labelled, parent.thresholds.recall)


@contextmanager
def stages(sets: Path, start: Path, folder: Path, files: dict[str, Path]) -> Iterator[Run]:
    parent = read_manifest(start)
    configs = {name: build_config(file, {}, parent.architecture) for name, file in files.items()}
    with scratch_spool(folder) as spool:
        corpus = load_corpus(sorted(sets.iterdir()), spool, parent.classes, intake=intake(configs["scout"]))
        yield Run(parent, configs, corpus, folder)


def blend(tuned: Network, start: Network) -> None:
    """Move `tuned` part of the way back (WiSE-FT, arXiv 2109.01903). OAN's history is no weight."""
    earlier = start.state_dict()
    for key, weights in tuned.cpu().state_dict().items():
        if weights.is_floating_point() and key != "oan.history":
            weights.copy_(torch.lerp(earlier[key], weights, BLEND))


def main(sets: Path, start: Path, folder: Path) -> None:
    with stages(sets, start, folder, {name: HERE / f"{name}.toml" for name in ("third", "scout")}) as run:
        earlier = load_network(start, run.parent)
        network = Network(run.configs["third"].network, earlier.classes)
        network.load_state_dict(earlier.state_dict())
        network.oan.history.zero_()
        network.scout.requires_grad_(False)
        network = run.trained("third", network)
        network.scout = run.trained("scout", ScoutLoss(network.scout.requires_grad_())).scout
        blend(network, earlier)
        run.finish(network, "third")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
