import re
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from skysift.errors import SkysiftError
from skysift.imagery import bitmap, open_raster

pytestmark = pytest.mark.filterwarnings("error", "ignore::PendingDeprecationWarning")

FORMS = {
    "plain.tif": {},
    "tiles.tif": {"tile": 128, "compress": "jpeg", "photometric": "ycbcr"},
    "planes.tif": {"interleave": "band", "compress": "lzw"},
    "cog.tif": {"driver": "COG", "blocksize": 128},
    "overviews.tif": {"then": lambda file: file.build_overviews([2])},
    "a.jp2": {"driver": "JP2OpenJPEG"},
    "a.png": {"driver": "PNG"},
    "a.jpg": {"driver": "JPEG"},
    "a.webp": {"driver": "WEBP"},
    "a.bmp": {"driver": "BMP"},
    "a.ntf": {"driver": "NITF", "icords": "N"},
}


def refusal(source, **options):
    with pytest.raises(SkysiftError) as caught:
        open_raster(source, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("name", FORMS)
def test_truncated_files_are_refused_on_opening(name, ground, write, capfd):
    path = write(ground(), name, **FORMS[name])
    data = path.read_bytes()
    for length in 20, 150, 400, len(data) // 10, len(data) // 2, len(data) - 40:
        path.write_bytes(data[:length])
        assert re.search(f"{name}.*truncated", refusal(path)), length
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("large", [False, True])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "tiles.tif"])
def test_a_hole_in_the_data_is_never_filled_in(name, large, ground, write, whole, capfd, monkeypatch):
    if large:
        monkeypatch.setattr(bitmap, "IN_MEMORY", dict.fromkeys(bitmap.IN_MEMORY, 0))
    path = write(ground(), name, **FORMS[name])
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2] + bytes(len(data) // 2 - 20 if "tif" in name else 0) + data[-21:])
    with pytest.raises(SkysiftError, match="damaged"):
        whole(path)
    assert capfd.readouterr().err == ""


def test_things_that_are_not_images(tmp_path):
    (tmp_path / "empty.tif").touch()
    (tmp_path / "text.png").write_text("BMW 1 2 3\n4 5 6\n")
    assert "No such file" in refusal(tmp_path / "missing.tif")
    assert "is empty" in refusal(tmp_path / "empty.tif")
    assert "is not a TIFF" in refusal(tmp_path / "text.png")
    assert "folder" in refusal(tmp_path)


def test_bad_settings(ground):
    assert "no band 4" in refusal(ground(), bands=[4, 2, 1])
    assert "no band 0" in refusal(ground(), bands=[0])
    assert "not 2" in refusal(ground(), bands=[1, 2])
    assert "above 0" in refusal(ground(), gsd=float("nan"))
    with open_raster(ground()) as raster, pytest.raises(ValueError, match="no window"):
        raster.read(0, 0, 701, 5)


def test_absurd_headers(tmp_path, ground, write, vrt):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    data = (tmp_path / "a.png").read_bytes()
    chunk = b"IHDR" + struct.pack(">II", 10**6, 10**6) + data[24:29]
    (tmp_path / "a.png").write_bytes(data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:])
    tiff = write(ground(8, 8), compress="lzw")
    data = tiff.read_bytes()
    for tag in 256, 257, 278:
        data = data.replace(struct.pack("<HHII", tag, 3, 1, 8), struct.pack("<HHII", tag, 4, 1, 10**6))
    (tmp_path / "b.tif").write_bytes(data)
    for path in tmp_path / "a.png", tmp_path / "b.tif", vrt(tiff.name, 10**6, 10**6):
        assert re.search(r"1,000,000 x 1,000,000 pixels; the limit is \d+ gigapixels", refusal(path))


def test_faulty_vrts(ground, write, vrt):
    assert "gone.tif, which is missing" in refusal(vrt("gone.tif"))
    assert "refers to itself" in refusal(vrt("mosaic.vrt"))
    source = write(ground())
    path = vrt(source.name)
    source.write_bytes(source.read_bytes()[:-999])
    assert "scene.tif is truncated" in refusal(path)
    path.write_text('<!DOCTYPE a [<!ENTITY b "c">]>' + path.read_text())
    assert "entities" in refusal(path)


@pytest.mark.parametrize("count", [1, 3, 4])
def test_a_jpeg_tile_that_ends_early(count, ground, write, whole, end_early, capfd):
    path = write(ground()[..., [0, 1, 2, 0][:count]], tile=256, compress="jpeg")
    whole(path)
    end_early(path)
    with pytest.raises(SkysiftError, match=r"scene\.tif is damaged"):
        whole(path)
    assert capfd.readouterr().err == ""


def test_a_damaged_tile_is_not_served_at_the_second_try(ground, write, end_early):
    with open_raster(end_early(write(ground()[..., 0], tile=256, compress="jpeg"))) as raster:
        for _ in range(2):
            with pytest.raises(SkysiftError, match="damaged"):
                raster.read(0, 0, 700, 500)


@pytest.mark.parametrize("name", ["a.tif", "a.gif", "a.webp"])
def test_a_file_of_two_pages(name, ground, tmp_path):
    first, second = (Image.fromarray(ground(90, 60, seed)) for seed in range(2))
    first.save(tmp_path / name, save_all=True, append_images=[second])
    assert "2 pages" in refusal(tmp_path / name)


def test_a_thumbnail_is_no_second_page(ground, tmp_path, whole):
    image = Image.fromarray(ground())
    image.save(tmp_path / "a.tif", save_all=True, append_images=[image.resize((160, 120))])
    assert np.array_equal(whole(tmp_path / "a.tif").rgb, ground())


@pytest.mark.parametrize("name", ["a.dng", "a.tif"])
def test_a_raw_photo_is_not_read_for_its_preview(name, ground, tmp_path):
    Image.fromarray(ground(160, 120)).save(tmp_path / name, "TIFF", tiffinfo={50706: b"\1\4\0\0"})
    assert "raw photos must be developed" in refusal(tmp_path / name)


def test_heic_is_known_under_any_name(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    assert "convert to JPEG" in refusal(tmp_path / "a.jpg")


def test_a_geopackage_of_two_rasters(ground, write):
    write(ground(90, 60), "a.gpkg", driver="GPKG", raster_table="may")
    path = write(ground(90, 60), "a.gpkg", driver="GPKG", raster_table="june", append_subdataset="yes")
    assert "2 rasters (june, may)" in refusal(path)


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("a.img", {"driver": "ENVI"}),
        ("a.bil", {"driver": "EHdr"}),
        ("a.img", {"driver": "HFA"}),
        ("a.img", {"driver": "HFA", "compressed": "yes"}),
        ("a.gpkg", {"driver": "GPKG"}),
    ],
)
def test_other_formats_that_are_cut_short(name, profile, ground, write):
    path = write(ground(), name, **profile)
    path.write_bytes(path.read_bytes()[:-9000])
    assert re.search("truncated|malformed", refusal(path))


def test_an_erdas_file_stays_in_its_folder(ground, write, tmp_path, whole):
    (tmp_path / "in").mkdir()
    path = write(ground(90, 60), "in/aaaa.img", driver="HFA", use_spill="yes")
    assert np.array_equal(whole(path).rgb, ground(90, 60))
    path.with_suffix(".ige").rename(tmp_path / "a.ige")
    path.write_bytes(path.read_bytes().replace(b"aaaa.ige", b"../a.ige"))
    assert "../a.ige" in refusal(path)
