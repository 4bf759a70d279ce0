import subprocess
import sys
import threading
from dataclasses import replace

import pytest

import skysift
from skysift.review.lessons import Lesson
from skysift.review.teaching import Cancelled, obstacle, process, teach
from skysift.runtime import loading
from tests.review.teaching.crates import rows_of_crates

STAND_IN = """
import os, sys, time, types
from skysift.errors import SkysiftError
from skysift.review.teaching import Round, child

def tune(assignment, progress):
    assignment.output.mkdir()
    (assignment.output / "model.json").write_text("{{}}")
    print("a library's chatter")
    progress(0.5, "Learning")
    {}

sys.modules["skysift.review.teaching.tuning"] = types.SimpleNamespace(tune=tune)
child.main()
"""


@pytest.fixture
def lessons(tmp_path):
    return [rows_of_crates(tmp_path / "a.png"), Lesson("never opened.tif")]


def child_that(action):
    """The real child process, with `action` in place of training."""
    return sys.executable, "-c", STAND_IN.format(action)


def test_what_is_missing_is_said_before_any_work(lessons, tmp_path, monkeypatch):
    assert obstacle(lessons) is None
    assert "boxes first" in obstacle(lessons[1:]) and "checked first" in obstacle(
        [replace(lessons[0], checked=[])]
    )
    with pytest.raises(skysift.SkysiftError, match="not empty"):
        teach(lessons, tmp_path)
    monkeypatch.setattr(loading, "find_spec", lambda _: None)
    with pytest.raises(skysift.SkysiftError, match="Teaching needs the torch extra"):
        teach(lessons, tmp_path / "round")


def test_a_round_arrives_whole_with_its_progress(lessons, tmp_path, monkeypatch):
    monkeypatch.setattr(
        process, "CHILD", child_that("return Round(len(assignment.lessons), 0.5, 2, None, '')")
    )
    seen = []
    result = teach(lessons, tmp_path / "models/1", progress=lambda *now: seen.append(now))
    assert seen == [(0, "Starting"), (0.5, "Learning")] and result.notes == ()
    assert (
        result.summary.startswith("Learnt from 1 object. AP50 0.50 on 2 objects")
        and "too few" in result.summary
    )
    assert [path.name for path in (tmp_path / "models").rglob("*")] == ["1", "model.json"]


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        ("time.sleep(60)", Cancelled, None),
        ("raise SkysiftError('a bad image')", skysift.SkysiftError, "^a bad image$"),
        ("1 / 0", skysift.SkysiftError, "^teaching failed: ZeroDivisionError"),
    ],
)
def test_a_cancelled_or_failed_round_leaves_nothing(lessons, tmp_path, monkeypatch, action, error, message):
    monkeypatch.setattr(process, "CHILD", child_that(action))
    cancel = threading.Event()
    with pytest.raises(error, match=message):
        teach(
            lessons,
            tmp_path / "models/1",
            cancel=cancel,
            progress=lambda done, _: done and error is Cancelled and cancel.set(),
        )
    assert not list((tmp_path / "models").iterdir())


def test_the_child_ends_when_its_parent_is_gone(tmp_path):
    """All that a killed parent does is to close its end of the pipe."""
    assignment = process.Assignment([], tmp_path / "model", None, None, "cpu", None)
    with subprocess.Popen(
        child_that("time.sleep(60)"), stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        child.stdin.write(process.pickle.dumps(assignment))
        child.stdin.flush()
        assert b"Learning" in child.stdout.readline()
        child.stdin.close()
        assert child.wait(30) == 1
