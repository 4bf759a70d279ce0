"""Checks that need a CUDA device."""

import numpy as np
import pytest
import torch

import skysift
from skysift.demo.scene import draw_scene
from skysift.geometry import iou, nms

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@pytest.mark.parametrize("gate", ["scout", "oan", "off"])
def test_cuda_finds_what_the_cpu_finds(gate):
    rgb, _ = draw_scene(4000, 3000, 5, seed=7)
    cpu, cuda = (skysift.detect(rgb, gate=gate, device=device) for device in ("cpu", "cuda"))
    for ours, theirs in ((cpu, cuda), (cuda, cpu)):
        confident = ours[ours.scores > 0.6]
        assert len(confident) > 30
        overlaps = iou(confident.boxes, theirs.boxes) * (confident.labels[:, None] == theirs.labels)
        assert overlaps.max(1).min() > 0.8
        np.testing.assert_allclose(confident.scores, theirs.scores[overlaps.argmax(1)], atol=0.03)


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
