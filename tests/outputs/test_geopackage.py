import sqlite3
import subprocess
import sys
from contextlib import closing

import geopandas
import pyogrio
import pytest
import shapely

import skysift
from skysift.errors import SkysiftError
from tests.boxes import detections, squares
from tests.outputs.test_formats import UTM

CRASH = """
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.executescript("PRAGMA cache_size = 1; BEGIN; DELETE FROM roads; CREATE TABLE pad (x);"
    "INSERT INTO pad VALUES (zeroblob(1000000))")
os._exit(0)
"""


def add_layer(path, name):
    frame = geopandas.GeoDataFrame({"kind": ["a", "b"]}, geometry=shapely.points([[0, 0], [1, 1]]), crs=4326)
    frame.to_file(path, layer=name)


def sizes(path):
    return {
        name: len(geopandas.read_file(path, layer=name)) for name, kind in pyogrio.list_layers(path) if kind
    }


def save(path, count=1, **options):
    skysift.save(detections(squares(*range(50, 50 + 40 * count, 40)), scene=UTM), path, **options)


@pytest.fixture
def project(tmp_path):
    add_layer(tmp_path / "project.gpkg", "roads")
    return tmp_path / "project.gpkg"


@pytest.mark.parametrize("mode", ["DELETE", "WAL"])
def test_only_our_layer_is_replaced(project, mode):
    with closing(sqlite3.connect(project)) as database:
        database.executescript(
            f"PRAGMA journal_mode = {mode}; CREATE TABLE qgis_projects AS SELECT CAST(1 AS TEXT) AS name"
        )
    save(project, 3)
    save(project, 2)
    assert sizes(project) == {"roads": 2, "detections": 2}
    assert (
        len(geopandas.read_file(project, layer="detections", bbox=(500_000, 4_999_000, 500_030, 5_000_000)))
        == 1
    )
    with closing(sqlite3.connect(project)) as database:
        assert database.execute("SELECT * FROM qgis_projects").fetchall() == [("1",)]
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    "hold", ["BEGIN EXCLUSIVE", "BEGIN IMMEDIATE", "PRAGMA journal_mode = WAL; BEGIN; SELECT * FROM roads"]
)
def test_a_file_in_use_is_refused(project, monkeypatch, hold, overwrite):
    monkeypatch.setattr("skysift.outputs.geopackage.PATIENCE", 0)
    with closing(sqlite3.connect(project, isolation_level=None)) as other:
        other.executescript(hold)
        with pytest.raises(SkysiftError, match="another program is using it"):
            save(project, overwrite=overwrite)
    assert sizes(project) == {"roads": 2}


def test_a_crashed_program_s_journal_is_honoured(project):
    subprocess.run([sys.executable, "-c", CRASH, project], check=True)
    assert project.with_name("project.gpkg-journal").stat().st_size
    save(project)
    assert sizes(project) == {"roads": 2, "detections": 1}


def test_a_user_s_layer_of_our_name_needs_overwrite(project):
    add_layer(project, "Detections")
    with pytest.raises(SkysiftError, match="--overwrite"):
        save(project)
    save(project, overwrite=True)
    assert sizes(project) == {"roads": 2, "detections": 1}


def test_a_damaged_database_is_left_alone(project):
    project.write_bytes(damaged := project.read_bytes()[:3000])
    with pytest.raises(SkysiftError, match="cannot change"):
        save(project, overwrite=True)
    assert project.read_bytes() == damaged
