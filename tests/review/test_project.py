"""What a project keeps, and who can read it."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from http.client import HTTPException
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pyogrio
import pytest
import shapely

import skysift
from skysift.datasets.loading import read_dataset
from skysift.datasets.outlines import filled
from skysift.datasets.tree import PROJECT_FILE
from skysift.errors import SkysiftError
from skysift.geometry import to_corners
from skysift.review.project import Project
from tests.review.projects import ALL, LEFT, RED, Client, Refused, decision, ground, start, write_image
from tests.scan.paint import paint, paint_model

ROOT = Path(__file__).parents[2]
DRAWN = [300, 300, 50, 20, 0.3]


@pytest.fixture
def corrected(client):
    """The left is checked. Outside it, one box is accepted, one rejected, one drawn, and two undecided."""
    found = client.detections()
    client.change("ground", 1, ground(LEFT))
    client.decide(found[0])
    client.decide(found[3])
    client.decide(found[1], accepted=False)
    client.change("decisions", 5, decision(DRAWN))
    return client


def test_an_edit_is_saved_once_and_never_over_anothers(client):
    first, second = decision(DRAWN), decision(DRAWN, label=1)
    client.change("decisions", 5, first, key=77)
    client.change("decisions", 5, first, key=77)
    changes = [
        {"table": "ground", "id": 1, "before": None, "after": ground(ALL)},
        {"table": "decisions", "id": 5, "before": None, "after": second},
    ]
    with pytest.raises(Refused, match=r"409.*another tab"):
        client.ask("edit", key=78, words="both", changes=changes)
    assert (client.rows("decisions"), client.rows("ground")) == ({5: first}, {})
    client.change("decisions", 5, second, before=first)
    assert client.rows("decisions") == {5: second}


def test_it_reopens_as_it_was_also_after_a_move_and_takes_more_images(corrected, review, tmp_path):
    before, found = corrected.ask("project")["tables"], corrected.detections()
    with pytest.raises(SkysiftError, match="open in another skysift review"):
        start([], tmp_path / "project")
    review.close()
    (moved := tmp_path / "moved").mkdir()
    for name in "project", "images":
        (tmp_path / name).rename(moved / name)
    with start([], moved / "project") as again:
        (client := Client(again.url)).idle()
        assert client.ask("project")["tables"] == before
        np.testing.assert_array_equal(client.detections(), found)
    model = paint_model()
    with start(moved / "images", moved / "project", model=model) as again:
        assert len(Client(again.url).idle()["status"]["rounds"]) == 1
        assert not model.engine.trunk_pixels
    with start(write_image(tmp_path / "more" / "yard.tif", east=900), moved / "project") as again:
        (client := Client(again.url)).idle()
        assert [scene["name"] for scene in client.ask("project")["scenes"]] == ["yard", "yard_2"]
        assert np.bincount(client.detections()[:, 0].astype(int)).tolist() == [5, 5]


def test_an_image_that_is_gone_is_named_and_keeps_its_decisions(corrected, review, image, tmp_path):
    review.close()
    elsewhere = image.rename(tmp_path / "yard.tif")
    with start([], tmp_path / "project") as again:
        assert "yard.tif" in again.notes[0]
        assert "yard.tif" in Client(again.url).idle()["status"]["failures"][0]
    with pytest.raises(SkysiftError, match="not a file here"):
        read_dataset(tmp_path / "project")
    with start(elsewhere, tmp_path / "project") as again:
        assert not again.notes
        assert len(Client(again.url).ask("project")["scenes"]) == 1
    assert len(read_dataset(tmp_path / "project").images[0].names) == 3


def test_the_command_refuses_in_one_line_and_leaves_nothing(cli, image, tmp_path):
    (tmp_path / "junk.tif").write_text("junk")
    for words, said in (
        ((image, "-o", image.parent), "holds other files"),
        ((image, "-o", image), "a file, not a folder"),
        (("-o", "new"), "name the images"),
        ((tmp_path / "junk.tif", "-o", "new"), "junk.tif"),
        ((image, "-o", "new", "--model", "none"), "neither a folder"),
        ((image, "-o", "new", "--port", "70000"), "a port is"),
    ):
        status, _, errors = cli("review", *words, "--no-browser")
        assert (status, errors.count("\n"), said in errors) == (1, 1, True), errors
    assert not os.listdir() and os.listdir(image.parent) == [image.name]  # noqa: PTH208


def test_as_labels_only_checked_ground_and_decided_boxes_are_known(corrected, tmp_path):
    dataset = read_dataset(tmp_path / "project")
    [labels] = dataset.images
    assert (dataset.classes, len(labels.names)) == (("red",), 3)
    known = filled(labels.area)
    assert shapely.contains_xy(known, [150, 300, 300], [250, 100, 300]).all()
    assert not shapely.contains_xy(known, [500, 500, 400], [100, 400, 250]).any()
    assert any("1 accepted object outside checked ground" in note for note in dataset.notes)

    # The model also finds the rejected box, which is wrong, and the undecided one, which does not count.
    scores = skysift.evaluate(tmp_path / "project", model=paint_model(), metric="voc12")
    assert scores.ap["red"] == pytest.approx(1 / 3 + 2 / 9)

    corrected.change("classes", 2, {"name": "tent"})
    corrected.change("decisions", 6, decision([400, 300, 20, 20, 0], label=2))
    dataset = read_dataset(tmp_path / "project" / PROJECT_FILE)
    assert not shapely.contains_xy(filled(dataset.images[0].area), 150, 250)
    assert any("not checked for all" in note for note in dataset.notes)


def test_gdal_reads_its_layers_on_the_map(corrected, review, tmp_path):
    review.close()
    file = tmp_path / "project" / PROJECT_FILE
    layers = {
        name: pyogrio.read_dataframe(file, layer=name) for name, kind in pyogrio.list_layers(file) if kind
    }
    sizes = {name: len(layer) for name, layer in layers.items()}
    assert sizes == {"accepted": 3, "rejected": 1, "checked_ground": 1, "detected": 5}
    assert layers["accepted"].crs == "EPSG:32633"
    drawn = shapely.Polygon(to_corners(np.array(DRAWN)) * (0.5, -0.5) + (500_000, 5e6))
    assert layers["accepted"].hausdorff_distance(drawn).min() < 1e-6


def test_a_plain_picture_has_layers_where_qgis_shows_it_and_no_map_export(tmp_path):
    cv2.imwrite(str(tmp_path / "plain.png"), paint(640, 512, RED)[..., ::-1])
    with start(tmp_path / "plain.png", tmp_path / "project") as review:
        (client := Client(review.url)).idle()
        problems = client.ask("formats")
    assert "not georeferenced" in problems[".geojson"] and problems[".csv"] is None
    found = pyogrio.read_dataframe(tmp_path / "project" / PROJECT_FILE, layer="detected")
    assert shapely.distance(found.geometry.values, shapely.Point(100, -400)).min() == 0


def test_every_format_is_exported_with_the_users_decisions(corrected, tmp_path):
    table = corrected.table()
    assert sorted(zip(table["class"], table["status"], table["score"] == 1, strict=True)) == [
        ("green", "unchecked", False),
        *[("red", "accepted", True)] * 3,
        ("red", "unchecked", False),
    ]
    assert len(corrected.table(min_score=None)) == 3
    assert len(corrected.table(labels=[1])) == 1
    files = {ending: corrected.export(ending) for ending in corrected.ask("formats")}
    for ending in ".geojson", ".gpkg":
        (path := tmp_path / f"out{ending}").write_bytes(files[ending])
        assert skysift.read(path).counts() == {"red": 4, "green": 1}
    assert "project.dbf" in zipfile.ZipFile(BytesIO(files[".shp"])).namelist()
    assert zipfile.ZipFile(BytesIO(files[".zip"])).read("Task1_red.txt").count(b"\n") == 4
    assert files[".kml"].count(b"<Placemark") == 5
    assert b"3 sightings accepted or drawn, 1 rejected" in files[".html"]
    corrected.change("classes", 7, {"name": "unsought"})
    assert b'"sought":["red","green"]' in corrected.export(".html", labels=[0, 1, 7])
    assert files[".png"].startswith(b"\x89PNG") and files[".jpg"].startswith(b"\xff\xd8")


def test_overlapping_images_export_each_object_once_and_never_outvote_the_user(tmp_path):
    rgb = paint(640, 512, RED)
    inputs = [
        write_image(tmp_path / f"{k}.tif", rgb[:, x : x + 440], east=x / 2) for k, x in enumerate((0, 200))
    ]
    with start(inputs, tmp_path / "project") as review:
        (client := Client(review.url)).idle()
        assert client.ask("project")["overlapping"] and len(client.detections()) == 5
        client.change("decisions", 5, decision(DRAWN))
        table = client.table()
    assert sorted(table["status"]) == ["accepted", *["unchecked"] * 4]


def test_a_full_disk_refuses_the_edit_until_there_is_room(image, tmp_path, monkeypatch):
    projects, opening = [], Project.__init__
    monkeypatch.setattr(
        Project, "__init__", lambda self, folder: projects.append(opening(self, folder) or self)
    )
    large = ground([[k, k % 7] for k in range(5000)])
    with start(image, tmp_path / "project") as review:
        (client := Client(review.url)).idle()
        projects[0]._database.execute("PRAGMA max_page_count = 1")
        with pytest.raises(Refused, match=r"503.*disk is full"):
            client.change("ground", 1, large, key=5)
        assert not client.rows("ground")
        projects[0]._database.execute("PRAGMA max_page_count = 100000")
        client.change("ground", 1, large, key=5)
        assert len(client.rows("ground")) == 1


SERVE = """
import sys
from skysift.review.teaching import process
from tests.review.projects import start
process.require_torch = lambda _: None
process.CHILD = sys.executable, "-uc", '''print('{"done": 0.5, "doing": "Learning"}'); open(0, "rb").read()'''
review = start(*sys.argv[1:])
print(review.url, flush=True)
review.wait()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("teaching", [False, True])
def test_after_kill_9_every_edit_that_was_confirmed_is_there(image, tmp_path, teaching):
    command = [sys.executable, "-c", SERVE, image, tmp_path / "project"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as process:
        try:
            client, saved = Client(process.stdout.readline().strip()), []
            client.change("ground", 1, ground(LEFT))
            client.change("decisions", 1000, decision(RED[0]))
            if teaching:
                client.ask("teach")
                client.until(lambda status: (status["activity"] or {}).get("words") == "Learning")
            with pytest.raises((OSError, HTTPException)):
                for k in range(100_000):
                    client.change("decisions", 2000 + k, decision([k, 300, 20, 10, 0]))
                    saved.append(2000 + k)
                    if k == 5:  # In the midst of the next ones.
                        threading.Timer(0.03, process.send_signal, [signal.SIGKILL]).start()
        finally:
            process.kill()
    assert len(read_dataset(tmp_path / "project").images[0].names) > len(saved) > 5
    with start(image, tmp_path / "project") as review:
        status = (client := Client(review.url)).idle()["status"]
        assert {1000, *saved} <= set(client.rows("decisions"))
        assert len(status["rounds"]) == 1 and len(client.detections()) == 5


def test_a_project_of_format_1_opens_whole(image, tmp_path):
    """It holds a renamed and an added class, decisions, checked ground, a dropped round and an estimate."""
    (folder := tmp_path / "project").mkdir()
    with zipfile.ZipFile(Path(__file__).with_name("format1.zip")) as archive:
        archive.extractall(folder)
    assert read_dataset(folder).images[0].names.tolist() == ["boat"] * 3
    with start([], folder) as review:
        news = (client := Client(review.url)).idle()
        assert [row["name"] for row in client.rows("classes").values()] == ["boat", "green", "tent"]
        assert [row["accepted"] for row in client.rows("decisions").values()].count(False) == 1
        assert client.rows("ground") == {1: ground(LEFT)}
        assert [(each["kept"], bool(each["taught"])) for each in news["status"]["rounds"]] == [
            (True, False),
            (False, True),
        ]
        assert news["guidance"]["estimates"][0]["detected"] == 4
        assert len(client.ask("project")["history"]) == 8
        client.change("decisions", 5, None, before=decision(DRAWN))
        client.ask("round", id=1, kept=True)
        assert client.news()["status"]["round"] == 1


def test_a_later_format_or_a_damaged_file_is_named(review, tmp_path):
    review.close()
    project = Project(tmp_path / "project")
    project.set_setting("format", 2)
    project.close()
    with pytest.raises(SkysiftError, match="has project format 2; this skysift reads format 1"):
        start([], tmp_path / "project")
    shutil.copy(__file__, tmp_path / "project" / PROJECT_FILE)
    with pytest.raises(SkysiftError, match=r"cannot read .* as a project"):
        read_dataset(tmp_path / "project")
