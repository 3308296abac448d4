"""Daytona's official SDK accepts the stand-in, which is the evidence that the stand-in speaks Daytona's protocol."""

import subprocess
from pathlib import Path

from cloud import provider
from cloud_daytona import Daytona
from harness import environment, need, need_program

SDK_TEST = Path(__file__).parent / "daytona/sdk.test.mjs"


def test_through_the_sdk(tmp_path):
    need((SDK_TEST.parents[3] / "node_modules/@daytonaio/sdk").is_dir(), "the SDK, which scripts/test installs")
    command = [need_program("node"), "--test-force-exit", SDK_TEST]
    env = {name: value for name, value in environment().items()
           if not name.startswith("DAYTONA_") and not name.lower().endswith("_proxy")}
    with provider(tmp_path) as daemon, Daytona(daemon) as cloud:
        env |= cloud.env | {"DAYTONA_API_URL": f"{cloud.url}/api"}
        # The SDK reads settings from a .env file in its working folder.
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        assert cloud.count("create") > 0 and cloud.count("other") == 0 and cloud.alive() == {}
