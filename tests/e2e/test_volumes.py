"""Volumes, through the native API. e2b/volumes.test.mjs has them through E2B's SDK."""

import json
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import host
from harness import MIB, config_with, need_root, serving, table, wait_for, wait_until_gone, with_criu
from leases import Sandbox, as_tenant, described

pytestmark = pytest.mark.xdist_group("volumes")

WORKSPACE = ("workspace",)
SMALL_POOL = "[templates.workspace]\nwarm_min = 1\nwarm_max = 2\n"
CONFIG = SMALL_POOL + """
    [tenants.limited]
    max_volumes = 2
    max_volume_mib = 30
    [templates.read-only]
    extends = "workspace"
    writable_root = false
    warm_min = 0
"""


class Volume:
    def __init__(self, daemon, name="notes", size_mib=16):
        reply = described(daemon, "POST", "/v1/volumes", {"name": name, "size_mib": size_mib})
        assert reply.status == 201, reply.body
        self.daemon, self.name, self.id = daemon, name, reply.json()["id"]
        self.path = f"/v1/volumes/{self.id}"

    # The routes for files are the same as a sandbox's.
    request, call, read, write = Sandbox.request, Sandbox.call, Sandbox.read, Sandbox.write

    def at(self, path="/data"):
        return [{"name": self.name, "path": path}]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("volumes"), config_with(CONFIG, WORKSPACE), env=with_criu()) as daemon:
        yield daemon


@pytest.fixture
def fleet(shared):
    yield shared
    shared.assert_healthy()
    for kind in ("sandboxes", "snapshots", "volumes"):
        for left in shared.get(f"/v1/{kind}")[kind]:
            assert shared.request("DELETE", f"/v1/{kind}/{left['id']}").status == 204


def file_servers(daemon):
    return [process for process in daemon.processes() if process.argv()[1:] == ["serve-files"]]


def kept_disks(daemon):
    return [path.stem for path in daemon.data_dir.glob("worker/disks/kept/*")]


def test_warm_sandboxes_share_a_volume_that_outlives_them(fleet):
    volume = Volume(fleet)
    volume.write("/log", b"api\n")
    wait_for(lambda: fleet.pool("workspace")["ready"], "a warm sandbox")
    first, second = Sandbox(fleet, volumes=volume.at()), Sandbox(fleet, volumes=volume.at("/mnt/deep/notes/"))
    assert first.made["warm"] and first.made["volumes"] == volume.at()
    assert first.output("cat /proc/self/uid_map") != second.output("cat /proc/self/uid_map")
    first.output("echo first >> /data/log; sync")
    second.cell("open('/mnt/deep/notes/log', 'a', buffering=1).write('second\\n')")
    assert first.output("cat /data/log; stat -c %U /data/log") == "api\nfirst\nsecond\nuser\n"
    assert {"nosuid", "nodev"} <= set(first.output("grep ' /data ' /proc/mounts").split()[3].split(","))

    first.call("DELETE")
    second.call("POST", "/pause", {"memory": False})
    assert volume.call("GET")["mounted"]
    volume.request("DELETE").assert_refusal(409, "volume_in_use", "notes")
    second.call("DELETE")
    assert volume.read("log") == b"api\nfirst\nsecond\n" and not volume.call("GET")["mounted"]
    servers = file_servers(fleet)
    volume.call("DELETE")
    volume.request("GET", "/files", path="log").assert_refusal(404, "not_found", volume.id)
    wait_until_gone(servers)
    wait_for(lambda: volume.id not in kept_disks(fleet), "the disk to go")


def test_file_routes(fleet):
    volume = Volume(fleet)
    assert volume.write("a/b/file", b"one")["path"] == "/a/b/file"
    volume.call("POST", "/files/mkdir", {"path": "/c"})
    volume.call("POST", "/files/move", {"from": "/a/b/file", "to": "/c/file"})
    volume.call("DELETE", "/files", path="/a")
    assert [entry["path"] for entry in volume.call("GET", "/files/list", depth=3)["entries"]] == ["/c", "/c/file"]
    assert volume.call("GET", "/files/stat", path="/c/file")["size"] == 3
    assert fleet.request("GET", "/v1/volumes/notes/files?path=c/file").body == b"one"
    volume.request("DELETE", "/files", path="/c/..").assert_refusal(403, "permission_denied", "root")
    volume.request("GET", "/files", path="/c/file", user="root").assert_refusal(400, "invalid_field", "user")
    volume.request("GET", "/files", path="/c\0").assert_refusal(400, "invalid_field", "NUL")


