"""A Python context: runs cells one after another in one namespace, with IPython if it is installed.

Requests come on standard input and messages go to standard output, each a line of JSON.
services/sandboxes/kernel_messages.hpp lists them.
"""
from __future__ import annotations

import gc
import json
import os
import site
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import sandfleet_display
import sandfleet_figures
from sandfleet_link import Link, Output
from sandfleet_loop import CellLoop
from sandfleet_plain import PlainCells

if TYPE_CHECKING:
    from sandfleet_ipython import IPythonCells

OWN_FOLDER = os.path.dirname(__file__)

prepared: IPythonCells | PlainCells | None = None


def prepare() -> IPythonCells | PlainCells:
    """Starts IPython, once. A zygote calls this before it forks, so that no sandbox has to wait for it."""
    global prepared
    if prepared is None:
        gc.disable()  # Collections would find next to nothing, and make the start slower.
        try:
            from sandfleet_ipython import IPythonCells
            prepared = IPythonCells()
        except Exception as error:  # An image's IPython may also be too old, or broken.
            prepared = PlainCells(why_no_ipython=f"{type(error).__name__}: {error}")
        gc.enable()
    return prepared


def reread_variables(changed: dict[str, str]) -> None:
    if "TZ" in changed:
        time.tzset()
    if "PYTHONDONTWRITEBYTECODE" in changed:
        sys.dont_write_bytecode = bool(os.environ.get("PYTHONDONTWRITEBYTECODE"))


@contextmanager
def variables_set(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    reread_variables(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            if value is not None:
                os.environ[name] = value
        reread_variables(variables)


def find_new_packages() -> None:
    """Adds pip's user folder to sys.path. Python looks for that folder only at startup, when it did not exist."""
    folder = site.getusersitepackages()
    if site.ENABLE_USER_SITE and folder not in sys.path and os.path.isdir(folder):
        sys.path.insert(1, folder)


def reseed() -> None:
    """Gives a fork of the sandbox its own random numbers. A cell may have replaced any of these modules."""
    loaded: dict[str, Any] = sys.modules
    with suppress(Exception):
        loaded["random"].seed()
    with suppress(Exception):
        loaded["numpy.random"].seed(memoryview(os.urandom(32)).cast("I").tolist())
    with suppress(Exception):
        loaded["torch"].seed()
    with suppress(Exception):
        loaded["_ssl"].RAND_add(os.urandom(48), 48)  # OpenSSL notices a copy only by its pid, which a fork keeps.


def traceback_of(error: BaseException) -> traceback.TracebackException:
    """Python's own traceback, without the frames of the kernel and of IPython."""
    ipython = getattr(sys.modules.get("IPython"), "__path__", [])
    hidden = tuple(f"{folder}/" for folder in (OWN_FOLDER, *ipython)) + ("<decorator-gen-",)
    described = traceback.TracebackException.from_exception(error)
    part: traceback.TracebackException | None = described
    while part:
        part.stack[:] = [frame for frame in part.stack if not frame.filename.startswith(hidden)]
        part = part.__cause__ or part.__context__
    return described


class Kernel:
    def __init__(self) -> None:
        self.cells = prepare()
        self.loop = CellLoop()
        self.link = Link(self.loop.interrupt)
        self.outputs = (Output(self.link, "stdout", 1), Output(self.link, "stderr", 2))

    def serve(self) -> None:
        vars(sys).update(stdout=self.outputs[0], stderr=self.outputs[1], argv=[""])
        sys.path[0] = ""
        self.cells.attach(self.publish, self.loop.run)
        sandfleet_figures.show_with(self.cells.display)
        reseed()  # This interpreter may have been waiting when the sandbox was forked.
        while line := self.link.receive(self.loop.run_until_readable):
            try:
                request = json.loads(line)
            except ValueError:
                continue  # A daemon died while it was sending this request.
            if "sync" in request:
                if request.get("reseeds"):
                    reseed()
                self.send(type="synced", text=request["sync"])
                continue
            find_new_packages()
            self.loop.make_current()
            with variables_set(request["env"]):
                self.run_cell(request["code"], request["count"])
            if os.getpid() != self.link.pid:
                return  # The cell forked, and this process is the child.
            self.send(type="done")

    def send(self, **message: object) -> None:
        outputs: list[Any] = [sys.stdout, sys.stderr, *self.outputs]  # A cell may have replaced the streams.
        for output in outputs:
            with suppress(Exception):
                output.flush()
        self.link.send(**message)

    def publish(self, bundle: sandfleet_display.Bundle, is_main: bool) -> None:
        self.send(type="result", is_main=is_main, **sandfleet_display.result_of(bundle))

    def run_cell(self, code: str, count: int) -> None:
        try:
            try:
                self.link.may_interrupt = True
                self.send(type="begun")
                self.cells.run(code, count)
                sandfleet_figures.show_open_figures(self.cells.display)
            finally:
                self.link.may_interrupt = False
                self.link.handle_interrupts()
        except BaseException as error:
            self.report(self.loop.as_interrupt_if_cancelled(error))
            sandfleet_figures.discard_open_figures()

    def report(self, error: BaseException) -> None:
        described = traceback_of(error)
        value, trace = str(described), "".join(described.format())
        self.send(type="error", name=type(error).__name__, value=sandfleet_display.shortened(value),
                  traceback=sandfleet_display.shortened(trace), is_cut=len(trace) > sandfleet_display.MOST_TEXT)


def main() -> None:
    os.environ.pop("SANDFLEET_KERNEL", None)
    try:
        Kernel().serve()
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
