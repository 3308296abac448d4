"""Other makers' clients and frameworks, which have a package.json of their own."""

import subprocess
from pathlib import Path

from harness import environment, need

ROOT = Path(__file__).parents[2]
CLIENTS = Path(__file__).parent / "frameworks"


def need_clients():
    need((CLIENTS / "node_modules").is_dir(), "the clients' packages, which scripts/test installs")


def sdk_node():
    node = subprocess.run([ROOT / "scripts/sdk-node"], stdout=subprocess.PIPE, text=True).stdout.strip()
    need(node, "Node 22, which scripts/sdk-node installs")
    return node


def run_with_sdk(daemon, script, **variables):
    """Runs a file of Node's tests, with every URL of E2B's pointed at the daemon."""
    urls = dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"), daemon.url)
    env = {name: value for name, value in environment().items() if not name.startswith("E2B_")}
    env |= urls | {"E2B_DOMAIN": "localhost", "E2B_API_KEY": daemon.key} | variables
    done = subprocess.run([sdk_node(), "--test-force-exit", script], env=env, capture_output=True, text=True,
                          timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
