"""Pairing two sets at the least cost."""

import lap
import numpy as np

_MOST = 1500
"""The solver takes a full matrix, so a larger tangle than this is settled cheapest pair first."""


def assign(rows: np.ndarray, columns: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the distinct candidate pairs, those with the least total cost that use no row or column twice.

    Leaving a row or a column out costs nothing, so only a pair whose cost is negative is ever chosen.
    """
    worth = costs < 0
    rows, columns, costs = rows[worth], columns[worth], costs[worth]
    chosen = (np.bincount(rows)[rows] == 1) & (np.bincount(columns)[columns] == 1)
    if len(rest := np.flatnonzero(~chosen)):
        i, j = (np.unique(each[rest], return_inverse=True)[1] for each in (rows, columns))
        if (side := max(i.max(), j.max()) + 1) <= _MOST:
            matrix = np.zeros((side, side))
            matrix[i, j] = costs[rest]
            chosen[rest] = lap.lapjv(matrix)[1][i] == j
        else:
            free = np.ones((2, side), bool)
            for k in np.argsort(costs[rest], kind="stable").tolist():
                if free[0, i[k]] and free[1, j[k]]:
                    chosen[rest[k]], free[0, i[k]], free[1, j[k]] = True, False, False
    return rows[chosen], columns[chosen]
