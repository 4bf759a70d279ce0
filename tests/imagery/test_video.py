import socket
from fractions import Fraction

import av
import numpy as np
import pytest

from skysift.errors import SkysiftError
from skysift.imagery import describe_raster, open_raster
from skysift.imagery.video import Video
from tests.clips import noisy, packet_spans, write_clip

FORMS = {
    "a.MP4": {"movflags": "faststart"},
    "fragments.mp4": {"movflags": "frag_keyframe+empty_moov"},
    "a.mov": {"movflags": "faststart"},
    "a.mkv": {},
    "a.avi": {},
    "mjpeg.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "a.webm": {"codec": "libvpx"},
    "a.ts": {},
    "a.m2ts": {},
}
COLOURS = np.array([[200, 30, 30], [30, 200, 30], [30, 30, 200], [20, 20, 20], [235, 235, 235]], np.uint8)


def read(path, every=1):
    with Video(path) as video:
        frames = [(frame.scene, frame.rgb()) for frame in video.frames(every)]
        return [scene for scene, _ in frames], [rgb for _, rgb in frames], video.damage


def numbers(pictures):
    return [round(rgb[:8].mean() / 8) for rgb in pictures]


@pytest.mark.parametrize("name", FORMS)
def test_every_frame_comes_in_order_with_its_time(tmp_path, name):
    scenes, pictures, damage = read(write_clip(tmp_path / name, noisy(25), **FORMS[name]))
    assert damage is None
    assert numbers(pictures) == [scene.frame for scene in scenes] == list(range(25))
    assert [scene.time for scene in scenes] == pytest.approx(np.arange(25) / 25)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_uneven_times_count_from_the_first_frame(tmp_path, name):
    times = np.array([500, 533, 540, 700, 1900, 1933, 2000])
    scenes, pictures, _ = read(write_clip(tmp_path / name, noisy(7), times.tolist()), every=2)
    assert numbers(pictures) == [scene.frame for scene in scenes] == [0, 2, 4, 6]
    assert [scene.time for scene in scenes] == pytest.approx((times[::2] - 500) / 1000)


def test_a_clip_trimmed_by_an_edit_list_is_whole(tmp_path):
    _, pictures, damage = read(write_clip(tmp_path / "a.mp4", noisy(25), list(range(-520, 480, 40))))
    assert (numbers(pictures), damage) == (list(range(13, 25)), None)


@pytest.mark.parametrize("mirror", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_frames_stand_as_a_player_shows_them(tmp_path, turns, mirror):
    stored = np.kron(np.arange(6).reshape(2, 3, 1) * 40, np.ones((16, 16, 3))).astype(np.uint8)

    def prepare(_, stream):
        stream.set_display_rotation(90 * turns, hflip=mirror)  # Anticlockwise, and then mirrored.

    scenes, pictures, _ = read(write_clip(tmp_path / "a.mov", [stored] * 2, prepare=prepare))
    shown = np.rot90(stored, turns)[:, :: -1 if mirror else 1]
    assert (scenes[1].height, scenes[1].width) == shown.shape[:2]
    assert abs(pictures[1].astype(int) - shown).max() < 8


@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv420p10le", "yuv444p"])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114), (9, 0.2627, 0.0593)]
)
def test_colours_follow_the_stated_matrix_and_range(tmp_path, pix_fmt, full, matrix, red, blue):
    r, g, b = COLOURS.T / 255
    luma = red * r + (1 - red - blue) * g + blue * b
    chroma = np.array([(b - luma) / (1 - blue), (r - luma) / (1 - red)]) / 2
    planes = [luma * 255, *(128 + chroma * 255)] if full else [16 + luma * 219, *(128 + chroma * 224)]
    deep = "10" in pix_fmt
    frame = av.VideoFrame(320, 32, pix_fmt)
    for plane, values in zip(frame.planes, planes, strict=True):
        samples = np.frombuffer(plane, np.uint16 if deep else np.uint8).reshape(plane.height, -1)
        samples[:, : plane.width] = np.round(values * (4 if deep else 1)).repeat(plane.width // 5)
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, width=320, height=32, pix_fmt=pix_fmt)
        stream.cctx.colorspace, stream.cctx.color_range = frame.colorspace, frame.color_range = (
            matrix,
            1 + full,
        )
        container.mux(stream.encode(frame) + stream.encode())
    _, [rgb], _ = read(tmp_path / "a.mp4")
    assert abs(rgb[16, 32::64].astype(int) - COLOURS).max() <= 4


@pytest.mark.parametrize(
    ("shape", "turn", "size"), [("4/3", 0, (128, 64)), ("1/2", 0, (96, 128)), ("2", 90, (64, 192))]
)
def test_oblong_pixels_become_square(tmp_path, shape, turn, size):
    def prepare(_, stream):
        stream.cctx.sample_aspect_ratio = Fraction(shape)
        stream.set_display_rotation(turn)

    [scene], [rgb], _ = read(write_clip(tmp_path / "a.mp4", noisy(1), prepare=prepare))
    assert (scene.width, scene.height) == rgb.shape[1::-1] == size


