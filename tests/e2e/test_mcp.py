"""MCP: through the official SDK, and on the wire for what it cannot send."""

import json
import subprocess
from pathlib import Path

from harness import BINARY, cli, config_with, environment, need, need_program, table
from leases import as_tenant

SDK_TESTS = Path(__file__).parent / "mcp"
PING = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
REVISION = "io.modelcontextprotocol/protocolVersion"
STATELESS = {REVISION: "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


@table("file, package, count", {
    "with sessions": ("client.test.mjs", "sdk", 12), "stateless": ("stateless.test.mjs", "client", 8)})
def test_through_the_sdk(start_daemon, file, package, count):
    need((SDK_TESTS.parents[2] / "node_modules/@modelcontextprotocol" / package).is_dir(),
         "the SDK, which scripts/test installs")
    daemon = start_daemon("[tools.run_shell]\nblocked = true", ("python", "shell", "workspace"))
    env = daemon.client_environment() | {"SANDFLEET_BINARY": str(BINARY),
                                         "SANDFLEET_API_KEY": as_tenant(daemon, "acme").key}
    done = subprocess.run([need_program("node"), "--test-force-exit", SDK_TESTS / file], env=env, capture_output=True,
                          text=True, timeout=300)
    assert done.returncode == 0 and f"pass {count}" in done.stdout, done.stdout + done.stderr
    assert {"tenant": "acme", "tool": "sandbox_exec"} in daemon.query("SELECT tenant, tool FROM audit")


def send_stateless(daemon, method="tools/call", meta=STATELESS, headers=None, **params):
    usual = {"MCP-Protocol-Version": meta.get(REVISION, "2026-07-28"), "Mcp-Method": method,
             "Mcp-Name": params.get("name", "")}
    message = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params | {"_meta": meta}}
    return daemon.request("POST", "/mcp", json.dumps(message), daemon.authorization | usual | (headers or {}))


@table("changes, status, code", {
    "a later revision": ({"meta": STATELESS | {REVISION: "2099-01-01"}}, 400, -32022),
    "no capabilities": ({"meta": {REVISION: "2026-07-28"}}, 400, -32602),
    "another revision in the header": ({"headers": {"MCP-Protocol-Version": "2025-11-25"}}, 400, -32020),
    "another method in the header": ({"headers": {"Mcp-Method": "tools/list"}}, 400, -32020),
    "another tool in the header": ({"headers": {"Mcp-Name": "run_shell"}}, 400, -32020),
    "a method that the revision dropped": ({"method": "ping"}, 404, -32601),
})
def test_bad_stateless_request(daemon, changes, status, code):
    reply = send_stateless(daemon, name="run_python", arguments={"code": ""}, **changes)
    assert (reply.status, reply.json()["id"], reply.json()["error"]["code"]) == (status, 7, code)


def test_stateless_conversations_with_one_key_share_no_sandbox(workspaces):
    def execute(view, command, **more):
        result = send_stateless(view, name="sandbox_exec", arguments={"command": command, **more}).result()["result"]
        return result["isError"], result["_meta"].get("sandfleet/sandbox")

    _, handle = execute(workspaces, "touch mine")
    assert execute(workspaces, "ls mine", sandbox=handle) == (False, None)
    assert execute(workspaces, "ls mine")[0] and execute(as_tenant(workspaces, "other"), "ls mine", sandbox=handle)[0]
    assert execute(workspaces, "true", sandbox="default") == (True, None)


@table("message, code", {
    "not JSON": ("{", -32700),
    "a batch": (f"[{PING}]", -32600),
    "unknown method": (PING.replace("ping", "resources/list"), -32601),
    "no tool": (PING.replace("ping", "tools/call"), -32602),
})
def test_bad_message(daemon, message, code):
    assert daemon.request("POST", "/mcp", message).json()["error"]["code"] == code


def test_refused_first_call_says_that_the_sandbox_is_new(workspaces):
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
            "params": {"name": "sandbox_read_file", "arguments": {"path": "absent"}}}
    result = workspaces.request("POST", "/mcp", json.dumps(call)).result()["result"]
    assert result["isError"] and "new sandbox" in result["content"][0]["text"]


def test_needs_a_key(daemon):
    assert daemon.request("POST", "/mcp", PING, {}).status == 401
    assert daemon.request("GET", "/mcp").status == 405


def status_from(daemon, origin):
    """Sends a request as a browser would for a page whose host name resolves to the daemon."""
    return daemon.request("POST", "/mcp", PING,
                          daemon.authorization | {"Origin": origin, "Host": origin.partition("://")[2]}).status


@table("origin, status", {
    "a rebound name": ("http://rebound.example:7411", 403),
    "a name that begins like a loopback one": ("http://localhost.example", 403),
    "an opaque origin": ("null", 403),
    "localhost": ("http://localhost:6274", 200),
    "IPv6 loopback": ("https://[::1]", 200),
})
def test_origin_is_not_trusted_for_matching_the_host(daemon, origin, status):
    assert status_from(daemon, origin) == status


def test_operator_names_the_other_origins(start_daemon):
    daemon = start_daemon('[mcp]\nallowed_origins = ["https://App.example"]')
    assert [status_from(daemon, each) for each in ("https://app.example", "http://app.example")] == [200, 403]
    assert "allowed_origins" in daemon.reload(config_with('[mcp]\nallowed_origins = ["app.example"]'))
    assert daemon.reload(config_with()) is None and status_from(daemon, "https://app.example") == 403


def test_stdio_works_without_a_daemon(tmp_path):
    (tmp_path / "config.toml").write_text(config_with())
    call = {"jsonrpc": "2.0", "id": "a", "method": "tools/call",
            "params": {"name": "run_python", "arguments": {"code": "print(1)"}}}
    done = cli("mcp", "--config", tmp_path / "config.toml", stdin=f"\r\n{json.dumps(call)}\r\n".encode(),
               env=environment(SANDFLEET_DATA_DIR=str(tmp_path)))
    assert done.returncode == 0 and json.loads(done.stdout)["result"]["content"] == [{"type": "text", "text": "1\n"}]


def test_stdio_answers_a_request_that_the_daemon_refuses(daemon):
    done = cli("mcp", stdin=PING.encode(), env=daemon.client_environment() | {"SANDFLEET_API_KEY": "wrong"})
    reply = json.loads(done.stdout)
    assert reply["id"] == 1 and "API key" in reply["error"]["message"]
