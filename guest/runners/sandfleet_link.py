"""A Python context's connection to the daemon, and the standard streams that write to it."""
from __future__ import annotations

import _thread
import codecs
import io
import json
import os
import re
import select
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

MOST_TEXT_AT_ONCE = 16_384


class Link:
    """The context's connection to the daemon. It also forwards what child processes and C code write to descriptors 1
    and 2."""

    def __init__(self, on_interrupt: Callable[[], None]) -> None:
        self.pid = os.getpid()
        self._requests = os.dup(0)
        self._unread = bytearray()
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

    def receive(self, await_readable: Callable[[int], None]) -> bytes:
        """Returns the next request, or nothing once the connection has ended."""
        searched = 0
        while (end := self._unread.find(b"\n", searched)) < 0:
            searched = len(self._unread)
            await_readable(self._requests)
            self._unread += os.read(self._requests, 65_536)
            if len(self._unread) == searched:
                return b""
        line, self._unread = bytes(self._unread[:end + 1]), self._unread[end + 1:]
        return line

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
