"""A bad request gets a 4xx that names its fault; a bad config file, an error that names the file, line and key."""

import json

from harness import MIB, Reply, b64, cli, environment, table


def post(daemon, **fields):
    return daemon.request("POST", "/v1/runs", json.dumps({"template": "python", "code": "print(1)", **fields}))


def file_at(path):
    return {"files": [{"path": path, "content": "x"}]}


@table("body", {
    "empty": b"",
    "cut short": b'{"template": "python", "code": "pri',
    "trailing text": b'{"template": "python", "code": ""} more',
    "not UTF-8": b'{"template": "python", "code": "\xff"}',
    "a lone surrogate": rb'{"template": "python", "code": "\ud800"}',
    "a number out of range": b'{"template": "python", "code": "", "timeout_s": 1e999}',
    "nested just too deep": b'{"env": ' + b"[" * 16 + b"]" * 16 + b"}",
    "arrays nested deeply": b"[" * 200_000 + b"]" * 200_000,
    "objects nested deeply": b'{"a":' * 200_000,
    "too many values": b'{"files": [' + b"0," * 20_001 + b"0]}",
})
def test_malformed_json(daemon, body):
    daemon.request("POST", "/v1/runs", body).assert_refusal(400, "malformed_json")


@table("body, mention", {
    "an array": ("[]", "object"),
    "null": ("null", "object"),
    "no template": ('{"code": ""}', "template"),
    "no code": ('{"template": "python"}', "code"),
})
def test_incomplete_request(daemon, body, mention):
    daemon.request("POST", "/v1/runs", body).assert_refusal(400, "invalid_field", mention)


@table("fields, mentions", {
    "unknown field": ({"timeout": 5}, ["timeout"]),
    "template of the wrong type": ({"template": 1}, ["template"]),
    "null code": ({"code": None}, ["code"]),
    "stdin of the wrong type": ({"stdin": ["a"]}, ["stdin"]),
    "stdin twice": ({"stdin": "a", "stdin_base64": "YQ=="}, ["stdin"]),
    "stdin that is not base64": ({"stdin_base64": "!!!!"}, ["stdin_base64"]),
    "timeout above the template's": ({"timeout_s": 30.5}, ["timeout_s", "30"]),
    "huge timeout": ({"timeout_s": 1e300}, ["timeout_s"]),
    "zero timeout": ({"timeout_s": 0}, ["timeout_s"]),
    "negative timeout": ({"timeout_s": -1}, ["timeout_s"]),
    "timeout as text": ({"timeout_s": "5"}, ["timeout_s"]),
    "timeout as a boolean": ({"timeout_s": True}, ["timeout_s"]),
    "refusal of a stream": ({"stream": True, "timeout_s": 31}, ["timeout_s"]),
    "stream of the wrong type": ({"stream": "yes"}, ["stream"]),
    "unknown encoding": ({"output_encoding": "hex"}, ["output_encoding"]),
    "env of the wrong type": ({"env": ["A=1"]}, ["env"]),
    "variable that is a number": ({"env": {"PORT": 80}}, ["PORT"]),
    "variable without a name": ({"env": {"": "a"}}, ["env"]),
    "variable with = in its name": ({"env": {"A=B": "c"}}, ["env"]),
    "variable with a NUL": ({"env": {"A": "a\0b"}}, ["env"]),
    "too many variables": ({"env": {f"V{n}": "" for n in range(257)}}, ["env", "256"]),
    "variables too large": ({"env": {name: "x" * 70_000 for name in "AB"}}, ["env"]),
    **{f"start-up variable {name}": ({"env": {name: "x"}}, [name])
       for name in ("LD_PRELOAD", "PYTHONPATH", "PYTHONHASHSEED", "NODE_OPTIONS", "NODE_PATH", "BASH_ENV")},
    "too many labels": ({"labels": {str(n): "" for n in range(17)}}, ["labels", "16"]),
    "label name too long": ({"labels": {"é" * 33: ""}}, ["labels", "64"]),
    "label value too long": ({"labels": {"a": "x" * 257}}, ["labels", "256"]),
    "label that is a number": ({"labels": {"a": 1}}, ["labels"]),
    "files of the wrong type": ({"files": {"a": "b"}}, ["files"]),
    "file that is not an object": ({"files": ["a"]}, ["files"]),
    "file without a path": ({"files": [{"content": ""}]}, ["path"]),
    "file without content": ({"files": [{"path": "a"}]}, ["content"]),
    "file with two contents": ({"files": [{"path": "a", "content": "", "content_base64": ""}]}, ["content"]),
    "file that is not base64": ({"files": [{"path": "a", "content_base64": "a b!"}]}, ["content_base64"]),
    "file with an unknown field": ({"files": [{"path": "a", "content": "", "mode": 7}]}, ["mode"]),
    "too many files": ({"files": [{"path": str(n), "content": ""} for n in range(1001)]}, ["files", "1000"]),
    "too many output files": ({"output_files": list(map(str, range(101)))}, ["output_files", "100"]),
    "output file that is a number": ({"output_files": [1]}, ["output_files"]),
})
def test_invalid_field(daemon, fields, mentions):
    post(daemon, **fields).assert_refusal(400, "invalid_field", *mentions)


