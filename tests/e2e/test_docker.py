"""The docker backend, on a real engine of the tests' own."""

import json

import pytest

from engines import IMAGE, behind_tls, containers_of, docker, make_certificates
from harness import MIB, config_with, serving, wait_for
from leases import Sandbox

TEMPLATES = ("python", "workspace")

pytestmark = pytest.mark.xdist_group("docker")


def on_docker(engine, templates, warm=0, image=IMAGE, more=""):
    each = f'backends = ["docker"]\nimage.docker = "{image}"\nwarm_min = {warm}\nwarm_max = {warm}\n'
    return f'[backends.docker]\nhost = "{engine}"\n{more}\n' + "".join(
        f"[templates.{name}]\n{each}" for name in templates)


@pytest.fixture(scope="module")
def fleet(engine, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("docker"), config_with(on_docker(engine, TEMPLATES), TEMPLATES)) as daemon:
        yield daemon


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


def test_memory_limit_ends_a_run(fleet):
    assert fleet.output("print(open('/sys/fs/cgroup/memory/memory.limit_in_bytes').read())").strip() == str(256 * MIB)
    assert fleet.run("held = b'x' * 2**29")["status"] == "out_of_memory"


def test_pause_keeps_a_sandbox_as_it_was(fleet):
    sandbox = Sandbox(fleet)
    sandbox.cell("kept = 42")
    sandbox.call("POST", "/pause")
    sandbox.call("POST", "/resume")
    assert sandbox.value("kept") == "42"
    sandbox.call("POST", "/pause")
    sandbox.call("DELETE")
    fleet.wait_for_pool("workspace", busy=0, stopping=0)


def test_idle_container_that_is_removed_is_replaced(engine, start_daemon):
    daemon = start_daemon(on_docker(engine, ["python"], warm=1))
    (first,) = containers_of(engine, daemon)
    docker(engine, "kill", first)
    wait_for(lambda: first not in containers_of(engine, daemon) and daemon.pool()["ready"] == 1, "its successor")
    assert daemon.run("print(1)").items() >= {"stdout": "1\n", "warm": True}.items()


def test_nothing_is_left_after_a_crash_or_a_stop_and_nothing_else_is_touched(engine, start_daemon):
    others = docker(engine, "create", "--label", "sandfleet.installation=other", IMAGE, "true").strip()
    daemon = start_daemon(on_docker(engine, ["python"], warm=1))
    left = containers_of(engine, daemon)
    daemon.kill()
    again = start_daemon(on_docker(engine, ["python"], warm=1))
    assert left and not set(left) & set(containers_of(engine, again)) and again.output("print(1)") == "1\n"
    again.stop()
    assert containers_of(engine, again) == [] and others[:12] in docker(engine, "ps", "--all", "--quiet")
    assert (again.data_dir / "installation").read_text().strip() not in docker(engine, "volume", "ls")


def test_stray_container_is_removed_while_the_daemon_runs(engine, start_daemon):
    daemon = start_daemon(on_docker(engine, ["python"], warm=1, more="sweep_s = 0.2"))
    own = containers_of(engine, daemon)
    label = "sandfleet.installation=" + (daemon.data_dir / "installation").read_text().strip()
    docker(engine, "create", "--label", label, IMAGE, "true")
    wait_for(lambda: containers_of(engine, daemon) == own, "the sweep")
    assert daemon.run("print(1)")["warm"]


@pytest.mark.parametrize("fault", ["another authority", "another name"])
def test_remote_engine_must_prove_who_it_is(engine, start_daemon, tmp_path, fault):
    theirs = make_certificates(tmp_path / "theirs", "DNS:other.invalid" if fault == "another name" else "IP:127.0.0.1")
    ours = theirs if fault == "another name" else make_certificates(tmp_path / "ours")
    with behind_tls(engine, theirs) as host:
        daemon = start_daemon(on_docker(host, ["python"], more=f'cert_path = "{ours}"'))
        daemon.send("").reply().assert_refusal(503, "template_unavailable", "certificate")


def test_volume_that_an_image_declares_is_capped(engine, start_daemon):
    source = docker(engine, "create", IMAGE, "true").strip()
    docker(engine, "commit", "--change", "VOLUME /var/tmp", source, "with-volume")
    daemon = start_daemon(on_docker(engine, ["shell"], image="with-volume"), ("shell",))
    assert daemon.run("head -c 1M /dev/zero > /var/tmp/a", "shell")["status"] == "ok"
    assert "No space left" in daemon.run("head -c 65M /dev/zero > /var/tmp/a", "shell")["stderr"]


def test_missing_image_or_engine_makes_only_its_template_unavailable(engine, start_daemon, tmp_path):
    for host, cause in ((engine, "localhost:1"), (f"unix://{tmp_path}/none", "no answer from a container engine")):
        daemon = start_daemon(on_docker(host, ["shell"], image="localhost:1/absent"), ("python", "shell"))
        daemon.send("", "shell").reply().assert_refusal(503, "template_unavailable", cause)
        assert daemon.run("print(1)")["backend"] == "local"
        daemon.stop()
