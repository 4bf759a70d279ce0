import json

import numpy as np
import pytest

import skysift
from skysift.geo import georef
from skysift.geo.camera import Camera, metres_per_degree
from skysift.geometry.homography import normalised
from skysift.imagery.subtitles import Cue
from skysift.imagery.telemetry import Telemetry
from skysift.objects.tracking.cameras import stations
from skysift.objects.tracking.keyframes import Keyframe, Keyframes, Path
from tests.flying import GSD, HEIGHT, ORIGIN, RATE, film, lonlat, write_telemetry
from tests.scan.paint import paint_model

VIEWS = [(250 + 16 * k, 250, 70) for k in range(30)]
PARKED = (450, 290)


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    path = tmp_path_factory.mktemp("placing") / "a.mkv"
    return film(path, VIEWS, lambda k: [(*PARKED, 32, 14, 0), (300 + 12 * k, 230, 32, 14, 0, 1)])


@pytest.fixture
def clip(filmed, tmp_path):
    (tmp_path / "a.mkv").write_bytes(filmed.read_bytes())
    return tmp_path / "a.mkv"


def tracked(clip, **options):
    scan = skysift.detect_video(clip, model=paint_model(), **options)
    return list(scan), scan.summary()["notes"]


def metres_off(points, truth):
    return np.linalg.norm((np.array(points) - lonlat(truth)) * metres_per_degree(ORIGIN[1]), axis=-1).max()


@pytest.mark.parametrize(
    ("more", "options"),
    [
        (f"[rel_alt: {1.2 * HEIGHT:.1f}]", {}),
        ("", {}),
        (f"[rel_alt: {HEIGHT + 90:.1f}] [gb_yaw: 250 gb_pitch: -90 gb_roll: 0]", {"ground_height": 90}),
    ],
)
def test_the_flight_gives_the_heading_and_the_scale_that_telemetry_lacks_or_has_wrong(clip, more, options):
    write_telemetry(clip, VIEWS, more)
    frames, notes = tracked(clip, output=clip.with_suffix(".geojson"), **options)
    assert any("no heading" in note for note in notes) == (not options)
    found = frames[12][frames[12].names == "red"]
    assert metres_off(georef.to_lonlat(found.scene, found.boxes[:, :2]), PARKED) < 0.5
    assert found.columns["speed_mps"][0] < 0.3

    features = json.loads(clip.with_suffix(".geojson").read_text())["features"]
    assert [each["geometry"]["type"] for each in features] == ["Polygon", "Polygon", "LineString"]
    track, line = features[2]["properties"], features[2]["geometry"]["coordinates"]
    times = np.array(track["times"].split(","), float)
    assert metres_off(line, np.c_[300 + 12 * RATE * times, 230 + 0 * times]) < 0.5
    assert (track["class"], track["start"], track["end"]) == ("green", 0, 2.9)
    assert track["taken"] == "2024-05-01T10:00:00.000"
    assert track["speed_mps"] == pytest.approx(12 * RATE * GSD, rel=0.02)


@pytest.mark.parametrize(
    ("views", "placed", "words"),
    [
        (VIEWS[:20], 21, "9 of the frames of a, from 2.1 to 2.9 s, for which a.SRT has no position"),
        (
            [(250 + k, 250, 0) for k in range(30)],
            0,
            "30 of the frames of a, from 0.0 to 2.9 s, for which a.SRT has pos",
        ),
        (None, 0, "a is not on the map: a.SRT holds no position"),
    ],
)
def test_one_line_names_what_faulty_telemetry_leaves_off_the_map(clip, views, placed, words):
    write_telemetry(clip, views) if views else clip.with_suffix(".SRT").touch()
    frames, notes = tracked(clip)
    assert [found.scene.placement is not None for found in frames] == [k < placed for k in range(30)]
    [note] = [note for note in notes if "on the map" in note]
    assert words in note and all(map(len, frames))


def test_a_drone_that_hovers_without_a_heading_is_said_to_face_north(tmp_path):
    path = film(tmp_path / "a.mkv", views := [(450, 250, 0)] * 4, lambda _: [(*PARKED, 32, 14, 0)])
    write_telemetry(path, views)
    frames, notes = tracked(path)
    assert metres_off(georef.to_lonlat(frames[3].scene, frames[3].boxes[:, :2]), PARKED) < 0.5
    assert any("taken as north" in note for note in notes) and frames[3].columns["error_m"][0] > 10


@pytest.mark.parametrize("pitch", [-90, -65, -35])
def test_a_tilt_is_read_from_how_the_ground_moves(pitch):
    size = 960, 540
    cameras = [
        Camera(*ORIGIN, 60, 120, pitch, 0, 960 * 24 / 34.6, size).moved(12 * k, -5 * k) for k in range(6)
    ]
    keyframes = Keyframes(size)
    keyframes.close()
    lens = (
        np.array([[cameras[0].focal, 0, 480], [0, cameras[0].focal, 270], [0, 0, 1]]) @ cameras[0].rotation.T
    )
    step = normalised(lens @ np.array([[1, 0, -12 / 60], [0, 1, 5 / 60], [0, 0, 1]]) @ np.linalg.inv(lens))
    for k in range(6):
        ways = {k + 1: Path(step, 1), k - 1: Path(np.linalg.inv(step), 1)}
        keyframes.keys.append(
            Keyframe(k, 0, step if k else None, True, {n: ways[n] for n in ways if 0 <= n < 6})
        )
    cues = [
        Cue(k, f"[latitude: {c.lat:.7f}] [longitude: {c.lon:.7f}] [rel_alt: 60.0]")
        for k, c in enumerate(cameras)
    ]
    for station in stations(keyframes, Telemetry("a.SRT", cues), None, {}):
        camera = station.camera
        assert (camera.pitch, camera.yaw, camera.height) == pytest.approx((pitch, 120, 60), abs=0.5)