@table("path", {
    "empty": "", "the folder itself": ".", "the parent": "..", "in the parent": "../tmp/a", "absolute": "/tmp/a",
    "a detour": "a/../../tmp/a", "with a NUL": "a\0b", "too long": "a/" * 3000 + "a",
})
def test_path_outside_the_working_folder(daemon, path):
    post(daemon, **file_at(path)).assert_refusal(400, "invalid_field", "files", "path")
    post(daemon, output_files=[path]).assert_refusal(400, "invalid_field", "output_files")


@table("paths", {"a file used as a folder": ["a", "a/b"], "the main file": ["main.py"]})
def test_conflicting_files_are_refused(daemon, paths):
    reply = post(daemon, files=[{"path": path, "content": ""} for path in paths])
    assert reply.status == 400 and reply.json()["code"] in ("invalid_field", "files_rejected")


@table("name", {"unknown": "cobol", "disabled": "python-data"})
def test_unknown_template(daemon, name):
    post(daemon, template=name).assert_refusal(400, "unknown_template", name)


def test_refusal_that_quotes_a_long_name_is_still_valid_text(daemon):
    for padding in ("", "x", "xx"):
        post(daemon, template=padding + "€" * 5000).assert_refusal(400, "unknown_template")
        post(daemon, **{padding + "€" * 5000: 1}).assert_refusal(400, "invalid_field")


@table("method, path, status, code", {
    "unknown route": ("GET", "/v1/nothing", 404, "not_found"),
    "GET of runs": ("GET", "/v1/runs", 405, "method_not_allowed"),
    "DELETE of pools": ("DELETE", "/v1/pools", 405, "method_not_allowed"),
})
def test_no_such_route(daemon, method, path, status, code):
    daemon.request(method, path).assert_refusal(status, code)


@table("message, status, code", {
    "not HTTP": (lambda head: b"\x16\x03\x01 hello\r\n\r\n", 400, "malformed_request"),
    "a route that is not UTF-8": (lambda head: head().replace(b"/runs", b"/\xff"), 404, "not_found"),
    "a negative length": (lambda head: head("Content-Length: -1"), 400, "malformed_request"),
    "two lengths": (lambda head: head("Content-Length: 1", "Content-Length: 2") + b"{}", 400, "malformed_request"),
    "a broken chunk": (lambda head: head("Transfer-Encoding: chunked") + b"zz\r\n", 400, "malformed_request"),
    "large headers": (lambda head: head("Padding: " + "x" * 17_000), 431, "headers_too_large"),
    "a large body, announced": (lambda head: head(f"Content-Length: {32 * MIB + 1}"), 413, "body_too_large"),
})
def test_bad_http(daemon, message, status, code):
    with daemon.raw_connection() as connection:
        connection.sendall(message(daemon.head))
        Reply.read_from(connection).assert_refusal(status, code)


