"""Turns a value's bundle, which in Jupyter's terms is its forms by their MIME types, into a context's result."""
from __future__ import annotations

import binascii
import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, islice
from typing import Any, Dict

Bundle = Dict[str, Any]

FORMATS = {"text": "text/plain", "html": "text/html", "markdown": "text/markdown", "svg": "image/svg+xml",
           "png": "image/png", "jpeg": "image/jpeg", "pdf": "application/pdf", "latex": "text/latex",
           "json": "application/json", "javascript": "application/javascript",
           "data": "application/vnd.sandfleet.table", "chart": "application/vnd.sandfleet.chart"}
MOST_RESULT_BYTES = 15 << 20  # The daemon takes lines of 16 MiB.
MOST_TEXT = 1_000_000
MOST_VALUES = 10_000
MOST_DEPTH = 20


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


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


def add_data(bundle: Bundle, value: Any) -> None:
    """Adds the forms that are for programs to read, which Jupyter does not have."""
    with suppress(Exception):
        if is_a(value, "pandas", "DataFrame") and value.size <= MOST_VALUES:
            bundle[FORMATS["data"]] = table_json(value)
        if isinstance(value, (dict, list)) and is_small(value):
            bundle.setdefault(FORMATS["json"], value)


def as_text(name: str, form: object) -> str | None:
    """Gives None for a form that cannot be sent as it is."""
    if name == "json":
        with suppress(Exception):
            return exact_json(form)
        return None
    if isinstance(form, bytes):
        return binascii.b2a_base64(form, newline=False).decode()
    if not isinstance(form, str):
        return None
    return form.strip() if name in ("png", "jpeg", "pdf") else form  # IPython ends base64 with a line break.


def result_of(bundle: Bundle) -> dict[str, object]:
    """The fields of the message that shows a bundle."""
    text = str(bundle.get(FORMATS["text"], f"<{', '.join(bundle)}>"))
    is_cut = len(text) > MOST_TEXT
    bundle = {**bundle, FORMATS["text"]: shortened(text)}
    fitting: dict[str, str] = {}
    room = MOST_RESULT_BYTES
    for name, kind in FORMATS.items():
        if kind not in bundle or (form := as_text(name, bundle[kind])) is None:
            continue
        if (size := len(json.dumps(form))) <= room:
            fitting[name], room = form, room - size
        else:
            is_cut = True
    return {"formats": fitting, "is_cut": is_cut}
