"""Tool calls: blocked, direct and sandboxed."""

import base64
import json
import time
import re
import types
from urllib.parse import parse_qs, quote, urlsplit

import pytest

from harness import cli, config_with, environment, serving, table
from leases import call_tool, described
from servers import web_server

pytestmark = pytest.mark.xdist_group("tools")

SECRET = "s3cr3t/+value=="
CONFIG = """
    [tools.drop_database]
    blocked = true
    [tools.run_javascript]
    blocked = true

    [tools.weather]
    effects = []
    url = "URL/weather?city={city}&units=metric"
    headers.Authorization = "Bearer ${SERVICE_KEY}"
    max_result_bytes = 100
    timeout_s = 1
    [tools.record]
    effects = []
    url = "URL/records/{id}/summary?page={page}"
    result = "json"
    max_result_bytes = 100
    schema.required = ["id"]
    schema.properties.id = { type = "string" }
    schema.properties.page = { type = "integer", minimum = 1 }
    [tools.search]
    effects = []
    url = "URL/search"
    body = { collection = "docs", query = { vector = "{vector}" }, limit = "{limit}" }
    schema = '''{"required": ["vector"], "additionalProperties": false, "properties": {
        "vector": {"type": "array", "items": {"type": "number"}}, "limit": {"type": "integer"}}}'''
    [tools.typed]
    effects = []
    url = "URL/search"
    body = { text = "{{kept}} and {{text}}", query = "{text}" }
    headers.content-type = "application/vnd.search+json"
    [tools.keyless]
    effects = []
    url = "URL/weather?key=${UNSET_KEY}"

    [tools.words]
    effects = ["untrusted_input"]
    template = "shell"
    command = ["printf", "<%s>", "{first}", "{more}"]
    schema.properties.first = { type = "string", pattern = "^(.|\\n)*$" }
    schema.properties.more = { type = "array" }
    [tools.echo]
    effects = ["untrusted_input"]
    template = "shell"
    command = ["cat"]
    schema.properties = { a = { type = "string" }, z = {} }
    [tools.sign]
    effects = ["untrusted_input"]
    template = "python"
    secrets = ["SERVICE_KEY"]
    result = "json"
    schema.properties.text = { type = "string" }
    program = '''
import base64, json, os, sys
key = os.environ["SERVICE_KEY"]
basic = base64.b64encode(b"user:" + key.encode()).decode()
print(json.dumps({"text": json.load(sys.stdin)["text"], "key": key, "basic": basic}))
print(key, file=sys.stderr)
'''
    [tools.trusted_python]
    effects = ["executes_code"]
    template = "terse"
    secrets = ["SERVICE_KEY"]
    secrets_visible_to_code = true
    [tools.count]
    effects = ["untrusted_input"]
    template = "terse"
    result = "json"
    program = "print(list(range(1000000, 1001000)))"
    [templates.terse]
    extends = "python"
    output_bytes = 100
"""


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    with web_server(folder) as upstream:
        config = config_with(CONFIG.replace("URL", upstream.url), ("python", "shell", "javascript"))
        with serving(folder, config, env={"SERVICE_KEY": SECRET}) as daemon:
            yield types.SimpleNamespace(daemon=daemon, upstream=upstream)


@pytest.fixture
def call(tools):
    tools.upstream.seen.clear()
    return lambda name, **arguments: call_tool(tools.daemon, name, arguments)


def test_list_gives_each_route_and_schema(tools):
    listed = {each["name"]: each for each in described(tools.daemon, "GET", "/v1/tools").result()["tools"]}
    routes = {name: listed[name]["route"] for name in ("drop_database", "weather", "run_python", "run_shell")}
    assert routes == {"drop_database": "blocked", "weather": "direct", "run_python": "sandbox", "run_shell": "sandbox"}
    assert listed["weather"]["schema"]["required"] == ["city"]
    assert not listed.keys() & {"browse", "sandbox_exec"} and tools.upstream.url not in json.dumps(listed)


