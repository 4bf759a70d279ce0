import gc
import threading
import tracemalloc

import av
import numpy as np
import pytest

import skysift
from skysift.errors import SkysiftError
from skysift.outputs.features import colour
from skysift.scan import audit
from tests.clips import noisy, packet_spans, read_clip, write_clip
from tests.scan.paint import paint, paint_model

EXACT = {"codec": "ffv1", "pix_fmt": "bgr0"}


@pytest.mark.parametrize("workers", [1, 6])
def test_an_object_once_found_is_kept_when_the_scout_loses_it(tmp_path, monkeypatch, workers):
    monkeypatch.setattr(audit, "run", lambda *_: ([], audit.Audit()))
    boxes = [(900 + 25 * k, 200, 60, 30, 0) for k in range(10)]
    frames = [paint(1600, 400, box, visibility=float(k == 2)) for k, box in enumerate(boxes)]
    model = paint_model()
    model.engine.workers = workers
    path = write_clip(tmp_path / "a.mkv", frames, **EXACT)
    found = list(skysift.detect_video(path, model=model, track=False))
    assert [len(each) for each in found] == [0, 0] + [1] * 8
    assert np.concatenate([each.boxes for each in found]) == pytest.approx(np.array(boxes[2:]), abs=1)
    assert max(each.report.scanned for each in found) < 0.2
    assert len(skysift.detect(frames[3], model=model)) == 0


def test_the_marked_video_has_the_frames_at_their_times_with_their_boxes(tmp_path):
    times = [0, 40, 50, 300, 340, 1500, 1540]
    frames = [paint(321, 201, (100 + 20 * k, 120, 60, 30, 0), channel=1) for k in range(7)]
    for frame in frames:
        frame[170:] = 180, 40, 60
    path = write_clip(tmp_path / "a.mkv", frames, times, **EXACT)
    found = list(skysift.detect_video(path, marked=tmp_path / "b.MP4", model=paint_model()))
    assert [(each.scene.name, each.scene.frame) for each in found] == [("a", k) for k in range(7)]
    marked = read_clip(tmp_path / "b.MP4")
    assert [time for time, _ in marked] == pytest.approx(np.array(times) / 1000)
    for k, (_, rgb) in enumerate(marked):
        assert rgb.shape == (202, 322, 3)
        assert abs(rgb[185, 50].astype(int) - (180, 40, 60)).max() < 6
        assert np.linalg.norm(rgb[103:108, 100 + 20 * k].astype(int) - colour(1), axis=1).min() < 60
    with av.open(str(tmp_path / "b.MP4")) as container:
        assert container.duration / av.time_base == pytest.approx(1.58, abs=0.001)


def test_a_video_that_changes_size_is_scanned_at_each(tmp_path):
    parts = [
        write_clip(
            tmp_path / f"{k}.ts",
            [paint(*size, (60, 40, 40, 20, 0))] * 3,
            mpegts_flags="initial_discontinuity",
        ).read_bytes()
        for k, size in enumerate([(160, 96), (320, 240)])
    ]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    found = list(skysift.detect_video(tmp_path / "a.ts", marked=tmp_path / "b.mp4", model=paint_model()))
    assert [(each.scene.width, len(each)) for each in found] == [(160, 1)] * 3 + [(320, 1)] * 3
    assert [each.scene.time for each in found] == pytest.approx(np.arange(6) / 25)
    assert [rgb.shape for _, rgb in read_clip(tmp_path / "b.mp4")] == [(96, 160, 3)] * 6


def test_a_truncated_video_raises_after_its_frames_and_its_marked_copy(tmp_path):
    path = write_clip(tmp_path / "a.mp4", noisy(30), movflags="faststart")
    path.write_bytes(path.read_bytes()[: packet_spans(path)[19][1]])
    found = []
    with pytest.raises(SkysiftError, match=r"truncated.* after 20 frames"):
        found.extend(skysift.detect_video(path, every=3, marked=tmp_path / "b.mp4", model=paint_model()))
    assert [each.scene.frame for each in found] == list(range(0, 20, 3))
    assert len(read_clip(tmp_path / "b.mp4")) == 7


def test_stopping_early_leaves_no_file_and_no_thread(tmp_path):
    path = write_clip(tmp_path / "a.mp4", noisy(30))
    frames = skysift.detect_video(path, marked=tmp_path / "b.mp4", model=paint_model())
    next(frames)
    frames.close()
    assert list(tmp_path.iterdir()) == [path]
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("skysift-scan")]


def test_bad_arguments_are_refused_before_the_first_frame_is_asked_for(tmp_path):
    path = write_clip(tmp_path / "a.mp4", noisy(1))
    for options, cause in [
        ({"every": 0}, "from 1"),
        ({"marked": path}, "is an input"),
        ({"marked": "b.gif"}, ".mp4"),
    ]:
        with pytest.raises(SkysiftError, match=cause):
            skysift.detect_video(path, model=paint_model(), **options)


def test_frames_are_let_go_without_waiting_for_the_garbage_collector(tmp_path):
    frame = paint(200, 320, (100, 100, 60, 30, 0))
    path = write_clip(
        tmp_path / "a.mp4", [frame] * 60, prepare=lambda _, stream: stream.set_display_rotation(90)
    )
    gc.disable()
    tracemalloc.start()
    try:
        frames = skysift.detect_video(path, marked=tmp_path / "b.mp4", model=paint_model())
        used = [tracemalloc.get_traced_memory()[0] for _ in frames]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert len(used) == 60
    assert max(used[45:]) < max(used[:15]) + 10 * frame.nbytes
