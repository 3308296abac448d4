"""Reports and plans over a long history, and what they cost the runs that go on beside them."""

import csv
import json
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import fleet
import history
from comparison import Comparison
from measurement import Contender, Measurement
from report import Cell, Findings, Table, Target, ratio
from rig import Answer, Rig
from workload import PRINT_ONE, BenchmarkError, Load, OpenLoop

GROUPINGS = ("template,backend", "day", "hour", "tenant", "day,tenant", "label:team")
MOST_SLOWDOWN = 1.2


def request(sandfleet: fleet.Fleet, path: str) -> Answer:
    started = time.monotonic()
    status, body = sandfleet.get(path)
    seconds = time.monotonic() - started
    if status != 200:
        raise BenchmarkError(f"GET {path} failed: {body.decode(errors='replace')}")
    return Answer(json.loads(body), seconds)


@dataclass(frozen=True)
class BesideWork:
    """A contender that measures the daemon while `work` is done over and over."""

    name: str
    sandfleet: fleet.Fleet
    work: Callable[[], object]

    def measure(self, load: Load) -> Measurement:
        done = threading.Event()

        def repeat() -> None:
            while not done.is_set():
                self.work()

        with ThreadPoolExecutor(1) as thread:
            worker = thread.submit(repeat)
            try:
                return self.sandfleet.measure(load)
            finally:
                done.set()
                worker.result()


def live_runs(rig: Rig, sandfleet: fleet.Fleet, works: dict[str, Callable[[], object]]) -> Findings:
    rounds = [Load([PRINT_ONE["python"]], OpenLoop(20, rig.size(80, 40)))] * rig.size(5, 2)
    besides = [BesideWork(f"beside {name}", sandfleet, work) for name, work in works.items()]
    contenders: list[Contender] = [sandfleet, *besides]
    results = Comparison().run({contender: rounds for contender in contenders})
    findings = results.latency_findings("Live `print(1)` meanwhile", "The other work is repeated without a pause.")
    for beside in besides:
        slowdown = ratio(results.latency_ms(beside), results.latency_ms(sandfleet))
        findings.targets.append(Target(f"Live p50 {beside.name} over alone", slowdown, "at most", MOST_SLOWDOWN))
    return findings


def report(rig: Rig) -> Findings:
    """a 30-day report over 10 million runs"""
    runs = rig.size(10_000_000, 300_000)
    with fleet.scratch_folder() as folder:
        data, ledger = folder / "data", folder / "data/ledger.db"
        with fleet.serve_in(folder, "sandfleet", rig.binary, "python", rig.settings):
            pass  # The daemon makes the schema.
        history.add_runs(ledger, runs)
        backlog_s = 1800  # A daemon sums the runs that are not rolled up before it listens, and then rolls them up.
        with fleet.serve_in(folder, "sandfleet", rig.binary, "python", rig.settings, listen_s=backlog_s) as sandfleet:
            started = time.monotonic()
            sandfleet.wait_for("roll up its ledger", lambda: history.is_rolled_up(ledger), timeout_s=backlog_s)
            roll_up_s = time.monotonic() - started

            def by_command(grouping: str) -> Answer:
                return rig.command("report", f"--data-dir={data}", "--last=30d", f"--group-by={grouping}")

            def by_request(grouping: str) -> Answer:
                return request(sandfleet, f"/v1/costs?last=30d&group_by={grouping}")

            findings = Findings()
            ways = {"`report`": by_command, "`GET /v1/costs`": by_request}
            rows: list[dict[str, Cell]] = []
            slowest = 0.0
            for grouping in GROUPINGS:
                rows.append({"Grouped by": grouping})
                for name, way in ways.items():
                    answers = [way(grouping) for _ in range(3)]
                    counted = sum(group["runs"] for group in answers[0].body["groups"])
                    if counted != runs:
                        findings.faults.append(f"{name} by {grouping} counted {counted} runs of {runs}")
                    rows[-1][f"{name} s"] = seconds = statistics.median(answer.seconds for answer in answers)
                    slowest = max(slowest, seconds)
            note = (
                f"One SQL sum over the detail rows takes {history.seconds_to_scan(ledger):.1f} s. The ledger has"
                f" {ledger.stat().st_size / runs:.0f} bytes a run, and the daemon rolled it up in {roll_up_s:.0f} s."
            )
            findings.tables.append(Table(f"30 days, {runs:,} runs", rows, note))
            findings.targets.append(Target("The slowest 30-day report", slowest, "at most", 1, unit=" s"))
            findings.extend(live_runs(rig, sandfleet, {name: partial(way, "day") for name, way in ways.items()}))
    return findings


def plan(rig: Rig) -> Findings:
    """planning from a trace of 10 million rows"""
    rows = rig.size(10_000_000, 500_000)
    with fleet.scratch_folder() as folder:
        trace = folder / "trace.csv"
        history.write_trace(trace, rows)
        started = time.monotonic()
        with trace.open() as file:
            sum(float(row["duration_s"]) for row in csv.DictReader(file))
        reading_s = time.monotonic() - started

        planning = partial(rig.command, "plan", f"--trace={trace}")
        answer = sorted((planning() for _ in range(3)), key=lambda each: each.seconds)[1]
        table: list[dict[str, Cell]] = [
            {"Work": "`plan --trace`", "Seconds": answer.seconds, "Peak MiB": answer.peak_mib},
            {"Work": "Python's `csv`, adding up one column", "Seconds": reading_s, "Peak MiB": None},
        ]
        findings = Findings([Table(f"A trace of {rows:,} rows", table)])
        if (planned := answer.body["trace"]["runs"]) != rows:
            findings.faults.append(f"the plan counted {planned} runs of {rows}")
        findings.targets.append(Target("Planning from the trace", answer.seconds, "at most", 10, unit=" s"))
        findings.targets.append(Target("Its peak memory", answer.peak_mib, "at most", 1024, unit=" MiB"))
        with rig.sandfleet("python") as sandfleet:
            findings.extend(live_runs(rig, sandfleet, {"`plan`": planning}))
    return findings
