"""The virtual machine's two accounts, and what its cgroup tree shows."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

ROOT, USER = 0, 1000
CGROUPS = Path("/sys/fs/cgroup")
CHECKOUT = Path(__file__).parents[2]
SANDFLEET = CHECKOUT / "build/sandfleet"
WITH_CGROUP = CHECKOUT / "scripts/with-cgroup"
# One template and one warm sandbox, since emulation is slow.
CONFIG = """
templates.python = {warm_min = 1, warm_max = 1}
templates.python-data.enabled = false
templates.javascript.enabled = false
templates.shell.enabled = false
"""


class Account(contextlib.AbstractContextManager):
    """Runs commands as one user, in a home of their own. They start in the tests' cgroup, which is not delegated."""

    def __init__(self, uid):
        self.uid = uid
        self.home = Path(tempfile.mkdtemp())
        os.chown(self.home, uid, uid)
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
        shutil.rmtree(self.home)


def as_service(uid, *properties):
    """A prefix for root, which runs a command as a system service of that user."""
    options = [f"--property={text}" for text in properties]
    return ["systemd-run", "--quiet", "--collect", "--wait", "--pipe", "--unit=under-test", f"--uid={uid}", *options]


def sandfleet_cgroups():
    return [folder for folder, _, _ in os.walk(CGROUPS) if "/sandfleet-" in folder]
