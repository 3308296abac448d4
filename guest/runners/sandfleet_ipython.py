"""Runs a context's cells in IPython 8 or 9. Importing this module raises an exception if there is no IPython.

The shell is made in the zygote, where it must start no thread, open nothing and write no file.
"""
from __future__ import annotations

import atexit
import builtins
import functools
import gc
import linecache
import shutil
import subprocess
import sys
import types
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

from sandfleet_display import FORMATS, Bundle, add_data, result_of
from sandfleet_figures import add_picture

MODULES_BEFORE = frozenset(sys.modules)
WARM_UP_ROUNDS = 10
WARM_UP_CELLS = ("import os\nx = [1, 'a']\nprint(end='')\nx", "len('a') + 1")


def import_without_terminal() -> Any:
    """IPython imports its terminal for the sake of `IPython.embed`. That brings prompt_toolkit and jedi, which take
    longer to import than all the rest. Here they wait until `embed` is called."""
    name = "IPython.terminal.embed"
    if name in sys.modules:
        return import_module("IPython")

    def embed(**options: object) -> object:
        return import_module(name).embed(**options)

    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name])["embed"] = embed
    try:
        return import_module("IPython")
    finally:
        del sys.modules[name]


IPython = import_without_terminal()
if IPython.version_info < (8,):
    raise ImportError(f"IPython {IPython.__version__} is older than 8.0")

# These are not import statements, so that mypy reports the same whichever IPython is installed.
interactiveshell: Any = import_module("IPython.core.interactiveshell")
text: Any = import_module("IPython.utils.text")
DisplayFormatter: Any = import_module("IPython.core.formatters").DisplayFormatter
DisplayHook: Any = import_module("IPython.core.displayhook").DisplayHook
DisplayPublisher: Any = import_module("IPython.core.displaypub").DisplayPublisher
ExitAutocall: Any = import_module("IPython.core.autocall").ExitAutocall


class Formatter(DisplayFormatter):  # type: ignore[misc]
    def format(self, value: Any, include: Any = None, exclude: Any = None) -> tuple[Bundle, Any]:
        shell = self.parent
        earlier_error = shell.shown_error
        bundle, metadata = super().format(value, include, exclude)
        # A rich form that fails is left out, but a value must have its text.
        error, shell.shown_error = shell.shown_error, earlier_error
        if error is not earlier_error and FORMATS["text"] not in bundle:
            raise error
        if bundle and not include:  # The bundle is empty if the value has displayed itself.
            add_picture(bundle, value)
            add_data(bundle, value)
        return bundle, metadata


class MainResultHook(DisplayHook):  # type: ignore[misc]
    def write_output_prompt(self) -> None:
        """A context has no prompts."""

    def write_format_data(self, bundle: Bundle, metadata: object = None) -> None:
        self.shell.publish(bundle, True)

    def finish_displayhook(self) -> None:
        self._is_active = False  # IPython 9 has this flag. Its own method would also print an empty line.


class Publisher(DisplayPublisher):  # type: ignore[misc]
    def publish(self, data: Bundle, *_: object, **__: object) -> None:
        if data:
            self.shell.publish(data, False)

    def clear_output(self, wait: bool = False) -> None:
        """What has been sent cannot be taken back."""


class Exiter(ExitAutocall):  # type: ignore[misc]
    """`exit` and `quit` end the cell, as `sys.exit` does, and not the context."""

    def __call__(self, code: object = None) -> None:
        raise SystemExit(code)


class Store(dict):  # type: ignore[type-arg]
    """Keeps in memory what %store, %bookmark and %cd would keep in the folder of IPython's profile."""

    def keys(self, pattern: str = "*") -> Any:
        return [key for key in self if key.startswith(pattern.rstrip("*"))]


