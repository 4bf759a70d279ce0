import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import skysift
from skysift.runtime.bundle import find_model, read_manifest
from skysift.training.data.corpus import Corpus
from skysift.training.gates import pseudo_labels
from tests.runtime.test_function import find_paint
from tests.yolo_graphs import speckled, write_yolo


def quiet(_):
    pass


def specks(seed, side=512):
    rng = np.random.default_rng(seed)
    return speckled(side, side, [(*rng.integers(side // 16, size=2), 0, 1) for _ in range(side // 100)])


@pytest.fixture(scope="module")
def unlabelled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unlabelled")
    for seed in range(21):
        cv2.imwrite(str(folder / f"{seed}.png"), specks(seed)[..., ::-1])
    (folder / "flight notes.md").write_text("Not labels.")
    return folder


def test_a_scout_fitted_to_an_export_skips_ground_and_keeps_its_boxes(unlabelled, tmp_path):
    graph, lines = write_yolo(tmp_path / "theirs.onnx", size=(512, 512)), []
    manifest = skysift.calibrate(unlabelled, tmp_path / "gated", model=graph, steps=45, log=lines.append)
    image = specks(99, 3072)
    ungated = skysift.detect(image, model=graph)
    graph.unlink()
    found = skysift.detect(image, model=tmp_path / "gated")
    assert len(found) == len(ungated) == 30 and found.report.scanned < 0.4
    assert {path.name for path in (tmp_path / "gated").iterdir()} == {
        "detector.onnx",
        "scout.onnx",
        "model.json",
    }
    assert manifest == read_manifest(tmp_path / "gated") and "Research use only" in manifest.terms
    holdout = manifest.scores["gates"]
    assert (holdout["chips"], holdout["boxes"], holdout["scout"]["kept"]) == (12, 15, 15)
    assert manifest.thresholds.unlearnt == ("green",) and "kept 15 of 15" in " ".join(lines)


def test_a_function_gets_a_scout_from_one_scene(tmp_path):
    cv2.imwrite(str(tmp_path / "scene.png"), specks(0, 1024)[..., ::-1])
    model = skysift.load(find_paint, classes=["red", "green"], tile=256)
    manifest = skysift.calibrate(tmp_path / "scene.png", tmp_path / "scout", model=model, steps=2, log=quiet)
    assert "same images" in manifest.scores["gates"]["notes"][0]
    found = skysift.detect(specks(1), model=skysift.load(find_paint, scout=tmp_path / "scout"))
    assert found.report.gate == "scout" and found.classes == ("red", "green")
    with pytest.raises(skysift.SkysiftError, match="scout="):
        skysift.load(tmp_path / "scout")
    with pytest.raises(skysift.SkysiftError, match="other classes"):
        skysift.load(find_paint, classes=["car"], scout=tmp_path / "scout")


def test_a_model_without_gates_gets_both_and_keeps_its_detector(drawn_dataset, tmp_path):
    bare = shutil.copytree(find_model("dota-light"), tmp_path / "bare")
    fields = json.loads((bare / "model.json").read_text())
    (bare / "model.json").write_text(json.dumps(fields | {"thresholds": {"min_score": 0.3}}))
    data = shutil.copytree(drawn_dataset, tmp_path / "data")
    manifest = skysift.calibrate(data, tmp_path / "gated", model=bare, steps=2, device="cpu", log=quiet)
    before, after = (load_file(folder / "weights.safetensors") for folder in (bare, tmp_path / "gated"))
    changed = {key.partition(".")[0] for key in before if not torch.equal(before[key], after[key])}
    assert changed == {"oan", "scout"}
    maxima, deviations, windows = after["oan.history"].sum(0).tolist()
    assert manifest.thresholds.oan == pytest.approx(((maxima + deviations) / windows) ** 2 / 4, abs=1e-4)
    assert manifest.thresholds.min_score == 0.3 and {"oan", "scout"} <= manifest.scores["gates"].keys()


def test_images_without_objects_are_refused_and_leave_nothing(unlabelled, tmp_path):
    with pytest.raises(skysift.SkysiftError, match="too few objects"):
        skysift.calibrate(unlabelled, tmp_path / "out", model=skysift.load(lambda _: [], tile=512), log=quiet)
    assert not (tmp_path / "out").exists()


def test_the_sample_of_a_huge_scene_is_bounded_and_spread_over_it(tmp_path):
    image = np.zeros((4096, 6144, 3), np.uint8)
    image[..., 0], image[..., 1] = np.arange(6144) // 256, np.arange(4096)[:, None] // 256
    model, corpus = (
        skysift.load(lambda _: [], tile=256),
        Corpus(("object",), [], [], [], [], tmp_path / "s", ""),
    )
    chips = pseudo_labels.pseudo_label(pseudo_labels.Images([image]), model, corpus, 3e6)
    assert 3e6 <= corpus.spool.stat().st_size / 3 < 3.1e6
    places = {
        tuple(np.unique(corpus.pixels(chip)[..., :2].reshape(-1, 2)[::97], axis=0).ravel()) for chip in chips
    }
    assert len(places) == len(chips) and (np.ptp(list(places), axis=0) > (18, 12)).all()
