"""The most runs a second that each contender can keep up."""

import host
from comparison import Comparison, spread
from measurement import Contender
from report import Cell, Findings, Table, Target, ratio
from rig import Rig
from workload import PRINT_ONE, ClosedLoop, Load

# The default warm_max, which this load drives the pool to. The pool is fixed there, so that it ends as it began.
POOL = 64


def sustained(rig: Rig) -> Findings:
    """runs/s for 60 s, and the whole host's CPU for each"""
    seconds = rig.size(60, 6)
    # Each baseline runs for this long both before and after sandfleet.
    plan: dict[Contender | None, float] = {
        rig.size(rig.docker_run, None): 5,
        rig.size(rig.docker_exec, None): 2,
        rig.bubblewrap: rig.size(3, 1),
        rig.bare: rig.size(8, 2),
    }
    results = Comparison()
    with rig.sandfleet("python", warm=POOL) as sandfleet:
        baselines = [(each, _load(_best_clients(rig, each), time)) for each, time in plan.items() if each is not None]
        load = _load(_best_clients(rig, sandfleet), seconds)
        for baseline, baseline_load in baselines:
            results.add_round(baseline, baseline_load)
        pool_before, recorded_before = sandfleet.pool(), sandfleet.ledger_runs()
        results.add_round(sandfleet, load)
        pool_after, recorded = sandfleet.pool(), sandfleet.ledger_runs() - recorded_before
        for baseline, baseline_load in reversed(baselines):
            results.add_round(baseline, baseline_load)

    rows = [_row(results, contender, sandfleet) for contender in reversed(results.entries)]
    note = (
        f"sandfleet ran for {seconds} s, each run in a new sandbox, and its clock ran on until the pool was as it "
        f"began. Before: {pool_before}. After: {pool_after}. The ledger gained {recorded} runs."
    )
    findings = Findings([Table("Sustained, `print(1)`", rows, note)], faults=results.faults())
    if pool_after != pool_before:
        findings.faults.append("the pool did not end where it began")
    if recorded != len(results.total(sandfleet).samples):
        findings.faults.append("the ledger's count of runs differs from the client's")

    rate = results.runs_per_second(sandfleet)
    over_bare = ratio(rate, results.runs_per_second(rig.bare))
    over_docker = ratio(rate, results.runs_per_second(rig.size(rig.docker_run, None)))
    findings.targets = [
        Target("Sustained runs/s over bare Python's", over_bare, "at least", 1.8),
        Target("Sustained runs/s over `docker run`'s", over_docker, "at least", 60),
    ]
    return findings


def _load(clients: int, seconds: float) -> Load:
    return Load([PRINT_ONE["python"]], ClosedLoop(clients, seconds=seconds))


def _best_clients(rig: Rig, contender: Contender) -> int:
    def rate_with(clients: int) -> float:
        host.wait_until_quiet()
        return contender.measure(_load(clients, rig.size(1.0, 0.5))).runs_per_second

    return max((host.CORES * factor for factor in (1, 2, 4, 8)), key=rate_with)


def _row(results: Comparison, contender: Contender, sandfleet: Contender) -> dict[str, Cell]:
    total = results.total(contender)
    return results.row_start(contender) | {
        "Runs/s": total.runs_per_second,
        "Before and after": spread([each.runs_per_second for each in results.entries[contender].rounds]),
        "sandfleet's ratio": ratio(results.runs_per_second(sandfleet), total.runs_per_second),
        "CPU ms/run": total.cpu_ms_per_run,
        "Warm %": total.warm_percent,
    }
