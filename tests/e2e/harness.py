"""Starts real daemons and talks to them as a user would: over HTTP and through the command line."""

import base64
import contextlib
import fcntl
import functools
import http.client
import json
import os
import re
import secrets
import shutil
import signal
import socket
import sqlite3
import struct
import subprocess
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

import host

BINARY = Path(os.environ.get("SANDFLEET_BINARY") or Path(__file__).parents[2] / "build/sandfleet").resolve()
BUILT_IN_TEMPLATES = ("python", "python-data", "javascript", "shell", "workspace", "browser")
SANDBOX_PATH = "/usr/local/bin:/usr/bin:/bin"
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")
PATIENCE_S = 40  # Only a failing test waits this long.
MIB = 2**20


def need(present, what):
    """Skips the test if a prerequisite is absent. In CI the test fails instead."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")


def need_program(name):
    path = shutil.which(name, path=SANDBOX_PATH)
    need(path, name)
    return path


def need_root():
    need(os.geteuid() == 0, "root")


def wait_for(probe, what, patience_s=PATIENCE_S):
    """Returns the first true value of probe(). A long wait probes less often, to leave the CPU to other tests."""
    began = time.monotonic()
    while not (value := probe()):
        waited_s = time.monotonic() - began
        assert waited_s < patience_s, f"gave up waiting for {what}"
        time.sleep(min(0.02 + waited_s / 25, 0.1))
    return value


def table(names, rows):
    """Parametrises a test by a dict from the name of a behaviour to its arguments."""
    return pytest.mark.parametrize(names, list(rows.values()), ids=list(rows))


def in_parallel(function, items, workers):
    with ThreadPoolExecutor(workers) as executor:
        return list(executor.map(function, items))


def source(code):
    return textwrap.dedent(code).lstrip("\n")


def b64(data):
    return base64.b64encode(data).decode()


def unique_sleep():
    """A duration for sleep(1) that no other process has, so that find_sleep() can find that process."""
    return f"120.{secrets.randbelow(10**12):012}"


def environment(**variables):
    """This process's environment, without the variables that could lead to a real daemon or cloud account."""
    theirs = ("SANDFLEET_", "E2B_", "DAYTONA_")
    own = {name: value for name, value in os.environ.items() if not name.startswith(theirs)}
    return own | {"SANDFLEET_CRIU": ""} | variables  # So that no test depends on what the host has installed.


def with_criu():
    """The variables that give a daemon's worker CRIU."""
    need_root()
    need(os.access(criu := os.environ.get("SANDFLEET_CRIU", ""), os.X_OK), "CRIU, which scripts/test installs")
    return {"SANDFLEET_CRIU": criu}


def config_with(config="", templates=("python",)):
    """Disables the built-in templates that a test does not use, which saves their start."""
    unused = (name for name in BUILT_IN_TEMPLATES if name not in templates)
    return source(config) + "".join(f"\n[templates.{name}]\nenabled = false\n" for name in unused)


def with_mount(source, target):
    """A prefix that runs a command in its own mount namespace, where `source` is mounted on `target`."""
    return ["unshare", "--mount", "sh", "-ec", 'mount --bind "$0" "$1"; shift; exec "$@"', source, target]


def cli(*arguments, env, stdin=b"", cwd=None, timeout=120):
    assert "SANDFLEET_DATA_DIR" in env, "the user's own data folder must stay out of reach"
    done = subprocess.run([BINARY, *arguments], env=env, input=stdin, cwd=cwd, capture_output=True, timeout=timeout)
    assert not SANITIZER_REPORT.search(done.stderr.decode(errors="replace")), done.stderr.decode(errors="replace")
    return done


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @classmethod
    def of(cls, response):
        return cls(response.status, response.headers, response.read())

    @classmethod
    def read_from(cls, connection):
        with contextlib.closing(http.client.HTTPResponse(connection)) as response:
            response.begin()
            return cls.of(response)

    def json(self):
        return json.loads(self.body.decode())  # Strict: json.loads lets surrogates through when given bytes.

    def result(self):
        assert self.status == 200, self.body
        return self.json()

    def assert_refusal(self, status, code, *mentions):
        assert self.status == status, self.body[:1000]
        assert self.headers.get_content_type() == "application/problem+json"
        problem = self.json()
        assert (problem["status"], problem["code"]) == (status, code), problem
        assert problem["title"] and problem["detail"]
        for mention in mentions:
            assert mention in problem["detail"]


