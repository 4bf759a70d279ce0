import csv
import json
from pathlib import Path

import cv2
import numpy as np
import pytest

import skysift
from skysift.demo.scene import draw_scene
from tests.clips import noisy, packet_spans, read_clip, write_clip


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def pan():
    rgb, truth = draw_scene(768, 768, 1, 100)
    x, y = (np.median(truth.corners.mean(1), 0) - 200).clip(0, 340).astype(int)
    return [rgb[y : y + 384, x + 8 * k : x + 8 * k + 384] for k in range(5)]


def test_a_video_gives_rows_a_marked_copy_and_a_summary(cli, pan):
    write_clip("DJI_0001 é.MP4", pan, [0, 30, 100, 130, 400])
    path = next(Path().iterdir())
    status, out, err = cli("detect", path, "-o", "a.csv", "-o", "a.mp4", "--every", 2, "--stats", "a.json")
    assert (status, err) == (0, "")
    rows, stats = rows_of("a.csv"), json.loads(Path("a.json").read_text("utf-8"))
    assert sorted({(row["image"], int(row["frame"]), float(row["time"])) for row in rows}) == [
        (path.stem, 0, 0),
        (path.stem, 2, 0.1),
        (path.stem, 4, 0.4),
    ]
    assert [time for time, _ in read_clip("a.mp4")] == pytest.approx([0, 0.1, 0.4])
    objects = len({row["id"] for row in rows})
    assert (stats["frames"], stats["objects"], stats["images"][0]["objects"]) == (3, objects, objects)
    assert f"Found {objects} objects in 3 frames of {path.stem}, from {3 * objects} sightings" in out

    still = skysift.detect(read_clip(path)[2][1])
    assert [float(row["x1"]) for row in rows if row["frame"] == "2"] == pytest.approx(
        still.corners[:, 0, 0], abs=0.01
    )
    skysift.save(list(skysift.detect_video(path, every=2)), "b.csv")
    assert rows_of("b.csv") == rows


def test_a_folder_of_videos_carries_on_past_bad_ones(cli, pan):
    Path("card").mkdir()
    cut = write_clip(Path("card/a.MOV"), pan, movflags="faststart")
    cut.write_bytes(cut.read_bytes()[: packet_spans(cut)[0][1]])
    Path("card/b.MP4").write_bytes(write_clip(Path("card/c.mp4"), pan[:2]).read_bytes()[:2000])
    status, out, err = cli("detect", "card", "-o", "found.csv", "-o", "marked.mp4")
    assert status == 1
    assert [line.split()[2:5] for line in err.splitlines()] == [
        ["has", "no", "index"],
        ["is", "truncated:", "the"],
    ]
    assert {(row["image"], row["frame"]) for row in rows_of("found.csv")} == {
        ("a", "0"),
        ("c", "0"),
        ("c", "1"),
    }
    assert [len(read_clip(f"marked-{name}.mp4")) for name in "ac"] == [1, 2]
    assert "2 videos could not be scanned in full" in out


@pytest.fixture
def card(cli):
    Path("card").mkdir()
    write_clip("card/a.MP4", noisy(2))
    cv2.imwrite("card/b.png", noisy(1)[0])


def test_videos_beside_a_folder_s_images_are_named(cli, card):
    status, out, _ = cli("detect", "card", "-o", "found.csv")
    assert status == 0 and "Left out 1 video" in out and "a.MP4" in out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("card/a.MP4 card/b.png -o x.csv", "runs of their own"),
        ("card -o x.mp4", "runs of their own"),
        ("card/b.png -o x.mp4", "x.mp4"),
        ("card/b.png -o x.csv --every 2", "--every is for videos"),
        ("card/a.MP4 -o x.csv -o x.geojson", "not georeferenced"),
        ("card/a.MP4 -o x.png", "x.png would be one picture"),
        ("card/a.MP4 -o x.csv --every 0", "from 1"),
        ("card/a.MP4 -o x.csv --bands 3,2,1", "--bands is for images"),
        ("card/a.MP4 -o x.csv --aoi a.geojson", "a.geojson"),
        ("card/a.MP4 -o x --format dota", "--format is for images"),
        ("card/a.MP4 -o x.csv --gsd 0", "above 0"),
        ("card/a.MP4 -o card/a.MP4", "is an input"),
        ("card/a.MP4 -o x.csv --stats x.txt", ".json"),
    ],
)
def test_what_makes_no_sense_is_refused(cli, card, words, cause):
    status, _, err = cli("detect", *words.split())
    assert (status, len(err.splitlines())) == (1, 1)
    assert cause in err
    assert list(Path().iterdir()) == [Path("card")]
