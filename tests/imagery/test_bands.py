import re

import numpy as np
import pytest
from rasterio.enums import ColorInterp

from skysift.imagery import open_raster
from skysift.imagery.gdal import GdalDecoder

pytestmark = pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning")


@pytest.mark.parametrize(
    ("dtype", "factor"),
    [("uint16", 8), ("uint16", 1), ("uint16", 257), ("int16", 16), ("float32", 1 / 255), ("float64", 1)],
)
@pytest.mark.parametrize("dimming", [1, 3])
def test_a_widened_8_bit_scene_comes_back_exactly(dtype, factor, dimming, ground, write, whole):
    rgb = ground() // dimming
    assert np.array_equal(whole(write((rgb.astype(float) * factor).astype(dtype))).rgb, rgb)


def test_one_stretch_serves_every_window_and_layout(ground, write, whole):
    rgb = ground(1500, 1100)
    rgb[:, :700] //= 3
    samples = rgb.astype(np.uint16) * 8 + np.random.default_rng(0).integers(0, 8, rgb.shape, np.uint16)
    samples[5, 5] = 65535
    expected = whole(write(samples, compress="lzw")).rgb
    assert abs(expected - rgb.astype(int)).mean() < 12
    with open_raster(write(samples, tile=256)) as raster:
        assert np.array_equal(raster.read(10, 20, 300, 400).rgb, expected[20:400, 10:300])
        assert "Stretched" in raster.notes[-1]


def test_an_empty_sea_is_not_stretched_into_noise(whole):
    sea = np.random.default_rng(0).normal(300, 3, (400, 400)).astype(np.uint16)
    sea[100:103, 100:110] = 900
    grey = whole(sea).rgb[..., 0]
    assert grey[200:].std() < 10 and grey[100, 100] - np.median(grey) > 80


def test_the_stretch_finds_a_small_island_of_data(ground, write, whole):
    samples = np.zeros((3000, 3000, 3), np.uint16)
    samples[:90, :90] = ground(90, 90).astype(np.uint16) * 8
    with open_raster(write(samples, tile=256, nodata=0, sparse_ok=True)) as raster:
        assert np.array_equal(raster.read(0, 0, 90, 90).rgb, ground(90, 90))


def test_bands(ground, write, whole):
    rgb = ground()
    bgrn = np.dstack([rgb[..., ::-1], ground(seed=1)[..., 0]])
    roles = [ColorInterp.blue, ColorInterp.green, ColorInterp.red, ColorInterp.undefined]
    for key, value in ("colorinterp", roles), ("descriptions", ["Blue", "Green", "Red", "NIR"]):
        path = write(bgrn, photometric="minisblack", then=lambda file: setattr(file, key, value))  # noqa: B023
        assert np.array_equal(whole(path).rgb, rgb)
    path = write(bgrn, photometric="minisblack")
    with open_raster(path) as raster:
        assert "bands 1,2,3 of 4" in raster.notes[0]
    assert np.array_equal(whole(path, bands=[3, 2, 1]).rgb, rgb)
    assert np.array_equal(whole(path, bands=[4]).rgb, bgrn[..., [3, 3, 3]])


def test_infrared_marked_as_alpha_hides_nothing(ground, write, whole):
    infrared = ground(seed=1)[..., 0]
    infrared[:200] = 0
    assert np.array_equal(whole(write(np.dstack([ground(), infrared]))).rgb, ground())


@pytest.mark.parametrize("land", [np.s_[:, 1100:], np.s_[:40, :40]], ids=["coast", "islet"])
@pytest.mark.parametrize("levels", [1, 200])
def test_infrared_that_is_0_over_water_hides_nothing(land, levels, ground, write, whole):
    rgb, infrared = ground(1200, 1000), np.zeros((1000, 1200), np.uint8)
    infrared[land] = 50 + rgb[land][..., 0] % levels
    pixels = whole(write(np.dstack([rgb, infrared])))
    assert pixels.valid is None and np.array_equal(pixels.rgb, rgb)


@pytest.mark.parametrize(
    ("descriptions", "order"),
    [
        ("B2,B3,B4", [2, 1, 0]),
        ("B02,B03,B04,B08", [2, 1, 0]),
        ("SR_B4,SR_B3,SR_B2", [0, 1, 2]),
        ("B1,B2,B3,B4", [0, 1, 2]),
        ("B3,B2,B1,B4", [0, 1, 2]),
        ("Band 1,Band 2,Band 3", [0, 1, 2]),
        ("NIR,Red,Green", [1, 2, 2]),
        ("Near infra-red,R,G,B", [1, 2, 3]),
        ("Red edge,Blue (490 nm),green_560,RED", [3, 2, 1]),
    ],
)
def test_descriptions_overrule_gdals_default_colours(descriptions, order, ground, write, whole):
    names = descriptions.split(",")
    samples = np.dstack([ground(90, 60), ground(90, 60, 1)])[..., : len(names)]
    path = write(samples, then=lambda file: setattr(file, "descriptions", names))
    assert np.array_equal(whole(path).rgb, samples[..., order])


