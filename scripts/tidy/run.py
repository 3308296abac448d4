"""run.py BUILD_FOLDER FILE...: run clang-tidy, with the project's plugin, on the given C++ files.

A header is checked through a source that includes it. A pass is remembered under a hash of all that could change
it, without the checkout's path, so a fresh clone repeats only what changed.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sandfleet" / "tidy"
CLANG_TIDY = Path("/usr/bin/clang-tidy-19")
CONFIG = ROOT / ".clang-tidy"
JOBS = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Unit:
    """One source file, as it is compiled."""

    source: Path
    flags: tuple[str, ...]
    includes: frozenset[Path] = frozenset()

    @property
    def inputs(self) -> frozenset[Path]:
        return self.includes | {self.source}


PLUGIN = Unit(HERE / "plugin.cpp", ("-std=c++20", "-isystem", "/usr/lib/llvm-19/include"))
KNOWN_FAULTS = Unit(HERE / "known_faults.cc", ("-std=c++20",))


def compile_flags(command: str) -> tuple[str, ...]:
    words = shlex.split(command)
    return tuple(words[1:words.index("-o")])  # CMake ends each command with `-o OBJECT -c SOURCE`.


def load_units(build: Path) -> list[Unit]:
    database = build / "compile_commands.json"
    scan = subprocess.run(
        ["clang-scan-deps-19", f"--compilation-database={database}", "--format=experimental-full", "-j", str(JOBS)],
        stdout=subprocess.PIPE,
    )
    if scan.returncode != 0:
        sys.exit("The includes above could not be resolved.")
    resolve = functools.cache(lambda name: Path(name).resolve())
    includes = {
        command["input-file"]: frozenset(map(resolve, command["file-deps"]))
        for unit in json.loads(scan.stdout)["translation-units"]
        for command in unit["commands"]
    }
    # A source that is built into two targets is checked once.
    commands = {entry["file"]: entry["command"] for entry in json.loads(database.read_text())}
    return [Unit(resolve(file), compile_flags(command), includes[file]) for file, command in commands.items()]


def units_covering(files: list[Path], units: list[Unit]) -> list[Unit]:
    chosen = [unit for unit in units if unit.source in files]
    for file in files:
        if any(file in unit.inputs for unit in chosen):
            continue
        users = [unit for unit in units if file in unit.includes]
        if not users:
            sys.exit(f"{file} cannot be checked: the build neither compiles nor includes it.")
        chosen.append(min(users, key=lambda unit: len(unit.includes)))
    return chosen


@functools.cache
def fingerprint(file: Path) -> str:
    return f"{file} {hashlib.sha256(file.read_bytes()).hexdigest()}"


def cache_entry(files: Iterable[Path], flags: Iterable[str]) -> Path:
    fingerprints = sorted(fingerprint(file).replace(str(ROOT), "") for file in {CLANG_TIDY, PLUGIN.source, *files})
    key = "\n".join([*fingerprints, *flags]).replace(str(ROOT), "")
    return CACHE / hashlib.sha256(key.encode()).hexdigest()


def pass_marker(unit: Unit) -> Path:
    return cache_entry({CONFIG, Path(__file__).resolve(), *unit.inputs}, unit.flags)


def build_plugin() -> Path:
    library = cache_entry([], PLUGIN.flags).with_suffix(".so")
    if not library.exists():
        partial = library.with_suffix(f".{os.getpid()}")
        subprocess.run(["g++", "-shared", "-fPIC", *PLUGIN.flags, PLUGIN.source, "-o", partial], check=True)
        partial.rename(library)
    return library


def clang_tidy(plugin: Path, unit: Unit) -> subprocess.CompletedProcess[str]:
    # -w leaves warnings to the compiler that builds.
    arguments = ["--quiet", f"--load={plugin}", f"--config-file={CONFIG}", str(unit.source), "--", *unit.flags, "-w"]
    return subprocess.run([CLANG_TIDY, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def require_known_faults_found(plugin: Path) -> None:
    lines = enumerate(KNOWN_FAULTS.source.read_text().splitlines(), start=1)
    marked = {(str(number), line.split()[-1]) for number, line in lines if "// finds " in line}
    output = clang_tidy(plugin, KNOWN_FAULTS).stdout
    found = set(re.findall(r":(\d+):\d+: error: .* \[([\w-]+)", output))
    if found != marked:
        sys.exit(f"{output}{KNOWN_FAULTS.source}: missed {marked - found or None}, unmarked {found - marked or None}")


def check(plugin: Path, unit: Unit) -> bool:
    started = time.monotonic()
    result = clang_tidy(plugin, unit)
    passed = result.returncode == 0
    heading = f"{os.path.relpath(unit.source, ROOT)} ({time.monotonic() - started:.0f} s)"
    print(f"ok {heading}\n" if passed else f"FAILED {heading}\n{result.stdout}", end="", flush=True)
    if passed:
        pass_marker(unit).touch()
    return passed


def main() -> int:
    build, *files = (Path(argument).resolve() for argument in sys.argv[1:])
    CACHE.mkdir(parents=True, exist_ok=True)
    plugin = build_plugin()
    require_known_faults_found(plugin)

    units = units_covering(files, [PLUGIN, *load_units(build)])
    pending = [unit for unit in units if not pass_marker(unit).exists()]
    pending.sort(key=lambda unit: -len(unit.includes))  # The slowest first, so that no core idles at the end.
    pool = ThreadPoolExecutor(JOBS)
    try:
        failures = sum(not job.result() for job in as_completed(pool.submit(check, plugin, unit) for unit in pending))
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the whole queue.
    print(f"{len(units)} sources, of which {len(units) - len(pending)} were cached and {failures} have faults")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
