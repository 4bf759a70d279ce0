import math

import pytest

from skysift.runtime import engine
from tests.label_files import put

V1 = "4:memory:/x\n3:cpu,cpuacct:/docker/abc\n0::/\n"


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/\n", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/pod/box\n", {"pod/cpu.max": "200000 100000", "pod/box/cpu.max": "400000 100000"}, 2),
        (V1, {"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 0.5),
        (V1, {"cpu/docker/abc/cpu.cfs_quota_us": "-1", "cpu/docker/abc/cpu.cfs_period_us": "9"}, math.inf),
    ],
)
def test_the_quota_of_a_control_group(tmp_path, groups, files, quota):
    put(tmp_path / "proc/self/cgroup", groups)
    for name, text in files.items():
        put(tmp_path / "sys/fs/cgroup" / name, text)
    assert engine.cpu_quota(tmp_path) == quota
    assert engine.cpu_quota(tmp_path / "another system") == math.inf


@pytest.mark.parametrize(("quota", "cores"), [(0.5, 1), (2.5, 3), (math.inf, 8)])
def test_cores_stay_within_the_quota(monkeypatch, quota, cores):
    monkeypatch.delenv("SKYSIFT_CORES", raising=False)
    monkeypatch.setattr(engine.os, "sched_getaffinity", lambda _: range(8), raising=False)
    monkeypatch.setattr(engine, "cpu_quota", lambda: quota)
    assert engine.cores() == cores
