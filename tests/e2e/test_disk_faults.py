"""A ledger on a disk that fills up, or that can no longer be written."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import MIB, Daemon, HeldRun, config_with, need, need_root, wait_for, wait_until_gone
from leases import Sandbox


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


@contextlib.contextmanager
def serving_on_small_disk(folder, size_mib, config=""):
    """Only the processes of one mount namespace see the disk."""
    need_root()
    (data := folder / "data").mkdir()
    script = f'mount -t tmpfs -o size={size_mib}m,mode=700 tmpfs "$0"; echo; read _'
    holding = ["unshare", "--mount", "sh", "-ec", script, data]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        daemon = Daemon(folder, config_with(config), through=["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"])
        try:
            daemon.data_dir = Path(f"/proc/{holder.pid}/root{data}")
            daemon.wait_until_listening()
            daemon.wait_until_ready()
            yield daemon
        finally:
            daemon.stop()


def test_full_disk(tmp_path):
    with serving_on_small_disk(tmp_path, 8) as daemon:
        assert_refuses_and_then_resumes(daemon, filled(daemon.data_dir), "disk is full")


def test_files_in_memory_wait_in_the_worker_until_the_disk_has_room(tmp_path):
    room_for_two = """
        host = {memory_mib = 1024, overcommit = 1}
        leases.max_share = 0.5
        [templates.python]
        memory_mib = 256"""
    with serving_on_small_disk(tmp_path, 64, room_for_two) as daemon:  # Half of the disk is the ledger's reserve.
        (filler := daemon.data_dir / "filler").write_bytes(bytes(20 * MIB))
        kept, too_large = Sandbox(daemon, template="python"), Sandbox(daemon, template="python")
        kept.output("head -c 16M /dev/urandom > file; md5sum file > sum")
        too_large.output("head -c 33M /dev/zero > file")
        kept.request("POST", "/pause").assert_refusal(507, "disk_full")
        worker = daemon.worker
        daemon.restart(signal.SIGINT)
        assert "keeps them in memory" in daemon.log() and daemon.worker.pid == worker.pid
        only_one_fits = Sandbox(daemon, template="python")  # The files take memory.
        daemon.request("POST", "/v1/sandboxes", '{"template": "python"}').assert_refusal(429, "limit_reached")
        only_one_fits.call("DELETE")
        wait_for(lambda: kept.request("POST", "/resume").status == 507, "a refusal for the disk")
        too_large.call("DELETE")
        daemon.process.send_signal(signal.SIGINT)
        daemon.assert_clean_exit()
        assert worker.alive()

        filler.unlink()
        wait_until_gone([worker])
        daemon.start_again()
        kept.call("POST", "/resume")
        assert kept.output("md5sum --check sum && rm file") == "file: OK\n"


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
