"""Makes results of the figures that matplotlib, plotly and Pillow would show in a window or a browser."""
from __future__ import annotations

import functools
import io
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from typing import Any

from sandfleet_display import FORMATS, Bundle, is_a

PYPLOT = "matplotlib.pyplot"


@functools.cache
def charts_module() -> Any:
    """Loads sandfleet_charts, whose folder is no longer on sys.path once cells run."""
    spec: Any = PathFinder.find_spec("sandfleet_charts", [os.path.dirname(__file__)])
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def add_picture(bundle: Bundle, value: Any) -> None:
    """Adds a matplotlib figure's picture and chart. It also closes the figure, or the cell's end would show it too."""
    if not is_a(value, "matplotlib.figure", "Figure"):
        return
    if FORMATS["png"] not in bundle:
        image = io.BytesIO()
        value.savefig(image, format="png", bbox_inches="tight")
        bundle[FORMATS["png"]] = image.getvalue()
    with suppress(Exception):  # A figure that cannot be read still has its picture.
        if chart := charts_module().chart_json(value):
            bundle[FORMATS["chart"]] = chart
    if pyplot := sys.modules.get(PYPLOT):
        pyplot.close(value)


def show_open_figures(display: Callable[..., object]) -> None:
    if pyplot := sys.modules.get(PYPLOT):
        display(*map(pyplot.figure, pyplot.get_fignums()))


def discard_open_figures() -> None:
    """Closes all figures, so that no later cell shows them as its own."""
    with suppress(Exception):
        sys.modules[PYPLOT].close("all")


def adapt_pyplot(pyplot: Any, display: Callable[..., object]) -> None:
    pyplot.show = lambda *_, **__: show_open_figures(display)


def adapt_pillow(image_show: Any, display: Callable[..., object]) -> None:
    def show(image: object, *_: object, **__: object) -> bool:
        display(image)
        return True

    image_show.show = show


def adapt_plotly(plotly_io: Any, display: Callable[..., object]) -> None:
    """Plotly's way for notebooks needs nbformat, and first sends megabytes of script as a result of its own."""
    show_with_renderer = plotly_io.show

    def show(figure: object, renderer: str | None = None, validate: bool = True, **options: Any) -> None:
        if renderer:
            show_with_renderer(figure, renderer, validate, **options)
            return
        html = plotly_io.to_html(figure, options.get("config"), include_plotlyjs="cdn", full_html=False,
                                 validate=validate)
        display({FORMATS["text"]: repr(figure), FORMATS["html"]: html,
                 FORMATS["json"]: json.loads(plotly_io.to_json(figure, validate))}, raw=True)

    plotly_io.show = show
    plotly_io.renderers.default = "plotly_mimetype"  # Without a default, a cell that ends in a figure only prints it.


ADAPTERS = {PYPLOT: adapt_pyplot, "PIL.ImageShow": adapt_pillow, "plotly.io": adapt_plotly}


class AdaptingFinder:
    """The import hook through which each of those libraries is adapted as soon as it has been loaded."""

    def __init__(self, display: Callable[..., object]) -> None:
        self._display = display

    def find_spec(self, name: str, path: Any, target: object = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in ADAPTERS else None
        if spec and spec.loader:
            load = spec.loader.exec_module

            def load_and_adapt(module: object) -> None:
                load(module)
                ADAPTERS[name](module, self._display)

            spec.loader.exec_module = load_and_adapt
        return spec


def show_with(display: Callable[..., object]) -> None:
    """Has the libraries call `display`, which is IPython's function or one like it."""
    for name, adapt in ADAPTERS.items():
        if name in sys.modules:
            adapt(sys.modules[name], display)
    sys.meta_path.insert(0, AdaptingFinder(display))
