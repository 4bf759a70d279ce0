import pytest

from skysift.errors import SkysiftError
from skysift.imagery import find_images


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
