"""A best-of-N search: set a sandbox up once, try each candidate in a fork, and go on from the best fork.

The task is to repair two bugs. A model would write the candidate edits; here they are a list.
Needs SANDFLEET_URL and SANDFLEET_API_KEY.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

BROKEN = """
def median(values):
    ordered = list(values)
    middle = len(ordered) // 2
    return ordered[middle]
"""
CHECK = """
from stats import median
cases = [([1], 1), ([3, 1, 2], 2), ([9, 0, 4], 4), ([1, 3], 2), ([4, 1, 3, 2], 2.5)]
print(sum(median(values) == expected for values, expected in cases))
"""
PERFECT = 5
CANDIDATES = [
    "sed -i 's/list(values)/sorted(values)/' stats.py",
    "sed -i 's/list(values)/list(reversed(values))/' stats.py",
    r"sed -i 's/return .*/return (ordered[middle] + ordered[~middle]) \/ 2/' stats.py",
    "rm stats.py",
]


def call(method: str, path: str, body: object = None) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['SANDFLEET_API_KEY']}"}
    data = None if body is None else json.dumps(body).encode()
    try:
        with urlopen(Request(os.environ["SANDFLEET_URL"] + path, data, headers, method=method)) as reply:
            return json.loads(reply.read() or "null")
    except HTTPError as refusal:
        raise SystemExit(json.load(refusal)["detail"]) from None


def run(sandbox: str, command: str, stdin: str = "") -> str:
    return str(call("POST", f"/v1/sandboxes/{sandbox}/commands", {"command": command, "stdin": stdin})["stdout"])


def score(sandbox: str, edit: str) -> int:
    return int(run(sandbox, f"{edit} && python3 -B check.py") or 0)


best = call("POST", "/v1/sandboxes", {"template": "workspace"})["id"]
run(best, "cat > stats.py", BROKEN)
run(best, "cat > check.py", CHECK)

for step in range(1, 4):
    forks = [fork["id"] for fork in call("POST", f"/v1/sandboxes/{best}/fork", {"count": len(CANDIDATES)})["sandboxes"]]
    with ThreadPoolExecutor() as threads:
        scores = list(threads.map(score, forks, CANDIDATES))
    print(f"step {step}: {scores}")
    parent, best = best, forks.pop(scores.index(max(scores)))
    for loser in [parent, *forks]:
        call("DELETE", f"/v1/sandboxes/{loser}")
    if max(scores) == PERFECT:
        break

print(run(best, "cat stats.py").strip())
call("DELETE", f"/v1/sandboxes/{best}")
