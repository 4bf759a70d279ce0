import numpy as np
import pytest
import torch

from skysift.geometry import to_corners
from skysift.nn.targets import Targets
from skysift.training.config import Schedule
from skysift.training.data.echoing import echoed, turned
from skysift.training.data.views import painted

BOX = np.array([[80.0, 40, 60, 20, 0.4]])


def batch(mark=1):
    mask = painted(BOX, (256, 256), 1, grow=0)
    known = torch.ones(1, 2, 32, 32, dtype=torch.bool)
    known[..., 5, 10] = False  # Under the box's centre.
    targets = Targets(torch.tensor(BOX - (-4, -4, 0, 0, 0)), torch.tensor([mark]), torch.tensor([0]), known)
    return torch.tensor(np.roll(mask, (4, 4), (0, 1)))[None, ..., None].repeat(1, 1, 1, 3), targets


@pytest.mark.parametrize("turns", range(4))
def test_labels_turn_with_the_pixels(turns):
    images, targets = turned(*batch(), turns)
    drawn, shown = painted(targets.boxes.numpy(), (256, 256), 1, grow=0), images[0, ..., 0].numpy()
    assert (drawn & shown).sum() > 0.85 * (drawn | shown).sum()
    assert not targets.known_at(targets.windows, targets.boxes).any()
    front = to_corners(batch()[1].boxes)[0, 1] - 128  # A heading turns too.
    expected = complex(*front) * 1j**turns + 128 + 128j
    assert complex(*to_corners(targets.boxes)[0, 1]) == pytest.approx(expected)


def test_each_batch_is_cut_once_and_a_resumed_run_sees_the_same():
    def shown(steps):
        asked = []
        schedule = Schedule(windows=(256, 512), echo=3)
        stream = echoed(lambda indices: asked.extend(indices) or map(batch, indices), steps, schedule)
        return [(int(t.labels), round(float(t.boxes[0, 4]), 2)) for _, t in stream], asked

    whole, asked = shown(range(240))
    assert len(set(whole)) == 240
    assert len(asked) == len(set(asked)) < 100
    assert [index % 2 for index, _ in whole] == [0, 1] * 120
    assert shown(range(101, 240))[0] == whole[101:]
