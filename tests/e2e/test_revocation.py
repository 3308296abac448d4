"""Revoking a key ends all that it gave access to, and nothing of the tenant's other keys."""

import base64
import hashlib
import http.client
import json
import struct

import pytest

from harness import PATIENCE_S, HeldRun, PendingRun, Reply, table, unique_sleep, wait_for, wait_until_gone
from leases import Sandbox, as_tenant, described
from test_admission import TINY_HOST
from test_e2b import FRAMED, Wire, control


def revoke(admin, view):
    assert admin.request("DELETE", f"/v1/keys/{view.key_id}").status == 200


def signed_url(token, path):
    digest = hashlib.sha256(f"{path}:read::{token}".encode()).digest()
    return f"/files?path={path}&signature=v1_{base64.b64encode(digest).decode().rstrip('=').replace('+', '%2B')}"


def assert_cut_off(finish_reading):
    """The daemon drops the connection. If it did not, the read would end well or time out."""
    with pytest.raises((ConnectionError, http.client.IncompleteRead)):
        finish_reading()


def test_tokens_and_signed_urls_end_with_their_key(workspaces):
    leaked, kept = as_tenant(workspaces, "acme"), as_tenant(workspaces, "acme")
    wire = Wire(leaked)
    assert wire.request("POST", "/files?path=a", b"work").status == 200
    early = control(kept, "GET", f"/sandboxes/{wire.id}").result()["envdAccessToken"]

    def statuses(token):
        return {wire.request("GET", "/files?path=a", headers={"X-Access-Token": token}).status,
                wire.request("GET", "/contexts", port=49999,
                             headers={"X-Access-Token": "", "E2B-Traffic-Access-Token": token}).status,
                workspaces.request("GET", signed_url(token, "a"), headers={}).status}

    assert statuses(wire.token) == statuses(early) == {200}
    revoke(workspaces, leaked)
    assert statuses(wire.token) == statuses(wire.token.replace(leaked.key_id, kept.key_id)) == {401}
    late = control(kept, "POST", f"/v2/sandboxes/{wire.id}/connect", {"timeout": 300}).result()["envdAccessToken"]
    assert statuses(early) == statuses(late) == {200}
    assert kept.request("GET", f"/v1/sandboxes/{wire.id}/files?path=a").body == b"work"


def start_over_e2b(wire, **fields):
    message = json.dumps({"process": {"cmd": "sleep", "args": ["1000"]}, **fields}).encode()
    connection = wire.daemon.connect()
    connection.request("POST", "/process.Process/Start", struct.pack(">BI", 0, len(message)) + message,
                       FRAMED | {"E2b-Sandbox-Id": wire.id, "X-Access-Token": wire.token})
    return connection


def test_open_streams_and_transfers_end_with_their_key(workspaces):
    leaked, kept = as_tenant(workspaces, "acme"), as_tenant(workspaces, "acme")
    wire = Wire(leaked, "workspace")
    path = f"/v1/sandboxes/{wire.id}"
    leaked.request("POST", f"{path}/commands", '{"command": "truncate -s 100M big"}').result()

    def native(view, below, body=None):
        return PendingRun(view, body, {"Accept": "text/event-stream"}, path + below)

    signed = workspaces.connect()
    signed.request("GET", signed_url(wire.token, "big"))
    connections = [signed, start_over_e2b(wire), start_over_e2b(wire, pty={"size": {"cols": 80, "rows": 24}})]
    connections += [native(leaked, *request).connection for request in (
        ("/commands", {"command": "sleep 1000"}),
        ("/commands", {"command": "sleep 1000", "terminal": {}}),
        ("/contexts/python/execute", {"code": "print(flush=True); __import__('time').sleep(1000)"}),
        ("/files/watch?path=/tmp",),
        ("/files?path=big",))]
    responses = [connection.getresponse() for connection in connections]
    assert {response.status for response in responses} == {200}
    upload = leaked.connect()
    upload.request("PUT", f"{path}/files?path=late", b"half", leaked.authorization | {"Content-Length": "8"})

    with native(kept, "/commands", {"command": "until [ -e go ]; do sleep 0.02; done; echo fine"}) as others:
        events = others.events()
        assert next(events)[0] == "started"
        revoke(workspaces, leaked)
        for connection, response in zip(connections, responses):
            assert_cut_off(response.read)
            connection.close()
        assert_cut_off(upload.getresponse)
        kept.request("PUT", f"{path}/files?path=go", b"").result()
        assert next(events) == ("stdout", {"data": "fine\n"})
    assert kept.request("GET", f"{path}/files?path=late").status == 404


