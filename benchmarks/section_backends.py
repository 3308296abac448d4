"""Warm pods beside cold ones, and the most that one daemon gets out of an engine or a cluster."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.request import Request, urlopen

import fleet
from baseline import TIMEOUT_S, Baseline, Output
from comparison import Comparison
from report import Findings, Table, Target, ratio
from rig import Rig
from section_latency import on_docker, one_at_a_time
from spawned import command_for
from workload import PRINT_ONE, BenchmarkError, ClosedLoop, Load, OpenLoop, Program

# As scripts/with-cluster sets them up.
IMAGE, GUEST_IMAGE, API_URL = "localhost/sandbox:test", "localhost/sandfleet:test", "https://10.88.0.1"


def kubectl(*arguments: str) -> bytes:
    done = subprocess.run(["kubectl", *arguments], capture_output=True)
    if done.returncode != 0:
        raise BenchmarkError(f"kubectl {arguments[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout


class ColdPod(Baseline):
    """A new pod for each run, timed from its creation to the first line of its log."""

    name = "a cold pod"

    def __init__(self, url: str) -> None:
        self._pods = f"{url}/api/v1/namespaces/default/pods"

    @classmethod
    @contextmanager
    def through_proxy(cls) -> Iterator["ColdPod"]:
        """Goes through `kubectl proxy`, because starting kubectl for each pod would add tens of milliseconds."""
        with subprocess.Popen(["kubectl", "proxy", "--port=0"], stdout=subprocess.PIPE, text=True) as proxy:
            try:
                assert proxy.stdout
                yield cls("http://" + proxy.stdout.readline().split()[-1])
            finally:
                proxy.terminate()

    @contextmanager
    def run(self, program: Program) -> Iterator[Output]:
        container = {"name": "run", "image": IMAGE, "command": command_for(program),
                     "resources": {"limits": {"cpu": "500m", "memory": "256Mi"}}}
        spec = {"restartPolicy": "Never", "automountServiceAccountToken": False, "containers": [container]}
        with self._open("POST", "", {"metadata": {"generateName": "cold-"}, "spec": spec}) as created:
            name = json.load(created)["metadata"]["name"]
        try:
            with self._open("GET", f"?watch=1&fieldSelector=metadata.name={name}") as events:
                next(line for line in events if json.loads(line)["object"]["status"]["phase"] != "Pending")
            with self._open("GET", f"/{name}/log?follow=true") as log:
                line = log.readline()
            yield Output(0, line, b"")
        finally:
            self._open("DELETE", f"/{name}?gracePeriodSeconds=0").close()

    def _open(self, method: str, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        request = Request(self._pods + path, data, {"Content-Type": "application/json"}, method=method)
        return urlopen(request, timeout=TIMEOUT_S)


@contextmanager
def on_kubernetes(rig: Rig, warm: int) -> Iterator[fleet.Fleet]:
    with fleet.scratch_folder() as folder:
        (folder / "token").write_bytes(kubectl("create", "token", "sandfleet", "--namespace=sandfleet"))
        access = {"api_url": API_URL, "token_file": folder / "token", "guest_image": GUEST_IMAGE,
                  "ca_file": os.environ["TEST_CLUSTER_DIR"] + "/pki/ca.crt"}
        pool = {"backends": '["kubernetes"]', "image.kubernetes": f'"{IMAGE}"', "warm_min": warm, "warm_max": warm}
        settings = {f"backends.kubernetes.{key}": f'"{value}"' for key, value in access.items()}
        settings |= {f"templates.python.{key}": str(value) for key, value in pool.items()} | rig.settings
        with fleet.serve_in(folder, "sandfleet on Kubernetes", rig.binary, "python", settings) as sandfleet:
            yield sandfleet


def kubernetes(rig: Rig) -> Findings:
    """print(1) in a warm pod; run it under scripts/with-cluster"""
    if "TEST_CLUSTER_DIR" not in os.environ:
        return Findings(notices=["`kubernetes` was skipped: it needs scripts/with-cluster."])
    rounds = rig.size(4, 1)
    with on_kubernetes(rig, warm=2) as sandfleet, ColdPod.through_proxy() as cold:
        results = Comparison().run({sandfleet: [Load([PRINT_ONE["python"]], OpenLoop(0.25, 6))] * rounds,
                                    cold: one_at_a_time("python", 4, rounds)})
    findings = results.latency_findings("The kubernetes backend, `print(1)`")
    value = ratio(results.latency_ms(cold), results.latency_ms(sandfleet))
    findings.targets.append(Target("p50 of a cold pod over a warm pod's", value, "at least", 200))
    return findings


def ceilings(rig: Rig) -> Findings:
    """the most runs/s on Docker, and on Kubernetes under scripts/with-cluster"""
    daemons = [on_docker(rig, rig.engine)] if rig.engine else []
    daemons += [on_kubernetes(rig, warm=2)] if "TEST_CLUSTER_DIR" in os.environ else []
    results, rows = Comparison(), []
    for daemon in daemons:
        with daemon as sandfleet:
            before = sandfleet.cpu_seconds()
            results.add_round(sandfleet, Load([PRINT_ONE["python"]], ClosedLoop(4, seconds=rig.size(30, 10))))
            total = results.total(sandfleet)
            rows.append(results.row_start(sandfleet) | {
                "Runs/s": total.runs_per_second, "CPU ms/run": total.cpu_ms_per_run,
                "Of that, the daemon's": 1000 * (sandfleet.cpu_seconds() - before) / len(total.samples)})
    return Findings([Table("Sustained, `print(1)`", rows)] if rows else [], faults=results.faults())
