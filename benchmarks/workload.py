"""What is run, and when: the same descriptions drive sandfleet and every baseline."""

import json
import random
from dataclasses import dataclass
from pathlib import Path


class BenchmarkError(Exception):
    """A fault that stops a section, with a message for the user."""


@dataclass(frozen=True)
class Program:
    id: str
    language: str  # The name of a built-in template.
    code: str
    stdout: str | None = None  # None for a program that checks itself and says so by its exit code.


PRINT_ONE = {
    "python": Program("print(1)", "python", "print(1)", "1\n"),
    "python-data": Program("import numpy, pandas", "python-data", "import numpy, pandas\nprint(1)", "1\n"),
    "javascript": Program("console.log(1)", "javascript", "console.log(1)", "1\n"),
}


@dataclass(frozen=True)
class OpenLoop:
    """Runs are due at set times, however slowly they are answered."""

    rate: float
    runs: int
    poisson_seed: int | None = None

    def due_times(self) -> list[float]:
        if self.poisson_seed is None:
            return [index / self.rate for index in range(self.runs)]
        gaps = random.Random(self.poisson_seed)
        times = [0.0]
        while len(times) < self.runs:
            times.append(times[-1] + gaps.expovariate(self.rate))
        return times

    def __str__(self) -> str:
        return f"{self.rate:g}/s" + ("" if self.poisson_seed is None else ", Poisson")


@dataclass(frozen=True)
class ClosedLoop:
    """Each client starts its next run when its last has ended, up to whichever limit is given."""

    clients: int
    runs: int | None = None
    seconds: float | None = None

    def __str__(self) -> str:
        return "one at a time" if self.clients == 1 else f"{self.clients} clients"


@dataclass(frozen=True)
class Burst:
    runs: int

    def __str__(self) -> str:
        return f"{self.runs} at once"


Pacing = OpenLoop | ClosedLoop | Burst


@dataclass(frozen=True)
class Load:
    programs: list[Program]  # Run in turn, over and over.
    pacing: Pacing


def read_programs(path: Path) -> list[Program]:
    """Reads JSON Lines with id, language, code and optionally stdout, all in one language."""
    programs = []
    for number, line in enumerate(path.read_bytes().splitlines(), start=1):
        if not line.strip():
            continue
        try:
            fields = json.loads(line)
            programs.append(Program(fields["id"], fields["language"], fields["code"], fields.get("stdout")))
        except (ValueError, KeyError, TypeError):
            raise BenchmarkError(f"{path}:{number}: expected a JSON object with id, language and code") from None
    languages = {str(program.language) for program in programs}
    if len(languages) != 1 or not languages <= PRINT_ONE.keys():
        raise BenchmarkError(f"{path}: expected programs that all have one language of {', '.join(PRINT_ONE)}")
    return programs
