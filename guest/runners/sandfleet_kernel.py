"""A Python context: runs cells one after another in one namespace.

Requests come on standard input and messages go to standard output, each a line of JSON.
services/sandboxes/context.hpp lists them.
"""
from __future__ import annotations

import _thread
import ast
import builtins
import codecs
import io
import json
import linecache
import os
import re
import select
import signal
import site
import sys
import time
import traceback
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import sandfleet_display

MOST_TEXT_AT_ONCE = 16_384
IS_COROUTINE = 0x80


class Link:
    """The context's connection to the daemon. It also forwards what child processes and C code write to descriptors 1
    and 2."""

    def __init__(self, on_interrupt: Callable[[], None]) -> None:
        self.pid = os.getpid()
        self.requests = open(os.dup(0), "rb")
        self.may_interrupt = False
        self._on_interrupt = on_interrupt
        self._messages = open(os.dup(1), "wb")
        self._lock = _thread.RLock()  # type: ignore[attr-defined]
        self._main_thread = _thread.get_ident()
        self._depth = 0
        self._is_interrupt_due = False
        self._pipes: dict[int, tuple[str, codecs.IncrementalDecoder]] = {}
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), 0)
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            read_end, write_end = os.pipe()
            os.dup2(write_end, descriptor)
            os.close(write_end)
            self._pipes[read_end] = (name, codecs.getincrementaldecoder("utf-8")("replace"))
        self.handle_interrupts()
        _thread.start_new_thread(self._pump, ())

    def handle_interrupts(self) -> None:
        """Installs the SIGINT handler. This is repeated after each cell, because a handler that the cell left behind
        would get the interrupts of later cells."""
        signal.signal(signal.SIGINT, self._interrupt)

    def send(self, **message: object) -> None:
        if os.getpid() != self.pid:
            return
        with self.undisturbed():
            self._pass_on_pipes()
            self._write(message)

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Delays interrupts, because half a message would end the context."""
        step = int(_thread.get_ident() == self._main_thread)
        self._depth += step
        try:
            with self._lock:
                yield
        finally:
            self._depth -= step
        if step and self._is_interrupt_due:
            self._interrupt()

    def _interrupt(self, *_: object) -> None:
        self._is_interrupt_due = self.may_interrupt and self._depth > 0
        if self.may_interrupt and self._depth == 0:
            self._on_interrupt()

    def _write(self, message: dict[str, object]) -> None:
        line = json.dumps(message, ensure_ascii=False)
        try:
            data = line.encode()
        except UnicodeEncodeError:
            # A lone surrogate is not valid text. Write it as an escape, as Python does in a traceback.
            data = re.sub("[\ud800-\udfff]", lambda half: f"\\\\u{ord(half[0]):04x}", line).encode()
        self._messages.write(data + b"\n")
        self._messages.flush()

    def _pass_on_pipes(self) -> None:
        for pipe in select.select(list(self._pipes), [], [], 0)[0]:
            name, decoder = self._pipes[pipe]
            data = os.read(pipe, 65_536)
            if not data:
                del self._pipes[pipe]
            if text := decoder.decode(data):
                self._write({"type": name, "text": text})

    def _pump(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # Signals must wake the cell, not this thread.
        while self._pipes:
            select.select(list(self._pipes), [], [])
            with self._lock:
                self._pass_on_pipes()


class Output(io.TextIOBase):
    """Replaces sys.stdout or sys.stderr, and buffers so that one print becomes one message."""

    encoding = "utf-8"
    errors = "backslashreplace"

    def __init__(self, link: Link, name: str, descriptor: int) -> None:
        self.name = f"<{name}>"
        self.buffer = open(descriptor, "wb", buffering=0, closefd=False)
        self._link, self._type, self._text = link, name, ""

    def fileno(self) -> int:
        return self.buffer.fileno()

    def writable(self) -> bool:
        return True

    def reconfigure(self, **_: object) -> None:
        """Does nothing: scripts call this to ask for UTF-8 or line buffering, and the stream has both."""

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"write() argument must be str, not {type(text).__name__}")
        if os.getpid() != self._link.pid:
            self.buffer.write(text.encode(errors=self.errors))
            return len(text)
        with self._link.undisturbed():
            self._text += text
            if text.endswith("\n") or len(self._text) > MOST_TEXT_AT_ONCE:
                self.flush()
        return len(text)

    def flush(self) -> None:
        if not self._text or os.getpid() != self._link.pid:
            return
        with self._link.undisturbed():
            text, self._text = self._text, ""
            for start in range(0, len(text), MOST_TEXT_AT_ONCE):
                self._link.send(type=self._type, text=text[start:start + MOST_TEXT_AT_ONCE])


def shell(command: str) -> str:
    return f"__import__('subprocess').run(['bash', '-c', {command!r}]) and None"


def without_cell_magic(code: str) -> str:
    first, _, rest = code.lstrip().partition("\n")
    if first.strip() in ("%%bash", "%%sh"):
        return shell(rest)
    if first.startswith("%%writefile "):
        path = first.partition(" ")[2].strip()
        return f"__import__('pathlib').Path({path!r}).expanduser().write_text({rest!r}) and None"
    return code


def line_magic_as_python(name: str, rest: str) -> str:
    if name in ("!", "%pip"):
        return shell(rest if name == "!" else f"pip {rest}")
    if name == "%cd":
        folder = os.path.expanduser(rest.strip("'\"") or "~")
        return f"__import__('os').chdir({folder!r})"
    if name == "%matplotlib":
        return "pass"
    return f"raise NotImplementedError({name + ' is not supported: this is not IPython'!r})"


def parse(code: str, name: str) -> tuple[ast.Module, list[str]]:
    """Gives the tree and its lines. Models write `!ls` and `%pip install` as they would in Jupyter.

    Only a line that the parser rejects is rewritten, since one inside a string may begin with those signs too.
    """
    lines = io.StringIO(without_cell_magic(code), newline=None).readlines()
    while True:
        try:
            return ast.parse("".join(lines), name), lines
        except SyntaxError as error:
            at = (error.lineno or 0) - 1
            magic = 0 <= at < len(lines) and re.match(r"([ \t]*)(!(?!=)|%%?[a-z_]+\b)(.*)", lines[at])
            if not magic:
                raise
        lines[at] = magic[1] + line_magic_as_python(magic[2], magic[3].strip()) + "\n"


def ends_in_semicolon(statement: ast.stmt, lines: list[str]) -> bool:
    after = lines[(statement.end_lineno or 0) - 1].encode()[statement.end_col_offset:]
    return after.lstrip().startswith(b";")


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


class Kernel:
    def __init__(self) -> None:
        self.link = Link(self.interrupt)
        self.outputs = (Output(self.link, "stdout", 1), Output(self.link, "stderr", 2))
        self.display = sandfleet_display.Display(self.send)
        self.module = types.ModuleType("__main__")
        self.loop: Any = None
        self.task: Any = None  # The running cell's task, if the cell awaits at its top level.
        self.is_cancelling = False

    def serve(self) -> None:
        vars(sys).update(stdout=self.outputs[0], stderr=self.outputs[1], argv=[""])
        vars(builtins)["display"] = self.display.show
        sys.modules["__main__"] = self.module
        sys.path[0] = ""
        for line in self.link.requests:
            try:
                request = json.loads(line)
            except ValueError:
                continue  # A daemon died while it was sending this request.
            if "sync" in request:
                self.send(type="synced", text=request["sync"])
                continue
            find_new_packages()
            with variables_set(request["env"]):
                self.run_cell(request["code"], f"<cell {request['count']}>")
            if os.getpid() != self.link.pid:
                return  # The cell forked, and this process is the child.
            self.send(type="done")

    def send(self, **message: object) -> None:
        outputs: list[Any] = [sys.stdout, sys.stderr, *self.outputs]  # A cell may have replaced the streams.
        for output in outputs:
            with suppress(Exception):
                output.flush()
        self.link.send(**message)

    def run_cell(self, code: str, name: str) -> None:
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        try:
            try:
                self.link.may_interrupt = True
                self.send(type="begun")
                self.display.conclude(self.evaluate(code, name))
            finally:
                self.link.may_interrupt = False
                self.link.handle_interrupts()
        except BaseException as error:
            self.report(error)
            self.display.discard_figures()

    def evaluate(self, code: str, name: str) -> object:
        tree, lines = parse(code, name)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr) or ends_in_semicolon(last, lines):
            return self.execute(tree, name, "exec")
        tree.body.pop()
        self.execute(tree, name, "exec")
        value = self.execute(ast.Expression(last.value), name, "eval")
        if value is not None:
            vars(self.module)["_"] = value
        return value

    def execute(self, tree: ast.Module | ast.Expression, name: str, mode: str) -> object:
        code = compile(tree, name, mode, ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        value = eval(code, vars(self.module))
        return self.wait_for(value) if code.co_flags & IS_COROUTINE else value

    def wait_for(self, coroutine: Any) -> object:
        import asyncio
        self.loop = self.loop or asyncio.new_event_loop()
        task = self.loop.create_task(coroutine)
        try:
            self.task, self.is_cancelling = task, False
            task.add_done_callback(lambda _: self.loop.stop())
            while not task.done():  # The task of an earlier cell may end, and stop the loop, only now.
                self.loop.run_forever()
        finally:
            self.task = None
            if not task.cancel() and not task.cancelled():
                task.exception()  # Otherwise asyncio would report the exception again, in a later cell.
        if self.is_cancelling and task.cancelled():
            raise KeyboardInterrupt
        return task.result()

    def interrupt(self) -> None:
        """A waiting cell's task is cancelled first, since an exception would land in the loop or in another task."""
        if self.task is None or self.is_cancelling or sys.modules["asyncio"].current_task(self.loop) is self.task:
            raise KeyboardInterrupt
        self.is_cancelling = True
        self.loop.call_soon_threadsafe(self.task.cancel)

    def report(self, error: BaseException) -> None:
        described = traceback.TracebackException.from_exception(error)
        cells = [index for index, frame in enumerate(described.stack) if frame.filename.startswith("<cell ")]
        frames = described.stack[cells[0]:] if cells else []
        described.stack[:] = [frame for frame in frames if frame.filename != __file__]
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
