import shutil

import numpy as np
import onnx
import pytest

import skysift
from skysift.datasets.loading import read_dataset
from skysift.demo.scene import draw_scene
from skysift.evaluation.gating import kept
from skysift.nn.network import Network
from skysift.runtime import onnx_engine
from skysift.runtime.bundle import find_model, read_manifest
from skysift.runtime.onnx_engine import INT8, PROBE, Int8Engine, MixedEngine, OnnxEngine
from skysift.training.config import build_config
from skysift.training.data.corpus import load_corpus
from skysift.training.export import int8
from skysift.training.export.graphs import export
from skysift.training.export.quantising import Coded, _rounded, probe

SHIPPED = find_model("dota-light")


@pytest.fixture
def floats(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "model", ignore=shutil.ignore_patterns(f"*{INT8}"))


@pytest.fixture(scope="module")
def corpus(drawn_dataset, tmp_path_factory):
    return load_corpus([drawn_dataset], tmp_path_factory.mktemp("corpus") / "spool")


@pytest.fixture
def few_suffice(monkeypatch):
    for name, value in {"FEWEST": 3, "CHECKED": 1}.items():
        monkeypatch.setattr(int8, name, value)


def rounded(folder):
    return {path.name.removesuffix(INT8) for path in folder.glob(f"*{INT8}")}


def test_rounded_models_find_what_the_exact_one_does_on_real_tiles(data):
    labels = read_dataset(data / "dota-tiles", "calib")
    labels = type(labels)(labels.path, labels.images[::12], labels.classes)
    images = [image.image for image in labels.images]
    exact, found = (list(skysift.detect_each(images, device=d, gate="off")) for d in ("cpu-float", "cpu"))
    assert kept(labels, exact, found).pooled.value > 0.98
    assert not np.array_equal(*(np.concatenate([each.scores for each in run]) for run in (exact, found)))


def test_a_model_with_a_mixed_trunk_keeps_its_arithmetic(tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "model")
    shutil.copy(folder / "trunk.onnx", folder / MixedEngine.files["trunk"])
    assert [skysift.load(folder, d).engine.arithmetic for d in ("cpu", "cpu-int8")] == ["mixed", "int8"]


@pytest.mark.usefixtures("few_suffice")
def test_graphs_are_added_and_agree_with_the_floats(floats, corpus, monkeypatch):
    monkeypatch.setattr(int8, "MOST_ERROR", 0.5)  # So few images leave the ranges too narrow.
    int8.add_int8(read_manifest(floats), floats, corpus)
    assert rounded(floats) == {"probe", "scout", "trunk", "head"}
    engine = skysift.load(floats, "cpu").engine
    assert type(engine) is Int8Engine
    assert onnx.load(floats / Int8Engine.files["head"]).graph.node[-1].op_type == "If"
    maps = engine.trunk(draw_scene(800, 768, 1, 0)[0][None, :256, :256])[1]
    some, none = engine.head(maps, 0.01), engine.head(maps, 1)
    assert len(some[0]) and [(x.dtype, x[:0].shape) for x in some] == [(x.dtype, x.shape) for x in none]
    rgb = np.hstack([corpus.pixels(chip) for chip in corpus.train])
    exact, found = (
        skysift.detect(rgb, model=floats, device=d, gate="off") for d in ("cpu-float", "cpu-int8")
    )
    sure = exact[exact.scores > 0.65]
    apart = np.linalg.norm(sure.boxes[:, None, :2] - found.boxes[:, :2], axis=2).min(1)
    assert len(sure) > 10 and (apart < 0.05 * sure.boxes[:, 2:4].max(1)).mean() > 0.9


@pytest.mark.usefixtures("few_suffice")
@pytest.mark.parametrize("arch", ["s2anet", "faster-rcnn"])
def test_other_kinds_of_light_detector_run_in_8_bits(arch, corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "SIDE", 128)
    monkeypatch.setattr(int8, "MOST_ERROR", np.inf)  # Its weights are random.
    config = build_config(None, {"network": {"arch": arch}}).network
    export(Network(config, 2), tmp_path)
    manifest = read_manifest(SHIPPED).model_copy(update={"architecture": config.model_dump(mode="json")})
    int8.add_int8(manifest, tmp_path, corpus)
    rgb = np.array(corpus.pixels(corpus.train[0]))[None, :96, :160]
    exact, found = (e.head(e.trunk(rgb)[1], 0)[1] for e in (OnnxEngine(tmp_path), Int8Engine(tmp_path)))
    assert np.median(found) == pytest.approx(np.median(exact), rel=0.05)


def test_no_pair_of_weights_can_overflow_16_bits():
    weight, ones = np.random.default_rng(0).normal(1, 1, (500, 12, 3, 3)), np.ones(12)
    codes = _rounded(Coded("", ones, 0, ones, 0 * ones), weight, np.zeros(500))[0].astype(int)
    assert 120 < abs(codes[:, ::2] + codes[:, 1::2]).max() <= (2**15 - 1) // 255


def test_too_few_images_give_no_graphs(floats, corpus):
    int8.add_int8(read_manifest(floats), floats, corpus)
    assert not rounded(floats) and type(skysift.load(floats, "cpu").engine) is OnnxEngine
    with pytest.raises(skysift.SkysiftError, match="has no 8-bit graphs"):
        skysift.load(floats, "cpu-int8")


@pytest.mark.usefixtures("few_suffice")
def test_graphs_that_are_far_off_are_not_kept(floats, corpus, monkeypatch):
    monkeypatch.setattr(int8, "MOST_ERROR", 1e-4)
    int8.add_int8(read_manifest(floats), floats, corpus)
    assert not rounded(floats)


def test_a_processor_whose_sums_overflow_keeps_to_floats(tmp_path):
    folder, halved = shutil.copytree(SHIPPED, tmp_path / "model"), probe()
    assert onnx.load(folder / PROBE).graph == halved.graph
    [weights] = (tensor for tensor in halved.graph.initializer if tensor.name == "w")
    weights.raw_data = bytes([32]) * len(weights.raw_data)  # What a sum that saturates amounts to.
    onnx.save(halved, folder / PROBE)
    assert type(onnx_engine.cpu_engine(folder)) is OnnxEngine
    with pytest.raises(skysift.SkysiftError, match="VNNI"):
        skysift.load(folder, "cpu-int8")
