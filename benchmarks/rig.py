"""What a section is given: the contenders, and how long to spend on them."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import fleet
from containers import DockerExec, DockerRun
from spawned import Bare, Bubblewrap
from workload import Program

T = TypeVar("T")


@dataclass(frozen=True)
class Rig:
    binary: Path
    quick: bool
    settings: dict[str, str]
    program_sets: dict[str, list[Program]]
    bare: Bare
    bubblewrap: Bubblewrap
    docker_run: DockerRun | None
    docker_exec: DockerExec | None

    def size(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def sandfleet(
        self, template: str, warm: int | None = None, name: str = "sandfleet"
    ) -> AbstractContextManager[fleet.Fleet]:
        """A new daemon with the default settings, or with its pool held at `warm`."""
        pool = {} if warm is None else {f"templates.{template}.warm_{end}": str(warm) for end in ("min", "max")}
        return fleet.serve(name, self.binary, template, self.settings | pool)
