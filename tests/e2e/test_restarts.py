"""A daemon that restarts, is upgraded or is killed leaves its long-lived sandboxes to the next, and refuses nobody."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import (BINARY, HeldRun, PendingRun, Reply, need_program, need_root, table, unique_sleep, wait_for,
                     wait_until_gone)
from host import stat_fields
from leases import Sandbox, as_tenant, described
from test_e2b import Wire
from test_revocation import signed_url, start_over_e2b

WORKSPACE = ("workspace",)
SMALL_POOL = "[templates.workspace]\nwarm_min = 1\nwarm_max = 1\n"
by_each_signal = table("how", {"a restart": signal.SIGTERM, "a kill": signal.SIGKILL})
SERVER = "exec python3 -m http.server 8000 --bind 127.0.0.1"
FETCH = "import urllib.request as r\nr.urlopen('http://127.0.0.1:8000/page').read()"


def await_file(name):
    return f"until [ -e {name} ]; do sleep 0.01; done"


def test_context_outlives_a_kill_right_after_its_first_cell(start_daemon, tmp_path):
    """strace slows the supervisor, which so reports the cell's beginning and end at once, and holds the daemon at its
    reply."""
    need_root()
    daemon = start_daemon(SMALL_POOL, WORKSPACE)
    sandbox = Sandbox(daemon)
    sandbox.start(f"exec sleep {(marker := unique_sleep())}")
    supervisor = stat_fields(wait_for(lambda: daemon.find_sleep(marker), "the command").pid)[1]
    strace = [need_program("strace"), "-o", tmp_path / "trace", "-p", str(daemon.pid), "-p", supervisor,
              "-e", "inject=ppoll:delay_exit=500ms", "-e", "inject=sendmsg:delay_exit=1s"]
    with subprocess.Popen(strace, stderr=subprocess.PIPE) as tracer:
        try:
            assert all(b"attached" in tracer.stderr.readline() for _ in range(2))
            reply = daemon.request("POST", f"{sandbox.path}/contexts/javascript/execute", b'{"code": "let kept = 1"}')
        finally:
            os.kill(daemon.pid, signal.SIGKILL)
            tracer.terminate()
    assert reply.json()["status"] == "ok"
    daemon.restart(signal.SIGKILL)
    assert sandbox.value("kept", "javascript") == "1"


def test_counter_and_server_live_through_ten_restarts(start_daemon):
    daemon = start_daemon(SMALL_POOL, WORKSPACE)
    sandbox = Sandbox(daemon, labels={"team": "é"}, env={"SECRET": "kept"})
    sandbox.write("page", b"served")
    server = sandbox.start(SERVER)
    wait_for(lambda: sandbox.cell(FETCH)["status"] == "ok", "the server")
    sandbox.cell("counter = 0")
    sandbox.cell("let counter = 0", "javascript")
    worker = daemon.worker
    for count in range(1, 11):
        daemon.restart(signal.SIGKILL if count % 2 else signal.SIGTERM)
        assert sandbox.value("counter += 1; counter") == sandbox.value("++counter", "javascript") == str(count)
        assert sandbox.value(FETCH) == "b'served'"
    assert sandbox.call("GET", server)["status"] == "running" and sandbox.output("echo $SECRET") == "kept\n"
    now = sandbox.call("GET")
    assert now == sandbox.made | {"cost_usd": now["cost_usd"]} and daemon.worker == worker
    assert b"kept" not in b"".join(file.read_bytes() for file in daemon.data_dir.glob("ledger.db*"))
    assert {file.stat().st_mode & 0o777 for file in daemon.data_dir.glob("sandboxes.db*")} == {0o600}


@by_each_signal
def test_commands_go_on_and_their_output_from_the_gap_can_be_read(start_daemon, how):
    daemon = start_daemon(SMALL_POOL, WORKSPACE)
    sandbox = Sandbox(daemon)
    ended = sandbox.run("echo before; exit 3")
    go = "trap 'kill $!' USR1; sleep 100 & touch $0; wait;"
    quiet = sandbox.start(f"echo first; {go.replace('$0', 'one')} echo gap >&2; exit 4")
    loud = sandbox.start(f"{go.replace('$0', 'two')} seq 300000; exec sleep 100.25")
    sandbox.output(f"{await_file('one')}; {await_file('two')}")
    shells = [each for each in daemon.processes() if "trap 'kill" in " ".join(each.argv())]
    daemon.killed = how == signal.SIGKILL
    daemon.process.send_signal(how)
    daemon.assert_clean_exit()
    for shell in shells:
        shell.send(signal.SIGUSR1)
    wait_for(lambda: daemon.find_sleep("100.25"), "2 MB of output to pass with no daemon").send(signal.SIGKILL)
    daemon.start_again()

    assert sandbox.call("GET", f"/commands/{ended['pid']}/output") == ended
    result = sandbox.call("GET", f"{quiet}/output")
    assert (result["stdout"], result["stderr"], result["exit_code"]) == ("first\n", "gap\n", 4)
    result, whole = sandbox.call("GET", f"{loud}/output"), "".join(f"{number + 1}\n" for number in range(300_000))
    assert len(result["stdout"]) >= 65_536 and result["stdout"] == whole[result["dropped_bytes"]:]


@by_each_signal
def test_terminal_input_timeout_pause_and_added_context_carry_on(start_daemon, how):
    daemon = start_daemon(SMALL_POOL, WORKSPACE)
    sandbox, paused = Sandbox(daemon), Sandbox(daemon)
    terminal = sandbox.start("read line; stty size; echo got $line", terminal={"columns": 80, "rows": 24})
    reader = sandbox.start("cat", keep_stdin_open=True)
    sandbox.call("POST", f"{reader}/input", {"data": "one "})
    limited = sandbox.start("sleep 100", timeout_s=2)
    context = sandbox.call("POST", "/contexts", {"language": "python", "cwd": "sub"})["id"]
    sandbox.cell("import os; here = os.getcwd()", context)
    extended = sandbox.call("POST", "/extend", {"ttl_s": 5000})
    paused.cell("kept = 42")
    told = paused.call("POST", "/pause")
    daemon.restart(how)
    daemon.restart(how)

    sandbox.call("POST", f"{terminal}/resize", {"columns": 100, "rows": 30})
    sandbox.call("POST", f"{terminal}/input", {"data": "it\n"})
    assert sandbox.call("GET", f"{terminal}/output")["stdout"].endswith("30 100\r\ngot it\r\n")
    sandbox.call("POST", f"{reader}/input", {"data": "two", "close": True})
    assert sandbox.call("GET", f"{reader}/output")["stdout"] == "one two"
    assert sandbox.call("GET", f"{limited}/output")["status"] == "timeout"
    assert sandbox.value("here", context) == "'/home/user/sub'"
    assert sandbox.call("GET")["expires_at"] == extended["expires_at"]
    assert paused.call("GET")["expires_at"] == told["expires_at"]
    paused.request("POST", "/commands", {"command": "true"}).assert_refusal(409, "sandbox_paused")
    paused.call("POST", "/resume")
    assert paused.value("kept") == "42"
    daemon.restart(how)
    assert sandbox.call("GET", limited)["status"] == "timeout"


@table("context, code", {
    "python": ("python", "import os, time\nopen('begun', 'w')\n"
                         "while not os.path.exists('go'): time.sleep(0.01)\nx = 42"),
    "javascript": ("javascript", """const fs = require('fs'); fs.writeFileSync('begun', '');
        while (!fs.existsSync('go')) await new Promise((done) => setTimeout(done, 10));
        var x = 42"""),
})
def test_cell_outlives_a_crash_and_the_next_waits_for_it(start_daemon, context, code):
    daemon = start_daemon(SMALL_POOL, WORKSPACE)
    sandbox = Sandbox(daemon)
    sandbox.cell("1", context)
    with PendingRun(daemon, {"code": code}, path=f"{sandbox.path}/contexts/{context}/execute"):
        sandbox.output(await_file("begun"))
        daemon.restart(signal.SIGKILL)
    later = PendingRun(daemon, {"code": "x"}, path=f"{sandbox.path}/contexts/{context}/execute")
    sandbox.write("go", b"")
    result = later.reply().result()
    assert (result["count"], result["results"][0]["formats"]["text"]) == (3, "42")


def test_cell_of_a_crashed_daemon_keeps_its_time_limit(start_daemon):
    daemon = start_daemon(SMALL_POOL, WORKSPACE)
    sandbox = Sandbox(daemon)
    sandbox.cell("x = 42")
    endless = {"code": "import time\nopen('begun', 'w')\ntime.sleep(1000)", "timeout_s": 2}
    with PendingRun(daemon, endless, path=f"{sandbox.path}/contexts/python/execute"):
        sandbox.output(await_file("begun"))
        daemon.restart(signal.SIGKILL)
    assert sandbox.value("x") == "42"


def test_drain_waits_for_a_command_but_not_for_a_follower_and_kills_neither(start_daemon):
    daemon = start_daemon(SMALL_POOL, WORKSPACE)
    sandbox = Sandbox(daemon)
    server = sandbox.start("sleep 100")
    with (sandbox.stream(f"{server}/output") as follower,
          sandbox.stream("/commands", {"command": "sleep 100.5"}) as call):
        followed = follower.events()
        assert next(followed)[0] == "started"
        program = wait_for(lambda: daemon.find_sleep("100.5"), "the command")
        daemon.process.terminate()
        daemon.wait_for_drain()
        program.send(signal.SIGTERM)
        assert list(call.events())[-1][1]["exit_code"] == 128 + signal.SIGTERM
        ((name, refusal),) = followed
        assert (name, refusal["code"]) == ("error", "draining")
    daemon.start_again()
    assert sandbox.call("GET", server)["status"] == "running"


def test_drain_does_not_wait_for_the_stream_of_a_server_from_e2bs_sdk(start_daemon):
    daemon = start_daemon("[server]\ndrain_s = 300\n" + SMALL_POOL, WORKSPACE)
    with contextlib.closing(start_over_e2b(Wire(daemon, "workspace"))):
        server = wait_for(lambda: daemon.find_sleep("1000"), "the command")
        daemon.restart()
    assert server.alive()


def test_command_that_outlasts_the_drain_goes_on(start_daemon):
    daemon = start_daemon("[server]\ndrain_s = 0.1\n" + SMALL_POOL, WORKSPACE)
    sandbox = Sandbox(daemon)
    with sandbox.stream("/commands", {"command": f"{await_file('go')}; echo done"}) as call:
        _, started = next(call.events())
        daemon.restart()
    sandbox.write("go", b"")
    assert sandbox.call("GET", f"/commands/{started['pid']}/output")["stdout"] == "done\n"


def test_tokens_keys_and_sessions_carry_on(start_daemon):
    def create():
        return acme.request("POST", "/v1/sandboxes", "{}", acme.authorization | {"Idempotency-Key": "k"}).json()["id"]

    def in_session(command):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                "params": {"name": "sandbox_exec", "arguments": {"command": command}}}
        return acme.request("POST", "/mcp", json.dumps(call), acme.authorization | {"Mcp-Session-Id": "one"}).body

    daemon = start_daemon(SMALL_POOL + "[tenants.acme]\nmax_concurrent = 3", WORKSPACE)
    acme = as_tenant(daemon, "acme")
    wire, made = Wire(acme, "workspace"), create()
    in_session("echo remembered > note")
    assert acme.request("PUT", f"/v1/sandboxes/{wire.id}/files?path=a", b"signed").status == 200
    daemon.restart(signal.SIGKILL)

    assert wire.names() == ["a"] and create() == made
    assert daemon.request("GET", signed_url(wire.token, "a"), headers={}).body == b"signed"
    assert b"remembered" in (reply := in_session("cat note")) and b"new sandbox" not in reply
    described(acme, "POST", "/v1/sandboxes", {}).assert_refusal(429, "limit_reached", "max_concurrent")


def test_token_of_a_revoked_or_replaced_key_stays_dead(start_daemon):
    def download(wire):
        return daemon.request("GET", signed_url(wire.token, "a"), headers={}).status

    daemon = start_daemon(SMALL_POOL, WORKSPACE, env={"SANDFLEET_API_KEY": "the-first-admin-key"})
    acme = as_tenant(daemon, "acme")
    wires = [Wire(acme, "workspace"), Wire(daemon, "workspace")]
    for wire in wires:
        assert daemon.request("PUT", f"/v1/sandboxes/{wire.id}/files?path=a", b"signed").status == 200
    assert [download(wire) for wire in wires] == [200, 200]
    assert daemon.request("DELETE", f"/v1/keys/{acme.key_id}").status in (200, 204)
    daemon.env["SANDFLEET_API_KEY"] = "the-second-admin-key"
    daemon.restart()
    assert [download(wire) for wire in wires] == [401, 401]
    for wire in wires:
        headers = {"E2b-Sandbox-Id": wire.id, "X-Access-Token": wire.token}
        assert daemon.request("GET", "/files?path=a", headers=headers).status == 401


def test_kill_for_memory_is_reported_once(start_daemon):
    daemon = start_daemon("[templates.workspace]\nwarm_max = 1\nwarm_min = 1\nmemory_mib = 64", WORKSPACE)
    sandbox = Sandbox(daemon)
    other = sandbox.start("kill -9 $$")
    assert sandbox.call("GET", f"{other}/output")["status"] == "error"
    killed = sandbox.start("exec python3 -c \"b'x' * 2**28\"")
    assert sandbox.call("GET", f"{killed}/output")["status"] == "out_of_memory"
    daemon.restart()
    assert [sandbox.call("GET", each)["status"] for each in (other, killed)] == ["error", "out_of_memory"]
    assert sandbox.run("kill -9 $$")["status"] == "error"


def test_ended_commands_never_show_as_running_after_a_restart(start_daemon):
    daemon = start_daemon(SMALL_POOL, WORKSPACE)
    sandbox = Sandbox(daemon)
    for _ in range(8):
        sandbox.run("seq 20000; kill -9 $$")
    daemon.restart()
    assert [each["status"] for each in sandbox.call("GET", "/commands")["commands"]] == ["error"] * 8


def test_budget_counts_the_time_without_a_daemon(start_daemon):
    daemon = start_daemon(SMALL_POOL + "[host]\nusd_per_hour = 3600\nmemory_mib = 2048\novercommit = 2", WORKSPACE)
    acme = as_tenant(daemon, "acme")
    sandbox = Sandbox(acme)
    daemon.kill()
    time.sleep(1)  # The sandbox pays for a quarter of a host that costs $1 a second.
    daemon.config_file.write_text(daemon.config_file.read_text() + "[tenants.acme]\nbudget_usd_per_month = 0.25")
    daemon.start_again()
    described(acme, "POST", "/v1/sandboxes", {}).assert_refusal(429, "budget_exhausted")
    wait_for(sandbox.is_gone, "the end of the sandbox")


def test_sandbox_is_adopted_although_its_template_is_gone(start_daemon):
    daemon = start_daemon('[templates.old]\nextends = "python"\nwork_folder = "/home/old"')
    sandbox = Sandbox(daemon, template="old")
    daemon.kill()
    sandbox.daemon = start_daemon()
    assert sandbox.output("pwd") == "/home/old\n"
    sandbox.call("DELETE")
    wait_for(lambda: "old" not in {pool["template"] for pool in sandbox.daemon.get("/v1/pools")["pools"]}, "its end")


def test_run_of_a_killed_daemon_ends_and_is_not_repeated(start_daemon):
    daemon = start_daemon()
    with HeldRun(daemon) as held:
        daemon.kill()
        wait_until_gone([held.process])
    daemon.start_again()
    assert daemon.output("print(1)") == "1\n" and len(daemon.query("SELECT id FROM runs")) == 1


def test_restarts_under_load_fail_no_request(start_daemon):
    def keep_running(is_kept_open):
        with contextlib.closing(daemon.connect()) as connection:
            while not is_over.is_set():
                connection.request("POST", "/v1/runs", '{"template": "python", "code": "print(1)"}',
                                   daemon.authorization)
                answered.append(Reply.of(connection.getresponse()).result()["id"])
                if not is_kept_open:
                    connection.close()

    daemon, answered, is_over = start_daemon(), [], threading.Event()
    with contextlib.closing(daemon.connect()) as idle, ThreadPoolExecutor() as executor:
        idle.request("GET", "/healthz")
        idle.getresponse().read()
        clients = [executor.submit(keep_running, is_kept_open) for is_kept_open in (True, True, False)]
        try:
            for _ in range(3):
                enough = len(answered) + 10
                wait_for(lambda: len(answered) > enough or any(client.done() for client in clients), "more runs")
                daemon.restart()
        finally:
            is_over.set()
        for client in clients:
            client.result()
        idle.request("GET", "/healthz")
        assert idle.getresponse().status == 200
    assert sorted(row["id"] for row in daemon.query("SELECT id FROM runs")) == sorted(answered)


def test_upgrade_drives_the_old_worker_until_that_holds_no_sandbox(start_daemon, tmp_path):
    daemon = start_daemon(SMALL_POOL, WORKSPACE)
    sandbox, old_worker, port = Sandbox(daemon), daemon.worker, daemon.port
    sandbox.cell("kept = 42")
    daemon.command[0] = shutil.copy(BINARY, tmp_path / "sandfleet")
    daemon.restart()
    assert "driving a worker of another build" in daemon.log() and daemon.worker == old_worker
    assert sandbox.value("kept") == "42" and daemon.output("print(1)", "workspace") == "1\n"

    sandbox.call("DELETE")
    daemon.restart()
    assert daemon.worker != old_worker and not old_worker.alive() and daemon.port == port
    assert daemon.output("print(1)", "workspace") == "1\n"
    daemon.stop()
    daemon.command[0].unlink()
