"""Runs a context's cells as plain Python, in a sandbox that has no IPython."""
from __future__ import annotations

import ast
import builtins
import io
import linecache
import re
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sandfleet_display import FORMATS, Bundle, add_data
from sandfleet_figures import add_picture

IS_COROUTINE = 0x80
IPYTHON_SYNTAX = re.compile(r"\s*([\w.,\s]+=\s*)?(!|%%?[A-Za-z])")


class UsageError(Exception):
    """Has the name of IPython's error for a magic that it does not know."""


def bundle_of(value: Any) -> Bundle:
    """The value's text, and the forms that its _repr_*_ methods offer. A method that fails is skipped."""
    bundle: Bundle = {}
    with suppress(Exception):
        offered = value._repr_mimebundle_(include=None, exclude=None)
        bundle.update(offered[0] if isinstance(offered, tuple) else offered)
    for name, kind in FORMATS.items():
        with suppress(Exception):
            if kind not in bundle and (form := getattr(value, f"_repr_{name}_")()) is not None:
                bundle[kind] = form[0] if isinstance(form, tuple) else form
    bundle[FORMATS["text"]] = repr(value)
    add_picture(bundle, value)
    add_data(bundle, value)
    return bundle


def ends_in_semicolon(statement: ast.stmt, lines: list[str]) -> bool:
    after = lines[(statement.end_lineno or 0) - 1].encode()[statement.end_col_offset:]
    return after.lstrip().startswith(b";")


class PlainCells:
    """Has the methods of sandfleet_ipython.IPythonCells, which describes them."""

    def __init__(self, why_no_ipython: str) -> None:
        self._why_no_ipython = why_no_ipython
        self._module = types.ModuleType("__main__")

    def rehearse(self) -> None:
        """A plain cell is quick enough without."""

    def withdraw(self) -> None:
        """Nothing has been changed before `attach`."""

    def attach(self, publish: Callable[[Bundle, bool], None], run_in_loop: Callable[[Any], Any]) -> None:
        self._publish, self._run_in_loop = publish, run_in_loop
        vars(builtins)["display"] = self.display
        sys.modules["__main__"] = self._module

    def display(self, *values: Any, raw: bool = False) -> None:
        for value in values:
            self._publish(value if raw else bundle_of(value), False)

    def run(self, code: str, count: int) -> None:
        name = f"<cell {count}>"
        lines = io.StringIO(code, newline=None).readlines()
        linecache.cache[name] = (len(code), None, lines, name)
        tree = self._parse(lines, name)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr) or ends_in_semicolon(last, lines):
            self._execute(tree, name, "exec")
            return
        tree.body.pop()
        self._execute(tree, name, "exec")
        value = self._execute(ast.Expression(last.value), name, "eval")
        if value is not None:
            vars(self._module)["_"] = value
            self._publish(bundle_of(value), True)

    def _parse(self, lines: list[str], name: str) -> ast.Module:
        try:
            tree: ast.Module = compile("".join(lines), name, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        except SyntaxError as error:
            if not IPYTHON_SYNTAX.match(error.text or ""):
                raise
            raise UsageError(f"line {error.lineno}: magics and `!` need IPython, which this sandbox lacks "
                             f"({self._why_no_ipython}). Install it and restart the context") from None
        return tree

    def _execute(self, tree: ast.Module | ast.Expression, name: str, mode: str) -> object:
        code = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        value = eval(code, vars(self._module))
        return self._run_in_loop(value) if code.co_flags & IS_COROUTINE else value
