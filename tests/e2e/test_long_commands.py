"""A command may be longer than the 128 KiB that Linux takes in one argument."""

import hashlib

from harness import table

TEXT = "é$x\\\"'`😀\n" * 35_000  # 455 KB, so the script is divided inside several kinds of character.
SCRIPT = f"sha256sum <<'END'\n{TEXT}END\necho \"$0 $# $*\"; cat; exit 7"
DIGEST = f"{hashlib.sha256(TEXT.encode()).hexdigest()}  -\n"


@table("fields, parameters", {
    "a script": ({"command": SCRIPT}, "bash 0 "),
    "as E2B's SDKs send it": ({"argv": ["/bin/bash", "-l", "-c", SCRIPT]}, "/bin/bash 0 "),
    "with parameters": ({"argv": ["sh", "-ec", SCRIPT, "name", "a", "b"]}, "name 2 a b"),
})
def test_long_script_runs_as_a_short_one_would(sandbox, fields, parameters):
    result = sandbox.call("POST", "/commands", fields | {"stdin": "input"})
    assert (result["stdout"], result["exit_code"]) == (f"{DIGEST}{parameters}\ninput", 7)


def test_many_arguments_may_be_long_together(sandbox):
    argv = ["sh", "-c", "echo $#", "name", *["x" * 1000] * 400]
    assert sandbox.call("POST", "/commands", {"argv": argv})["stdout"] == "400\n"


@table("fields, mention", {
    "a script": ({"command": "#" * 520_000}, "500 KiB"),
    "a script with its variables": ({"command": "#" * 420_000, "env": {"A": "a" * 100_000}}, "500 KiB"),
    "one argument that is no script": ({"argv": ["python3", "-c", "#" * 200_000]}, "127 KiB"),
})
def test_command_past_the_limit_is_refused(sandbox, fields, mention):
    sandbox.request("POST", "/commands", fields).assert_refusal(400, "invalid_field", mention)
    assert sandbox.output("#" * 510_000 + "\necho fine") == "fine\n"
