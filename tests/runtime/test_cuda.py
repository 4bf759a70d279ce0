"""Checks that need a CUDA device."""

import numpy as np
import pytest
import torch

import skysift
from skysift.demo.scene import draw_scene
from skysift.geometry import iou, nms
from skysift.runtime.torch_engine import CUDNN_AT

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("gate", ["scout", "oan", "off"])
def test_cuda_finds_what_the_cpu_finds(gate):
    rgb, _ = draw_scene(4000, 3000, 5, seed=7)
    models = [skysift.load(device=device) for device in ("cpu-float", "cuda")]
    models[0].sides = models[1].sides  # The same windows, so that only the arithmetic differs.
    cpu, cuda = (skysift.detect(rgb, gate=gate, model=model) for model in models)
    for ours, theirs in ((cpu, cuda), (cuda, cpu)):
        confident = ours[ours.scores > 0.6]
        assert len(confident) > 30
        overlaps = iou(confident.boxes, theirs.boxes) * (confident.labels[:, None] == theirs.labels)
        assert overlaps.max(1).min() > 0.8
        np.testing.assert_allclose(confident.scores, theirs.scores[overlaps.argmax(1)], atol=0.03)


def test_auto_proves_the_card_and_takes_it():
    model = skysift.load(device="auto")
    assert (model.notes, model.engine.arithmetic) == ((), "gpu")


def test_cudnn_gives_what_pytorchs_own_kernels_do():
    rgb, _ = draw_scene(1024, 1024, 5, seed=7)
    engine = skysift.load(device="cuda").engine
    batches = [
        np.stack([rgb[y : y + side, :side], rgb[:side, y : y + side]])
        for side in (224, 512)
        for y in (0, 400)
    ]

    def scores(images):
        objectness, maps = engine.trunk(images)
        return np.r_[engine.scout(images).ravel(), objectness.ravel(), engine.head(maps, -1)[1]]

    plain = [scores(images) for images in batches]
    for _ in range(CUDNN_AT):
        for images, expected in zip(batches, plain, strict=True):
            np.testing.assert_allclose(scores(images), expected, atol=0.03)


def test_geometry_on_cuda_matches_numpy():
    rng = np.random.default_rng(0)
    boxes, scores = rng.uniform([0, 0, 1, 1, -3], [900, 900, 60, 60, 3], (3000, 5)), rng.random(3000)
    on_device = torch.tensor(boxes, device="cuda")
    np.testing.assert_allclose(iou(on_device, on_device).cpu(), iou(boxes, boxes), atol=1e-9)
    assert (
        nms(on_device, torch.tensor(scores, device="cuda"), 0.1).tolist() == nms(boxes, scores, 0.1).tolist()
    )


def test_fine_tuning_on_cuda_resumes_and_runs_on_the_cpu(drawn_dataset, tmp_path):
    def interrupt(line):
        if "held-out images" in line:
            raise KeyboardInterrupt

    settings, lines = {"model": "dota-light", "steps": 10, "batch": 4, "device": "cuda"}, []
    with pytest.raises(KeyboardInterrupt):
        skysift.train(drawn_dataset, tmp_path, log=interrupt, **settings)
    skysift.train(drawn_dataset, tmp_path, log=lines.append, **settings)
    assert "Resuming after step 2 of 10" in lines
    assert skysift.evaluate(drawn_dataset, model=tmp_path, device="cpu").map > 0.5
