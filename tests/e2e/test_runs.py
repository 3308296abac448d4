"""POST /v1/runs: what goes into a run and what comes out."""

import base64
import hashlib
import random

import pytest

from harness import MIB, b64, in_parallel, table


def noise(size):
    return random.Random(size).randbytes(size)


def test_reply_has_the_documented_fields(daemon):
    daemon.wait_for_pool(starting=0, stopping=0)
    result = daemon.run("import time; time.sleep(0.05); print(1)")
    assert result.pop("id").startswith("run_")
    assert result.pop("wait_ms") >= 0 and result.pop("run_ms") >= 50 and result.pop("cost_usd") > 0
    assert result == {"status": "ok", "exit_code": 0, "stdout": "1\n", "stderr": "", "truncated": False,
                      "dropped_bytes": 0, "backend": "local", "placement": "pinned", "warm": True}


def test_null_leaves_an_optional_field_out(daemon):
    fields = "stdin stdin_base64 env timeout_s files output_files output_encoding stream labels".split()
    assert daemon.output("print(1)", **dict.fromkeys(fields)) == "1\n"


def test_concurrent_runs_get_their_own_input_and_output(daemon):
    def echo(number):
        return daemon.run(f"import os; print({number}, input(), os.environ['N'])",
                          stdin=str(number), env={"N": str(number)}, stream=number % 2 == 0)

    results = in_parallel(echo, range(60), workers=12)
    assert [result["stdout"] for result in results] == [f"{n} {n} {n}\n" for n in range(60)]
    assert len({result["id"] for result in results}) == 60


@table("template, code", {
    "python": ("python", "import os; print(os.environ['V'], end='')"),
    "command": ("python-command", "import os; print(os.environ['V'], end='')"),
    "shell": ("shell", 'printf %s "$V"'),
})
@table("value", {"empty": "", "shell syntax": "a=b 'c' \"d\" $(echo e) `echo f` \\\n\n", "large": "é" * 50_000})
def test_variable_arrives_unchanged(daemon, template, code, value):
    assert daemon.output(code, template, env={"V": value}) == value


def test_variables_at_their_limit_and_the_permitted_python_ones(daemon):
    env = {f"V_{n}": "x" for n in range(253)}
    env |= {"PYTHONUNBUFFERED": "1", "PYTHONBREAKPOINT": "0", "PYTHONDONTWRITEBYTECODE": "1"}
    assert daemon.output("import os; breakpoint(); print(sum(n[:2] == 'V_' for n in os.environ))", env=env) == "253\n"


def test_large_code(daemon):
    assert daemon.output(f"print(len('{'x' * 4 * MIB}'))") == f"{4 * MIB}\n"


def test_large_binary_stdin(daemon):
    data = noise(8 * MIB)
    assert daemon.output("sha256sum", "shell", stdin_base64=b64(data)).split()[0] == hashlib.sha256(data).hexdigest()


@table("code", {"never read": "echo done", "closed early": "exec <&-; sleep 0.1; echo done"})
def test_large_stdin_need_not_be_read(daemon, code):
    assert daemon.output(code, "shell", stdin="x" * 2 * MIB) == "done\n"


def test_output_flows_while_stdin_is_still_being_written(daemon):
    data = noise(500_000)
    assert base64.b64decode(daemon.output("cat", "shell", stdin_base64=b64(data), output_encoding="base64")) == data


@table("size, dropped", {"at the cap": (1000, 0), "one past it": (1001, 1)})
def test_output_cap_is_exact(daemon, size, dropped):
    result = daemon.run(f"print('x' * {size}, end='')", "python-terse")
    assert (result["stdout"], result["truncated"], result["dropped_bytes"]) == ("x" * 1000, dropped > 0, dropped)


def test_stdout_and_stderr_share_the_cap(daemon):
    result = daemon.run("import os; os.write(1, b'o' * 5000); os.write(2, b'e' * 5000)", "python-terse")
    assert (len(result["stdout"] + result["stderr"]), result["dropped_bytes"]) == (1000, 9000)
    assert sum(gap["bytes"] for gap in result["gaps"].values()) == 9000


@table("code", {
    "busy": "while True: pass",
    "stopped": "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)",
    "with its streams closed": "import os, time; os.closerange(0, 3); time.sleep(100)",
    "in an exit handler": "import atexit, time; atexit.register(time.sleep, 100)",
})
def test_timeout_ends_a_program_that_is(daemon, code):
    result = daemon.run(code, timeout_s=0.3)
    assert (result["status"], result["exit_code"]) == ("timeout", None)
    assert result["run_ms"] >= 300


