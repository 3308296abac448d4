"""Snapshots and forks of a workspace that has been worked in, beside Docker's and runc's ways to the same."""

import functools
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fleet
import host
import runc
from containers import Engine
from report import Findings, Table, Target, ratio
from rig import Rig
from section_workspaces import IMAGE, LIMITS, Workspaces, container, make_image, medians_ms
from workload import BenchmarkError

FILES, MIB_WRITTEN, MIB_HELD = 20_000, 500, 50
CLIENTS = 4
WRITE_FILES = f"""
import os
for number in range({FILES}):
    os.makedirs(folder := f"/home/user/{{number // 100}}", exist_ok=True)
    with open(f"{{folder}}/{{number}}", "wb") as file:
        file.write(os.urandom(({MIB_WRITTEN} << 20) // {FILES}))
os.sync()
"""
ANSWER = ["test", "-s", "/home/user/0/0"]


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def settle() -> None:
    """Each contender's removals leave work for the disk and the kernel, which must not count against the other."""
    os.sync()
    host.wait_until_quiet()


class Docker:
    """`path` is a container that has written the files."""

    def __init__(self, engine: Engine, path: str) -> None:
        self._engine, self._path = engine, path
        self.images: list[str] = []

    def commit(self) -> float:
        query = f"/commit?container={self._path.rpartition('/')[2]}"
        return seconds_of(lambda: self.images.append(self._engine.call("POST", query, {})["Id"]))

    def run(self, count: int = 1) -> float:
        """The containers are removed after the clock has stopped."""
        paths = []

        def run_one(_: int) -> None:
            config = {"Image": self.images[-1], "Cmd": ANSWER, "HostConfig": LIMITS | {"NetworkMode": "none"}}
            paths.append(path := "/containers/" + self._engine.call("POST", "/containers/create", config)["Id"])
            self._engine.call("POST", f"{path}/start")
            if self._engine.call("POST", f"{path}/wait")["StatusCode"] != 0:
                raise BenchmarkError("a container lacks the committed files")

        with ThreadPoolExecutor(CLIENTS) as clients:
            seconds = seconds_of(lambda: list(clients.map(run_one, range(count))))
        for path in paths:
            self._engine.call("DELETE", f"{path}?force=1")
        settle()
        return seconds


class Branches:
    """One workspace that has written the files."""

    def __init__(self, sandfleet: fleet.Fleet) -> None:
        self._sandfleet, self._post = sandfleet, Workspaces(sandfleet).post
        self._path = "/" + self._post("", ttl_s=3600)["id"]
        self._post(f"{self._path}/commands", argv=["python3", "-c", WRITE_FILES])
        self._post(f"{self._path}/contexts/python/execute", code=f"import os; held = os.urandom({MIB_HELD} << 20)")

    def snapshot(self) -> float:
        self._post(f"{self._path}/commands", command="date > changed; sync")
        return seconds_of(lambda: self._post(f"{self._path}/snapshots", memory=False))

    def start(self) -> float:
        """Each start has a new snapshot, so that none finds a warm sandbox."""
        snapshot = self._post(f"{self._path}/snapshots", memory=False)["id"]
        seconds = self._until_answered(lambda: [self._post("", snapshot=snapshot)], "commands", argv=ANSWER)
        self._sandfleet.request("DELETE", f"/v1/snapshots/{snapshot}")
        return seconds

    def fork_with_context(self) -> float:
        return self._until_answered(lambda: self._fork(memory=True), "contexts/python/execute", code="len(held)")

    def fork_files(self, count: int) -> float:
        return self._until_answered(lambda: self._fork(count=count, memory=False), "commands", argv=ANSWER)

    def _fork(self, **fields: object) -> list[dict[str, str]]:
        return list(self._post(f"{self._path}/fork", **fields)["sandboxes"])

    def _until_answered(self, make: Callable[[], list[dict[str, str]]], route: str, **fields: object) -> float:
        started = time.perf_counter()
        made = make()
        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(functools.partial(self._post, **fields), [f"/{each['id']}/{route}" for each in made]))
        seconds = time.perf_counter() - started
        for each in made:
            self._sandfleet.request("DELETE", f"/v1/sandboxes/{each['id']}")
        self._sandfleet.wait_for("finish its teardown", lambda: self._sandfleet.pool().stopping == 0)
        settle()
        return seconds


def snapshots(rig: Rig) -> Findings:
    """snapshots and forks of a workspace with 20,000 files, beside docker commit, docker run and runc"""
    criu = Path(os.environ.get("SANDFLEET_CRIU", ""))
    if not rig.engine or not criu.is_file():
        return Findings(notices=["The section `snapshots` needs root, Docker and CRIU."])
    engine: Engine = rig.engine
    rounds, slow_rounds = rig.size(15, 5), rig.size(3, 1)
    with fleet.scratch_folder() as folder:
        make_image(engine, folder)
        with (fleet.serve("sandfleet", rig.binary, "workspace", rig.settings, SANDFLEET_CRIU=str(criu)) as sandfleet,
              container(engine, ["python3", "-c", WRITE_FILES]) as written,
              runc.python_holding(MIB_HELD, folder / "root.tar", folder / "runc", criu) as holding):
            if engine.call("POST", f"{written}/wait")["StatusCode"] != 0:
                raise BenchmarkError(f"{IMAGE} could not write the files")
            docker, ours = Docker(engine, written), Branches(sandfleet)
            try:
                rows = [
                    ("A snapshot of the files", "`docker commit`", 50,
                     medians_ms(ours.snapshot, docker.commit, slow_rounds)),
                    ("From a snapshot of files to a command's answer", "`docker run`", 5,
                     medians_ms(ours.start, docker.run, rounds)),
                    ("A fork with a context of 50 MiB, to a cell's answer", "`runc checkpoint` and `restore`", 2,
                     medians_ms(ours.fork_with_context, holding.time_a_copy, rounds)),
                    ("100 forks of files, to each one's answer", "100 of `docker run`", 10,
                     medians_ms(lambda: ours.fork_files(100), lambda: docker.run(100), slow_rounds)),
                ]
            finally:
                for image in docker.images:
                    engine.call("DELETE", f"/images/{image}?force=1")
    findings = Findings([Table("Snapshots and forks", [
        {"Work": work, "sandfleet, ms": own, "Baseline": baseline, "Its ms": theirs}
        for work, baseline, _, (own, theirs) in rows])])
    findings.targets = [Target(f"{work}: the baseline's time over ours", ratio(theirs, own), "at least", least)
                        for work, _, least, (own, theirs) in rows]
    return findings
