"""Growing windows to a few shapes, with the scene's own pixels, for a model that runs them in batches."""

from collections.abc import Sequence

from skysift.scan.windows import CELL, Window, enclosing


def rounded(windows: Sequence[Window], sides: Sequence[int], within: Window) -> list[Window]:
    """Windows that hold all of `windows`, with lengths from `sides` as far as `within` allows.

    One that lies inside a larger one's growth is left to that. Without `sides`, nothing changes.
    """
    if not sides:
        return list(windows)
    kept: list[Window] = []
    for window in sorted(windows, key=lambda window: -window.area):
        if not any(enclosing([window, other]) == other for other in kept):
            kept.append(grown(window, sides, within))
    return kept


def grown(window: Window, sides: Sequence[int], within: Window) -> Window:
    """About its middle, by whole cells. A length beyond the longest of `sides` stays."""

    def span(start: int, end: int, low: int, high: int) -> tuple[int, int]:
        side = next((side for side in sides if side >= end - start), None)
        if side is None:
            return start, end
        start -= (side - (end - start)) // (2 * CELL) * CELL
        start = max(min(start, high + -high % CELL - side), low)
        return start, min(start + side, high)

    x0, x1 = span(window.x0, window.x1, within.x0, within.x1)
    y0, y1 = span(window.y0, window.y1, within.y0, within.y1)
    return Window(x0, y0, x1, y1)
