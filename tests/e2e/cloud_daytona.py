"""A stand-in for Daytona's cloud: its control API and toolbox, over a daemon's long-lived sandboxes."""

import json
import re
import secrets
import time
from datetime import datetime, timezone
from http.client import responses
from urllib.parse import unquote, urlencode, urlsplit

from cloud import Answer, Cloud, Refusal

ROUTES = {
    "create": r"POST /api/sandbox",
    "list": r"GET /api/sandbox",
    "get": r"GET /api/sandbox/([^/]+)",
    "renew": r"POST /api/sandbox/([^/]+)/ttl/([^/]+)",
    "delete": r"DELETE /api/sandbox/([^/]+)",
    "upload": r"POST /toolbox/([^/]+)/files/bulk-upload",
    "execute": r"POST /toolbox/([^/]+)/process/execute",
}
DEFAULTS = {"user": "daytona", "env": {}, "labels": {}, "public": False, "networkBlockAll": False, "target": "us",
            "cpu": 1, "gpu": 0, "memory": 1, "disk": 3, "autoStopInterval": 15, "autoDeleteInterval": -1}
NUMBERS = ("cpu", "gpu", "memory", "disk", "autoStopInterval", "ttlMinutes")
# A command's output goes through a pipe, so that the reply waits for every process that still holds the output.
SHELL = ["bash", "-c", "set -o pipefail; bash 2>&1 | cat"]
LONGEST_LIFE_S = 86400
DESTROYING_S = 0.1
# A stand-in's sandbox has only its own loopback, so a server there, at the API's address, plays an open network.
API_INSIDE = """
import os, socket, sys
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
if os.fork() == 0:
    for _ in range(int(sys.argv[2])):
        with listener.accept()[0] as client:
            client.recv(1000)
            open("/tmp/probes", "a").write(".")
            client.sendall(b"HTTP/1.0 200 OK")
"""


def now():
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def life_s(minutes):
    return min(minutes * 60 or LONGEST_LIFE_S, LONGEST_LIFE_S)


def missing(which):
    return Refusal(404, f"Sandbox with ID or name {which} not found")


def files_of(request):
    """The path and content of each file in a bulk upload. A path must come before its file."""
    _, *parts = (b"\r\n" + request.body).split(f"\r\n--{request.headers.get_boundary()}".encode())
    if not parts or not parts.pop().startswith(b"--"):
        raise Refusal(400, "invalid multipart form")
    paths, files = {}, []
    for part in parts:
        head, _, content = part.partition(b"\r\n\r\n")
        if not (name := re.search(rb'; name="files\[(\d+)\]\.(path|file)"', head)):
            continue
        if name[2] == b"path":
            paths[name[1]] = content.decode()
        else:
            files.append((paths.get(name[1]), content))
    return files


