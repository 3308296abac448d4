"""What clients feel of a restart of the daemon."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import fleet
from report import Cell, Findings, Table, Target
from rig import Rig
from workload import PRINT_ONE, BenchmarkError, Load, OpenLoop

RATE = 100
HELD = 200
ROUND_S = 8
RESTART_AFTER_S = 3

# Without the overcommit the host would not admit so many limits of 1 GiB, although idle sandboxes use very little.
SETTINGS = {"templates.workspace.enabled": "true", "host.overcommit": "200"}


def post(sandfleet: fleet.Fleet, path: str, **fields: str | int) -> Any:
    status, body = sandfleet.request("POST", path, json.dumps(fields))
    if status not in (200, 201):
        raise BenchmarkError(f"{path} gave {status}: {body.decode(errors='replace')}")
    return json.loads(body)


def cell_output(sandfleet: fleet.Fleet, sandbox: str, code: str) -> str:
    return str(post(sandfleet, f"/v1/sandboxes/{sandbox}/contexts/python/execute", code=code)["stdout"])


def start_on_empty_folder_s(rig: Rig) -> float:
    with fleet.serve("sandfleet", rig.binary, "python", rig.settings | SETTINGS) as sandfleet:
        return sandfleet.start_s


def measure_round(sandfleet: fleet.Fleet, with_restart: bool) -> tuple[int, list[float]]:
    """Returns the number of runs that failed, and the latency of each run."""
    with ThreadPoolExecutor(1) as thread:
        measuring = thread.submit(sandfleet.measure, Load([PRINT_ONE["python"]], OpenLoop(RATE, RATE * ROUND_S)))
        if with_restart:
            time.sleep(RESTART_AFTER_S)
            sandfleet.restart()
        measured = measuring.result()
    return len(measured.samples) - len(measured.ok), [sample.latency_ms for sample in measured.samples]


def restart(rig: Rig) -> Findings:
    """restarts of the daemon under 100 runs a second, with 200 live sandboxes"""
    rounds = rig.size(5, 2)
    start_ms = 1000 * statistics.median(start_on_empty_folder_s(rig) for _ in range(rounds))
    with fleet.serve("sandfleet", rig.binary, "python", rig.settings | SETTINGS) as sandfleet:
        sandboxes = [post(sandfleet, "/v1/sandboxes", ttl_s=3600)["id"] for _ in range(HELD)]
        for sandbox in sandboxes:
            cell_output(sandfleet, sandbox, f"mark = {sandbox!r}")
        results = {"No restart": [measure_round(sandfleet, False)],
                   "A restart in each round": [measure_round(sandfleet, True) for _ in range(rounds)]}
        intact = sum(cell_output(sandfleet, sandbox, "print(mark)") == sandbox + "\n" for sandbox in sandboxes)

    rows: list[dict[str, Cell]] = []
    for name, measured in results.items():
        latencies = [latency for _, each in measured for latency in each]
        failed, longest_ms = sum(count for count, _ in measured), max(latencies)
        rows.append({"Rounds": name, "Runs": len(latencies), "Failed": failed,
                     "p50 ms": statistics.median(latencies), "Longest ms": longest_ms})
    note = f"The daemon is ready {start_ms:.0f} ms after its start on an empty folder."
    findings = Findings([Table(f"`print(1)` at {RATE} a second, with {HELD} live sandboxes", rows, note)], [
        Target("Runs that fail in a restart", failed, "at most", 0, unit=""),
        Target("The longest wait in a restart, over two starts and 1 s", longest_ms / (2 * start_ms + 1000),
               "at most", 1),
    ])
    if intact != HELD:
        findings.faults.append(f"{intact} sandboxes kept their Python context, of {HELD}")
    return findings
