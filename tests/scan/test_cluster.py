import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import rasterio

import skysift
from skysift.demo.scene import draw_scene, write_scene
from skysift.imagery import open_raster
from skysift.scan import identity
from skysift.scan.pipeline import Scanner
from tests.scan.paint import paint_model

pytest.importorskip("ray")
from skysift.scan.cluster.pool import Reservation, reservations
from skysift.scan.cluster.worker import Order, Worker

LOCAL = """
import contextlib, json, sys, ray, psutil, skysift

def survey(stage, done, total):
    if done == total and not facts:
        sockets, facts["commands"] = [], []
        for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):  # Ray's helpers come and go.
                sockets += process.net_connections()
                facts["commands"].append(" ".join(process.cmdline()[:3]))
        facts["listening"] = [each.laddr.ip for each in sockets if each.status == "LISTEN"]
        facts["peers"] = [each.raddr.ip for each in sockets if each.raddr]

facts = {}
found = skysift.detect(sys.argv[1], cluster="local", device="cpu", scales=(0.5, 1), progress=survey)
print(json.dumps(facts | {"boxes": found.boxes.tolist(), "connected": ray.is_initialized()}))
"""


@pytest.fixture
def python(tmp_path):
    """Runs Python with a home, a token and a Ray folder of its own. The folder's path has to be short."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        environment |= {"HOME": scratch, "RAY_TMPDIR": scratch}

        def run(*words, **more):
            options = {"capture_output": True, "text": True, "cwd": tmp_path, "timeout": 400}
            return subprocess.run([sys.executable, *map(str, words)], env=environment | more, **options)

        yield run


def test_two_nodes_with_one_killed_give_the_output_of_one_process(python, tmp_path):
    (tmp_path / "in").mkdir()
    rgb = draw_scene(6144, 768, 2, seed=3)[0]
    write_scene(np.tile(rgb, (1, 5, 1)), tmp_path / "in" / "a-long.tif")
    for k in range(3):
        write_scene(rgb[:, 2048 * k :][:, :2048], tmp_path / "in" / f"small-{k}.tif")
    command = ["detect", "in", "--device", "cpu", "--no-zoom", "-o"]
    assert python("-m", "skysift", *command, "one.csv").returncode == 0
    run = python(
        Path(__file__).with_name("two_nodes.py"), *command, "two.csv", RAY_AUTH_TOKEN=secrets.token_hex()
    )
    assert run.returncode == 0, run.stderr
    assert "Interrupted" in run.stderr and "Resuming" in run.stdout and "lost 1 worker" in run.stdout
    assert "raylet" not in run.stdout + run.stderr
    expected = (tmp_path / "one.csv").read_bytes()
    assert (tmp_path / "two.csv").read_bytes() == expected and b"small-" in expected
    assert not list(tmp_path.glob("*.journal"))


def test_a_local_cluster_keeps_to_loopback(python, tmp_path):
    rgb = draw_scene(2048, 768, 1, seed=3)[0]
    with rasterio.open(
        path := tmp_path / "deep.tif",
        "w",
        "GTiff",
        2048,
        768,
        3,
        dtype="uint16",
        transform=rasterio.Affine.scale(2),
    ) as file:
        file.write(rgb.transpose(2, 0, 1).astype(np.uint16) * 13 + 100)
    run = python("-c", LOCAL, path)
    assert (run.returncode, run.stderr) == (0, "")
    facts = json.loads(run.stdout)
    assert facts["boxes"] == skysift.detect(path, device="cpu", scales=(0.5, 1)).boxes.tolist() != []
    assert len(facts["listening"]) >= 3
    assert {*facts["listening"], *facts["peers"]} <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not any("dashboard.py" in command for command in facts["commands"]) and not facts["connected"]


def test_workers_divide_each_machine():
    nodes = [{"CPU": 10.0}, {"CPU": 1.0}, {"memory": 1e9}, {"CPU": 32.0, "GPU": 2.0}]
    assert reservations(nodes[:3], "auto") == [
        Reservation(3, 0),
        Reservation(3, 0),
        Reservation(4, 0),
        Reservation(1, 0),
    ]
    assert reservations(nodes, "auto") == [Reservation(8, 1)] * 2
    assert sum(share.cores for share in reservations(nodes, "cpu")) == 43
    with pytest.raises(skysift.SkysiftError, match="no GPU"):
        reservations(nodes[:3], "cuda")


def test_a_worker_says_what_it_cannot_see(tmp_path):
    worker, path = Worker(), tmp_path / "a.tif"
    worker._scanner = Scanner(paint_model())
    write_scene(np.full((64, 64, 3), 9, np.uint8), path)
    with open_raster(path) as raster:
        order = Order(path, None, None, None, identity.of_copy(path), identity.of_reading(raster, None))
    worker._open(order)[1].close()
    write_scene(np.full((64, 64, 3), 99, np.uint8), path)
    with pytest.raises(skysift.SkysiftError, match=r"sees a different .*a\.tif"):
        worker._open(order)
    path.unlink()
    with pytest.raises(skysift.SkysiftError, match=r"worker on .* cannot see .*a\.tif.*shared disk"):
        worker._open(order)
    with pytest.raises(skysift.SkysiftError, match="another version"):
        worker.start(None, {}, "cpu", 1, "other code")


def test_a_wrong_address_is_refused_at_once(tmp_path):
    write_scene(np.zeros((64, 64, 3), np.uint8), tmp_path / "a.tif")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        cases = {f"127.0.0.1:{silent.getsockname()[1]}": "no Ray cluster answers", "locale": "HOST:PORT"}
        for address, cause in cases.items():
            with pytest.raises(skysift.SkysiftError, match=cause):
                skysift.detect(tmp_path / "a.tif", cluster=address, device="cpu")
