import cv2
import numpy as np
import pyogrio.raw
import pytest
import shapely

from skysift.errors import SkysiftError
from skysift.imagery import find_images, find_inputs
from skysift.imagery.marks import mark_video, marked_picture


def folder(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_folders_skip_sidecars_and_hidden_files(tmp_path):
    folder(
        tmp_path, "b.TIF", "b.TIF.ovr", "b.TIF.msk", "b.tfw", "._b.TIF", ".cache/c.png", "a/é é.Jpeg", "a.txt"
    )
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    found = find_images([tmp_path, str(tmp_path / "b.TIF")])
    assert found == [("é é", tmp_path / "a" / "é é.Jpeg"), ("b", tmp_path / "b.TIF")]


def test_clashing_stems_get_distinct_names(tmp_path):
    folder(tmp_path, "june/s.tif", "may/s.tif", "t.jpg", "t.png", "u/x/v.tif", "w/x/v.tif")
    assert [name for name, _ in find_images([tmp_path])] == [
        "june_s",
        "may_s",
        "t_jpg",
        "t_png",
        "u_x_v",
        "w_x_v",
    ]
    folder(tmp_path, "june_s.png", "p/a/b/k.tif", "q/a/b/k.tif", "k_1.tif", "deep/T.png")
    names = [name.casefold() for name, _ in find_images([tmp_path])]
    assert len(set(names)) == len(names) == 11


def test_nothing_to_read(tmp_path):
    with pytest.raises(SkysiftError, match="no image in"):
        find_images([folder(tmp_path, "notes.txt")])
    with pytest.raises(SkysiftError, match=r"gone\.tif"):
        find_images([tmp_path / "gone.tif"])


def names(found):
    return [name for name, _ in found]


def test_our_own_outputs_are_not_inputs(tmp_path):
    folder(tmp_path, "a.jpg", "clip.mp4", "seen.mp4")
    picture = cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8))[1].tobytes()
    (tmp_path / "seen.jpg").write_bytes(marked_picture(picture))
    mark_video(tmp_path / "seen.mp4")
    for inputs in [tmp_path], [tmp_path / "*"], sorted(tmp_path.iterdir()):
        found = find_inputs(inputs)
        assert (names(found.images), names(found.videos)) == (["a"], ["clip"])
        [note] = found.notes
        assert "seen.jpg" in note and "seen.mp4" in note
    assert names(find_images([tmp_path])) == ["a"]
    with pytest.raises(SkysiftError, match=r"seen\.jpg.*own annotated output"):
        find_inputs([tmp_path / "seen.jpg"])


def test_imagery_that_cannot_be_decoded_is_named_and_documents_are_not(tmp_path):
    folder(tmp_path, "a.jfif", "b.HEIC", "c.dng", "d.dng", "a.jgw", "a.SRT", "read.pdf", "a.xml", "x.csv")
    found = find_inputs([tmp_path])
    assert names(found.images) == ["a"]
    heic, raw = found.notes
    assert "b.HEIC" in heic and "convert" in heic
    assert "2 files" in raw and "d.dng" in raw
    with pytest.raises(SkysiftError, match=r"c\.dng.*developed"):
        find_inputs([tmp_path / "*.dng"])


def test_a_geopackage_of_vectors_is_not_an_image(tmp_path):
    point = np.array([shapely.Point(0, 0).wkb], object)
    pyogrio.raw.write(
        folder(tmp_path, "a.tif") / "o?%20.gpkg", point, [], [], geometry_type="Point", crs="EPSG:4326"
    )
    before = sorted(tmp_path.iterdir())
    found = find_inputs([tmp_path])
    assert (names(found.images), found.notes) == (["a"], [])
    assert sorted(tmp_path.iterdir()) == before and len(before) == 2


def test_wildcards_are_expanded_unless_a_file_has_that_name(tmp_path):
    folder(tmp_path, "a1.tif", "a2.tif", "a1.tfw", "a[1].tif", "day/b.tif", "c.png")
    assert names(find_images([f"{tmp_path}/a?.*"])) == ["a1", "a2"]
    assert names(find_images([f"{tmp_path}/a[1].tif"])) == ["a[1]"]
    assert names(find_images([f"{tmp_path}/**/b.tif", f"{tmp_path}/d*"])) == ["b"]
    with pytest.raises(SkysiftError, match="no file matches"):
        find_images([f"{tmp_path}/*.jp2"])


@pytest.mark.parametrize(
    "address", ["s3://bucket/a.tif", "gs://b/*.tif", "ftp://me:secret@b/a", "/vsis3/b/a.tif"]
)
def test_other_addresses_get_advice(address):
    with pytest.raises(SkysiftError, match="https:// URL") as caught:
        find_inputs([address])
    assert "secret" not in str(caught.value)
