"""What a program produced reaches the client unchanged."""

import json
from decimal import Decimal

import pytest

from harness import table
from test_e2b import Wire


def exactly(text):
    """Parses JSON into a form that keeps every digit, and the order of keys."""
    return json.loads(text, object_pairs_hook=list, parse_float=Decimal)


def formats_of(sandbox, code, language="python"):
    reply = sandbox.request("POST", f"/contexts/{language}/execute", {"code": code})
    assert reply.json()["status"] == "ok", reply.body
    return dict(dict(dict(exactly(reply.body))["results"][-1])["formats"])


def test_json_and_data_are_exact_through_e2bs_api(workspaces):
    code = 'import pandas as pd; display({"z": 10**30 + 1, "a": 3.2e-11}); pd.DataFrame({"p": [3.2e-11], "2024": [1]})'
    reply = Wire(workspaces, "workspace").request("POST", "/execute", json.dumps({"code": code}), port=49999)
    lines = [dict(exactly(line)) for line in reply.body.splitlines()]
    shown, frame = [line for line in lines if line["type"] == "result"]
    assert shown["json"] == [("z", 10**30 + 1), ("a", Decimal("3.2e-11"))]
    assert frame["data"] == [("p", [Decimal("3.2e-11")]), ("2024", [1])]


def test_frame_keeps_its_values_and_its_columns(sandbox):
    sandbox.cell("import datetime, decimal, numpy as np, pandas as pd")
    for frame, data in {
        'pd.DataFrame({"p": [3.2e-11, 0.1 + 0.2], "2024": [1, 2**63 - 1], "a": [True, False]})':
            '{"p": [3.2e-11, 0.30000000000000004], "2024": [1, 9223372036854775807], "a": [true, false]}',
        'pd.DataFrame([[1, 2, 3, 4, 5]], columns=["a", "a", "a.1", 1, "1"])':
            '{"a": [1], "a.2": [2], "a.1": [3], "1": [4], "1.1": [5]}',
        'pd.DataFrame({"x": [np.inf, -np.inf, np.nan], "n": pd.array([2**62 + 1, None, 0], dtype="Int64")})':
            '{"x": ["Infinity", "-Infinity", null], "n": [4611686018427387905, null, 0]}',
        'pd.DataFrame({"t": pd.to_datetime(["2024-01-02T03:04:05.123456789+05:30", None])})':
            '{"t": ["2024-01-02T03:04:05.123456789+05:30", null]}',
        'pd.DataFrame({"o": [10**30, decimal.Decimal("0.10000000000000000001"), datetime.date(2024, 1, 2)]})':
            f'{{"o": [{10**30}, 0.10000000000000000001, "2024-01-02"]}}',
        r'pd.DataFrame({"o": [np.array([1e-20]), {"b": 1, "a": [np.float32(0.5)]}, "é\udc80"]})':
            r'{"o": [[1e-20], {"b": 1, "a": [0.5]}, "é\udc80"]}',
    }.items():
        assert formats_of(sandbox, frame)["data"] == exactly(data), frame


@pytest.mark.parametrize("language, cases", [
    ("python", {
        "{'z': 2**64 + 1, 'a': [10**400, 1e-320]}": f'{{"z": {2**64 + 1}, "a": [{10**400}, 1e-320]}}',
        r"['\ud800', '😀']": r'["\ud800", "😀"]',
        "[float('nan')]": None,
        "{1: 'a', '1': 'b'}": None,
    }),
    ("javascript", {
        "({z: 2n ** 64n + 1n, a: [1e-320, new Date(1)], gone: undefined})":
            f'{{"z": {2**64 + 1}, "a": [1e-320, "1970-01-01T00:00:00.001Z"]}}',
        r"['\ud800', '😀']": r'["\ud800", "😀"]',
        "[NaN]": None,
        "[-Infinity]": None,
        "({m: new Map([[1, 2]])})": None,
        "cycle = []; cycle.push(cycle, cycle); cycle": None,
    }),
], ids=["python", "javascript"])
def test_json_of_a_result_is_exact_or_absent(sandbox, language, cases):
    for code, expected in cases.items():
        assert formats_of(sandbox, code, language).get("json") == (expected and exactly(expected)), code


def test_json_that_a_cell_forges_cannot_break_the_reply(sandbox):
    forged = json.dumps({"type": "result", "formats": {"text": "t", "json": '1},"status":{', "data": "[\n]"}})
    result = sandbox.cell(f"require('fs').writeSync(4, {json.dumps(forged)} + '\\n'); undefined", "javascript")
    assert result["results"] == [{"main": False, "formats": {"text": "t"}}]


@table("language, half, long", {
    "Python": ("python", r"raise ValueError('a\ud800')", "raise ValueError('a' + '😀' * 1_000_000 + 'z')"),
    "JavaScript": ("javascript", r"throw Error('a\ud800')", "throw Error('a' + '😀'.repeat(1_000_000) + 'z')"),
})
def test_error_loses_nothing_unless_the_reply_says_so(sandbox, language, half, long):
    result = sandbox.cell(half, language)
    assert (result["error"]["value"], result["truncated"]) == (r"a\ud800", False)
    result = sandbox.cell(long, language)
    head, _, tail = result["error"]["value"].split("...")
    assert result["truncated"] and (head.rstrip("😀"), tail.lstrip("😀")) == ("a", "z")


def test_javascript_cell_writes_the_bytes_that_node_would(sandbox):
    code = r"process.stdout.write('\ufeff'); process.stdout.write('c3a9', 'hex')"
    assert sandbox.cell(code, "javascript")["stdout"] == "\ufeffé"


def test_character_that_a_child_writes_in_two_parts_is_streamed_whole(sandbox):
    script = r"printf 'a\303'; until [ -e seen ]; do sleep 0.01; done; printf '\251'"
    code = f"require('child_process').execSync({json.dumps(script)}, {{stdio: 'inherit'}});"
    code += "while (!require('fs').existsSync('whole'));"
    text = ""
    with sandbox.stream("/contexts/javascript/execute", {"code": code}) as pending:
        for name, event in pending.events():
            if name == "stderr":
                sandbox.write("whole" if text else "seen", b"")
                text += event["data"]
    assert text == "aé"
