"""MCP clients that open a session for every call and close none."""

import json
import re

from harness import table, with_criu
from leases import Sandbox, as_tenant

FEW = "[mcp]\none_call_sandboxes = 2\n"


class Session:
    def __init__(self, daemon, client="leaky"):
        self.daemon, self.headers = daemon, daemon.authorization
        opened = self.send("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": client})
        self.headers = self.headers | {"Mcp-Session-Id": opened.headers["Mcp-Session-Id"]}

    def send(self, method, **params):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.daemon.request("POST", "/mcp", json.dumps(message), self.headers)

    def call(self, tool, **arguments):
        result = self.send("tools/call", name=f"sandbox_{tool}", arguments=arguments).result()["result"]
        assert not result["isError"], result
        return "\n".join(each["text"] for each in result["content"])


def leak(daemon, sessions, tool="exec", **arguments):
    usual = {"command": "true"} if tool == "exec" else {}
    for _ in range(sessions):
        Session(daemon).call(tool, **usual, **arguments)


def count_of(daemon, kind):
    return len(daemon.get(f"/v1/{kind}?limit=1000")[kind])


def test_default_settings_bound_the_sandboxes_and_lose_no_work(start_daemon):
    daemon = start_daemon(templates=("workspace",))
    working, thinking = Session(daemon), Session(daemon)
    working.call("run_code", code="kept = 6")
    working.call("run_code", code="kept *= 7")
    thinking.call("write_file", path="notes", content="my plan")
    leak(daemon, 24)
    assert count_of(daemon, "sandboxes") <= 16 + 1
    assert working.call("run_code", code="kept").strip() == "42"
    reply = thinking.call("read_file", path="notes")
    assert "my plan" in reply and "lost its processes" in reply


def test_sandbox_that_was_set_aside_comes_back_with_its_variables(start_daemon):
    daemon = start_daemon(FEW, ("workspace",), env=with_criu())
    thinking = Session(daemon)
    thinking.call("run_code", code="kept = 42")
    leak(daemon, 2)
    (snapshot,) = daemon.get("/v1/snapshots")["snapshots"]
    assert thinking.call("run_code", code="kept").strip() == "42"
    assert daemon.request("GET", f"/v1/snapshots/{snapshot['id']}").status == 404


@table("config", {
    "a tenant's slots": "[tenants.acme]\nmax_concurrent = 4", "the host's slots": "[host]\nmax_sandboxes = 8"})
def test_other_work_still_finds_room(start_daemon, config):
    acme = as_tenant(start_daemon(config, ("workspace",)), "acme")
    leak(acme, 8)
    assert Sandbox(acme).output("echo room") == "room\n"


def test_leaking_client_pushes_out_only_its_own_sessions(start_daemon):
    acme = as_tenant(start_daemon(FEW + "[tenants.acme]\nmax_snapshots = 6", ("workspace",)), "acme")
    other, oldest = Session(acme, "another program"), Session(acme)
    other.call("run_code", code="kept = 42")
    oldest.call("exec", command="true")
    leak(acme, 8)
    assert (count_of(acme, "sandboxes"), count_of(acme, "snapshots")) == (3, 3)
    assert other.call("run_code", code="kept").strip() == "42"
    assert re.search("new sandbox.*only one call", oldest.call("exec", command="true"))


def test_forks_and_snapshots_of_abandoned_sessions_go_too(start_daemon):
    acme = as_tenant(start_daemon(FEW + "[tenants.acme]\nmax_snapshots = 8", ("workspace",)), "acme")
    leak(acme, 3, "fork", count=2)
    assert count_of(acme, "sandboxes") == 3
    leak(acme, 10, "snapshot")
    assert count_of(acme, "snapshots") <= 4 + 2


def test_processes_are_left_out_before_whole_sandboxes_are_dropped(start_daemon):
    acme = as_tenant(start_daemon(FEW + "[tenants.acme]\nmax_snapshot_mib = 200", ("workspace",), env=with_criu()),
                     "acme")
    leak(acme, 6, "run_code", code="held = b'x' * 30_000_000")
    assert [each["memory"] for each in acme.get("/v1/snapshots")["snapshots"]] == [False, False, False, True]


def test_closing_a_session_deletes_what_was_set_aside(start_daemon):
    daemon = start_daemon(FEW, ("workspace",))
    closing = Session(daemon)
    closing.call("exec", command="true")
    leak(daemon, 2)
    assert count_of(daemon, "snapshots") == 1
    assert daemon.request("DELETE", "/mcp", None, closing.headers).status == 204
    assert count_of(daemon, "snapshots") == 0


def test_sandbox_that_was_set_aside_outlasts_a_crash(start_daemon):
    daemon = start_daemon(FEW, ("workspace",))
    thinking = Session(daemon)
    thinking.call("write_file", path="notes", content="my plan")
    leak(daemon, 2)
    assert count_of(daemon, "snapshots") == 1
    daemon.kill()
    daemon.start_again()
    assert "my plan" in thinking.call("read_file", path="notes")
    assert count_of(daemon, "snapshots") == 0
