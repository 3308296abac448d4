"""Keys, roles, limits, and what one tenant can learn of another."""

import json
import re
import time

import pytest

from harness import HeldRun, PendingRun, cli, config_with, environment, table, wait_for
from leases import Sandbox, as_tenant, call_tool, described, description

BODIES = {"extend": {"ttl_s": 1}, "commands": {"command": "touch touched"}, "execute": {"code": "1"},
          "signal": {"signal": "SIGKILL"}}


def test_keys_are_created_listed_and_revoked_with_or_without_a_daemon(start_daemon, tmp_path):
    def keys(*arguments):
        done = cli("keys", *arguments, env=environment(SANDFLEET_DATA_DIR=str(tmp_path / "data")))
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def status(key):
        return daemon.request("GET", "/v1/tools", headers={"Authorization": f"Bearer {key}"}).status

    early = keys("create", "acme").strip()
    daemon = start_daemon()
    late = json.loads(keys("create", "--tenant", "globex", "--name", "CI é", "--json"))
    assert re.fullmatch("e2b_[0-9a-f]{40}", early) and (status(early), status(late["key"])) == (200, 200)
    keys("revoke", late["id"])
    assert (status(early), status(late["key"])) == (200, 401)
    listed = keys("list")
    assert re.search(r"acme +run", listed) and "CI é" in listed and early not in listed
    assert "globex" not in keys("list", "--tenant", "acme")
    daemon.stop()
    assert not any(early.encode() in file.read_bytes() for file in daemon.data_dir.iterdir() if file.is_file())
    daemon = start_daemon()
    assert (status(early), status(late["key"])) == (200, 401)


@table("body, mention", {
    "no tenant": ({}, "tenant"), "odd name": ({"tenant": "a b"}, "tenant"),
    "unknown role": ({"tenant": "a", "role": "root"}, "role"), "a tenant's admin": ({"tenant": "a", "role": "admin"},
                                                                                    "every"),
})
def test_key_that_makes_no_sense_is_refused(daemon, body, mention):
    daemon.request("POST", "/v1/keys", json.dumps(body)).assert_refusal(400, "invalid_field", mention)


@table("tenant, role, allowed", {
    "run": ("acme", "run",
            {"/v1/runs", "/v1/tools", "/v1/sandboxes", "/sandboxes", "/mcp", "/v1/tools/run_shell/calls"}),
    "costs": ("acme", "costs", {"/v1/costs"}),
    "the operator's costs": ("admin", "costs", {"/v1/costs", "/metrics", "/v1/pools", "/v1/placement"}),
})
def test_role_opens_only_its_routes(daemon, tenant, role, allowed):
    view = as_tenant(daemon, tenant, role)
    gets = ("/v1/tools", "/v1/sandboxes", "/sandboxes", "/v1/costs", "/metrics", "/v1/pools", "/v1/placement",
            "/v1/keys",
            "/v1/audit")
    posts = ("/v1/runs", "/mcp", "/v1/tools/run_shell/calls")
    ping = '{"jsonrpc": "2.0", "id": 1, "method": "ping"}'
    statuses = {path: view.request("GET", path).status for path in gets}
    statuses |= {path: view.request("POST", path, ping).status for path in posts}
    assert {path for path, status in statuses.items() if status != 403} == allowed
    assert view.request("POST", "/v1/keys", '{"role": "admin"}').status == 403


