"""Measures contenders in turns, so that a host whose speed drifts slows them all alike."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import host
from measurement import Contender, Measurement, pooled
from report import Cell, Findings, Table, cell_text, ratio
from workload import ClosedLoop, Load


@dataclass
class Entry:
    pacing: str
    rounds: list[Measurement] = field(default_factory=list)


class Comparison:
    """The rounds of each contender in one section. The others are compared with the first contender."""

    def __init__(self) -> None:
        self.entries: dict[Contender, Entry] = {}

    def run(self, plan: Mapping[Contender | None, list[Load]]) -> "Comparison":
        """`plan` has each contender's load for each round. A key of None is a contender that this host lacks."""
        present = [(contender, loads) for contender, loads in plan.items() if contender is not None]
        for contender, loads in present:
            contender.measure(Load(loads[0].programs, ClosedLoop(1, runs=1)))  # Fills the file cache.
        for index in range(max(len(loads) for _, loads in present)):
            for contender, loads in present if index % 2 == 0 else reversed(present):
                if index < len(loads):
                    self.add_round(contender, loads[index])
        return self

    def add_round(self, contender: Contender, load: Load) -> None:
        host.wait_until_quiet()
        self.entries.setdefault(contender, Entry(str(load.pacing))).rounds.append(contender.measure(load))

    def total(self, contender: Contender) -> Measurement:
        return pooled(self.entries[contender].rounds)

    def latency_ms(self, contender: Contender | None, percent: int = 50) -> float | None:
        return None if contender is None else self.total(contender).latency_ms(percent)

    def runs_per_second(self, contender: Contender | None) -> float | None:
        return None if contender is None else self.total(contender).runs_per_second

    def faults(self) -> list[str]:
        faults = []
        for contender in self.entries:
            failed = [sample for sample in self.total(contender).samples if sample.outcome != "ok"]
            for outcome, count in Counter(sample.outcome for sample in failed).most_common(5):
                programs = sorted({sample.program for sample in failed if sample.outcome == outcome})
                faults.append(f"{contender.name}: {count} runs gave {outcome}, among them {', '.join(programs[:5])}")
        return faults

    def latency_findings(self, title: str, note: str = "") -> Findings:
        table = Table(title, [self._latency_row(contender) for contender in self.entries], note)
        return Findings([table], faults=self.faults())

    def row_start(self, contender: Contender) -> dict[str, Cell]:
        total = self.total(contender)
        return {
            "Contender": contender.name,
            "Load": self.entries[contender].pacing,
            "Ok": f"{len(total.ok)}/{len(total.samples)}",
        }

    def _latency_row(self, contender: Contender) -> dict[str, Cell]:
        total = self.total(contender)
        return self.row_start(contender) | {
            "p50 ms": total.latency_ms(50),
            "p50 by round": spread([each.latency_ms(50) for each in self.entries[contender].rounds]),
            "p99 ms": total.latency_ms(99),
            "Max ms": total.latency_ms(100),
            "p50 ratio": ratio(total.latency_ms(50), self.latency_ms(next(iter(self.entries)))),
            "Warm %": total.warm_percent,
            "CPU ms/run": total.cpu_ms_per_run,
            "Late p99 ms": total.lateness_ms(99) or None,
        }


def spread(values: list[float | None]) -> str | None:
    known = [value for value in values if value is not None]
    return f"{cell_text(min(known))} to {cell_text(max(known))}" if len(known) > 1 else None