def test_background_writer_does_not_hold_the_reply(daemon):
    assert daemon.output("yes >&2 & echo hi", "shell") == "hi\n"


def test_program_that_outlives_a_child_killed_for_memory_is_ok(daemon):
    daemon.assert_limits("shell", memory_mib=128, cpu=0.25)
    assert daemon.output("dd if=/dev/zero of=/dev/null bs=200M count=1; echo $?", "shell") == "137\n"


@table("path, data", {
    "empty": ("empty", b""),
    "every byte": ("bytes.bin", bytes(range(256))),
    "nested": ("a/b/c/data", b"deep"),
    "an awkward name": ("-é 😀/..name\n", b"odd"),
    "large": ("large", noise(10 * MIB)),
})
def test_file_goes_in_and_comes_out(daemon, path, data):
    result = daemon.run(f"open('copy', 'wb').write(open({path!r}, 'rb').read()[::-1])",
                        files=[{"path": path, "content_base64": b64(data)}], output_files=["copy", path])
    assert [(file["path"], file["size"]) for file in result["files"]] == [("copy", len(data)), (path, len(data))]
    intact = [base64.b64decode(file["content_base64"]) for file in result["files"]] == [data[::-1], data]
    assert intact  # Compared beforehand, or pytest would try to show a difference of megabytes.


def test_input_files_are_executable_only_on_request_and_can_be_changed(daemon):
    files = [{"path": "bin/tool", "content": "#!/bin/sh\necho é", "executable": True}, {"path": "text", "content": "a"}]
    code = "set -e; bin/tool; test ! -x text || exit 1; echo b >> text; cat text; rm -r bin"
    assert daemon.output(code, "shell", files=files) == "é\nab\n"


def test_most_files_in_and_out(daemon):
    files = [{"path": f"d{n % 7}/{n}", "content": str(n)} for n in range(1000)]
    result = daemon.run("import glob; print(len(glob.glob('d*/*')))", files=files,
                        output_files=[file["path"] for file in files[:100]])
    assert result["stdout"] == "1000\n"
    assert [base64.b64decode(file["content_base64"]) for file in result["files"]] == [b"%d" % n for n in range(100)]


@table("code", {
    "missing": "true",
    "a folder": "mkdir out",
    "a named pipe": "mkfifo out",
    "a link to a device": "ln -s /dev/zero out",
    "a link into the supervisor": "ln -s /proc/self/environ out",
    "too large": "truncate -s 33M out",
})
def test_output_file_is_an_error_of_its_own_when(daemon, code):
    result = daemon.run(f"{code}; echo fine > good", "shell", output_files=["out", "good"])
    assert result["status"] == "ok"
    bad, good = result["files"]
    assert bad.keys() == {"path", "error"} and bad["error"]
    assert good == {"path": "good", "size": 5, "content_base64": b64(b"fine\n")}


def test_output_files_share_their_limit(daemon):
    first, second = daemon.run("echo > a; truncate -s 32M b", "shell", output_files=["a", "b"])["files"]
    assert first["size"] == 1 and second["error"]


def test_output_files_come_back_after_an_error_but_not_a_timeout(daemon):
    failed = daemon.run("file = open('out', 'w'); file.write('unclosed'); 1 / 0", output_files=["out"])
    assert (failed["status"], failed["files"][0]["content_base64"]) == ("error", b64(b"unclosed"))
    late = daemon.run("echo > out; sleep 100", "shell", timeout_s=0.2, output_files=["out"])
    assert late["status"] == "timeout" and late["files"][0]["error"]


@pytest.mark.xdist_group("python-data")
def test_python_data_has_its_modules_loaded_and_plots(data_daemon):
    code = """
        import sys
        print(all(name in sys.modules for name in ('numpy', 'pandas', 'matplotlib')))
        import matplotlib.pyplot, pandas
        pandas.DataFrame({'a': [1, 2, 3]}).plot()
        matplotlib.pyplot.savefig('plot.png')
    """
    result = data_daemon.run(code, "python-data", output_files=["plot.png"])
    assert (result["status"], result["stdout"], result["stderr"]) == ("ok", "True\n", "")
    assert base64.b64decode(result["files"][0]["content_base64"]).startswith(b"\x89PNG")


def test_program_that_nearly_fills_its_memory_with_objects_is_ok(daemon):
    daemon.assert_limits("python", memory_mib=256)
    assert daemon.output("a = [[i] for i in range(2_150_000)]; print('done')") == "done\n"


def test_read_only_shell_variable_is_ignored_as_bash_does(daemon):
    result = daemon.run("echo $PPID", "shell", env={"PPID": "77"})
    assert (result["stdout"], result["stderr"]) == ("1\n", "")
