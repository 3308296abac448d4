"""Long-lived sandboxes, through E2B's own SDK."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import fleet
import host
from comparison import Comparison
from measurement import Measurement, Sample
from report import Cell, Findings, Table, Target, ratio
from rig import Rig
from section_latency import one_at_a_time
from workload import BenchmarkError, ClosedLoop, Load

HELD = 500


@dataclass(frozen=True)
class Sdk:
    sandfleet: fleet.Fleet
    name: str = "`Sandbox.create` and `runCode`"

    def call(self, mode: str, count: int) -> list[float]:
        urls = dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"), self.sandfleet.url)
        environment = urls | {"E2B_DOMAIN": "localhost", "E2B_API_KEY": self.sandfleet.key}
        node = subprocess.check_output([Path(__file__).parents[1] / "scripts/sdk-node"], text=True).strip()
        command = [node, str(Path(__file__).with_name("sdk_client.mjs")), mode, str(count)]
        done = subprocess.run(command, env=environment, capture_output=True)
        if done.returncode != 0:
            raise BenchmarkError(f"the SDK failed: {done.stderr.decode(errors='replace')[-1000:]}")
        return [float(each) for each in json.loads(done.stdout)]

    def measure(self, load: Load) -> Measurement:
        assert isinstance(load.pacing, ClosedLoop) and load.pacing.runs
        meter = host.CpuMeter()
        samples = [Sample("print(1)", "ok", each, 0) for each in self.call("first", load.pacing.runs)]
        return Measurement(samples, *meter.read())


def leases(rig: Rig) -> Findings:
    """create and first cell through E2B's SDK, and 500 idle leases"""
    rounds = rig.size(5, 2)
    with rig.sandfleet("workspace") as sandfleet:
        sdk = Sdk(sandfleet)
        results = Comparison().run({
            sdk: one_at_a_time("python", 60, rounds),
            rig.docker_run: one_at_a_time("python", rig.size(8, 2), rounds),
        })
    note = "The SDK's CPU includes Node's start and warm-up."
    findings = results.latency_findings("A new sandbox and `print(1)`", note)
    value = ratio(results.latency_ms(rig.docker_run), results.latency_ms(sdk))
    findings.targets.append(Target("p50 of `docker run` over create and first `runCode`", value, "at least", 15))

    # Without the overcommit the host would not admit so many limits of 1 GiB, although idle sandboxes use very little.
    with fleet.serve("sandfleet", rig.binary, "workspace", rig.settings | {"host.overcommit": "200"}) as sandfleet:
        before = host.steady_used_mib()
        Sdk(sandfleet).call("hold", HELD)
        each_mib = (host.steady_used_mib() - before) / HELD
        held, daemon_mib = sandfleet.pool().busy, sandfleet.peak_mib()
    row: dict[str, Cell] = {
        "Held": held, "Peak MiB of daemon and worker": daemon_mib, "MiB of the host for each": each_mib}
    findings.tables.append(Table("Idle leases, each with a Python context", [row]))
    findings.targets.append(Target(f"Daemon and worker, {HELD} leases", daemon_mib, "at most", 200, unit=" MiB"))
    if held != HELD:
        findings.faults.append(f"{held} leases were held, of {HELD}")
    return findings
