"""What earlier releases stored still opens. Each archive is from `stored/make.py`, run by such a release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import skysift
from skysift.runtime.bundle import read_manifest
from skysift.training import loop
from tests.training.stored.make import outputs

pytestmark = pytest.mark.usefixtures("without_onednn")


@pytest.fixture(params=["format-1"])
def stored(request, tmp_path):
    shutil.unpack_archive(Path(__file__).parent / f"stored/{request.param}.tar.xz", tmp_path, filter="data")
    return tmp_path


def test_a_stored_model_scans_and_its_weights_give_the_same_boxes(stored):
    skysift.export(stored / "model", stored / "exported")
    expected = json.loads((stored / "outputs.json").read_text())
    for model in ("model", "exported"):
        np.testing.assert_allclose(outputs(stored / model, stored / "data"), expected, rtol=1e-4, atol=1e-4)
    assert read_manifest(stored / "exported") == read_manifest(stored / "model")
    found = skysift.detect(stored / "data/images/0.png", model=stored / "model", min_score=0.01)
    assert found.counts()["crate"] > 0


def test_a_stored_checkpoint_resumes_with_its_weights_and_optimiser(stored, monkeypatch):
    before, lines = load_file(stored / "run/checkpoint.safetensors"), []
    monkeypatch.setattr(loop, "rate", lambda *_: 0.0)  # So that the weights stay those that were stored.
    skysift.train(stored / "data", stored / "run", config=stored / "recipe.toml", log=lines.append)
    assert "Resuming after step 2 of 4" in lines
    after = load_file(stored / "run/checkpoint.safetensors")
    assert before.keys() == after.keys() and after["optimizer.0/step"] == 4
    for key in (key for key in before if key.startswith("network/") and key.endswith(("weight", "bias"))):
        torch.testing.assert_close(after[key], before[key])
