"""Draw the performance page's chart from that page's own table of rivals."""

import re
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
ROW = re.compile(r"^\| (\w+) \| (YOLO[^|]+|SAHI|`yolo predict`) \| [\d.]+ s \| ([\d.]+)x", re.MULTILINE)


def main() -> None:
    rows = ROW.findall((DOCS / "performance.md").read_text(encoding="utf-8"))[::-1]
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "skysift"})
    figure = Figure((7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    names = [f"{work}: {tool.strip('`')}" for work, tool, _ in rows]
    colours = ["#8fb8de" if "OpenVINO" in name else "#1f5f9e" for name in names]
    axes.bar_label(
        axes.barh(names, [float(lead) for *_, lead in rows], color=colours), fmt="%.1fx", padding=3
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xlabel="The peer's time over skysift's, on two CPU cores", xmargin=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
