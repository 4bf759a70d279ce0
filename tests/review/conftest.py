import threading
from types import SimpleNamespace

import pytest

from skysift.errors import SkysiftError
from skysift.review import teaching, worker
from skysift.runtime.model import Model
from tests.review.projects import Client, start, write_image
from tests.scan.paint import PaintEngine, paint_model


@pytest.fixture
def image(tmp_path):
    return write_image(tmp_path / "images" / "yard.tif")


@pytest.fixture
def review(image, tmp_path):
    with start(image, tmp_path / "project") as review:
        yield review


@pytest.fixture
def client(review):
    client = Client(review.url)
    client.idle()
    return client


@pytest.fixture
def teacher(monkeypatch):
    """Stands in for fine-tuning, which waits for `go`. Its model finds the green rectangles, under the name
    of the first class that was taught."""
    teacher = SimpleNamespace(calls=[], go=threading.Event(), error=None)

    class Engine(PaintEngine):
        def head(self, maps, min_score):
            *found, labels, owners = super().head(maps, min_score)
            return [part[labels == 1] for part in (*found, 0 * labels, owners)]

    def teach(lessons, output, *, progress, cancel, **options):
        teacher.calls.append({"lessons": lessons, "output": output} | options)
        progress(0.4, "Learning")
        while not teacher.go.wait(0.01):
            if cancel.is_set():
                raise teaching.Cancelled
        if teacher.error:
            raise SkysiftError(teacher.error)
        output.mkdir(parents=True)
        return teaching.Round(1, 0.5, 12, 0.8, "")

    def load(folder, device):
        name = str(next(name for lesson in teacher.calls[-1]["lessons"] for name in lesson.names))
        manifest = paint_model().manifest
        thresholds = manifest.thresholds.model_copy(update={"scout": {}})
        manifest = manifest.model_copy(update={"classes": (name,), "thresholds": thresholds})
        return Model(manifest, Engine(), SimpleNamespace(path=folder))

    monkeypatch.setattr(teaching, "teach", teach)
    monkeypatch.setattr("skysift.review.teaching.process.require_torch", lambda _: None)
    monkeypatch.setattr(worker, "load", load)
    return teacher
