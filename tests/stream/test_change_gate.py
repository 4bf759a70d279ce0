import numpy as np
import pytest

import skysift
from skysift.scan import audit, journal
from skysift.scan.tasks import Job
from tests.flying import film, ground
from tests.scan.paint import paint_model

SIZE = 1280, 320
VIEWS = [(650 + 10 * k, 200, 0) for k in range(16)]


def vehicles(k):
    """One is parked, one comes into view, and one appears on ground that was scanned."""
    return [(500, 120, 32, 14, 0), (1330, 200, 32, 14, 0), *[(800, 300, 20, 10, 0)] * (k >= 4)]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    land = ground(1500, 400) + np.uint8([0, 0, 60])  # The scout lets all of it through.
    return film(tmp_path_factory.mktemp("clip") / "a.mkv", VIEWS, vehicles, SIZE, land=land)


def rows(frames):
    return [
        (found.boxes.tolist(), {name: own.tolist() for name, own in found.columns.items()})
        for found in frames
    ]


def test_only_ground_that_is_new_changed_or_occupied_is_scanned_between_refreshes(clip, monkeypatch):
    monkeypatch.setattr(audit, "run", lambda *_: ([], audit.Audit()))
    frames = list(skysift.detect_video(clip, model=paint_model()))
    shares = [found.report.scanned for found in frames]
    assert [k for k, share in enumerate(shares) if share] == [*range(0, 16, 2), 15]
    assert [k for k, share in enumerate(shares) if share > 0.6] == [0, 10]
    assert [len(found) for found in frames[6:]] == [3] * 10 and len(frames[2]) == 1
    assert not frames[4][frames[4].boxes[:, 1] > 200].columns["followed"][0]


def test_a_run_that_is_killed_resumes_to_the_same_result_on_any_number_of_workers(
    clip, tmp_path, monkeypatch
):
    def run(workers, **options):
        model = paint_model()
        model.engine.workers, model.fingerprint = workers, "paint"
        scan = skysift.detect_video(clip, model=model, **options)
        return rows(scan), scan.summary()

    def perform(job, task):
        scanned.append(job.view.raster.scene.frame)
        if scanned[-1] >= stop:
            raise KeyboardInterrupt
        return real(job, task)

    real, scanned, stop, path = Job.perform, [], 8, tmp_path / "a.journal"
    whole, _ = run(1)
    monkeypatch.setattr(journal, "GRACE", 0)
    monkeypatch.setattr(Job, "perform", perform)
    with pytest.raises(KeyboardInterrupt):
        run(1, journal=path, output=tmp_path / "a.csv")
    assert list(tmp_path.iterdir()) == [path]
    scanned, stop = [], np.inf
    resumed, summary = run(4, journal=path)
    assert resumed == whole and summary["resumed"] > 0 and min(scanned) == 8
