"""Warm runs beside another tenant's large requests."""

import base64
import http.client
import json
import math
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import fleet
import host
from measurement import Measurement, pooled
from report import Cell, Findings, Table, Target, ratio
from rig import Rig
from section_tools import Client
from workload import PRINT_ONE, BenchmarkError, Load, OpenLoop

MIB = 2**20
MAKE_FILES = "mkdir many && cd many && seq 50000 | xargs touch"

# Uses the given share of one core, in periods of 20 ms.
SPINNER = """
import sys, time
share = float(sys.argv[1])
while True:
    until = time.monotonic() + 0.02 * share
    while time.monotonic() < until:
        pass
    time.sleep(0.02 * (1 - share))
"""


@dataclass(frozen=True)
class Neighbour:
    """A request that `clients` connections each send again as soon as they have its reply."""

    name: str
    clients: int
    path: str
    body: object = None


def neighbours_in(sandbox: str) -> list[Neighbour]:
    zeros = "head -c 5000000 /dev/zero"
    page = "class Page:\n  def _repr_html_(self): return 'x' * 4_000_000\nPage()"
    upload = {"template": "shell", "code": "wc -c", "stdin_base64": base64.b64encode(bytes(20 * MIB)).decode()}
    return [
        Neighbour("listings of 50,000 files", 20, f"{sandbox}/files/list?path=many"),
        Neighbour("commands that print 5 MB of binary", 8, f"{sandbox}/commands", {"command": zeros}),
        Neighbour("commands that stream 5 MB of binary", 8, f"{sandbox}/commands", {"command": zeros, "stream": True}),
        Neighbour("cells with a result of 4 MB", 2, f"{sandbox}/contexts/python/execute", {"code": page}),
        Neighbour("runs with 20 MiB of input", 2, "/v1/runs", upload),
        Neighbour("downloads of 50 MB", 20, f"{sandbox}/files?path=large"),
    ]


@contextmanager
def requests_of(neighbour: Neighbour, url: str, key: str) -> Iterator[None]:
    body = None if neighbour.body is None else json.dumps(neighbour.body).encode()
    is_over = threading.Event()

    def repeat() -> None:
        with closing(http.client.HTTPConnection(url.removeprefix("http://"), timeout=fleet.WAIT_S)) as connection:
            while not is_over.is_set():
                connection.request("POST" if body else "GET", neighbour.path, body, {"Authorization": f"Bearer {key}"})
                response = connection.getresponse()
                if response.status != 200:
                    raise BenchmarkError(f"{neighbour.name} gave HTTP {response.status}: {response.read(300)!r}")
                while response.read(MIB):
                    pass

    with ThreadPoolExecutor(neighbour.clients) as executor:
        clients = [executor.submit(repeat) for _ in range(neighbour.clients)]
        try:
            yield
        finally:
            is_over.set()
    for client in clients:
        client.result()


@contextmanager
def outside_load(cores: float) -> Iterator[None]:
    count = max(1, math.ceil(cores))
    with ExitStack() as stack:
        for _ in range(count):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", SPINNER, str(cores / count)]))
            stack.callback(spinner.kill)
        yield


def neighbours(rig: Rig) -> Findings:
    """warm runs beside another tenant's large requests, and beside as much CPU load from outside"""
    load = Load([PRINT_ONE["python"]], OpenLoop(40, rig.size(200, 60)))
    settings = {"templates.workspace.enabled": "true", "templates.shell.enabled": "true",
                "templates.python.warm_min": "16"}
    findings = Findings()
    rows: list[dict[str, Cell]] = []
    with fleet.serve("sandfleet", rig.binary, "python", rig.settings | settings) as sandfleet:
        with closing(Client(sandfleet.url, sandfleet.key)) as admin:
            key = json.loads(admin.send("/v1/keys", {"tenant": "neighbour"}))["key"]
        with closing(Client(sandfleet.url, key)) as client:
            sandbox = "/v1/sandboxes/" + json.loads(client.send("/v1/sandboxes", {"ttl_s": 1800}))["id"]
            command = f"head -c 50000000 /dev/zero > large && {MAKE_FILES}"
            if (made := json.loads(client.send(f"{sandbox}/commands", {"command": command})))["status"] != "ok":
                raise BenchmarkError(f"the neighbour's files could not be made: {made['stderr'][:300]}")

        for neighbour in neighbours_in(sandbox):
            inside: list[Measurement] = []
            outside: list[Measurement] = []
            for _ in range(rig.size(3, 1)):
                with requests_of(neighbour, sandfleet.url, key):
                    cores = host.busy_cores(over_seconds=1.5)
                    inside.append(sandfleet.measure(load))
                with outside_load(cores):
                    outside.append(sandfleet.measure(load))
            beside, baseline = pooled(inside), pooled(outside)
            if failed := [each.outcome for each in beside.samples + baseline.samples if each.outcome != "ok"]:
                findings.faults.append(f"{len(failed)} runs beside {neighbour.name} failed, as with {failed[0]}")
            rows.append({"Beside": neighbour.name, "Clients": neighbour.clients, "Busy cores": cores,
                         "Warm %": beside.warm_percent, "p50 ms": beside.latency_ms(50),
                         "p99 ms": beside.latency_ms(99), "p99 ms, outside load": baseline.latency_ms(99),
                         "The daemon's peak MiB so far": sandfleet.peak_mib()})
            findings.targets.append(Target(f"p99 beside {neighbour.name}, over that beside outside load",
                                           ratio(beside.latency_ms(99), baseline.latency_ms(99)), "at most", 5))
    findings.tables.append(Table("`print(1)` at 40 runs/s, beside another tenant", rows))
    return findings
