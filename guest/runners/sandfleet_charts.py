"""Describes what a matplotlib figure plots, in the format of E2B's `chart` results. docs/contexts.md has the fields.

This module is loaded with a context's first figure, so other cells never pay for it.
"""
from __future__ import annotations

import datetime
import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, Dict

from sandfleet_display import is_a

Chart = Dict[str, Any]

MOST_POINTS = 100_000  # In one figure. A bar or a slice counts as one.
UNIT = re.compile(r"\s\(([^()]*)\)|\[([^\[\]]*)\]")


def chart_json(figure: Any) -> str | None:
    """Gives None for a figure that shows no data."""
    plots = [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if not any(axes.has_data() for axes in plots):
        return None
    is_too_large = sum(map(count_points, plots)) > MOST_POINTS
    charts = [unknown_chart(axes) if is_too_large else chart_of(axes) for axes in plots]
    heading = getattr(figure, "_suptitle", None)  # Figure.get_suptitle is new in matplotlib 3.8.
    title = heading.get_text() if heading else None
    whole = charts[0] if len(charts) == 1 else {"type": "superchart", "title": title, "elements": charts}
    return json.dumps(whole, allow_nan=False, separators=(",", ":"))


def count_points(axes: Any) -> int:
    in_lines = sum(len(line.get_xydata()) for line in axes.lines)
    return in_lines + sum(len(each.get_offsets()) for each in axes.collections) + len(axes.patches)


def unknown_chart(axes: Any) -> Chart:
    title = axes.get_title() or axes.get_title("left") or axes.get_title("right")
    return {"type": "unknown", "title": title or None, "elements": []}


def chart_of(axes: Any) -> Chart:
    chart = unknown_chart(axes)
    with suppress(Exception):  # A plot may be built in ways that are not foreseen here, and is then unknown.
        chart.update(read_plot(axes))
    return chart


def read_plot(axes: Any) -> Chart:
    """Gives no fields for a plot of another kind, or of several kinds at once."""
    if axes.images or axes.name == "3d":
        return {}
    # The lines of axhline and axvline are not placed by data alone, and the caps of error bars only mark their ends.
    caps = {cap for each in axes.containers if is_a(each, "matplotlib.container", "ErrorbarContainer")
            for cap in each.lines[1]}
    lines = [line for line in axes.lines if line.get_transform() == axes.transData and line not in caps]
    dots = [each for each in axes.collections if is_a(each, "matplotlib.collections", "PathCollection")]
    bars = [each for each in axes.containers if is_a(each, "matplotlib.container", "BarContainer")]
    wedges = [each for each in axes.patches if is_a(each, "matplotlib.patches", "Wedge")]
    if not (dots or bars or wedges) and (boxes := box_chart(axes, lines)):
        return boxes
    if sum(map(bool, (lines, dots, bars, wedges))) != 1:
        return {}
    if bars:
        return bar_chart(axes, bars)
    if wedges:
        return {"type": "pie", "elements": [
            {"label": own_label(wedge, ""), "angle": number(abs(wedge.theta2 - wedge.theta1)),
             "radius": number(wedge.r)} for wedge in wedges]}
    if dots:
        return point_chart(axes, "scatter", [(own_label(each, f"Group {index}"), each.get_offsets())
                                             for index, each in enumerate(dots)])
    return point_chart(axes, "line", [(own_label(line, f"Line {index}"), line.get_xydata())
                                      for index, line in enumerate(lines)])


def own_label(artist: Any, otherwise: str) -> str:
    """The labels that matplotlib makes up begin with an underscore."""
    label = str(artist.get_label() or "")
    return label if label and not label.startswith("_") else otherwise


def number(value: Any) -> float | None:
    return float(value) if math.isfinite(value) else None


def axis_titles(x_axis: Any, y_axis: Any) -> Chart:
    fields: Chart = {}
    for name, axis in (("x", x_axis), ("y", y_axis)):
        label = axis.get_label_text()
        unit = UNIT.search(label)
        fields[f"{name}_label"] = label or None
        fields[f"{name}_unit"] = (unit[1] or unit[2]) if unit else None
    return fields


def tick_labels(axis: Any) -> list[str]:
    """Asks the formatter, because an axis that is shared between subplots hides its labels."""
    return [str(label) for label in axis.get_major_formatter().format_ticks(axis.get_majorticklocs())]


def read_scale(axis: Any) -> tuple[str, Callable[[float], object]]:
    """The scale's name, and what turns a position on the axis back into the value that was plotted."""
    converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
    kind = type(converter).__name__
    if kind == "StrCategoryConverter":
        names = {position: name for name, position in axis.units._mapping.items()}
        return "categorical", lambda position: names.get(position, position)
    if kind == "PeriodConverter":  # pandas plots a regular time series by the numbers of its periods.
        period = import_module("pandas").Period
        frequency = getattr(axis, "freq", None) or axis.axes.freq
        return "datetime", lambda position: period(ordinal=int(position), freq=frequency).start_time.isoformat()
    if "Date" in kind:
        dates = import_module("matplotlib.dates")
        zone = axis.units if isinstance(axis.units, datetime.tzinfo) else None
        return "datetime", lambda position: dates.num2date(position, zone or datetime.timezone.utc).replace(
            tzinfo=zone).isoformat()
    return axis.get_scale(), float


def point_chart(axes: Any, kind: str, series: list[tuple[str, Any]]) -> Chart:
    chart: Chart = {"type": kind, **axis_titles(axes.xaxis, axes.yaxis)}
    values = []
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        chart[f"{name}_scale"], value_at = read_scale(axis)
        ticks: list[Any] = [float(tick) for tick in axis.get_majorticklocs()]
        chart[f"{name}_ticks"] = ticks if chart[f"{name}_scale"] == "categorical" else list(map(value_at, ticks))
        chart[f"{name}_tick_labels"] = tick_labels(axis)
        values.append(value_at)
    # A point that is masked or not finite is not drawn either.
    chart["elements"] = [
        {"label": label, "points": [[values[0](x), values[1](y)] for x, y in points.tolist()
                                    if x is not None and y is not None and math.isfinite(x) and math.isfinite(y)]}
        for label, points in series]
    return chart


def position_namer(axis: Any) -> Callable[[float], str]:
    """Returns what gives the label of a bar or a box from its position."""
    scale, value_at = read_scale(axis)
    is_named = scale == "categorical" or is_a(axis.get_major_locator(), "matplotlib.ticker", "FixedLocator")
    ticks = list(zip(map(float, axis.get_majorticklocs()), tick_labels(axis))) if is_named else []

    def name_of(position: float) -> str:
        if ticks:  # The bars of a group stand beside their tick.
            tick, label = min(ticks, key=lambda each: abs(each[0] - position))
            if abs(tick - position) <= 0.5:
                return label
        return str(value_at(position)) if scale == "datetime" else f"{position:.12g}"

    return name_of


def upright_axes(axes: Any, is_upright: bool) -> tuple[Any, Any]:
    """The axis of the labels and that of the values. The format calls them x and y however the plot is turned."""
    return (axes.xaxis, axes.yaxis) if is_upright else (axes.yaxis, axes.xaxis)


def bar_chart(axes: Any, groups: list[Any]) -> Chart:
    is_upright = groups[0].orientation != "horizontal"
    labels_axis, values_axis = upright_axes(axes, is_upright)
    name_of = position_namer(labels_axis)
    elements = []
    for index, group in enumerate(groups):
        name = own_label(group, f"Group {index}")
        if len(group):
            name = own_label(group[0], name) if name == f"Group {index}" else name  # As in a histogram.
        for bar in group:
            middle = bar.get_x() + bar.get_width() / 2 if is_upright else bar.get_y() + bar.get_height() / 2
            if (value := number(bar.get_height() if is_upright else bar.get_width())) is not None:
                elements.append({"label": name_of(round(middle, 10)), "group": name, "value": value})
    return {"type": "bar", **axis_titles(labels_axis, values_axis), "elements": elements}


def box_chart(axes: Any, lines: list[Any]) -> Chart:
    """matplotlib keeps no record of a box plot, only its strokes. Gives no fields unless they make up boxes."""
    outlines = [patch.get_path().vertices for patch in axes.patches if is_a(patch, "matplotlib.patches", "PathPatch")]
    outlines += [points for line in lines if len(points := line.get_xydata()) in (5, 11)  # 11 with a notch.
                 and line.get_linestyle() != "None" and (points[0] == points[-1]).all()]
    for is_upright in (True, False) if outlines else ():
        order = [0, 1] if is_upright else [1, 0]
        strokes = [line.get_xydata()[:, order].tolist() for line in lines
                   if len(line.get_xydata()) == 2 and line.get_linestyle() != "None"]
        marks = [line.get_xydata()[:, order].tolist() for line in lines if line.get_linestyle() == "None"]
        labels_axis, values_axis = upright_axes(axes, is_upright)
        name_of = position_namer(labels_axis)
        # The last vertex only closes an outline.
        boxes = [read_box(outline[:-1, order], strokes, marks, name_of) for outline in outlines]
        if all(boxes):
            return {"type": "box_and_whisker", **axis_titles(labels_axis, values_axis), "elements": boxes}
    return {}


def read_box(outline: Any, strokes: list[Any], marks: list[Any], name_of: Callable[[float], str]) -> Chart:
    """Each point is a position and a value. Gives no fields if the outline lacks two whiskers or a median."""
    left, right = outline[:, 0].min(), outline[:, 0].max()
    middle = (left + right) / 2
    low, high = outline[0, 1], outline[len(outline) // 2, 1]  # A notch may reach past these two.

    def is_middle(position: float) -> bool:
        return bool(abs(position - middle) <= (right - left) * 1e-6)

    whiskers = [(start[1], end[1]) for start, end in strokes if is_middle(start[0]) and is_middle(end[0])]
    if [start for start, _ in whiskers] != [low, high]:
        return {}
    # The median is as wide as its box, or as the waist of its notch. Caps may be so too, but they are drawn first.
    edges = set(outline[:, 0].tolist())
    medians = [start[1] for start, end in strokes
               if start[1] == end[1] and start[0] != end[0] and is_middle((start[0] + end[0]) / 2)
               and start[0] in edges and low <= start[1] <= high]
    if not medians:
        return {}
    least, most = whiskers[0][1], whiskers[1][1]
    median = next((each for each in medians if each not in (least, most)), medians[-1])
    # The outliers are a box's last marks. The mark of its mean comes before them.
    own_marks = [points for points in marks if points and is_middle(points[0][0])]
    outliers = [value for _, value in own_marks[-1] if not least <= value <= most] if own_marks else []
    return {"label": name_of(round(float(middle), 10)), "min": least, "first_quartile": float(low), "median": median,
            "third_quartile": float(high), "max": most, "outliers": outliers}
