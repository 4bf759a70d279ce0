from datetime import datetime

import numpy as np
import pytest
from PIL import ExifTags, Image

from skysift.geo import georef
from skysift.imagery import open_raster

GPS = {1: "S", 2: (33.0, 30.0, 0.0), 3: "W", 4: (70.0, 15.0, 36.0)}
LENS = {ExifTags.Base.FocalLengthIn35mmFilm: 24, ExifTags.Base.DateTimeOriginal: "2024:05:01 12:30:00"}
DJI = 'drone-dji:RelativeAltitude="+60.0" drone-dji:GimbalYawDegree="90" drone-dji:GimbalPitchDegree="-90"'


def opened(tmp_path, xmp=DJI, gps=GPS, lens=LENS, orientation=1, size=(300, 200), **options):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.IFD.Exif], exif[ExifTags.IFD.GPSInfo] = (
        orientation,
        lens,
        gps,
    )
    Image.new("RGB", size).save(
        tmp_path / "a.jpg", exif=exif, xmp=f"<rdf:Description {xmp} </rdf:Description>".encode()
    )
    with open_raster(tmp_path / "a.jpg", **options) as raster:
        return raster


@pytest.mark.parametrize(
    "xmp",
    [
        DJI,
        "><drone-dji:RelativeAltitude>60</drone-dji:RelativeAltitude> <drone-dji:FlightYawDegree>90</a>",
        'Camera:AboveGroundAltitude="600/10" Camera:Yaw="90" Camera:Pitch="0" Camera:Roll="0"',
        'Camera:AboveGroundAltitude="60" parrot:CameraYawDegree="90" parrot:CameraPitchDegree="-90"',
    ],
)
def test_each_makers_tags_place_the_photo(tmp_path, xmp):
    raster = opened(tmp_path, xmp)
    middle, top = georef.to_lonlat(raster.scene, np.array([(150, 100), (150, 0)]))
    assert middle == pytest.approx((-70.26, -33.5)) and raster.gsd == pytest.approx(0.3)
    assert (top - middle) * (92_900, 110_900) == pytest.approx((30, 0), abs=0.1)
    assert raster.scene.taken == datetime(2024, 5, 1, 12, 30)


def test_the_grounds_height_counts_from_take_off_or_else_from_the_sea(tmp_path):
    assert opened(tmp_path, ground_height=20).gsd == pytest.approx(0.2)
    standard = {"xmp": "", "gps": GPS | {6: 560.0, 17: 90.0}}
    assert "--ground-height" in opened(tmp_path, **standard).notes[0]
    camera = opened(tmp_path, **standard, ground_height=500).scene.placement
    assert (camera.height, camera.yaw, camera.pitch) == (60, 90, -90)


def test_a_photo_that_is_stood_upright_shows_the_same_ground(tmp_path):
    stored, upright = (opened(tmp_path, orientation=number).scene for number in (1, 6))
    assert georef.to_map(upright, np.array([200, 0])) == pytest.approx(
        georef.to_map(stored, np.zeros(2)), abs=1e-9
    )


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ({"lens": {}}, "no focal length"),
        ({"gps": {1: "N", 2: (0.0, 0.0, 0.0), 3: "E", 4: (0.0, 0.0, 0.0)}}, "no position"),
        ({"xmp": DJI.replace("+60", "-3")}, "below the ground"),
        ({"xmp": DJI.replace("-90", "40")}, "above the horizon"),
        ({"xmp": DJI.replace("+60.0", "nan")}, "no height"),
        (
            {"lens": LENS | {ExifTags.Base.ExifImageWidth: 4000, ExifTags.Base.ExifImageHeight: 3000}},
            "cropped",
        ),
    ],
)
def test_a_photo_that_cannot_be_placed_says_why(tmp_path, tags, cause):
    raster = opened(tmp_path, **tags)
    assert raster.scene.placement is None and cause in raster.notes[0]