@pytest.mark.parametrize("descriptions", ["B8,B4,B3", "NIR,SWIR,Red", "B12,B8A,B4"])
def test_false_colour_is_not_taken_for_rgb_in_silence(descriptions, ground, write):
    path = write(ground(90, 60), then=lambda file: setattr(file, "descriptions", descriptions.split(",")))
    with open_raster(path) as raster:
        assert re.search("no blue band|Guessed bands", raster.notes[0])


@pytest.mark.parametrize(("dtype", "bits"), [("uint8", 1), ("uint8", 4), ("uint8", 8), ("uint16", 16)])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_few_bits_and_white_as_zero(dtype, bits, photometric, ground, write, whole):
    white, grey = 2**bits - 1, ground(90, 60)[..., 0]
    levels = np.round(grey / 255 * white)
    stored = (white - levels if photometric == "miniswhite" else levels).astype(dtype)
    path = write(stored, photometric=photometric, **{"nbits": bits} if bits < 8 else {})
    assert abs(whole(path).rgb[..., 0] - levels * 255 / white).max() <= 1


def test_colour_of_4_bits(ground, write, whole):
    assert np.array_equal(whole(write(ground() // 16, nbits=4)).rgb, ground() // 16 * 17)


def test_palette(ground, write, whole):
    colours, index = np.random.default_rng(0).integers(0, 256, (256, 3)), ground()[..., 0]
    table = {k: tuple(colour) for k, colour in enumerate(colours.tolist())}
    path = write(index, photometric="palette", then=lambda file: file.write_colormap(1, table))
    assert np.array_equal(whole(path).rgb, colours[index])


@pytest.mark.parametrize(
    "form", ["alpha", "png", "webp", "mask", "0", "255", "uint16", "-9999", "nan", "undeclared"]
)
def test_collars(form, ground, write, whole):
    rgb = ground(900, 700)
    y, x = np.mgrid[:700, :900]
    valid = x + y / 3 > 400
    rgb[300:320, 500:600], rgb[400:500, 700:800], rgb[100:160, 600:800] = 255, 255, 0
    rgb[50, 500:] = 0, 255, 0

    def filled(samples, value):
        return np.where(valid[..., None], samples, value).astype(samples.dtype)

    rgba = np.dstack([rgb, valid * np.uint8(255)])
    path = {
        "alpha": lambda: write(rgba),
        "png": lambda: write(rgba, "a.png", driver="PNG"),
        "webp": lambda: write(rgba, "a.webp", driver="WEBP", lossless="yes", quality=1),
        "mask": lambda: write(rgb, tile=256, then=lambda file: file.write_mask(valid)),
        "0": lambda: write(filled(rgb, 0), nodata=0),
        "255": lambda: write(filled(rgb, 255), nodata=255, tile=128),
        "uint16": lambda: write(filled(rgb.astype(np.uint16) * 8, 0), nodata=0),
        "-9999": lambda: write(filled(rgb.astype(np.int16) * 8, -9999), nodata=-9999),
        "nan": lambda: write(filled(rgb / np.float32(255), np.nan), nodata=np.nan),
        "undeclared": lambda: write(filled(rgb / np.float32(255), np.nan)),
    }[form]()
    pixels = whole(path)
    assert pixels.valid[valid].all() and np.array_equal(pixels.rgb[valid], rgb[valid])
    assert not pixels.rgb[~pixels.valid].any()
    assert (pixels.valid != valid).mean() < 0.002  # The tip of a wedge of white or black may stay.


def test_solid_nodata_does_not_depend_on_the_window(ground, write):
    rgb, rng = ground(900, 700), np.random.default_rng(0)
    rgb[100:229, 100:229] = rgb[300:428, 300:700] = rgb[635:, 835:] = rgb[:64, 500:800] = 255
    expected = np.ones((700, 900), bool)
    expected[100:229, 100:229] = expected[635:, 835:] = False
    windows = [(228, 228, 500, 500), (0, 0, 101, 101), (150, 150, 151, 151), (700, 500, 900, 636)]
    windows += [(x, y, x + w, y + h) for x, y, w, h in rng.integers(1, [450, 350, 450, 350], (30, 4))]
    with open_raster(write(rgb, nodata=255, compress="lzw")) as raster:
        for x0, y0, x1, y1 in windows:
            valid = raster.read(x0, y0, x1, y1).valid
            assert (expected[y0:y1, x0:x1] == (True if valid is None else valid)).all()


@pytest.mark.parametrize(
    ("dtype", "nodata"), [("uint8", 255), ("uint16", 0), ("uint16", 65535), ("f4", np.nan)]
)
def test_all_nodata(dtype, nodata, write, whole):
    pixels = whole(write(np.full((10, 10, 3), nodata, dtype), nodata=nodata))
    assert not pixels.valid.any() and not pixels.rgb.any()


def test_masked_blocks_are_not_decoded(ground, write, monkeypatch):
    valid = np.broadcast_to(np.arange(700) >= 512, (500, 700))
    with open_raster(write(ground(), tile=256, then=lambda file: file.write_mask(valid))) as raster:
        monkeypatch.delattr(GdalDecoder, "decode")
        assert not raster.read(0, 0, 512, 500).valid.any()
