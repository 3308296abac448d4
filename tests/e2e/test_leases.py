"""The life of a long-lived sandbox, and its rows in the ledger."""

import io
import os
import pty
import re
import subprocess
import tarfile
import time
from pathlib import Path
from signal import SIGINT

from harness import BINARY, need_program, unique_sleep, wait_for, wait_until_gone
from leases import Sandbox, described, description

TICKER = "while :; do echo >> ticks; sleep 0.02; done"


def test_repo_is_uploaded_mended_and_plotted(sandbox, tmp_path):
    need_program("git")
    (tmp_path / "maths.py").write_text("def square(x):\n    return x + x\n")
    (tmp_path / "test_maths.py").write_text(
        "import unittest, maths\nclass T(unittest.TestCase):\n    def test(self): assert maths.square(3) == 9\n")
    git = "git -c user.name=test -c user.email=test@example.invalid"
    subprocess.run(f"git init -q && git add . && {git} commit -qm first", shell=True, cwd=tmp_path, check=True)
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w:gz") as tar:
        tar.add(tmp_path, "repo")
    sandbox.write("repo.tar.gz", archive.getvalue())
    sandbox.output("tar xf repo.tar.gz")

    assert "FAILED" in sandbox.run("python3 -B -m unittest", cwd="repo")["stderr"]
    sandbox.write("repo/maths.py", sandbox.read("repo/maths.py").replace(b"+", b"*"))
    assert sandbox.output("python3 -B -m unittest && git status --short", cwd="repo") == " M maths.py\n"
    sandbox.cell("""
        from repo.maths import square
        import matplotlib.pyplot as plt
        plt.plot([square(x) for x in range(9)])
        plt.savefig("plot.png")
    """)
    assert sandbox.read("plot.png").startswith(b"\x89PNG")


def test_workspace_has_its_user_and_tools(workspaces):
    sandbox = Sandbox(workspaces, env={"A": "1"})
    assert sandbox.output("echo $(whoami) $HOME $PWD $A") == "user /home/user /home/user 1\n"
    assert sandbox.output("python3 -m venv --without-pip v && v/bin/python -c 'print(1)' && node -p 2") == "1\n2\n"


def test_listing_pages_and_filters(workspaces):
    made = [Sandbox(workspaces, labels={"n": str(n % 2), "team": "a b"}).id for n in range(5)]

    def page(**query):
        return described(workspaces, "GET", "/v1/sandboxes", **query).result()

    first = page(limit=2, label=["n=0", "team=a b"])
    second = page(limit=2, label="n=0", after=first["next"])
    assert [each["id"] for each in first["sandboxes"] + second["sandboxes"]] == made[::-2] and second["next"] is None
    assert page(state="paused")["sandboxes"] == page(template="small")["sandboxes"] == []
    described(workspaces, "GET", "/v1/sandboxes", lable="n=0").assert_refusal(400, "invalid_field", "lable")


def test_delete_ends_its_processes_and_its_streams(sandbox):
    marker = unique_sleep()
    with sandbox.stream("/commands", {"command": f"sleep {marker}"}) as pending:
        process = wait_for(lambda: sandbox.daemon.find_sleep(marker), "the command")
        sandbox.call("DELETE")
        assert list(pending.events())[-1][1]["status"] == "sandbox_lost"
    wait_until_gone([process])
    sandbox.request("POST", "/commands", {"command": "true"}).assert_refusal(404, "sandbox_not_found")


def test_time_to_live_can_be_extended_and_cut(workspaces):
    sandbox = Sandbox(workspaces, ttl_s=100)
    assert sandbox.call("POST", "/extend", {"ttl_s": 1000})["expires_at"] > sandbox.made["expires_at"]
    sandbox.request("POST", "/extend", {"ttl_s": 1e6}).assert_refusal(400, "invalid_field", "max_life_s")
    sandbox.call("POST", "/extend", {"ttl_s": 0.1})
    wait_for(sandbox.is_gone, "its end")


def test_leases_leave_room_for_runs(start_daemon):
    daemon = start_daemon("[host]\nmax_sandboxes = 4")
    held = [Sandbox(daemon, template="python") for _ in range(3)]
    described(daemon, "POST", "/v1/sandboxes", {"template": "python"}).assert_refusal(429, "limit_reached", "max_share")
    assert daemon.output("print(1)") == "1\n"
    held[0].call("DELETE")
    assert Sandbox(daemon, template="python").value("6 * 7") == "42"


def test_pause_stops_its_processes_and_is_metered_apart(workspaces):
    sandbox = Sandbox(workspaces, labels={"case": "pause"})
    sandbox.cell("kept = 7")
    sandbox.start("while :; do date +%s.%N >> ticks; sleep 0.02; done")
    wait_for(lambda: sandbox.request("GET", "/files", path="ticks").status == 200, "a tick")
    assert sandbox.call("POST", "/pause")["state"] == "paused"
    began = time.time()
    sandbox.request("GET", "/files/list").assert_refusal(409, "sandbox_paused")
    time.sleep(0.5)
    ended = time.time()
    assert sandbox.call("POST", "/resume")["state"] == "running"
    wait_for(lambda: any(float(tick) > ended for tick in sandbox.read("ticks").split()), "a later tick")
    assert not [tick for tick in sandbox.read("ticks").split() if began < float(tick) < ended]
    assert sandbox.value("kept") == "7"
    groups = described(workspaces, "GET", "/v1/costs", group_by=["label:case"]).result()["groups"]
    assert max(group["paused_s"] for group in groups if group["busy_s"] > 0) >= 0.5


