"""A long-lived sandbox as a client of the native API sees it. Every reply is checked against /openapi.json."""

import copy
import functools
import json
import re
from urllib.parse import urlencode

import jsonschema

from harness import PendingRun, source

OPEN_ENDED = ("Costs", "Spend")


def closed(schema):
    """The schema, made to reject fields that it does not list. The published one lets replies gain fields."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {name: value if name in OPEN_ENDED else closed(value) for name, value in schema.items()}
    return inner | {"additionalProperties": False} if "properties" in schema else inner


@functools.cache
def description(daemon):
    return closed(daemon.request("GET", "/openapi.json", headers={}).result())


def described(daemon, method, path, body=None, /, **query):
    """Makes a request, and checks it and its reply against /openapi.json. A body of bytes is sent unchanged."""
    sent = body if body is None or isinstance(body, bytes) else json.dumps(body)
    reply = daemon.request(method, f"{path}?{urlencode(query, doseq=True)}" if query else path, sent)
    api = description(daemon)
    (operation,) = [methods[method.lower()] for pattern, methods in api["paths"].items()
                    if re.fullmatch(re.sub(r"{\w+}", "[^/]+", pattern), path)]

    def validate(value, content):
        jsonschema.Draft202012Validator(content["schema"] | {"components": api["components"]}).validate(value)

    refusal = api["components"]["responses"]["Refusal"]
    response = operation["responses"].get(str(reply.status), refusal)
    if reply.status == 204:
        assert "content" not in response
    elif "schema" in (content := response["content"][reply.headers.get_content_type()]):
        validate(reply.json(), content)
    if response is not refusal:
        assert query.keys() <= {each["name"] for each in operation.get("parameters", [])}
        if isinstance(body, dict):
            validate(body, operation["requestBody"]["content"]["application/json"])
    return reply


class Sandbox:
    def __init__(self, daemon, made=None, /, **fields):
        """Creates a sandbox, unless `made` is the description of one."""
        self.daemon = daemon
        if made is None:
            reply = described(daemon, "POST", "/v1/sandboxes", fields)
            assert reply.status == 201, reply.body
            made = reply.json()
        self.made = made
        self.id = self.made["id"]
        self.path = f"/v1/sandboxes/{self.id}"

    def request(self, method, below="", body=None, **query):
        return described(self.daemon, method, self.path + below, body, **query)

    def call(self, method, below="", body=None, **query):
        reply = self.request(method, below, body, **query)
        assert reply.status < 300, reply.body
        return reply.json() if reply.body else None

    def stream(self, below, body=None):
        return PendingRun(self.daemon, body, {"Accept": "text/event-stream"}, self.path + below)

    def is_gone(self):
        return self.request("GET").status == 404

    def run(self, command, **fields):
        return self.call("POST", "/commands", {"command": command, **fields})

    def start(self, command, **fields):
        """Starts a command in the background, and returns its path below the sandbox's."""
        return f"/commands/{self.run(command, background=True, **fields)['pid']}"

    def output(self, command, **fields):
        result = self.run(command, **fields)
        assert result["status"] == "ok", result
        return result["stdout"]

    def cell(self, code, context="python", **fields):
        return self.call("POST", f"/contexts/{context}/execute", {"code": source(code), **fields})

    def value(self, code, context="python", **fields):
        result = self.cell(code, context, **fields)
        assert result["status"] == "ok", result
        return result["results"][-1]["formats"]["text"]

    def snapshot(self, **fields):
        return self.call("POST", "/snapshots", fields)["id"]

    def fork(self, count=1, **fields):
        forks = self.call("POST", "/fork", {"count": count, **fields})["sandboxes"]
        return [Sandbox(self.daemon, made) for made in forks]

    def roll_back(self, snapshot, **fields):
        return self.call("POST", "/rollback", {"snapshot": snapshot, **fields})

    def write(self, path, content):
        return self.call("PUT", "/files", content, path=path)

    def read(self, path):
        reply = self.request("GET", "/files", path=path)
        assert reply.status == 200, reply.body
        return reply.body


def taken_mib(daemon):
    """What the worker's files take of the host's disk."""
    return sum(file.stat().st_blocks for file in (daemon.data_dir / "worker").rglob("*") if file.is_file()) / 2048


def call_tool(daemon, name, arguments, **fields):
    return described(daemon, "POST", f"/v1/tools/{name}/calls", {"arguments": arguments, **fields})


def as_tenant(daemon, tenant, role="run"):
    """A view of the same daemon, whose requests carry a new key of that tenant."""
    made = described(daemon, "POST", "/v1/keys", {"tenant": tenant, "role": role}).json()
    view = copy.copy(daemon)
    view.key, view.key_id, view.authorization = made["key"], made["id"], {"Authorization": f"Bearer {made['key']}"}
    return view
