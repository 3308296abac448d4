"""Runs a program, and then keeps a variable between two cells. Needs SANDFLEET_URL and SANDFLEET_API_KEY."""

import json
import os
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def call(method: str, path: str, body: object = None) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['SANDFLEET_API_KEY']}"}
    data = None if body is None else json.dumps(body).encode()
    try:
        with urlopen(Request(os.environ["SANDFLEET_URL"] + path, data, headers, method=method)) as reply:
            return json.loads(reply.read() or "null")
    except HTTPError as refusal:
        raise SystemExit(json.load(refusal)["detail"]) from None


run = call("POST", "/v1/runs", {"template": "python", "code": "print(6 * 7)"})
print(run["status"], run["stdout"], end="")

sandbox = "/v1/sandboxes/" + call("POST", "/v1/sandboxes", {"template": "workspace"})["id"]
try:
    call("POST", f"{sandbox}/contexts/python/execute", {"code": "kept = 6"})
    cell = call("POST", f"{sandbox}/contexts/python/execute", {"code": "print(kept * 7)"})
    print(cell["status"], cell["stdout"], end="")
finally:
    call("DELETE", sandbox)
