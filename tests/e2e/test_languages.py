"""Contexts for bash and TypeScript."""

import json
import signal

from harness import PendingRun
from leases import Sandbox
from test_e2b import Wire
from test_interrupts import await_file, interrupt_when_ready


def bash(sandbox, code, **fields):
    reply = sandbox.cell(code, "bash", **fields)
    assert not reply["context_lost"], reply
    return reply["stdout"], reply["stderr"], reply["error"] and reply["error"]["value"]


def test_bash_keeps_its_state_until_a_restart(sandbox):
    assert bash(sandbox, "declare -A map=([k]=v); f() { echo \"f $1\"; }; cd /tmp; export E=é") == ("", "", None)
    code = "f ${map[k]}; pwd >&2; printenv E; cat; printf 'a!\\0\\t'"
    assert bash(sandbox, code) == ("f v\né\na!\0\t", "/tmp\n", None)
    assert bash(sandbox, "printenv E LD_X", env={"E": "it's\n$x", "LD_X": "1"}) == ("it's\n$x\n1\n", "", None)
    assert bash(sandbox, "printenv E LD_X") == ("é\n", "", "1")
    sandbox.call("POST", "/contexts/bash/restart")
    assert bash(sandbox, "echo [$E] $PWD") == ("[] /home/user\n", "", None)
    other = sandbox.call("POST", "/contexts", {"language": "bash", "cwd": "project"})["id"]
    assert sandbox.cell("pwd", other)["stdout"] == "/home/user/project\n"
    listed = sandbox.call("GET", "/contexts")["contexts"]
    assert [each["id"] for each in listed] == ["python", "javascript", "bash", other]


def test_bash_cell_that_fails_ends_only_itself(sandbox):
    bash(sandbox, "kept=1")
    for code, printed, status in [
        ("echo a; false", "a\n", "1"), ("absent", "", "127"), ("if", "", "2"), ("echo 'open", "", "2"),
        ("f() { exit 3; }; (exit 4); echo $?; f; echo no", "4\n", "3"), ("exit 0; echo no", "", None),
        ("set -eo pipefail; false || echo a; g() { (exit 5) | cat; echo no; }; g", "a\n", "5"),
        ("false; echo on", "on\n", None), ("echo ${absent?}", "", "1"), ("exec >/dev/null 2>&1 <&-", "", None),
        ("PS1=x; set -a; IFS=x", "", None),
    ]:
        stdout, _, error = bash(sandbox, code)
        assert (stdout, error) == (printed, status), code
        assert bash(sandbox, "echo $kept") == ("1\n", "", None), code
    sandbox.request("POST", "/contexts/bash/execute", {"code": "a\0"}).assert_refusal(400, "invalid_field", "NUL")
    assert sandbox.cell("exec true", "bash")["context_lost"] and bash(sandbox, "echo [$kept]")[0] == "[]\n"


def test_bash_cell_has_all_of_its_output_and_none_of_the_last_ones(sandbox):
    numbers = "".join(f"{n}\n" for n in range(1, 50_001))
    assert bash(sandbox, f"cat <<END\n{numbers}END\nseq 50000 >&2") == (numbers, numbers, None)
    assert bash(sandbox, "echo next") == ("next\n", "", None)


def test_bash_interrupt_ends_the_whole_cell_and_spares_earlier_jobs(sandbox):
    bash(sandbox, "kept=1; (until [ -e asked ]; do sleep 0.01; done; touch answered) &")
    for code in ("f() { : >ready; while :; do :; done; }; f", "sh -c 'touch ready; exec sleep 100'", ": >ready; wait"):
        interrupt_when_ready(sandbox, "bash", f"{code}; kept=2")
        assert bash(sandbox, "rm ready; echo $kept") == ("1\n", "", None)
    assert sandbox.cell("sleep 100", "bash", timeout_s=0.2)["status"] == "timeout"
    sandbox.write("asked", b"")
    await_file(sandbox, "answered")


def test_typescript_keeps_its_state_and_its_imports(sandbox):
    sandbox.cell("""
        import path, { sep } from 'node:path';
        import type { Stats } from 'node:fs';
        export interface Point { x: number }
        export enum Colour { Red, Green }
        export class Box<T> { constructor(public held: T) {} }
        const text = `
        export const a = 1`;
    """, "typescript")
    code = "const p: Point = { x: await Promise.resolve(Colour.Green) };\n[new Box(p).held, path.sep + sep, text]"
    for _ in range(2):
        (result,) = sandbox.cell(code, "typescript")["results"]
        assert result["formats"]["json"] == [{"x": 1}, "//", "\nexport const a = 1"]
    assert sandbox.value("'é' as string", "typescript") == "é"
    assert sandbox.cell("text", "javascript")["status"] == "error"


def test_typescript_errors_point_into_the_cell_as_it_was_written(sandbox):
    error = sandbox.cell("type A = 1;\n\n\nfunction f(a: any) { a.b.c }\nf({})", "typescript")["error"]
    assert error["name"] == "TypeError" and "at f (cell-1:4:" in error["traceback"]
    error = sandbox.cell("1;\nlet a: = 1", "typescript")["error"]
    assert error["name"] == "SyntaxError" and "cell-2:2:" in error["value"]
    interrupt_when_ready(sandbox, "typescript", "require('fs').writeFileSync('ready' as string, ''); for (;;);")


def test_typescript_without_esbuild_uses_nodes_compiler_or_says_what_it_needs(workspaces):
    sandbox = Sandbox(workspaces, env={"PATH": "/home/user/bin"})
    sandbox.output("mkdir bin; ln -s $(command -v node) bin", env={"PATH": "/usr/local/bin:/usr/bin:/bin"})
    if sandbox.value("typeof require('module').stripTypeScriptTypes", "javascript") == "function":
        assert sandbox.value("1 as number", "typescript") == "1"
    else:
        assert "need esbuild" in sandbox.cell("1 as number", "typescript")["error"]["value"]


def test_e2bs_api_has_both_languages(workspaces):
    wire = Wire(workspaces, "workspace")
    for language, code in {"bash": "echo $A", "ts": "console.log(process.env.A as string)"}.items():
        request = json.dumps({"code": code, "language": language, "env_vars": {"A": "a"}})
        lines = map(json.loads, wire.request("POST", "/execute", request, port=49999).body.splitlines())
        assert [line["text"] for line in lines if line["type"] == "stdout"] == ["a\n"]


def test_both_outlive_a_crash_of_the_daemon(start_daemon):
    daemon = start_daemon("[templates.workspace]\nwarm_min = 1\nwarm_max = 1\n", ("workspace",))
    sandbox = Sandbox(daemon)
    sandbox.cell("let kept: number = 6", "typescript")
    bash(sandbox, "kept=6")
    waiting = {"code": ": >begun; until [ -e go ]; do sleep 0.01; done; echo old; echo old >&2; kept=7"}
    with PendingRun(daemon, waiting, path=f"{sandbox.path}/contexts/bash/execute"):
        await_file(sandbox, "begun")
        daemon.restart(signal.SIGKILL)
    later = PendingRun(daemon, {"code": "echo $kept"}, path=f"{sandbox.path}/contexts/bash/execute")
    sandbox.write("go", b"")
    assert later.reply().result().items() >= {"count": 3, "stdout": "7\n", "stderr": ""}.items()
    assert sandbox.value("kept as number", "typescript") == "6"
