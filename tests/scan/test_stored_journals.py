"""Journals that earlier releases wrote. The files in stored/ are never made again: a new format adds one.

Each holds the three blocks of `scene`, scanned by the model in stored/model with the version "stored".
"""

import ast
import base64
import gc
import shutil
import sys
import threading
from pathlib import Path

import pytest

import skysift
from skysift.imagery import open_raster
from skysift.runtime.bundle import read_manifest
from skysift.runtime.model import Model
from skysift.runtime.origin import Origin
from skysift.scan import format1, identity, journal, records
from skysift.scan.coordinator import Executor
from skysift.scan.pipeline import Scanner
from tests.scan.paint import PaintEngine, paint
from tests.scan.test_journal import BOXES, same

STORED = Path(__file__).with_name("stored")
formats = pytest.mark.parametrize("version", journal.FORMATS)


def stored_model():
    return Model(read_manifest(STORED / "model"), PaintEngine(), Origin.of(STORED / "model"))


def resumed(path, version="stored", name="scene", notes=(), **settings):
    """The result, how many blocks had to be scanned, and what the journal said."""
    scanner, told, tasks = Scanner(**{"model": stored_model()} | settings), [], []
    with (
        open_raster(paint(4700, 512, BOXES), name=name) as raster,
        journal.Journal(path, lambda: identity.of_scanner(scanner), told.append) as kept,
    ):
        raster.notes += notes
        counting = Executor(lambda job, task: (tasks.append(task), job.perform(task))[1])
        executor = kept.around(counting, identity.of_image(version, raster, None, None))
        found = scanner.scan(raster, executor=executor)
    return found, sum(task.scout for task in tasks), told


def copy(version, folder):
    return Path(shutil.copyfile(STORED / f"format-{version}.journal", folder / "journal"))


@formats
def test_a_stored_journal_is_used_whatever_the_notes_say(tmp_path, version):
    found, blocks, told = resumed(copy(version, tmp_path), notes=("A new sentence.",))
    assert blocks == 0 and len(told) == 1 and told[0].startswith("Resuming")
    whole = skysift.detect(paint(4700, 512, BOXES), model=stored_model())
    assert len(whole) == len(BOXES)
    same(whole, found)


@pytest.mark.parametrize(
    ("version", "change", "cause"),
    [
        (1, {"min_score": 0.4}, "3 from skysift 0.3.0"),
        (1, {"version": "later"}, "3 from skysift 0.3.0"),
        (2, {"min_score": 0.4}, "3 made with other settings"),
        (2, {"version": "later"}, "3 of scene before it changed"),
        (2, {"version": "later", "name": "other"}, "3 of inputs that this run did not scan"),
    ],
)
def test_a_run_says_which_records_no_longer_fit(tmp_path, version, change, cause):
    _, blocks, told = resumed(copy(version, tmp_path), **change)
    assert blocks == 3 and len(told) == 1 and cause in told[0]


def test_records_of_other_arithmetic_do_not_fit(tmp_path):
    model = stored_model()
    model.engine.arithmetic = "int8"
    assert "3 made by another model" in resumed(copy(2, tmp_path), model=model)[2][0]


def test_an_old_journal_takes_new_records_beside_its_own(tmp_path, monkeypatch):
    path = copy(1, tmp_path)
    path.write_bytes(b"".join(line for line in path.read_bytes().splitlines(True) if line != b"\n")[:-50])
    monkeypatch.setattr(journal, "GRACE", 0)
    monkeypatch.setattr(Path, "unlink", lambda _: None)
    assert [resumed(path)[1] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(("version", "decode"), [(1, format1.decode), (2, records.decode)])
def test_two_threads_may_read_records_at_once(version, decode):
    """A garbage collection can let a second thread in while the first is parsing a header of NumPy's."""
    line = (STORED / f"format-{version}.journal").read_bytes().splitlines()[1]
    payload, others = base64.b64decode(records.from_line(line)[1]), []

    def give_way(*_):
        if sys._getframe(1).f_code is ast.parse.__code__ and len(others) < 8:
            others.append(other := threading.Thread(target=decode, args=(payload,)))
            other.start(), other.join(0.02)

    before = gc.get_threshold()
    gc.set_threshold(5), gc.callbacks.append(give_way)
    try:
        assert decode(payload).heat.shape[0] == 16
    finally:
        gc.set_threshold(*before), gc.callbacks.remove(give_way)
        for other in others:
            other.join()


def test_a_frame_fits_only_after_the_same_frame():
    with open_raster(paint(64, 64, [])) as raster:
        keys = [identity.of_frame("video", raster, None, *pair) for pair in ((4, 3), (4, 2), (5, 3), (4, 3))]
        assert len({key.digest for key in keys}) == 3
