import json
import shutil
from pathlib import Path

import pytest

from skysift.runtime.bundle import find_model
from tests.label_files import SHIP_ROW, dota_set, picture, put


@pytest.fixture
def one_image(drawn_dataset, tmp_path):
    ignore = shutil.ignore_patterns("drawn-10[1-9]*")
    return shutil.copytree(drawn_dataset, tmp_path / "one", ignore=ignore)


def test_scales_and_classes_change_what_is_scored(cli, one_image):
    counts = []
    for scales in ("1", "0.5,1", "0.1"):
        assert cli("eval", one_image, "--scales", scales, "--classes", "plane", "--json", "s.json")[0] == 0
        (name, count), *others = json.loads(Path("s.json").read_text())["counts"].items()
        assert name == "plane" and not others
        counts.append(count["right"])
    assert min(counts[:2]) > counts[2]
    assert "did you mean 'plane'" in cli("eval", one_image, "--classes", "plain")[2]
    assert "cannot go with" in cli("eval", one_image, "--scales", "2", "--results", ".")[2]


def test_a_model_without_gates_is_scored_ungated_and_has_no_trade_off(cli, one_image):
    model = shutil.copytree(find_model("dota-light"), Path("bare"))
    fields = json.loads((model / "model.json").read_text())
    fields["thresholds"] |= {"oan": None, "scout": {}}
    (model / "model.json").write_text(json.dumps(fields | {"upright": True}))
    status, out, _ = cli("eval", one_image, "--model", model)
    assert status == 0 and out.count("has no scout") == 1 and "Compared upright boxes" in out
    for words in (("--trade-off", "gate.png"), ("--gate", "oan")):
        status, out, error = cli("eval", one_image, "--model", model, *words)
        assert (status, out, error.count("\n")) == (1, "", 1) and "no OAN head" in error


def test_outputs_replace_only_earlier_outputs(cli):
    data = dota_set(Path("data"))
    put(Path("results/Task1_ship.txt"), f"a 0.9 {SHIP_ROW}")
    command = "eval", data, "--results", "results"
    for _ in range(2):
        status, out, _ = cli(*command, "--json", "s.json", "--plot", "p.png")
        assert status == 0 and out.splitlines()[2].split()[-2:] == ["1", "1.0000"]
    for option, mine in (("--json", put(Path("mine.json"), "[]")), ("--plot", picture(Path("mine.png")))):
        before = mine.read_bytes()
        assert "--overwrite" in cli(*command, option, mine)[2] and mine.read_bytes() == before
        assert cli(*command, option, mine, "--overwrite")[0] == 0 and mine.read_bytes() != before
    for option, source in (("--plot", "data/images/a.png"), ("--json", "results/Task1_ship.txt")):
        assert "is an input" in cli(*command, option, source, "--overwrite")[2]
