"""A container of runc with a Python that holds memory, copied by `runc checkpoint` and `runc restore`."""

import json
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from workload import BenchmarkError

# It answers a signal with a line in a file, since a restored container has no other way out that needs no setup.
PROGRAM = """
import os, signal
held = os.urandom({mib} << 20)
def answer(*_):
    with open("/answers/lines", "a") as lines:
        print(len(held), file=lines)
signal.signal(signal.SIGUSR1, answer)
answer()
while True:
    signal.pause()
"""


class RuncContainer:
    def __init__(self, folder: Path, criu: Path) -> None:
        self._folder = folder
        self._environment = os.environ | {"PATH": f"{criu.parent}:{os.environ['PATH']}"}

    def runc(self, *words: str, check: bool = True) -> None:
        log = self._folder / "log"
        done = subprocess.run(["runc", "--root", self._folder / "state", "--log", log, *words],
                              cwd=self._folder, env=self._environment,
                              stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        if check and done.returncode != 0:
            raise BenchmarkError(f"runc {words[0]} failed: {log.read_text()[-500:]}")

    def await_answer(self) -> None:
        lines, deadline = self._folder / "answers/lines", time.monotonic() + 60
        while not (lines.exists() and lines.read_text()):
            if time.monotonic() > deadline:
                raise BenchmarkError("runc's container does not answer")
            time.sleep(0.001)
        lines.unlink()

    def time_a_copy(self) -> float:
        """The seconds from the start of the checkpoint to the copy's answer. The original runs on."""
        options = ["--manage-cgroups-mode", "soft", "--image-path", "checkpoint"]
        started = time.perf_counter()
        try:
            self.runc("checkpoint", "--leave-running", *options, "original")
            self.runc("restore", "--detach", "--pid-file", "pid", *options, "copy")
            os.kill(int((self._folder / "pid").read_text()), signal.SIGUSR1)
            self.await_answer()
            return time.perf_counter() - started
        finally:
            self.runc("delete", "--force", "copy", check=False)
            shutil.rmtree(self._folder / "checkpoint", ignore_errors=True)


@contextmanager
def python_holding(mib: int, root_tar: Path, folder: Path, criu: Path) -> Iterator[RuncContainer]:
    for name in ("rootfs/answers", "answers"):
        (folder / name).mkdir(parents=True)
    subprocess.run(["tar", "-xf", root_tar, "-C", folder / "rootfs"], check=True)
    container = RuncContainer(folder, criu)
    container.runc("spec")
    spec = json.loads((folder / "config.json").read_text())
    spec["process"] |= {"terminal": False, "rlimits": [], "args": ["python3", "-c", PROGRAM.format(mib=mib)]}
    spec["mounts"] = [mount for mount in spec["mounts"] if mount["type"] != "cgroup"]
    spec["mounts"].append(
        {"destination": "/answers", "type": "bind", "source": str(folder / "answers"), "options": ["bind"]})
    (folder / "config.json").write_text(json.dumps(spec))
    try:
        container.runc("run", "--detach", "original")
        container.await_answer()
        yield container
    finally:
        container.runc("delete", "--force", "original", check=False)