def test_upload_replaces_a_file_in_one_step(fleet):
    volume = Volume(fleet)
    volume.write("file", b"old")
    sandbox = Sandbox(fleet, volumes=volume.at())
    sandbox.cell("reader = open('/data/file')")
    volume.write("file", b"new")
    assert sandbox.value("reader.read(), open('/data/file').read()") == "('old', 'new')"


def test_links_and_paths_stay_inside_the_volume(fleet, tmp_path):
    (tmp_path / "secret").write_text("the host's")
    volume = Volume(fleet)
    Sandbox(fleet, volumes=volume.at()).output(
        f"cd /data; ln -s {tmp_path} host; ln -s ../../.. up; ln -s /inside absolute; echo own > inside; mkfifo fifo")
    for path in ("host/secret", f"../../..{tmp_path}/secret", f"up{tmp_path}/secret", "up/cap", "/proc/self/status"):
        volume.request("GET", "/files", path=path).assert_refusal(404, "not_found")
    assert volume.read("absolute") == volume.read("up/inside") == b"own\n"
    volume.request("GET", "/files", path="fifo").assert_refusal(400, "invalid_field", "not a regular file")
    assert volume.request("PUT", "/files", b"x", path="host/new").status == 404
    volume.call("DELETE", "/files", path="host")
    assert [path.name for path in tmp_path.iterdir()] == ["secret"]
    (server,) = file_servers(fleet)
    status = host.status(server.pid)
    assert int(status["Uid"][0]) > 65535 and status["Seccomp"] + status["NoNewPrivs"] == ["2", "1"]


def test_link_in_a_mounts_path_stays_inside_the_sandbox(fleet, tmp_path):
    volume, source = Volume(fleet), Sandbox(fleet)
    volume.write("note", b"here")
    source.output(f"mkdir -p {tmp_path}; ln -s {tmp_path} /link", user="root")
    sandbox = Sandbox(fleet, snapshot=source.snapshot(memory=False), volumes=volume.at("/link/data"))
    assert sandbox.read(f"{tmp_path}/data/note") == b"here" and not list(tmp_path.iterdir())


def test_volume_is_mounted_again_and_its_sandboxs_processes_are_not_saved(fleet):
    volume, plain = Volume(fleet), Sandbox(fleet)
    plain.cell("kept = 42")
    with_processes = plain.snapshot(memory=True)
    sandbox = Sandbox(fleet, snapshot=with_processes, memory=True, volumes=volume.at())
    sandbox.cell("log = open('/data/log', 'a', buffering=1)")
    assert not sandbox.call("POST", "/pause")["checkpointed"]
    sandbox.call("POST", "/resume")
    sandbox.value("log.write(f'{kept}\\n')")

    sandbox.request("POST", "/snapshots", {"memory": True}).assert_refusal(400, "unsupported", "volumes")
    taken = sandbox.call("POST", "/snapshots")
    (fork,) = sandbox.fork()
    for reply in (taken, fork.made):
        assert not reply["memory"] and "volumes" in reply["why_no_memory"]
    fork.output("echo fork >> /data/log")
    for snapshot in (with_processes, taken["id"]):
        sandbox.roll_back(snapshot)
        sandbox.output("echo rollback >> /data/log")
    sandbox.call("POST", "/pause", {"memory": False})
    sandbox.call("POST", "/resume")
    assert sandbox.output("cat /data/log") == "42\nfork\nrollback\nrollback\n"
    assert Sandbox(fleet, snapshot=taken["id"]).output("ls -A /data") == ""


def test_size_is_a_hard_cap(fleet):
    volume = Volume(fleet, size_mib=4)
    volume.request("PUT", "/files", bytes(5 * MIB), path="large").assert_refusal(507, "disk_full", "size_mib")
    assert volume.call("GET", "/files/list")["entries"] == []
    sandbox = Sandbox(fleet, volumes=volume.at())
    assert "No space left" in sandbox.run("head -c 5M /dev/zero > /data/large", user="root")["stderr"]
    assert 3 * MIB < volume.call("GET")["used_bytes"] <= 4 * MIB
    assert "No space left" in sandbox.run("rm -f /data/large; touch /data/{1..2000}")["stderr"]


