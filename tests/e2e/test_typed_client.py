"""Follows docs/clients.md: generates a client from the daemon's /openapi.json, and checks and runs the example."""

import importlib.util
import re
import shutil
import subprocess
import sys

import pytest

from clients import CLIENTS, ROOT, need_clients, sdk_node
from harness import environment, need

PAGE = (ROOT / "docs/clients.md").read_text()


@pytest.fixture
def run(workspaces, tmp_path):
    """Runs a program and its arguments, which the shell expands, in a project that has the clients' packages."""
    need_clients()
    (tmp_path / "node_modules").symlink_to(CLIENTS / "node_modules")
    env = environment() | {"SANDFLEET_URL": workspaces.url, "SANDFLEET_API_KEY": workspaces.key,
                           "REDOCLY_TELEMETRY": "off", "REDOCLY_SUPPRESS_UPDATE_NOTICE": "true"}

    def run_in_project(program, arguments):
        done = subprocess.run(f"'{program}' {arguments}", shell=True, cwd=tmp_path, env=env, capture_output=True,
                              text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run_in_project


def example_in(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def generator_command(name):
    return "node_modules/.bin/" + re.search(f"^npx ({name} .*)", PAGE, re.MULTILINE)[1]


def test_typescript_client(workspaces, tmp_path, run):
    node = sdk_node()
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "example.ts").write_text(example_in("ts"))
    shutil.copy(CLIENTS / "typed_client.ts", tmp_path)

    run(node, generator_command("openapi-typescript"))
    run(node, "node_modules/.bin/tsc --strict --module nodenext --target es2022 --types node "
              "example.ts typed_client.ts")
    assert run(node, "example.js") == "42\n"
    run(node, "typed_client.js")
    assert workspaces.get("/v1/sandboxes")["sandboxes"] == []


def test_python_client(workspaces, tmp_path, run):
    for module in ("httpx", "mypy"):
        need(importlib.util.find_spec(module), f"Python's {module}")
    (tmp_path / "example.py").write_text(example_in("python"))
    shutil.copy(CLIENTS / "typed_client.py", tmp_path)

    run(sdk_node(), generator_command("redocly"))
    run(sys.executable, "-m mypy --strict --follow-imports=silent example.py typed_client.py")
    assert run(sys.executable, "example.py") == "42\n"
    run(sys.executable, "typed_client.py")
    assert workspaces.get("/v1/sandboxes")["sandboxes"] == []
