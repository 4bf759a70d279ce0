"""Draw the performance page's chart from that page's own table of rivals."""

import re
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(
    r"^\| (\w+) \| (YOLO, OpenVINO[^|]+|SAHI|`yolo predict`) \| [\d.]+ s \| ([\d.]+)x \| ([\d.]+)x", re.M
)


def main() -> None:
    rows = ROW.findall((DOCS / "performance.md").read_text(encoding="utf-8"))[::-1]
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "skysift"})
    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.subplots()
    names = [f"{work}: {tool.strip('`')}" for work, tool, *_ in rows]
    for column, height, label, colour in (2, 0.4, "Default", "#1f5f9e"), (3, -0.4, "cpu-float", "#8fb8de"):
        leads = [float(row[column]) for row in rows]
        bars = axes.barh(names, leads, height, align="edge", color=colour, label=label)
        axes.bar_label(bars, fmt="%.1fx", padding=3, fontsize=8)
    axes.legend(frameon=False, loc="center right")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="The peer's time over skysift's, on two CPU cores", xmargin=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "pictures" / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
