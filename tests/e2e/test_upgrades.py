"""Two daemons behind a load balancer, backups, and the log."""

import contextlib
import json
import shutil
import socket
import sqlite3
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from fleets import renting, warm
from harness import Daemon, Reply, cli, config_with, environment, need, serving, wait_for
from leases import Sandbox, as_tenant, described


@contextlib.contextmanager
def load_balancer(blue_port, green_port):
    """Runs HAProxy with deploy/haproxy.cfg, and yields a `Daemon` whose requests go through it."""
    need(haproxy := shutil.which("haproxy", path="/usr/sbin:/usr/bin"), "haproxy")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        env = {"BLUE": f"127.0.0.1:{blue_port}", "GREEN": f"127.0.0.1:{green_port}",
               "LISTEN": f"fd@{listener.fileno()}"}
        config = Path(__file__).parents[2] / "deploy/haproxy.cfg"
        with subprocess.Popen([haproxy, "-f", config], env=env, pass_fds=[listener.fileno()]) as process:
            front = object.__new__(Daemon)
            front.port = listener.getsockname()[1]
            try:
                yield front
            finally:
                process.kill()


def test_load_balancer_routes_by_id_and_loses_no_run_when_a_daemon_leaves(tmp_path):
    def start(name, **options):
        (tmp_path / name).mkdir(exist_ok=True)
        config = config_with(f'[server]\nname = "{name}"\ndrain_notice_s = 3')
        return stack.enter_context(serving(tmp_path / name, config, **options))

    def keep_running():
        with contextlib.closing(front.connect()) as kept_open:
            while not is_over.is_set():
                kept_open.request("POST", "/v1/runs", '{"template": "python", "code": "print(1)"}', front.authorization)
                result = Reply.of(kept_open.getresponse()).result()
                assert result["stdout"] == "1\n"
                answered.append(result["id"])

    def wait_for_runs(daemon):
        wait_for(lambda: len(daemon.query("SELECT id FROM runs")) > 30 or clients[0].done(), "runs")

    answered, is_over = [], threading.Event()
    with contextlib.ExitStack() as stack:
        # Bound and not listening, so that the port is kept for it, and refuses until then.
        reserved = stack.enter_context(socket.socket())
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        blue = start("blue")
        front = stack.enter_context(load_balancer(blue.port, reserved.getsockname()[1]))
        front.authorization = as_tenant(blue, "acme").authorization
        sandbox = Sandbox(front, template="python")
        sandbox.cell("kept = 42")
        executor = stack.enter_context(ThreadPoolExecutor())
        clients = [executor.submit(keep_running) for _ in range(3)]
        try:
            wait_for_runs(blue)
            assert blue.cli("backup", "--keys-only", tmp_path / "green/data").returncode == 0
            green = start("green", port=reserved.getsockname()[1])
            wait_for_runs(green)
            assert sandbox.id.startswith("sblue") and sandbox.value("kept") == "42"
            for _ in range(4):
                by_name = front.authorization | {"Host": f"8000-{sandbox.id}.localhost"}
                assert b"port is not open" in front.request("GET", "/", headers=by_name).body
            green.request("GET", sandbox.path).assert_refusal(404, "sandbox_not_found", "daemon blue", "is green")
            sandbox.call("DELETE")
            blue.process.terminate()
            blue.assert_clean_exit()
            enough = len(answered) + 30
            wait_for(lambda: len(answered) > enough or clients[0].done(), "more runs")
        finally:
            is_over.set()
        for client in clients:
            client.result()
        recorded = [row["id"] for each in (blue,
                                           green) for row in each.query("SELECT id FROM runs WHERE tenant = 'acme'")]
        assert sorted(recorded) == sorted(answered)
        both = blue.cli("report", "--json", "--group-by=tenant", "--data-dir", blue.data_dir, "--data-dir",
                        green.data_dir)
        assert {each["tenant"]: each["runs"] for each in json.loads(both.stdout)["groups"]}["acme"] == len(answered)


def test_backup_of_a_live_ledger_is_whole_and_overwrites_nothing(start_daemon, tmp_path):
    daemon = start_daemon()
    acme = as_tenant(daemon, "acme")
    run = acme.run("")
    assert daemon.cli("backup", tmp_path / "it's a copy.db").returncode == 0
    again = daemon.cli("backup", tmp_path / "it's a copy.db")
    assert again.returncode == 1 and b"exists already" in again.stderr
    assert b"give the file" in daemon.cli("backup", "-").stderr
    assert b"No such file" in daemon.cli("backup", tmp_path / "absent/copy.db").stderr

    (tmp_path / "restored/data").mkdir(parents=True)
    shutil.copy(tmp_path / "it's a copy.db", tmp_path / "restored/data/ledger.db")
    with serving(tmp_path / "restored", config_with()) as restored:
        found = restored.request("GET", f"/v1/runs/{run['id']}", headers=acme.authorization).result()
        assert found["cost_usd"] == run["cost_usd"]


