"""A long-lived sandbox whose processes cannot go on comes back paused, with its files."""

import json
import shutil
import signal
import sqlite3
from contextlib import closing

from harness import config_with, find_worker, need_root, serving, table, wait_for, wait_until_gone
from leases import Sandbox, as_tenant
from stress import assert_nothing_left, open_sandboxes

WORKSPACE = ("workspace",)
FILL = "mkdir -p a/b; echo deep > a/b/c; ln -s a/b/c link; chmod 500 a"
by_each_storage = table("storage", {"on disk": "disk", "in memory": "memory"})


def pool(storage, more=""):
    if storage == "disk":
        need_root()
    return f'{more}\n[templates.workspace]\nwarm_min = 1\nwarm_max = 1\nstorage = "{storage}"\n'


def saved_files(daemon):
    return [path.name for pattern in ("worker*/archives/*", "worker*/disks/kept/*")
            for path in daemon.data_dir.glob(pattern)]


def filled_sandbox(daemon, **fields):
    sandbox = Sandbox(daemon, **fields)
    sandbox.output(FILL)
    sandbox.cell("variable = 1")
    sandbox.start("sleep 100")
    return sandbox


def assert_comes_back(sandbox):
    shown = wait_for(lambda: (now := sandbox.call("GET"))["processes_lost_at"] and now, "the loss to be noticed")
    assert shown["state"] == "paused"
    sandbox.request("POST", "/commands", {"command": "true"}).assert_refusal(
        409, "sandbox_paused", "processes were lost", shown["processes_lost_at"])
    resumed = sandbox.call("POST", "/resume")
    assert resumed["state"] == "running" and resumed["cost_usd"] >= shown["cost_usd"] > 0
    assert sandbox.call("GET", "/commands")["commands"] == []
    assert sandbox.output("cat link; stat -c '%a %U' a; echo new > new") == "deep\n500 user\n"
    assert sandbox.value("import os; 'variable' in dir(), sorted(os.listdir())") == "(False, ['a', 'link', 'new'])"


@by_each_storage
def test_ctrl_c_saves_and_leaves_nothing_running(start_daemon, storage):
    daemon = start_daemon(pool(storage), WORKSPACE)
    sandbox, frozen = filled_sandbox(daemon), filled_sandbox(daemon)
    frozen.call("POST", "/pause")
    processes = [daemon.worker, *daemon.processes()]
    daemon.process.send_signal(signal.SIGINT)
    daemon.assert_clean_exit()
    assert_nothing_left(daemon, processes)
    assert open_sandboxes(daemon) == set()
    daemon.start_again()
    daemon.restart(signal.SIGKILL)
    assert len(daemon.query("SELECT id FROM sandboxes WHERE end_reason = 'saved'")) == 2
    assert_comes_back(sandbox)
    for each in (sandbox, frozen):
        each.call("DELETE")
    wait_for(lambda: saved_files(daemon) == [], "the files to go")


@by_each_storage
def test_worker_saves_and_exits_if_no_daemon_comes_back(start_daemon, storage):
    daemon = start_daemon(pool(storage, "[server]\nrestart_within_s = 0.5"), WORKSPACE)
    sandbox = filled_sandbox(daemon)
    processes = [daemon.worker, *daemon.processes()]
    daemon.kill()
    assert_nothing_left(daemon, processes)
    counted = {line.split()[1]: int(line.split()[2]) for journal in daemon.data_dir.glob("worker*/usage")
               for line in journal.read_text().splitlines() if line.startswith("ended")}
    daemon.start_again()
    (row,) = daemon.query("SELECT id, ended_us FROM sandboxes WHERE end_reason = 'no_daemon'")
    assert row["ended_us"] == counted[str(row["id"])]
    assert_comes_back(sandbox)


@table("is_daemon_killed", {"alone": False, "with the daemon": True})
def test_files_on_disk_outlive_a_killed_worker(start_daemon, is_daemon_killed):
    daemon = start_daemon(pool("disk"), WORKSPACE)
    sandbox, frozen = filled_sandbox(daemon), filled_sandbox(daemon)
    frozen.call("POST", "/pause")
    processes = daemon.processes()
    if is_daemon_killed:
        daemon.kill_with_worker()
        daemon.start_again()
    else:
        with sandbox.stream("/commands", {"command": "sleep 100"}) as call:
            events = call.events()
            next(events)
            daemon.kill_worker()
            assert next(events)[1]["status"] == "sandbox_lost"
    wait_until_gone(processes)
    assert_comes_back(sandbox)
    assert_comes_back(frozen)


def test_files_in_memory_outlive_a_killed_worker_as_of_the_last_pause(start_daemon):
    daemon = start_daemon(pool("memory"), WORKSPACE)
    sandbox = filled_sandbox(daemon)
    sandbox.call("POST", "/pause")
    daemon.kill_worker()
    assert_comes_back(sandbox)


@by_each_storage
def test_files_outlive_a_killed_supervisor(start_daemon, storage):
    daemon = start_daemon(pool(storage), WORKSPACE)
    sandbox = filled_sandbox(daemon)
    sleep = wait_for(lambda: daemon.find_sleep("100"), "the command")
    (processes,) = [each for each in daemon.sandboxes().values() if sleep in each]
    for process in processes:
        process.send(signal.SIGKILL)
    assert_comes_back(sandbox)