def test_blocked_and_unknown_tools_are_refused_readably(call):
    call("drop_database").assert_refusal(403, "tool_blocked", "drop_database", "will not help")
    call("run_javascript", code="").assert_refusal(403, "tool_blocked")
    call("wether").assert_refusal(403, "unknown_tool", "there are: run_python", "weather")
    call("sandbox_exec", command="").assert_refusal(403, "unknown_tool")


def test_escaped_braces_and_the_operators_own_content_type(tools, call):
    call("typed", text="a")
    (seen,) = tools.upstream.seen
    assert json.loads(seen.body) == {"text": "{kept} and {text}", "query": "a"}
    assert seen.headers.get_all("Content-Type") == ["application/vnd.search+json"]


def test_arguments_keep_every_digit_and_their_order(tools, call):
    def send(name, arguments):
        return described(tools.daemon, "POST", f"/v1/tools/{name}/calls", b'{"arguments": %b}' % arguments).result()

    numbers = b"[123456789012345678901234567890,-0.10000000000000000001]"
    words = b'{"more":%b,"first":"a"}' % numbers
    assert send("words", words)["output"] == "<a><123456789012345678901234567890><-0.10000000000000000001>"
    nested = b'{"z":[{"b":%b,"a":{}},[]],"a":"\\n"}' % numbers
    assert send("echo", nested)["output"] == nested.decode()
    message = b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":%b}}' % nested
    assert tools.daemon.request("POST", "/mcp", message).result()["result"]["content"][0]["text"] == nested.decode()
    # The schema has seen only the last value of a repeated key.
    assert send("echo", b'{"a":1,"z":2,"a":"text"}')["output"] == '{"a":"text","z":2}'

    send("search", b'{"vector":%b}' % numbers)
    send("weather", b'{"city":123456789012345678901234567890}')
    search, weather = tools.upstream.seen
    assert numbers in search.body and "city=123456789012345678901234567890&" in weather.path


def test_absent_argument_moves_no_other_into_its_place(call):
    assert call("words", first="a").result()["output"] == "<a>"
    call("words", more=["b"]).assert_refusal(400, "invalid_arguments", "arguments[first]")


def test_json_result_is_what_any_parser_takes(tools, call):
    tools.upstream.replies |= {"/records/bom/summary": (200, b"\xef\xbb\xbf{}"),
                               "/records/nul/summary": (200, b"{}\0a")}
    assert call("record", id="bom").result()["output"] == "{}"
    call("record", id="nul").assert_refusal(502, "invalid_result")
    tools.upstream.replies["/records/odd/summary"] = (200, odd := rb'{"z": 1e999, "a": "\ud800"}')
    assert call("record", id="odd").result()["output"] == odd.decode()


@table("config, mention", {
    "a misspelt block": ("[tools.run-shell]\nblocked = true", "run_shell"),
    "part of a string": ('[tools.a]\neffects = []\nurl = "http://a/"\nbody.q = "is {text}"', "{{text}}"),
    "a secret in a body": ('[tools.a]\neffects = []\nurl = "http://a/"\nbody.q = "${KEY}"', "headers"),
    "an optional word before another": ('[tools.a]\neffects = ["untrusted_input"]\ntemplate = "shell"\n'
                                        'command = ["head", "-n", "{n}", "a"]\nschema.properties.n = {}', "required"),
})
def test_definition_that_would_not_do_what_it_says_is_refused(tmp_path, config, mention):
    (tmp_path / "config.toml").write_text(config)
    done = cli("doctor", "--config", tmp_path / "config.toml", env=environment(SANDFLEET_DATA_DIR=str(tmp_path)))
    assert done.returncode == 1 and mention in done.stderr.decode()


