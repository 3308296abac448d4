"""E2B's API: through the official SDKs, and on the wire for what they cannot send."""

import json
import struct
from pathlib import Path

import pytest

from clients import ROOT, run_with_sdk
from harness import need, need_root, table, wait_for
from leases import Sandbox, as_tenant, described

SDK_TESTS = Path(__file__).parent / "e2b"
FRAMED = {"Content-Type": "application/connect+json"}


@pytest.mark.parametrize("name", sorted(path.name for path in SDK_TESTS.glob("*.test.mjs")))
def test_through_the_sdk(workspaces, name):
    need((ROOT / "node_modules/e2b").is_dir(), "the SDKs, which scripts/test installs")
    run_with_sdk(workspaces, SDK_TESTS / name)


def control(daemon, method, path, body=None):
    return daemon.request(method, path, body and json.dumps(body), {"X-API-Key": daemon.key})


class Wire:
    def __init__(self, daemon, template="small"):
        self.daemon = daemon
        reply = control(daemon, "POST", "/sandboxes", {"templateID": template, "timeout": 300, "secure": True})
        assert reply.status == 201, reply.body
        self.id, self.token = reply.json()["sandboxID"], reply.json()["envdAccessToken"]

    def request(self, method, path, body=None, headers=None, port=49983):
        routing = {"E2b-Sandbox-Id": self.id, "E2b-Sandbox-Port": str(port), "X-Access-Token": self.token}
        return self.daemon.request(method, path, body, routing | (headers or {}))

    def rpc(self, method, message):
        return self.request("POST", f"/filesystem.Filesystem/{method}", json.dumps(message))

    def names(self):
        return [entry["name"] for entry in self.rpc("ListDir", {"path": ""}).result().get("entries", [])]


def test_replies_have_what_the_python_sdk_requires(workspaces):
    python_sends = {"templateID": "base", "metadata": {}, "envVars": {}, "mcp": None, "autoPause": False,
                    "autoResume": {"enabled": False}, "allow_internet_access": True, "secure": True}
    made = control(workspaces, "POST", "/sandboxes", python_sends)
    assert made.status == 201 and made.json().keys() >= {"templateID", "sandboxID", "clientID", "envdVersion"}
    detail = control(workspaces, "GET", f"/sandboxes/{made.json()['sandboxID']}").result()
    (listed,) = control(workspaces, "GET", "/v2/sandboxes").result()
    required = {"templateID", "sandboxID", "clientID", "envdVersion", "startedAt", "endAt", "cpuCount", "memoryMB",
                "diskSizeMB", "state"}
    assert detail.keys() >= required and listed.keys() >= required and "envdAccessToken" not in listed
    assert detail["allowInternetAccess"] is False
    assert control(workspaces, "POST", f"/sandboxes/{listed['sandboxID']}/connect", {"timeout": 300}).status == 200


def test_watcher_is_polled_as_the_python_sdk_does(workspaces):
    wire = Wire(workspaces)
    watcher = wire.rpc("CreateWatcher", {"path": "."}).result()
    wire.rpc("MakeDir", {"path": "new"})
    events = wait_for(lambda: wire.rpc("GetWatcherEvents", watcher).result(), "the event")
    assert events == {"events": [{"name": "new", "type": "EVENT_TYPE_CREATE"}]}
    assert wire.rpc("RemoveWatcher", watcher).result() == {}
    assert wire.rpc("GetWatcherEvents", watcher).json()["code"] == "not_found"


@table("method, path, port", {
    "a command": ("POST", "/process.Process/Start", 49983),
    "an entry": ("POST", "/filesystem.Filesystem/Stat", 49983),
    "a download": ("GET", "/files?path=/etc/passwd", 49983),
    "an upload": ("POST", "/files?path=a", 49983),
    "a cell": ("POST", "/execute", 49999),
    "contexts": ("GET", "/contexts", 49999),
})
def test_token_opens_only_its_own_sandbox(workspaces, method, path, port):
    wire, other = Wire(workspaces), Wire(workspaces)
    for token in ("", other.token, workspaces.key):
        assert wire.request(method, path, headers={"X-Access-Token": token}, port=port).status == 401
    assert workspaces.request("GET", "/v2/sandboxes", headers={"X-API-Key": wire.token}).status == 401


@table("option", {
    name: {name: value} for name, value in {
        "mcp": {}, "iam": {"tokens": {"a": {"audience": "b"}}}, "network": {"notYetInvented": True}}.items()
})
def test_option_that_is_not_supported_is_refused_by_name(workspaces, option):
    reply = control(workspaces, "POST", "/v2/sandboxes", {"templateID": "base"} | option)
    assert reply.json()["code"] == 400 and reply.json()["message"].startswith(*option)


