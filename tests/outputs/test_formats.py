import csv
import json
from dataclasses import replace

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from PIL import Image

from skysift import save
from skysift.errors import SkysiftError
from skysift.geo.placement import AffinePlacement
from skysift.geo.scene import Scene
from tests.boxes import detections, squares

# The exception is pyogrio's own, on reading the dates that GDAL gives every KML layer.
pytestmark = pytest.mark.filterwarnings("error", "ignore:The 'generic' unit:DeprecationWarning")

MAPS = [".geojson", ".gpkg", ".shp", ".kml"]
GEOD = pyproj.Geod(ellps="WGS84")


def scene(crs, transform, name="a"):
    return Scene(name, 30_000, 30_000, None, AffinePlacement(pyproj.CRS(crs).to_wkt(), transform))


UTM = scene(32633, (0.5, 0, 500_000, 0, -0.5, 5_000_000))
SITE = scene('LOCAL_CS["site",UNIT["metre",1]]', (0.5, 0, 0, 0, -0.5, 0), "site")
PLAIN = Scene("plain", 100, 100)
SCENES = {
    "utm": UTM,
    "degrees": scene(4326, (5e-6, 0, -70, 0, -5e-6, -33)),
    "mercator": scene(3857, (1, 0, 1_000_000, 0, -1, 8_400_000)),
    "feet, turned and mirrored": scene(2263, (1.2, -0.9, 980_000, 0.9, 1.2, 190_000)),
}


def read_back(path):
    meta, _, geometry, columns = pyogrio.raw.read(path)
    return meta["crs"], shapely.from_wkb(geometry), dict(zip(meta["fields"], columns, strict=True))


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("ending", MAPS)
@pytest.mark.parametrize("place", SCENES.values(), ids=SCENES)
def test_gdal_reads_boxes_where_the_transform_puts_them(tmp_path, monkeypatch, ending, place):
    monkeypatch.setattr("skysift.rows.CHUNK", 7)
    monkeypatch.setattr("skysift.outputs.gis.BATCH", 10)
    random = np.random.default_rng(0)
    boxes = random.uniform([0, 0, 40, 5, -1.5], [30_000, 30_000, 90, 20, 1.5], (20, 5))
    run = detections(boxes, random.random(20), random.integers(0, 2, 20), place)
    other = replace(run[12:], scene=replace(place, name="b"))
    save([run[:12], run[:0], other], tmp_path / f"out{ending.upper()}")
    crs, polygons, columns = read_back(tmp_path / f"out{ending.upper()}")

    assert pyproj.CRS(crs).equals(place.crs if ending in (".gpkg", ".shp") else 4326, ignore_axis_order=True)
    assert shapely.is_valid(polygons).all()
    assert ending == ".shp" or shapely.is_ccw(shapely.get_exterior_ring(polygons)).all()
    a, b, c, d, e, f = place.transform
    x, y = run.corners.T
    to_degrees = pyproj.Transformer.from_crs(place.crs, 4326, always_xy=True)
    wanted = np.array(to_degrees.transform(a * x + b * y + c, d * x + e * y + f))
    points = shapely.get_coordinates(polygons).reshape(20, 5, 2).T
    got = np.array(pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*points))
    ours, theirs = np.broadcast_arrays(got[:, None], wanted[:, :, None])
    assert GEOD.inv(*ours, *theirs)[2].min(1).max() < 0.002
    assert columns["image"].tolist() == ["a"] * 12 + ["b"] * 8
    assert columns["class"].tolist() == run.names.tolist()
    assert columns["score"] == pytest.approx(run.scores, abs=1e-6)
    azimuth, _, length = GEOD.inv(*wanted[:, 0], *wanted[:, 1])
    assert columns["length_m"] == pytest.approx(length, abs=0.002)
    assert columns["width_m"] == pytest.approx(GEOD.inv(*wanted[:, 1], *wanted[:, 2])[2], abs=0.002)
    assert columns["azimuth"] == pytest.approx(azimuth % 180, abs=0.01)


@pytest.mark.parametrize("ending", [".geojson", ".kml"])
def test_a_box_across_the_antimeridian_is_cut(tmp_path, ending):
    place = scene(4326, (1e-5, 0, 179.999, 0, -1e-5, -16))
    save([detections([(100, 50, 40, 10, 0.5), *squares(300)], scene=place)], tmp_path / f"out{ending}")
    cut, east = read_back(tmp_path / f"out{ending}")[1]
    assert sorted(round(part.centroid.x) for part in cut.geoms) == [-180, 180]
    assert all(part.exterior.is_ccw for part in cut.geoms)
    assert cut.area == pytest.approx(400e-10, rel=1e-3)
    assert east.centroid.x == pytest.approx(-179.998)


