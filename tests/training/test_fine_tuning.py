"""Training as a newcomer does it: a few small boxes, under the names that their labels have."""

import json

import cv2
import numpy as np
import pytest
import torch

import skysift
from skysift.nn.config import NetworkConfig
from skysift.nn.network import Network
from skysift.runtime.bundle import read_manifest
from tests.training.stored.make import RECIPE, write_crates

pytestmark = pytest.mark.usefixtures("without_onednn")


def test_train_renames_classes_and_says_how_few_objects_its_score_rests_on(cli, tmp_path):
    data = write_crates(tmp_path / "data")
    (tmp_path / "recipe.toml").write_text(RECIPE)
    words = ["train", data, "-o", "run", "--config", tmp_path / "recipe.toml"]
    status, printed, _ = cli(*words, "--rename", "crate=box")
    assert status == 0 and "on 1 object in the held-out images, which is too few" in printed.splitlines()[-2]
    assert read_manifest(tmp_path / "cwd/run").classes == ("box",)
    status, _, errors = cli(*words, "--rename", "crate=chest")
    assert status != 0 and "--rename differed" in errors


def test_train_takes_the_class_from_the_named_field(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((96, 128, 3), np.uint8))
    (tmp_path / "a.pgw").write_text("1e-5\n0\n0\n-1e-5\n10\n1\n")
    (tmp_path / "a.png.aux.xml").write_text("<PAMDataset><SRS>EPSG:4326</SRS></PAMDataset>")
    ring = (np.array([[20, 20], [50, 20], [50, 40], [20, 40], [20, 20]]) * (1e-5, -1e-5) + (10, 1)).tolist()
    geometry, fields = {"type": "Polygon", "coordinates": [ring]}, {"class": "stock", "species": "cow"}
    features = [{"type": "Feature", "geometry": geometry, "properties": fields}]
    (tmp_path / "a.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    (tmp_path / "recipe.toml").write_text(RECIPE)
    settings = {"config": tmp_path / "recipe.toml", "steps": 1, "log": len}
    assert skysift.train(tmp_path, tmp_path / "run", class_field="species", **settings).classes == ("cow",)


@pytest.mark.parametrize(("longest", "largest"), [((), 512), ((20,), 32), ((70,), 128)])
def test_anchors_far_larger_than_any_taught_object_report_nothing(longest, largest):
    """A short run never moves their scores from wherever the starting model left them."""
    tiny = {"backbone": {"name": "speck_net"}, "layers": {"width": 4, "depth": 1}}
    network = Network(NetworkConfig(**tiny, scout={"backbone": tiny["backbone"]}, longest=longest), 1).eval()
    with torch.no_grad():
        maps = network.run_trunk(torch.zeros(1, 256, 256, 3))[1:]
        boxes = network.run_head(torch.tensor(0.0), *maps)[0]
    assert boxes[:, 2:4].max().item() == pytest.approx(largest, rel=0.1)