def test_tenant_cannot_see_or_touch_anothers_sandbox_on_any_route(workspaces):
    owner, other = as_tenant(workspaces, "owner"), as_tenant(workspaces, "other")
    made = owner.request("POST", "/v1/sandboxes", "{}", owner.authorization | {"Idempotency-Key": "k"}).json()
    id, path = made["id"], f"/v1/sandboxes/{made['id']}"
    pid = owner.request("POST", f"{path}/commands", '{"command": "sleep 100", "background": true}').json()["pid"]
    own = other.request("POST", "/sandboxes", '{"templateID": "small"}',
                        other.authorization | {"Idempotency-Key": "k"}).json()

    def without_id(reply, id):
        return reply.status, reply.body.replace(id.encode(), b"")

    native = [(method.upper(), route) for route, methods in description(workspaces)["paths"].items()
              for method in methods if route.startswith("/v1/sandboxes/") and method != "parameters"]
    e2b = [("GET", "/sandboxes/{id}"), ("DELETE", "/sandboxes/{id}"), ("POST", "/v2/sandboxes/{id}/connect"),
           *(("POST", "/sandboxes/{id}/" + verb) for verb in ("connect", "timeout", "pause"))]
    assert len(native) > 20
    for method, route in native + e2b:
        def attempt(id):
            filled = re.sub(r"{\w+}", str(pid) if "commands" in route else "python",
                            re.sub(r"{\w+}", id, route, count=1))
            body = None if method == "GET" else json.dumps(BODIES.get(route.rpartition("/")[2], {}))
            return without_id(other.request(method, filled, body), id)

        assert attempt(id) == attempt("s" + "0" * 20) and attempt(id)[0] == 404, (method, route)

    for port, route in ((49983, "/files?path=a"), (49983, "/process.Process/List"), (49999, "/execute")):
        for token in (other.key, own["envdAccessToken"]):
            headers = {"E2b-Sandbox-Id": id, "E2b-Sandbox-Port": str(port), "X-Access-Token": token,
                       "X-API-Key": other.key}
            assert other.request("POST", route, "{}", headers).status == 401

    assert [each["id"] for each in other.get("/v1/sandboxes")["sandboxes"]] == [own["sandboxID"]] != [id]
    assert [each["sandboxID"] for each in other.get("/v2/sandboxes")] == [own["sandboxID"]]
    assert owner.get(path)["state"] == owner.get(f"{path}/commands/{pid}")["status"] == "running"
    assert {each["tenant"] for each in workspaces.get("/v1/sandboxes")["sandboxes"]} == {"owner", "other"}


def test_mcp_session_and_run_key_are_a_tenants_own(workspaces):
    def mcp(view, command):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                "params": {"name": "sandbox_exec", "arguments": {"command": command}}}
        return view.request("POST", "/mcp", json.dumps(call), view.authorization | {"Mcp-Session-Id": "same"}).result()

    def run(view):
        return PendingRun(view, {"template": "small", "code": ""}, {"Idempotency-Key": "same"}).reply().result()["id"]

    owner, other = as_tenant(workspaces, "owner"), as_tenant(workspaces, "other")
    mcp(owner, "touch mine")
    assert mcp(other, "ls mine")["result"]["isError"]
    other.request("DELETE", "/mcp", None, other.authorization | {"Mcp-Session-Id": "same"})
    assert not mcp(owner, "ls mine")["result"]["isError"] and run(owner) != run(other)


def test_tenant_sees_only_its_own_costs(start_daemon):
    daemon = start_daemon()
    cost = as_tenant(daemon, "acme").run("")["cost_usd"]
    as_tenant(daemon, "globex").run("", labels={"team": "hidden"})
    daemon.cli("adjust", "--usd", "5", "--reason", "hidden", "--tenant", "globex")
    reader = as_tenant(daemon, "acme", "costs")
    for grouping in ("tenant", "label:team", "template,backend"):
        report = reader.get(f"/v1/costs?group_by={grouping}")
        assert (report["total"]["runs"], report["total"]["idle_s"]) == (1, 0)
        assert report["total"]["total_usd"] == report["forecast"]["spent_usd"] == pytest.approx(cost)
        assert not re.search("globex|hidden", json.dumps(report))
    assert daemon.get("/v1/costs")["total"]["runs"] == 2


def test_concurrency(start_daemon):
    daemon = start_daemon('[tenants."*"]\nmax_concurrent = 2')
    acme = as_tenant(daemon, "acme")
    Sandbox(acme, template="python")
    with HeldRun(acme) as held:
        acme.send("").reply().assert_refusal(429, "limit_reached", "max_concurrent")
        call_tool(acme, "run_python", {"code": ""}).assert_refusal(429, "limit_reached")
        assert as_tenant(daemon, "globex").output("") == ""
        held.release()
    assert acme.output("") == ""