def test_body_limit_is_exact_and_its_refusal_reaches_a_client_that_is_still_sending(start_daemon):
    daemon = start_daemon("[server]\nmax_body_mib = 1")
    body = b'{"template": "python", "code": "print(1)"}'.ljust(MIB)
    assert daemon.request("POST", "/v1/runs", body).result()["stdout"] == "1\n"
    for too_large in (body + b" ", body * 8, iter([body, b" "])):
        daemon.request("POST", "/v1/runs", too_large).assert_refusal(413, "body_too_large", "max_body_mib")


def test_files_that_do_not_fit_are_rejected_and_the_pool_lives_on(start_daemon):
    daemon = start_daemon("[templates.python]\ndisk_mib = 1")
    post(daemon, files=[{"path": "big", "content_base64": b64(bytes(2 * MIB))}]).assert_refusal(400, "files_rejected")
    assert daemon.output("print(1)") == "1\n"
    assert daemon.pool()["error"] is None


def test_refusals_use_no_sandbox(start_daemon):
    daemon = start_daemon()
    before = daemon.sandboxes().keys()
    for fields in ({"timeout_s": 31}, {"env": {"LD_PRELOAD": "x"}}, file_at("../a"), {"template": "cobol"}):
        assert post(daemon, **fields).status == 400
    assert len(before) == 8 and daemon.sandboxes().keys() == before
    assert daemon.get("/v1/costs")["total"]["runs"] == 0


def serve_with(tmp_path, config_file):
    done = cli("serve", "--listen", "127.0.0.1:0", "--config", config_file,
               env=environment(SANDFLEET_DATA_DIR=str(tmp_path / "data")))
    assert done.returncode > 0
    return done.stderr.decode()


# The fault is on the last line of each.
@table("config, key", {
    "not TOML": ("[server]\ndrain_s = = 1", ""),
    "unknown table": ("[sever]", "sever"),
    "unknown key": ("[server]\ndrain_s = 1\ncolour = 1", "colour"),
    "unknown key of a template": ("[templates.python]\nwarm_mim = 1", "warm_mim"),
    "unknown backend": ("[templates.python]\nbackends = ['moon']", "backends"),
    "wrong type": ("[templates.python]\nmemory_mib = 'lots'", "memory_mib"),
    "wrong type in a list": ("[templates.python]\npreload = [1]", "preload"),
    "fraction of a count": ("[queue]\nmax_length = 1.5", "max_length"),
    "negative": ("[templates.python]\nwarm_min = -1", "warm_min"),
    "zero": ("[templates.python]\ncpu = 0", "cpu"),
    "not a number": ("[templates.python]\ntimeout_s = nan", "timeout_s"),
    "overflow": ("[templates.python]\nmemory_mib = 9223372036854775807", "memory_mib"),
    "unknown choice": ("[ledger]\nsynchronous = 'sometimes'", "synchronous"),
    "unknown runtime": ("[templates.new]\nruntime = 'cobol'", "runtime"),
    "unknown parent": ("[templates.new]\nextends = 'nothing'", "extends"),
    "its own parent": ("[templates.new]\nextends = 'new'", "extends"),
    "nothing to run": ("[templates.new]", "new"),
    "range upside down": ("[templates.python]\nwarm_max = 2\nwarm_min = 3", "warm_m"),
    "isolation that local lacks": ("[templates.python]\nisolation = 'vm'", "isolation"),
    "sandboxes as root": ("[backends.local]\nsandbox_uid = 0", "sandbox_uid"),
})
def test_config_error(tmp_path, config, key):
    path = tmp_path / "bad.toml"
    text = f"# A comment.\n\n{config}\n"
    path.write_text(text)
    message = serve_with(tmp_path, path)
    assert f"{path}:{len(text.splitlines())}:" in message
    assert key in message.replace(str(path), "")


def test_missing_config_file(tmp_path):
    assert "absent.toml" in serve_with(tmp_path, tmp_path / "absent.toml")
