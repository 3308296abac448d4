"""The one asyncio event loop of a Python context.

The loop runs between cells, and during a cell that awaits at its top level. Any other cell runs outside the loop, so
that it can call `asyncio.run` as a script would. asyncio takes long to import, so there is no loop until something else
has imported it.
"""
from __future__ import annotations

import os
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import asyncio


class CellLoop:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._task: asyncio.Task[Any] | None = None  # The running cell's task, if the cell awaits at its top level.
        self._is_cancelling = False

    def make_current(self) -> None:
        """Is called before each cell, since an earlier one may have set another loop, as `asyncio.run` does."""
        self._is_cancelling = False
        if "asyncio" in sys.modules:
            self._usable_loop()

    def run(self, cell: Coroutine[Any, Any, Any]) -> Any:
        loop = self._usable_loop()
        task = loop.create_task(cell)
        try:
            self._task = task
            task.add_done_callback(lambda _: loop.stop())
            while not task.done():  # The task of an earlier cell may end, and stop the loop, only now.
                loop.run_forever()
        finally:
            self._task = None
            if not task.cancel() and not task.cancelled():
                task.exception()  # Otherwise asyncio would report the exception again, in a later cell.
        return task.result()

    def run_until_readable(self, descriptor: int) -> None:
        """Returns at once if there is no loop to run."""
        if self._loop is None or self._loop.is_closed() or self._loop.is_running():
            return
        loop = self._loop
        readable = loop.create_future()

        def stop() -> None:
            loop.remove_reader(descriptor)
            readable.set_result(None)
            loop.stop()

        loop.add_reader(descriptor, stop)
        while not readable.done():
            with suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these two out of a task.
                loop.run_forever()

    def interrupt(self) -> None:
        """A waiting cell's task is cancelled first, since an exception would land in the loop or in another task."""
        task = self._task
        if task is None or self._is_cancelling or sys.modules["asyncio"].current_task(task.get_loop()) is task:
            raise KeyboardInterrupt
        self._is_cancelling = True
        task.get_loop().call_soon_threadsafe(task.cancel)

    def as_interrupt_if_cancelled(self, error: BaseException) -> BaseException:
        if self._is_cancelling and isinstance(error, sys.modules["asyncio"].CancelledError):
            return KeyboardInterrupt()
        return error

    def _usable_loop(self) -> asyncio.AbstractEventLoop:
        import asyncio
        if self._loop is None:
            self._let_cells_create_tasks()
            # A child must not use the loop's descriptors, which it shares with its parent.
            os.register_at_fork(after_in_child=lambda: asyncio.set_event_loop(asyncio.new_event_loop()))
        # A cell may have closed the loop, or given it to a thread.
        if self._loop is None or self._loop.is_closed() or self._loop.is_running():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        return self._loop

    def _let_cells_create_tasks(self) -> None:
        """`asyncio.create_task` needs a running loop. In Jupyter every cell has one, and code relies on that."""
        import asyncio
        import functools
        import threading
        create_in_running_loop = asyncio.create_task

        @functools.wraps(create_in_running_loop)
        def create_task(coro: Any, **options: Any) -> Any:
            if asyncio._get_running_loop() is None and threading.current_thread() is threading.main_thread():
                return asyncio.get_event_loop().create_task(coro, **options)
            return create_in_running_loop(coro, **options)

        vars(asyncio)["create_task"] = create_task