def test_call_resumes_a_saved_sandbox_that_allows_it_and_a_model_is_told(start_daemon):
    def in_session(command):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                "params": {"name": "sandbox_exec", "arguments": {"command": command}}}
        return daemon.request("POST", "/mcp", json.dumps(call)).body

    daemon = start_daemon(pool("memory"), WORKSPACE)
    sandbox = filled_sandbox(daemon, auto_resume=True)
    in_session("echo remembered > note")
    daemon.restart(signal.SIGINT)
    assert sandbox.read("link") == b"deep\n"
    assert b"remembered" in (reply := in_session("cat note")) and b"lost its processes" in reply
    assert b"lost its processes" not in in_session("true")


@by_each_storage
def test_data_folder_can_be_moved(tmp_path, storage):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    with serving(tmp_path / "old", config_with(pool(storage), WORKSPACE)) as daemon:
        sandbox = filled_sandbox(daemon)
    shutil.move(daemon.data_dir, tmp_path / "new/data")
    with serving(tmp_path / "new", config_with(pool(storage), WORKSPACE)) as sandbox.daemon:
        assert_comes_back(sandbox)


def test_files_move_from_memory_to_a_disk_when_the_template_gains_one(start_daemon):
    daemon = start_daemon(pool("memory"), WORKSPACE)
    sandbox = filled_sandbox(daemon)
    daemon.stop()
    sandbox.daemon = start_daemon(pool("disk"), WORKSPACE)
    assert_comes_back(sandbox)
    sandbox.daemon.kill_worker()
    wait_for(lambda: sandbox.call("GET")["state"] == "paused", "the loss to be noticed")
    assert sandbox.call("POST", "/resume")["disk_mib"] == 10_240 and sandbox.read("new") == b"new\n"


def test_saved_sandbox_waits_for_its_template(start_daemon):
    config = '[templates.own]\nextends = "python"'
    daemon = start_daemon(config)
    sandbox = filled_sandbox(daemon, template="own")
    daemon.stop()
    sandbox.daemon = start_daemon()
    sandbox.request("POST", "/resume").assert_refusal(400, "unknown_template", "own")
    assert sandbox.daemon.reload(config_with(config)) is None
    assert_comes_back(sandbox)


def test_restored_ledger_costs_no_files(start_daemon, tmp_path):
    daemon = start_daemon(pool("memory"), WORKSPACE)
    assert daemon.cli("backup", tmp_path / "backup.db").returncode == 0
    daemon.restart()
    sandbox = filled_sandbox(daemon)
    daemon.process.terminate()
    daemon.assert_clean_exit()
    shutil.copy(tmp_path / "backup.db", daemon.data_dir / "ledger.db")
    daemon.start_again()
    sandbox.call("POST", "/resume")
    assert sandbox.read("link") == b"deep\n"


def test_folder_that_has_lost_its_records_is_refused_and_loses_no_files(start_daemon, tmp_path):
    daemon = start_daemon(pool("memory"), WORKSPACE)
    sandbox = filled_sandbox(daemon)
    daemon.stop()
    (daemon.data_dir / "sandboxes.db").rename(tmp_path / "away.db")
    refused = daemon.cli(*daemon.command[1:])
    assert refused.returncode == 1 and b"sandboxes.db is missing" in refused.stderr
    (tmp_path / "away.db").rename(daemon.data_dir / "sandboxes.db")
    daemon.start_again()
    assert_comes_back(sandbox)


def test_saved_sandbox_outlasts_a_time_without_a_daemon_that_is_longer_than_a_pause(start_daemon):
    daemon = start_daemon(pool("memory", "leases.max_paused_s = 86400"), WORKSPACE)
    sandbox = filled_sandbox(daemon)
    daemon.stop()
    with closing(sqlite3.connect(daemon.data_dir / "sandboxes.db")) as records, records:
        ((record,),) = records.execute("SELECT record FROM sandboxes")
        at = record.index(b"started_us") + len(b"started_us") + 1  # A number of 8 bytes, after CBOR's head.
        a_month_earlier = int.from_bytes(record[at:at + 8], "big") - 30 * 86400 * 10**6
        records.execute("UPDATE sandboxes SET record = ?",
                        [record[:at] + a_month_earlier.to_bytes(8, "big") + record[at + 8:]])
    daemon.start_again()
    assert_comes_back(sandbox)


def test_saved_sandboxes_have_a_limit_too(start_daemon):
    daemon = start_daemon(pool("memory", "tenants.acme.max_concurrent = 1"), WORKSPACE)
    acme = as_tenant(daemon, "acme")
    saved = Sandbox(acme)
    daemon.restart(signal.SIGINT)
    acme.port = daemon.port
    acme.request("POST", "/v1/sandboxes", "{}").assert_refusal(429, "limit_reached", "saved sandboxes")
    saved.call("DELETE")
    assert Sandbox(acme).output("echo 1") == "1\n"


def test_saved_sandbox_ends_with_its_files_after_the_longest_pause(start_daemon):
    daemon = start_daemon(pool("memory", "[leases]\nmax_paused_s = 0.1"), WORKSPACE)
    sandbox = filled_sandbox(daemon)
    sandbox.call("POST", "/extend", {"ttl_s": 3})
    daemon.restart(signal.SIGINT)
    wait_for(sandbox.is_gone, "its end")
    wait_for(lambda: saved_files(daemon) == [], "the files to go")
    daemon.stop()
    with closing(sqlite3.connect(daemon.data_dir / "sandboxes.db")) as records:
        assert records.execute("SELECT id FROM sandboxes").fetchall() == []
    assert find_worker(daemon.data_dir) is None
