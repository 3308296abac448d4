"""The tests of the boot that follows cut_power.py, a day later."""

import re
import time
from datetime import datetime

import pytest

import host
from cut_power import UNSYNCED, UNSYNCED_CONTENT, UPLOAD_CONTENT, WORKSPACES
from machine import CHECKOUT, Client, resume_without_processes
from package import DATA, shell

NOTES = (CHECKOUT / "notes").read_text()
SYNCED = {sandbox_id: int(count) for sandbox_id, count in re.findall(r"^synced (\w+) (\d+)$", NOTES, re.M)}
CUT_AT = float(re.search(r"^time (.+)$", NOTES, re.M)[1])
HOUR_S = 3600


@pytest.fixture(scope="module")
def service():
    (DATA / "url").unlink(missing_ok=True)
    shell("systemctl start multi-user.target")  # What an ordinary boot reaches.
    return Client(DATA)


def test_the_cut_lost_what_was_not_synced_and_lasted_a_day():
    assert host.read_or_empty(UNSYNCED).encode() != UNSYNCED_CONTENT
    assert time.time() - CUT_AT > 20 * HOUR_S


def test_every_workspace_is_paused_and_resumes_with_the_files_that_it_had_synced(service):
    assert len(SYNCED) == WORKSPACES
    for sandbox_id, count in SYNCED.items():
        sandbox = service.workspace(sandbox_id)
        lost_at = datetime.fromisoformat(sandbox.call("GET")["processes_lost_at"]).timestamp()
        assert abs(lost_at - CUT_AT) < HOUR_S
        resume_without_processes(sandbox)
        names = f"(f'{{number}}.synced' for number in range({count}))"
        assert sandbox.value(f"[name for name in {names} if open(name).read() != name * 20_000]") == "[]"
        assert sandbox.output("echo new >unsynced && sync unsynced && cat unsynced") == "new\n"
    assert service.workspace(re.search(r"^uploaded (\w+)$", NOTES, re.M)[1]).read("upload") == UPLOAD_CONTENT
    resting = service.workspace(re.search(r"^flushed (\w+)$", NOTES, re.M)[1])
    resume_without_processes(resting)
    assert resting.read("/opt/plain") == b"flushed\n"


def test_the_ledger_is_sound_and_does_not_count_the_time_without_power(service):
    assert service.output("print(1)") == "1\n"
    assert service.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    middle_us = (CUT_AT + HOUR_S) * 1e6
    before = service.query("SELECT * FROM intervals WHERE start_us < ?", middle_us)
    assert sum(row["state"] == "busy" for row in before) >= WORKSPACES
    for row in before:
        assert row["duration_us"] is not None and row["start_us"] + row["duration_us"] < middle_us, row
    sessions = service.query("SELECT heartbeat_us - started_us AS length_us FROM sessions")
    assert len(sessions) == 2 and all(row["length_us"] < HOUR_S * 1e6 for row in sessions)
