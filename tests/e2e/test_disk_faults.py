"""A ledger on a disk that fills up, or that can no longer be written."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from harness import MIB, Daemon, HeldRun, config_with, need, need_root, wait_for


def assert_refuses_and_then_resumes(daemon, fault, cause):
    with HeldRun(daemon) as held, fault:
        answered = []
        while (reply := daemon.send("").reply()).status == 200:  # The files may have room left in them.
            answered.append(reply.json()["id"])
            assert len(answered) < 2000
        reply.assert_refusal(503, "ledger_unavailable", cause)
        ran = int("the code ran" in reply.json()["detail"])
        for path, body in [("/v1/runs", '{"template": "python", "code": ""}'),
                           ("/v1/sandboxes", '{"template": "python"}')] * 2:
            later = daemon.request("POST", path, body)
            later.assert_refusal(503, "ledger_unavailable", cause)
            assert "the code ran" not in later.json()["detail"] and "Retry-After" in later.headers
        assert cause in daemon.request("GET", "/readyz").body.decode()
        daemon.wait_for_pool(starting=0)
        held.process.send(9)
        held.reply().assert_refusal(503, "ledger_unavailable", "the code ran")
    daemon.wait_until_ready()
    assert daemon.output("print(1)") == "1\n"
    assert daemon.get("/v1/costs")["total"]["runs"] == len(answered) + ran + 2
    assert all(daemon.get(f"/v1/runs/{id}")["status"] == "ok" for id in answered)


@contextlib.contextmanager
def filled(folder):
    disk = os.statvfs(folder)
    assert disk.f_blocks * disk.f_frsize == 8 * MIB, "this is not the small disk"
    with open(folder / "filler", "wb", buffering=0) as filler:
        filler.write(bytes(8 * MIB))
    assert os.statvfs(folder).f_bavail == 0
    yield
    (folder / "filler").unlink()


def test_full_disk(tmp_path):
    need_root()
    (data := tmp_path / "data").mkdir()
    small_disk = ["unshare", "--mount", "sh", "-ec", 'mount -t tmpfs -o size=8m,mode=700 tmpfs "$0"; exec "$@"', data]
    daemon = Daemon(tmp_path, config_with(), through=small_disk)
    try:
        daemon.data_dir = Path(f"/proc/{daemon.pid}/root{data}")
        daemon.wait_until_listening()
        daemon.wait_until_ready()
        assert_refuses_and_then_resumes(daemon, filled(daemon.data_dir), "disk is full")
    finally:
        daemon.stop()


@contextlib.contextmanager
def immutable(files):
    """A disk cannot be made read-only while a file on it is open for writing. This fails each write as that would."""
    subprocess.run(["chattr", "+i", *files], check=True)
    try:
        yield
    finally:
        subprocess.run(["chattr", "-i", *files], check=True)


@pytest.fixture
def can_be_immutable(tmp_path):
    need_root()
    with open(tmp_path / "probe", "wb", buffering=0) as probe:
        is_refused = False
        with contextlib.suppress(subprocess.CalledProcessError), immutable([probe.name]):
            try:
                probe.write(b"x")
            except PermissionError:
                is_refused = True
    need(is_refused, "a temporary folder where chattr +i stops writes, as on ext4")


def read_only_ledger(daemon):
    return immutable([daemon.data_dir / name for name in ("ledger.db", "ledger.db-wal")])


def test_read_only_disk(can_be_immutable, start_daemon):
    daemon = start_daemon()
    assert_refuses_and_then_resumes(daemon, read_only_ledger(daemon), "disk I/O error")
    wait_for(lambda: "can be written again" in daemon.log(), "the log to say so")


@pytest.mark.parametrize("headers", [{}, {"Idempotency-Key": "k"}], ids=["plain", "keyed"])
def test_stream_that_has_begun_ends_with_the_refusal(can_be_immutable, start_daemon, headers):
    daemon = start_daemon()
    with HeldRun(daemon, before="print('started', flush=True)", headers=headers, stream=True) as held:
        events = held.events()
        assert next(events)[0] == "stdout"
        with read_only_ledger(daemon):
            held.process.send(9)
            *_, (last, refusal) = events
    assert (last, refusal["code"]) == ("error", "ledger_unavailable")
