"""Other makers' clients do a real task, with their default settings. frameworks/task.mjs has the task."""

import pytest

from clients import CLIENTS, need_clients, run_with_sdk
from harness import need_program, need_root
from servers import debian_mirror

MASTRA = "mastra.test.mjs"


@pytest.fixture(autouse=True)
def clients():
    need_clients()
    need_program("npm")


@pytest.mark.parametrize("name", sorted({path.name for path in CLIENTS.glob("*.test.mjs")} - {MASTRA}))
def test_client_does_the_task(workspaces, tmp_path, name):
    run_with_sdk(workspaces, CLIENTS / name, HOME=str(tmp_path))


def test_mastra_builds_its_template_and_does_the_task(start_daemon, tmp_path):
    """Its template needs two of Debian's packages, for which a mirror on loopback has stand-ins."""
    need_root()
    need_program("sudo")
    with debian_mirror(tmp_path, {"s3fs": {"usr/bin/s3fs": "echo s3fs is installed"}, "fuse": {}}) as mirror:
        daemon = start_daemon(f"""
            [templates.workspace]
            warm_min = 0
            network = ["{mirror.address}"]
            prepare = ["sudo", "sh", "-c", "echo 'deb [trusted=yes] {mirror.url} ./' > /etc/apt/sources.list"]
        """, ("workspace",))
        run_with_sdk(daemon, CLIENTS / MASTRA, HOME=str(tmp_path))
