"""Finding which upright hulls overlap, in time and memory that follow the number of pairs."""

from skysift.geometry.arrays import Array, arange, cast, expand_ranges, namespace


class Sweep:
    """A search for overlaps between (N, 4) and (M, 4) hulls, whose cost is known before it is paid.

    The plane is cut into horizontal strips about two hulls high, and the strips of every group are laid
    end to end on one line. Overlap is then a question about intervals, which sorting answers.
    """

    def __init__(
        self, a: Array, b: Array, groups_a: Array | None = None, groups_b: Array | None = None
    ) -> None:
        self._xp = xp = namespace(a)
        self._a, self._b = cast(a, "float64"), cast(b, "float64")
        self.candidates = 0
        """How many pairs `pairs` will have to look at."""
        if not len(a) or not len(b):
            return
        both = xp.concatenate([self._a, self._b])
        self._left, self._top = both[:, 0].min(), both[:, 1].min()
        self._length = both[:, 2].max() - self._left + 1
        self._height = 2 * (both[:, 3] - both[:, 1]).mean() + 1e-3
        self._strips = (both[:, 3].max() - self._top) // self._height + 1
        self._rows_a, self._strip_a, start_a, end_a = self._intervals(self._a, groups_a)
        self._rows_b, _, start_b, end_b = self._intervals(self._b, groups_b)
        # Two intervals overlap when one starts inside the other; a shared start is counted once.
        low = xp.searchsorted(start_b, start_a)
        self._b_in_a = low, xp.searchsorted(start_b, end_a, side="right") - low
        low = xp.searchsorted(start_a, start_b, side="right")
        self._a_in_b = low, xp.searchsorted(start_a, end_b, side="right") - low
        self.candidates = int(self._b_in_a[1].sum() + self._a_in_b[1].sum())

    def pairs(self) -> tuple[Array, Array]:
        """Indices (i, j) of the hulls a[i] and b[j] that overlap or touch, each pair once."""
        if not self.candidates:
            return arange(0, self._a), arange(0, self._a)
        xp = self._xp
        (a1, b1), (b2, a2) = expand_ranges(*self._b_in_a), expand_ranges(*self._a_in_b)
        entry = xp.concatenate([a1, a2])
        i, j = self._rows_a[entry], self._rows_b[xp.concatenate([b1, b2])]
        top = xp.maximum(self._a[:, 1][i], self._b[:, 1][j])
        bottom = xp.minimum(self._a[:, 3][i], self._b[:, 3][j])
        # A pair may meet in several strips: it belongs to the one in which its overlap begins.
        keep = (top <= bottom) & (self._strip(top) == self._strip_a[entry])
        return i[keep], j[keep]

    def _strip(self, y: Array) -> Array:
        return cast((y - self._top) / self._height, "int64")

    def _intervals(self, hulls: Array, groups: Array | None) -> tuple[Array, Array, Array, Array]:
        """One entry per hull and strip that it spans, sorted along the line: row, strip, start and end."""
        first = self._strip(hulls[:, 1])
        rows, strip = expand_ranges(first, self._strip(hulls[:, 3]) - first + 1)
        line = cast(strip, "float64")
        if groups is not None:
            line = line + cast(groups[rows], "float64") * (self._strips + 1)
        origin = line * self._length - self._left
        start, end = origin + hulls[:, 0][rows], origin + hulls[:, 2][rows]
        order = self._xp.argsort(start)
        return rows[order], strip[order], start[order], end[order]


def overlapping_pairs(
    a: Array, b: Array, groups_a: Array | None = None, groups_b: Array | None = None
) -> tuple[Array, Array]:
    """Indices (i, j) of the (N, 4) and (M, 4) hulls that overlap or touch and share their integer group."""
    return Sweep(a, b, groups_a, groups_b).pairs()
