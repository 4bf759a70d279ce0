import json
import shutil

import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import skysift
from skysift.demo.scene import draw_scene
from skysift.runtime.bundle import find_model, read_manifest
from skysift.runtime.onnx_engine import OnnxEngine
from skysift.runtime.torch_engine import TorchEngine, load_network
from tests.training.stored.make import write_crates


def quiet(_):
    pass


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    recipe = tmp_path_factory.mktemp("recipe") / "recipe.toml"
    recipe.write_text("[schedule]\nwindows = [256]\nvalidations = 1\nlearning_rate = 1e-4")
    return {"model": "dota-light", "config": recipe, "steps": 6, "batch": 3, "device": "cpu"}


@pytest.fixture(scope="module")
def tuned(drawn_dataset, settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    skysift.train(drawn_dataset, folder, log=quiet, **settings)
    return folder


def curves(folder):
    """As TensorBoard itself reads them, with nothing thinned or purged."""
    events = EventAccumulator(str(folder / "tensorboard"), {"scalars": 0}, purge_orphaned_data=False).Reload()
    return {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def assert_engines_agree(folder, min_score):
    images = np.stack([draw_scene(800, 768, 1, seed)[0][160:512, 128:608] for seed in (0, 2)])
    network = load_network(folder, read_manifest(folder))
    outputs = []
    for engine in (OnnxEngine(folder), TorchEngine(network, torch.device("cpu"))):
        objectness, maps = engine.trunk(images)
        outputs.append([engine.scout(images), objectness, *engine.head(maps, min_score)])
    assert len(outputs[0][2]) > 20
    for ours, theirs in zip(*outputs, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-3, rtol=1e-4)


def test_the_shipped_graphs_match_the_shipped_weights():
    assert_engines_agree(find_model("dota-light"), 0.3)


def test_a_fine_tuned_model_works_at_once_with_its_own_classes(tuned, drawn_dataset):
    manifest = read_manifest(tuned)
    assert manifest.classes == (
        "plane",
        "small-vehicle",
        "large-vehicle",
        "ship",
        "tennis-court",
        "storage-tank",
    )
    assert "Research use only" in manifest.terms and 0 < manifest.thresholds.oan < 1
    assert skysift.evaluate(drawn_dataset, model=tuned).map > 0.5
    assert_engines_agree(tuned, 0.3)


def test_an_interrupted_run_resumes_to_the_same_weights(tuned, drawn_dataset, settings, tmp_path):
    def interrupt(line):
        if "held-out images" in line:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        skysift.train(drawn_dataset, tmp_path, log=interrupt, **settings)
    assert {file.name for file in tmp_path.iterdir()} == {
        "checkpoint.safetensors",
        "curves.png",
        "tensorboard",
    }
    lines = []
    skysift.train(drawn_dataset, tmp_path, log=lines.append, **settings)
    assert "Resuming after step 3 of 6" in lines
    torch.testing.assert_close(
        *(load_file(f / "weights.safetensors") for f in (tuned, tmp_path)), atol=0, rtol=0
    )
    assert read_manifest(tmp_path) == read_manifest(tuned)
    assert curves(tmp_path) == curves(tuned)


def test_the_curves_hold_every_step_and_the_final_score(tuned):
    series = curves(tuned)
    for tag in ("loss/box2", "loss/oan", "learning rate"):
        assert [step for step, _ in series[tag]] == [1, 2, 3, 4, 5, 6]
    assert series["learning rate"][-1][1] == pytest.approx(1e-6)
    (first, _), last = series["held-out mAP"]
    assert first == 3 and last == pytest.approx((6, read_manifest(tuned).scores["calib"]["map"]))


def test_a_renewed_head_may_differ_and_keeps_the_features(drawn_dataset, tmp_path):
    recipe, text = tmp_path / "recipe.toml", "schedule.windows = [256]\nnetwork.coder = 'le135'\n"
    settings = {"config": recipe, "steps": 1, "batch": 2, "log": quiet}
    for more, start, message in [
        ("", "dota-light", r'set renew = \["head"\]'),
        ("renew = ['head']\nnetwork.layers.width = 8", "dota-light", "leave its settings out$"),
        ("renew = ['head']", None, "renew is for fine-tuning"),
    ]:
        recipe.write_text(text + more)
        with pytest.raises(skysift.SkysiftError, match=message):
            skysift.train(drawn_dataset, tmp_path / "run", model=start, **settings)
    recipe.write_text(text + "renew = ['head']\nnms = 0.2\ntrain_scout = false")
    model = skysift.train(drawn_dataset, tmp_path / "run", model="dota-light", **settings)
    assert (model.architecture["coder"], model.nms, model.trims) == ("le135", 0.2, True)
    assert not model.thresholds.scout and "loss/scout" not in curves(tmp_path / "run")
    old, new = (load_file(find_model(m) / "weights.safetensors") for m in ("dota-light", tmp_path / "run"))
    for key, kept in {"neck.laterals.0.0.weight": True, "head.boxes.0.convs.0.1.weight": False}.items():
        assert torch.allclose(old[key], new[key], atol=1e-3) == kept


def test_bad_data_leaves_no_folder(tmp_path):
    with pytest.raises(skysift.SkysiftError, match="nowhere"):
        skysift.train(tmp_path / "nowhere", tmp_path / "run", log=quiet)
    assert not list(tmp_path.iterdir())


def test_another_runs_folder_is_left_alone(tuned, drawn_dataset, settings, tmp_path):
    with pytest.raises(skysift.SkysiftError, match="settings differed"):
        skysift.train(drawn_dataset, tuned, log=quiet, **settings | {"steps": 7})
    edited = shutil.copytree(drawn_dataset, tmp_path / "edited")
    (edited / "labelTxt" / "drawn-100.txt").write_text("1 1 40 1 40 40 1 40 plane")
    with pytest.raises(skysift.SkysiftError, match="data differed"):
        skysift.train(edited, tuned, log=quiet, **settings)
    model = shutil.copytree(find_model("dota-light"), tmp_path / "model")
    with pytest.raises(skysift.SkysiftError, match="already holds a model"):
        skysift.train(drawn_dataset, model, log=quiet, **settings)


def test_the_papers_layers_train_and_export_on_another_backbone(tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(
        'preset = "paper"\npretrained = false\n[network.layers]\nwidth = 16\n'
        "[schedule]\nwindows = [256]\nvalidations = 0"
    )
    data = write_crates(tmp_path / "data")
    skysift.train(data, tmp_path / "run", backbone="test_resnet", steps=2, batch=2, config=recipe, log=quiet)
    assert_engines_agree(tmp_path / "run", 0)


@pytest.mark.parametrize(
    ("network", "wanted"),
    [("arch = 'retinanet'", (True, False, 0.5)), ("heading = true", (False, True, 0.1))],
)
def test_the_model_records_what_kind_of_boxes_it_finds(network, wanted, tmp_path):
    (tmp_path / "set").mkdir()
    cv2.imwrite(str(tmp_path / "set/a.png"), np.zeros((100, 200, 3), np.uint8))
    (tmp_path / "set/a.xml").write_text(
        "<annotation><object><name>car</name><robndbox><cx>50</cx><cy>50</cy><w>20</w><h>40</h>"
        "<angle>4</angle></robndbox></object></annotation>"
    )
    (tmp_path / "recipe.toml").write_text(
        "pretrained = false\ntiling = {mode = 'whole', resize = [128, 256]}\n"
        f"[network]\n{network}\nlayers = {{width = 8, depth = 1}}\nbackbone.name = 'test_resnet'"
    )
    config = tmp_path / "recipe.toml"
    model = skysift.train(tmp_path / "set", tmp_path / "run", config=config, steps=1, batch=2, log=quiet)
    assert (model.upright, model.headed, model.nms, model.resize) == (*wanted, (256, 128))


def test_calibrate_changes_thresholds_and_nothing_else(drawn_dataset, tmp_path):
    before = read_manifest(find_model("dota-light"))
    after = skysift.calibrate(drawn_dataset, tmp_path, recall=0.9, log=quiet)
    assert after.thresholds.recall == 0.9 and after.thresholds.scout != before.thresholds.scout
    assert after.thresholds.scout["bridge"] == before.thresholds.scout["bridge"]
    assert after.architecture == before.architecture and after.thresholds.oan == before.thresholds.oan
    assert len(skysift.detect(draw_scene(768, 768, 1, 0)[0], model=tmp_path)) > 2


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda fields: fields | {"format": 99}, "format 99; this skysift reads format 1"),
        (lambda fields: fields | {"classes": ["x"]}, "a value above 0 for each class"),
        (lambda fields: fields, "scout.onnx"),
    ],
)
def test_a_broken_model_folder_is_refused(tmp_path, edit, message):
    fields = json.loads((find_model("dota-light") / "model.json").read_text())
    (tmp_path / "model.json").write_text(json.dumps(edit(fields)))
    with pytest.raises(skysift.SkysiftError, match=message):
        skysift.load(tmp_path, "cpu")
