"""The harness for baselines. It keeps the timing rules of `sandfleet bench`.

Each run in flight has a process to itself, so that no baseline waits for Python's interpreter lock.
"""

import ctypes
import multiprocessing
import time
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from multiprocessing.connection import Connection

import host
from measurement import Measurement, Sample
from workload import BenchmarkError, Burst, ClosedLoop, Load, OpenLoop, Pacing, Program

TIMEOUT_S = 120
# Enough to keep every core busy. A burst queues behind these, which serves most runs sooner than starting all would.
WORKERS = 4 * host.CORES

_forking = multiprocessing.get_context("fork")


@dataclass(frozen=True)
class Output:
    exit_code: int
    stdout: bytes
    stderr: bytes

    def outcome(self, program: Program) -> str:
        if self.exit_code != 0:
            complaint = " ".join(self.stderr.decode(errors="replace").split())
            return f"exit code {self.exit_code} ({complaint[-100:]})"
        return "ok" if program.stdout is None or self.stdout == program.stdout.encode() else "wrong_output"


class Baseline(ABC):
    """A way to run programs without sandfleet. A subclass gives `run`, and `measure` puts that under a load."""

    name: str

    @abstractmethod
    def run(self, program: Program) -> AbstractContextManager[Output]:
        """Latency ends when the context is entered. Leaving it cleans up, which counts only in throughput and CPU."""

    def warm_up(self, program: Program) -> None:
        """Called in each new worker before the clock starts."""

    def measure(self, load: Load) -> Measurement:
        queue = _Queue(load.pacing)
        workers = [_Worker(self, load.programs, queue) for _ in range(queue.workers)]
        try:
            for worker in workers:
                worker.receive()
            meter, start = host.CpuMeter(), time.monotonic()
            for worker in workers:
                worker.pipe.send(start)
            samples = [sample for worker in workers for sample in worker.receive()]
            return Measurement(samples, *meter.read())
        finally:
            queue.close()
            for worker in workers:
                worker.join()


class _Queue:
    """Hands each run to the first free worker."""

    def __init__(self, pacing: Pacing) -> None:
        self._next = _forking.RawValue(ctypes.c_int64)
        self._lock = _forking.Lock()
        self._closed = _forking.Event()
        self._pacing = pacing
        self._due_times = pacing.due_times() if isinstance(pacing, OpenLoop) else []
        self.workers = pacing.clients if isinstance(pacing, ClosedLoop) else WORKERS

    def claim(self, start: float) -> tuple[int, float] | None:
        """The next run's index, and when it is due."""
        with self._lock:
            index = self._next.value
            self._next.value += 1
        if self._closed.is_set() or (self._pacing.runs is not None and index >= self._pacing.runs):
            return None
        if isinstance(self._pacing, OpenLoop):
            return index, start + self._due_times[index]
        if isinstance(self._pacing, Burst):
            return index, start
        now = time.monotonic()
        return None if self._pacing.seconds is not None and now >= start + self._pacing.seconds else (index, now)

    def close(self) -> None:
        self._closed.set()


class _Worker:
    def __init__(self, baseline: Baseline, programs: list[Program], queue: _Queue) -> None:
        self._baseline, self._programs, self._queue = baseline, programs, queue
        self.pipe, far_end = _forking.Pipe()
        self._process = _forking.Process(target=self._work, args=(far_end,), daemon=True)
        self._process.start()
        far_end.close()

    def receive(self) -> list[Sample]:
        """The worker's next message: an empty list once it is ready, and all its samples once it is done."""
        result: list[Sample] | str = self.pipe.recv()
        if isinstance(result, str):
            raise BenchmarkError(f"{self._baseline.name}: {result}")
        return result

    def join(self) -> None:
        self._process.join(timeout=5)  # Time to clean up after a run that was interrupted.
        self._process.kill()
        self._process.join()
        self.pipe.close()

    def _work(self, pipe: Connection) -> None:
        try:
            self._baseline.warm_up(self._programs[0])
            pipe.send([])
            start = pipe.recv()
            samples = []
            while claimed := self._queue.claim(start):
                index, due = claimed
                samples.append(self._time(self._programs[index % len(self._programs)], due))
            pipe.send(samples)
        except (BenchmarkError, OSError) as error:
            pipe.send(str(error))
        except KeyboardInterrupt:
            pass

    def _time(self, program: Program, due: float) -> Sample:
        # Waiting for a free worker counts as latency. A timer that woke late does not.
        released = due
        if (early := due - time.monotonic()) > 0:
            time.sleep(early)
            released = time.monotonic()
        with self._baseline.run(program) as output:
            answered = time.monotonic()
        return Sample(program.id, output.outcome(program), 1000 * (answered - released), 1000 * (released - due))
