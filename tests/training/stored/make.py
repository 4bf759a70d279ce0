"""Stores a tiny dataset, half a run on it and the finished model, in the formats of the skysift that runs it.

Run it once for each new format, as `python tests/training/stored/make.py format-N`.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
import timm
from timm.models.resnet import BasicBlock, _create_resnet

import skysift

RECIPE = """
pretrained = false
schedule = {steps = 4, batch = 2, windows = [256], validations = 1}
[network]
backbone.name = "speck_net"
layers = {width = 4, depth = 1}
oan = {width = 2, hidden = 2}
scout = {backbone.name = "speck_net", width = 2}
"""


@timm.models.register_model
def speck_net(pretrained=False, **options):
    """A backbone of a thousand weights."""
    sizes = {"layers": (1, 1, 1, 1), "channels": (2, 2, 2, 2), "stem_type": "deep", "stem_width": 1}
    return _create_resnet("speck_net", pretrained, block=BasicBlock, **sizes, **options)


def outputs(model, data):
    """Some of the boxes and scores of the model's anchors on the first image."""
    engine = skysift.load(model, "cpu").engine
    boxes, scores, *_ = engine.head(engine.trunk(cv2.imread(str(data / "images/0.png"))[None])[1], 0)
    return np.c_[boxes, scores][::25]


def write_crates(folder):
    for kind in ("images", "labelTxt"):
        (folder / kind).mkdir(parents=True)
    for k in range(4):
        x, y = 20 + 9 * k, 30 + 7 * k
        rgb = cv2.rectangle(
            np.full((96, 128, 3), 40 * k, np.uint8), (x, y), (x + 30, y + 14), (255, 200, 255), -1
        )
        cv2.imwrite(str(folder / f"images/{k}.png"), rgb)
        (folder / f"labelTxt/{k}.txt").write_text(
            f"{x} {y} {x + 30} {y} {x + 30} {y + 14} {x} {y + 14} crate\n"
        )
    return folder


def make(folder):
    write_crates(folder / "data")
    (folder / "recipe.toml").write_text(RECIPE)

    def keep_half(line):
        if line.startswith("step 2: mAP"):
            (folder / "run").mkdir()
            shutil.copy(folder / "model/checkpoint.safetensors", folder / "run")

    skysift.train(folder / "data", folder / "model", config=folder / "recipe.toml", log=keep_half)
    shutil.rmtree(folder / "model/tensorboard")
    for name in ("checkpoint.safetensors", "curves.png"):
        (folder / "model" / name).unlink()
    (folder / "outputs.json").write_text(json.dumps(outputs(folder / "model", folder / "data").tolist()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(scratch))
        shutil.make_archive(
            str(Path(__file__).with_name(sys.argv[1])), "xztar", scratch, owner="root", group="root"
        )