def test_call_cannot_choose_its_route(tools):
    call_tool(tools.daemon, "run_python", {"code": ""}, route="direct").assert_refusal(400, "invalid_field", "route")
    call_tool(tools.daemon, "run_python", {"code": "", "template": "shell"}).assert_refusal(400, "invalid_arguments")


def test_callers_code_runs_in_a_sandbox_and_is_charged_to_the_tool(tools, call):
    result = call("run_python", code="import sys; print(input()); sys.exit('no')", stdin="typed").result()
    assert result.items() >= {"route": "sandbox", "output": "typed\n", "stderr": "no\n", "exit_code": 1}.items()
    assert tools.daemon.query("SELECT tool FROM runs WHERE id = ?", result["run_id"]) == [{"tool": "run_python"}]


def test_direct_call_uses_no_sandbox_and_its_arguments_stay_values(tools, call):
    tools.upstream.replies["/weather"] = (200, b"sunny")
    runs = tools.daemon.get("/v1/costs")["total"]["runs"]
    city = "São Paulo&units=x#/../@{city}${SERVICE_KEY}\r\nX: 1"
    assert call("weather", city=city).result() == {
        "route": "direct", "status": "ok", "output": "sunny", "truncated": False, "http_status": 200}
    (seen,) = tools.upstream.seen
    assert parse_qs(urlsplit(seen.path).query) == {"city": [city], "units": ["metric"]}
    assert (seen.method, seen.headers["Authorization"], seen.headers["X"]) == ("GET", f"Bearer {SECRET}", None)
    assert tools.daemon.get("/v1/costs")["total"]["runs"] == runs


@pytest.mark.parametrize("id", ["..", ".", "", "a/b", "a\\b", "..;", "%2e%2e", "a\n"])
def test_argument_cannot_change_the_paths_structure(tools, call, id):
    call("record", id=id).assert_refusal(400, "invalid_arguments", "arguments[id]")
    assert tools.upstream.seen == []


def test_optional_argument_is_left_out(tools, call):
    call("record", id="a?b")
    call("record", id="c", page=2)
    call("search", vector=[0.5, 1])
    assert [each.path for each in tools.upstream.seen] == ["/records/a%3Fb/summary", "/records/c/summary?page=2",
                                                           "/search"]
    assert json.loads(tools.upstream.seen[2].body) == {"collection": "docs", "query": {"vector": [0.5, 1]}}


@table("name, arguments, mention", {
    "missing": ("weather", {}, "city"),
    "extra": ("weather", {"city": "a", "host": "b"}, "host"),
    "wrong type": ("search", {"vector": [1, "2"]}, "[vector][1]"),
    "out of range": ("record", {"id": "a", "page": 0}, "[page]"),
    "too long for a pattern": ("words", {"first": "a" * 1_000_000}, "1024"),
    "too long for a URL": ("weather", {"city": "a" * 20_000}, "16 KiB"),
    "an option": ("words", {"first": "--help"}, "may not begin with -"),
})
def test_arguments_are_checked(tools, call, name, arguments, mention):
    call(name, **arguments).assert_refusal(400, "invalid_arguments", mention)
    assert tools.upstream.seen == []


def test_fixed_command_gets_its_arguments_as_data(call):
    assert call("words", first="$(id); `id` *", more=["a b", -1]).result()["output"] == "<$(id); `id` *><a b><-1>"


def test_results_are_capped_and_are_valid_text(tools, call):
    tools.upstream.replies["/weather"] = (200, b"\xff" + "é".encode() * 5_000_000)
    assert call("weather", city="a").result().items() >= {"output": "\ufffd" + "é" * 49, "truncated": True}.items()


def test_output_that_lost_its_middle_does_not_pass_for_whole(call):
    call("count").assert_refusal(502, "invalid_result", "more than")
    output = call("trusted_python", code="print('a' * 500 + 'z' * 500)").result()["output"]
    assert re.fullmatch(r"a+\n\[... output left out ...\]\nz+\n", output) and len(output) <= 100