class Daytona(Cloud):
    name = "daytona"

    def __init__(self, daemon):
        self.key = f"dtn_{secrets.token_hex(32)}"
        self.start_state = "started"
        self.accepts_network_block = True
        self.answers_before_block = 0  # How often a new sandbox can still reach the API. Its record does not tell.
        self.permissions = ["write:sandboxes", "delete:sandboxes"]
        self.records = {}  # What Daytona knows of each sandbox, and the daemon does not.
        self.deleted_at = {}
        super().__init__(daemon)

    def config(self, extra=""):
        return f'[backends.daytona]\napi_url = "{self.url}/api"\n{extra}'

    def plant(self, labels, life_s=300):
        with self.creating:
            record = self.record(self.lease(labels, life_s), {"labels": labels}, "started", expires=True)
            self.records[record["id"]] = record
        return record["id"]

    def match(self, request):
        for kind, pattern in ROUTES.items():
            if found := re.fullmatch(pattern, f"{request.method} {request.route}"):
                return kind, [unquote(each) for each in found.groups()]
        return "other", []

    def kind_of(self, request):
        return self.match(request)[0]

    def error(self, request, fail):
        text = responses.get(fail.status, "")
        body = {"statusCode": fail.status, "message": fail.message or text, "path": request.path, "timestamp": now()}
        body |= {"method": request.method} if request.route.startswith("/toolbox/") else {"error": text}
        if (request.kind, fail.status) == ("execute", 408):
            body["code"] = "PROCESS_EXECUTION_TIMEOUT"
        return Answer.of(fail.status, body, fail.headers)

    def too_fast(self, wait_s):
        return Refusal(429, "Too Many Requests", {"Retry-After-sandbox-create": wait_s})

    def too_many(self):
        return Refusal(400, f"Total CPU limit exceeded. Maximum allowed: {self.alive_limit}.")

    def act(self, request):
        if request.headers["Authorization"] != f"Bearer {self.key}":
            raise Refusal(401, "Invalid credentials")
        kind, arguments = self.match(request)
        if (request.method, request.route) == ("GET", "/api/api-keys/current"):
            return Answer.of(200, {"name": "standin", "permissions": self.permissions})
        if kind == "other":
            raise Refusal(404, f"Cannot {request.method} {request.route}")
        reply = getattr(self, f"on_{kind}")(request, *arguments)
        return Answer.of(400 if "errors" in reply else 200, reply)

    def pretend(self, request):
        kind, arguments = self.match(request)
        if kind == "create":
            lease = {"id": f"s{secrets.token_hex(10)}", "started_at": now()}
            return Answer.of(200, self.record(lease, request.json(), "creating", expires=False))
        if kind in ("renew", "delete"):
            return Answer.of(200, self.find(arguments[0]) | ({"state": "destroying"} if kind == "delete" else {}))
        if kind == "upload":
            return Answer.of(200, {"files": [path for path, _ in files_of(request)]})
        return Answer.of(200, {"exitCode": 0, "result": ""} if kind == "execute" else {})

    def record(self, lease, asked, state, expires):
        record = {name: asked.get(name, default) for name, default in DEFAULTS.items()}
        record |= {name: asked[name] for name in ("snapshot", "buildInfo", "networkAllowList") if name in asked}
        record |= {"id": lease["id"], "name": asked.get("name") or lease["id"], "organizationId": "standin",
                   "state": state, "desiredState": "started", "createdAt": lease["started_at"],
                   "networkBlockAll": record["networkBlockAll"] and self.accepts_network_block,
                   "toolboxProxyUrl": f"{self.url}/toolbox"}
        if state in ("error", "build_failed"):
            record["errorReason"] = "The runner could not start the sandbox"
        return record | ({"autoDestroyAt": lease["expires_at"]} if expires else {})

    def visible(self):
        with self.creating:
            destroying = {id for id, at in self.deleted_at.items() if time.monotonic() < at + DESTROYING_S}
            ids = destroying | self.leases().keys()
            return [dict(record) for id, record in self.records.items() if id in ids]

    def find(self, which):
        for record in self.visible():
            if which in (record["id"], record["name"]):
                return record
        raise missing(which)

    def changeable(self, which):
        record = self.records[self.find(which)["id"]]
        if record["state"] == "destroying":
            raise Refusal(409, "Sandbox state change in progress")
        return record

    def check_started(self, id):
        if id not in self.leases():
            raise missing(id)
        if self.records[id]["state"] not in ("started", "destroying"):
            raise Refusal(400, "The sandbox is not started")

    def on_create(self, request):
        asked = {name: value for name, value in request.json().items() if value is not None}
        for name in NUMBERS:
            if type(asked.get(name, 0)) is not int or asked.get(name, 0) < 0:
                raise Refusal(400, f"{name} must be a non-negative integer")
        if asked.get("snapshot") and asked.keys() & {"cpu", "gpu", "memory", "disk"}:
            raise Refusal(400, "Cannot specify Sandbox resources when using a snapshot")
        minutes, first = asked.get("ttlMinutes", 0), self.first_life_s
        with self.creating:
            self.admit()
            if any(record["name"] == asked.get("name") for record in self.visible()):
                raise Refusal(409, f"Sandbox with name {asked['name']} already exists")
            lease = self.lease(asked.get("labels", {}), life_s(minutes) if first is None else first, asked.get("env"))
            self.records[lease["id"]] = self.record(lease, asked, self.start_state, minutes or first is not None)
        if self.answers_before_block:
            argv = ["python3", "-c", API_INSIDE, str(urlsplit(self.url).port), str(self.answers_before_block)]
            assert self.native("POST", f"/{lease['id']}/commands", {"argv": argv}).result()["status"] == "ok"
        return self.record(lease, asked, "creating", minutes or first is not None)

    def on_get(self, request, which):
        return self.find(which)

    def on_list(self, request):
        query = request.query
        try:
            labels = json.loads(query.get("labels", ["{}"])[0]).items()
            limit, cursor = int(query.get("limit", [100])[0]), int(query.get("cursor", [len(self.records)])[0])
        except (ValueError, AttributeError):
            raise Refusal(400, "Invalid labels, limit or cursor")
        if not 1 <= limit <= 200:
            raise Refusal(400, "limit must be from 1 to 200")
        # A cursor is a place in the order of creation, so that deletions between pages hide nothing.
        visible, order = self.visible(), list(self.records)
        found = [record for record in reversed(visible) if order.index(record["id"]) < cursor
                 and labels <= record["labels"].items() and record["state"] in query.get("states", [record["state"]])]
        return {"items": [{name: value for name, value in each.items() if name != "env"} for each in found[:limit]],
                "nextCursor": str(order.index(found[limit - 1]["id"])) if len(found) > limit else None}

    def on_renew(self, request, which, minutes):
        if not minutes.isdecimal():
            raise Refusal(400, "ttlMinutes must be a non-negative integer")
        with self.creating:
            record = self.changeable(which)
            reply = self.native("POST", f"/{record['id']}/extend", {"ttl_s": life_s(int(minutes))})
            if reply.status == 404:
                raise missing(which)
            record["autoDestroyAt"] = reply.result()["expires_at"]
            if int(minutes) == 0:
                del record["autoDestroyAt"]
            return dict(record)

    def on_delete(self, request, which):
        with self.creating:
            record = self.changeable(which)
            record |= {"state": "destroying", "desiredState": "destroyed"}
            self.deleted_at[record["id"]] = time.monotonic()
        self.vanish(record["id"])
        return record

    def on_upload(self, request, id):
        self.check_started(id)
        written, errors = [], []
        for path, content in files_of(request):
            if not path:
                errors.append("a file has no path before it")
                continue
            target = f"/v1/sandboxes/{id}/files?{urlencode({'path': path})}"
            with self.upstream("PUT", target, content, self.daemon.authorization) as response:
                if response.status < 300:
                    written.append(path)
                else:
                    errors.append(f"{path}: {json.load(response)['detail']}")
        self.check_started(id)
        return {"files": written} | ({"errors": errors} if errors else {})

    def on_execute(self, request, id):
        self.check_started(id)
        asked = request.json()
        if not asked.get("command"):
            raise Refusal(400, "command is required")
        fields = {"argv": SHELL, "stdin": asked["command"], "cwd": asked.get("cwd"), "env": asked.get("envs"),
                  "timeout_s": asked.get("timeout")}
        body = json.dumps({name: value for name, value in fields.items() if value})
        with self.upstream("POST", f"/v1/sandboxes/{id}/commands", body, self.daemon.authorization) as response:
            result = json.load(response)
        if result["status"] == "sandbox_lost":
            raise missing(id)
        if result["status"] == "timeout":
            raise Refusal(408, "command execution timeout")
        if response.status != 200:
            self.check_started(id)
            return {"exitCode": -1, "result": result["detail"]}
        return {"exitCode": -1 if result["exit_code"] is None else result["exit_code"], "result": result["stdout"]}
