"""What an idle sandbox takes from the host, the kernel's memory included."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack

import host
from report import Cell, Findings, Table, Target
from rig import Rig
from workload import Program

SLEEPER = Program("sleeper", "python", "import time; print(1, flush=True); time.sleep(600)")


class MemoryMeter:
    """Measures the host memory that each addition takes.

    Nothing is removed until the end, because memory that is freed late would be taken off the next measurement.
    """

    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._used = host.steady_used_mib()

    def add(self, things: Iterable[AbstractContextManager[object]]) -> float:
        for thing in things:
            self._stack.enter_context(thing)
        before, self._used = self._used, host.steady_used_mib()
        return self._used - before


def memory(rig: Rig) -> Findings:
    """memory of an idle sandbox"""
    rows: list[dict[str, Cell]] = []
    each_mib = {}
    with ExitStack() as stack:
        meter = MemoryMeter(stack)
        for template, count in rig.size({"python": 200, "python-data": 50, "javascript": 30}, {"python": 200}).items():
            # Two daemons that differ only in the size of their pools.
            fixed = meter.add([rig.sandfleet(template, warm=1)])
            each_mib[template] = (meter.add([rig.sandfleet(template, warm=count + 1)]) - fixed) / count
            rows.append(_row(f"sandfleet, `{template}`", count, each_mib[template], fixed))
        for baseline, count in ((rig.bare, 50), (rig.bubblewrap, 50), (rig.size(rig.docker_run, None), 12)):
            if baseline is not None:
                mib = meter.add(baseline.idle(SLEEPER) for _ in range(count))
                rows.append(_row(f"{baseline.name}, Python", count, mib / count, None))
    target = Target("Memory of an idle warm Python sandbox", each_mib["python"], "at most", 2, unit=" MiB")
    faults = [f"memory was freed elsewhere while {name} was weighed" for name, mib in each_mib.items() if mib <= 0]
    return Findings([Table("Idle memory", rows)], [target], faults=faults)


def _row(name: str, count: int, each_mib: float, fixed_mib: float | None) -> dict[str, Cell]:
    return {"Contender": name, "Count": count, "MiB each": each_mib, "MiB of a daemon with one warm": fixed_mib}
