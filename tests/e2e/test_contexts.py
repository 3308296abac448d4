"""Interpreters that keep their state in a long-lived sandbox."""

import base64

import pytest

from harness import in_parallel, table

BOTH = pytest.mark.parametrize("language", ["python", "javascript"])


def images_of(result):
    return [base64.b64decode(each["formats"]["png"]) for each in result["results"] if "png" in each["formats"]]


@table("language, code, text", {
    "the last expression": ("python", "x = 20\nx * 2 + 2", "42"),
    "await": ("python", "import asyncio\nawait asyncio.sleep(0)\nawait asyncio.sleep(0, 'done')", "'done'"),
    "a class that pickles": ("python", "import pickle\nclass A: pass\ntype(pickle.loads(pickle.dumps(A())))",
                             "<class '__main__.A'>"),
    "a pool": ("python", "import multiprocessing as m\nm.Pool(2).map(abs, [-1, -2])", "[1, 2]"),
    "JavaScript's": ("javascript", "const x = 20; x * 2 + 2", "42"),
    "its await": ("javascript", "const x = await Promise.resolve(7); x", "7"),
    "its imports": ("javascript", "import path, { sep as s } from 'node:path'\npath.join('a', 'b') + s", "a/b/"),
    "an import() call": ("javascript", "import 'os';\nconst { sep } = await import('path'); sep", "/"),
    "imports in a string": ("javascript", "import fs from 'fs'\nconst s = `\nimport a from 'a';\nimport('b')`; s",
                            "\nimport a from 'a';\nimport('b')"),
    "a huge number": ("python", "[10**400]", f"[{10**400}]"),
})
def test_value_of_a_cell(sandbox, language, code, text):
    assert sandbox.value(code, language) == text
    assert sandbox.value(code, language) == text


@BOTH
def test_state_is_kept_apart_and_dropped_by_a_restart(sandbox, language):
    other = sandbox.call("POST", "/contexts", {"language": language, "cwd": "project"})["id"]
    sandbox.cell("kept = 1", language)
    assert sandbox.value("kept + 1", language) == "2" and sandbox.cell("kept", other)["status"] == "error"
    where = "import os; print(os.getcwd())" if language == "python" else "console.log(process.cwd())"
    assert sandbox.cell(where, other)["stdout"] == "/home/user/project\n"
    sandbox.call("POST", f"/contexts/{language}/restart")
    assert sandbox.cell("kept", language).items() >= {"status": "error", "count": 1}.items()
    sandbox.call("DELETE", f"/contexts/{other}")
    assert [each["id"] for each in sandbox.call("GET", "/contexts")["contexts"]] == ["python", "javascript"]


@table("language, code, name, value, line", {
    "Python": ("python", "def f():\n    return 1 / 0\nf()", "ZeroDivisionError", "division by zero", "return 1 / 0"),
    "its syntax": ("python", "x = (", "SyntaxError", "'(' was never closed", "x = ("),
    "its exit": ("python", "exit(3)", "SystemExit", "3", "exit(3)"),
    "its input": ("python", "input()", "EOFError", "EOF", "input()"),
    "JavaScript": ("javascript", "function f() { null.x }\nf()", "TypeError", "Cannot read", "at f (cell-2:1"),
    "a rejection": ("javascript", "await Promise.reject(new RangeError('no'))", "RangeError", "no", "cell-2"),
})
def test_error_is_structured_and_keeps_the_context(sandbox, language, code, name, value, line):
    sandbox.cell("kept = 1", language)
    error = sandbox.cell(code, language)["error"]
    assert error["name"] == name and value in error["value"] and line in error["traceback"]
    assert "sandfleet" not in error["traceback"] and sandbox.value("kept", language) == "1"


def test_output_of_children_and_notebook_lines_comes_in_order(sandbox):
    result = sandbox.cell("%matplotlib inline\nprint('a', end='')\nprint()\n!echo b; echo c >&2\nprint('é\\udc80')")
    assert (result["stdout"], result["stderr"], result["results"]) == ("a\nb\né\\udc80\n", "c\n", [])


def test_cell_that_wraps_stdout_still_prints(sandbox):
    assert sandbox.cell("import io, sys\nsys.stdout = io.TextIOWrapper(sys.stdout.buffer)\nprint(1)")["stdout"] == "1\n"


def test_cell_writes_a_file_and_changes_its_folder(sandbox):
    sandbox.cell("%%writefile ~/a.py\nprint(7)")
    assert sandbox.cell("%cd '/tmp'\n!python ~/a.py; pwd")["stdout"] == "/tmp\n7\n/tmp\n"


def test_notebook_signs_in_strings_and_comments_are_text(sandbox):
    text = "# Report\n![plot](a.png)\n%s items\n"
    result = sandbox.cell(f"if True:\n    !echo \"it's\" '('\ntext = '''{text}'''\ntext  # done;")
    assert (result["stdout"], result["results"][0]["formats"]["text"]) == ("it's (\n", repr(text))
    assert sandbox.cell("text;  # not shown")["results"] == []


