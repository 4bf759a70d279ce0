import cv2
import pytest
from matplotlib.figure import Figure

from skysift.errors import SkysiftError
from skysift.evaluation.gating import TradeOff
from skysift.evaluation.scoring import score
from skysift.report.charts import ENDINGS, is_plot, plot_curves, plot_precision_recall, plot_trade_off
from tests.boxes import dataset, detections, labelled, squares

pytestmark = pytest.mark.filterwarnings("error")


def test_precision_recall_names_each_class_as_plain_text(tmp_path):
    image = labelled(squares(50, 150), [0, 1])
    image.names[1] = "$^港$"
    plot_precision_recall(score(dataset(image), [detections(squares(50))], "coco"), tmp_path / "pr.svg")
    text = (tmp_path / "pr.svg").read_text("utf-8")
    assert all(words in text for words in ("mAP 0.500", "1.000  car", "0.000  $^港$"))


def test_trade_off(tmp_path):
    rows = [TradeOff(0, 0, None, 1, 0.7, 10), TradeOff(0.2, 0.4, 0.9, 0.98, 0.69, 15)]
    plot_trade_off(rows, tmp_path / "gate.PNG")
    assert cv2.imread(str(tmp_path / "gate.PNG")).std() > 10
    with pytest.raises(SkysiftError, match=r"\.svg"):
        plot_trade_off(rows, tmp_path / "gate.txt")


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_plot_is_known_for_ours(tmp_path, ending):
    plot_curves({}, {0: 1.0, 1: 0.5}, {}, tmp_path / f"ours{ending}")
    Figure((1, 1)).savefig(tmp_path / f"theirs{ending}")
    assert is_plot(tmp_path / f"ours{ending}") and not is_plot(tmp_path / f"theirs{ending}")
