"""The `chart` format of a matplotlib figure. Loading matplotlib is slow, so each test draws several figures."""

import pytest

from harness import source


@pytest.fixture
def chart(sandbox):
    def draw(code):
        reply = sandbox.cell(source(code) + "\nplt.show()")
        assert reply["status"] == "ok", reply
        (result,) = reply["results"]
        assert result["formats"]["png"].startswith("iVBORw")
        return result["formats"].get("chart")

    sandbox.value("import datetime, numpy, matplotlib.pyplot as plt; 1")
    return draw


def fields(chart, *names):
    return tuple(chart[name] for name in names)


def test_lines_and_dots(chart):
    lines = chart("""
        plt.plot([1, 2, 3], [10, float("nan"), 1000], label="é")
        plt.plot([1, 2], [5, 5])
        plt.axhline(7)
        plt.gca().set(title="Growth", xlabel="Time (s)", ylabel="Mass [kg]", yscale="log", xticks=[1, 3])
    """)
    assert lines["elements"] == [{"label": "é", "points": [[1, 10], [3, 1000]]},
                                 {"label": "Line 1", "points": [[1, 5], [2, 5]]}]
    assert fields(lines, "type", "title", "x_label", "x_unit", "y_unit") == ("line", "Growth", "Time (s)", "s", "kg")
    assert fields(lines, "x_ticks", "x_tick_labels", "x_scale", "y_scale") == ([1, 3], ["1", "3"], "linear", "log")

    dated = chart("plt.plot([datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 3, 12)], ['low', 'high'])")
    assert fields(dated, "x_scale", "y_scale", "y_tick_labels") == ("datetime", "categorical", ["low", "high"])
    assert dated["elements"][0]["points"] == [["2024-01-01T00:00:00", "low"], ["2024-01-03T12:00:00", "high"]]
    series = chart("import pandas\npandas.Series([4, 5, 6], pandas.date_range('2024-01-01', periods=3)).plot()")
    assert series["elements"][0]["points"][2] == ["2024-01-03T00:00:00", 6]

    dots = chart("plt.scatter([1, 2, numpy.nan], [3, 4, 5], c=[0, 1, 2], label='a')\nplt.colorbar()")
    assert fields(dots, "type", "title", "elements") == ("scatter", None, [{"label": "a", "points": [[1, 3], [2, 4]]}])
    assert chart("plt.plot([0, 1, 1, 0, 0], [0, 0, 1, 1, 0])")["type"] == "line"  # A square is not yet a box plot.


def test_bars_and_slices(chart):
    def bars(code):
        return [fields(each, "label", "group", "value") for each in chart(code)["elements"]]

    assert bars("plt.bar(['a', 'b'], [3, 3], yerr=1, capsize=2)") == [("a", "Group 0", 3), ("b", "Group 0", 3)]
    assert bars("plt.bar([2020, 2024], [1, -2], label='net')") == [("2020", "net", 1), ("2024", "net", -2)]
    assert bars("""
        plt.bar([-0.2, 0.8], [1, 2], 0.4, label="old")
        plt.bar([0.2, 1.2], [3, 4], 0.4, label="new")
        plt.xticks([0, 1], ["a", "b"])
    """) == [("a", "old", 1), ("b", "old", 2), ("a", "new", 3), ("b", "new", 4)]
    assert bars("plt.hist([0, 0, 4], bins=2, label='n')") == [("1", "n", 2), ("3", "n", 1)]
    lying = chart("plt.barh(['a'], [5])\nplt.xlabel('Cost ($)')")
    assert fields(lying, "type", "x_label", "y_unit") == ("bar", None, "$")
    assert lying["elements"] == [{"label": "a", "group": "Group 0", "value": 5}]
    assert chart("plt.pie([1, 3], labels=['a', 'b'], autopct='%d', shadow=True)") == {
        "type": "pie", "title": None,
        "elements": [{"label": "a", "angle": 90, "radius": 1}, {"label": "b", "angle": 270, "radius": 1}]}


def test_boxes(chart):
    names = ("label", "min", "first_quartile", "median", "third_quartile", "max", "outliers")
    for options in ("", "patch_artist=True", "notch=True", "notch=True, patch_artist=True", "showmeans=True",
                    "vert=False"):
        boxes = chart(f"plt.boxplot([[-50, 1, 2, 3, 4, 5, 6, 7, 900], [2, 2]], labels=['a', 'b'], {options})")
        assert boxes["type"] == "box_and_whisker", options
        assert [fields(each, *names) for each in boxes["elements"]] == [
            ("a", 1, 2, 4, 6, 7, [-50, 900]), ("b", 2, 2, 2, 2, 2, [])], options


def test_figures_that_are_not_one_plain_plot(chart):
    both = chart("""
        figure, (left, right) = plt.subplots(1, 2)
        figure.suptitle("Both")
        left.plot([1, 2])
        right.imshow([[1]])
    """)
    assert fields(both, "type", "title") == ("superchart", "Both")
    assert [each["type"] for each in both["elements"]] == ["line", "unknown"]
    assert chart("plt.bar([1], [2])\nplt.plot([1, 2])")["type"] == "unknown"
    assert chart("plt.subplots()") is None
    assert chart("plt.plot([1, 2])\nplt.gca().has_data = None") is None
    assert len(chart("plt.plot(numpy.arange(100_000))")["elements"][0]["points"]) == 100_000
    huge = chart("plt.plot(numpy.arange(100_001))\nplt.title('Huge')")
    assert huge == {"type": "unknown", "title": "Huge", "elements": []}


def test_cell_without_a_plot_loads_nothing_for_charts(sandbox):
    loads = "import sys; sys.modules['sandfleet_figures'].charts_module.cache_info().currsize"
    assert [sandbox.value(loads), sandbox.value(loads)] == ["0", "0"]
