from pathlib import Path

import numpy as np
import pytest

from skysift.detections import Detections
from skysift.errors import SkysiftError
from skysift.geo.scene import Scene
from skysift.imagery import open_raster
from skysift.report import film
from skysift.stream.parts import Picture, Result, Run
from tests.clips import noisy, read_clip, write_clip


def frame(name, number, rgb):
    scene = Scene(name, *rgb.shape[1::-1], frame=number, time=number / 2)
    found = Detections(np.array([[100.0, 80, 40, 20, 0]]), np.ones(1), np.zeros(1, int), ("car",), scene)
    return Result(found, Picture(scene, lambda: open_raster(rgb), 0.5))


def test_each_video_gets_a_marked_file_and_its_pixels_stay_clean(tmp_path):
    rgb = np.full((120, 160, 3), 90, np.uint8)
    results = [frame("a", 0, rgb), frame("a", 1, rgb), frame("b", 0, rgb)]
    run = Run([results[0].found.scene, results[2].found.scene])
    with film.open_sink(tmp_path / "m.mp4", run) as add:
        for result in results:
            add(result)
    files = film.targets(tmp_path / "m.mp4", run.scenes)
    assert files == sorted(tmp_path.iterdir()) == [tmp_path / "m-a.mp4", tmp_path / "m-b.mp4"]
    assert [[time for time, _ in read_clip(file)] for file in files] == [[0, 0.5], [0]]
    assert abs(read_clip(files[0])[0][1][90, 100].astype(int) - 90).max() > 40
    assert (rgb == 90).all()
    assert all(map(film.is_ours, files))
    assert not film.is_ours(write_clip(tmp_path / "theirs.mp4", noisy(1)))


def test_a_still_image_is_refused():
    with pytest.raises(SkysiftError, match="photo is a still image"):
        film.check(Path("m.mp4"), [Scene("photo", 8, 8)])
