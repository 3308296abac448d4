"""chart.py RESULTS.json CHART.png: draws the sections `latency` and `sustained` of `benchmarks/run --json`."""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure  # type: ignore[import]

from report import cell_text
from spawned import HarnessFloor

PANELS = (
    ("latency", "p50 ms", "print(1): p50 in ms, on a log scale", True),
    ("sustained", "Runs/s", "print(1): sustained runs/s", False),
)


def draw(axes: Any, rows: list[dict[str, Any]], column: str, title: str, is_log: bool) -> None:
    values = {row["Contender"].replace("`", ""): row[column] for row in rows if row["Contender"] != HarnessFloor.name}
    colors = ["#2563eb" if name == "sandfleet" else "#a3aab5" for name in values]
    bars = axes.barh(list(values), list(values.values()), color=colors, log=is_log)
    axes.bar_label(bars, [cell_text(value) for value in values.values()], padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.15)
    axes.set_title(title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)


def main(results: str, chart: str) -> None:
    sections = json.loads(Path(results).read_text())["sections"]
    figure = Figure(figsize=(10, 2.6), layout="constrained")
    for axes, (section, column, title, is_log) in zip(figure.subplots(1, len(PANELS)), PANELS):
        draw(axes, sections[section]["tables"][0]["rows"], column, title, is_log)
    figure.savefig(chart, dpi=100, metadata={"Software": None})


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
