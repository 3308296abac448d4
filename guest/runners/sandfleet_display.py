"""What a Python context shows of a value: its text, and the richer forms that Jupyter's conventions give."""
from __future__ import annotations

import binascii
import io
import json
import sys
from collections.abc import Callable, Iterable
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
    """Returns the forms that the value's _repr_*_ methods offer. A method that is missing or fails is skipped."""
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


def shortened(text: str) -> str:
    if len(text) <= MOST_TEXT:
        return text
    return f"{text[:MOST_TEXT // 2]}... ({len(text) - MOST_TEXT} characters cut) ...{text[-MOST_TEXT // 2:]}"


def is_small(form: object) -> bool:
    """Whether a list or a dict is worth sending as JSON besides its text."""
    level = [form]
    for _ in range(MOST_DEPTH):
        containers = (each.values() if isinstance(each, dict) else each
                      for each in level if isinstance(each, (dict, list, tuple)))
        level = list(islice(chain.from_iterable(containers), MOST_VALUES + 1))
        if not level or len(level) > MOST_VALUES:
            break
    return not level


def exact_json(value: object) -> str:
    """Raises ValueError or TypeError if JSON cannot hold the value, as with NaN, or with both 1 and "1" as keys."""
    def refuse_repeats(pairs: list[tuple[str, object]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("two keys have the same name in JSON")

    text = json.dumps(value, allow_nan=False, separators=(",", ":"))
    json.loads(text, object_pairs_hook=refuse_repeats)
    return text


def distinct_names(labels: Iterable[object]) -> list[str]:
    """A name that is repeated gets .1, .2 and so on, as in pandas.read_csv."""
    names = [str(label) for label in labels]
    taken = set(names)
    repeats: dict[str, int] = {}
    for index, name in enumerate(names):
        if name not in repeats:
            repeats[name] = 0
            continue
        while names[index] in taken:
            repeats[name] += 1
            names[index] = f"{name}.{repeats[name]}"
        taken.add(names[index])
    return names


def table_json(value: Any) -> str:
    """JSON for a DataFrame or a value in one, with every digit. DataFrame.to_json keeps 15 digits at most."""
    if isinstance(value, dict) or is_a(value, "pandas", "DataFrame"):
        members = zip(distinct_names(value.keys()), value.items())
        return "{" + ",".join(f"{json.dumps(name)}:{table_json(each)}" for name, (_, each) in members) + "}"
    if isinstance(value, (list, tuple, set)) or getattr(value, "ndim", 0) > 0:
        return "[" + ",".join(map(table_json, value)) + "]"
    return scalar_json(value)


def scalar_json(value: Any) -> str:
    if sys.modules["pandas"].isna(value) is True:
        return "null"
    if is_a(value, "numpy", "number") and value.dtype.kind != "m" or is_a(value, "numpy", "bool_"):
        value = value.item()
    if isinstance(value, float) and abs(value) == float("inf"):
        return '"Infinity"' if value > 0 else '"-Infinity"'
    if isinstance(value, (int, float, str)):
        return json.dumps(value)
    if is_a(value, "decimal", "Decimal") and value.is_finite():
        return str(value)
    return json.dumps(value.isoformat() if hasattr(value, "isoformat") else str(value))


def forms_of(value: Any) -> dict[str, object]:
    forms = offered_by(value)
    offered_json = forms.pop("json", None)
    if is_a(value, "matplotlib.figure", "Figure"):
        image = io.BytesIO()
        value.savefig(image, format="png", bbox_inches="tight")
        forms["png"] = image.getvalue()
    with suppress(Exception):
        if is_a(value, "pandas", "DataFrame") and value.size <= MOST_VALUES:
            forms["data"] = table_json(value)
        if isinstance(offered_json, (dict, list)):
            forms["json"] = exact_json(offered_json)
        elif isinstance(value, (dict, list)) and is_small(value):
            forms["json"] = exact_json(value)
    return forms


def result_of(value: Any) -> dict[str, object]:
    """The fields of the message that shows a value."""
    text = repr(value)
    is_cut = len(text) > MOST_TEXT
    fitting: dict[str, str] = {}
    room = MOST_RESULT_BYTES
    forms: dict[str, object] = {"text": shortened(text), **forms_of(value)}
    for name, form in forms.items():
        form = binascii.b2a_base64(form, newline=False).decode() if isinstance(form, bytes) else form
        if not isinstance(form, str):
            continue
        if (size := len(json.dumps(form))) <= room:
            fitting[name], room = form, room - size
        else:
            is_cut = True
    return {"formats": fitting, "is_cut": is_cut}


class Display:
    def __init__(self, send: Callable[..., None]) -> None:
        self._send = send
        if PYPLOT in sys.modules:
            self._take_over(sys.modules[PYPLOT])
        else:
            sys.meta_path.insert(0, self)

    def show(self, *values: object, is_main: bool = False) -> None:
        for value in values:
            self._send(type="result", is_main=is_main, **result_of(value))
            if is_a(value, "matplotlib.figure", "Figure") and PYPLOT in sys.modules:
                sys.modules[PYPLOT].close(value)

    def conclude(self, value: object) -> None:
        if value is not None:
            self.show(value, is_main=True)
        self._show_figures()

    def discard_figures(self) -> None:
        """Closes all figures, so that no later cell shows them as its own."""
        with suppress(Exception):
            sys.modules[PYPLOT].close("all")

    def find_spec(self, name: str, path: Any, target: object = None) -> Any:
        """The import hook, through which `pyplot.show` is replaced as soon as pyplot has been loaded."""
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
