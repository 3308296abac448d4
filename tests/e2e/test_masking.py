"""A tool's secret stays masked in the forms that ordinary programs print."""

import json

from leases import call_tool

SECRET = 'Zq9-first/line+"ü"\nzQ8 second line Zq7'
CONFIG = """
    [tools.trusted]
    effects = ["executes_code"]
    template = "python"
    secrets = ["SERVICE_KEY"]
    secrets_visible_to_code = true
"""
PRELUDE = """
import base64, json, os, subprocess, textwrap, urllib.parse
key = os.environ["SERVICE_KEY"]
data = key.encode()
def wrapped(text):
    return "\\n    ".join(text[at:at + 11] for at in range(0, len(text), 11))
def through(command):
    return subprocess.run(command, shell=True, input=data, stdout=subprocess.PIPE, check=True).stdout.decode()
"""
FORMS = [
    "data.hex()", "data.hex().upper()", "data.hex(':')", "key.upper()", "data", "wrapped(key)",
    "wrapped(base64.b64encode(data).decode())", "wrapped(data.hex().upper())", "through('od -An -tx1')",
    "chr(10) + through('od -tx1z').rsplit(None, 1)[0]",
    "json.dumps(json.dumps(key))", "json.dumps(json.dumps(json.dumps(key)))",
    "json.dumps(json.dumps(wrapped(key.upper())))", "wrapped(json.dumps(json.dumps(key)))",
    "json.dumps(wrapped(data.hex()))", "urllib.parse.quote(json.dumps(key))", "urllib.parse.quote_plus(key)",
    "json.dumps(key)[1:-1].encode().hex()",
]


def test_nothing_of_a_secret_is_left_in_any_form(start_daemon):
    daemon = start_daemon(CONFIG, env={"SERVICE_KEY": SECRET})
    left = {}
    for form in FORMS:
        output = call_tool(daemon, "trusted", {"code": f"{PRELUDE}print('<', {form}, '>')"}).result()["output"]
        assert output.startswith("< ") and output.endswith("\n"), form
        # Only quotes, escaped line breaks and spaces may remain.
        rest = output.replace("[secret]", "").replace("%22", "").replace("%5Cn", "").replace("%0A", "")
        if "[secret]" not in output or set(rest) - set("<> \n\\n\"'b"):
            left[form] = output
    assert left == {}
    nested = call_tool(daemon, "trusted", {"code": PRELUDE + "print(json.dumps(json.dumps({'key': key, 'n': 1})))"})
    assert json.loads(json.loads(nested.result()["output"])) == {"key": "[secret]", "n": 1}
