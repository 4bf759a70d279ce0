import numpy as np
import pyogrio.raw
import pytest
import shapely
from affine import Affine

from skysift import save
from skysift.datasets.loading import read_dataset
from skysift.datasets.outlines import filled
from skysift.errors import SkysiftError
from skysift.imagery import read_scene
from tests.boxes import detections
from tests.label_files import SHIP, feature, geojson, geotiff, on_map, picture, put, square

EAST = Affine(0.5, 0, 500100, 0, -0.5, 5000000)
"""The scene next to a default one."""


def ship(points=SHIP, **properties):
    return feature(on_map(points), **({"class": "ship"} | properties))


def add_layer(path, layer, points, crs, **fields):
    shape = shapely.force_3d(shapely.MultiPolygon([shapely.Polygon(on_map(points[::-1], crs))]))
    columns = [np.array([value], object) for value in fields.values()]
    options = {"layer": layer, "geometry_type": "MultiPolygon Z", "crs": crs}
    pyogrio.raw.write(path, shapely.to_wkb([shape]), columns, list(fields), **options)


def distance(corners, points):
    return shapely.Polygon(corners).hausdorff_distance(shapely.Polygon(points))


@pytest.mark.parametrize(
    ("crs", "member"),
    [
        ("EPSG:4326", None),
        ("EPSG:4326", "urn:ogc:def:crs:OGC:1.3:CRS84"),
        ("EPSG:3857", "urn:ogc:def:crs:EPSG::3857"),
        ("EPSG:32633", None),
    ],
)
def test_geojson_in_any_crs(tmp_path, crs, member):
    geotiff(tmp_path / "scene.tif")
    members = {"crs": {"type": "name", "properties": {"name": member}}} if member else {}
    geojson(tmp_path / "scene.geojson", feature(on_map(SHIP, crs), Label="Båt ", name="Anna"), **members)
    put(tmp_path / "scene.txt", "The vendor's notes")
    (image,) = read_dataset(tmp_path).images
    np.testing.assert_allclose(image.corners, [SHIP], atol=1e-4)
    assert (image.names.tolist(), image.area) == (["Båt"], None)


@pytest.mark.parametrize("name", ["labels.gpkg", "labels.shp"])
@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3035"])
def test_gis_files(tmp_path, name, crs):
    geotiff(tmp_path / "scene.tif")
    add_layer(tmp_path / name, "labels", SHIP, crs, CLASS="ship")
    for path in (tmp_path, tmp_path / name):
        (image,) = read_dataset(path).images
        assert distance(image.corners[0], SHIP) < 0.01
        assert shapely.Polygon(image.corners[0]).exterior.is_ccw  # Clockwise, with y down.


def test_a_layer_for_each_class_and_one_for_the_area(tmp_path):
    geotiff(tmp_path / "scene.tif")
    for layer, points in (("ships", SHIP), ("rafts", square(60, 60, 9)), ("area", square(0, 0, 80))):
        add_layer(tmp_path / "work.gpkg", layer, points, "EPSG:32633")
    (image,) = read_dataset(tmp_path).images
    assert image.names.tolist() == ["ships", "rafts"]
    assert distance(*image.area, square(0, 0, 80)) < 0.02


def test_outlines_become_their_smallest_rectangles(tmp_path):
    geotiff(tmp_path / "scene.tif")
    hull = [[10, 20], [30, 20], [50, 20], [50, 30], [30, 28], [10, 30]]
    several = ship()
    parts = (square(60, 10, 10), square(70, 10, 10), square(100, 10, 10))
    several["geometry"] = {"type": "MultiPolygon", "coordinates": [[on_map(part)] for part in parts]}
    crossed = [[10, 50], [50, 60], [50, 50], [10, 60]]
    geojson(tmp_path / "scene.geojson", ship(hull), several, ship(crossed))
    (image,) = read_dataset(tmp_path).images
    boxes = sorted(shapely.bounds(shapely.polygons(image.corners)).round(1).tolist())
    assert boxes == [[10, 20, 50, 30], [10, 50, 50, 60], [60, 10, 80, 20], [100, 10, 110, 20]]


