"""What a section is given: the contenders, and how long to spend on them."""

import json
import os
import subprocess
import time
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import fleet
from containers import DockerExec, DockerRun, Engine
from spawned import Bare, Bubblewrap
from workload import BenchmarkError, Program

T = TypeVar("T")


@dataclass(frozen=True)
class Answer:
    """The JSON that a command or a request gave, and what getting it took."""

    body: Any
    seconds: float
    peak_mib: float | None = None


@dataclass(frozen=True)
class Rig:
    """The builds, baselines and settings that every section uses. main.py makes one for the whole benchmark."""

    binary: Path
    other_binary: Path | None
    quick: bool
    settings: dict[str, str]
    program_sets: dict[str, list[Program]]
    traces: list[Path]
    bare: Bare
    bubblewrap: Bubblewrap
    engine: Engine | None
    docker_run: DockerRun | None
    docker_exec: DockerExec | None

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def command(self, *arguments: str) -> Answer:
        started = time.monotonic()
        command = [str(self.binary), *arguments, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
            assert child.stdout and child.stderr
            output, errors = child.stdout.read(), child.stderr.read()
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - started
        if status != 0:
            raise BenchmarkError(f"sandfleet {arguments[0]} failed: {errors.decode(errors='replace').strip()}")
        return Answer(json.loads(output), seconds, usage.ru_maxrss / 1024)

    def sandfleet(
        self, template: str, warm: int | None = None, name: str = "sandfleet"
    ) -> AbstractContextManager[fleet.Fleet]:
        """A new daemon with the default settings, or with its pool held at `warm`."""
        pool = {} if warm is None else {f"templates.{template}.warm_{end}": str(warm) for end in ("min", "max")}
        return fleet.serve(name, self.binary, template, self.settings | pool)
