"""The docker backend, on a real Podman of the tests' own. Its Docker API gives other replies than Docker's."""

import pytest

from engines import IMAGE
from harness import MIB, config_with, serving
from leases import Sandbox

pytestmark = pytest.mark.xdist_group("podman")


def on_podman(host, runtime=None):
    return (f'[backends.docker]\nhost = "{host}"\n' + (f'runtime = "{runtime}"\n' if runtime else "") +
            f'[templates.python]\nbackends = ["docker"]\nimage.docker = "{IMAGE}"\nwarm_min = 0\nwarm_max = 0\n')


@pytest.fixture(scope="module")
def fleet(podman, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("podman"), config_with(on_podman(podman))) as daemon:
        yield daemon


def test_sandbox_is_confined_and_can_be_paused(fleet):
    sandbox = Sandbox(fleet, template="python")
    assert sandbox.output("id -u; ls /sys/class/net; grep -E 'CapBnd|NoNewPrivs' /proc/self/status").split() == [
        "65533", "lo", "CapBnd:", "0000000000000000", "NoNewPrivs:", "1"]
    for attempt in ("touch /usr/a", "touch /sandfleet/a", "head -c 65M /dev/zero > large"):
        assert sandbox.run(attempt)["status"] == "error", attempt
    # Podman would otherwise give a read-only container writable folders of its own, which have no cap.
    for folder in ("/run", "/var/tmp"):
        assert sandbox.run(f"rm -f large; head -c 65M /dev/zero > {folder}/large")["status"] == "error", folder
    sandbox.cell("kept = 42")
    sandbox.call("POST", "/pause")
    sandbox.call("POST", "/resume")
    assert sandbox.value("kept") == "42"
    sandbox.call("DELETE")


def test_out_of_memory_is_told_from_a_kill(fleet):
    sandbox, too_much = Sandbox(fleet, template="python"), "held = b'x' * 2**29"
    assert sandbox.output("cat /sys/fs/cgroup/memory/memory.limit_in_bytes") == f"{256 * MIB}\n"
    assert sandbox.cell(too_much)["status"] == "out_of_memory"
    assert sandbox.run(f'exec python3 -c "{too_much}"')["status"] == "out_of_memory"
    assert sandbox.run("kill -KILL $$").items() >= {"status": "error", "exit_code": 137}.items()
    sandbox.call("DELETE")
    assert fleet.run(too_much)["status"] == "out_of_memory"


def test_runtime_is_accepted_only_if_podman_really_uses_it(podman, start_daemon):
    daemon = start_daemon(on_podman(podman, "runc"))
    assert daemon.output("print(1)") == "1\n"
    daemon.stop()
    start_daemon(on_podman(podman, "runsc")).send("").reply().assert_refusal(503, "start_failed", '"runsc"', '"runc"')