@table("headers", {"plain": {}, "with an idempotency key": {"Idempotency-Key": "k"}})
def test_runs_end_with_their_key_whether_they_run_or_wait(start_daemon, headers):
    daemon = start_daemon("[host]\nmax_sandboxes = 1")
    leaked = as_tenant(daemon, "acme")
    with HeldRun(leaked, headers=headers) as running:
        waiting = PendingRun(leaked, {"template": "python", "code": ""}, {name: "other" for name in headers})
        daemon.wait_for_queue(1)
        revoke(daemon, leaked)
        assert_cut_off(running.reply)
        assert_cut_off(waiting.reply)
        wait_until_gone([running.process])
    assert daemon.output("print(1)") == "1\n"
    assert daemon.query("SELECT status FROM runs WHERE tenant = 'acme'") == [{"status": "cancelled"}]


def test_mcp_call_ends_with_its_key(workspaces):
    leaked, marker = as_tenant(workspaces, "acme"), unique_sleep()
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"name": "sandbox_exec", "arguments": {"command": f"sleep {marker}"}}}
    with PendingRun(leaked, call, {"Mcp-Session-Id": "one"}, "/mcp") as pending:
        process = wait_for(lambda: workspaces.find_sleep(marker), "the command")
        revoke(workspaces, leaked)
        assert_cut_off(lambda: Reply.of(pending.response))
    wait_until_gone([process])
    assert PendingRun(leaked, call, {"Mcp-Session-Id": "one"}, "/mcp").reply().status == 401


def test_key_that_revokes_itself_gets_the_reply(daemon):
    admin = as_tenant(daemon, "admin", "admin")
    revoke(admin, admin)
    assert admin.request("GET", "/v1/keys").status == 401


def test_admin_lists_sandboxes_by_tenant(workspaces):
    acme, other = as_tenant(workspaces, "acme"), as_tenant(workspaces, "other")
    made = Sandbox(acme, template="small")
    Sandbox(other, template="small")
    revoke(workspaces, acme)
    listed = described(workspaces, "GET", "/v1/sandboxes", tenant="acme").result()["sandboxes"]
    assert [each["id"] for each in listed] == [made.id]
    described(other, "GET", "/v1/sandboxes", tenant="acme").assert_refusal(403, "forbidden", "tenant")


def test_requests_that_wait_for_a_frozen_sandbox_are_not_carried_out_after_their_key_is_revoked(start_daemon):
    daemon = start_daemon(TINY_HOST + "warm_min = 0\nwarm_max = 0", ("workspace",))
    leaked, kept = as_tenant(daemon, "acme"), as_tenant(daemon, "acme")
    holder, grower = Sandbox(kept), Sandbox(kept)
    token = control(leaked, "GET", f"/sandboxes/{grower.id}").result()["envdAccessToken"]
    grower.cell("import os; os.system('touch native e2b'); kept = 1")
    gate = grower.start("exec sleep 600")
    command = grower.start(f"tail --pid={gate.split('/')[-1]} -s 0.05 -f /dev/null; "
                           "for n in $(seq 50); do head -c 2M /dev/zero >> file; sleep 0.02; done; rm file")
    holder.output("head -c 100M /dev/zero > file")
    grower.call("POST", f"{gate}/signal", {"signal": "SIGKILL"})
    wait_for(lambda: grower.call("GET")["waits_for_memory"], "the sandbox to be frozen", 3 * PATIENCE_S)

    native, over_e2b, restart = daemon.connect(), daemon.connect(), daemon.connect()
    native.request("DELETE", f"{grower.path}/files?path=native", headers=leaked.authorization)
    over_e2b.request("POST", "/filesystem.Filesystem/Remove", '{"path": "e2b"}',
                     {"E2b-Sandbox-Id": grower.id, "X-Access-Token": token, "Content-Type": "application/json"})
    restart.request("POST", "/contexts/python/restart",
                    headers={"E2b-Sandbox-Id": grower.id, "E2b-Sandbox-Port": "49999", "X-Access-Token": token})
    assert grower.call("GET")["waits_for_memory"]
    revoke(daemon, leaked)
    for connection in (native, over_e2b, restart):
        assert_cut_off(connection.getresponse)
    holder.call("DELETE")
    assert grower.call("GET", f"{command}/output")["status"] == "ok"
    assert grower.output("ls") == "e2b\nnative\n"
    assert grower.value("kept") == "1"
