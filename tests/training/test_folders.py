"""No command that writes a model replaces a file that is not its own."""

import json

import pytest

import skysift
from tests.training.stored.make import RECIPE, write_crates

pytestmark = pytest.mark.usefixtures("without_onednn")

COMMANDS = {
    "train": ["train", "data"],
    "import": ["import", "weights.pth"],
    "export": ["export", "dota-light"],
    "calibrate": ["calibrate", "data"],
}


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "name", ["head.onnx", "detector.onnx", "weights.safetensors", "curves.png", "model.json"]
)
def test_a_folder_with_someones_file_is_refused(cli, tmp_path, command, name):
    write_crates(tmp_path / "cwd/data")
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / name).write_text("precious")
    status, _, errors = cli(*COMMANDS[command], "-o", tmp_path / "theirs")
    assert status != 0 and "already holds" in errors
    assert list(contents(tmp_path / "theirs").values()) == [b"precious"]


def test_a_run_keeps_what_lies_beside_it_and_never_writes_its_model_twice(tmp_path):
    """The run's folder is inside the dataset's, and holds the recipe."""
    data, run = write_crates(tmp_path), tmp_path / "images/run"
    run.mkdir()
    (run / "recipe.toml").write_text(RECIPE)

    def train(log):
        return skysift.train(data, run, config=run / "recipe.toml", log=log)

    def interrupt(line):
        if line.startswith("step 2: mAP"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(interrupt)
    (run / "head.onnx").write_text("precious")
    with pytest.raises(skysift.SkysiftError, match=r"holds head\.onnx, but its run has not finished"):
        train(len)
    (run / "head.onnx").unlink()
    train(len)
    fields = json.loads((run / "model.json").read_text())
    (run / "model.json").write_text(json.dumps(fields | {"terms": "Edited"}))
    before = contents(tmp_path)
    assert train(len).terms == "Edited" and contents(tmp_path) == before
