"""A daemon with very many sandboxes, and one with far too many requests."""

import time

import host
from comparison import Comparison
from report import Cell, Findings, Table, Target, ratio
from rig import Rig
from section_latency import paced
from section_sustained import POOL

OVERLOAD = 10


def many(rig: Rig) -> Findings:
    """1,000 warm sandboxes beside 10"""
    loads = paced("python", 20, rig.size(60, 30), rig.size(4, 2))
    with (
        rig.sandfleet("python", warm=10, name="sandfleet, 10 warm") as small,
        rig.sandfleet("python", warm=1000, name="sandfleet, 1,000 warm") as large,
    ):
        results = Comparison().run({small: loads, large: loads})
        idle_s, before = rig.size(20, 5), large.cpu_seconds()
        time.sleep(idle_s)
        idle_percent, peak_mib = 100 * (large.cpu_seconds() - before) / idle_s, large.peak_mib()
    findings = results.latency_findings("Python, `print(1)`, by the size of the pool")
    slowdown = ratio(results.latency_ms(large), results.latency_ms(small))
    findings.targets = [
        Target("p50 with 1,000 warm over that with 10", slowdown, "at most", 1.5),
        Target("The daemon's peak memory with 1,000 warm", peak_mib, "at most", 150, unit=" MiB"),
        Target("The idle daemon's share of a core with 1,000 warm", idle_percent, "at most", 1, unit="%"),
    ]
    return findings


def overload(rig: Rig) -> Findings:
    """ten times the load that can be sustained"""
    duration = f"--duration-s={rig.size(15, 5)}"
    rows: list[dict[str, Cell]] = []
    faults: list[str] = []
    with rig.sandfleet("python", warm=POOL) as sandfleet:
        def measure(name: str, *pacing: str) -> float:
            sandfleet.settle()
            host.wait_until_quiet()
            began = time.monotonic()
            report = sandfleet.bench(duration, *pacing)
            sandfleet.settle()
            rate: float = report["ok"] / (time.monotonic() - began)
            rows.append({
                "Load": name, "Sent": report["sent"], "Ok runs/s": rate, "Ok p50 ms": report["latency_ms"]["p50"],
                "Refusal p99 ms": (report["refusal_latency_ms"] or {}).get("p99"), "Peak MiB": sandfleet.peak_mib()})
            if report["ok"] + report["refusals"].get("queue_full", 0) != report["sent"]:
                faults.append(f"{name}: a run was neither served nor refused as queue_full")
            return rate

        clients = f"--clients={4 * host.CORES}"
        before = measure("Closed loop", clients)
        flood = measure(f"{OVERLOAD}x that rate", f"--rate={OVERLOAD * before}", "--connections=2048")
        after = measure("Closed loop", clients)
    share = 100 * flood / ((before + after) / 2)
    target = Target("Goodput under ten times the load, of its peak", share, "at least", 80, unit="%")
    return Findings([Table("Overload, `print(1)`", rows)], [target], faults=faults)
