"""MCP: through the official SDK, and on the wire for what it cannot send."""

import json
import subprocess
from pathlib import Path

from harness import BINARY, cli, config_with, environment, need, need_program, table
from leases import as_tenant

SDK_TEST = Path(__file__).parent / "mcp/client.test.mjs"
PING = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'


def test_through_the_sdk(start_daemon):
    need((SDK_TEST.parents[3] / "node_modules/@modelcontextprotocol/sdk").is_dir(),
         "the SDK, which scripts/test installs")
    daemon = start_daemon("[tools.run_shell]\nblocked = true", ("python", "shell", "workspace"))
    env = daemon.client_environment() | {"SANDFLEET_BINARY": str(BINARY),
                                         "SANDFLEET_API_KEY": as_tenant(daemon, "acme").key}
    done = subprocess.run([need_program("node"), "--test-force-exit", SDK_TEST], env=env, capture_output=True,
                          text=True,
                          timeout=300)
    assert done.returncode == 0 and "pass 12" in done.stdout, done.stdout + done.stderr
    assert {"tenant": "acme", "tool": "sandbox_exec"} in daemon.query("SELECT tenant, tool FROM audit")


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


def test_needs_a_key_and_its_own_origin(daemon):
    assert daemon.request("POST", "/mcp", PING, {}).status == 401
    assert daemon.request("POST", "/mcp", PING, daemon.authorization | {"Origin": "https://example.com"}).status == 403
    assert daemon.request("GET", "/mcp").status == 405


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
