"""kill -9 of the daemon, the worker or both, at seeded moments, with runs, uploads and commands in flight."""

import contextlib
import hashlib
import http.client
import itertools
import json
import sqlite3
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import host
from harness import PATIENCE_S, need_root, wait_for, wait_until_gone
from stress import dice, size

ROUNDS = size(6, 100)
CONFIG = "[templates.python]\nwarm_max = 4\n[templates.workspace]\nwarm_min = 1\nwarm_max = 2"
WORKER_HEARTBEAT_US = 250_000
MOST_LATE_US = size(20, 2) * WORKER_HEARTBEAT_US  # A sanitized daemon on a loaded machine learns of an end late.


def attempt(daemon, method, path, body=None):
    """The reply, or None if the connection was refused or dropped."""
    try:
        return daemon.request(method, path, body if body is None or isinstance(body, bytes) else json.dumps(body))
    except (OSError, http.client.HTTPException):
        time.sleep(0.02)
        return None


def digest(content):
    return hashlib.sha256(content).hexdigest()


class Writer:
    """Writes files in one workspace, and remembers for each what it may hold: the last acknowledged content, or any
    that was sent after it."""

    def __init__(self, daemon, chance):
        self.daemon, self.chance, self.allowed, self.writes = daemon, chance, {}, 0
        self.path = f"/v1/sandboxes/{daemon.request('POST', '/v1/sandboxes', json.dumps({'ttl_s': 3600})).json()['id']}"

    def step(self):
        self.writes += 1
        if self.chance.random() < 0.7:
            name, content = f"upload-{self.chance.randrange(20)}", self.chance.randbytes(self.chance.randrange(600_000))
            self.allowed.get(name, set()).add(digest(content))
            reply = attempt(self.daemon, "PUT", f"{self.path}/files?path={name}", content)
        else:
            name, content = f"command-{self.writes}", b"%d" % self.writes
            reply = attempt(self.daemon, "POST", f"{self.path}/commands",
                            {"command": f"printf {self.writes} > {name}; sleep 0.02"})
        if reply and reply.status == 200 and reply.json().get("status", "ok") == "ok":
            self.allowed[name] = {digest(content)}
        elif reply:
            assert reply.status != 404, reply.body
            attempt(self.daemon, "POST", f"{self.path}/resume", {"ttl_s": 3600})

    def assert_nothing_lost(self):
        def listing():
            self.daemon.request("POST", f"{self.path}/resume", "{}")
            reply = self.daemon.request("POST", f"{self.path}/commands", '{"command": "sha256sum * < /dev/null"}')
            assert reply.status != 404, reply.body
            return reply.status == 200 and reply.json()["exit_code"] is not None and reply.json()

        found = {name: sum for sum, name in map(str.split, wait_for(listing, "the workspace")["stdout"].splitlines())}
        assert {name for name, allowed in self.allowed.items() if found.get(name) not in allowed} == set()


class Churn:
    """Creates, pauses and deletes workspaces, and remembers what has been acknowledged."""

    def __init__(self, daemon, chance):
        self.daemon, self.chance, self.live, self.deleted = daemon, chance, set(), set()

    def step(self):
        if len(self.live) < 2:
            if (reply := attempt(self.daemon, "POST", "/v1/sandboxes", {"ttl_s": 3600})) and reply.status == 201:
                self.live.add(reply.json()["id"])
            return
        id = self.chance.choice(sorted(self.live))
        if self.chance.random() < 0.5:
            attempt(self.daemon, "POST", f"/v1/sandboxes/{id}/{self.chance.choice(['pause', 'resume'])}", {})
            return
        self.live.remove(id)
        if (reply := attempt(self.daemon, "DELETE", f"/v1/sandboxes/{id}")) and reply.status == 204:
            self.deleted.add(id)

    def check_and_sweep(self, others):
        listed = {each["id"] for each in self.daemon.get("/v1/sandboxes")["sandboxes"]}
        assert self.live <= listed and not self.deleted & listed
        for id in listed - self.live - others:  # Its creation or its deletion was cut short.
            self.daemon.request("DELETE", f"/v1/sandboxes/{id}")


class Runner:
    def __init__(self, daemon):
        self.daemon, self.answered = daemon, []

    def step(self):
        if (reply := attempt(self.daemon, "POST", "/v1/runs", {"template": "python", "code": "1"})) is not None:
            if reply.status == 200:
                self.answered.append(reply.json()["id"])


