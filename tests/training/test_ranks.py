import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import skysift
from skysift.training.config import Schedule
from skysift.training.data.sampling import check_shareable
from skysift.training.ranks import Ranks

JOB = Path(__file__).with_name("job.py")


@pytest.fixture(scope="module")
def job(drawn_dataset, tmp_path_factory):
    """The folder of a job of two processes, and what each saw."""
    folder = tmp_path_factory.mktemp("job")
    (folder / "recipe.toml").write_text("[schedule]\nsteps = 4\nbatch = 2\nwindows = [256]\nvalidations = 1")
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    words = [sys.executable, JOB, JOB, drawn_dataset, folder]
    done = subprocess.run(words, env=os.environ | loopback, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr[-3000:]
    return folder, [json.loads((folder / f"seen{rank}.json").read_text()) for rank in (0, 1)]


@pytest.mark.parametrize("kind", ["dense", "two-stage"])
def test_two_ranks_end_with_equal_weights_though_one_sees_no_object(job, kind):
    folder, seen = job
    assert seen[0][kind] == seen[1][kind] and seen[0][kind][1] is True
    first, second = (load_file(folder / f"{kind}{rank}") for rank in (0, 1))
    assert all(weights.isfinite().all() for weights in first.values())
    torch.testing.assert_close(first, second, atol=0, rtol=0)


def test_uneven_shares_learn_what_one_process_learns_from_the_whole_batch(job):
    for seen in job[1]:
        assert seen["together"] == pytest.approx(seen["alone"], rel=1e-5)


def test_oans_statistics_are_summed_over_the_ranks(job):
    history = load_file(job[0] / "dense1")["oan.history"]  # Of the rank that saw nothing itself.
    assert history[:2, 2].max() == 1 and not history[2:].any()
    assert load_file(job[0] / "run/weights.safetensors")["oan.history"][:4, 2].max() == 2


def test_ranks_stop_together_when_time_is_up(job):
    assert job[1][0]["two-stage"][0] == job[1][1]["two-stage"][0] <= 3


def test_an_error_in_one_rank_is_raised_in_both(job):
    first, second = job[1]
    assert (first["broken"], second["broken"]) == (
        "SkysiftError: process 1: a bad disk",
        "SkysiftError: a bad disk",
    )
    assert first["stopped"] == second["stopped"] == "SkysiftError: stopped"


def test_machines_resume_without_a_shared_folder_and_only_the_first_writes(job):
    folder, (first, second) = job
    assert first["resumed"] == second["resumed"] == 4
    assert "Resuming after step 2 of 4" in first["log"] and not second["log"]
    assert not (folder / "other").exists() and not list((folder / "run").glob(".*"))
    assert "ship" in skysift.load(folder / "run", "cpu").classes


def test_every_window_of_a_batch_goes_to_one_rank():
    assert [k for rank in range(3) for k in Ranks(rank, 3).share(8)] == list(range(8))
    with pytest.raises(skysift.SkysiftError, match="3 processes cannot share a batch of 2"):
        check_shareable(Schedule(batch=8, windows=(256, 512)), Ranks(0, 3))
