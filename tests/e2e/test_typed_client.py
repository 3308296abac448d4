"""Follows docs/clients.md: generates a client from the daemon's /openapi.json, and compiles and runs the example."""

import re
import shutil
import subprocess

from clients import CLIENTS, ROOT, need_clients, sdk_node
from harness import environment


def test_typescript_client(workspaces, tmp_path):
    need_clients()
    node = sdk_node()
    env = environment() | {"SANDFLEET_URL": workspaces.url, "SANDFLEET_API_KEY": workspaces.key}

    def run_in_node(arguments):
        done = subprocess.run(f"'{node}' {arguments}", shell=True, cwd=tmp_path, env=env, capture_output=True,
                              text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    page = (ROOT / "docs/clients.md").read_text()
    (tmp_path / "node_modules").symlink_to(CLIENTS / "node_modules")
    (tmp_path / "package.json").write_text('{"type": "module"}')
    (tmp_path / "example.ts").write_text(re.search(r"```ts\n(.*?)```", page, re.DOTALL)[1])
    shutil.copy(CLIENTS / "typed_client.ts", tmp_path)

    run_in_node("node_modules/.bin/" + re.search("^npx (.*)", page, re.MULTILINE)[1])
    run_in_node("node_modules/.bin/tsc --strict --module nodenext --target es2022 --types node "
                "example.ts typed_client.ts")
    assert run_in_node("example.js") == "42\n"
    run_in_node("typed_client.js")
    assert workspaces.get("/v1/sandboxes")["sandboxes"] == []