class PendingRun(contextlib.AbstractContextManager):
    """A request that has been sent, and whose reply is read when the test chooses."""

    def __init__(self, daemon, request, headers=None, path="/v1/runs"):
        self.connection = daemon.connect()
        method, body = ("GET", None) if request is None else ("POST", json.dumps(request))
        self.connection.request(method, path, body, daemon.authorization | (headers or {}))
        self.socket = self.connection.sock

    @functools.cached_property
    def response(self):
        return self.connection.getresponse()

    def reply(self):
        with self:
            return Reply.of(self.response)

    def events(self):
        assert self.response.status == 200, self.response.read()
        assert self.response.headers.get_content_type() == "text/event-stream"
        fields = {}
        for line in self.response:
            if line.strip():
                name, _, value = line.decode().rstrip("\r\n").partition(": ")
                fields[name] = value
            elif "event" in fields:
                yield fields.pop("event"), json.loads(fields.pop("data"))

    def collect(self):
        """The result of a stream, with its output put together as a plain reply has it."""
        with self:
            *output, (last, result) = self.events()
        assert last == "result", result
        for stream in ("stdout", "stderr"):
            assert result[stream] == ""
            result[stream] = "".join(data["data"] for name, data in output if name == stream)
        return result

    def close(self):
        if "response" in vars(self):
            self.response.close()
        self.connection.close()

    def __exit__(self, *_):
        self.close()


class HeldRun(PendingRun):
    """A Python or shell run that keeps its sandbox busy until release(). `process` is the child that the run awaits."""

    def __init__(self, daemon, template="python", before="", headers=None, **fields):
        marker = unique_sleep()
        code = f"{source(before)}\nimport subprocess\nsubprocess.run(['sleep', '{marker}'])\nprint('released')"
        if template == "shell":
            code = f"sleep {marker}; echo released"
        super().__init__(daemon, {"template": template, "code": code, **fields}, headers)
        self.process = wait_for(lambda: daemon.find_sleep(marker), "the held run to start")

    def release(self):
        self.process.send(signal.SIGKILL)
        return self.reply().result()


def copy_data_folder(folder, copy):
    """shutil would fill in the holes of the disks' backing store, which looks as large as the host's disk."""
    copy.parent.mkdir(exist_ok=True)
    subprocess.run(["cp", "-a", folder, copy], check=True)
    return copy


