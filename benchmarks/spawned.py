"""Baselines that start a process for each run: with no sandbox, or in a cold bubblewrap."""

import os
import select
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from baseline import TIMEOUT_S, Baseline, Output
from workload import BenchmarkError, Program

# Sandboxes see only /usr, so this finds the same runtimes as they do.
PATH = "/usr/local/bin:/usr/bin:/bin"
ENVIRONMENT = {"PATH": PATH, "OPENBLAS_NUM_THREADS": "1"}


def command_for(program: Program) -> list[str]:
    """The fastest start of each runtime. Python's `site` can double a start, and only the data libraries need it."""
    runtimes = {
        "python": ["/usr/bin/python3", "-I", "-S", "-c"],
        "python-data": ["/usr/bin/python3", "-I", "-c"],
        "javascript": ["node", "-e"],
    }
    return [*runtimes[program.language], program.code]


class Bare(Baseline):
    name = "no sandbox"

    def __init__(self) -> None:
        self._executables: dict[str, str] = {}

    def command(self, program: Program) -> list[str]:
        return command_for(program)

    def warm_up(self, program: Program) -> None:
        # A forked worker's first spawn pays for copying pages and searching PATH.
        self._find(self.command(program)[0])
        with self._spawn(["echo"]):
            pass

    def run(self, program: Program) -> AbstractContextManager[Output]:
        return self._spawn(self.command(program))

    @contextmanager
    def _spawn(self, command: list[str]) -> Iterator[Output]:
        executable = self._find(command[0])
        (stdout, stdout_end), (stderr, stderr_end) = os.pipe(), os.pipe()
        actions = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, stdout_end, 1),
            (os.POSIX_SPAWN_DUP2, stderr_end, 2),
        ]
        pid = os.posix_spawn(executable, command, ENVIRONMENT, file_actions=actions)
        os.close(stdout_end)
        os.close(stderr_end)
        captured = _read_to_the_end(pid, stdout, stderr)
        yield Output(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), captured[stdout], captured[stderr])
        os.close(stdout)
        os.close(stderr)

    @contextmanager
    def idle(self, program: Program) -> Iterator[None]:
        """Holds a program that prints a line and then sleeps."""
        with subprocess.Popen(self.command(program), env=ENVIRONMENT, stdout=subprocess.PIPE) as process:
            try:
                if not (process.stdout and process.stdout.readline()):
                    raise BenchmarkError(f"{self.name}: the idle program did not start")
                yield
            finally:
                process.kill()

    def _find(self, name: str) -> str:
        if name not in self._executables:
            found = shutil.which(name, path=PATH)
            if found is None:
                raise BenchmarkError(f"{name} is not installed in {PATH}")
            self._executables[name] = found
        return self._executables[name]


class Bubblewrap(Bare):
    """Namespaces and a read-only root, but no cgroup or seccomp filter: less than a sandfleet sandbox has."""

    name = "cold bubblewrap"

    def __init__(self) -> None:
        super().__init__()
        self._prefix = "bwrap --unshare-all --die-with-parent --new-session --cap-drop ALL --ro-bind /usr /usr".split()
        for path in map(Path, ("/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")):
            if path.is_symlink():
                self._prefix += ["--symlink", str(path.readlink()), str(path)]
            elif path.exists():
                self._prefix += ["--ro-bind", str(path), str(path)]
        self._prefix += "--proc /proc --dev /dev --tmpfs /tmp --chdir /tmp".split()

    def command(self, program: Program) -> list[str]:
        return self._prefix + command_for(program)


class HarnessFloor(Bare):
    """Starts `echo` in place of the program, which bounds what the harness adds to the other baselines."""

    name = "harness alone (`echo 1`)"

    def command(self, program: Program) -> list[str]:
        return ["echo", "1"]


def _read_to_the_end(pid: int, *pipes: int) -> dict[int, bytes]:
    captured = dict.fromkeys(pipes, b"")
    poller = select.poll()
    for pipe in pipes:
        poller.register(pipe, select.POLLIN)
    remaining = len(pipes)
    while remaining:
        events = poller.poll(1000 * TIMEOUT_S)
        if not events:
            os.kill(pid, signal.SIGKILL)
            break
        for pipe, _ in events:
            if chunk := os.read(pipe, 65536):
                captured[pipe] += chunk
            else:
                poller.unregister(pipe)
                remaining -= 1
    return captured