def test_cell_whose_process_was_ended_for_its_timeout_is_not_ok(sandbox):
    result = sandbox.cell("import os; os.system('sleep 100'); print('finished')", timeout_s=1)
    assert (result["status"], result["error"]["name"], result["context_lost"]) == ("timeout", "TimeoutError", False)


def test_process_that_a_cell_leaves_can_go_on_printing(sandbox):
    sandbox.cell("import subprocess; subprocess.Popen('sleep 0.2; seq 500000; touch done', shell=True);")
    sandbox.output("until [ -e done ]; do sleep 0.05; done; sleep 0.5", timeout_s=30)
    assert sandbox.cell("print('own')")["stdout"] == "own\n"


def test_one_cell_plots_and_the_next_only_prints(sandbox):
    first = sandbox.cell("import matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    assert [image[:4] for image in images_of(first)] == [b"\x89PNG"]
    assert sandbox.cell("print(1)")["results"] == []
    assert len(images_of(sandbox.cell("for n in (1, 2):\n    plt.plot([n]); plt.show(); plt.close()"))) == 2
    assert sandbox.cell("plt.plot([1]); 1 / 0")["status"] == "error" and sandbox.cell("pass")["results"] == []


def test_data_frame_is_a_table_and_data(sandbox):
    formats = sandbox.cell("import pandas\npandas.DataFrame({'a': [1.5, None]})")["results"][0]["formats"]
    assert "<table" in formats["html"] and formats["data"] == {"a": [1.5, None]}


@table("language, code", {
    "Python asleep": ("python", "import time; time.sleep(100)"),
    "Python printing": ("python", "while True: print('x' * 10000)"),
    "Python's child": ("python", "!sleep 100"),
    "JavaScript spinning": ("javascript", "for (;;);"),
    "JavaScript waiting": ("javascript", "await new Promise(() => {})"),
})
def test_cell_that_is_interrupted_keeps_its_context(sandbox, language, code):
    sandbox.cell("kept = 1", language)
    assert sandbox.cell(code, language, timeout_s=0.5).items() >= {"status": "timeout", "context_lost": False}.items()
    with sandbox.stream(f"/contexts/{language}/execute", {"code": code}) as pending:
        assert pending.response.status == 200
        sandbox.call("POST", f"/contexts/{language}/interrupt")
        assert list(pending.events())[-1][1]["status"] == "cancelled"
    with sandbox.stream(f"/contexts/{language}/execute", {"code": code}) as abandoned:
        assert abandoned.response.status == 200
    assert sandbox.value("kept", language) == "1"


@table("language, code, status", {
    "Python's memory": ("python", "held = b'x' * 2**29", "out_of_memory"),
    "JavaScript's memory": ("javascript", "held = Buffer.alloc(2 ** 29, 1); 0", "out_of_memory"),
    "a crash": ("python", "import os; os.abort()", "error"),
    "deaf to SIGINT": ("python", "import signal, time; signal.signal(2, signal.SIG_IGN); time.sleep(99)", "timeout"),
})
def test_cell_can_lose_its_context_but_not_the_sandbox(small, language, code, status):
    small.write("file", b"kept")
    small.cell("kept = 1", language)
    result = small.cell(code, language, timeout_s=1 if status == "timeout" else 60)
    assert (result["status"], result["context_lost"]) == (status, True) and "lost its state" in result["error"]["value"]
    assert small.cell("kept", language)["status"] == "error" and small.read("file") == b"kept"


def test_context_that_died_between_cells_says_so(sandbox):
    sandbox.output(f"kill -9 {sandbox.value('import os; os.getpid()')}")
    assert "before this cell ran" in sandbox.cell("1")["error"]["value"]
    assert sandbox.value("1") == "1"


def test_cells_sent_at_once_take_turns(sandbox):
    sandbox.cell("import time; n = 0")
    counts = in_parallel(sandbox.value, ["m = n; time.sleep(0.01); n = m + 1; n"] * 12, workers=6)
    assert sorted(map(int, counts)) == list(range(1, 13))


def test_result_that_is_too_deep_keeps_its_text(sandbox):
    result = sandbox.cell("x = []\nfor _ in range(200): x = [x]\nx")
    assert result["status"] == "ok" and result["results"][0]["formats"].keys() == {"text"}


def test_users_files_do_not_replace_the_kernels_modules(sandbox):
    sandbox.write("ast.py", b"mine = 1")
    sandbox.write("main.py", b"untouched")
    context = sandbox.call("POST", "/contexts", {})["id"]
    assert sandbox.value("1") == sandbox.value("1", context) == "1" and sandbox.read("main.py") == b"untouched"
