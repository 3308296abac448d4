"""Workspaces that are built from an image, beside containers of the same image."""

import io
import json
import statistics
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fleet
import host
from containers import Engine
from report import Findings, Table, Target, ratio
from rig import Rig
from workload import BenchmarkError

IMAGE = "sandfleet-workspace:bookworm"
PACKAGES = "gcc libc6-dev make python3-ipython"
LIMITS = {"Memory": 1 << 30, "MemorySwap": 1 << 30, "NanoCpus": 10**9, "PidsLimit": 256}  # A workspace's.
HELD = 100
JOBS = {
    "Unpacking a tar of 20,000 files": "mkdir /files && tar -xf /inputs/files.tar -C /files",
    "Compiling a C project": "cd /inputs/project && make --silent",
}


def write_inputs(folder: Path) -> None:
    with tarfile.open(folder / "files.tar", "w") as archive:
        for number in range(20_000):
            entry = tarfile.TarInfo(f"{number // 100}/{number}")
            entry.size = 4000
            archive.addfile(entry, io.BytesIO(bytes(entry.size)))
    (folder / "project").mkdir()
    headers = "".join(f"#include <{name}.h>\n" for name in ("math", "pthread", "signal", "stdio", "stdlib", "unistd"))
    for number in range(100):
        body = f'int f{number}(int n) {{ return printf("%f", sqrt(n)); }}' if number else "int main(void) { return 0; }"
        (folder / f"project/{number}.c").write_text(headers + body)
    (folder / "project/Makefile").write_text(
        "CFLAGS = -O2\nprogram: $(patsubst %.c,%.o,$(wildcard *.c))\n\t$(CC) -o $@ $^ -lm\n")


def make_image(engine: Engine, folder: Path) -> Path:
    """Gives the engine the image, and returns the same as an archive."""
    (folder / "inputs").mkdir()
    write_inputs(folder / "inputs")
    script = f"""
        source "$0/scripts/lib/root_image.sh"
        cp "$(root_image {PACKAGES})" root.tar && tar --append --file root.tar inputs
        docker import root.tar {IMAGE} && docker save --output image.tar {IMAGE}"""
    subprocess.run(["env", f"DOCKER_HOST={engine.host}", "bash", "-ec", script, Path(__file__).parents[1]], cwd=folder,
                   check=True, stdout=subprocess.DEVNULL)
    return folder / "image.tar"


@contextmanager
def container(engine: Engine, command: list[str]) -> Iterator[str]:
    config = {"Image": IMAGE, "Cmd": command, "HostConfig": LIMITS | {"NetworkMode": "none"}}
    path = "/containers/" + engine.call("POST", "/containers/create", config)["Id"]
    try:
        engine.call("POST", f"{path}/start")
        yield path
    finally:
        engine.call("DELETE", f"{path}?force=1")


def in_docker(engine: Engine, command: list[str]) -> float:
    """The seconds from the creation to the command's end."""
    started = time.perf_counter()
    with container(engine, command) as path:
        if engine.call("POST", f"{path}/wait")["StatusCode"] != 0:
            raise BenchmarkError(f"{command} failed in Docker")
        return time.perf_counter() - started


def job_in_docker(engine: Engine, script: str) -> float:
    """The seconds of the script alone."""
    with container(engine, ["sleep", "infinity"]) as path:
        config = {"Cmd": ["bash", "-c", script], "AttachStdout": True}
        job = "/exec/" + engine.call("POST", f"{path}/exec", config)["Id"]
        started = time.perf_counter()
        with engine.stream("POST", f"{job}/start", {}) as output:
            output.read()
        seconds = time.perf_counter() - started
        while (state := engine.call("GET", f"{job}/json"))["Running"]:
            pass
        if state["ExitCode"] != 0:
            raise BenchmarkError(f"{script} failed in Docker")
        return seconds


