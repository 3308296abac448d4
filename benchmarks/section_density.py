"""How many idle workspaces a host holds with its default settings, and whether they slow a warm run."""

import dataclasses
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import host
from comparison import Comparison
from report import Findings, Table, Target, ratio
from rig import Rig
from section_latency import paced
from section_workspaces import Workspaces

WORKSPACES = 1500
CLIENTS = 4


def density(rig: Rig) -> Findings:
    """1,500 idle workspaces, each with a Python context, and warm runs beside them"""
    count = rig.size(WORKSPACES, 150)
    with_workspaces = dataclasses.replace(rig, settings=rig.settings | {"templates.workspace.enabled": "true"})
    loads = paced("python", 20, 50, rig.size(5, 2))
    with with_workspaces.sandfleet("python") as sandfleet, ThreadPoolExecutor(CLIENTS) as clients:
        post = Workspaces(sandfleet).post

        def create(number: int) -> str:
            path = f"/{post('', ttl_s=3600)['id']}/contexts/python/execute"
            post(path, code=f"kept = {number}")
            return path

        def answers(number: int) -> bool:
            return bool(post(paths[number], code="print(kept)")["stdout"] == f"{number}\n")

        # The kernel's share of the cost is the whole machine's, so the runs without workspaces come before and after.
        before = Comparison().run({sandfleet: loads})
        used_mib, started = host.steady_used_mib(), time.perf_counter()
        paths = list(clients.map(create, range(count)))
        filling_s = time.perf_counter() - started
        each_mib = (host.steady_used_mib() - used_mib) / count
        cpu_s = sandfleet.cpu_seconds()
        time.sleep(10)
        cpu_s = sandfleet.cpu_seconds() - cpu_s
        beside = Comparison().run({sandfleet: loads})
        answering = sum(clients.map(answers, range(count)))
        for path in paths:
            sandfleet.request("DELETE", "/v1/sandboxes/" + path.split("/")[1])
        sandfleet.wait_for("finish its teardown",
                           lambda: b'"stopping":0' in sandfleet.get("/v1/pools")[1].rpartition(b'"workspace"')[2])
        host.wait_until_quiet()
        after = Comparison().run({sandfleet: loads})
    p50_ms = [each.latency_ms(sandfleet) for each in (before, beside, after)]
    alone_ms = statistics.mean(each or 0 for each in p50_ms[::2])
    return Findings(
        [Table(f"{count:,} idle workspaces", [{
            "Making them, s": filling_s, "MiB each": each_mib, "Daemon and worker at rest, CPU ms/s": 100 * cpu_s,
            "Warm p50 before, ms": p50_ms[0], "Beside them": p50_ms[1], "After": p50_ms[2]}])],
        targets=[Target("Idle workspaces that answer with their state", answering, "at least", count, unit=""),
                 Target("Warm p50 beside them over that without", ratio(p50_ms[1], alone_ms), "at most", 1.3)],
        faults=[fault for each in (before, beside, after) for fault in each.faults()])
