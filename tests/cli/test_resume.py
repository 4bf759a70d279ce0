import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from skysift import files
from skysift.cli.running import journal_path
from skysift.demo.scene import draw_scene, write_scene
from skysift.scan import journal
from skysift.scan.tasks import Job

OUTPUTS = ("a.csv", "a.geojson", "a.zip")
PROGRAM = """
import os, resource, signal, sys
from skysift.outputs import geojson
from skysift.cli import main
from skysift.scan import coordinator, journal, tasks

how, moment, count = sys.argv.pop(1).split(":")
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
journal.GRACE, coordinator.MAX_READERS, calls = 0, 1, []

def watched(owner, name, counts=lambda *_: True):
    original = getattr(owner, name)
    def wrapper(*arguments):
        calls.extend([1] * counts(*arguments))
        if len(calls) == int(count):
            calls.append(1)
            if how == "full":
                size = os.path.getsize("a.csv.journal") + 100 if moment == "block" else 100
                resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
            else:
                os.kill(os.getpid(), getattr(signal, how))
        return original(*arguments)
    setattr(owner, name, wrapper)

watched(*{
    "block": (tasks.Job, "perform", lambda _, task: task.scout),
    "audit": (tasks.Job, "perform", lambda _, task: not task.scout),
    "output": (geojson, "_boxes"),
    "end": (journal.Journal, "__exit__"),
}[moment])
main()
"""
"""The real command, which meets a signal or a limit on its files' size at a chosen moment."""


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.tif"
    write_scene(draw_scene(7168, 768, 2, seed=3)[0], path)
    outputs = [word for name in OUTPUTS for word in ("-o", name)]
    return ["detect", str(path), "--device", "cpu", "--no-zoom", *outputs]  # One view, of four blocks.


@pytest.fixture(scope="module")
def unbroken():
    return {}


@pytest.fixture
def resume(cli, command, unbroken, monkeypatch):
    """Runs the command again, checks it against an unbroken run, and says how many blocks it scanned."""
    tasks, perform = [], Job.perform
    monkeypatch.setattr(Job, "perform", lambda job, task: (tasks.append(task), perform(job, task))[1])
    if not unbroken:
        assert cli(*command)[0] == 0
        unbroken.update({name: Path(name).read_bytes() for name in OUTPUTS}, tasks=len(tasks))
        assert unbroken["a.csv"].count(b"\n") > 5 and sum(task.scout for task in tasks) == 4
        for name in OUTPUTS:
            Path(name).unlink()

    def run():
        tasks.clear()
        for scratch in Path().glob(".skysift-*"):  # As if a killed run had left it some time ago.
            os.utime(scratch, (0, 0))
        files._clear_abandoned.cache_clear()
        status, out, err = cli(*command, "--stats", "../stats.json")
        assert (status, err) == (0, "") and out.startswith("Resuming from a.csv.journal")
        assert all(Path(name).read_bytes() == unbroken[name] for name in OUTPUTS)
        assert json.loads(Path("../stats.json").read_text())["resumed"] + len(tasks) == unbroken["tasks"]
        assert sorted(path.name for path in Path().iterdir()) == sorted(OUTPUTS)
        return sum(task.scout for task in tasks)

    return run


def broken(command, fate):
    return subprocess.run([sys.executable, "-c", PROGRAM, fate, *command], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("moment", "left"), [("block:2", 3), ("block:4", 1), ("audit:2", 0), ("output:1", 0), ("end:1", 0)]
)
def test_after_kill_9_the_same_command_carries_on(command, resume, moment, left):
    assert broken(command, f"SIGKILL:{moment}").returncode == -signal.SIGKILL
    assert resume() == left


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 143)])
def test_an_interruption_gives_one_line_and_leaves_only_the_journal(command, resume, name, status):
    run = broken(command, f"{name}:block:2")
    assert (run.returncode, run.stdout) == (status, "")
    assert [path.name for path in Path().iterdir()] == ["a.csv.journal"]
    assert run.stderr == "Interrupted; the same command carries on from its journal\n"
    assert resume() <= 2


@pytest.mark.parametrize(("moment", "left"), [("block:3", 2), ("output:1", 0)])
def test_a_full_disk_loses_no_finished_block(command, resume, moment, left):
    run = broken(command, f"full:{moment}")
    assert run.returncode == 1 and run.stderr.count("\n") == 1
    assert "cannot write" in run.stderr and "carries on" in run.stderr
    assert [path.name for path in Path().iterdir()] == ["a.csv.journal"]
    assert resume() == left


def test_a_journal_of_other_settings_is_said_to_be_unused(cli, command, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(journal, "GRACE", 0)
        patch.setattr("skysift.scan.audit.run", stop)
        assert cli(*command, "--classes", "helicopter")[0] == 130
    status, out, _ = cli(*command, "--classes", "roundabout")
    assert status == 0 and "was not used" in out and not Path("a.csv.journal").exists()


def test_the_journal_lies_beside_its_output():
    assert journal_path(Path("out/tasks")) == Path("out/tasks.journal")
    assert journal_path(Path()) == Path("skysift.journal")
