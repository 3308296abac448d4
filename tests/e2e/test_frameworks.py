"""Other makers' clients do a real task, with their default settings. frameworks/task.mjs has the task."""

import pytest

from clients import CLIENTS, need_clients, run_with_sdk
from harness import need_program


@pytest.mark.parametrize("name", sorted(path.name for path in CLIENTS.glob("*.test.mjs")))
def test_client_does_the_task(workspaces, tmp_path, name):
    need_clients()
    need_program("npm")
    run_with_sdk(workspaces, CLIENTS / name, HOME=str(tmp_path))
