"""Latency of a trivial program, which is all overhead."""

from contextlib import AbstractContextManager

import fleet
from comparison import Comparison
from containers import Engine
from report import Findings, Target, ratio
from rig import Rig
from spawned import Bare, HarnessFloor
from workload import PRINT_ONE, ClosedLoop, Load, OpenLoop

SLOW_NOTE = "A contender that cannot keep up with the rate runs one at a time, so it never queues."


def paced(template: str, rate: int, runs: int, rounds: int) -> list[Load]:
    return [Load([PRINT_ONE[template]], OpenLoop(rate, runs))] * rounds


def one_at_a_time(template: str, runs: int, rounds: int) -> list[Load]:
    return [Load([PRINT_ONE[template]], ClosedLoop(1, runs=runs))] * rounds


def python(rig: Rig) -> Findings:
    """print(1) at 20 runs/s"""
    rounds = rig.size(5, 2)
    at_rate = paced("python", 20, rig.size(60, 30), rounds)
    with rig.sandfleet("python") as sandfleet:
        results = Comparison().run({
            sandfleet: at_rate,
            rig.bare: at_rate,
            rig.bubblewrap: paced("python", 20, rig.size(30, 10), rounds),
            rig.docker_exec: one_at_a_time("python", rig.size(20, 4), rounds),
            rig.docker_run: one_at_a_time("python", rig.size(8, 2), rounds),
            HarnessFloor(): paced("python", 20, rig.size(10, 5), rounds),
        })
    findings = results.latency_findings("Python, `print(1)`", SLOW_NOTE)
    for name, baseline, limit in (("bare Python", rig.bare, 8), ("`docker run`", rig.docker_run, 250)):
        figure = f"p50 of {name} over the warm p50 at 20 runs/s"
        value = ratio(results.latency_ms(baseline), results.latency_ms(sandfleet))
        findings.targets.append(Target(figure, value, "at least", limit))
    return findings


def on_docker(rig: Rig, engine: Engine) -> AbstractContextManager[fleet.Fleet]:
    pool = {"backends": '["docker"]', "image.docker": f'"{engine.image}"', "warm_min": "8", "warm_max": "8"}
    settings = {f"templates.python.{key}": value for key, value in pool.items()}
    settings |= {"backends.docker.host": f'"{engine.host}"'} | rig.settings
    return fleet.serve("sandfleet on Docker", rig.binary, "python", settings)


def docker(rig: Rig) -> Findings:
    """print(1) in a warm container"""
    if rig.engine is None:
        return Findings(notices=["`docker` was skipped: it needs an engine."])
    rounds = rig.size(5, 2)
    with on_docker(rig, rig.engine) as sandfleet:
        results = Comparison().run({
            sandfleet: paced("python", 1, 12, rounds),
            rig.docker_exec: one_at_a_time("python", rig.size(20, 4), rounds),
            rig.docker_run: one_at_a_time("python", rig.size(8, 2), rounds),
        })
    findings = results.latency_findings("The docker backend, `print(1)`")
    for baseline, name, limit in ((rig.docker_run, "run", 100), (rig.docker_exec, "exec", 20)):
        value = ratio(results.latency_ms(baseline), results.latency_ms(sandfleet))
        findings.targets.append(Target(f"p50 of `docker {name}` over a warm container's", value, "at least", limit))
    return findings


def poisson(rig: Rig) -> Findings:
    """print(1) at 100 runs/s, arriving at random"""
    rounds = rig.size(3, 1)
    loads = [Load([PRINT_ONE["python"]], OpenLoop(100, rig.size(400, 300), seed)) for seed in range(1, rounds + 1)]
    # The target is set against a bare start that does not queue.
    unloaded = Bare()
    with rig.sandfleet("python") as sandfleet:
        results = Comparison().run({sandfleet: loads, rig.bare: loads, unloaded: paced("python", 20, 20, rounds)})
    findings = results.latency_findings("Python, `print(1)` at random times")
    value = ratio(results.latency_ms(sandfleet, 99), results.latency_ms(unloaded))
    findings.targets.append(Target("p99 at 100 runs/s over bare Python's p50", value, "at most", 1))
    return findings


def data(rig: Rig) -> Findings:
    """import numpy, pandas"""
    rounds = rig.size(3, 1)
    slow = one_at_a_time("python-data", 3, rounds)
    with rig.sandfleet("python-data") as sandfleet:
        results = Comparison().run({
            sandfleet: paced("python-data", 20, rig.size(60, 40), rounds),
            rig.bare: slow,
            rig.bubblewrap: slow,
        })
    findings = results.latency_findings("Python, `import numpy, pandas`", SLOW_NOTE)
    value = ratio(results.latency_ms(rig.bare), results.latency_ms(sandfleet))
    findings.targets.append(Target("p50 of unsandboxed numpy and pandas over the warm p50", value, "at least", 100))
    return findings


def javascript(rig: Rig) -> Findings:
    """console.log(1) at 10 runs/s"""
    rounds = rig.size(3, 1)
    briefly = paced("javascript", 10, 15, rounds)
    with rig.sandfleet("javascript") as sandfleet:
        results = Comparison().run({
            sandfleet: paced("javascript", 10, rig.size(35, 20), rounds),
            rig.bare: briefly,
            rig.bubblewrap: briefly,
            rig.docker_exec: one_at_a_time("javascript", 6, rounds),
            rig.docker_run: one_at_a_time("javascript", 3, rounds),
        })
    return results.latency_findings("JavaScript, `console.log(1)`", SLOW_NOTE)


def miss(rig: Rig) -> Findings:
    """the cost of finding no sandbox ready"""
    findings = Findings()
    rounds = rig.size(2, 1)
    for template, rate in (("python", 20), ("python-data", 20), ("javascript", 10)):
        loads = paced(template, rate, rig.size(rate * 3 // 2, rate), rounds)
        with (
            rig.sandfleet(template, name="sandfleet, warm") as warm,
            rig.sandfleet(template, warm=0, name="sandfleet, `warm_max = 0`") as cold,
        ):
            results = Comparison().run({warm: loads[:1], cold: loads})
        findings.extend(results.latency_findings(f"A miss on `{template}`"))
    return findings