def find_worker(data_dir):
    """The worker that holds a data folder, or None."""
    try:
        lock = os.open(data_dir / "worker.lock", os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        kind, _, _, _, pid = struct.unpack("hhqqi", fcntl.fcntl(lock, fcntl.F_GETLK, struct.pack("hhqqi", *[0] * 5)))
    finally:
        os.close(lock)
    return None if kind == fcntl.F_UNLCK else host.Process.of(pid)


def stop_worker(data_dir):
    """Has a data folder's worker save its sandboxes and exit, if there is one, and checks what it has logged."""
    if worker := find_worker(data_dir):
        worker.send(signal.SIGTERM)
        wait_until_gone([worker])
    for log in data_dir.glob("worker*/log"):
        assert not SANITIZER_REPORT.search(log.read_text(errors="replace")), log.read_text(errors="replace")


class Daemon:
    """One `sandfleet serve` on loopback, with its files in `folder`. serving() starts it and checks how it ends.

    `through` is a prefix for its command line, such as `taskset`.
    """

    host = "127.0.0.1"

    def __init__(self, folder, config, env=None, through=(), port=0, **popen_options):
        self.data_dir = folder / "data"
        self.config_file = folder / "config.toml"
        self.log_file = folder / f"daemon-{secrets.token_hex(4)}.log"
        self.config_file.write_text(config)
        self.env = environment(**(env or {}))
        self.killed = False
        self.cgroups_by_name = {}
        self.command = [
            BINARY, "serve", "--listen", f"127.0.0.1:{port}", "--data-dir", self.data_dir,
            "--config", self.config_file]
        self.through, self.popen_options = through, popen_options
        self.launch()

    def launch(self):
        (self.data_dir / "url").unlink(missing_ok=True)  # A killed daemon leaves it, and its port may be reused.
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen([*self.through, *self.command], env=self.env, stdin=subprocess.DEVNULL,
                                            stdout=log, stderr=log, **self.popen_options)
        self.pid, self.killed = self.process.pid, False

    def start_again(self):
        """Starts the next daemon on the same folder, once this one has ended. This object then stands for that one."""
        self.assert_clean_exit()
        self.launch()
        self.wait_until_listening()

    def restart(self, signal_number=signal.SIGTERM):
        self.killed = signal_number == signal.SIGKILL
        self.process.send_signal(signal_number)
        self.start_again()

    def wait_until_listening(self):
        def url():
            self.assert_healthy()
            return re.match(r"http://127\.0\.0\.1:(\d+)", host.read_or_empty(self.data_dir / "url"))

        found = wait_for(url, "the daemon's url file")
        self.url, self.port = found[0], int(found[1])
        self.key = self.env.get("SANDFLEET_API_KEY") or (self.data_dir / "admin.key").read_text().strip()
        self.authorization = {"Authorization": f"Bearer {self.key}"}
        assert all(folder.is_dir() for folder in self.cgroups.values()), self.cgroups

    @property
    def worker(self):
        return find_worker(self.data_dir)

    @property
    def cgroups(self):
        """The top cgroup of the latest worker, by controller."""
        name = re.findall(r"cgroup (sandfleet-[\w-]+)", self.log())[-1]
        if name not in self.cgroups_by_name:
            self.cgroups_by_name[name] = {
                controller: (own.parent if own.name == "sandfleet-daemon" else own) / name
                for controller, own in host.cgroups(self.worker.pid).items()}
        return self.cgroups_by_name[name]

    def wait_until_ready(self):
        wait_for(lambda: self.request("GET", "/readyz").status == 200, "/readyz", 3 * PATIENCE_S)

    def log(self):
        return self.log_file.read_text(errors="replace")

    def assert_healthy(self):
        assert self.process.poll() is None, f"the daemon exited with {self.process.returncode}:\n{self.log()}"
        assert not SANITIZER_REPORT.search(self.log()), self.log()

    def kill(self):
        self.killed = True
        self.process.kill()
        self.process.wait()

    def kill_worker(self):
        worker = wait_for(lambda: self.worker, "a worker")
        worker.send(signal.SIGKILL)
        wait_until_gone([worker])

    def kill_with_worker(self):
        """As when the machine goes down: neither process can act on the other's end."""
        self.process.send_signal(signal.SIGSTOP)
        self.kill_worker()
        self.kill()

    def wait_for_drain(self):
        wait_for(lambda: "draining" in self.log(), "the drain to begin")

    def reload(self, config):
        """Returns the reason why the daemon refused the new config, or None."""
        def outcomes():
            return len(re.findall("reloaded the config|not reloaded", self.log()))

        before = outcomes()
        self.config_file.write_text(config)
        self.process.send_signal(signal.SIGHUP)
        wait_for(lambda: outcomes() > before, "the reload")
        return self.get("/v1/pools")["reload_error"]

    def stop(self):
        self.process.send_signal(signal.SIGINT)  # SIGTERM would leave the worker and its sandboxes running.
        try:
            self.assert_clean_exit()
        finally:
            stop_worker(self.data_dir)

    def assert_clean_exit(self):
        try:
            self.process.wait(PATIENCE_S)
        except subprocess.TimeoutExpired:
            self.kill()
            pytest.fail(f"the daemon did not exit:\n{self.log()}")
        assert self.killed or self.process.returncode == 0, f"exit code {self.process.returncode}:\n{self.log()}"
        assert not SANITIZER_REPORT.search(self.log()), self.log()

    def connect(self):
        return http.client.HTTPConnection(self.host, self.port, timeout=2 * PATIENCE_S)

    def raw_connection(self):
        return socket.create_connection((self.host, self.port), timeout=PATIENCE_S)

    def head(self, *headers):
        """The start of a request for a run, for tests that write HTTP themselves."""
        lines = ["POST /v1/runs HTTP/1.1", "Host: localhost", f"Authorization: Bearer {self.key}", *headers]
        return "\r\n".join([*lines, "", ""]).encode()

    def request(self, method, path, body=None, headers=None):
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body, self.authorization if headers is None else headers)
            return Reply.of(connection.getresponse())

    def get(self, path):
        return self.request("GET", path).result()

    def send(self, code, template="python", **fields):
        return PendingRun(self, {"template": template, "code": source(code), **fields})

    def run(self, code, template="python", **fields):
        pending = self.send(code, template, **fields)
        return pending.collect() if fields.get("stream") else pending.reply().result()

    def output(self, code, template="python", **fields):
        """The stdout of a program that must succeed."""
        result = self.run(code, template, **fields)
        assert result["status"] == "ok", f"{result['status']}, {result['exit_code']}: {result['stderr']}"
        return result["stdout"]

    def pool(self, template="python", backend=None):
        return next(pool for pool in self.get("/v1/pools")["pools"]
                    if pool["template"] == template and backend in (None, pool["backend"]))

    def wait_for_pool(self, template="python", backend=None, **expected):
        wait_for(lambda: expected.items() <= self.pool(template, backend).items(),
                 f"the pool of {template} to have {expected}")

    def wait_for_queue(self, length):
        wait_for(lambda: self.get("/v1/pools")["queued"] == length, f"a queue of {length}")

    def client_environment(self):
        return environment(SANDFLEET_DATA_DIR=str(self.data_dir), SANDFLEET_URL=self.url)

    def cli(self, *arguments, **options):
        return cli(*arguments, env=self.client_environment(), **options)

    def doctor(self, backend):
        env = self.env | {"SANDFLEET_DATA_DIR": str(self.data_dir)}
        done = cli("doctor", "--backend", backend, "--config", self.config_file, env=env)
        assert done.returncode == 0, done.stdout
        return done.stdout.decode()

    def query(self, sql, *parameters):
        with contextlib.closing(sqlite3.connect(f"file:{self.data_dir}/ledger.db?mode=ro", uri=True)) as ledger:
            ledger.row_factory = sqlite3.Row
            return [dict(row) for row in ledger.execute(sql, parameters)]

    def processes(self):
        """The processes of all bases and sandboxes."""
        worker = self.worker
        return host.descendants(worker.pid) if worker else []

    def find_sleep(self, marker):
        return next((process for process in self.processes() if process.argv()[1:] == [marker]), None)

    def sandboxes(self):
        """The live processes of each sandbox, by the name of its cgroup."""
        found = {}
        for process in self.processes():
            cgroup = host.cgroups(process.pid).get("pids")
            if cgroup and cgroup.parent == self.cgroups["pids"] / "sandboxes":
                found.setdefault(cgroup.name, []).append(process)
        return found

    def bases(self):
        """The cgroup of each zygote and spawner."""
        return [self.cgroups["pids"] / "bases" / name
                for name in os.listdir(self.cgroups["pids"] / "bases") if name.isdigit()]

    def assert_limits(self, template, **expected):
        """Call before a program that exhausts something, so that a missing limit cannot hurt the host."""
        with HeldRun(self, template) as held:
            limits = host.cgroup_limits(held.process.pid)
            held.release()
        assert {name: limits[name] for name in expected} == expected


@contextlib.contextmanager
def serving(folder, config, ready=True, **options):
    daemon = Daemon(folder, config, **options)
    try:
        daemon.wait_until_listening()
        if ready:
            daemon.wait_until_ready()
        yield daemon
    finally:
        daemon.stop()


def find_sleep(root, marker):
    return next((process for process in host.descendants(root) if process.argv()[1:] == [marker]), None)


def wait_until_gone(processes):
    wait_for(lambda: not any(process.alive() for process in processes), f"the end of {processes}")
