"""A stand-in for E2B's cloud: a proxy to a daemon's E2B API."""

import json
import re
import secrets
import struct
from http.client import responses

from cloud import TAG, Answer, Cloud, Refusal

ROUTES = {
    "create": r"POST (/v2)?/sandboxes",
    "list": r"GET (/v2)?/sandboxes",
    "get": r"GET /sandboxes/[^/]+",
    "renew": r"POST /sandboxes/[^/]+/timeout",
    "delete": r"DELETE /sandboxes/[^/]+",
    "upload": r"POST /files",
    "execute": r"POST /process\.Process/Start",
}
HOP_BY_HOP = ("connection", "content-length", "expect", "host", "keep-alive", "transfer-encoding")
RPC_CODES = {400: "invalid_argument", 401: "unauthenticated", 404: "not_found", 429: "resource_exhausted",
             500: "internal", 503: "unavailable", 504: "deadline_exceeded"}
# The daemon says more than E2B does in reply to a create, and a client must not come to rely on that.
CREATED = ("templateID", "alias", "sandboxID", "clientID", "envdVersion", "domain", "envdAccessToken",
           "trafficAccessToken")


def end_to_end(headers):
    return {name: value for name, value in headers.items() if name.lower() not in HOP_BY_HOP}


def frame(flag, message):
    data = json.dumps(message).encode()
    return struct.pack(">BI", flag, len(data)) + data


class E2b(Cloud):
    name = "e2b"

    @property
    def key(self):
        return self.daemon.key

    def config(self, extra=""):
        return f'[backends.e2b]\napi_url = "{self.url}"\nsandbox_url = "{self.url}"\n{extra}'

    def kind_of(self, request):
        line = f"{request.method} {request.route}"
        return next((kind for kind, pattern in ROUTES.items() if re.fullmatch(pattern, line)), "other")

    def error(self, request, fail):
        body = {"code": fail.status, "message": fail.message or responses.get(fail.status, "")}
        if request.kind == "execute":
            body["code"] = RPC_CODES.get(fail.status, fail.status)
        if fail.status == 502 and (id := request.headers["E2b-Sandbox-Id"]):
            body["sandboxId"] = id
        return Answer.of(fail.status, body, fail.headers)

    def too_fast(self, wait_s):
        return Refusal(429, "Rate limit exceeded", {"Retry-After": wait_s})

    def too_many(self):
        return Refusal(429, f"You have reached the maximum number of concurrent sandboxes ({self.alive_limit})")

    def stored(self, labels, tag):
        return labels | {TAG: tag}  # The daemon behind the stand-in filters lists by these labels.

    def act(self, request):
        if request.kind == "create" and request.headers["X-API-Key"] == self.key:
            return self.create(request)
        answer = self.forward(request, request.body)
        if answer.status == 200 and request.kind == "get":
            answer.body = json.dumps(self.untagged(json.loads(answer.body))).encode()
        if answer.status == 200 and request.kind == "list":
            with self.creating:  # A create under way may be listed before its sandbox is adopted.
                own = [self.untagged(each) for each in json.loads(answer.body) if each["sandboxID"] in self.tags]
            answer.body = json.dumps(own).encode()
        return answer

    def untagged(self, detail):
        detail["metadata"].pop(TAG, None)
        return detail

    def create(self, request):
        asked, tag = request.json(), secrets.token_hex(8)
        labels = asked.get("metadata") or {}
        with self.creating:
            self.admit()
            answer = self.forward(request, json.dumps(asked | {"metadata": self.stored(labels, tag)}))
            if answer.status != 201:
                return answer
            made = json.loads(answer.body)
            self.adopt(made["sandboxID"], tag, labels)
            if self.first_life_s is not None:
                self.native("POST", f"/{made['sandboxID']}/extend", {"ttl_s": self.first_life_s}).result()
        return Answer.of(201, {name: made[name] for name in CREATED if name in made})

    def forward(self, request, body):
        def parts():
            with self.upstream(request.method, request.path, body or None, end_to_end(request.headers)) as response:
                yield response
                if not response.chunked:
                    yield response.read()
                while chunk := response.read1():  # Raises if the stream is cut, which drops the client too.
                    yield chunk

        rest = parts()
        response = next(rest)
        return Answer(response.status, rest if response.chunked else b"".join(rest), end_to_end(response.headers))

    def pretend(self, request):
        if request.kind == "create":
            return Answer.of(201, {
                "templateID": request.json().get("templateID"), "sandboxID": f"s{secrets.token_hex(10)}",
                "clientID": "sandfleet", "envdVersion": "0.5.7", "envdAccessToken": secrets.token_hex(24)})
        if request.kind == "upload":
            return Answer.of(200, [{"name": path.rpartition("/")[2], "type": "file", "path": path}
                                   for path in request.query.get("path", [])])
        if request.kind == "execute":
            events = {"start": {"pid": 2}}, {"end": {"exited": True, "status": "exit status 0"}}
            stream = b"".join(frame(0, {"event": event}) for event in events) + frame(2, {})
            return Answer(200, stream, {"Content-Type": "application/connect+json"})
        return Answer(204)
