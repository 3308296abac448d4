"""Background load and measurements for the tests of faults."""

import contextlib
import http.client
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import host
from harness import wait_for, wait_until_gone


def size(short, long):
    """Chooses how large a test is. scripts/test-long asks for the long form."""
    return long if os.environ.get("SANDFLEET_TEST_LONG") else short


def dice():
    return random.Random(os.environ.get("SANDFLEET_TEST_SEED", "1"))


def memory_mib(daemon, measure="VmRSS"):
    return int(host.status(daemon.pid)[measure][0]) / 1024


def is_sanitized(daemon):
    """ASan holds freed memory back, so the size of such a daemon says little. Mark the test `release_build`."""
    return "libasan" in host.read_or_empty(f"/proc/{daemon.pid}/maps")


@dataclass
class Traffic:
    answered: list = field(default_factory=list)
    unanswered: list = field(default_factory=list)


@contextlib.contextmanager
def load(daemon, traffic, at_least, clients=6):
    """Sends runs until the block ends or nothing listens any more. Yields the list of answered runs in `traffic`."""
    before, finished = len(traffic.answered), threading.Event()

    def client():
        try:
            while not finished.is_set():
                traffic.answered.append(daemon.send("print(1)").reply().result())
        except (OSError, http.client.HTTPException) as error:
            traffic.unanswered.append(error)

    with ThreadPoolExecutor(clients) as executor:
        running = [executor.submit(client) for _ in range(clients)]
        try:
            wait_for(lambda: len(traffic.answered) >= before + at_least, "the load to build up")
            yield traffic.answered
        finally:
            finished.set()
    for done in running:
        done.result()


@contextlib.contextmanager
def bystander(daemon):
    """A client that sends runs for as long as the block lasts. Every run must succeed."""
    finished = threading.Event()

    def client():
        while not finished.wait(0.02):
            assert daemon.output("print(1)") == "1\n"
        assert daemon.output("print(2)") == "2\n"

    with ThreadPoolExecutor(1) as executor:
        running = executor.submit(client)
        try:
            yield
        finally:
            finished.set()
    running.result()


def open_sandboxes(daemon):
    return {row["id"] for row in daemon.query("SELECT id FROM sandboxes WHERE ended_us IS NULL")}


def assert_nothing_left(daemon, processes):
    wait_until_gone(processes)
    assert [folder for folder in daemon.cgroups.values() if folder.exists()] == []
    mounts = Path("/proc/self/mountinfo").read_text()
    assert str(daemon.data_dir) not in mounts and daemon.cgroups["pids"].name not in mounts


def sandbox_cgroups(daemon):
    return {int(each.name) for tree in daemon.cgroups.values() for each in (tree / "sandboxes").glob("[0-9]*")}
