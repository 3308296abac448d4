"""The pools' sizing: beside the best fixed pool in simulation, and the simulation beside a live daemon."""

import random
import statistics

import fleet
from report import Cell, Findings, Table, Target
from rig import Rig

START_S = 2


def sizing(rig: Rig) -> Findings:
    """`simulate` on each file of --traces"""
    if not rig.traces:
        return Findings(notices=["`sizing` was skipped: give a folder of `.csv` traces as `--traces DIR`."])
    answers = {path.stem: rig.command("simulate", str(path), f"--cold-start-s={START_S}") for path in rig.traces}
    rows: list[dict[str, Cell]] = [
        {
            "Trace": name,
            "Runs": answer.body["arrivals"],
            "Best fixed size": answer.body["best_fixed"]["fixed_size"],
            "Hits %": f"{100 * answer.body['hit_rate']:.2f}",
            "Waste over its": answer.body["waste_over_best_fixed"],
            "Discarded per 100 runs": 100 * answer.body["discarded"] / answer.body["arrivals"],
            "Seconds": answer.seconds,
        }
        for name, answer in answers.items()
    ]
    ratios = [answer.body["waste_over_best_fixed"] for answer in answers.values()]
    least_hits = min(100 * answer.body["hit_rate"] for answer in answers.values())
    mean = statistics.geometric_mean(ratios)
    return Findings([Table(f"Sizing, with a start of {START_S} s", rows)], [
        Target("The lowest hit rate", least_hits, "at least", 99, unit="%"),
        Target("Waste over the best fixed pool's, at worst", max(ratios), "at most", 1.05),
        Target("Its geometric mean", mean, "at most", 0.77),
        Target("Its geometric mean", mean, "at most", 0.57, stretch=True),
    ])


def bursty_times(seconds: int) -> list[float]:
    generator = random.Random(1)
    times: list[float] = []
    for start in range(0, seconds, 15):
        times += [start + generator.uniform(0, 15) for _ in range(15 * generator.choice([1, 3, 10]))]
    return sorted(times)


def replay(rig: Rig) -> Findings:
    """one trace, simulated and against a daemon whose sandboxes take 2 s to start"""
    pool = {"warm_min": "0", "warm_max": "500", "prepare": f'["sleep", "{START_S}"]'}
    settings = rig.settings | {f"templates.python.{key}": value for key, value in pool.items()}
    with fleet.scratch_folder() as folder, fleet.serve("sandfleet", rig.binary, "python", settings) as sandfleet:
        trace = folder / "trace.csv"
        trace.write_text("arrival_s\n" + "".join(f"{time:.3f}\n" for time in bursty_times(rig.size(180, 45))))
        simulated = rig.command("simulate", str(trace), f"--cold-start-s={START_S}").body
        live = sandfleet.bench(f"--trace={trace}")
        idle_s = sandfleet.ledger_total("idle_s")
    rows: list[dict[str, Cell]] = [
        {"Pool": "simulated", "Hits %": 100 * simulated["hit_rate"], "Idle s": simulated["idle_s"]},
        {"Pool": "live", "Hits %": 100 * live["warm_hit_rate"], "Idle s": idle_s},
    ]
    gap = 100 * abs(live["warm_hit_rate"] - simulated["hit_rate"])
    findings = Findings([Table(f"{simulated['arrivals']:,} runs in bursts", rows)])
    findings.targets.append(Target("Live hit rate off the simulated", gap, "at most", 2, unit=" points"))
    if live["ok"] != simulated["arrivals"]:
        findings.faults.append(f"{live['ok']} runs of {simulated['arrivals']} were ok")
    return findings
