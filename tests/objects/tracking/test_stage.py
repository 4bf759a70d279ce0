import numpy as np
import pytest

import skysift
from tests.flying import GSD, RATE, film, ground
from tests.scan.paint import paint_model

STILL = (300, 250, 0)


def tracked(path, **options):
    scan = skysift.detect_video(path, model=paint_model(), **options)
    return list(scan), scan.summary()


def ids(frames):
    return [sorted(found.columns["id"].tolist()) for found in frames]


def test_parked_vehicles_keep_their_numbers_when_the_camera_turns_and_comes_back(tmp_path):
    out = [(200 + 25 * k, 250, 0) for k in range(20)]
    views = [*out, *((675, 250, 20 * k) for k in range(1, 10)), *((x, y, 180) for x, y, _ in out[::-1])]
    row = [(150 + 26 * k, 230, 32, 14, np.pi / 2) for k in range(5)]
    frames, summary = tracked(film(tmp_path / "a.mkv", views, lambda _: [*row, (700, 270, 32, 14, 0)]))
    assert [found.scene.frame for found in frames] == list(range(len(views)))
    assert summary["objects"] == 6 and ids(frames)[19] == [6]
    start, end = (found.columns["id"][np.argsort(found.boxes[:, 0])] for found in (frames[0], frames[-1]))
    assert start.tolist() == end[::-1].tolist() and len(start) == 5
    assert "speed_mps" not in frames[0].columns


def test_a_moving_vehicle_has_a_box_and_its_speed_in_every_frame_though_few_are_scanned(tmp_path):
    views = [(300 + 2 * k, 250 + k % 2, 0) for k in range(26)]
    path = film(tmp_path / "a.mkv", views, lambda k: [(200 + 5 * k, 220, 32, 14, 0)], rate=25)
    frames, summary = tracked(path, gsd=GSD)
    assert summary["tracking"] == {"scanned": 6, "followed": 20, "fleeting": 0}
    assert [found.columns["followed"][0] for found in frames] == [k % 5 > 0 for k in range(26)]
    assert ids(frames) == [[1]] * 26 and {found.columns["seen"][0] for found in frames} == {26}
    expected = [(60 + 3 * k, 66 - k % 2) for k in range(26)]
    assert np.array([found.boxes[0, :2] for found in frames]) == pytest.approx(np.array(expected), abs=1)
    assert [found.columns["speed_mps"][0] for found in frames] == pytest.approx([5 * 25 * GSD] * 26, rel=0.02)


def test_a_track_has_one_class_outlasts_a_gap_and_a_flash_is_no_object(tmp_path):
    def vehicles(k):
        driving = [] if 8 <= k < 18 else [(170 + 8 * k, 220, 32, 14, 0, k == 4)]
        return driving + [(300, 300, 32, 14, 0)] * (k == 12)

    frames, summary = tracked(film(tmp_path / "a.mkv", [STILL] * 28, vehicles), every=1)
    assert ids(frames) == [[1]] * 28 and summary["counts"] == {"red": 1}
    assert {found.names[0] for found in frames} == {"red"}
    assert frames[13].boxes[0, 0] == pytest.approx(30 + 8 * 13, abs=1)
    assert any("Left out 1 fleeting detection" in note for note in summary["notes"])


def test_vehicles_that_move_further_than_their_length_between_frames_are_told_apart(tmp_path):
    def vehicles(k):
        return [(160 + 40 * k, 240, 32, 14, 0), (440 - 40 * k, 260, 32, 14, 0)]

    frames, _ = tracked(film(tmp_path / "a.mkv", [STILL] * 8, vehicles, rate=2))
    lanes = [found.columns["id"][np.argsort(found.boxes[:, 1])].tolist() for found in frames]
    assert lanes == [lanes[0]] * 8 and len(lanes[0]) == 2


def test_nothing_is_followed_across_a_cut(tmp_path):
    land = np.hstack([ground()[:, :500], ground(seed=1)[:, 500:] // 3])
    parked = [(250, 250, 32, 14, 0), (750, 250, 32, 14, 0)]
    path = film(tmp_path / "a.mkv", [STILL] * 6 + [(800, 250, 0)] * 6, lambda _: parked, land=land)
    assert ids(tracked(path)[0]) == [[1]] * 6 + [[2]] * 6


def test_videos_share_one_series_of_numbers(tmp_path):
    for name in "ab":
        film(
            tmp_path / f"{name}.mkv",
            [STILL] * RATE,
            lambda _, name=name: [(300, 250, 32, 14, 0)] * (name == "b"),
        )
    film(tmp_path / "c.mkv", [STILL], lambda _: [(300, 250, 32, 14, 0)])
    frames, summary = tracked(tmp_path)
    assert ids(frames) == [[]] * RATE + [[1]] * RATE + [[2]]
    assert len({tuple(found.columns) for found in frames}) == 1
    assert [each["objects"] for each in summary["images"]] == [0, 1, 1]
