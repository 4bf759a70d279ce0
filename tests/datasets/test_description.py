import json

from skysift.datasets.description import describe_dataset
from tests.label_files import dota_set, picture, put


def test_figures_and_every_fault(tmp_path):
    rows = "900 10 940 10 940 20 900 20 ship 1\nbad\n1 1 21 1 21 3 1 3 plane 0\nworse\n"
    picture(dota_set(tmp_path / "train", rows) / "images/a.png", (3000, 100))
    picture(tmp_path / "train/images/unlabelled.png")
    put(dota_set(tmp_path / "val") / "images/a.png", "not a picture")
    described = json.loads(json.dumps(describe_dataset(tmp_path), allow_nan=False))
    train = described["splits"]["train"]
    assert (described["format"], train["classes"], train["difficult"]) == ("dota", {"plane": 1, "ship": 1}, 1)
    assert (train["tiles"], train["empty_tiles"]) == (4, 0.5)
    assert train["object_length"] == {"min": 20, "median": 30, "max": 40}
    for fault, text in zip(described["faults"], ["unlabelled.png", "line 2", "line 4", "a.png"], strict=True):
        assert text in fault


def test_empty_ground(tmp_path):
    picture(tmp_path / "a.png")
    described = describe_dataset(tmp_path)
    assert (described["format"], described["splits"]["all"]["empty_tiles"]) == ("background", 1)