def test_hints_count_only_as_far_as_the_tenant_could_run(start_daemon):
    daemon = start_daemon("[tenants.acme]\nmax_concurrent = 3\n[tenants.spent]\nbudget_usd_per_day = 0")
    acme = as_tenant(daemon, "acme")
    for _ in range(2):
        assert acme.request("POST", "/v1/pools/python/hints", '{"runs": 500, "within_s": 600}').status == 204
    as_tenant(daemon, "spent").request("POST", "/v1/pools/python/hints").assert_refusal(429, "budget_exhausted")
    assert daemon.pool()["hinted_runs"] == 3


def test_mcp_call_with_a_key_that_may_not_run_is_audited(daemon):
    reader = as_tenant(daemon, "auditors", "costs")
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "run_shell"}}
    assert reader.request("POST", "/mcp", json.dumps(call)).result()["result"]["isError"]
    assert daemon.query("SELECT tool, outcome FROM audit WHERE tenant = 'auditors'") == [
        {"tool": "run_shell", "outcome": "forbidden"}]


def test_rate(start_daemon):
    acme = as_tenant(start_daemon("[tenants.acme]\nrequests_per_s = 0.25\nburst = 2"), "acme")
    assert acme.output("") == "" and call_tool(acme, "run_python", {"code": ""}).status == 200
    refused = acme.request("POST", "/sandboxes", '{"templateID": "python"}')
    assert refused.status == 429
    acme.send("").reply().assert_refusal(429, "rate_limited", "requests_per_s")
    time.sleep(int(refused.headers["Retry-After"]))
    assert acme.output("") == ""


def test_budget_ends_long_leases_and_holds_across_a_restart(start_daemon):
    # With `overcommit` stated, an idle lease pays for an eighth of the host, which is a dollar a second.
    config = "[host]\nmemory_mib = 1024\novercommit = 2\nusd_per_hour = 28800\n[tenants.acme]\nbudget_usd_per_day = 1.5"
    daemon = start_daemon(config)
    acme = as_tenant(daemon, "acme")
    wait_for(Sandbox(acme, template="python").is_gone, "the budget to end it")
    acme.send("").reply().assert_refusal(429, "budget_exhausted", "acme", "budget_usd_per_day")
    assert 1.5 <= daemon.get("/v1/costs")["total"]["busy_s"] < 6 and daemon.output("") == ""
    daemon.stop()
    as_tenant(start_daemon(config), "acme").send("").reply().assert_refusal(429, "budget_exhausted")


def test_allowed_templates_and_tools(start_daemon):
    daemon = start_daemon("""
        [tools.date]
        effects = ["untrusted_input"]
        template = "shell"
        command = ["date"]
        [tenants.acme]
        templates = ["python"]
        [tenants.globex]
        templates = []
        tools = ["date", "run_shell"]
    """, ("python", "shell", "workspace"))
    acme, globex = as_tenant(daemon, "acme"), as_tenant(daemon, "globex")
    acme.send("", "shell").reply().assert_refusal(403, "forbidden", "it may use: python")
    described(acme, "POST", "/v1/pools/shell/hints", {}).assert_refusal(403, "forbidden")
    assert acme.request("POST", "/sandboxes", '{"templateID": "base"}').status == 403
    assert described(acme, "POST", "/v1/pools/python/hints", {}).status == 204
    for view, permitted in ((acme, "run_python"), (globex, "date")):
        assert [each["name"] for each in view.get("/v1/tools")["tools"]] == [permitted]
        call_tool(view, "run_shell", {"code": ""}).assert_refusal(403, "unknown_tool")
    assert call_tool(globex, "date", {}).result()["status"] == "ok"
    assert daemon.reload(config_with(templates=("python", "shell"))) is None and acme.output("", "shell") == ""
