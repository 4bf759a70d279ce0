from dataclasses import replace

import cv2
import numpy as np
import pyproj
import pytest

from benchmarks.survey_inputs import Shot, ground_to_photo
from skysift.geo.camera import Camera, attitude, rotation

PIXELS = np.array([(0, 300), (800, 600), (123.4, 456.7)])
ANGLES = [(0, -90, 0), (130, -90, 0), (-70, -45, 0), (200, -60, 12)]


@pytest.mark.parametrize("angles", ANGLES)
def test_ground_agrees_with_an_aircrafts_axes_and_the_geodesic(angles):
    camera = Camera(179.9999, -61, 80, *angles, 700, (800, 600))
    homography = np.linalg.inv(ground_to_photo(Shot(0, 0, 80, *angles), 700, (800, 600)))
    east, north = cv2.perspectiveTransform(PIXELS[None], homography)[0].T
    geod, count = pyproj.Geod(ellps="WGS84"), len(PIXELS)
    *truth, _ = geod.fwd(
        [179.9999] * count, [-61] * count, np.degrees(np.arctan2(east, north)), np.hypot(east, north)
    )
    assert max(geod.inv(*camera.to_map(PIXELS).T, *truth)[2]) < 0.01
    assert rotation(*attitude(camera.rotation)) == pytest.approx(camera.rotation)


@pytest.mark.parametrize("angles", ANGLES)
def test_pixels_come_back_through_a_distorting_lens(angles):
    camera = Camera(10, 50, 80, *angles, 700, (800, 600), distortion=-0.1)
    assert camera.to_pixels(camera.to_map(PIXELS)) == pytest.approx(PIXELS, abs=1e-4)


def test_errors_grow_toward_the_horizon_where_placing_ends():
    camera = Camera(10, 50, 80, 0, -20, 0, 700, (800, 600))
    errors = camera.error(np.array([(400, 600), (400, 300), (400, 100)]))
    assert errors[0] < errors[1] and np.isnan(errors[2])
    assert replace(camera, pitch=40).gsd is None and replace(camera, pitch=-90).gsd == pytest.approx(80 / 700)