def test_keys_and_revocations_reach_a_stopped_daemon_that_keeps_its_history(start_daemon, tmp_path):
    blue = start_daemon()
    kept, revoked = as_tenant(blue, "acme"), as_tenant(blue, "globex")
    copy_keys = ("backup", "--keys-only", tmp_path / "green/data")
    assert blue.cli(*copy_keys).returncode == 0
    with serving(tmp_path / "green", config_with()) as green:
        run = green.run("")
        assert green.request("GET", "/v1/tools", headers=revoked.authorization).status == 200
        assert blue.cli(*copy_keys).returncode == 1
    (row,) = blue.query("SELECT id FROM api_keys WHERE tenant = 'globex'")
    assert blue.cli("keys", "revoke", row["id"]).returncode == 0
    later = as_tenant(blue, "initech")
    assert blue.cli(*copy_keys).returncode == 0
    with serving(tmp_path / "green", config_with()) as green:
        assert green.get(f"/v1/runs/{run['id']}")["status"] == "ok"
        assert [green.request("GET", "/v1/tools", headers=each.authorization).status
                for each in (kept, revoked, later)] == [200, 401, 200]


def test_restored_copy_leaves_the_originals_sandboxes_alone(cloud, start_daemon, tmp_path):
    config = renting(cloud, python=warm(1), backend="sweep_s = 0.2")
    daemon = start_daemon(config, env=cloud.env)
    alive = cloud.alive().keys()
    assert daemon.cli("backup", f"{tmp_path}/restored/data/").returncode == 0
    with serving(tmp_path / "restored", config_with(renting(cloud)), env=cloud.env) as restored:
        wait_for(lambda: restored.query("SELECT id FROM sandboxes WHERE ended_us"), "it to close its copy of the row")
    assert len(alive) == 1 and cloud.alive().keys() == alive and daemon.run("")["warm"]


def test_migration_leaves_a_copy_in_the_old_schema(start_daemon, tmp_path):
    daemon = start_daemon()
    run = daemon.run("")
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "ledger.db")) as ledger:
        ledger.executescript("DROP TABLE api_keys; DROP TABLE audit; DROP INDEX runs_by_id; PRAGMA user_version = 3")
    (blocked := daemon.data_dir / "ledger.db.schema-3.part").mkdir()
    refused = cli("serve", "--listen=127.0.0.1:0", env=environment(SANDFLEET_DATA_DIR=str(daemon.data_dir)))
    assert b"cannot copy" in refused.stderr and daemon.query("PRAGMA user_version") == [{"user_version": 3}]
    blocked.rmdir()

    assert start_daemon().get(f"/v1/runs/{run['id']}")["status"] == "ok"
    with contextlib.closing(sqlite3.connect(daemon.data_dir / "ledger.db.schema-3")) as copy:
        assert copy.execute("SELECT id, user_version FROM runs, pragma_user_version").fetchall() == [(run["id"], 3)]


def test_run_is_found_after_its_daemon_has_gone(start_daemon):
    daemon = start_daemon()
    run = daemon.run("")
    daemon.stop()
    assert json.loads(daemon.cli("status", "--run", run["id"], "--json").stdout)["cost_usd"] == run["cost_usd"]
    assert b"has no run run_absent" in daemon.cli("status", "--run", "run_absent").stderr


def test_run_is_found_by_its_id_by_its_tenant_and_the_operator(daemon):
    acme = as_tenant(daemon, "acme")
    run = acme.run("exit(3)", labels={"team": "é"})
    found = described(acme, "GET", f"/v1/runs/{run['id']}").result()
    same = {name: run[name] for name in ("id", "status", "exit_code", "placement", "warm", "run_ms", "cost_usd")}
    assert found.items() >= (same | {"tenant": "acme", "labels": {"team": "é"}}).items()
    assert json.loads(daemon.cli("status", "--run", run["id"], "--json").stdout) == found
    assert b"exit_code    3\n" in daemon.cli("status", "--run", run["id"]).stdout
    as_tenant(daemon, "globex").request("GET", f"/v1/runs/{run['id']}").assert_refusal(404, "not_found")


@pytest.mark.parametrize("format", ["json", "text"])
def test_log_has_a_line_for_each_run_in_which_text_stays_text(start_daemon, format):
    daemon = start_daemon("[log]\nruns = true\n" + 'format = "text"' * (format == "text"))
    labels = {"note": '"} {} %v'}
    run = daemon.run("", labels=labels)
    (line,) = [each for each in daemon.log().splitlines() if run["id"] in each]
    if format == "text":
        assert f'info run id="{run["id"]}"' in line
        return
    assert json.loads(line).items() >= {"level": "info", "message": "run", "labels": labels, "status": "ok"}.items()
    assert all(json.loads(each).keys() >= {"time", "level", "message"} for each in daemon.log().splitlines())
