"""A warm run behaves as the plain command does: each program runs both ways, and the outcomes must be equal."""

import functools
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import PATIENCE_S, SANDBOX_PATH, need_program, source, table
from programs import FILES, JAVASCRIPT, PYTHON, SHELL, STDIN

ENV = {"GREETING": "héllo wörld"}


@functools.cache
def run_plainly(code, *command):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        for name, content in {**FILES, command[-1]: source(code)}.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(content)
        done = subprocess.run(command, cwd=folder, input=STDIN.encode(), capture_output=True, timeout=PATIENCE_S,
                              env={"PATH": SANDBOX_PATH, "LANG": "C.UTF-8", "HOME": str(folder), **ENV})
    return {
        "exit_code": done.returncode if done.returncode >= 0 else 128 - done.returncode,
        "stdout": done.stdout.decode(errors="replace").replace(str(folder), "/work"),
        "stderr": done.stderr.decode(errors="replace").replace(str(folder), "/work"),
    }


def assert_same(daemon, template, code, *command):
    expected = run_plainly(code, *command)
    files = [{"path": path, "content": content} for path, content in FILES.items()]
    result = daemon.run(code, template, stdin=STDIN, env=ENV, files=files)
    assert {name: result[name] for name in expected} == expected
    assert result["status"] == ("ok" if expected["exit_code"] == 0 else "error")


@pytest.mark.parametrize("template", ["python", "python-fresh"])
@table("code", PYTHON)
def test_python(daemon, template, code):
    assert_same(daemon, template, code, "/usr/bin/python3", "-u", "main.py")


@table("code", JAVASCRIPT)
def test_javascript(daemon, code):
    need_program("node")
    assert_same(daemon, "javascript", code, "node", "main.js")


@table("code", SHELL)
def test_shell(daemon, code):
    assert_same(daemon, "shell", code, "bash", "main.sh")


@table("name", {name: name for name in ("json", "random", "socket", "struct", "traceback", "signal", "threading")})
def test_local_module_shadows_a_standard_one(daemon, tmp_path, name):
    code, module = f"import {name}; print(hasattr({name}, 'LOCAL'))", "LOCAL = True"
    (tmp_path / "main.py").write_text(code)
    (tmp_path / f"{name}.py").write_text(module)
    expected = subprocess.check_output(["/usr/bin/python3", "main.py"], cwd=tmp_path, env={}, text=True)
    for template in ("python", "python-fresh"):
        assert daemon.output(code, template, files=[{"path": f"{name}.py", "content": module}]) == expected
