"""Programs that take all they can. Each ends with the right status, while other runs keep succeeding."""

import contextlib
import ctypes
import os
import socket
import struct
from pathlib import Path

import pytest

import host
from harness import HeldRun, config_with, need, serving, table
from stress import bystander, dice, size

pytestmark = pytest.mark.xdist_group("neighbours")

LIMITS = {"memory_mib": 64, "cpu": 0.25, "max_processes": 24}


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    limits = "".join(f"{name} = {value}\n" for name, value in LIMITS.items())
    config = config_with(f'[templates.greedy]\nextends = "python"\ndisk_mib = 8\n{limits}')
    with serving(tmp_path_factory.mktemp("neighbours"), config) as daemon:
        daemon.assert_limits("greedy", **LIMITS)
        yield daemon


@table("code, timeout_s, expected", {
    "forks": ("import os\nwhile True:\n try: os.fork()\n except OSError: pass", 2, {"status": "timeout"}),
    "allocates": ("kept = []\nwhile True: kept.append(b'x' * 100_000)", 30, {"status": "out_of_memory"}),
    "spins": ("while True: pass", 1, {"status": "timeout"}),
    "floods its output": ("while True: print('x' * 60_000)", 3, {"status": "timeout", "truncated": True}),
    "fills /tmp": ("import os\nfile = os.open('/tmp/a', 65)\ntry:\n while True: os.write(file, bytes(9999))\n"
                   "except OSError as error: exit(error.errno)", 30, {"status": "error", "exit_code": 28}),
})
def test_neighbour_that(crowded, code, timeout_s, expected):
    with bystander(crowded):
        for _ in range(size(1, 3)):
            neighbours = [crowded.send(code, "greedy", timeout_s=timeout_s) for _ in range(size(2, 4))]
            for each in neighbours:
                assert each.reply().result().items() >= expected.items()


def channel_of(daemon, held):
    """The sandbox's end of its channel. No program can reach it, so the test plays a supervisor that is compromised."""
    (processes,) = (group for group in daemon.sandboxes().values() if held.process in group)
    pid = next(each.pid for each in processes if host.status(each.pid)["NSpid"][-1] == "1")
    supervisor, worker = os.pidfd_open(pid), daemon.worker.pid
    pidfd_getfd = 438
    sockets = [int(link.name) for link in Path(f"/proc/{pid}/fd").iterdir() if "socket:" in os.readlink(link)]
    copies = [ctypes.CDLL(None).syscall(pidfd_getfd, supervisor, number, 0) for number in sorted(sockets)]
    os.close(supervisor)
    need(min(copies) >= 0, "the right to take a sandbox's descriptor")
    with contextlib.ExitStack() as stack:
        ends = [stack.enter_context(socket.socket(fileno=copy)) for copy in copies]
        # The worker has made two of them. The first is the one on which it hands out channels.
        _, channel = (end for end in ends
                      if struct.unpack("i", end.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))[0] == worker)
        return open(channel.detach(), "wb", buffering=0)


def test_neighbour_that_writes_garbage_to_its_channel(crowded):
    chance = dice()
    with bystander(crowded):
        for _ in range(size(3, 100)):
            with HeldRun(crowded, "greedy") as held, channel_of(crowded, held) as channel:
                channel.write(chance.choice([b"", b"\1", b"\1\1\1\0\0\0"]) + chance.randbytes(1000))
                assert held.reply().result()["status"] == "sandbox_lost"
            assert not held.process.alive()
    assert crowded.pool("greedy")["error"] is None
