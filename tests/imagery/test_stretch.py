import cv2
import numpy as np
import pytest

from skysift.imagery import open_raster

pytestmark = pytest.mark.filterwarnings("error")
RNG = np.random.default_rng(0)
TOWN = cv2.resize(RNG.triangular(200, 700, 2000, (64, 64)), (256, 256), interpolation=cv2.INTER_NEAREST)
NOISE = RNG.standard_normal((256, 256), np.float32)


def beside(level, noise, width, height=256):
    """The town, in the corner of a plain."""
    scene = np.tile(level + noise * NOISE, (height // 256, width // 256))
    scene[:256, :256] = TOWN
    return scene


def spoilt(where):
    scene = np.tile(TOWN, (1, 3))
    scene[where] = 65535
    return scene


def shown(scene, dtype="uint16"):
    with open_raster(scene.astype(dtype)) as raster:
        return raster.read(0, 0, 256, 256).rgb[..., 0].astype(int)


SCENES = {
    "snow": lambda: beside(20000, 300, 768),
    "snow all over": lambda: beside(20000, 300, 2560),
    "cloud": lambda: np.hstack([TOWN, cv2.resize(np.linspace(4000, 30000, 16).reshape(4, 4), (512, 256))]),
    "sea": lambda: beside(210, 4, 2560),
    "a saturated patch": lambda: spoilt(np.s_[50:210, 400:560]),
    "hot pixels": lambda: spoilt(np.s_[::7, 300::9]),
}


@pytest.mark.parametrize("name", SCENES)
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_ground_looks_the_same_whatever_lies_beside_it(name, dtype):
    assert abs(shown(SCENES[name](), dtype) - shown(TOWN)).mean() < 6


@pytest.mark.parametrize("level", [210, 20000], ids=["sea", "snow"])
def test_ground_that_the_first_patches_miss_is_found(level):
    scene = beside(level, level / 60, 6144, 1024).astype(np.uint16)
    assert abs(shown(scene) - shown(TOWN)).mean() < 8


def test_things_on_snow_still_show():
    scene = beside(20000, 300, 768)
    scene[100:110, 500:520] = 2500
    with open_raster(scene.astype(np.uint16)) as raster:
        grey = raster.read(490, 90, 530, 120).rgb[..., 0].astype(int)
        assert grey[0, 0] - grey[15, 20] > 15 and "glare" in raster.notes[-1]


def test_an_8_bit_picture_times_8_keeps_its_levels_beside_snow():
    scene = beside(20000, 300, 768)
    scene[:, :256] = TOWN // 8 * 8
    below_knee = TOWN < 1600
    assert np.array_equal(shown(scene)[below_knee], TOWN[below_knee] // 8)


def test_land_is_not_glare_beside_dark_choppy_water():
    waves = cv2.resize(np.random.default_rng(1).uniform(5, 120, (64, 128)), (512, 256), interpolation=0)
    with open_raster(np.hstack([3000 + TOWN / 3, waves]).astype(np.uint16)) as raster:
        assert "glare" not in raster.notes[-1]


def test_ground_beside_rough_snow_is_lifted():
    assert shown(np.hstack([TOWN, *[18000 + 4 * TOWN] * 3])).mean() > 40


def test_hazy_land_under_small_clouds_is_not_taken_for_water():
    scene = np.tile(7000 + TOWN / 2, (1, 4))
    scene[:64, 900:964] = 12 * TOWN[:64, :64] + 8000
    assert shown(scene).mean() > 50
