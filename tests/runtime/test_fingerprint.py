from types import SimpleNamespace

from skysift.runtime.model import Model
from tests.scan.paint import paint_model


def test_a_model_keeps_the_fingerprint_that_journals_of_0_2_0_hold():
    model, origin = paint_model(), SimpleNamespace(digest=lambda: "files")
    stored = "582760613be554f88944e29249e8565343ad51e8e5485baab3a7031468d95ee4"
    assert Model(model.manifest, model.engine, origin).fingerprint == stored
