import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio

import skysift
from skysift.demo.scene import write_scene
from skysift.evaluation.gating import found
from skysift.imagery import open_raster


def test_one_scan_writes_every_output(cli, scene):
    path, truth = scene
    outputs = ["-o", "a.geojson", "-o", "a.csv", "-o", "a.png", "-o", "tasks", "--format", "dota"]
    status, out, err = cli("detect", path, *outputs, "--stats", "stats.json")
    assert (status, err) == (0, "")
    detections = skysift.detect(path)
    assert found(truth, detections).mean() > 0.8
    stats = json.loads(Path("stats.json").read_text())
    assert stats["counts"] == detections.counts() and 0 < stats["scanned"] < 0.8
    assert f"Found {len(detections)} objects in scène 1" in out and f"Scanned {stats['scanned']:.1%}" in out
    with Path("a.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    corners = np.array([[row[f"{axis}{k}"] for k in "1234" for axis in "xy"] for row in rows], float)
    np.testing.assert_allclose(corners.reshape(-1, 4, 2), detections.corners, atol=0.01)
    features = json.loads(Path("a.geojson").read_text())["features"]
    assert [feature["properties"]["class"] for feature in features] == detections.names.tolist()
    assert len(Path("tasks/Task1_plane.txt").read_text().splitlines()) == detections.counts()["plane"]
    assert cv2.imread("a.png") is not None


def test_paths_datasets_and_arrays_agree(scene, tmp_path):
    model = skysift.load(device="cpu")
    with open_raster(scene[0]) as raster:
        pixels = raster.read(0, 0, raster.width, raster.height).rgb
    by_path = skysift.detect(scene[0], model=model)
    by_array = skysift.detect(pixels, model=model, gsd=by_path.report.resolution.gsd)
    np.testing.assert_array_equal(by_path.boxes, by_array.boxes)
    with rasterio.open(scene[0]) as dataset:
        by_dataset = skysift.detect(dataset, model=model)
    assert (
        by_dataset.scene == by_path.scene
        and (found(scene[1], by_dataset) == found(scene[1], by_path)).mean() > 0.9
    )
    with pytest.raises(skysift.SkysiftError, match="image="):
        skysift.save(by_array, tmp_path / "a.jpg")
    skysift.save(by_array, tmp_path / "a.jpg", image=pixels)
    assert (tmp_path / "a.jpg").stat().st_size > 10_000


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("missing.tif -o a.csv", "missing.tif"),
        ("../cut.tif -o a.csv", "truncated"),
        ("../text.tif -o a.csv", "text.tif"),
        ("../good.tif -o a.csv -o ../text.tif/b.csv", "cannot write"),
        ("../good.tif -o a.csv -o b.xyz", ".geojson"),
        ("../good.tif -o a.csv --classes plane,shp", "did you mean 'ship'"),
        ("../good.tif -o a.csv --classes ,", "unknown class"),
        ("../good.tif -o a.csv --gate of", "unknown gate"),
        ("../good.tif -o a.csv --device gpu", "unknown device"),
        ("../good.tif -o a.csv --min-score 30", "from 0.01 to 1"),
        ("../good.tif -o a.csv --model nope", "dota-light"),
        ("../good.tif -o a.csv --bands red", "--bands"),
        ("../good.tif -o a.csv --aoi nowhere.geojson", "nowhere.geojson"),
        ("../good.tif -o a.csv --gsd 10", "cannot be seen"),
        ("../good.tif -o a.csv --stats a.csv", ".json"),
        ("../plain.png -o a.geojson", "not georeferenced"),
        ("../plain.png -o ../plain.png", "is an input"),
        ("../good.tif", "--output"),
    ],
)
def test_bad_input_gets_one_line_before_any_scan(cli, scene, monkeypatch, words, cause):
    shutil.copy(scene[0], "../good.tif")
    Path("../cut.tif").write_bytes(scene[0].read_bytes()[:200_000])
    Path("../text.tif").write_text("not an image")
    cv2.imwrite("../plain.png", np.zeros((40, 40, 3), np.uint8))
    monkeypatch.setattr("skysift.scan.tasks.Job.perform", lambda *_: pytest.fail("the scan began"))
    status, out, err = cli("detect", *words.split())
    assert status != 0 and out == ""
    assert err.count("\n") == 1 and cause in err
    assert not list(Path().iterdir())


def test_a_bad_file_in_a_folder_does_not_stop_the_rest(cli, drawn_dataset):
    folder = Path("../images")
    (folder / "more").mkdir(parents=True)
    for name, seed in (("a.png", 100), ("more/a.PNG", 101)):
        shutil.copy(drawn_dataset / "images" / f"drawn-{seed}.png", folder / name)
    (folder / "0.jpg").write_text("not an image")
    status, out, err = cli("detect", folder, "-o", "a.csv", "-o", "seen.jpg")
    assert status == 1 and "0.jpg" in err and "1 image could not be scanned" in out
    with Path("a.csv").open(encoding="utf-8-sig") as file:
        assert len({row["image"] for row in csv.DictReader(file)}) == 2
    assert len(list(Path().glob("seen-*.jpg"))) == 2
    with pytest.raises(skysift.SkysiftError, match=r"0\.jpg"):
        skysift.detect_each(folder)


def test_detect_on_a_cpu_imports_no_pytorch_and_reports_no_usage(scene):
    program = """
import os, sys, skysift
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
def watch(event, args):
    if event == "import" and args[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"])
sys.addaudithook(watch)
print(len(skysift.detect(sys.argv[1], device="cpu")) > 0, "torch" in sys.modules)
"""
    run = subprocess.run(
        [sys.executable, "-c", program, scene[0]], capture_output=True, text=True, check=True
    )
    assert run.stdout.split() == ["1", "True", "False"]


def test_the_demo(cli):
    Path("here").mkdir()
    write_scene(np.zeros((64, 64, 3), np.uint8), Path("here/drawn-scene.tif"))
    status, out, _ = cli("demo", "-o", "here")
    assert status == 0 and "drawn, not real" in out
    features = json.loads(Path("here/drawn-scene-found.geojson").read_text())["features"]
    assert len(features) > 40 and Path("here/drawn-scene-found.jpg").is_file()
