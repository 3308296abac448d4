"""What the ledger records, and what survives a crash, a drain and a restart."""

import contextlib
import secrets
import signal
import sqlite3
import subprocess
import time

import pytest

import host
from harness import PATIENCE_S, HeldRun, Reply, stop_worker, table, wait_for, wait_until_gone
from stress import Traffic, assert_nothing_left, load, open_sandboxes

STATES = ("starting_s", "idle_s", "busy_s", "stopping_s")


def test_run_is_in_the_ledger_by_the_time_of_its_reply(daemon):
    labels = {f"{n:x}" * 64: "é" * 128 for n in range(15)} | {"quote": "'); --\""}
    for _ in range(20):
        result = daemon.run("raise SystemExit(3)", labels=labels)
        (row,) = daemon.query("SELECT * FROM runs WHERE id = ?", result["id"])
        assert (row["status"], row["exit_code"]) == ("error", 3)
    stored = daemon.query("SELECT key, value FROM runs, json_each(labels) WHERE runs.id = ?", result["id"])
    assert {label["key"]: label["value"] for label in stored} == labels


def test_costs_add_up_and_survive_a_restart(start_daemon):
    daemon = start_daemon("[host]\nmemory_mib = 1024\novercommit = 1\nusd_per_hour = 3600", ("python", "shell"))
    results = [daemon.run("import time; time.sleep(0.1)"), daemon.run("1 / 0"), daemon.run("true", "shell")]
    costs = daemon.get("/v1/costs")
    groups = {(group["template"], group["backend"]): group["runs"] for group in costs["groups"]}
    assert groups == {("python", "local"): 2, ("shell", "local"): 1, (None, "local"): 0}  # The last is the unused host.
    for name in ("runs", "cost_usd", *STATES):
        assert costs["total"][name] == pytest.approx(sum(group[name] for group in costs["groups"]))
    assert costs["total"]["busy_s"] == pytest.approx(sum(result["run_ms"] for result in results) / 1000, abs=1e-3)
    assert costs["total"]["cost_usd"] > sum(result["cost_usd"] for result in results)  # Idle time is paid for too.
    # A quarter of a host that costs a dollar a second.
    assert results[0]["cost_usd"] == pytest.approx(results[0]["run_ms"] / 1000 / 4, rel=0.01)

    daemon.stop()
    total = start_daemon().get("/v1/costs")["total"]
    assert (total["runs"], total["busy_s"]) == (3, pytest.approx(costs["total"]["busy_s"]))
    assert all(total[name] > costs["total"][name] for name in ("starting_s", "idle_s", "cost_usd"))


def test_live_sandboxes_count_up_to_now(daemon):
    with HeldRun(daemon):
        before, after = (daemon.get("/v1/costs")["total"] for _ in range(2))
    assert all(after[name] > before[name] > 0 for name in ("idle_s", "busy_s", "cost_usd"))


def test_kill_under_load_then_restart(start_daemon):
    crashed = start_daemon()
    with HeldRun(crashed), load(crashed, Traffic(), 100) as answered:
        processes = crashed.processes()
        crashed.kill_with_worker()
        killed_us = time.time() * 1e6
    wait_until_gone(processes)
    (session,) = crashed.query("SELECT heartbeat_us FROM sessions")
    left_open = open_sandboxes(crashed)
    assert left_open

    daemon = start_daemon()
    assert_nothing_left(crashed, processes)
    recorded = [row["id"] for row in daemon.query("SELECT id FROM runs")]
    assert {recorded.count(result["id"]) for result in answered} == {1}
    assert daemon.get("/v1/costs")["total"]["runs"] == len(recorded)
    ends = {row["ended_us"] for row in daemon.query("SELECT id, ended_us FROM sandboxes") if row["id"] in left_open}
    assert session["heartbeat_us"] <= min(ends) and max(ends) <= killed_us
    assert daemon.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]
    assert daemon.output("print(1)") == "1\n"


def test_heartbeat_advances_without_traffic(start_daemon):
    daemon = start_daemon()
    seen = set()
    wait_for(lambda: seen.add(daemon.query("SELECT heartbeat_us FROM sessions")[0]["heartbeat_us"]) or len(seen) >= 3,
             "two heartbeats")


def test_starting_daemon_leaves_a_live_ones_cgroups_alone(daemon, start_daemon):
    with HeldRun(daemon) as held:
        start_daemon().stop()
        assert held.release()["status"] == "ok"
    assert daemon.output("print(1)") == "1\n"


def test_sigterm_finishes_accepted_runs_and_leaves_new_ones_to_the_next_daemon(start_daemon):
    daemon = start_daemon("[host]\nmax_sandboxes = 1\n[templates.python]\nwarm_min = 1")
    with HeldRun(daemon) as held, daemon.send("print('queued')") as queued, daemon.raw_connection():
        daemon.wait_for_queue(1)
        processes = daemon.processes()
        daemon.process.terminate()
        daemon.wait_for_drain()
        later = daemon.send("print('later')")
        assert held.release()["stdout"] == "released\n"
        assert queued.reply().result()["stdout"] == "queued\n"
        daemon.assert_clean_exit()  # With an idle connection still open.
    wait_until_gone(processes)
    assert open_sandboxes(daemon) == set()
    assert not (daemon.data_dir / "url").exists()
    daemon.start_again()
    assert later.reply().result()["stdout"] == "later\n"
    assert daemon.query("SELECT status FROM runs") == [{"status": "ok"}] * 3


