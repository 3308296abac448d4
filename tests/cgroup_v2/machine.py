"""The virtual machine's two accounts, its daemons as clients see them, and what its cgroup tree shows."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import host
from harness import Daemon, stop_worker, unique_sleep, wait_for
from leases import Sandbox

ROOT, USER = 0, 1000
CGROUPS = Path("/sys/fs/cgroup")
CHECKOUT = Path(__file__).parents[2]
SANDFLEET = CHECKOUT / "build/sandfleet"
WITH_CGROUP = CHECKOUT / "scripts/with-cgroup"
# Two templates and one warm sandbox, since emulation is slow.
CONFIG = """
templates.python = {warm_min = 1, warm_max = 1}
templates.workspace = {warm_min = 0, warm_max = 1, memory_mib = 128}
templates.python-data.enabled = false
templates.javascript.enabled = false
templates.shell.enabled = false
"""


class Client(Daemon):
    """The requests of a `Daemon`, to one that the harness has not started. It waits until that daemon listens."""

    def __init__(self, data_dir):
        self.data_dir = data_dir
        url = wait_for(lambda: host.read_or_empty(data_dir / "url"), "the daemon to listen", 120)
        self.port = int(url.rpartition(":")[2])
        self.authorization = {"Authorization": f"Bearer {(data_dir / 'admin.key').read_text().strip()}"}

    def new_workspace(self):
        return Sandbox(self, ttl_s=900)

    def workspace(self, sandbox_id):
        return KnownSandbox(self, sandbox_id)


class KnownSandbox(Sandbox):
    """A sandbox that exists already."""

    def __init__(self, daemon, sandbox_id):
        self.daemon, self.id, self.path = daemon, sandbox_id, f"/v1/sandboxes/{sandbox_id}"


def resume_without_processes(sandbox):
    """Checks that the sandbox is paused and says that its processes were lost, and resumes it."""
    shown = sandbox.call("GET")
    assert shown["state"] == "paused" and shown["processes_lost_at"], shown
    sandbox.call("POST", "/resume", {})


def file_system_of(sandbox):
    return sandbox.output("findmnt --noheadings --output FSTYPE --target .").split()[-1]


def host_uid_of(sandbox):
    marker = unique_sleep()
    sandbox.start(f"sleep {marker}")
    process = wait_for(lambda: sandbox.daemon.find_sleep(marker), "the command to start")
    return int(host.status(process.pid)["Uid"][0])


class Account(contextlib.AbstractContextManager):
    """Runs commands as one user, in a home of their own. They start in the tests' cgroup, which is not delegated."""

    def __init__(self, uid):
        self.uid = uid
        self.home = Path(tempfile.mkdtemp())
        os.chown(self.home, uid, uid)
        self.data_dir = self.home / ".local/share/sandfleet"
        self.config = self.home / "config.toml"
        self.config.write_text(CONFIG)
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(self.home)}
        self.serve = [SANDFLEET, "serve", "--listen", "127.0.0.1:0", "--config", self.config]
        self.doctor = [SANDFLEET, "doctor", "--config", self.config]
        self.started = []

    def program(self, code):
        return [SANDFLEET, "run", "--config", self.config, "-c", code]

    def start(self, *command):
        process = subprocess.Popen(
            command, user=self.uid, group=self.uid, extra_groups=[], env=self.env, cwd=self.home, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.started.append(process)
        return process

    def start_daemon(self, *prefix):
        """Returns its process, once it listens."""
        url = self.data_dir / "url"
        url.unlink(missing_ok=True)
        daemon = self.start(*prefix, *self.serve)
        wait_for(lambda: host.read_or_empty(url) or daemon.poll() is not None, "the daemon to listen")
        assert daemon.poll() is None, daemon.stderr.read()
        return daemon

    def run(self, *command, stdin=""):
        process = self.start(*command)
        stdout, stderr = process.communicate(stdin, timeout=120)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def output(self, *command):
        done = self.run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def __exit__(self, *_):
        for process in self.started:
            with process:
                process.kill()
        stop_worker(self.data_dir)
        shutil.rmtree(self.home)


def as_service(uid, *properties):
    """A prefix for root, which runs a command as a system service of that user."""
    options = [f"--property={text}" for text in properties]
    return ["systemd-run", "--quiet", "--collect", "--wait", "--pipe", "--unit=under-test", f"--uid={uid}", *options]


def sandfleet_cgroups():
    return [folder for folder, _, _ in os.walk(CGROUPS) if "/sandfleet-" in folder]