def test_paused_sandbox_dies_when_deleted(sandbox):
    marker = unique_sleep()
    sandbox.start(f"sleep {marker}")
    process = wait_for(lambda: sandbox.daemon.find_sleep(marker), "the command")
    sandbox.call("POST", "/pause")
    sandbox.call("DELETE")
    wait_until_gone([process])


def test_it_can_pause_on_expiry_and_resume_on_use(workspaces):
    sandbox = Sandbox(workspaces, ttl_s=1, on_expiry="pause", auto_resume=True)
    wait_for(lambda: sandbox.call("GET")["state"] == "paused", "the pause")
    assert sandbox.output("echo awake") == "awake\n"


def test_cost_grows_and_is_counted_once_across_a_crash(start_daemon):
    daemon = start_daemon("[templates.workspace]\nwarm_min = 0\nwarm_max = 0", ("workspace",))
    began = time.monotonic()
    sandbox, paused = Sandbox(daemon), Sandbox(daemon)
    paused.call("POST", "/pause")
    first = sandbox.call("GET")["cost_usd"]
    wait_for(lambda: daemon.get("/v1/costs")["total"]["busy_s"] > 0.5, "time to pass")
    seen = sandbox.call("GET")["cost_usd"]
    assert seen > first
    created = time.monotonic()
    daemon.kill()
    time.sleep(1)
    daemon.start_again()

    asked = time.monotonic()
    after = daemon.get("/v1/costs")["total"]
    assert 2 * (asked - created) <= after["busy_s"] + after["paused_s"] <= 2 * (time.monotonic() - began)
    assert after["paused_s"] >= asked - created
    for each in (sandbox, paused):
        before_delete = each.call("GET")["cost_usd"]
        each.call("DELETE")
    daemon.stop()
    paid = [row["usd"] for row in daemon.query("""SELECT sum(duration_us * usd_per_second) / 1e6 AS usd FROM intervals
                                                  WHERE tenant IS NOT NULL GROUP BY sandbox_id""")]
    assert paid[0] > seen and paid[1] / 2 < before_delete <= paid[1]


def test_stopping_lets_a_command_finish_and_saves_the_rest(start_daemon):
    daemon = start_daemon(templates=("workspace",))
    Sandbox(daemon).call("POST", "/pause")
    sandbox = Sandbox(daemon)
    sandbox.start(TICKER)
    with sandbox.stream("/commands", {"command": "sleep 0.5; echo done"}) as pending:
        events = pending.events()
        assert next(events)[0] == "started"
        daemon.process.send_signal(SIGINT)
        assert next(events) == ("stdout", {"data": "done\n"})
    daemon.assert_clean_exit()
    assert daemon.query("SELECT id FROM sandboxes WHERE end_reason IS NULL") == []


def test_description_has_every_route_and_fits_the_other_replies(daemon):
    sources = "".join(path.read_text() for path in (Path(__file__).parents[2] / "api").glob("**/*.cpp")
                      if path.parent.name not in ("e2b", "dashboard"))
    routes = set(re.findall(r'{"(GET|POST|PUT|PATCH|DELETE)", "(/[^"]*)"', sources))
    routes.add(("GET", "/v1/sandboxes/*/ports/*/*"))  # The ports' gateway takes it before any route.
    assert routes == {(method.upper(), re.sub(r"{\w+}", "*", path))
                      for path, methods in description(daemon)["paths"].items() for method in methods}
    run = {"template": "python-terse", "code": "print('x' * 5000)", "output_files": ["main.py", "none"]}
    assert described(daemon, "POST", "/v1/runs", run).result()["truncated"]
    assert described(daemon, "POST", "/v1/pools/python/hints", {"runs": 1, "within_s": 1}).status == 200
    for path in ("/v1/pools", "/v1/costs", "/metrics", "/healthz", "/readyz"):
        assert described(daemon, "GET", path).status == 200


def test_shell_is_a_terminal_in_a_sandbox(workspaces, sandbox):
    sandbox.write("mark", b"")
    done = workspaces.cli("shell", sandbox.id, stdin=b"ls | tr a-z A-Z")
    assert b"MARK" in done.stdout and done.returncode == 0

    ours, theirs = pty.openpty()
    with subprocess.Popen([BINARY, "shell"], stdin=theirs, stdout=theirs, env=workspaces.client_environment()) as shell:
        os.close(theirs)
        seen = b""
        for prompt, keys in ((b"$ ", b"echo $(tty)! && sleep 100\r"), (b"/dev/pts/0!", b"\x03"), (b"^C", b"exit 3\r")):
            while prompt not in seen:
                seen += os.read(ours, 1000)
            time.sleep(0.3)
            os.write(ours, keys)
        assert shell.wait(30) == 3
    os.close(ours)
    assert [each["id"] for each in workspaces.get("/v1/sandboxes")["sandboxes"]] == [sandbox.id]
