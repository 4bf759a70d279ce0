import csv
import inspect
import json
from pathlib import Path

import pytest

import skysift
from benchmarks.survey_inputs import placed, write_geotiff
from skysift.cli import compare, detect
from skysift.demo.scene import GSD, draw_scene


def test_compare_writes_the_changes(cli):
    rgb, _ = draw_scene(768, 768, 1, seed=5)
    write_geotiff(Path("2023/site.tif"), rgb, placed(GSD))
    write_geotiff(Path("2024/site.tif"), rgb, placed(GSD, 8))
    status, out, _ = cli(
        "compare", "2023/site.tif", "2024", "-o", "a.csv", "-o", "a.html", "--stats", "a.json"
    )
    assert status == 0 and "Compared before/site with after/site" in out and "Found" not in out
    rows = list(csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines()))
    assert {(row["image"], row["change"], row["seen"]) for row in rows} == {("after/site", "stayed", "2")}
    assert sum(each["stayed"] for each in json.loads(Path("a.json").read_text())["changes"].values()) == len(
        rows
    )


def test_a_missing_date_gets_one_line(cli, scene):
    status, _, errors = cli("compare", scene[0], "nowhere.tif", "-o", "a.csv")
    assert status == 1 and len(errors.splitlines()) == 1 and "nowhere.tif" in errors


@pytest.mark.parametrize(
    ("own", "other"), [(compare.compare, detect.detect), (skysift.compare, skysift.detect_each)]
)
def test_compare_has_the_options_of_detect(own, other):
    missing = set(inspect.signature(other).parameters) - set(inspect.signature(own).parameters)
    assert missing <= {"inputs", "format", "every", "lines", "track", "save_model"}