def test_routes_of_envd_that_the_sdks_do_not_call(workspaces):
    wire = Wire(workspaces, "base")
    sandbox = Sandbox(workspaces, {"id": wire.id})
    assert wire.request("GET", "/envs").json()["E2B_SANDBOX_ID"] == wire.id
    metrics = wire.request("GET", "/metrics").json()
    assert 0 < metrics["mem_used"] < metrics["mem_total"] == metrics["mem_total_mib"] * 2**20

    def compose(destination, *sources):
        return wire.request("POST", "/files/compose", json.dumps({"destination": destination, "source_paths": sources}))

    sandbox.output("seq 200000 > first; echo end > second")
    assert [compose("whole", "first", "absent").status, compose("./first", "first").status] == [404, 400]
    assert sandbox.output("ls") == "first\nsecond\n"
    assert compose("whole", "first", "second").json()["path"] == "/home/user/whole"
    assert sandbox.output("ls; (seq 200000; echo end) | cmp - whole") == "whole\n"
    for path in ("/envs", "/metrics"):
        assert workspaces.request("GET", path, headers={"E2b-Sandbox-Id": wire.id}).status == 401


def test_file_calls_reach_what_sudo_does_and_no_more(workspaces):
    need_root()
    wire = Wire(workspaces, "base")
    sandbox = Sandbox(workspaces, {"id": wire.id})
    sandbox.output("sudo mkdir -m 700 /closed")
    for path in ("/app/below/file", "/etc/note", "/closed/new/file"):
        assert wire.request("POST", f"/files?path={path}", b"text").status == 200
    assert sandbox.output("stat -c %U /app /app/below/file /etc/note") == "user\n" * 3
    assert wire.request("GET", "/files?path=/etc/sudoers").status == 200
    assert wire.request("GET", "/files?path=/etc/sudoers&username=nobody").status == 403
    assert wire.request("GET", "/files?path=/proc/1/mem").status >= 400
    sandbox.request("PUT", "/files", b"text", path="/etc/other").assert_refusal(403, "permission_denied")
    assert "denied" in sandbox.run("touch /etc/other")["stderr"]


def test_insecure_sandbox_still_needs_its_token(workspaces):
    made = control(workspaces, "POST", "/sandboxes", {"templateID": "small", "secure": False}).json()
    for port, status in ((49983, 401), (8000, 403)):
        routing = {"E2b-Sandbox-Id": made["sandboxID"], "E2b-Sandbox-Port": str(port)}
        assert workspaces.request("GET", "/files?path=/etc/passwd", headers=routing).status == status


def test_tenant_reaches_nothing_of_anothers(start_daemon):
    daemon = start_daemon('[tenants.other]\ntemplates = ["python"]', ("python", "workspace"))
    own, other = as_tenant(daemon, "own"), as_tenant(daemon, "other")
    sandbox = Sandbox(own)
    snapshot = sandbox.snapshot(name="private")
    for method, below in [("GET", "metrics"), ("GET", "logs"), ("PUT", "network"), ("POST", "snapshots"),
                          ("POST", "fork"), ("POST", "refreshes"), ("POST", "resume")]:
        assert control(other, method, f"/sandboxes/{sandbox.id}/{below}").status == 404
        assert control(own, method, f"/sandboxes/{sandbox.id}/{below}").status < 300
    for method, below in [("GET", "/metrics"), ("GET", "/log"), ("PATCH", "")]:
        described(other, method, sandbox.path + below).assert_refusal(404, "sandbox_not_found")
        sandbox.call(method, below)
    for name in (snapshot, "private"):
        assert control(other, "POST", "/sandboxes", {"templateID": name}).status == 404
        assert {control(other, method, f"/templates/{name}").status for method in ("GET", "DELETE")} == {404}
    assert control(other, "GET", "/snapshots").result() == []
    for tenant, count in ((own, 1), (other, 0)):
        metrics = control(tenant, "GET", f"/sandboxes/metrics?sandbox_ids={sandbox.id}").result()
        assert len(metrics["sandboxes"]) == count
    assert [each["templateID"] for each in control(other, "GET", "/templates").result()] == ["python"]


@table("body", {
    "too short": b"\0\0",
    "a wrong length": struct.pack(">BI", 0, 2**31) + b"{}",
    "compressed": struct.pack(">BI", 1, 2) + b"{}",
    "not JSON": struct.pack(">BI", 0, 2) + b"{{",
})
def test_broken_frame_gives_the_protocols_error(workspaces, body):
    wire = Wire(workspaces)
    for method in ("Start", "StreamInput"):
        reply = wire.request("POST", f"/process.Process/{method}", body, FRAMED)
        assert (reply.status, reply.body[0]) == (200, 2)
        assert json.loads(reply.body[5:])["error"]["code"] == "invalid_argument" and wire.names() == []


@table("rest, status, names", {
    "whole": (b"text\r\n--b--\r\n", 200, ['q"1']),
    "cut short": (b"text", 400, []),
    "too large": (bytes(9 << 20) + b"\r\n--b--\r\n", 507, []),
})
def test_multipart_upload(workspaces, rest, status, names):
    wire = Wire(workspaces)
    body = b'--b\r\nContent-Disposition: form-data; name="file"; filename="q%221"\r\n\r\n' + rest
    reply = wire.request("POST", "/files", body, {"Content-Type": "multipart/form-data; boundary=b"})
    assert reply.status == status and wire.names() == names
