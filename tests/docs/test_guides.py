"""The guides' `sh` and `python` blocks run as written, on drawn inputs.

A `shell` block needs something that a test lacks, such as a browser or a GPU, so only its options count.
"""

import json
import re
from datetime import datetime
from pathlib import Path

import cv2
import pytest
import shapely
import typer

import skysift
from benchmarks.survey_inputs import Shot, photograph, write_photo
from skysift.api import sinks, stages
from skysift.cli import app
from skysift.demo.scene import GSD, draw_scene, write_scene
from tests.clips import write_clip
from tests.docs.pages import ROOT, blocks, commands
from tests.yolo_graphs import write_yolo

GUIDES = [ROOT / "README.md", ROOT / "docs/quickstart.md", *sorted(ROOT.glob("docs/guides/*.md"))]
BRIEFLY = "[schedule]\nsteps = 2\nbatch = 2\nwindows = [256]\n"


def write_shapes(path, shapes, **header):
    features = [
        {"type": "Feature", "properties": {"name": name}, "geometry": shapely.geometry.mapping(shape)}
        for name, shape in shapes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", **header, "features": features}))


@pytest.fixture(scope="module")
def inputs(tmp_path_factory, drawn_dataset):
    folder = tmp_path_factory.mktemp("guides")
    rgb, _ = draw_scene(1536, 768, 2, seed=0)
    write_scene(rgb, folder / "scene.tif")
    write_scene(cv2.convertScaleAbs(rgb, alpha=0.9), folder / "later.tif")
    utm = {"type": "name", "properties": {"name": "EPSG:32626"}}
    write_shapes(folder / "areas.geojson", {"west": shapely.box(5e5, 5e6 - 192, 5e5 + 192, 5e6)}, crs=utm)
    write_shapes(folder / "gates.geojson", {"gate": shapely.LineString([(300, 0), (300, 500)])})
    write_clip(folder / "flight.mp4", [rgb[128:640, 64 + 8 * k : 704 + 8 * k] for k in range(4)])
    for k in range(2):
        shot = Shot(96 + 20 * k, -96, 400 * GSD, 0)
        photo = photograph(rgb, GSD, shot, 400, (600, 400))
        write_photo(folder / f"flight/DJI_{k}.JPG", photo, shot, 24, datetime(2024, 5, 1, 10, 0, 3 * k))
    write_yolo(folder / "best.onnx")
    for name in ("my-labels", "more-labels", "dota"):
        (folder / name).symlink_to(drawn_dataset)
    (folder / "briefly.toml").write_text(BRIEFLY)
    return folder


@pytest.fixture
def workplace(cli, inputs):
    for each in inputs.iterdir():
        Path(each.name).symlink_to(each)
    return cli


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_runs_as_written(workplace, page):
    runnable = [(language, text) for language, text in blocks(page) if language in ("sh", "python")]
    assert runnable
    for language, text in runnable:
        if language == "python":
            exec(text, {})
        for words in commands(text):
            status, _, error = workplace(*words, *["--config", "briefly.toml"] * (words[0] == "train"))
            assert status == 0, (words, error)
            assert all(Path(words[k + 1]).exists() for k, word in enumerate(words) if word == "-o")


def test_every_option_in_the_docs_exists():
    known = {
        name: {"--help", *(option for each in command.params for option in each.opts + each.secondary_opts)}
        for name, command in typer.main.get_command(app).commands.items()
    }
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("recipes/**/*.md")]:
        for name, *words in (words for _, text in blocks(page) for words in commands(text)):
            used = set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(words)))
            assert name.startswith("-") or used <= known[name], (page, name, used - known[name])


def test_a_stage_and_a_format_take_one_file_and_one_line(workplace, monkeypatch):
    stage, format = (text for language, text in blocks(ROOT / "docs/extending.md")[:2])
    Path("centres.py").write_text(format)
    monkeypatch.setattr("skysift.outputs.__path__", [*skysift.outputs.__path__, str(Path.cwd())])
    monkeypatch.setitem(sinks.FORMATS, ".txt", "outputs.centres")
    exec(stage, added := {})
    usual = stages.for_images
    monkeypatch.setattr(stages, "for_images", lambda settings: [*usual(settings), added["add_elongation"]])
    for _ in range(2):
        assert workplace("detect", "scene.tif", "-o", "a.txt", "-o", "a.gpkg")[0] == 0
    [found] = skysift.read("a.gpkg")
    assert len(Path("a.txt").read_text().splitlines()) == len(found) + 1 > 1
    assert found.columns["elongation"] == pytest.approx(found.boxes[:, 2] / found.boxes[:, 3], rel=0.01)
