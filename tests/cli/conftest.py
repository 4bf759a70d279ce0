import sys

import pytest

from skysift.cli import main
from skysift.demo.scene import draw_scene, write_scene


@pytest.fixture
def cli(monkeypatch, capfd, tmp_path):
    """Runs a command line in an empty folder, and returns its exit status, output and errors."""
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["skysift", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    """A drawn GeoTIFF, and its labels."""
    path = tmp_path_factory.mktemp("scene") / "scène 1.tif"
    rgb, truth = draw_scene(3072, 1536, 2, seed=5)
    write_scene(rgb, path)
    return path, truth