@table("drain_s, signals", {"its period ends": (0.2, 1), "a second signal comes": (60, 2)})
def test_drain_cancels_runs_when(start_daemon, drain_s, signals):
    daemon = start_daemon(f"[server]\ndrain_s = {drain_s}")
    with HeldRun(daemon) as held:
        daemon.process.terminate()
        if signals == 2:
            daemon.wait_for_drain()
            daemon.process.terminate()
        result = held.reply().result()
    assert (result["status"], result["exit_code"]) == ("cancelled", None)
    daemon.assert_clean_exit()
    stop_worker(daemon.data_dir)
    assert_nothing_left(daemon, [held.process])


def test_sigterm_under_load_records_exactly_the_answered_runs(start_daemon):
    daemon = start_daemon()
    with load(daemon, Traffic(), 100) as answered:
        daemon.stop()
    assert {result["status"] for result in answered} == {"ok"}
    assert sorted(row["id"] for row in daemon.query("SELECT id FROM runs")) == sorted(run["id"] for run in answered)
    assert open_sandboxes(daemon) == set()


def test_sigterm_does_not_wait_for_slow_starts(start_daemon):
    daemon = start_daemon('[templates.python]\nprepare = ["sleep", "100"]', ready=False)
    wait_for(lambda: daemon.find_sleep("100"), "a start to be under way")
    processes = daemon.processes()
    daemon.stop()
    assert_nothing_left(daemon, processes)


def test_second_daemon_on_the_same_folder_is_refused(start_daemon):
    daemon = start_daemon()
    before = open_sandboxes(daemon)
    second = subprocess.run(daemon.command, env=daemon.env, capture_output=True, text=True, timeout=PATIENCE_S)
    assert second.returncode > 0 and str(daemon.data_dir) in second.stderr
    assert (daemon.data_dir / "url").read_text().strip() == daemon.url
    assert open_sandboxes(daemon) == before
    assert daemon.output("print(1)") == "1\n"


def test_ledger_from_a_newer_version_is_refused(start_daemon):
    daemon = start_daemon()
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "ledger.db")) as ledger:
        assert ledger.execute("PRAGMA user_version").fetchone()[0] >= 1
        ledger.execute("PRAGMA user_version = 9999")
    older = subprocess.run(daemon.command, env=daemon.env, capture_output=True, text=True, timeout=PATIENCE_S)
    assert older.returncode > 0 and "9999" in older.stderr


def test_unwritable_ledger_refuses_runs_until_it_recovers(start_daemon):
    daemon = start_daemon()
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "ledger.db", timeout=PATIENCE_S)) as ledger:
        ledger.execute("BEGIN IMMEDIATE")
        refused = daemon.send("print(1)").reply()
        refused.assert_refusal(503, "ledger_unavailable")
        assert "Retry-After" in refused.headers
        assert daemon.request("GET", "/readyz").status == 503
    daemon.wait_until_ready()
    assert daemon.output("print(1)") == "1\n"


def test_code_output_and_secrets_are_neither_stored_nor_logged(start_daemon):
    secret, label = secrets.token_hex(16), secrets.token_hex(16)
    daemon = start_daemon(f"[templates.python]\nenv = {{FROM_TEMPLATE = '{secret}'}}",
                          env={"SANDFLEET_API_KEY": f"key-{secret}"})
    fields = {"stdin": secret, "env": {"TOKEN": secret}, "files": [{"path": "file", "content": secret}],
              "output_files": ["file"], "labels": {"kept": label}}
    for ending in (f"raise Exception('{secret}')", "import os; os.abort()", "import time; time.sleep(100)"):
        assert secret in daemon.run(f"print('{secret}'); {ending}", timeout_s=1, **fields)["stdout"]
    assert daemon.request("POST", "/v1/runs", f'{{"code": "{secret}').status == 400
    assert daemon.request("GET", "/v1/pools", headers={"Authorization": f"Bearer {secret}"}).status == 401
    with daemon.raw_connection() as connection:
        connection.sendall(f"{secret}\0\r\n\r\n".encode())
        assert Reply.read_from(connection).status == 400

    def everything_kept():
        files = [daemon.log_file, *daemon.data_dir.rglob("*")]
        assert not any(path.name == "volume.xfs" for path in files), "a run must not touch the host's disk"
        return b"".join(path.read_bytes() for path in files if path.is_file())

    kept = everything_kept()
    daemon.stop()
    kept += everything_kept()
    assert (label.encode() in kept, secret.encode() in kept) == (True, False)


def test_sandbox_killed_mid_run_is_lost_and_not_tried_again(start_daemon):
    daemon = start_daemon()
    with HeldRun(daemon) as held:
        (processes,) = (group for group in daemon.sandboxes().values() if held.process in group)
        next(process for process in processes if host.status(process.pid)["NSpid"][-1] == "1").send(signal.SIGKILL)
        result = held.reply().result()
    assert (result["status"], result["exit_code"]) == ("sandbox_lost", None)
    assert daemon.query("SELECT status FROM runs") == [{"status": "sandbox_lost"}]
