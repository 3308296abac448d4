"""`sandfleet backup --all` makes a data folder from which another daemon serves snapshots and paused sandboxes."""

import shutil

import pytest

from harness import config_with, need_root, serving, table, with_criu
from images import busybox_layer, entry, layer, tools, write_image
from leases import Sandbox, as_tenant, taken_mib

CONFIG = config_with("""
    [images]
    keep_unused_mib = 0
    [templates.workspace]
    warm_min = 0
    warm_max = 0
    [templates.in-memory]
    extends = "workspace"
    writable_root = false
    storage = "memory"
""", ("workspace",))


@pytest.fixture
def places(tmp_path):
    need_root()
    for name in ("here", "there"):
        (tmp_path / name).mkdir()
    return tmp_path / "here", tmp_path / "there"


def succeed(daemon, *arguments):
    done = daemon.cli(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


@table("has_criu, is_serving", {"while it serves, with CRIU": (True, True), "while it serves, without": (False, True),
                                "after a stop": (False, False)})
def test_snapshots_and_paused_sandboxes_are_restored_elsewhere(places, has_criu, is_serving):
    here, there = places
    env = with_criu() if has_criu else {}
    with serving(here, CONFIG, env=env) as daemon:
        paused = Sandbox(tenant := as_tenant(daemon, "team"))
        in_memory, running = Sandbox(daemon, template="in-memory"), Sandbox(daemon)
        digest = paused.output("head -c 60M /dev/urandom > large; sha256sum large")
        paused.cell("kept = 42")
        snapshots = []
        for number in range(3):
            paused.output(f"echo {number} > number")
            snapshots.append(paused.snapshot(memory=False))
        paused.output("echo last > number")
        in_memory.output("echo held > file")
        snapshots.append(in_memory.snapshot())
        for each in (paused, in_memory):
            each.call("POST", "/pause")
        if is_serving:
            said = succeed(daemon, "backup", there / "data", "--all")
            assert "Snapshots: 4. Paused sandboxes: 2." in said and said.endswith(": 1\n")
            assert b"exists already" in daemon.cli("backup", there / "data", "--all").stderr
            assert running.output("echo on") == "on\n"
    if not is_serving:
        assert "Paused sandboxes: 3." in succeed(daemon, "backup", there / "data", "--all")
    shutil.rmtree(here)

    with serving(there, CONFIG, env=env) as restored:
        assert taken_mib(restored) < 60 + 65 + 70, "the blocks that snapshots share are stored once"
        for each in (tenant, in_memory, running):
            vars(each).update({"port": restored.port} if each is tenant else {"daemon": restored})
        assert running.is_gone() == is_serving
        assert [Sandbox(tenant, snapshot=each).output("sha256sum large; cat number") for each in snapshots[:3]] == [
            f"{digest}{number}\n" for number in range(3)]
        assert Sandbox(restored, snapshot=snapshots[3]).output("cat file") == "held\n"
        assert (paused.call("POST", "/resume")["processes_lost_at"] is None) == has_criu
        assert paused.output("sha256sum large; cat number") == digest + "last\n"
        assert paused.value("globals().get('kept', 0)") == ("42" if has_criu else "0")
        in_memory.call("POST", "/resume")
        assert in_memory.output("cat file") == "held\n"


def test_snapshot_keeps_its_image_through_a_rebuild_and_a_backup(places):
    tools()
    here, there = places

    def build(daemon, version):
        image = write_image(here / version, [busybox_layer(), layer(entry("version", version.encode()))])
        succeed(daemon, "template", "build", "app", "--image", image, "--config", daemon.config_file)

    with serving(here, CONFIG, env=with_criu()) as daemon:
        build(daemon, "old")
        sandbox = Sandbox(daemon, template="app")
        command = sandbox.start("cat", keep_stdin_open=True)
        snapshot = sandbox.snapshot(memory=True)
        sandbox.call("DELETE")
        daemon.kill_with_worker()
        daemon.start_again()
        build(daemon, "new")
        succeed(daemon, "backup", there / "data", "--all")
    shutil.rmtree(here)
    with serving(there, CONFIG, env=with_criu()) as restored:
        assert Sandbox(restored, template="app").output("cat /version") == "new"
        copy = Sandbox(restored, snapshot=snapshot, memory=True)
        assert copy.output("cat /version") == "old" and copy.call("GET", command)["status"] == "running"
