"""The shipped weights and thresholds on real imagery. Each bound is a little under its sample's score."""

from dataclasses import replace

import pytest

import skysift
from skysift.datasets.loading import read_dataset
from skysift.evaluation.gating import kept
from skysift.evaluation.scoring import score
from skysift.scan.pipeline import SCORING_FLOOR


@pytest.fixture(scope="module")
def model():
    return skysift.load(device="cpu")


def sample(folder, every):
    dataset = read_dataset(folder, "val")
    return replace(dataset, images=dataset.images[::every])


def scan(model, dataset, **options):
    images = [image.image for image in dataset.images]
    return list(skysift.detect_each(images, model=model, zoom=False, **options))


def test_it_keeps_its_map_and_its_gate_keeps_the_objects(data, model):
    tiles, least = sample(data / "dota-tiles", 6), model.manifest.thresholds.min_score
    ungated = scan(model, tiles, gate="off", min_score=SCORING_FLOOR)
    share = kept(tiles, [found[found.scores >= least] for found in ungated], scan(model, tiles)).pooled
    assert score(tiles, ungated).map > 0.55
    assert share.total > 500
    assert share.value > 0.985


def test_it_finds_ships_that_fill_the_picture(data, model):
    ships = sample(data / "hrsc2016", 4)
    found = scan(model, ships, gate="off", min_score=SCORING_FLOOR)
    assert score(ships, found, "voc12").ap["ship"] > 0.8


def test_it_finds_next_to_nothing_in_the_wild(data, model):
    assert sum(map(len, scan(model, sample(data / "background-wild", 1), gate="off"))) <= 1