def test_csv_fills_the_columns_that_each_scene_can(tmp_path):
    runs = [detections([(100, 200, 40, 10, 0)], scene=place) for place in (UTM, SITE, PLAIN)]
    save(runs, tmp_path / "out.csv")
    utm, site, plain = read_csv(tmp_path / "out.csv")
    assert [float(utm[key]) for key in ("lon", "lat")] == pytest.approx([15.000636, 45.152577], abs=1e-6)
    assert [float(utm[key]) for key in ("length_m", "width_m", "azimuth")] == [20.008, 5.002, 90]
    assert (site["lon"], site["length_m"], plain["length_m"]) == ("", "20.000", "")
    save(runs[2:], tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "image,class,score,x1,y1,x2,y2,x3,y3,x4,y4",
        "plain,car,0.900000,80.00,195.00,120.00,195.00,120.00,205.00,80.00,205.00",
    ]


@pytest.mark.parametrize("ending", [*MAPS, ".csv"])
def test_names_stay_text(tmp_path, ending):
    name, path = '=1+1, "é 港" <b>&%s\\', tmp_path / f"é out{ending}"
    save([detections(squares(50), scene=replace(UTM, name="a\udce9"), classes=(name,))], path)
    columns = read_csv(path)[0] if ending == ".csv" else {k: v[0] for k, v in read_back(path)[2].items()}
    assert (columns["image"], columns["class"]) == ("a?", "'" + name if ending == ".csv" else name)


