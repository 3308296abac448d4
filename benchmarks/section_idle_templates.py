"""Whether thousands of templates with nothing warm slow the daemon, as an evaluation's images must not."""

import dataclasses
import json
import time
from concurrent.futures import ThreadPoolExecutor

from comparison import Comparison
from fleet import Fleet
from report import Cell, Findings, Table, Target, ratio
from rig import Rig
from section_against import rates_table
from section_latency import paced
from section_sustained import POOL
from workload import PRINT_ONE, BenchmarkError, ClosedLoop, Load

TEMPLATES = 2000
NAMES = (f"{TEMPLATES:,} idle templates", "no idle template")
CLIENTS = 4


class ListingActivePools(Fleet):
    """The same daemon. A round's clock runs while it polls the pools, so it must not fetch thousands each time."""

    def __init__(self, sandfleet: Fleet) -> None:
        vars(self).update(vars(sandfleet))

    def get(self, path: str) -> tuple[int, bytes]:
        return super().get("/v1/pools?active=true" if path == "/v1/pools" else path)


def idle_templates(rig: Rig) -> Findings:
    """warm latency and the sustained rate with 2,000 idle templates, beside none"""
    settings = {f"templates.t{number}": '{extends = "shell", warm_min = 0}' for number in range(TEMPLATES)}
    crowded_rig = dataclasses.replace(rig, settings=rig.settings | settings)
    rounds = rig.size(12, 4)
    used = rig.size(TEMPLATES, 50)
    at_rate = paced("python", 20, 50, rounds)
    # The host's speed drifts within seconds, by more than the target allows. Short rounds spread that over both.
    flat_out = [Load([PRINT_ONE["python"]], ClosedLoop(8, seconds=1))] * (4 * rounds)

    with crowded_rig.sandfleet("python", POOL, NAMES[0]) as crowded, rig.sandfleet("python", POOL, NAMES[1]) as plain:
        costs = [_costs(plain, "At the start"), _costs(crowded, "At the start")]
        _use_once(crowded, used)
        costs.append(_costs(crowded, f"After one run on each of {used:,}"))
        crowded, plain = ListingActivePools(crowded), ListingActivePools(plain)
        warm = Comparison().run({crowded: at_rate, plain: at_rate})
        sustained = Comparison().run({crowded: flat_out, plain: flat_out})

    findings = warm.latency_findings("Warm `print(1)`, by the number of idle templates")
    findings.tables += [rates_table("Sustained `print(1)`, by the number of idle templates", sustained),
                        Table("The daemon and its worker at rest, by the number of idle templates", costs)]
    findings.faults += sustained.faults()
    findings.targets = [
        Target("Warm p50 with 2,000 idle templates over that with none",
               ratio(warm.latency_ms(crowded), warm.latency_ms(plain)), "at most", 1.05),
        Target("Sustained runs/s with 2,000 idle templates over that with none",
               ratio(sustained.runs_per_second(crowded), sustained.runs_per_second(plain)), "at least", 0.95),
    ]
    return findings


def _use_once(sandfleet: Fleet, count: int) -> None:
    """Sends one run to each of that many templates, and waits until all their pools are dormant again."""
    def run(number: int) -> None:
        status, reply = sandfleet.request("POST", "/v1/runs", json.dumps({"template": f"t{number}", "code": "true"}))
        if status != 200:
            raise BenchmarkError(f"the template t{number} gave {reply[:300]!r}")

    with ThreadPoolExecutor(CLIENTS) as clients:
        list(clients.map(run, range(count)))
    dormant = f"sandfleet_dormant_pools {TEMPLATES}\n".encode()

    def are_all_dormant() -> bool:
        time.sleep(1)
        return dormant in sandfleet.get("/metrics")[1]

    sandfleet.wait_for("let its unused pools become dormant", are_all_dormant)


def _costs(sandfleet: Fleet, when: str) -> dict[str, Cell]:
    def milliseconds_for(path: str) -> float:
        began = time.perf_counter()
        sandfleet.get(path)
        return 1000 * (time.perf_counter() - began)

    rest_s = 10
    cpu_before = sandfleet.cpu_seconds()
    time.sleep(rest_s)
    return {
        "Contender": sandfleet.name, "When": when, "CPU ms/s": 1000 * (sandfleet.cpu_seconds() - cpu_before) / rest_s,
        "Peak MiB": sandfleet.peak_mib(), "Start s": sandfleet.start_s,
        "`/metrics` ms": milliseconds_for("/metrics"), "`/v1/pools` ms": milliseconds_for("/v1/pools"),
    }