def test_json_is_checked_where_it_is_declared(tools, call):
    for id, body in {"good": b'{"a": 1}', "bad": b"<html>", "long": json.dumps(list(range(100))).encode()}.items():
        tools.upstream.replies[f"/records/{id}/summary"] = (200, body)
    assert call("record", id="good").result()["output"] == '{"a": 1}'
    call("record", id="bad").assert_refusal(502, "invalid_result", "not the JSON")
    call("record", id="long").assert_refusal(502, "invalid_result", "100 bytes")
    assert call("record", id="absent").result().items() >= {"status": "error", "http_status": 404}.items()


def test_redirect_is_not_followed_and_silence_is_not_waited_for(tools, call):
    tools.upstream.replies["/weather"] = (302, b"", ("Location", "/search"))
    assert call("weather", city="a").result()["http_status"] == 302 and len(tools.upstream.seen) == 1
    tools.upstream.replies["/weather"] = lambda _: time.sleep(3) or (200, b"")
    call("weather", city="a").assert_refusal(502, "upstream_failed", "weather")


def test_secrets_are_masked(tools, call):
    tools.upstream.replies["/weather"] = (401, f"bad key {SECRET} {quote(SECRET, safe='')}".encode())
    assert call("weather", city="a").result()["output"] == "bad key [secret] [secret]"
    result = call("sign", text="hi").result()
    printed = json.loads(result["output"])
    assert (printed["text"], printed["key"], result["stderr"]) == ("hi", "[secret]", "[secret]\n")
    assert "[secret]" in printed["basic"]
    assert base64.b64encode(b"user:" + SECRET.encode())[10:20].decode() not in str(printed)


def test_secret_that_a_cut_divides_is_masked(call):
    code = "import os; key = os.environ['SERVICE_KEY']; print('-' * 45 + key + '-' * 500 + key + '-' * 42, end='')"
    mark = "\n[... output left out ...]\n"  # It takes its room from the head.
    head = ("-" * 45 + "[secret]")[:-len(mark)]
    assert call("trusted_python", code=code).result()["output"] == head + mark + "[secret]" + "-" * 42


def test_secret_is_only_for_that_call(call):
    assert call("run_shell", code="echo ${SERVICE_KEY-none}").result()["output"] == "none\n"
    call("keyless").assert_refusal(503, "tool_unavailable", "UNSET_KEY")


def test_every_call_is_audited_without_its_content(tools, call):
    daemon = tools.daemon
    (last,) = daemon.query("SELECT coalesce(max(id), 0) AS id FROM audit")
    tools.upstream.replies["/weather"] = (200, b"private answer")
    call("weather", city="private question")
    run_id = call("run_python", code="print('private')").result()["run_id"]
    call("drop_database", why="private")
    call("weather", private=1)
    daemon.request("POST", "/v1/tools/weather/calls", "private")
    daemon.request("POST", "/v1/tools/private%20words/calls", "{}")
    entries = described(daemon, "GET", "/v1/audit", after=last["id"]).result()["entries"]
    assert [(each["tool"], each["route"], each["outcome"], each["run_id"]) for each in entries] == [
        ("weather", "direct", "ok", None), ("run_python", "sandbox", "ok", run_id),
        ("drop_database", "refused", "tool_blocked", None), ("weather", "direct", "invalid_arguments", None),
        ("weather", "direct", "malformed_json", None), (None, "refused", "unknown_tool", None)]
    stored = b"".join(file.read_bytes() for file in daemon.data_dir.glob("ledger.db*")) + daemon.log().encode()
    assert b"private" not in stored and SECRET.encode() not in stored


def test_tools_are_reloaded(start_daemon):
    daemon = start_daemon()
    assert call_tool(daemon, "run_python", {"code": ""}).status == 200
    assert daemon.reload(config_with("[tools.run_python]\nblocked = true")) is None
    call_tool(daemon, "run_python", {"code": ""}).assert_refusal(403, "tool_blocked")