class Shell(interactiveshell.InteractiveShell):  # type: ignore[misc]
    publish: Callable[[Bundle, bool], object]
    shown_error: BaseException | None = None

    def init_ipython_dir(self, _: object) -> None:
        """There is no such folder."""

    def init_profile_dir(self, _: object) -> None:
        self.profile_dir = import_module("IPython.core.profiledir").ProfileDir()

    def init_virtualenv(self) -> None:
        """Cells get the packages of their own interpreter, whatever VIRTUAL_ENV says."""

    def init_completer(self) -> None:
        """Is put off until a library asks for the completer, which imports jedi."""

    @functools.cached_property
    def Completer(self) -> Any:
        super().init_completer()
        return vars(self)["Completer"]

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    def _tee(self, channel: str) -> AbstractContextManager[None]:
        """IPython 9 would keep a copy of everything that cells print."""
        return nullcontext()

    def enable_gui(self, gui: str | None = None) -> None:
        """There is no screen."""

    def enable_matplotlib(self, gui: str | None = None) -> tuple[str, str]:
        """Figures are always shown inline, by sandfleet_figures."""
        return "inline", "agg"

    def showtraceback(self, exc_tuple: Any = None, *_: object, **__: object) -> None:
        """Keeps the error for the cell's reply. Magics such as %run show an error this way, and do not raise it."""
        error = (exc_tuple or sys.exc_info())[1]
        if error is None:
            return
        self.shown_error = error
        vars(sys).update(last_type=type(error), last_value=error, last_traceback=error.__traceback__)

    def showsyntaxerror(self, *_: object, **__: object) -> None:
        self.showtraceback()

    def showindentationerror(self) -> None:
        self.showtraceback()

    def system(self, command: str) -> None:
        """Runs `!command`. IPython would give it a terminal, which mixes its two streams and changes its line ends."""
        self._run_command(self.var_expand(command, depth=1))

    def getoutput(self, command: str, split: bool = True, depth: int = 0) -> Any:
        """Runs `lines = !command`. IPython would use another shell than for `!command`, and swallow an interrupt."""
        output = self._run_command(self.var_expand(command, depth=depth + 1), stdout=subprocess.PIPE,
                                   stderr=subprocess.STDOUT).decode(errors="replace")
        return text.SList(output.splitlines()) if split else text.LSString(output)

    def _run_command(self, command: str, **streams: Any) -> bytes:
        sys.stdout.flush()
        sys.stderr.flush()
        process = subprocess.run([shutil.which("bash") or "/bin/sh", "-c", command], **streams)
        self.user_ns["_exit_code"] = process.returncode
        return process.stdout or b""


def make_shell() -> Any:
    config = import_module("traitlets.config").Config()
    config.HistoryManager.enabled = False  # The history stays in memory, without a database or its thread.
    config.HistoryManager.hist_file = ":memory:"
    config.MagicsManager.lazy_magics = {"store": "IPython.extensions.storemagic"}
    config.PlainTextFormatter.pprint = False  # Pretty printing would drop all but a list's first 1,000 items.
    interactiveshell.PickleShareDB = lambda _folder: Store()  # Most versions make this store, and its folder, at once.
    shell = Shell.instance(config=config, colors="nocolor", display_page=True, exiter=Exiter(),
                           displayhook_class=MainResultHook, display_pub_class=Publisher)
    shell.db = Store()
    shell.compile.reset_compiler_flags()  # Or an unclosed bracket is reported only as "incomplete input".
    atexit.unregister(shell.atexit_operations)
    # IPython 8 opens this and never uses it. In a fork, the descriptor's number is given to something else.
    if unused := vars(import_module("IPython.utils.io")).get("devnull"):
        unused.close()
    return shell


class IPythonCells:
    """Runs the cells of one context. It is made ahead of time, and then either attached or withdrawn."""

    def __init__(self) -> None:
        self.display: Callable[..., object] = import_module("IPython.display").display
        self._builtins_before = set(vars(builtins))
        self._checkcache_before = linecache.checkcache
        main = sys.modules["__main__"]
        self._shell = make_shell()
        self._warm_up()
        sys.modules["__main__"] = main
        self._own_modules = {name: module for name, module in sys.modules.items()
                             if name.partition(".")[0] == "IPython" and name not in MODULES_BEFORE}

    def rehearse(self) -> None:
        """Goes through a cell's steps and leaves no trace, so that a fork copies the pages that they write early."""
        self._shell.run_cell("print(end='')", store_history=False)
        result_of(self._shell.display_formatter.format(1)[0])

    def withdraw(self) -> None:
        """Hides IPython from a run's program. Libraries that found it would take the program for a notebook."""
        Shell.clear_instance()
        for name in self._own_modules:
            sys.modules.pop(name, None)
        for name in {"__IPYTHON__", "display", "get_ipython"} - self._builtins_before:
            vars(builtins).pop(name, None)
        for name in ("ps1", "ps2", "ps3"):
            vars(sys).pop(name, None)
        linecache.checkcache = self._checkcache_before

    def attach(self, publish: Callable[[Bundle, bool], None], run_in_loop: Callable[[Any], Any]) -> None:
        """`publish` takes a result, and whether it is the main one. `run_in_loop` runs a cell that awaits."""
        self._shell.publish = publish
        self._shell.loop_runner = run_in_loop
        sys.modules["__main__"] = self._shell.user_module
        warnings.filterwarnings("ignore", "To exit: use")

    def run(self, code: str, count: int) -> None:
        """Raises the cell's error, if it has one."""
        shell = self._shell
        shell.execution_count = count
        shell.shown_error = None
        result = shell.run_cell(code, store_history=True)
        for error in (result.error_before_exec, result.error_in_exec, shell.shown_error):
            if error is not None:
                raise error

    def _warm_up(self) -> None:
        """Runs cells until IPython has imported, compiled and cached all that they need, and then forgets them."""
        self._shell.publish = lambda bundle, _: result_of(bundle)
        for count, code in enumerate(WARM_UP_CELLS * WARM_UP_ROUNDS, start=1):
            self.run(code, count)
        gc.freeze()  # `reset` collects garbage, and need not look through all of IPython for it.
        self._shell.reset()
