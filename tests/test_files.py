import os
import stat

import pytest

from skysift import files
from skysift.errors import SkysiftError
from skysift.files import Guard, atomic, beside


def test_only_what_is_ours_or_empty_is_replaced_unasked(tmp_path):
    (theirs := tmp_path / "a.txt").write_text("mine")
    (empty := tmp_path / "b.txt").touch()
    with pytest.raises(SkysiftError, match="--overwrite"):
        Guard().check(theirs)
    Guard().check(theirs, lambda _: True)
    Guard(overwrite=True).check(theirs)
    Guard().check(empty)


def test_an_input_is_refused_under_any_name_whatever_is_asked(tmp_path):
    (source := tmp_path / "a.txt").write_text("mine")
    (tmp_path / "hard.txt").hardlink_to(source)
    (tmp_path / "soft.txt").symlink_to(source)
    for name in ("a.txt", "hard.txt", "soft.txt"):
        with pytest.raises(SkysiftError, match="is an input"):
            Guard([source], overwrite=True).check(tmp_path / name, lambda _: True)


def test_a_guard_that_cannot_tell_refuses(tmp_path):
    def unreadable(_):
        raise PermissionError(13, "Permission denied")

    (path := tmp_path / "a.txt").write_text("mine")
    with pytest.raises(SkysiftError, match="cannot tell"):
        Guard().check(path, unreadable)


def test_a_killed_run_s_scratch_is_cleared_and_a_live_one_s_is_not(tmp_path):
    (dead := tmp_path / ".skysift-0123abcd").mkdir()
    (dead / "half.csv").write_text("1,2")
    with atomic(tmp_path / "a.txt") as live:
        assert dead.exists()  # It may be that of a run that has only just begun.
        live.write_text("a")
        for folder in tmp_path.iterdir():
            os.utime(folder, (0, 0))
        files._clear_abandoned.cache_clear()
        with atomic(tmp_path / "b.txt") as other:
            other.write_text("b")
        assert live.exists() and not dead.exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.txt", "b.txt"]


def test_scratch_has_the_rights_of_any_new_folder(tmp_path):
    (plain := tmp_path / "plain").mkdir()
    with atomic(tmp_path / "a.txt") as scratch:
        assert {stat.S_IMODE(p.stat().st_mode) for p in (plain, *scratch.parents[:2])} == {
            stat.S_IMODE(plain.stat().st_mode)
        }


def test_long_names_are_cut_and_stay_distinct(tmp_path):
    first, second = (beside(tmp_path / "a", "é" * 200 + last, ".jpg") for last in "12")
    first.touch()
    assert first != second and first.suffix == ".jpg"
