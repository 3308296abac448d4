"""Daytona's official SDK accepts the stand-in, which is the evidence that the stand-in speaks Daytona's protocol."""

import subprocess
from pathlib import Path

from harness import environment, need, need_program

SDK_TEST = Path(__file__).parent / "daytona/sdk.test.mjs"


def test_through_the_sdk(daytona, tmp_path):
    need((SDK_TEST.parents[3] / "node_modules/@daytonaio/sdk").is_dir(), "the SDK, which scripts/test installs")
    command = [need_program("node"), "--test-force-exit", SDK_TEST]
    env = {name: value for name, value in environment().items() if not name.lower().endswith("_proxy")}
    env |= daytona.env | {"DAYTONA_API_URL": f"{daytona.url}/api"}
    # The SDK reads settings from a .env file in its working folder.
    done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert daytona.count("create") > 0 and daytona.count("other") == 0 and daytona.alive() == {}