def test_quotas_and_names(fleet):
    def create(name, size_mib):
        return described(tenant, "POST", "/v1/volumes", {"name": name, "size_mib": size_mib})

    first = Volume(tenant := as_tenant(fleet, "limited"), "first", 20)
    create("second", 11).assert_refusal(429, "limit_reached", "max_volume_mib")
    create("first", 1).assert_refusal(409, "already_exists", "first")
    create("../first", 1).assert_refusal(400, "invalid_field", "name")
    create("second", 0).assert_refusal(400, "invalid_field", "size_mib")
    Volume(tenant, "second", 5)
    create("third", 1).assert_refusal(429, "limit_reached", "max_volumes")
    first.call("DELETE")
    Volume(tenant, "third", 25)
    page = described(tenant, "GET", "/v1/volumes", limit=1).json()
    rest = described(tenant, "GET", "/v1/volumes", after=page["next"]).json()
    assert [each["name"] for each in page["volumes"] + rest["volumes"]] == ["third", "second"] and not rest["next"]


@table("paths, why", {
    "relative": (["data"], "absolute"), "the root": (["/"], "absolute"), "with dots": (["/a/../proc"], "plain"),
    "the sandbox's own": (["/proc/1"], "own"), "above the work folder": (["/home"], "work folder"),
    "nested": (["/a", "/a/b"], "nested"), "too many": ([f"/m{number}" for number in range(17)], "at most 16")})
def test_mount_path_is_refused(fleet, paths, why):
    mounts = [{"name": "notes", "path": path} for path in paths]
    described(fleet, "POST", "/v1/sandboxes", {"volumes": mounts}).assert_refusal(400, "invalid_field", why)


def test_template_without_a_writable_root_is_refused(fleet):
    request = {"template": "read-only", "volumes": Volume(fleet).at()}
    described(fleet, "POST", "/v1/sandboxes", request).assert_refusal(400, "unsupported", "writable root")


def test_tenant_reaches_nothing_of_anothers(fleet):
    owner, other = as_tenant(fleet, "owner"), as_tenant(fleet, "other")
    volume, own = Volume(owner), Volume(other, "own")
    volume.write("file", b"private")
    assert [each["id"] for each in other.get("/v1/volumes")["volumes"]] == [own.id]
    assert [each["volumeID"] for each in other.get("/volumes")] == [own.id]
    other.request("GET", "/v1/volumes?tenant=owner").assert_refusal(403, "forbidden")
    for name in (volume.id, volume.name):
        for route in ("GET ", "DELETE ", "GET /files?path=file", "PUT /files?path=file", "DELETE /files?path=file",
                      "GET /files/stat?path=file", "GET /files/list", "POST /files/mkdir", "POST /files/move"):
            method, below = route.split(" ")
            other.request(method, f"/v1/volumes/{name}{below}").assert_refusal(404, "not_found", name)
        assert [other.request(method, f"/volumes/{name}").status for method in ("GET", "DELETE")] == [404, 404]
        for caller in (other, fleet):
            request = json.dumps({"volumes": [{"name": name, "path": "/data"}]})
            caller.request("POST", "/v1/sandboxes", request).assert_refusal(404, "not_found", name)

    def read_with(token, path=f"/volumecontent/{volume.id}/file?path=file"):
        return fleet.request("GET", path, headers={"Authorization": f"Bearer {token}"})

    token = owner.get(f"/volumes/{volume.id}")["token"]
    assert read_with(token).body == b"private"
    assert {read_with(each).status for each in (other.get(f"/volumes/{own.id}")["token"], other.key, "")} == {401}
    assert {read_with(token, path).status for path in ("/volumes", volume.path)} == {401}
    fleet.request("DELETE", f"/v1/keys/{owner.key_id}")
    assert read_with(token).status == 401


