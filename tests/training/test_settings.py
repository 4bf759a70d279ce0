from pathlib import Path

import numpy as np
import pytest

from skysift import SkysiftError
from skysift.evaluation.scoring import Curve, Scores
from skysift.runtime.bundle import find_model, read_manifest
from skysift.training.config import build_config
from skysift.training.gates.calibration import best_min_score, passing_score, scout_thresholds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[schedule]\nlearning_rat = 1",
            r"unknown setting schedule.learning_rat \(did you mean 'learning_rate'",
        ),
        ("[[network.stages]]\nassigner = 'atss'\nminside = 1", "did you mean 'min_side'"),
        ("[schedule]\nwindows = [500]", "schedule.windows: sides must be multiples of 64"),
        ("preset = 'heavy'", "unknown preset 'heavy'"),
        ("steps: 5", "cannot read"),
        ("extends = 'oan-dota-1.0'", "did you mean 'oan-dota-v1.0'"),
        ("extend = 'oan-dota-v1.0'", "did you mean 'extends'"),
        ("extends = 'recipe.toml'", "extends itself"),
        ("by_arch.s2net.schedule.epochs = 1", "did you mean 's2anet'"),
        ("by_arch.s2anet.schedule.epoch = 1", r"by_arch.s2anet.schedule.epoch \(did you mean 'epochs'"),
        ("network = 'big'", "network must be a table"),
        ("tiling.rates = [1, 2]", 'tiling.rates needs tiling.mode = "grid"'),
        ("extends = 'ts4net-dota'\naugmentation.mosaic = true", "augmentation.mosaic needs"),
        ("extends = 'oan-dota-v1.0'\nnetwork.heading = true", "heading does not apply to oriented-rcnn"),
    ],
)
def test_a_bad_recipe_is_named(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(SkysiftError, match=message):
        build_config(tmp_path / "recipe.toml", {})


def test_the_command_line_outranks_the_recipe(tmp_path):
    (tmp_path / "recipe.toml").write_text("[schedule]\nsteps = 9\nbatch = 3")
    overrides = {"schedule": {"epochs": 2}, "network": {"backbone": {"name": "resnet18"}}}
    config = build_config(tmp_path / "recipe.toml", overrides)
    assert (config.schedule.steps, config.schedule.epochs, config.schedule.batch) == (None, 2, 3)
    assert config.network.backbone.drop == () and config.network.layers.light


def test_fine_tuning_is_longer_and_faster_when_it_adds_headings():
    plain = read_manifest(find_model("dota-light")).architecture
    for parent, steps in ((plain, 1000), (plain | {"heading": True}, 500)):
        config = build_config(None, {"network": {"heading": True}}, parent)
        assert config.network.heading and config.schedule.steps == steps
    assert (
        build_config(
            Path(__file__).parents[2] / "recipes/cars-heading/settings.toml", {}, plain
        ).schedule.batch
        == 6
    )


def test_the_recipe_is_the_one_behind_the_shipped_model():
    training = read_manifest(find_model("dota-light")).training
    for stage, record in (("third", training), ("second", training["fine_tuned_from"])):
        config = build_config(Path(__file__).parents[2] / "recipes" / "dota-light" / f"{stage}.toml", {})
        for part in ("schedule", "augmentation"):
            assert record[part].items() <= config.model_dump(mode="json")[part].items()


def test_a_passing_score_loses_the_stated_share_of_new_objects():
    rng = np.random.default_rng(0)
    losses = [passing_score(rng.uniform(0, 1, 2000), 0.01) for _ in range(200)]  # Here, score equals loss.
    assert 0.009 < np.mean(losses) < 0.0105


def test_thresholds_are_cautious_for_rare_and_hard_classes():
    labels = np.repeat([0, 1, 2], [5000, 3, 100])
    values = np.eye(4)[labels] * np.r_[np.full(5003, 0.5), np.linspace(0.05, 0.9, 100)][:, None]
    (common, rare, hard, unseen), together = scout_thresholds(values, labels, 0.995, [0.07] * 4)
    assert unseen == 0.07 and max(rare, hard) < 0.7 * common and 0.1 < common < 0.25
    assert np.mean((values / [common, rare, hard, unseen]).max(1) >= together) >= 0.995


def test_a_crowd_does_not_hide_the_lone_objects_from_the_thresholds():
    values, labels = np.r_[np.full(20_000, 0.9), np.linspace(0.2, 0.9, 100)][:, None], np.zeros(20_100, int)
    values, alone = np.c_[values / 4, values], np.arange(20_100) >= 20_000
    values[-100:-95] /= 2
    kept = []
    for given in (None, alone):
        thresholds, together = scout_thresholds(values, labels, 0.995, [1, 0.1], alone=given)
        kept.append(((values / thresholds).max(1) >= together)[alone].mean())
    assert kept[0] < 0.9 and kept[1] >= 0.98


def test_an_easy_class_pays_neither_for_a_hard_one_nor_for_its_cut_examples():
    labels, own = np.repeat([0, 1], 1000), np.r_[np.linspace(0.05, 1, 1000), [0.01] * 30, [0.8] * 970]
    (hard, easy), _ = scout_thresholds(
        np.eye(2)[labels] * own[:, None], labels, 0.995, None, whole=own > 0.01
    )
    assert hard < 0.05 and easy == pytest.approx(0.4 * 0.8)


@pytest.mark.parametrize(("weakest", "wanted"), [(0.9, 0.36), (0.335, 0.33)])
def test_the_default_score_rises_a_little_while_that_costs_nothing(weakest, wanted):
    scores, recall = np.array([0.95, weakest, 0.305]), np.array([0.5, 1, 1])
    assert (
        best_min_score(Scores("voc07", False, {}, {"car": Curve(scores, recall, recall, 2, 2, 1)})) == wanted
    )
