import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skysift.rows import encoded, joined

NAMES = st.sampled_from(["", "a", "%s 100%", "véhicule", "船"])


@given(st.lists(st.tuples(NAMES, st.integers(-(10**14), 10**14)), min_size=1), st.integers(0, 9))
def test_rows_are_those_of_python_s_own_formatting(rows, decimals):
    names, counts = zip(*rows, strict=True)
    values = np.array(counts) / 10**decimals
    template = f"é%s,%d <%.{decimals}f>%.9g\n"
    wanted = "".join(template % row for row in zip(names, counts, values, values, strict=True))
    assert joined(template, [encoded(names), np.array(counts), values, values]).decode() == wanted


def test_rounding_carries_and_numbers_out_of_range_survive():
    assert joined("%.2f ", [np.array([9.999, -0.996, 0.004, 99.994])]) == b"10.00 -1.00 0.00 99.99 "
    assert joined("%.2f ", [np.array([np.nan, 1e20])]) == b"nan 100000000000000000000.00 "
