import math
from datetime import datetime
from fractions import Fraction

import av
import numpy as np
import pytest

from skysift.imagery.subtitles import Cue, read_subrip
from skysift.imagery.telemetry import Telemetry
from skysift.imagery.video import Video
from tests.clips import noisy, subrip, write_clip

NAN = math.nan
DIALECTS = {  # Seconds; then longitude, latitude, height, yaw, pitch and lens, as each file states them.
    "MAVIC3.srt": (0, -3.3744, 3.41531, NAN, NAN, NAN, 24),
    "air2s.srt": (0, 2.234156, 41.424724, NAN, NAN, NAN, 24),
    "broken_empty.SRT": (0, *[NAN] * 6),
    "broken_empty2.SRT": (0, *[NAN] * 6),
    "broken_incomplete.SRT": (20, -58.4563, -34.7383, 7.7, NAN, NAN, NAN),
    "broken_incomplete2.SRT": (0, -57.823395, -34.86995, NAN, NAN, NAN, 28),
    "matrice_300.srt": (4, -6.112, 36.6146, 4.1, NAN, NAN, NAN),
    "mavic_2_style.SRT": (67, 149.0253, -20.2534, NAN, NAN, NAN, NAN),
    "mavic_2pro_new.SRT": (0, -60.286702, -35.080155, NAN, NAN, NAN, 28),
    "mavic_air.SRT": (0, *[NAN] * 6),
    "mavic_mini.SRT": (0, -121.7458, 48.0771, 200.7, NAN, NAN, NAN),
    "mavic_pro.SRT": (59, 149.0253, -20.2534, 39.1, NAN, NAN, NAN),
    "mavic_pro_buggy.SRT": (62, -1.2218, 42.4668, 52.8, NAN, NAN, NAN),
    "mix_p4rtk_mavic2pro.srt": (904.904, -59.409424, -34.6502, 17.39, -76, -27.3, NAN),
    "old_format.SRT": (61, 149.0253, -20.2534, 34.6, NAN, NAN, NAN),
    "p4_rtk.SRT": (0, -58.851745, -34.237922, 85.8, 110.4, -24.4, NAN),
}


def cue(lon=8.5, yaw=90.0):
    return (
        "2024-05-01 10:00:00.250\n[focal_len: 24.00] [dzoom_ratio: 2.00], [latitude: 47.25] "
        f"[longitude: {lon}] [rel_alt: 60.0 abs_alt: 480.0] [gb_yaw: {yaw} gb_pitch: -90.0 gb_roll: 0.0]"
    )


@pytest.mark.parametrize("name", DIALECTS)
def test_real_dialects(data, name):
    seconds, *expected = DIALECTS[name]
    reading = Telemetry(name, read_subrip(data / "formats/dji-srt" / name)).at(seconds)
    assert [*reading[:5], reading.lens] == pytest.approx(expected, nan_ok=True)


def test_readings_are_interpolated_the_short_way_round_but_not_across_a_long_gap():
    telemetry = Telemetry(
        "a", [Cue(0, cue(179.9, 170)), Cue(1, cue(-179.7, -170)), Cue(2, cue()), Cue(9, cue())]
    )
    camera = telemetry.at(0.5).camera((640, 360))
    assert (camera.lon, camera.yaw) == pytest.approx((-179.9, 180))
    assert math.isnan(telemetry.at(5).lon)


def test_a_file_cut_anywhere_gives_no_wrong_number():
    whole = Telemetry("a", [Cue(0, cue())]).at(0)
    for length in range(len(cue())):
        reading = Telemetry("a", [Cue(0, cue()[:length])]).at(0)
        assert all(math.isnan(part) or part == full for part, full in zip(reading[:6], whole, strict=False))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_beside_the_video_places_the_frames_that_it_covers(tmp_path, encoding):
    (tmp_path / "a.srt").write_text(subrip([cue()] * 3, 25), encoding, newline="\r\n")
    with Video(write_clip(tmp_path / "a.mp4", noisy(6))) as video:
        frames = list(video.frames())
    assert [path.name.lower() for path in video.files] == ["a.mp4", "a.srt"]
    assert [frame.scene.placement is not None for frame in frames] == [True] * 4 + [False] * 2
    assert frames[0].scene.taken == datetime(2024, 5, 1, 10, 0, 0, 250_000)
    assert frames[0].gsd == pytest.approx(60 * 34.6 / 48 / 96)
    lon, lat = frames[0].scene.placement.to_map(np.array([48.0, 0]))
    assert lon > 8.5
    assert lat == pytest.approx(47.25)


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "copy"), ("a.mp4", "mov_text")])
def test_telemetry_inside_the_video_is_read(tmp_path, name, codec):
    (tmp_path / "text.srt").write_text(subrip([cue()] * 3, 25))

    def prepare(container, _):
        with av.open(str(tmp_path / "text.srt")) as source:
            if codec == "copy":
                stream, lead = container.add_stream_from_template(source.streams[0]), b""
            else:
                stream, lead = container.add_mux_stream(codec), len(cue()).to_bytes(2)
        for number in range(3):
            packet = av.Packet(lead + cue().encode())
            packet.stream, packet.time_base, packet.duration = stream, Fraction(1, 25), 1
            packet.pts = packet.dts = number
            container.mux(packet)

    with Video(write_clip(tmp_path / name, noisy(3), prepare=prepare)) as video:
        assert [frame.scene.placement.lat for frame in video.frames()] == [47.25] * 3
