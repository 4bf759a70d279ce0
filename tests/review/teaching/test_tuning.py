"""Real rounds of two steps, in this process."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import timm

import skysift
from skysift.datasets.loading import read_dataset
from skysift.nn.network import Network
from skysift.review.teaching import tuning
from skysift.review.teaching.rounds import Assignment
from skysift.runtime.bundle import read_manifest
from tests.review.teaching.crates import lesson_of, square


def one_round(lessons, output, start="dota-light", previous=None):
    shares = []
    assignment = Assignment(lessons, output, start, previous, "cpu", 2)
    result = tuning.tune(assignment, lambda done, _: shares.append(done))
    assert shares == sorted(shares) and len(shares) > 3
    return result


@pytest.fixture(scope="module")
def lessons(drawn_dataset, tmp_path_factory):
    """Copies of an airfield, whose aircraft go by another name."""
    image = next(each for each in read_dataset(drawn_dataset).images if "plane" in each.names)
    copies = [shutil.copy(image.image, tmp_path_factory.mktemp("copy") / f"{k}.png") for k in range(3)]
    corners = image.corners[image.names == "plane"]
    x, y = corners.mean((0, 1)).clip(180, 588)
    ground = square(x - 180, y - 180, x + 180, y + 180)
    return [lesson_of(path, corners, checked=[ground]) for path in copies]


@pytest.fixture(scope="module")
def first(lessons, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rounds") / "1"
    return folder, one_round(lessons, folder)


def test_a_round_starts_from_the_likest_class_and_gives_an_ordinary_model(first, lessons):
    folder, result = first
    manifest = read_manifest(folder)
    assert manifest.classes == ("crate",) and manifest.thresholds.scout["crate"] > 0
    assert "Research use only" in result.terms and result.previous_score is None
    assert result.objects + result.scored == sum(len(lesson.corners) for lesson in lessons)
    assert result.score > 0.5 and manifest.scores["calib"]["objects"] == result.scored > 0
    found = skysift.detect(lessons[0].source, model=folder)
    distances = np.linalg.norm(lessons[0].corners.mean(1)[:, None] - found.boxes[:, :2], axis=2)
    assert (distances.min(1) < 10).mean() > 0.5


def test_a_start_from_imagenet_takes_nothing_from_earlier_rounds(first, lessons, tmp_path, monkeypatch):
    create, asked = timm.create_model, []
    monkeypatch.setattr(
        timm,
        "create_model",
        lambda name, pretrained, **more: asked.append(pretrained) or create(name, **more),
    )
    monkeypatch.setattr(Network, "inherit", None)
    renamed = [replace(each, names=["jet", *each.names[1:]]) for each in lessons]
    result = one_round(renamed, tmp_path / "2", None, first[0])
    assert asked == [True, True] and result.terms == tuning.IMAGENET_TERMS
    assert result.previous_score is not None and result.scored > 0
    assert "fine_tuned_from" not in read_manifest(tmp_path / "2").training
