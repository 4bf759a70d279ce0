import math

import numpy as np
import pyproj
import pytest
from affine import Affine

from skysift.errors import SkysiftError
from skysift.geo import georef
from skysift.geo.placement import AffinePlacement
from skysift.geo.scene import Scene
from skysift.geometry import to_corners

SITE = 'LOCAL_CS["site",UNIT["foot",0.3048],AXIS["x",EAST],AXIS["y",NORTH]]'


def scene(crs, transform):
    return Scene("a", 1000, 1000, None, AffinePlacement(pyproj.CRS(crs).to_wkt(), tuple(transform)[:6]))


UTM = scene(32633, (0.5, 0, 500000, 0, -0.5, 5000000))
SCENES = {
    "utm, off the meridian": scene(32633, (0.5, 0, 300000, 0, -0.5, 7000000)),
    "degrees": scene(4326, (5e-6, 0, 10, 0, -5e-6, 60)),
    "across the date line": scene(4326, (5e-6, 0, 179.998, 0, -5e-6, -17)),
    "mercator": scene(3857, (1, 0, 1113194, 0, -1, 8399738)),
    "feet": scene(2263, (1, 0, 990000, 0, -1, 200000)),
    "rotated": scene(
        32633, Affine.translation(500000, 5000000) @ Affine.rotation(30) @ Affine.scale(0.5, -0.5)
    ),
}


def test_a_known_point():
    point = np.array([100, 200], np.float32)
    assert georef.to_map(UTM, point).tolist() == [500050, 4999900]
    assert georef.to_lonlat(UTM, point) == pytest.approx([15.000636, 45.152577], abs=1e-6)


@pytest.mark.parametrize("name", SCENES)
def test_round_trip(name):
    points = np.random.default_rng(0).uniform(0, 1000, (20, 4, 2))
    lonlat = georef.to_lonlat(SCENES[name], points)
    assert abs(lonlat[..., 0]).max() <= 180
    for crs in "EPSG:4326", "OGC:CRS84", pyproj.CRS(4326):
        assert georef.to_pixels(SCENES[name], lonlat, crs) == pytest.approx(points, abs=1e-4)


@pytest.mark.parametrize("name", SCENES)
@pytest.mark.parametrize("azimuth", [0.5, 37, 90, 151])
def test_measure_recovers_a_line_laid_out_on_the_ellipsoid(name, azimuth):
    start = georef.to_lonlat(SCENES[name], np.array([400, 400]))
    end = pyproj.Geod(ellps="WGS84").fwd(*start, azimuth, 80)[:2]
    dx, dy = georef.to_pixels(SCENES[name], np.array(end), "EPSG:4326") - 400
    centre, length, angle = (400 + dx / 2, 400 + dy / 2), math.hypot(dx, dy), math.atan2(dy, dx)
    boxes = np.array([[*centre, length, 4, angle], [*centre, 4, length, angle + math.pi / 2]])
    lengths, widths, azimuths = georef.measure(SCENES[name], to_corners(boxes))
    assert lengths == pytest.approx([80, 80], abs=1e-3) and widths[0] == pytest.approx(widths[1])
    assert azimuths == pytest.approx([azimuth] * 2, abs=2e-3)


def test_pixel_size_is_in_true_metres():
    assert georef.pixel_size(SCENES["mercator"]) == pytest.approx((0.5, 0.5), rel=4e-3)
    assert georef.pixel_size(SCENES["feet"]) == pytest.approx((0.3048, 0.3048), rel=1e-4)
    assert georef.pixel_size(SCENES["degrees"]) == pytest.approx((55800 * 5e-6, 111412 * 5e-6), rel=1e-4)
    assert georef.pixel_size(Scene("a", 5, 5)) is None


def test_no_boxes():
    assert [len(values) for values in georef.measure(UTM, np.zeros((0, 4, 2)))] == [0, 0, 0]
    assert georef.to_lonlat(UTM, np.zeros((0, 4, 2))).shape == (0, 4, 2)


def test_a_local_crs_has_lengths_but_no_longitude():
    site = Scene("site", 100, 100, None, AffinePlacement(SITE, (2, 0, 10, 0, -2, 10)))
    assert np.ravel(georef.measure(site, to_corners([[5, 5, 10, 5, 0]]))) == pytest.approx([6.096, 3.048, 90])
    assert georef.to_pixels(site, np.array([12, 6]), site.crs).tolist() == [1, 2]
    with pytest.raises(SkysiftError, match="local CRS"):
        georef.to_lonlat(site, np.zeros(2))
    with pytest.raises(SkysiftError, match="cannot convert"):
        georef.to_pixels(site, np.zeros(2), "EPSG:4326")
    with pytest.raises(SkysiftError, match="not georeferenced"):
        georef.to_map(Scene("a", 5, 5), np.zeros(2))


def test_a_box_on_the_pole_has_its_size():
    polar = scene(3031, (1, 0, -500, 0, -1, 500))
    length, width, _ = georef.measure(polar, to_corners([[500, 500, 80, 20, 0.3]]))
    scale = pyproj.Proj(3031).get_factors(0, -89.9999).meridional_scale
    assert [length[0], width[0]] == pytest.approx([80 / scale, 20 / scale], abs=1e-3)
