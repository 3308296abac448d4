"""What it costs that no two tenants share a zygote."""

import itertools
import json
import time
from contextlib import ExitStack, closing

import host
from fleet import Fleet
from measurement import percentile
from report import Cell, Findings, Table, Target, ratio
from rig import Rig
from section_tools import Client
from workload import BenchmarkError

MANY_TENANTS = 100
RUNS_PER_S = 20
RUNS_PER_ROUND = 100


class Tenants:
    """The tenants of one daemon, who send their runs strictly in turn over one connection."""

    def __init__(self, sandfleet: Fleet, count: int) -> None:
        self.name = sandfleet.name
        self.latencies_ms: list[float] = []
        self.hits = 0
        self._sandfleet = sandfleet
        with closing(Client(sandfleet.url, sandfleet.key)) as admin:
            made = [admin.send("/v1/keys", {"tenant": f"tenant-{number}"}) for number in range(count)]
        self._keys = itertools.cycle([json.loads(reply)["key"] for reply in made])

    def send_round(self, gap_s: float) -> list[tuple[float, bool]]:
        """Each run's latency in milliseconds, and whether it was warm. A late run does not hurry the next."""
        samples = []
        with closing(Client(self._sandfleet.url)) as client:
            client.connection.connect()
            for _ in range(RUNS_PER_ROUND):
                client.headers = {"Authorization": f"Bearer {next(self._keys)}"}
                began = time.perf_counter()
                reply = client.send("/v1/runs", {"template": "python", "code": "print(1)"})
                seconds = time.perf_counter() - began
                result = json.loads(reply)
                if result["stdout"] != "1\n":
                    raise BenchmarkError(f"{self.name} gave {reply[:300]!r}")
                samples.append((1000 * seconds, result["warm"]))
                time.sleep(max(0, gap_s - seconds))
        self._sandfleet.settle()
        return samples

    def time_round(self) -> None:
        host.wait_until_quiet()
        for latency_ms, was_warm in self.send_round(1 / RUNS_PER_S):
            self.latencies_ms.append(latency_ms)
            self.hits += was_warm

    def runs_per_s_without_gaps(self) -> float:
        began = time.perf_counter()
        self.send_round(0)
        return RUNS_PER_ROUND / (time.perf_counter() - began)


def tenants(rig: Rig) -> Findings:
    """100 active tenants beside one"""
    contenders: list[Tenants] = []
    memory_mib = {}
    with ExitStack() as stack:
        for name, count in (("1 tenant", 1), (f"{MANY_TENANTS} tenants", MANY_TENANTS)):
            before_mib = host.steady_used_mib()
            contenders.append(Tenants(stack.enter_context(rig.sandfleet("python", name=name)), count))
            for _ in range(2):
                contenders[-1].send_round(1 / RUNS_PER_S)
            memory_mib[name] = host.steady_used_mib() - before_mib
        for number in range(rig.size(6, 2)):
            for each in reversed(contenders) if number % 2 else contenders:
                each.time_round()
        rows: list[dict[str, Cell]] = [{
            "Contender": each.name, "Runs": len(each.latencies_ms), "p50 ms": percentile(each.latencies_ms, 50),
            "p99 ms": percentile(each.latencies_ms, 99), "Warm %": 100 * each.hits / len(each.latencies_ms),
            "MiB of the host": memory_mib[each.name], "Runs/s without gaps": each.runs_per_s_without_gaps(),
        } for each in contenders]
    one, many = contenders
    slowdown = ratio(percentile(many.latencies_ms, 50), percentile(one.latencies_ms, 50))
    return Findings([Table(f"Python, `print(1)` at {RUNS_PER_S} runs/s, by the number of tenants", rows)], [
        Target("p50 with 100 active tenants over that with one", slowdown, "at most", 2),
        Target("Memory of the daemon and its sandboxes with 100 active tenants", memory_mib[many.name], "at most", 350,
               unit=" MiB"),
    ], faults=[f"memory was freed elsewhere while {name} was weighed" for name, mib in memory_mib.items() if mib <= 0])