def test_sound_data_and_a_second_camera_are_passed_over(tmp_path):
    def prepare(container, _):
        small = container.add_stream("mjpeg", 25, width=32, height=32, pix_fmt="yuvj420p")
        sound = container.add_stream("aac", 8000)
        container.metadata["timecode"] = "01:00:00:00"  # Which becomes a data stream.
        container.mux(small.encode(av.VideoFrame(32, 32, "yuvj420p")))
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 24_000), np.float32), "fltp", "stereo")
        silence.sample_rate, silence.pts = 8000, 0
        container.mux(sound.encode(silence) + sound.encode())

    path = write_clip(tmp_path / "a.mov", noisy(5), prepare=prepare)
    path.write_bytes(path.read_bytes() + b"\x7f\0\0\0a camera maker's own trailer")
    _, pictures, damage = read(path)
    assert (numbers(pictures), damage) == (list(range(5)), None)
    assert "largest of its 2 video streams" in describe_raster(path)["notes"]


@pytest.mark.parametrize("clean", [True, False], ids=["between packets", "in a packet"])
@pytest.mark.parametrize("name", FORMS)
def test_a_truncated_video_gives_its_frames_and_says_so(tmp_path, capfd, name, clean):
    if clean and name.endswith("ts"):
        pytest.skip("a transport stream states no length")
    path = write_clip(tmp_path / name, noisy(30), **FORMS[name])
    spans = packet_spans(path)
    end = spans[22][1] if clean else spans[22][0] + 201
    path.write_bytes(path.read_bytes()[:end])
    capfd.readouterr()
    _, pictures, damage = read(path)
    assert numbers(pictures)[:20] == list(range(20))
    assert 22 <= len(pictures) <= 23
    assert f"is truncated: the file ends early, after {len(pictures)} frames" in str(damage)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("packet", [4, 29])
@pytest.mark.parametrize("skip", [0, 40], ids=["its header", "its pixels"])
def test_frames_around_a_damaged_one_are_given(tmp_path, skip, packet):
    path = write_clip(tmp_path / "a.mp4", noisy(30))
    start, end = packet_spans(path)[packet]
    data = bytearray(path.read_bytes())
    data[start + skip : end] = bytes(end - start - skip)
    path.write_bytes(data)
    scenes, pictures, damage = read(path)
    assert "is damaged" in str(damage)
    assert len(pictures) >= (29 if packet == 4 else 27)  # The decoder holds two frames back, to reorder them.
    assert {number: scene.time for number, scene in zip(numbers(pictures), scenes, strict=True)}[20] == 0.8


def test_files_that_give_no_frame_are_refused_with_the_cause(tmp_path):
    whole = write_clip(tmp_path / "a.mp4", noisy(10)).read_bytes()
    early = write_clip(tmp_path / "b.mp4", noisy(10), movflags="faststart").read_bytes()
    causes = {
        whole[: len(whole) // 2]: "has no index",
        whole[:-20]: "has no index",
        early[: early.index(b"mdat") + 20]: "truncated",
        b"": "is empty",
        b"<html>Not found</html>": "is not a readable",
    }
    for content, cause in causes.items():
        (tmp_path / "c.mp4").write_bytes(content)
        with pytest.raises(SkysiftError, match=cause):
            Video(tmp_path / "c.mp4")
    with pytest.raises(SkysiftError, match="cannot read"):
        Video(tmp_path / "absent.mp4")
    with pytest.raises(SkysiftError, match="detect_video"):
        open_raster(tmp_path / "a.mp4")


def test_a_playlist_leads_to_no_other_file_and_no_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_clip(tmp_path / "other.ts", noisy(5))
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        lists = [
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{to}\n#EXT-X-ENDLIST\n"
            for to in (url, "other.ts")
        ]
        for text in *lists, "ffconcat version 1.0\nfile other.ts\n":
            for name in "a.mp4", "a.m3u8":
                (tmp_path / name).write_text(text)
                with pytest.raises(SkysiftError, match="is not a readable"):
                    Video(tmp_path / name)
        with pytest.raises(SkysiftError, match="must be a local file"):
            Video(url)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def write_planes(path, planes, colorspace, color_range):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"})
        codec = stream.cctx
        codec.height, codec.width, codec.pix_fmt = *planes.shape[1:], "yuv444p"
        frame = av.VideoFrame.from_ndarray(np.round(planes).astype(np.uint8), format="yuv444p")
        frame.colorspace = codec.colorspace = colorspace
        frame.color_range = codec.color_range = color_range
        container.mux([*stream.encode(frame), *stream.encode()])
    return path


@pytest.mark.parametrize("limited", [False, True])
def test_ycgco_keeps_its_colours(tmp_path, limited):
    rgb = COLOURS[None].repeat(16, 0).repeat(16, 1)
    red, green, blue = rgb.transpose(2, 0, 1) * (219 / 255 if limited else 1.0)
    y, cg, co = green / 2 + (red + blue) / 4, green / 2 - (red + blue) / 4, (red - blue) / 2
    planes = np.stack([y + 16 * limited, cg + 128, co + 128])
    _, (read_back,), _ = read(write_planes(tmp_path / "a.mp4", planes, 8, 1 if limited else 2))
    assert abs(read_back.astype(int) - rgb).max() <= 4


@pytest.mark.parametrize("matrix", [10, 11, 14])
def test_a_rare_colour_matrix_is_read_with_a_note(tmp_path, matrix):
    with Video(write_planes(tmp_path / "a.mp4", np.full((3, 16, 16), 128), matrix, 2)) as video:
        assert abs(next(video.frames()).rgb().astype(int) - 128).max() <= 1
        assert "rare colour matrix" in video.notes[0]
