"""The docker backend, on a real engine of the tests' own."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from conftest import serving
from harness import MIB, config_with, need, need_root, wait_for
from leases import Sandbox

IMAGE = "sandfleet-test:bookworm"
TEMPLATES = ("python", "javascript", "shell", "workspace")

pytestmark = pytest.mark.xdist_group("docker")


@pytest.fixture(scope="module")
def engine():
    """Its DOCKER_HOST. It has no network."""
    need_root()
    script = Path(__file__).parents[2] / "scripts/with-docker"
    hold = [script, "sh", "-c", 'echo "$DOCKER_HOST"; cat']
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        host = holder.stdout.readline().strip()
        need(host, "a throwaway Docker engine, which takes docker.io, mmdebstrap and cgroup v1")
        yield host


def docker(engine, *arguments):
    environment = {"DOCKER_HOST": engine, "PATH": os.environ["PATH"]}
    return subprocess.run(["docker", *arguments], env=environment, capture_output=True, text=True, check=True).stdout


def on_docker(engine, templates, warm=0, image=IMAGE):
    each = f'backends = ["docker"]\nimage.docker = "{image}"\nwarm_min = {warm}\nwarm_max = {warm}\n'
    return f'[backends.docker]\nhost = "{engine}"\n' + "".join(f"[templates.{name}]\n{each}" for name in templates)


def containers_of(engine, daemon):
    label = "label=sandfleet.installation=" + (daemon.data_dir / "installation").read_text().strip()
    return docker(engine, "ps", "--all", "--quiet", "--filter", label).split()


@pytest.fixture(scope="module")
def fleet(engine, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("docker"), config_with(on_docker(engine, TEMPLATES), TEMPLATES)) as daemon:
        yield daemon


@pytest.mark.parametrize("template, code", [
    ("python", "import os; print(input(), os.environ['A'], open('in').read()); exit(3)"),
    ("javascript", "const { readFileSync: read } = require('fs');"
                   "console.log(read(0, 'utf8'), process.env.A, read('in', 'utf8')); process.exitCode = 3"),
    ("shell", "echo $(cat) $A $(cat in); exit 3"),
])
def test_run(fleet, template, code):
    result = fleet.run(code, template, stdin="é", env={"A": "1"}, files=[{"path": "in", "content": "file"}])
    assert result.items() >= {"backend": "docker", "stdout": "é 1 file\n", "exit_code": 3, "status": "error"}.items()
    assert fleet.query("SELECT backend FROM runs WHERE id = ?", result["id"]) == [{"backend": "docker"}]


def test_container_is_confined(engine, fleet):
    sandbox = Sandbox(fleet, template="python")
    assert sandbox.output("id -u; ls /sys/class/net; grep -E 'CapBnd|NoNewPrivs' /proc/self/status").split() == [
        "65533", "lo", "CapBnd:", "0000000000000000", "NoNewPrivs:", "1"]
    for attempt in ("touch /usr/a", "touch /sandfleet/a", "echo > /proc/1/fd/1", "head -c 65M /dev/zero > large"):
        assert sandbox.run(attempt)["status"] == "error", attempt
    running = docker(engine, "ps", "--quiet", "--filter", "label=sandfleet.template=python").split()
    limits = json.loads(docker(engine, "inspect", running[0]))[0]["HostConfig"]
    assert limits.items() >= {"Memory": 256 * MIB, "MemorySwap": 256 * MIB, "PidsLimit": 128, "CpuQuota": 50000}.items()
    sandbox.call("DELETE")


def test_limits_end_a_run(fleet):
    assert fleet.output("print(open('/sys/fs/cgroup/memory/memory.limit_in_bytes').read())").strip() == str(256 * MIB)
    assert fleet.run("held = b'x' * 2**29")["status"] == "out_of_memory"
    result = fleet.run("import time; print('begun'); time.sleep(100)", timeout_s=2)
    assert (result["status"], result["stdout"]) == ("timeout", "begun\n")
    assert fleet.run("print('x' * 5_000_000, 'END')")["stdout"].endswith("END\n")


def test_long_lived_sandbox(fleet):
    sandbox = Sandbox(fleet)
    sandbox.write("large", content := bytes(range(256)) * 20_000)
    assert sandbox.made["backend"] == "docker" and sandbox.read("large") == content
    assert sandbox.value("import os; kept = os.path.getsize('large'); kept") == str(len(content))
    assert sandbox.value("6 * 7", "javascript") == "42"
    assert sandbox.output("stty size", terminal={"columns": 50, "rows": 10}) == "10 50\r\n"
    sandbox.call("POST", "/pause")
    sandbox.call("POST", "/resume")
    assert sandbox.value("kept") == str(len(content))
    sandbox.call("POST", "/pause")
    sandbox.call("DELETE")
    fleet.wait_for_pool("workspace", busy=0, stopping=0)


def test_idle_container_that_is_removed_is_replaced(engine, start_daemon):
    daemon = start_daemon(on_docker(engine, ["python"], warm=1))
    (first,) = containers_of(engine, daemon)
    docker(engine, "kill", first)
    wait_for(lambda: daemon.pool()["ready"] == 1 and first not in containers_of(engine, daemon), "its successor")
    assert daemon.run("print(1)").items() >= {"stdout": "1\n", "warm": True}.items()


def test_nothing_is_left_after_a_crash_or_a_stop_and_nothing_else_is_touched(engine, start_daemon):
    others = docker(engine, "create", "--label", "sandfleet.installation=other", IMAGE, "true").strip()
    daemon = start_daemon(on_docker(engine, ["python"], warm=1))
    Sandbox(daemon, template="python").call("POST", "/pause")
    left = containers_of(engine, daemon)
    daemon.kill()
    again = start_daemon(on_docker(engine, ["python"], warm=1))
    assert left and not set(left) & set(containers_of(engine, again)) and again.output("print(1)") == "1\n"
    again.stop()
    assert containers_of(engine, again) == [] and others[:12] in docker(engine, "ps", "--all", "--quiet")
    assert (again.data_dir / "installation").read_text().strip() not in docker(engine, "volume", "ls")


def test_missing_image_or_engine_makes_only_its_template_unavailable(engine, start_daemon, tmp_path):
    for host, cause in ((engine, "localhost:1"), (f"unix://{tmp_path}/none", "no answer from a container engine")):
        daemon = start_daemon(on_docker(host, ["shell"], image="localhost:1/absent"), ("python", "shell"))
        daemon.send("", "shell").reply().assert_refusal(503, "template_unavailable", cause)
        assert daemon.run("print(1)")["backend"] == "local"
        daemon.stop()