class Workspaces:
    def __init__(self, sandfleet: fleet.Fleet) -> None:
        self._sandfleet = sandfleet

    def post(self, path: str, **fields: object) -> Any:
        status, body = self._sandfleet.request("POST", "/v1/sandboxes" + path, json.dumps(fields))
        reply = json.loads(body)
        if status >= 300 or reply.get("status", "ok") != "ok":
            raise BenchmarkError(f"{path or 'a creation'} failed: {reply}")
        return reply

    def time(self, template: str, route: str, with_creation: bool = True, **fields: object) -> float:
        started = time.perf_counter()
        sandbox = self.post("", template=template)["id"]
        started = started if with_creation else time.perf_counter()
        self.post(f"/{sandbox}/{route}", **fields)
        seconds = time.perf_counter() - started
        self._sandfleet.request("DELETE", f"/v1/sandboxes/{sandbox}")
        self._sandfleet.settle()
        return seconds

    def idle_mib(self) -> float:
        before = host.steady_used_mib()
        for _ in range(HELD):
            self.post(f"/{self.post('', template='warm')['id']}/contexts/python/execute", code="1")
        return (host.steady_used_mib() - before) / HELD


def medians_ms(ours: Callable[[], float], dockers: Callable[[], float], rounds: int) -> tuple[float, float]:
    pairs = [(ours(), dockers()) for _ in range(rounds)]
    return 1000 * statistics.median(each for each, _ in pairs), 1000 * statistics.median(each for _, each in pairs)


def workspaces(rig: Rig) -> Findings:
    """workspaces from an image beside its containers: starts, memory, unpacking and compiling"""
    if not rig.engine:
        return Findings(notices=["The section `workspaces` needs Docker."])
    engine: Engine = rig.engine
    starts, jobs = rig.size(15, 3), rig.size(5, 1)
    # Each cold start has a template of its own, so that none finds a base running.
    settings = rig.settings | {"host.overcommit": "200", "templates.warm.warm_min": "2"}
    settings |= {f"templates.cold{number}.extends": '"cold"' for number in range(starts)}
    with fleet.scratch_folder() as folder:
        build = [str(rig.binary), "template", "build", "--data-dir", str(folder / "data"),
                 "--image", f"docker-archive:{make_image(engine, folder)}"]
        for flags in (["cold"], ["warm", "--runtime", "python"]):
            subprocess.run(build + flags, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with fleet.serve_in(folder, "sandfleet", rig.binary, "warm", settings) as sandfleet:
            ours, cold = Workspaces(sandfleet), (f"cold{number}" for number in range(starts))
            true, python = (lambda: in_docker(engine, ["true"])), (lambda: in_docker(engine, ["python3", "-c", "1"]))
            times = {
                "Create and a first command, warm":
                    medians_ms(lambda: ours.time("warm", "commands", argv=["true"]), true, starts),
                "The same with nothing warm":
                    medians_ms(lambda: ours.time(next(cold), "commands", argv=["true"]), true, starts),
                "Create and a first IPython cell, warm":
                    medians_ms(lambda: ours.time("warm", "contexts/python/execute", code="%pwd"), python, starts),
            }
            for name, script in JOBS.items():
                times[name] = medians_ms(lambda: ours.time("warm", "commands", with_creation=False, command=script),
                                         lambda: job_in_docker(engine, script), jobs)
            idle_mib = ours.idle_mib()
    findings = Findings([Table("Workspaces from an image", [
        {"Work": name, "sandfleet, ms": own, "Docker, ms": dockers} for name, (own, dockers) in times.items()])])
    for (name, (own, dockers)), least in zip(times.items(), (50, 4, 15)):
        findings.targets.append(Target(f"{name}: Docker's time over ours", ratio(dockers, own), "at least", least))
    for name in JOBS:
        findings.targets.append(Target(f"{name}: our time over Docker's", ratio(*times[name]), "at most", 1.25))
    findings.targets.append(Target("An idle workspace with a Python context", idle_mib, "at most", 8, unit=" MiB"))
    return findings
