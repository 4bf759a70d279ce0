import json

import pytest

from skysift.runtime.bundle import read_manifest, write_manifest
from skysift.runtime.model import Model
from skysift.runtime.origin import Origin
from tests.scan.paint import PaintEngine, paint_model


@pytest.fixture
def fingerprint(tmp_path):
    """Of a model folder with these changes to its weights, thresholds and other fields."""

    def of(weights=b"weights", limits=(), **fields):
        write_manifest(paint_model().manifest, tmp_path)
        manifest = json.loads((tmp_path / "model.json").read_text()) | fields
        manifest["thresholds"].update(limits)
        (tmp_path / "model.json").write_text(json.dumps(manifest))
        (tmp_path / "trunk.onnx").write_bytes(weights)
        return Model(read_manifest(tmp_path), PaintEngine(), Origin.of(tmp_path)).fingerprint

    return of


def test_descriptions_and_optional_fields_leave_it_alone(fingerprint):
    changed = fingerprint(terms="Reworded.", scores={"map": 1}, training={"a": 1}, limits={"false_alarms": 1})
    assert changed == fingerprint()


def test_what_decides_a_window_or_a_cell_changes_it(fingerprint):
    changes = [{}, {"weights": b"other"}, {"nms": 0.4}, {"limits": {"scout": {"red": 0.2, "green": 0.1}}}]
    assert len({fingerprint(**change) for change in changes}) == len(changes)
