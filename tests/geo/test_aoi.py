import geopandas
import numpy as np
import pytest
import shapely

from skysift.errors import SkysiftError
from skysift.geo.aoi import AreaOfInterest
from skysift.geo.placement import AffinePlacement
from skysift.geo.scene import Scene
from tests.label_files import UTM, feature, geojson, on_map, put, square

SCENE = Scene("scene", 200, 100, None, AffinePlacement("EPSG:32633", tuple(UTM)[:6]))


def read_area(source, scene):
    return AreaOfInterest(source).on(scene)


def test_polygons_are_named_or_numbered(tmp_path):
    holed = feature(on_map(square(0, 0, 50)), on_map(square(10, 10, 10)), NAME="Kai 1")
    area = read_area(geojson(tmp_path / "a.geojson", holed, feature(on_map(square(60, 0, 30)))), SCENE)
    assert area.names == ("Kai 1", "2")
    np.testing.assert_allclose(shapely.area(area.polygons), [2400, 900], rtol=1e-4)
    assert area.contains(np.array([[5, 5], [15, 15], [55, 5], [70, 5]])).tolist() == [
        True,
        False,
        False,
        True,
    ]


def test_a_long_edge_follows_its_parallel(tmp_path):
    latitude = on_map([[100, 50]])[0][1]
    north = {"type": "Polygon", "coordinates": [[[-180, latitude], [180, latitude], [180, 90], [-180, 90]]]}
    area = read_area(put(tmp_path / "a.json", north), SCENE)
    assert area.contains(np.array([[100, 49.9], [100, 50.1]])).tolist() == [True, False]


def test_an_area_may_miss_the_scene(tmp_path):
    area = read_area(geojson(tmp_path / "a.geojson", feature(square(105, 0, 1))), SCENE)
    assert not area.cells(0, 0, 200, 100, 50).any()


def test_a_plain_picture_takes_only_an_area_in_pixels(tmp_path):
    plain = Scene("plain", 200, 100)
    area = read_area(geojson(tmp_path / "a.geojson", feature(square(10, -60, 50))), plain)
    assert area.polygons[0].bounds == (10, 10, 60, 60)
    with pytest.raises(SkysiftError, match="not georeferenced"):
        read_area(geojson(tmp_path / "a.geojson", feature(on_map(square(0, 0, 50)))), plain)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"type": "FeatureCollection", "features": []}, "no polygon"),
        ({"type": "LineString", "coordinates": [[0, 0], [1, 1]]}, "feature 1: expected a polygon"),
        (feature(square(0, 0, 1)) | {"crs": {"type": "link"}}, "given by name"),
        ('{\n"type": ', "line 2: not valid JSON"),
        ([1], "expected a GeoJSON"),
    ],
)
def test_a_bad_area_is_named(tmp_path, content, message):
    with pytest.raises(SkysiftError, match=message):
        read_area(put(tmp_path / "a.geojson", content), SCENE)


def test_frames_series_and_geometries_serve_as_files_do():
    polygon = shapely.Polygon(on_map(square(0, 0, 50)))
    frame = geopandas.GeoDataFrame({"Name": ["Kai"]}, geometry=[polygon], crs=4326).to_crs(3857)
    for source, name in (
        (frame, "Kai"),
        (frame.geometry, "1"),
        (polygon, "1"),
        (frame.to_crs(32633).geometry[0], "1"),
    ):
        area = read_area(source, SCENE)
        assert area.names == (name,) and area.polygons[0].area == pytest.approx(2500, rel=1e-3)
    with pytest.raises(SkysiftError, match="takes a path"):
        read_area([0, 0, 5, 5], SCENE)


@pytest.mark.parametrize("name", ["a!b/c!.gpkg", "a;b.gpkg", "a!/c.shp"])
def test_a_path_is_not_read_as_a_url(tmp_path, name):
    (tmp_path / "plain").mkdir()
    (path := tmp_path / name).parent.mkdir(exist_ok=True)
    shapes = geopandas.GeoSeries([shapely.Polygon(on_map(square(0, 0, 50)))], crs=4326)
    shapes.to_file(tmp_path / "plain" / f"a{path.suffix}")
    for file in (tmp_path / "plain").iterdir():
        file.rename(path.with_suffix(file.suffix))
    assert read_area(path, SCENE).polygons[0].area == pytest.approx(2500, rel=1e-3)
