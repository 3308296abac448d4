"""A long-lived sandbox lasts as long as its client was told, and its end is explained in the same word everywhere."""

import json
import time
from datetime import datetime

import pytest

from fleets import renting
from harness import config_with, serving, wait_for
from leases import Sandbox, as_tenant, described
from test_e2b import Wire, control

pytestmark = pytest.mark.xdist_group("endings")

NO_POOL = "[templates.workspace]\nwarm_min = 0\nwarm_max = 0\n"


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    config = config_with("""
        [host]
        overcommit = 8
        [leases]
        max_paused_s = 0.1
        [mcp]
        idle_s = 1
        [tools.sandbox_exec]
        timeout_s = 1
        [tenants.poor]
        budget_usd_per_day = 1e-9
    """, ("workspace",))
    with serving(tmp_path_factory.mktemp("impatient"), config) as daemon:
        yield daemon


def seconds_of(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


def assert_recorded(daemon, id, reason):
    """Both the log and the ledger must give this reason for the sandbox's end. Returns the time of that end."""
    (line,) = [json.loads(line) for line in daemon.log().splitlines() if id in line]
    assert line["end_reason"] == reason
    (row,) = wait_for(lambda: daemon.query(
        "SELECT end_reason, ended_us FROM sandboxes WHERE id = ? AND ended_us IS NOT NULL", line["ledger_id"]),
        "the ledger's row")
    assert row["end_reason"] == reason
    return row["ended_us"] / 1e6


def assert_ends(sandbox, reason, not_before=None):
    wait_for(sandbox.is_gone, "its end")
    sandbox.request("POST", "/commands", {"command": "true"}).assert_refusal(
        404, "sandbox_not_found", f"end_reason: {reason}")
    ended = assert_recorded(sandbox.daemon, sandbox.id, reason)
    if not_before:
        assert ended >= seconds_of(not_before) - 0.005  # Both times are rounded.


def test_unused_sandbox_lasts_until_its_expiry(impatient):
    sandbox = Sandbox(impatient, ttl_s=1)
    assert_ends(sandbox, "expired", not_before=sandbox.made["expires_at"])


def test_paused_sandbox_is_idle_only_after_its_expiry(impatient):
    sandbox = Sandbox(impatient)
    sandbox.call("POST", "/pause")
    told = sandbox.call("POST", "/extend", {"ttl_s": 1})
    assert_ends(sandbox, "idle", not_before=told["expires_at"])


def test_resuming_on_use_keeps_the_expiry_that_the_pause_told(workspaces):
    sandbox = Sandbox(workspaces, ttl_s=4, auto_resume=True)
    told = seconds_of(sandbox.call("POST", "/pause")["expires_at"])
    sandbox.start("true")
    wait_for(lambda: sandbox.call("GET")["state"] == "paused", "the next pause")
    assert seconds_of(sandbox.call("GET")["expires_at"]) >= told - 0.005 > time.time() + 3000
    sandbox.call("DELETE")


def test_pause_does_not_count_against_a_timeout(sandbox):
    command = sandbox.start("until [ -e go ]; do sleep 0.01; done", timeout_s=2)
    sandbox.call("POST", "/pause")
    time.sleep(2.1)
    sandbox.call("POST", "/resume")
    sandbox.write("go", b"")
    assert sandbox.call("GET", f"{command}/output")["status"] == "ok"


def test_sandbox_that_pauses_on_expiry_is_kept_for_a_week(workspaces):
    sandbox = Sandbox(workspaces, on_expiry="pause")
    sandbox.write("work", b"kept")
    told = sandbox.call("POST", "/extend", {"ttl_s": 0.3})
    paused = wait_for(lambda: (now := sandbox.call("GET"))["state"] == "paused" and now, "the pause")
    assert seconds_of(told["expires_at"]) - 0.005 <= seconds_of(paused["expires_at"]) - 7 * 86_400 <= time.time()
    sandbox.call("POST", "/resume")
    assert sandbox.read("work") == b"kept"


def test_idle_sandbox_is_paused_until_its_next_call_and_one_with_a_command_is_not(start_daemon):
    daemon = start_daemon("[leases]\nmax_idle_s = 0.2", ("workspace",))
    busy = Sandbox(daemon)
    busy.start("sleep 100")
    idle = Sandbox(daemon)
    idle.cell("kept = 42")
    paused = wait_for(lambda: (now := idle.call("GET"))["state"] == "paused" and now, "the pause")
    assert paused["expires_at"] == idle.made["expires_at"] and busy.call("GET")["state"] == "running"
    assert idle.value("kept") == "42"
    assert seconds_of(idle.call("GET")["expires_at"]) == pytest.approx(seconds_of(paused["expires_at"]), abs=0.002)


def test_idle_sandbox_ends_if_the_config_says_so(start_daemon):
    assert_ends(Sandbox(start_daemon('[leases]\nmax_idle_s = 0.2\non_idle = "delete"', ("workspace",))), "idle")


def test_longest_life_is_told_and_does_not_count_a_pause(start_daemon):
    daemon = start_daemon("[leases]\nmax_life_s = 4", ("workspace",))
    paused = Sandbox(daemon, ttl_s=0.1, on_expiry="pause")
    busy = Sandbox(daemon)
    told = busy.call("POST", "/extend", {"ttl_s": 4})
    assert told["expires_at"] == busy.made["expires_at"]
    refusal = control(daemon, "POST", f"/sandboxes/{busy.id}/timeout", {"timeout": 4})
    assert refusal.status == 400 and "longest life" in refusal.json()["message"]
    assert busy.run("sleep 100")["status"] == "sandbox_lost"
    assert_ends(busy, "max_life", not_before=told["expires_at"])
    assert paused.call("POST", "/resume", {"ttl_s": 4})["state"] == "running"
    assert_ends(paused, "max_life")


def test_spent_budget_is_named(impatient):
    assert_ends(Sandbox(as_tenant(impatient, "poor")), "budget")


def test_loss_is_named(start_daemon):
    daemon = start_daemon(NO_POOL + 'storage = "memory"', ("workspace",))
    lost = Sandbox(daemon)
    daemon.kill_worker()
    wait_for(lost.is_gone, "its end")
    lost.request("GET").assert_refusal(404, "sandbox_not_found", "end_reason: lost")
    wait_for(lambda: daemon.query("SELECT id FROM sandboxes WHERE end_reason = 'lost'"), "the ledger's row")
    daemon.restart()
    lost.request("GET").assert_refusal(404, "sandbox_not_found", "knows why only for those that ended after")


def test_only_its_own_tenant_is_told_why(impatient):
    acme, other = as_tenant(impatient, "acme"), as_tenant(impatient, "other")
    wire = Wire(acme, "workspace")
    assert control(acme, "POST", f"/sandboxes/{wire.id}/timeout", {"timeout": 0}).status == 204
    wait_for(lambda: control(acme, "GET", f"/sandboxes/{wire.id}").status == 404, "its end")
    for daemon, token, is_told in ((acme, wire.token, True), (other, "0" * len(wire.token), False)):
        replies = [daemon.request("GET", f"/v1/sandboxes/{wire.id}"), control(daemon, "GET", f"/sandboxes/{wire.id}"),
                   wire.request("GET", "/files?path=a", headers={"X-Access-Token": token})]
        assert [reply.status for reply in replies] == [404, 404, 502]
        assert [b"end_reason: expired" in reply.body for reply in replies] == [is_told] * 3


def test_mcp_session_is_told_why_its_sandbox_is_new(impatient):
    daemon = as_tenant(impatient, "model")
    call = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                       "params": {"name": "sandbox_exec", "arguments": {"command": "true"}}})
    assert b"end_reason" not in daemon.request("POST", "/mcp", call).body
    wait_for(lambda: not daemon.get("/v1/sandboxes")["sandboxes"], "its end")
    assert b"end_reason: expired" in daemon.request("POST", "/mcp", call).body


def test_cloud_sandbox_is_promised_only_what_its_plan_allows(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, backend="renew_s = 1", python="warm_min = 0\nwarm_max = 0\ntimeout_s = 1",
                                  more="[prices.providers.e2b.plans.pro]\nmax_lifetime_s = 8"), env=e2b.env)
    described(daemon, "POST", "/v1/sandboxes", {"template": "python", "on_expiry": "pause"}).assert_refusal(
        400, "unsupported", "pause")
    sandbox = Sandbox(daemon, template="python", ttl_s=300)
    assert seconds_of(sandbox.made["expires_at"]) < time.time() + 8
    assert_ends(sandbox, "max_life", not_before=sandbox.made["expires_at"])
