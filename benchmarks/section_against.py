"""Whether a change has slowed the warm run: this build beside another, in turns."""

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


def against(rig: Rig) -> Findings:
    """warm latency and the sustained rate, beside the build that --against names"""
    if rig.other_binary is None:
        return Findings(notices=["`against` was skipped: it needs `--against FILE`."])
    other_rig = dataclasses.replace(rig, binary=rig.other_binary)
    rounds = rig.size(12, 4)

    at_rate = paced("python", 20, 50, rounds)
    with rig.sandfleet("python", name=NAMES[0]) as ours, other_rig.sandfleet("python", name=NAMES[1]) as theirs:
        warm = Comparison().run({ours: at_rate, theirs: at_rate})
        latency = ratio(warm.latency_ms(ours), warm.latency_ms(theirs))
    findings = warm.latency_findings("Warm `print(1)`, beside another build")

    # The host's speed drifts within seconds, by more than the target allows. Short rounds spread that over both builds.
    flat_out = [Load([PRINT_ONE["python"]], ClosedLoop(8, seconds=1))] * (4 * rounds)
    with rig.sandfleet("python", POOL, NAMES[0]) as ours, other_rig.sandfleet("python", POOL, NAMES[1]) as theirs:
        sustained = Comparison().run({ours: flat_out, theirs: flat_out})
        rate = ratio(sustained.runs_per_second(ours), sustained.runs_per_second(theirs))
    findings.tables.append(rates_table("Sustained `print(1)`, beside another build", sustained))
    findings.faults += sustained.faults()
    findings.targets = [
        Target("Warm p50 over the other build's", latency, "at most", 1.05),
        Target("Sustained runs/s over the other build's", rate, "at least", 0.95),
    ]
    return findings
