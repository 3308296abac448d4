"""The ledger against a lost file, a power cut and a second writer."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import (PendingRun, cli, config_with, copy_data_folder, environment, in_parallel, need_program, serving,
                     table, unique_sleep, wait_for)


def in_folder(folder, *arguments):
    # A `serve` that is not refused runs into this timeout.
    return cli(*arguments, env=environment(SANDFLEET_DATA_DIR=str(folder)), timeout=30)


@pytest.fixture(scope="module")
def used_folder(tmp_path_factory):
    """The data folder of a daemon that has stopped, with a key for the tenant acme."""
    with serving(tmp_path_factory.mktemp("used"), config_with()) as daemon:
        assert daemon.cli("keys", "create", "acme").returncode == 0
    return daemon.data_dir


@pytest.fixture
def folder(used_folder, tmp_path):
    return copy_data_folder(used_folder, tmp_path / "data")


def drop_tables(ledger):
    ledger.unlink()
    with contextlib.closing(sqlite3.connect(ledger)) as database:
        database.execute("VACUUM")


@table("lose, state", {
    "deleted": (Path.unlink, b"missing"),
    "truncated": (lambda ledger: os.truncate(ledger, 0), b"empty"),
    "without tables": (drop_tables, b"empty"),
})
def test_lost_ledger_is_refused_by_every_command(used_folder, folder, tmp_path, lose, state):
    lose(folder / "ledger.db")
    for command in (("keys", "create", "globex"), ("serve", "--listen=127.0.0.1:0"),
                    ("backup", "--keys-only", "--data-dir", used_folder, folder)):
        refused = in_folder(folder, *command)
        assert refused.returncode == 1, command
        assert all(words in refused.stderr for words in (state, b"put a backup", b"sandfleet new-ledger")), command
    for command in (("report",), ("keys", "list"), ("adjust", "--usd=1", "--reason=x"), ("backup", tmp_path / "copy")):
        assert in_folder(folder, *command).returncode == 1, command


def test_ledger_that_only_ever_had_keys_is_missed_too(tmp_path):
    assert in_folder(tmp_path, "keys", "create", "acme").returncode == 0
    for file in tmp_path.glob("ledger.db*"):
        file.unlink()
    assert b"has had a ledger" in in_folder(tmp_path, "keys", "create", "acme").stderr


def test_refusal_keeps_the_lost_ledgers_log(folder):
    os.truncate(folder / "ledger.db", 0)
    (folder / "ledger.db-wal").write_text("the last commits")
    for command in (("keys", "list"), ("report",)):
        assert in_folder(folder, *command).returncode == 1
    assert in_folder(folder, "new-ledger").returncode == 0
    assert (folder / "ledger.db-wal.lost").read_text() == "the last commits"


def test_lost_ledger_is_restored_or_begun_afresh_on_purpose(used_folder, folder, start_daemon):
    assert b"is left as it is" in in_folder(folder, "new-ledger").stderr
    (folder / "ledger.db").unlink()
    assert in_folder(used_folder, "backup", folder).returncode == 0
    assert b"acme" in in_folder(folder, "keys", "list").stdout

    (folder / "ledger.db").unlink()
    assert in_folder(folder, "new-ledger").returncode == 0
    daemon = start_daemon()
    assert daemon.get("/v1/keys")["keys"] == [] and daemon.output("print(1)") == "1\n"


@pytest.mark.parametrize("first_reader", [None, "report", "backup"])
def test_backup_is_restored_whole_beside_a_killed_daemons_log(start_daemon, tmp_path, first_reader):
    daemon = start_daemon()
    kept = daemon.run("")["id"]
    assert daemon.cli("backup", tmp_path / "copy.db").returncode == 0
    daemon.run("")
    daemon.kill()
    shutil.copy(tmp_path / "copy.db", daemon.data_dir / "ledger.db")
    if first_reader:
        destination = [tmp_path / "second.db"] if first_reader == "backup" else []
        assert in_folder(daemon.data_dir, first_reader, *destination).returncode == 0
    restored = start_daemon()
    assert restored.query("SELECT id FROM runs") == [{"id": kept}]
    assert restored.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]


def test_first_start_that_fails_leaves_a_folder_that_can_be_used(tmp_path, start_daemon):
    assert in_folder(tmp_path / "data", "serve", "--listen=nonsense").returncode == 1
    assert start_daemon().output("print(1)") == "1\n"


def test_only_a_keyed_run_waits_for_the_disk_and_its_code_starts_after(start_daemon, tmp_path):
    shim, gate = tmp_path / "hold_syncs.so", tmp_path / "held"
    source = Path(__file__).with_name("hold_syncs.c")
    subprocess.run([need_program("gcc"), "-shared", "-fPIC", source, "-o", shim], check=True)
    asan_options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    daemon = start_daemon(env={"LD_PRELOAD": str(shim), "HOLD_SYNCS": str(gate), "ASAN_OPTIONS": asan_options})
    marker = unique_sleep()

    def held_syncs():
        return len(gate.read_text().split())

    gate.touch()
    try:
        assert daemon.output("print(1)") == "1\n"
        wait_for(held_syncs, "a sync in the background")
        assert daemon.output("print(2)") == "2\n"

        request = {"template": "python", "code": f"import os; os.system('sleep {marker}')"}
        keyed = PendingRun(daemon, request, {"Idempotency-Key": "once"})
        wait_for(lambda: daemon.query("SELECT 1 FROM run_keys"), "the key's row")
        assert daemon.output("import time; time.sleep(0.3); print(3)") == "3\n"
        assert not daemon.find_sleep(marker)
    finally:
        gate.unlink()
    with keyed:
        wait_for(lambda: daemon.find_sleep(marker), "the code to start")
        assert len(daemon.query("SELECT 1 FROM run_keys")) == 1
        daemon.kill()


def test_writers_take_turns(start_daemon):
    daemon = start_daemon()
    with ThreadPoolExecutor() as executor:
        data_dir = os.open(daemon.data_dir, os.O_RDONLY)
        try:
            fcntl.flock(data_dir, fcntl.LOCK_EX)  # As another writer does.
            commands = [executor.submit(daemon.cli, "adjust", "--usd=1", "--reason=x"),
                        executor.submit(daemon.cli, "keys", "create", "acme")]
            daemon.send("").reply().assert_refusal(503, "ledger_unavailable", "another writer")
            assert daemon.query("SELECT 1 FROM adjustments UNION ALL SELECT 1 FROM api_keys") == []
        finally:
            os.close(data_dir)
        assert [command.result().returncode for command in commands] == [0, 0]
    daemon.wait_until_ready()

    def run_and_adjust(_):
        return daemon.run("")["status"], daemon.cli("adjust", "--usd=1", "--reason=x").returncode

    assert set(in_parallel(run_and_adjust, range(8), 4)) == {("ok", 0)}
    assert daemon.query("SELECT sum(usd) usd FROM adjustments") == [{"usd": 9}]
    assert daemon.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
