import json
import tarfile
from pathlib import Path

import pytest


def test_eval_and_merge_agree_with_the_devkit(cli, data):
    with tarfile.open(data / "devkit" / "dota-val.tar.xz") as archive:
        archive.extractall(filter="data")
    expected = json.loads((data / "devkit" / "expected.json").read_text())
    assert (
        cli("eval", "labelTxt", "--results", "results", "--metric", "voc12", "--json", "scores.json")[0] == 0
    )
    wanted = {name: ap["voc12"] for name, ap in expected["ap_of_results"].items()}
    assert json.loads(Path("scores.json").read_text())["ap"] == pytest.approx(wanted, abs=1e-4)
    assert "60,849 boxes" in cli("merge", "patch-results", "-o", "merged")[1]


def test_eval_runs_a_model_and_sweeps_its_gate(cli, drawn_dataset):
    words = ["--metric", "coco", "--plot", "pr.png", "--trade-off", "gate.png", "--json", "scores.json"]
    status, out, _ = cli("eval", drawn_dataset, "--no-zoom", *words)  # As the sweep scans.
    scores = json.loads(Path("scores.json").read_text())
    assert status == 0 and f"{scores['map']:.4f}" in out and scores["map50"] > 0.7
    first, *_, last = scores["trade_off"]
    assert (
        first["skipped"] == 0 and first["map"] == pytest.approx(scores["map"]) and last["map"] < first["map"]
    )
    assert Path("pr.png").is_file() and Path("gate.png").is_file()


def test_split_detect_merge_and_score(cli, drawn_dataset):
    assert cli("split", drawn_dataset, "-o", "patches", "--size", 512, "--overlap", 256)[0] == 0
    assert cli("detect", "patches/images", "-o", "pieces", "--format", "dota")[0] == 0
    assert cli("merge", "pieces", "-o", "whole")[0] == 0
    assert cli("eval", drawn_dataset, "--results", "whole", "--json", "scores.json")[0] == 0
    assert json.loads(Path("scores.json").read_text())["map"] > 0.6


def test_convert_keeps_every_object(cli, drawn_dataset):
    assert cli("convert", drawn_dataset, "-o", "yolo", "--format", "yolo-obb")[0] == 0
    objects = sum(len(file.read_text().splitlines()) for file in (drawn_dataset / "labelTxt").iterdir())
    status, out, _ = cli("info", "yolo")
    assert status == 0 and "format: yolo-obb" in out and f"objects: {objects}\n" in out


def test_info_describes_images_and_models(cli, scene):
    assert "3072" in cli("info", scene[0])[1].replace(",", "")
    assert "Research use only" in cli("info", "dota-light")[1]
