"""Measures sandfleet beside its baselines, and prints Markdown. docs/performance.md gives the method.

Exits with 1 if a run went wrong or a target, other than a stretch one, was missed.
"""

import argparse
import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import host
import report
import section_against
import section_backends
import section_burst
import section_cloud
import section_costs
import section_density
import section_idle_templates
import section_latency
import section_leases
import section_memory
import section_neighbours
import section_ports
import section_programs
import section_restart
import section_scale
import section_sizing
import section_snapshots
import section_sustained
import section_tenants
import section_tools
import section_workspaces
from containers import DockerExec, DockerRun, Engine
from report import Findings
from rig import Rig
from spawned import Bare, Bubblewrap
from workload import BenchmarkError, Program, read_programs

# A section's docstring is its line in --help. Memory comes first, because the kernel is slow to free what the other
# sections leave.
SECTIONS: dict[str, Callable[[Rig], Findings]] = {
    "memory": section_memory.memory,
    "latency": section_latency.python,
    "poisson": section_latency.poisson,
    "data": section_latency.data,
    "javascript": section_latency.javascript,
    "miss": section_latency.miss,
    "programs": section_programs.programs,
    "burst": section_burst.burst,
    "sustained": section_sustained.sustained,
    "against": section_against.against,
    "many": section_scale.many,
    "tenants": section_tenants.tenants,
    "templates": section_idle_templates.idle_templates,
    "overload": section_scale.overload,
    "docker": section_latency.docker,
    "kubernetes": section_backends.kubernetes,
    "ceilings": section_backends.ceilings,
    "cloud": section_cloud.cloud,
    "leases": section_leases.leases,
    "ports": section_ports.ports,
    "workspaces": section_workspaces.workspaces,
    "snapshots": section_snapshots.snapshots,
    "density": section_density.density,
    "restart": section_restart.restart,
    "direct": section_tools.direct,
    "browse": section_tools.browse,
    "fairness": section_tools.fairness,
    "neighbours": section_neighbours.neighbours,
    "sizing": section_sizing.sizing,
    "replay": section_sizing.replay,
    "plan": section_costs.plan,
    "report": section_costs.report,
}


def section_names(text: str) -> list[str]:
    names = text.split(",")
    for name in names:
        if name not in SECTIONS:
            raise argparse.ArgumentTypeError(f"no section is named {name!r}; there are {', '.join(SECTIONS)}")
    return names


def setting(text: str) -> tuple[str, str]:
    key, _, value = text.partition("=")
    if not key or not value:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return key.strip(), value


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benchmarks/run",
        description=__doc__,
        epilog="sections:\n" + "\n".join(f"  {name:12}{section.__doc__}" for name, section in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--only", type=section_names, action="extend", metavar="SECTION,...", help="run just these sections")
    add("--quick", action="store_true", help="fewer and shorter rounds: for tuning, not for quoting")
    add("--programs", type=Path, metavar="DIR", help="a folder of .jsonl programs, such as HumanEval")
    add("--traces", type=Path, metavar="DIR", help="a folder of .csv arrival traces")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    add("--set", type=setting, action="append", default=[], metavar="KEY=VALUE", help="a daemon setting, in TOML")
    add("--no-docker", action="store_true", help="leave out the Docker baselines")
    add("--docker-image", default="sandfleet-test:bookworm", metavar="NAME", help="one with /usr/bin/python3 and node")
    add("--sandfleet", type=Path, default=Path(__file__).parent.parent / "build/sandfleet", metavar="FILE",
        help="the program to measure, if not this checkout's")
    add("--against", type=Path, metavar="FILE", help="another build, such as the last release, to compare it with")
    return parser.parse_args()


def read_program_sets(folder: Path | None) -> dict[str, list[Program]]:
    if folder is None:
        return {}
    program_sets = {path.name: read_programs(path) for path in sorted(folder.glob("*.jsonl"))}
    if not program_sets:
        raise BenchmarkError(f"{folder} is not a folder with .jsonl files")
    return program_sets


def conditions(flags: argparse.Namespace, engine: Engine | None) -> str:
    version = subprocess.run([flags.sandfleet, "--version"], capture_output=True, text=True).stdout.strip()
    docker = f"Docker {engine.version}" if engine else "no Docker engine"
    background = host.busy_cores(1)
    sentences = [f"{version} on {host.describe()}, {docker}.", f"Other work was using {background:.2f} cores."]
    if background > 0.1:
        sentences.append("**The host is not quiet: all figures suffer, CPU and memory most.**")
    if flags.quick:
        sentences.append("**This is a quick run, too short to quote.**")
    sentences += [f"`{key} = {value}` was set." for key, value in flags.set]
    return " ".join(sentences)


def run_section(name: str, rig: Rig) -> Findings:
    started = time.monotonic()
    try:
        findings = SECTIONS[name](rig)
    except (BenchmarkError, OSError) as error:
        findings = Findings(faults=[f"the section {name} stopped: {error}"])
    print(report.findings_markdown(findings), end="\n\n", flush=True)
    print(f"[{name} took {time.monotonic() - started:.0f} s]", file=sys.stderr)
    return findings


def benchmark(flags: argparse.Namespace, stack: ExitStack) -> bool:
    program_sets = read_program_sets(flags.programs)
    traces = sorted(flags.traces.glob("*.csv")) if flags.traces else []
    if flags.traces and not traces:
        raise BenchmarkError(f"{flags.traces} is not a folder with .csv files")
    json_file = stack.enter_context(flags.json.open("w")) if flags.json else None  # A bad path fails before the wait.
    docker_host = None if flags.no_docker else os.environ.get("DOCKER_HOST")
    engine = Engine(docker_host, flags.docker_image) if docker_host else None
    rig = Rig(
        binary=flags.sandfleet,
        other_binary=flags.against.resolve() if flags.against else None,
        quick=flags.quick,
        settings=dict(flags.set),
        program_sets=program_sets,
        traces=traces,
        bare=Bare(),
        bubblewrap=Bubblewrap(),
        engine=engine,
        docker_run=DockerRun(engine) if engine else None,
        docker_exec=stack.enter_context(DockerExec.started(engine)) if engine else None,
    )
    host.wait_until_quiet()
    heading = conditions(flags, engine)
    print(heading, end="\n\n", flush=True)

    results = {name: run_section(name, rig) for name in SECTIONS if not flags.only or name in flags.only}
    targets = report.targets_table(list(results.values()))
    if targets.rows:
        print(report.table_markdown(targets))
    if faulty := [name for name, findings in results.items() if findings.faults]:
        print(f"\n**Sections with faults:** {', '.join(faulty)}")
    passed = all(findings.passed for findings in results.values())
    if json_file:
        sections = {name: dataclasses.asdict(findings) for name, findings in results.items()}
        summary = {"conditions": heading, "passed": passed, "targets": targets.rows, "sections": sections}
        json.dump(summary, json_file, indent=1)
    return passed


def main() -> int:
    flags = parse_flags()
    flags.sandfleet = flags.sandfleet.resolve()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)  # So that daemons and containers are stopped on the way out.
    try:
        with ExitStack() as stack:
            passed = benchmark(flags, stack)
    except (BenchmarkError, OSError) as error:
        print(f"benchmarks/run: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
