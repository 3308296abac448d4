"""What a Python context shows of a value: its text, and the richer forms that Jupyter's conventions give."""
from __future__ import annotations

import binascii
import io
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, islice
from typing import Any

FORMATS = {"html": "text/html", "markdown": "text/markdown", "svg": "image/svg+xml", "png": "image/png",
           "jpeg": "image/jpeg", "pdf": "application/pdf", "latex": "text/latex", "json": "application/json",
           "javascript": "application/javascript"}
MOST_RESULT_BYTES = 15 << 20  # The daemon takes lines of 16 MiB.
MOST_TEXT = 1_000_000
MOST_VALUES = 10_000
MOST_DEPTH = 20
PYPLOT = "matplotlib.pyplot"


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def offered_by(value: Any) -> dict[str, Any]:
    """A method that is missing or fails leaves the other forms."""
    forms: dict[str, Any] = {}
    with suppress(Exception):
        bundle = value._repr_mimebundle_(include=None, exclude=None)
        bundle = bundle[0] if isinstance(bundle, tuple) else bundle
        forms = {name: bundle[kind] for name, kind in FORMATS.items() if kind in bundle}
    for name in FORMATS.keys() - forms.keys():
        with suppress(Exception):
            form = getattr(value, f"_repr_{name}_")()
            forms[name] = form[0] if isinstance(form, tuple) else form
    return forms


def is_shallow(form: object) -> bool:
    """The daemon refuses JSON that is nested too deeply, or has too many values or too large a number."""
    level = [form]
    for _ in range(MOST_DEPTH):
        containers = (each.values() if isinstance(each, dict) else each
                      for each in level if isinstance(each, (dict, list, tuple)))
        level = list(islice(chain.from_iterable(containers), MOST_VALUES + 1))
        if not level or len(level) > MOST_VALUES or any(isinstance(each, int) and abs(each) > 1e308 for each in level):
            break
    return not level


def forms_of(value: Any) -> dict[str, object]:
    forms: dict[str, object] = {"text": repr(value)[:MOST_TEXT], **offered_by(value)}
    if is_a(value, "matplotlib.figure", "Figure"):
        image = io.BytesIO()
        value.savefig(image, format="png", bbox_inches="tight")
        forms["png"] = image.getvalue()
    elif is_a(value, "pandas", "DataFrame") and value.size <= MOST_VALUES:
        with suppress(Exception):
            forms["data"] = {str(name): json.loads(column.to_json(orient="values", date_format="iso"))
                             for name, column in value.items()}
    elif isinstance(value, (dict, list)) and is_shallow(value):
        forms.setdefault("json", value)

    fitting: dict[str, object] = {}
    room = MOST_RESULT_BYTES
    for name, form in forms.items():
        form = binascii.b2a_base64(form, newline=False).decode() if isinstance(form, bytes) else form
        if not isinstance(form, (dict, list) if name in ("json", "data") else str):
            continue
        with suppress(TypeError, ValueError, RecursionError):
            if (size := len(json.dumps(form, allow_nan=False))) <= room:
                fitting[name], room = form, room - size
    return fitting


class Display:
    def __init__(self, send: Callable[..., None]) -> None:
        self._send = send
        if PYPLOT in sys.modules:
            self._take_over(sys.modules[PYPLOT])
        else:
            sys.meta_path.insert(0, self)

    def show(self, *values: object, is_main: bool = False) -> None:
        for value in values:
            self._send(type="result", is_main=is_main, formats=forms_of(value))
            if is_a(value, "matplotlib.figure", "Figure") and PYPLOT in sys.modules:
                sys.modules[PYPLOT].close(value)

    def conclude(self, value: object) -> None:
        if value is not None:
            self.show(value, is_main=True)
        self._show_figures()

    def discard_figures(self) -> None:
        """So that no later cell shows them as its own."""
        with suppress(Exception):
            sys.modules[PYPLOT].close("all")

    def find_spec(self, name: str, path: Any, target: object = None) -> Any:
        """As an import hook, it learns when pyplot has been loaded."""
        if name != PYPLOT:
            return None
        from importlib.machinery import PathFinder
        spec: Any = PathFinder.find_spec(name, path)
        if spec:
            load = spec.loader.exec_module

            def load_and_take_over(module: object) -> None:
                load(module)
                self._take_over(module)

            spec.loader.exec_module = load_and_take_over
        return spec

    def _take_over(self, pyplot: Any) -> None:
        pyplot.show = lambda *_, **__: self._show_figures()

    def _show_figures(self) -> None:
        if pyplot := sys.modules.get(PYPLOT):
            self.show(*map(pyplot.figure, pyplot.get_fignums()))
