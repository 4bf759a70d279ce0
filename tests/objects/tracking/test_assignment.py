import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from skysift.objects.tracking.assignment import assign


@pytest.mark.parametrize("seed", range(10))
def test_the_total_cost_is_that_of_scipy(seed):
    rng = np.random.default_rng(seed)
    costs = rng.normal(size=rng.integers(1, 12, 2))
    costs[rng.random(costs.shape) < 0.6] = 0
    rows, columns = assign(*np.nonzero(costs), costs[costs != 0])
    assert len(set(rows)) == len(set(columns)) == len(rows)
    worth = costs.clip(max=0)
    assert costs[rows, columns].sum() == pytest.approx(worth[linear_sum_assignment(worth)].sum())