def test_volume_outlives_the_daemon_and_the_worker_and_is_backed_up(tmp_path):
    need_root()
    here, there = tmp_path / "here", tmp_path / "there"
    for folder in (here, there):
        folder.mkdir()
    with serving(here, config := config_with(SMALL_POOL, WORKSPACE)) as daemon:
        volume = Volume(daemon)
        volume.write("log", b"api\n")
        sandbox = Sandbox(daemon, volumes=volume.at())
        daemon.restart(signal.SIGKILL)
        volume.request("DELETE").assert_refusal(409, "volume_in_use")
        sandbox.output("echo adopted >> /data/log")
        assert volume.read("log") == b"api\nadopted\n"

        servers = file_servers(daemon)
        daemon.kill_worker()
        wait_until_gone(servers)
        wait_for(lambda: volume.request("GET", "/files", path="log").status == 200, "the next worker")
        wait_for(lambda: sandbox.request("POST", "/resume").status == 200, "the sandbox to resume")
        sandbox.output("echo saved >> /data/log")
        sandbox.call("POST", "/pause")
        assert b"Volumes: 1." in daemon.cli("backup", there / "data", "--all").stdout
    shutil.rmtree(here)
    with serving(there, config) as restored:
        volume.daemon = sandbox.daemon = restored
        sandbox.call("POST", "/resume")
        assert sandbox.read("/data/log") == volume.read("log") == b"api\nadopted\nsaved\n"


def test_volume_is_charged_for_its_files_in_a_data_folder_from_before_volumes(start_daemon):
    need_root()
    daemon = start_daemon("[volumes]\nusd_per_gib_month = 1000\n" + SMALL_POOL, WORKSPACE)
    sandbox = Sandbox(daemon)
    daemon.process.terminate()
    daemon.assert_clean_exit()
    with closing(sqlite3.connect(daemon.data_dir / "sandboxes.db")) as records:
        records.executescript("DROP TABLE volumes; PRAGMA user_version = 2")
    daemon.start_again()
    assert sandbox.output("echo on") == "on\n"

    volume = Volume(as_tenant(daemon, "payer"))
    volume.write("file", bytes(8 * MIB))
    used_bytes = volume.call("GET")["used_bytes"]
    assert 8 * MIB <= used_bytes < 9 * MIB
    daemon.restart()
    assert daemon.request("DELETE", volume.path).status == 204
    wait_for(lambda: daemon.query("SELECT id FROM sandboxes WHERE backend = 'volume' AND ended_us"), "the ledger")
    rows = daemon.query("SELECT * FROM intervals JOIN sandboxes ON id = sandbox_id WHERE backend = 'volume' "
                        "ORDER BY sequence")
    assert {(row["id"], row["tenant"], row["end_reason"]) for row in rows} == {(rows[0]["id"], "payer", "deleted")}
    assert rows[-1]["usd_per_second"] == pytest.approx(used_bytes / 2**30 * 1000 / (30 * 86400))
    total = daemon.get("/v1/costs")["total"]
    assert total["volumes_usd"] == pytest.approx(sum(row["duration_us"] * row["usd_per_second"] for row in rows) / 1e6)
    assert total["volumes_usd"] > total["snapshots_usd"] == total["paused_s"] == 0


def test_mount_point_takes_nothing_from_the_sandbox_or_the_volume(fleet):
    volume, other = Volume(fleet), Volume(fleet, "other")
    volume.write("file", b"shared")
    sandbox = Sandbox(fleet, volumes=volume.at("/home/user/project/data") + other.at("/mnt/parent/data"))
    for path in ("project", "project/data"):
        sandbox.request("DELETE", "/files", path=path).assert_refusal(403, "permission_denied", "the volume at")
    sandbox.output("touch project/own")
    sandbox.output("touch project/data/of-another-user", user="nobody")
    sandbox.output("mv /mnt/parent /mnt/old; touch /mnt/parent /mnt/parent.moved", user="root")
    sandbox.call("POST", "/pause", {"memory": False})
    sandbox.call("POST", "/resume")
    assert sandbox.output("cat project/data/file; ls -d /mnt/parent*") == \
        "shared/mnt/parent\n/mnt/parent.moved\n/mnt/parent.moved2\n"


def test_file_servers_take_none_of_the_sandboxes_memory(fleet):
    Volume(fleet).write("file", b"")
    cgroups = [Path(f"/proc/{server.pid}/cgroup").read_text() for server in file_servers(fleet)]
    assert cgroups and all("/volume" in each and fleet.cgroups["memory"].name not in each for each in cgroups)
