import math

import pytest
import torch

from skysift.nn.architectures import ARCHITECTURES
from skysift.nn.network import Network
from skysift.training import run
from skysift.training.config import build_config
from skysift.training.data.corpus import load_corpus
from skysift.training.loop import fit
from skysift.training.optimiser import rate
from skysift.training.ranks import ALONE
from skysift.training.recipes import recipe_names

# The detector, rate, epochs and tiling of each.
PAPERS = {
    "oan-dota-v1.0": ("oriented-rcnn", 0.01, 12, "grid"),
    "oan-dota-v1.0-multi-scale": ("oriented-rcnn", 0.01, 12, "grid"),
    "oan-dota-v1.5": ("oriented-rcnn", 0.01, 12, "grid"),
    "oan-dota-v2.0": ("oriented-rcnn", 0.01, 12, "grid"),
    "oan-okutama-action": ("faster-rcnn", 0.01, 12, "grid"),
    "oan-tt100k": ("faster-rcnn", 0.01, 12, "grid"),
    "ts4net-dota": ("ts4net", 0.0025, 12, "grid"),
    "ts4net-hrsc2016": ("ts4net", 0.0025, 72, "whole"),
    "ts4net-uav-rod": ("ts4net", 0.0025, 12, "whole"),
    "ts4net-ucas-aod": ("ts4net", 0.0025, 24, "whole"),
}


def test_the_recipes_hold_the_papers_numbers():
    assert recipe_names() == list(PAPERS)
    for name, wanted in PAPERS.items():
        config = build_config(name, {})
        schedule = config.schedule
        assert (config.network.arch, schedule.learning_rate, schedule.epochs, config.tiling.mode) == wanted
        assert (schedule.optimiser, schedule.batch, schedule.weight_decay) == ("sgd", 4, 1e-4)
        assert config.network.backbone.frozen and not schedule.average and not config.augmentation.mosaic
    assert len(set(build_config("oan-tt100k", {}).classes)) == 45


def test_each_detector_brings_its_own_rate_epochs_and_rois():
    configs = {arch: build_config("oan-dota-v2.0", {"network": {"arch": arch}}) for arch in ARCHITECTURES}
    for arch, config in configs.items():
        assert config.schedule.learning_rate == (0.01 if config.network.two_stage else 0.005)
        assert config.schedule.epochs == (24 if arch == "retinanet-o" else 12)
    assert configs["oriented-rcnn"].network.rois.extend == (1.2, 1.4)
    assert build_config("oan-dota-v1.0", {"network": {"arch": "retinanet-o"}}).schedule.epochs == 12


def test_your_own_recipe_outranks_the_one_it_extends(tmp_path):
    (tmp_path / "mine.toml").write_text("extends = 'oan-dota-v1.5'\nschedule.learning_rate = 0.02")
    config = build_config(tmp_path / "mine.toml", {"network": {"arch": "retinanet-o"}})
    assert (config.schedule.learning_rate, config.schedule.epochs) == (0.02, 24)


def test_the_rate_warms_up_and_falls_after_epochs_8_and_11():
    schedule, epoch = build_config("oan-dota-v1.0", {}).schedule, 3197
    steps = [1, 250, 500, 8 * epoch, 8 * epoch + 1, 11 * epoch, 11 * epoch + 1]
    wanted = [0.01 * 0.003, 0.005, 0.01, 0.01, 1e-3, 1e-3, 1e-4]
    assert [rate(schedule, step, step / (12 * epoch)) for step in steps] == pytest.approx(wanted, rel=2e-3)


@pytest.mark.parametrize("name", PAPERS)
def test_a_shrunken_recipe_trains_a_step(name, drawn_dataset, tmp_path):
    full = build_config(name, {})
    network = {"backbone": {"name": "test_resnet"}, "layers": {"width": 8}, "oan": {"width": 8, "hidden": 8}}
    network["scout"] = {"backbone": network["backbone"]}
    if full.network.two_stage:
        network |= {"rois": {"hidden": 8, "samples": 16}, "proposals": {"per_level": [50, 50]}}
    tiling = {"resize": [256, 192]} if full.resize else {"overlap": full.tiling.overlap // 4}
    schedule, classes = {"batch": 1, "windows": [256]}, ["plane", "ship"] if full.classes else []
    config = build_config(
        name, {"network": network, "schedule": schedule, "tiling": tiling, "classes": classes}
    )
    corpus = load_corpus([drawn_dataset], tmp_path / "spool", intake=run.intake(config))
    assert not corpus.calib and set(corpus.classes) == set(classes or corpus.classes)
    module = Network(config.network, len(corpus.classes))
    before = {key: p.clone() for key, p in module.named_parameters()}
    fitted = fit(module, run.sampler(corpus, config, ALONE), 1, torch.device("cpu"), len)
    assert all(map(math.isfinite, fitted.curves[0].values()))
    moved = {key for key, p in module.named_parameters() if not p.equal(before[key])}
    frozen = {key for key, p in module.named_parameters() if not p.requires_grad}
    assert (
        frozen
        and not moved & frozen
        and {"backbone", "neck", "head", "oan"} <= {k.split(".")[0] for k in moved}
    )
    for key, p in module.named_parameters():  # No averaging.
        assert p.equal(fitted.network.get_parameter(key))
