"""run.py BUILD_FOLDER FILE...: run clang-tidy, with the project's plugin, on the given C++ files.

A header is checked through a source that includes it. A pass is remembered under a hash of everything that could
change the result, without the checkout's path, so a fresh clone repeats only what changed. Most of a source's time
would go to system headers, so those are precompiled, once for each combination of libraries.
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
PRECOMPILED = HERE / "precompiled.h"
JOBS = len(os.sched_getaffinity(0))

# For each section of precompiled.h: the header that shows that a source uses the library, and how its macros begin.
LIBRARIES = {
    "ASIO": ("boost/asio/any_io_executor.hpp", "BOOST_ASIO_"),
    "FMT": ("fmt/core.h", "FMT_"),
    "SPDLOG": ("spdlog/spdlog.h", "SPDLOG_"),
    "JSON": ("nlohmann/json.hpp", "JSON_"),
    "GTEST": ("gtest/gtest.h", "GTEST_"),
}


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
    flags = words[1:words.index("-o")]  # CMake ends each command with `-o OBJECT -c SOURCE`.
    return tuple("-fPIC" if flag == "-fPIE" else flag for flag in flags)  # So programs share the libraries' headers.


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
    return cache_entry({CONFIG, PRECOMPILED, Path(__file__).resolve(), *unit.inputs}, unit.flags)


def build_plugin() -> Path:
    library = cache_entry([], PLUGIN.flags).with_suffix(".so")
    if not library.exists():
        partial = library.with_suffix(f".{os.getpid()}")
        subprocess.run(["g++", "-shared", "-fPIC", *PLUGIN.flags, PLUGIN.source, "-o", partial], check=True)
        partial.rename(library)
    return library


def precompiled_flags(unit: Unit) -> tuple[str, ...]:
    """How precompiled.h is compiled for this source. Sources with equal flags share the result."""
    flags = [flag for flag in unit.flags if flag.startswith(("-f", "-m", "-O", "-std="))]
    for name, (header, macro_prefix) in LIBRARIES.items():
        if Path("/usr/include", header) in unit.includes:
            flags += [f"-DWITH_{name}", *(flag for flag in unit.flags if flag.startswith(f"-D{macro_prefix}"))]
    return tuple(flags)


def precompile(build: Path, flags: tuple[str, ...]) -> Path:
    """The result names the checkout's path, so it is kept in the build folder."""
    command = ["clang++-19", "-x", "c++-header", "-w", *flags, str(PRECOMPILED)]
    rule = subprocess.run([*command, "-M"], stdout=subprocess.PIPE, text=True, check=True).stdout
    inputs = [Path(word) for word in shlex.split(rule.replace("\\\n", ""))[1:]]
    result = build / f"{cache_entry(inputs, flags).name}.pch"
    if not result.exists():
        partial = result.with_suffix(f".{os.getpid()}")
        options = ["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"]
        subprocess.run([*command, *options, "-o", partial], check=True)
        partial.rename(result)
    return result


def clang_tidy(plugin: Path, unit: Unit, precompiled: Path) -> subprocess.CompletedProcess[str]:
    flags = [*unit.flags, "-include-pch", str(precompiled), "-w"]  # -w leaves warnings to the compiler that builds.
    arguments = ["--quiet", f"--load={plugin}", f"--config-file={CONFIG}", str(unit.source), "--", *flags]
    return subprocess.run([CLANG_TIDY, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def require_known_faults_found(plugin: Path, precompiled: Path) -> None:
    lines = enumerate(KNOWN_FAULTS.source.read_text().splitlines(), start=1)
    marked = {(str(number), name) for number, line in lines for name in line.partition("// finds ")[2].split()}
    output = clang_tidy(plugin, KNOWN_FAULTS, precompiled).stdout
    found = set(re.findall(r":(\d+):\d+: error: .* \[([\w-]+)", output))
    if found != marked:
        sys.exit(f"{output}{KNOWN_FAULTS.source}: missed {marked - found or None}, unmarked {found - marked or None}")


def check(plugin: Path, unit: Unit, precompiled: Path) -> bool:
    started = time.monotonic()
    result = clang_tidy(plugin, unit, precompiled)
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
    require_known_faults_found(plugin, precompile(build, precompiled_flags(KNOWN_FAULTS)))

    units = units_covering(files, [PLUGIN, *load_units(build)])
    pending = [unit for unit in units if not pass_marker(unit).exists()]
    pending.sort(key=lambda unit: -len(unit.includes))  # The slowest first, so that no core idles at the end.
    pool = ThreadPoolExecutor(JOBS)
    try:
        headers = {flags: pool.submit(precompile, build, flags) for flags in set(map(precompiled_flags, pending))}
        jobs = [pool.submit(check, plugin, unit, headers[precompiled_flags(unit)].result()) for unit in pending]
        failures = sum(not job.result() for job in as_completed(jobs))
    finally:
        pool.shutdown(cancel_futures=True)  # Ctrl-C must not wait for the whole queue.
    print(f"{len(units)} sources, of which {len(units) - len(pending)} were cached and {failures} have faults")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
