"""Whole-host readings, which take in kernel threads and helper daemons that no process's own figures would."""

import os
import platform
import re
import time
from pathlib import Path

CORES = len(os.sched_getaffinity(0))


class CpuMeter:
    """Measures the time, and the whole host's CPU time, since the meter was made.

    CPU time is what was not idle. Most kernels sample the busy columns of /proc/stat at each tick, which evenly paced
    runs can dodge or hit every time, but they measure the idle ones exactly.
    """

    def __init__(self) -> None:
        self._idle = self._idle_seconds()
        self._start = time.monotonic()

    def read(self) -> tuple[float, float]:
        seconds = time.monotonic() - self._start
        idle = self._idle_seconds() - self._idle
        return seconds, max(0.0, seconds * os.sysconf("SC_NPROCESSORS_ONLN") - idle)

    @staticmethod
    def _idle_seconds() -> float:
        with open("/proc/stat") as stat:
            idle, iowait = stat.readline().split()[4:6]
        return (int(idle) + int(iowait)) / os.sysconf("SC_CLK_TCK")


def busy_cores(over_seconds: float) -> float:
    meter = CpuMeter()
    time.sleep(over_seconds)
    seconds, cpu_seconds = meter.read()
    return cpu_seconds / seconds


def wait_until_quiet() -> None:
    """Gives the kernel up to a second to finish one contender's cleaning before the next is timed."""
    for _ in range(10):
        if busy_cores(0.1) < 0.25:
            return


def meminfo_mib() -> dict[str, float]:
    lines = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    return {name.rstrip(":"): int(kib) / 1024 for name, kib, *_ in lines}


def used_mib() -> float:
    """All memory but free pages and the file cache.

    Unlike MemAvailable this counts "reclaimable" slab, which a live sandbox pins, and does not count the free pages
    that each CPU keeps to itself, which vary by hundreds of MiB.
    """
    info = meminfo_mib()
    per_cpu_pages = sum(map(int, re.findall(r"^\s+count:\s+(\d+)", Path("/proc/zoneinfo").read_text(), re.MULTILINE)))
    free = info["MemFree"] + per_cpu_pages * os.sysconf("SC_PAGE_SIZE") / 2**20
    return info["MemTotal"] - free - info["Active(file)"] - info["Inactive(file)"]


def steady_used_mib() -> float:
    """Waits a few seconds at most for deferred frees and per-CPU counters to settle."""
    last = used_mib()
    for _ in range(8):
        time.sleep(0.6)
        last, before = used_mib(), last
        if abs(last - before) < 0.5:
            break
    return last


def describe() -> str:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cgroup = 2 if Path("/sys/fs/cgroup/cgroup.controllers").exists() else 1
    return (
        f"{CORES} cores of {model[1] if model else platform.machine()}, {meminfo_mib()['MemTotal'] / 1024:.0f} GiB, "
        f"Linux {platform.release()}, cgroup v{cgroup}, Python {platform.python_version()}"
    )