def test_one_file_over_several_scenes(tmp_path):
    geotiff(tmp_path / "west.tif")
    geotiff(tmp_path / "east.tif", transform=EAST)
    geotiff(tmp_path / "unseen.tif", transform=Affine(0.5, 0, 600000, 0, -0.5, 5000000))
    moved = ship(square(250, 10, 10), image="west")
    geojson(tmp_path / "all.geojson", ship(), ship(square(195, 50, 10)), moved, ship(square(900, 0, 9)))
    dataset = read_dataset(tmp_path)
    lefts = {image.name: image.corners[:, 0, 0].round().tolist() for image in dataset.images}
    assert lefts == {"east": [-5, 50], "west": [10, 195]}
    assert "lie on no image: 4" in dataset.notes[0]
    assert "unseen" in dataset.notes[1]


def test_scenes_of_one_place_keep_their_own_files(tmp_path):
    for name, features in (("may", [ship()]), ("june", [])):
        geotiff(tmp_path / f"{name}.tif")
        geojson(tmp_path / f"{name}.geojson", *features)
    assert {image.name: len(image.names) for image in read_dataset(tmp_path).images} == {"june": 0, "may": 1}


def test_a_large_scene_is_labelled_only_where_that_is_certain(tmp_path):
    geotiff(tmp_path / "scene.tif", (3000, 400))
    geojson(tmp_path / "scene.geojson", ship())
    dataset = read_dataset(tmp_path)
    ground = filled(dataset.images[0].area)
    assert shapely.contains_xy(ground, [30, 150, 200], [25, 25, 25]).tolist() == [True, True, False]
    assert "labelled-area" in dataset.notes[0]

    holed = feature(on_map(square(0, 0, 300)), on_map(square(100, 100, 50)), **{"class": "Labeled area"})
    geojson(tmp_path / "scene.geojson", ship(), holed)
    dataset = read_dataset(tmp_path)
    assert filled(dataset.images[0].area).area == pytest.approx(300**2 - 50**2, rel=1e-3)
    assert (dataset.classes, dataset.notes) == (("ship",), ())

    geojson(tmp_path / "scene.area.geojson", feature(on_map(square(-99, -99, 5000)), name="all"))
    assert read_dataset(tmp_path).images[0].area is None


@pytest.mark.parametrize("name", ["found.geojson", "found.gpkg"])
def test_results_are_valid_labels(tmp_path, name):
    scenes = [read_scene(geotiff(tmp_path / f"{stem}.tif", (3000, 100))) for stem in ("a", "b")]
    found = [detections([50 + 99 * k, 40, 30, 10, 0.4], labels=k, scene=s) for k, s in enumerate(scenes)]
    save(found, tmp_path / name)
    for image, original in zip(read_dataset(tmp_path).images, found, strict=True):
        np.testing.assert_allclose(image.corners, original.corners, atol=0.01)
        assert (image.names.tolist(), image.area) == (original.names.tolist(), None)
    save(found, tmp_path / f"corrected-{name}")
    with pytest.raises(SkysiftError, match="keep one copy"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ([ship(), ship(**{"class": None})], "feature 2: expected a class"),
        ([ship(**{"class": " "})], "feature 1: expected a class"),
        ([ship(), ship() | {"geometry": None}], "feature 2: expected a polygon"),
        (
            [ship() | {"geometry": {"type": "Point", "coordinates": [15, 45]}}],
            "feature 1: expected a polygon",
        ),
        ([ship() | {"geometry": {"type": "Polygon", "coordinates": [1]}}], "feature 1: expected a geometry"),
        ([ship(difficult="perhaps")], "0 or 1 in difficult"),
        ([feature(on_map(SHIP), Klasse="Schiff", Ort="Kiel")], "but found klasse, ort"),
        ([feature([point[::-1] for point in on_map(SHIP)], label="ship")], "check the CRS"),
        ([feature([[105, 0], [106, 0], [106, 1], [105, 0]], label="ship")], "check the CRS"),
    ],
)
def test_a_bad_feature_is_named(tmp_path, features, message):
    geotiff(tmp_path / "scene.tif")
    geojson(tmp_path / "scene.geojson", *features)
    with pytest.raises(SkysiftError, match=rf"scene\.geojson.*{message}"):
        read_dataset(tmp_path)


def test_degrees_are_not_taken_for_pixels(tmp_path):
    picture(tmp_path / "scene.png")
    geojson(tmp_path / "scene.geojson", ship())
    with pytest.raises(SkysiftError, match="not georeferenced"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("content", [b"<OGRVRTDataSource/>", b"SQLite format 3\0 cut short"])
def test_a_false_geopackage_is_refused(tmp_path, content):
    geotiff(tmp_path / "scene.tif")
    put(tmp_path / "scene.gpkg", content)
    with pytest.raises(SkysiftError, match=r"scene\.gpkg"):
        read_dataset(tmp_path)
