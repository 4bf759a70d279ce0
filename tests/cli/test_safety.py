"""Commands that once destroyed a user's file, or ended at one bad file."""

import json
import os
import shutil
from pathlib import Path

import cv2
import pytest
import rasterio.shutil

import skysift
from skysift.demo.scene import draw_scene
from skysift.demo.sites import RADIUS
from skysift.runtime.bundle import DEFAULT_MODEL, SHIPPED
from skysift.stream import sources


@pytest.fixture(scope="module")
def photo():
    return cv2.imencode(".jpg", draw_scene(2 * RADIUS, 2 * RADIUS, 1, 100)[0][..., ::-1])[1].tobytes()


@pytest.fixture
def day(cli, photo):
    Path("day").mkdir()
    for name in "ab":
        Path(f"day/{name}.jpg").write_bytes(photo)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("-o day/a.jpg day/b.jpg", "--overwrite"),
        ("m.vrt -o day/a.jpg --overwrite", "is an input"),
        ("day --model m -o a.csv --stats m/model.json --overwrite", "is an input"),
        ("day -o a.csv --stats m/model.json", "--overwrite"),
        ("day/a.jpg broken.jpg -o broken.jpg --overwrite", "is an input"),
        ("day -o a.csv -o day/../a.csv", "two outputs"),
    ],
)
def test_a_user_s_file_is_never_replaced(cli, day, words, cause):
    rasterio.shutil.copy("day/a.jpg", "m.vrt", driver="VRT")
    shutil.copytree(SHIPPED / DEFAULT_MODEL, "m")
    Path("broken.jpg").write_bytes(b"\xff\xd8\xff half a photo")
    before = contents()
    status, _, err = cli("detect", *words.split())
    assert status == 1 and cause in err and contents() == before


def test_our_outputs_are_replaced_and_never_scanned(cli, day):
    words = [
        "detect",
        "day",
        "-o",
        "day/seen.jpg",
        "-o",
        "day/a.csv",
        "-o",
        "day/a.html",
        "--stats",
        "day/a.json",
    ]
    assert cli(*words)[0] == 0
    first = json.loads(Path("day/a.json").read_text())
    status, out, _ = cli(*words)
    assert status == 0 and "Left out 2 files" in out
    assert json.loads(Path("day/a.json").read_text())["objects"] == first["objects"] > 0
    assert first["skysift"]["version"] == skysift.__version__ and "Research" in first["skysift"]["terms"]


def test_names_that_are_not_text_or_very_long_are_scanned(cli, photo):
    Path("day").mkdir()
    for name in (os.fsdecode(b"caf\xe9"), "n" * 248):
        Path(f"day/{name}.jpg").write_bytes(photo)
    outputs = ["-o", "o" * 251 + ".csv", "-o", "seen.jpg", "-o", "a.html", "-o", "a.zip", "--stats", "a.json"]
    status, out, err = cli("detect", "day", *outputs)
    assert (status, err) == (0, "") and "in 2 images" in out and len(list(Path().glob("seen-*.jpg"))) == 2


@pytest.mark.parametrize("step", ["check_raster", "open_raster"])
def test_no_file_ends_a_folder_s_scan_whatever_it_raises(cli, day, monkeypatch, step):
    original = getattr(sources, step)

    def faulty(location, **options):
        if location.name == "a.jpg":
            raise ZeroDivisionError("a library's fault")
        return original(location, **options)

    monkeypatch.setattr(sources, step, faulty)
    status, _, err = cli("detect", "day", "-o", "a.csv")
    assert status == 1 and err.count("\n") == 1 and "a.jpg: a library's fault" in err
    assert [each.scene.name for each in skysift.read("a.csv")] == ["b"]


def test_the_version(cli):
    assert cli("--version")[:2] == (0, f"skysift {skysift.__version__}\n")
