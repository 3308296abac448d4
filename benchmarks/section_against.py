"""Whether a change has slowed the warm run: this build beside another, in turns."""

import contextlib
import dataclasses

from comparison import Comparison, spread
from report import Findings, Table, Target, ratio
from rig import Rig
from section_latency import paced
from section_sustained import POOL
from workload import PRINT_ONE, ClosedLoop, Load

NAMES = ("this build", "the other build")


def rates_table(title: str, sustained: Comparison) -> Table:
    return Table(title, [
        sustained.row_start(contender) | {
            "Runs/s": sustained.runs_per_second(contender),
            "By round": spread([each.runs_per_second for each in entry.rounds]),
            "CPU ms/run": sustained.total(contender).cpu_ms_per_run,
        }
        for contender, entry in sustained.entries.items()
    ])


def _in_pairs(rigs: tuple[Rig, Rig], pairs: int, pool: int | None, loads: list[Load]) -> Comparison:
    """Pools the rounds of several pairs of daemons, as two daemons of one build can differ by several percent."""
    pooled = Comparison()
    for pair in range(pairs):
        with contextlib.ExitStack() as stack:
            starting_order = (0, 1) if pair % 2 == 0 else (1, 0)
            daemons = {side: stack.enter_context(rigs[side].sandfleet("python", pool, NAMES[side]))
                       for side in starting_order}
            results = Comparison().run({daemons[0]: loads, daemons[1]: loads})
        if not pooled.entries:
            pooled = results
            continue
        for entry, more in zip(pooled.entries.values(), results.entries.values()):
            entry.rounds += more.rounds
    return pooled


def against(rig: Rig) -> Findings:
    """warm latency and the sustained rate, beside the build that --against names"""
    if rig.other_binary is None:
        return Findings(notices=["`against` was skipped: it needs `--against FILE`."])
    rigs = (rig, dataclasses.replace(rig, binary=rig.other_binary))
    pairs = rig.size(12, 2)

    warm = _in_pairs(rigs, pairs, None, paced("python", 20, 50, rounds=2))
    ours, theirs = warm.entries
    latency = ratio(warm.latency_ms(ours), warm.latency_ms(theirs))
    findings = warm.latency_findings("Warm `print(1)`, beside another build")

    # The host's speed drifts within seconds, by more than the target allows. Short rounds spread that over both builds.
    sustained = _in_pairs(rigs, pairs, POOL, [Load([PRINT_ONE["python"]], ClosedLoop(8, seconds=1))] * 6)
    ours, theirs = sustained.entries
    rate = ratio(sustained.runs_per_second(ours), sustained.runs_per_second(theirs))
    findings.tables.append(rates_table("Sustained `print(1)`, beside another build", sustained))
    findings.faults += sustained.faults()
    findings.targets = [
        Target("Warm p50 over the other build's", latency, "at most", 1.05),
        Target("Sustained runs/s over the other build's", rate, "at least", 0.95),
    ]
    return findings