@pytest.mark.parametrize("ending", [".gpkg", ".shp"])
def test_a_path_is_not_read_as_a_url(tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    save([detections(squares(50), scene=UTM)], tmp_path / "a!" / f"b!c{ending}")
    assert (tmp_path / "a!" / f"b!c{ending}").stat().st_size
    assert {file.stem for file in tmp_path.rglob("*")} == {"a!", "b!c"}


@pytest.mark.parametrize("runs", [[], [detections([], scene=UTM)]], ids=["no scene", "no box"])
def test_nothing_found_gives_valid_files(tmp_path, runs):
    for ending in (*MAPS, ".csv"):
        save(runs, tmp_path / f"out{ending}")
        assert pyogrio.read_info(tmp_path / f"out{ending}", force_feature_count=True)["features"] == 0
    assert json.loads((tmp_path / "out.geojson").read_text())["features"] == []


def test_writing_a_shapefile_again_leaves_no_stale_index(tmp_path):
    name, stale = "out.shp", "out.qix"
    save([detections(squares(50, 90), scene=UTM)], tmp_path / name)
    (tmp_path / stale).touch()
    save([detections(squares(50), scene=SITE)], tmp_path / name)
    assert not (tmp_path / stale).exists()
    assert [polygon.bounds for polygon in read_back(tmp_path / name)[1]] == [(20, -30, 30, -20)]


@pytest.mark.parametrize(
    ("name", "format", "scenes", "message"),
    [
        ("out.xyz", None, [UTM], r"\.geojson, \.gpkg, \.shp, \.kml, \.csv, .*\.png.*\.zip"),
        ("out", "voc", [UTM], "dota, dota-task2"),
        ("out.csv", "dota", [UTM], "a folder or a .zip"),
        ("scene.png/out.csv", None, [UTM], "cannot write"),
        ("scene.prj", "dota", [UTM], "not a folder"),
        ("link.png", None, [UTM], "is an input"),
        ("area.geojson", None, [UTM], "--overwrite"),
        ("scene.shp", None, [UTM], "scene.prj is an input"),
        *((f"out{ending}", None, [PLAIN], "plain is not georeferenced.*.csv") for ending in MAPS),
        ("out.kml", None, [SITE], "local CRS"),
        ("out.csv", None, [scene(4326, UTM.transform)], "off the Earth"),
        ("out.gpkg", None, [UTM, SITE], "local CRS.*.csv"),
    ],
)
def test_what_would_fail_or_harm_is_refused_beforehand(tmp_path, name, format, scenes, message):
    for file in ("scene.prj", "area.geojson"):
        (tmp_path / file).write_text("mine")
    Image.new("RGB", (9, 9)).save(tmp_path / "scene.png")
    (tmp_path / "link.png").hardlink_to(tmp_path / "scene.png")
    before = set(tmp_path.iterdir())
    scenes = [replace(each, path=tmp_path / "scene.png") for each in scenes]
    with pytest.raises(SkysiftError, match=message):
        save([detections([], scene=each) for each in scenes], tmp_path / name, format)
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("ending", [*MAPS, ".csv"])
@pytest.mark.parametrize("place", SCENES.values(), ids=SCENES)
def test_a_heading_is_an_azimuth_over_the_full_circle(tmp_path, ending, place):
    angles = np.radians(np.arange(5, 360, 30))
    boxes = [(9000, 700, 20, 50 if k % 2 else 10, angle) for k, angle in enumerate(angles)]
    save([replace(detections(boxes, scene=place), headed=True)], path := tmp_path / f"a{ending}")
    got = (
        [float(row["azimuth"]) for row in read_csv(path)]
        if ending == ".csv"
        else read_back(path)[2]["azimuth"]
    )
    a, b, c, d, e, f = place.transform
    x, y = 9000 + np.outer([0, 1], np.cos(angles)), 700 + np.outer([0, 1], np.sin(angles))
    to_degrees = pyproj.Transformer.from_crs(place.crs, 4326, always_xy=True)
    lon, lat = to_degrees.transform(a * x + b * y + c, d * x + e * y + f)
    assert got == pytest.approx(GEOD.inv(lon[0], lat[0], lon[1], lat[1])[0] % 360, abs=0.01)


def test_without_a_map_a_heading_is_clockwise_from_up(tmp_path):
    boxes = [(50, 50, 20, 10, angle) for angle in np.radians([270, 0, 90, 180, 269.999])]
    save([replace(detections(boxes), headed=True), detections(boxes[:1], scene="b")], tmp_path / "a.csv")
    assert [row["azimuth"] for row in read_csv(tmp_path / "a.csv")] == [
        "0.00",
        "90.00",
        "180.00",
        "270.00",
        "0.00",
        "",
    ]


@pytest.mark.parametrize("ending", [*MAPS, ".csv"])
def test_every_column_reaches_every_format(tmp_path, ending):
    found = detections(squares(50, 90, 130), scene=UTM).with_columns(
        id=[7, 8, 9], speed_mps=[1.5, np.nan, 2], area=["=Kai", "", "é<"], _own=1, **{"share%d": 0.125}
    )
    save(found[[2, 1]], path := tmp_path / f"a{ending}")
    if ending == ".csv":
        rows = read_csv(path)
        columns = {name: [row[name] for row in rows] for name in rows[0]}
    else:
        columns = {name: values.tolist() for name, values in read_back(path)[2].items()}
    # GDAL's KML reader has an id of its own, and renames ours.
    assert (
        list(map(int, columns.get("id2", columns["id"]))) == [9, 8] and float(columns["share%d"][0]) == 0.125
    )
    assert float(columns["speed_mps"][0]) == 2 and not float(columns["speed_mps"][1] or "nan") > 0
    assert columns["area"][0] == "é<" and "_own" not in columns


@pytest.mark.parametrize("ending", MAPS)
def test_an_unplaced_image_among_placed_ones_keeps_its_rows(tmp_path, ending):
    save([detections(squares(50), scene=each) for each in (PLAIN, UTM)], path := tmp_path / f"a{ending}")
    _, shapes, columns = read_back(path)
    assert columns["image"].tolist() == ["plain", "a"] and shapely.is_missing(shapes).tolist() == [
        True,
        False,
    ]


def test_scenes_in_different_systems_share_wgs84(tmp_path):
    save(
        [detections(squares(100, y=200), scene=each) for each in (UTM, SCENES["mercator"])],
        tmp_path / "a.gpkg",
    )
    crs, shapes, _ = read_back(tmp_path / "a.gpkg")
    assert crs == "EPSG:4326" and shapes[0].centroid.coords[0] == pytest.approx(
        (15.000636, 45.152577), abs=1e-6
    )


@pytest.mark.parametrize("ending", [*MAPS, ".csv", ".zip"])
def test_our_own_file_is_replaced_and_another_s_is_not(tmp_path, ending):
    path = tmp_path / f"a{ending}"
    for _ in range(2):
        save(detections(squares(50), scene=UTM), path)
    for file in list(tmp_path.iterdir()):
        file.write_text("mine")
    with pytest.raises(SkysiftError, match="--overwrite"):
        save(detections(squares(50), scene=UTM), path)
    assert {file.read_text() for file in tmp_path.iterdir()} == {"mine"}
    save(detections(squares(50), scene=UTM), path, overwrite=True)
    assert path.read_bytes() != b"mine"
