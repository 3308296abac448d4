"""A workspace's files are on a disk of its own, under a hard cap."""

import contextlib
import os
import subprocess

import pytest

import host
from harness import MIB, Daemon, config_with, need_root, table, wait_for, with_criu
from leases import Sandbox, described, taken_mib


@pytest.fixture(autouse=True)
def root():
    need_root()


def test_cap_is_hard_and_the_sandbox_lives_on(workspaces):
    sandbox = Sandbox(workspaces, template="on-disk")
    result = sandbox.run("for name in a b c d; do head -c 100M /dev/zero > $name & done; wait; cat a b c d | wc -c")
    assert "No space left" in result["stderr"] and 6 * MIB <= int(result["stdout"]) <= 10 * MIB
    sandbox.request("PUT", "/files", bytes(4 * MIB), path="more").assert_refusal(507, "disk_full")
    sandbox.output("rm a b c d")
    sandbox.write("more", bytes(4 * MIB))


def test_files_may_be_larger_than_memory_and_take_the_hosts_disk_only_as_used(start_daemon):
    daemon = start_daemon("[templates.workspace]\nmemory_mib = 64\nwarm_min = 0\nwarm_max = 0", ("workspace",))
    sandbox = Sandbox(daemon)
    assert sandbox.made["disk_mib"] == 10_240
    assert int(sandbox.output("df --output=avail -m . | tail -1")) == pytest.approx(10_240, rel=0.03)
    sandbox.output("sync -f .")
    empty_mib = taken_mib(daemon)
    sandbox.output("head -c 150M /dev/zero > big; sync big")
    assert empty_mib < 200 and taken_mib(daemon) - empty_mib == pytest.approx(150, abs=40)
    sandbox.call("DELETE")
    wait_for(lambda: taken_mib(daemon) < empty_mib + 40, "the space to come back")


@table("template", {"writable root": "workspace", "read-only root": "read-only"})
def test_sync_flushes_the_sandboxs_own_disk_and_no_other(start_daemon, template):
    daemon = start_daemon("[templates.workspace]\nwarm_min = 0\nwarm_max = 0\n"
                          "[templates.read-only]\nextends = 'workspace'\nwritable_root = false", ("workspace",))
    own, other = Sandbox(daemon, template=template), Sandbox(daemon, template=template)
    extents = "/usr/sbin/filefrag -v file"  # A block that is only in memory has no place on the disk yet.

    def leaves_the_other_alone():
        for sandbox in (own, other):
            sandbox.output("rm -f file; head -c 1M /dev/zero > file")
        assert "delalloc" not in own.output(f"sync; {extents}")
        return "delalloc" in other.output(extents)

    wait_for(leaves_the_other_alone, "a moment at which the kernel does not flush the other disk by itself")


def test_disk_is_private_and_is_removed_whatever_is_in_it(workspaces, tmp_path):
    one, other = Sandbox(workspaces), Sandbox(workspaces)
    (kept := tmp_path / "kept").write_text("")
    one.output(f"echo > private-note; ln -s {tmp_path} link")
    assert other.run("find / -name private-note -not -path '/usr/*' -o -path /usr -prune -false")["stdout"] == ""
    assert one.id not in other.output("cat /proc/self/mountinfo")
    one.cell("import os\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')")
    (stored,) = (workspaces.data_dir / "worker/disks/kept").glob(f"{one.id}*")
    one.call("DELETE")
    wait_for(lambda: not stored.exists(), "its disk to go")
    assert kept.exists()


@contextlib.contextmanager
def on_a_small_disk(tmp_path, config, **options):
    """The data folder is on a file system of 1.5 GiB, which only the processes of one mount namespace see."""
    (image := tmp_path / "host.img").touch()
    os.truncate(image, 1536 * MIB)
    subprocess.run(["/usr/sbin/mkfs.ext4", "-q", "-m0", image], check=True)
    (tmp_path / "small").mkdir()
    holding = ["unshare", "--mount", "sh", "-ec", 'mount -o loop "$0" "$1"; echo; read _', image, tmp_path / "small"]
    with subprocess.Popen(holding, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        small = tmp_path.joinpath(f"/proc/{holder.pid}/root", *tmp_path.parts[1:], "small")
        daemon = Daemon(small, config_with(config, ("python", "workspace")), **options,
                        through=["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt", "sh", "-c",
                                 f'exec "$0" "$1" "$2" "$3" --data-dir {tmp_path}/small/data "$6" "$7"'])
        try:
            daemon.wait_until_listening()
            yield daemon
        finally:
            daemon.stop()
    image.unlink()


def test_full_host_disk_refuses_new_work_and_never_stops_the_ledger(tmp_path):
    with on_a_small_disk(tmp_path, "[templates.workspace]\nwarm_max = 1") as daemon:
        hog, quiet = Sandbox(daemon), Sandbox(daemon)
        quiet.output("echo safe > note; sync note")
        hog.run("head -c 3G /dev/zero > big")
        refusal = wait_for(lambda: refusal_of_a_sandbox(daemon), "a refusal", 120)
        assert refusal.status in (503, 507) and b"disk" in refusal.body
        assert daemon.output("print(1)") == "1\n" and host.read_or_empty(daemon.data_dir / "url")
        daemon.kill_worker()
        wait_for(lambda: quiet.call("GET")["processes_lost_at"], "the loss to be noticed")
        wait_for(lambda: quiet.request("POST", "/resume").status == 200, "a resume on the full host")
        assert quiet.read("note") == b"safe\n"
        hog.call("DELETE")
        wait_for(lambda: not refusal_of_a_sandbox(daemon), "room again", 120)
        assert quiet.output("cat note; echo more > more; sync more") == "safe\n"
        assert "cannot write" not in daemon.log()


def test_snapshot_keeps_the_files_when_the_disk_has_no_room_for_the_processes(tmp_path):
    with on_a_small_disk(tmp_path, "[templates.workspace]\nwarm_max = 1\nmemory_mib = 2048", env=with_criu()) as daemon:
        sandbox = Sandbox(daemon)
        sandbox.cell("held = b'x' * (1450 << 20); open('note', 'w').write('kept')")
        sandbox.request("POST", "/snapshots", {"memory": True}).assert_refusal(507, "disk_full")
        snapshot = sandbox.call("POST", "/snapshots", {})
        assert not snapshot["memory"] and "nearly full" in snapshot["why_no_memory"]
        assert Sandbox(daemon, snapshot=snapshot["id"]).read("note") == b"kept"
        assert sandbox.value("len(held) >> 20") == "1450"


def refusal_of_a_sandbox(daemon):
    reply = described(daemon, "POST", "/v1/sandboxes", {})
    if reply.status != 201:
        return reply
    daemon.request("DELETE", f"/v1/sandboxes/{reply.json()['id']}")
    return None
