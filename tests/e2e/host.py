"""What the host shows of a daemon from outside: processes and cgroups, on cgroup v1 and v2."""

import contextlib
import functools
import os
from dataclasses import dataclass
from pathlib import Path

CONTROLLERS = ("memory", "cpu", "pids")


def read_or_empty(path):
    """Processes and cgroups vanish while we look at them."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def stat_fields(pid):
    return read_or_empty(f"/proc/{pid}/stat").rpartition(")")[2].split()


@dataclass(frozen=True)
class Process:
    """A pid with its start time, so that a reused pid is not taken for the same process."""

    pid: int
    started: str

    @classmethod
    def of(cls, pid):
        """None if the process has gone."""
        fields = stat_fields(pid)
        return cls(pid, fields[19]) if fields else None

    def alive(self):
        fields = stat_fields(self.pid)
        return bool(fields) and fields[19] == self.started and fields[0] not in "ZX"

    def argv(self):
        return read_or_empty(f"/proc/{self.pid}/cmdline").split("\0")[:-1]

    def send(self, signal_number):
        with contextlib.suppress(ProcessLookupError):
            if self.alive():
                os.kill(self.pid, signal_number)


def status(pid):
    pairs = (line.split(":", 1) for line in read_or_empty(f"/proc/{pid}/status").splitlines())
    return {name: value.split() for name, value in pairs}


def count_descriptors(pid):
    """Zero for a process that has gone, or that we may not inspect."""
    try:
        return len(os.listdir(f"/proc/{pid}/fd"))
    except OSError:
        return 0


def descendants(root):
    children = {}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        if fields := stat_fields(pid):
            children.setdefault(int(fields[1]), []).append(Process(pid, fields[19]))
    found = list(children.pop(root, []))
    for process in found:
        found.extend(children.pop(process.pid, []))
    return [process for process in found if process.alive()]


@functools.cache
def cgroup_mounts():
    """The root and the mount point of each controller's hierarchy. cgroup v2's is under the empty name."""
    mounts = {}
    for line in Path("/proc/self/mountinfo").read_text().splitlines():
        fields = line.split()
        if fields[-3] in ("cgroup", "cgroup2"):
            names = fields[-1].split(",") if fields[-3] == "cgroup" else [""]
            mounts.update(dict.fromkeys(names, (fields[3], fields[4])))
    return mounts


def cgroups(pid):
    """The folder of the process's cgroup for each controller."""
    paths = {}
    for line in read_or_empty(f"/proc/{pid}/cgroup").splitlines():
        _, names, path = line.split(":", 2)
        paths.update(dict.fromkeys(names.split(","), path))
    folders = {}
    for controller in CONTROLLERS if paths else ():
        hierarchy = controller if controller in paths else ""
        root, mount_point = cgroup_mounts()[hierarchy]
        folders[controller] = Path(mount_point, os.path.relpath(paths[hierarchy], root))
    return folders


def cgroup_memory_limit(folder):
    text = read_or_empty(folder / "memory.max") or read_or_empty(folder / "memory.limit_in_bytes")
    return float(text.replace("max", "inf"))


def cgroup_memory(folder):
    return int(read_or_empty(folder / "memory.current") or (folder / "memory.usage_in_bytes").read_text())


def some_core():
    return max(os.sched_getaffinity(0))


def cgroup_limits(pid):
    folders = cgroups(pid)

    def first(controller, *names):
        return " ".join(read_or_empty(folders[controller] / name) for name in names).split()

    quota, period = first("cpu", "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return {
        "memory_mib": int(first("memory", "memory.max", "memory.limit_in_bytes")[0]) / 2**20,
        "cpu": int(quota) / int(period),
        "max_processes": int(first("pids", "pids.max")[0]),
    }