@contextlib.contextmanager
def stepping(clients):
    def keep_stepping(client):
        while not is_over.is_set():
            client.step()

    is_over = threading.Event()
    with ThreadPoolExecutor(len(clients)) as executor:
        running = [executor.submit(keep_stepping, client) for client in clients]
        try:
            yield
        finally:
            is_over.set()
    for done in running:
        done.result()


def read_journal(daemon, counted):
    """Adds the worker's own count, which forgets old lines, to `counted`."""
    for line in host.read_or_empty(daemon.data_dir / "worker/usage").splitlines(keepends=True):
        if line.endswith("\n"):
            event, id, at_us = line.split()
            counted.setdefault(int(id), {})[event] = int(at_us)


def assert_ledger_equals(daemon, counted):
    """The ledger has each sandbox once, from the order just before the worker's start to the news of its end."""
    rows = {row["id"]: row for row in daemon.query("""
        SELECT id, created_us, ended_us, sum(duration_us) AS counted_us, sum(duration_us IS NULL) AS open
        FROM sandboxes JOIN intervals ON sandbox_id = id GROUP BY id""")}
    del counted[0]  # The sandbox with which each daemon checks the host.
    assert counted.keys() <= rows.keys()
    for id, row in rows.items():
        assert row["open"] == 0 and abs(row["counted_us"] - (row["ended_us"] - row["created_us"])) < 200_000, row
        if id in counted:
            assert 0 <= counted[id]["began"] - row["created_us"] < size(PATIENCE_S * 10**6, MOST_LATE_US), row
            assert abs(row["ended_us"] - counted[id]["ended"]) < MOST_LATE_US, (row, counted[id])
    ledger_s = sum(row["counted_us"] for row in rows.values()) / 1e6
    worker_s = sum(each["ended"] - each["began"] for each in counted.values()) / 1e6
    print(f"\n{len(counted)} sandboxes: {ledger_s:.1f} s in the ledger, and {worker_s:.1f} s by the worker's count")


def loop_devices_on(folder):
    files = Path("/sys/block").glob("loop*/loop/backing_file")
    return [file for file in files if str(folder) in host.read_or_empty(file)]


def test_kills_lose_nothing_and_leak_nothing(start_daemon):
    need_root()
    daemon, chance = start_daemon(CONFIG, ("python", "workspace")), dice()
    writers = [Writer(daemon, type(chance)(chance.random())) for _ in range(3)]
    churn, runner = Churn(daemon, type(chance)(chance.random())), Runner(daemon)
    processes, cgroups, counted = set(), set(), {}
    victims = itertools.chain.from_iterable(chance.sample(["daemon", "worker", "both"], 3) for _ in itertools.count())
    for victim in itertools.islice(victims, ROUNDS):
        processes.update([daemon.worker], daemon.processes())
        cgroups.update(daemon.cgroups.values())
        with stepping([*writers, churn, runner]):
            time.sleep(chance.uniform(0.1, 0.8))
            {"daemon": daemon.kill, "worker": daemon.kill_worker, "both": daemon.kill_with_worker}[victim]()
            time.sleep(chance.uniform(0, 0.5))
            if victim != "worker":
                daemon.start_again()
        for writer in writers:
            writer.assert_nothing_lost()
        churn.check_and_sweep({writer.path.rpartition("/")[2] for writer in writers})
        read_journal(daemon, counted)

    for left in daemon.get("/v1/sandboxes")["sandboxes"]:
        assert daemon.request("DELETE", f"/v1/sandboxes/{left['id']}").status == 204
    processes.update([daemon.worker], daemon.processes())
    cgroups.update(daemon.cgroups.values())
    daemon.stop()
    read_journal(daemon, counted)

    assert all(len(writer.allowed) > 0 for writer in writers)
    wait_until_gone(processes)
    wait_for(lambda: not loop_devices_on(daemon.data_dir), "the loop devices to go")
    assert [folder for folder in cgroups if folder.exists()] == []
    assert str(daemon.data_dir) not in Path("/proc/self/mountinfo").read_text()
    assert [*daemon.data_dir.glob("worker/archives/*"), *daemon.data_dir.glob("worker/disks/kept/*")] == []
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "sandboxes.db")) as records:
        assert records.execute("SELECT id FROM sandboxes").fetchall() == []
    recorded = Counter(row["id"] for row in daemon.query("SELECT id FROM runs"))
    assert {recorded[id] for id in runner.answered} == {1}
    assert_ledger_equals(daemon, counted)
