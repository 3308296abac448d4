"""Who a sandbox is on the host: its own uid and quotas, its mounts and disks, and workers or daemons without root."""

import contextlib
import os
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

import host
from harness import (BINARY, PATIENCE_S, HeldRun, cli, config_with, environment, need, need_program, need_root, serving,
                     source, stop_worker, table, wait_for)
from leases import Sandbox

SANDBOX_UID = 65529  # No other test's, so that a quota which turns out to be shared harms no other test.
OWN_UID = f"[backends.local]\nsandbox_uid = {SANDBOX_UID}\n"
NOBODY = 65534
DAEMON_GID, DAEMON_GROUP = 65528, 65527
SUBORDINATE = range(0x6000_0000, 0x6001_0000)
SMALL_WORKSPACES = "[templates.workspace]\nwarm_min = 1\nwarm_max = 1\n"


@pytest.fixture(autouse=True)
def root():
    need_root()


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    need_root()
    config = OWN_UID + source("""
        [templates.python]
        warm_max = 2
        max_open_files = 9000
        [templates.fresh]
        extends = "python"
        zygote = false
    """)
    low_limit = ["prlimit", "--sigpending=1500:"]
    with serving(tmp_path_factory.mktemp("identity"), config_with(config), through=low_limit) as daemon:
        yield daemon


def uid_of(process):
    (uid,) = set(host.status(process.pid)["Uid"])
    return int(uid)


def uid_of_a_run(daemon, template="python"):
    with HeldRun(daemon, template) as held:
        uid = uid_of(held.process)
        held.release()
    return uid


def worker_log(daemon):
    return "".join(log.read_text() for log in daemon.data_dir.glob("worker*/log"))


def folder_of(path, uid, gid, mode):
    path.mkdir()
    os.chown(path, uid, gid)
    path.chmod(mode)
    return path


def mounting(writable, read_only=None):
    return (f'[templates.python.mounts]\n"/mnt/out" = {{ source = "{writable}", writable = true }}\n'
            + (f'"/data" = "{read_only}"\n' if read_only else ""))


def after_mounting(script):
    """A prefix that runs a command in its own mount namespace, after `script`."""
    return ["unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', "sh"]


# Uids and quotas.


def test_live_sandboxes_share_no_uid_even_across_workers(own, start_daemon):
    other = start_daemon(OWN_UID)
    with HeldRun(own) as one, HeldRun(own) as two, HeldRun(own, "fresh") as three, HeldRun(other) as four:
        uids = {uid_of(held.process) for held in (one, two, three, four)}
    assert len(uids) == 4 and min(uids) >= 0x7000_0000


def test_uids_of_ended_sandboxes_are_used_again(own):
    seen = []
    wait_for(lambda: seen.append(uid_of_a_run(own)) or len(set(seen)) < len(seen), "a uid to come again")


def test_base_can_only_change_uid_and_only_in_its_own_namespace(own):
    pids = [pid for base in own.bases() for pid in host.read_or_empty(base / "cgroup.procs").split()]
    capable = [pid for pid in pids if int(host.status(pid)["CapPrm"][0], 16)]
    assert capable
    for pid in capable:
        assert int(host.status(pid)["CapPrm"][0], 16) == 1 << 7
        user, block = (list(map(int, line.split())) for line in Path(f"/proc/{pid}/uid_map").read_text().splitlines())
        assert user == [1000, SANDBOX_UID, 1] and block[1] >= 0x7000_0000


def test_nothing_that_a_sandbox_sees_is_for_its_bases_uid_alone(start_daemon, tmp_path):
    daemon = start_daemon('[templates.python]\nnetwork = ["example.invalid"]\n'
                          + mounting(folder_of(tmp_path / "out", 0, 0, 0o755)))
    find = "find / -xdev ! -type l ! -readable -print -prune"
    assert daemon.output(f"import subprocess; subprocess.run({find.split()}, check=True)") == ""


def setting(name):
    return int(Path("/proc/sys", name).read_text())


TAKE = source("""
    import ctypes, errno, fcntl, os, signal
    libc = ctypes.CDLL(None, use_errno=True)
    def take(one):
        count = 0
        while count < 8500 and one() >= 0:
            count += 1
        print(count, errno.errorcode.get(ctypes.get_errno()), flush=True)
""")


def taken_by_two_at_once(daemon, code, template="python"):
    with HeldRun(daemon, template, TAKE + code) as first:
        second = daemon.output(TAKE + code, template)
        return first.release()["stdout"].splitlines()[0], second.strip()


@pytest.mark.parametrize("template", ["python", "fresh"])
def test_each_sandbox_has_a_whole_quota_of_inotify_instances(own, template):
    most = setting("fs/inotify/max_user_instances")
    need(most <= 8192, "a limit on inotify instances that is quick to reach")
    assert taken_by_two_at_once(own, "take(libc.inotify_init)", template) == (f"{most} EMFILE",) * 2


def test_inotify_instance_behaves_as_the_kernels_own(own):
    assert own.output("""
        import ctypes, errno, os, resource
        libc = ctypes.CDLL(None, use_errno=True)
        plain, flagged = libc.inotify_init(), libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        print([(os.get_blocking(each), os.get_inheritable(each)) for each in (plain, flagged)])
        libc.inotify_add_watch(plain, b'.', 0x100)
        open('created', 'w').close()
        print(os.read(plain, 100)[16:].rstrip(bytes(1)))
        print(libc.inotify_init1(1), errno.errorcode[ctypes.get_errno()])
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        print(libc.inotify_init(), errno.errorcode[ctypes.get_errno()])
    """).splitlines() == ["[(True, True), (False, False)]", "b'created'", "-1 EINVAL", "-1 EMFILE"]


def test_each_sandbox_has_a_whole_quota_of_pipe_buffers(own):
    most = setting("fs/pipe-user-pages-soft") * os.sysconf("SC_PAGESIZE") // 2**20
    need(0 < most <= 4000, "a limit on pipe buffers that is quick to reach")
    for taken in taken_by_two_at_once(own, "take(lambda: libc.fcntl(os.pipe()[0], fcntl.F_SETPIPE_SZ, 2**20))"):
        count, error = taken.split()
        assert error == "EPERM" and int(count) > most * 0.75


def test_queued_signals_are_not_summed_against_the_workers_limit(own):
    code = ("signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])\n"
            "take(lambda: libc.sigqueue(os.getpid(), int(signal.SIGRTMIN), 0))")
    assert taken_by_two_at_once(own, code) == ("1024 EAGAIN",) * 2


# Mounts and disks.


def test_mounts_read_and_write_as_sandbox_uid(start_daemon, tmp_path):
    out = folder_of(tmp_path / "out", SANDBOX_UID, 0, 0o700)
    given = folder_of(tmp_path / "in", SANDBOX_UID, 0, 0o700)
    folder_of(out / "roots", 0, 0, 0o700)
    (given / "below").mkdir()
    below = folder_of(tmp_path / "below", SANDBOX_UID, 0, 0o700)
    (below / "file").write_text("given")
    daemon = start_daemon(OWN_UID + mounting(out, given), through=after_mounting(f"mount --bind {below} {given}/below"))
    copy = "import os; os.umask(0o77); open('/mnt/out/copy', 'w').write(open('/data/below/file').read())"
    with HeldRun(daemon, before=copy) as writer:
        assert uid_of(writer.process) != SANDBOX_UID
        assert daemon.output("print(open('/mnt/out/copy').read())") == "given\n"
    assert ((out / "copy").stat().st_uid, (out / "copy").stat().st_gid) == (SANDBOX_UID, SANDBOX_UID)
    assert "Read-only file system" in daemon.run("open('/data/below/new', 'w')")["stderr"]
    assert "Permission denied" in daemon.run("open('/mnt/out/roots/new', 'w')")["stderr"]


def test_template_on_a_file_system_without_idmapped_mounts_shares_the_uid_and_says_so(start_daemon, tmp_path):
    out = folder_of(tmp_path / "out", 0, 0, 0o755)
    through = after_mounting(f"mount -t ramfs -o mode=777 ramfs {out}")
    daemon = start_daemon(OWN_UID + mounting(out), ("python", "shell"), through=through)
    assert daemon.output("import os; os.mkdir('/mnt/out/new'); print(os.stat('/mnt/out/new').st_uid)") == "1000\n"
    assert uid_of_a_run(daemon) == SANDBOX_UID != uid_of_a_run(daemon, "shell")
    doctor = subprocess.run([*through, BINARY, "doctor", "--config", daemon.config_file], text=True, timeout=120,
                            env=daemon.client_environment(), capture_output=True, check=True)
    for said in (worker_log(daemon), doctor.stdout):
        assert f"template python share the host uid {SANDBOX_UID}" in said and f"no idmapped mount of {out}" in said


def test_packages_that_only_sandbox_uid_may_read_keep_that_uid(start_daemon, tmp_path):
    packages = folder_of(tmp_path / "packages", SANDBOX_UID, 0, 0o700)
    daemon = start_daemon(f'{OWN_UID}[templates.python]\npackages = "{packages}"')
    assert daemon.output("import os; print(os.listdir('/sandfleet/packages'))") == "[]\n"
    assert f"chmod -R go+rX {packages}" in worker_log(daemon)


def test_container_without_the_spare_uids_shares_the_uid_and_says_so(start_daemon):
    with subprocess.Popen(["unshare", "--user", "sh", "-c", "echo; read line"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as container:
        container.stdout.readline()
        for name in ("uid_map", "gid_map"):
            Path(f"/proc/{container.pid}/{name}").write_text("0 0 65536")
        daemon = start_daemon(OWN_UID, through=["nsenter", "--user", f"--target={container.pid}"])
    assert uid_of_a_run(daemon) == SANDBOX_UID
    assert "container maps none of the uids" in worker_log(daemon)


def loop_devices(sandbox):
    return sandbox.output("grep -o '^/dev/loop[0-9]*' /proc/mounts").split()


def mounted_images(daemon):
    """The images of this daemon's disks that a loop device still holds, as their paths in the backing store end."""
    images = (host.read_or_empty(file).split() for file in Path("/sys/block").glob("loop*/loop/backing_file"))
    return {image[0] for image in images if image and image[0].startswith(str(daemon.data_dir))
            and not image[0].endswith("volume.xfs")}


def test_disk_is_its_sandboxs_alone_and_is_released_with_it(start_daemon, tmp_path):
    config = '[templates.workspace]\nwarm_min = 0\nwarm_max = 0\nstorage = "disk"\nwritable_root = false\n'
    daemon = start_daemon(config, ("workspace",))
    first, second = Sandbox(daemon), Sandbox(daemon)
    assert len(mounted_images(daemon)) == 2
    assert len(loop_devices(first)) == 1 and loop_devices(first) != loop_devices(second)
    # This base starts while the disks are mounted, and has a copy of the worker's mount namespace.
    later = config + mounting(folder_of(tmp_path / "out", 0, 0, 0o755))
    assert daemon.reload(config_with(later, ("workspace", "python"))) is None
    with HeldRun(daemon):
        for sandbox in (first, second):
            sandbox.call("DELETE")
        wait_for(lambda: not mounted_images(daemon), "the disks to be released")


def test_writable_root_is_released_with_its_sandbox(start_daemon):
    daemon = start_daemon("[templates.workspace]\nwarm_min = 0\nwarm_max = 0", ("workspace",))
    Sandbox(daemon)
    before = mounted_images(daemon)
    sandbox = Sandbox(daemon)
    assert len(mounted_images(daemon) - before) == 1
    sandbox.call("DELETE")
    wait_for(lambda: mounted_images(daemon) == before, "the disk to be released")


@table("writable_root, disks", {"read-only root": ("false", 1), "writable root, whose base has a disk": ("true", 2)})
def test_restored_disk_belongs_to_the_new_uid_and_replaces_the_fresh_one(start_daemon, writable_root, disks):
    config = f'[templates.workspace]\nwarm_min = 0\nwarm_max = 0\nstorage = "disk"\nwritable_root = {writable_root}'
    daemon = start_daemon(config, ("workspace",))
    sandbox = Sandbox(daemon)
    sandbox.output("umask 77; echo kept > file")
    daemon.restart(signal.SIGINT)
    sandbox.call("POST", "/resume")
    assert sandbox.output("cat file; stat -c %u:%g . file; touch new") == "kept\n1000:1000\n1000:1000\n"
    wait_for(lambda: len(mounted_images(daemon)) == disks, "the fresh disk to be released")


# A worker without root.


@pytest.fixture
def public():
    """A folder that any user can reach, unlike `tmp_path`, with a data folder that belongs to `nobody`."""
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        folder = Path(name)
        folder.chmod(0o755)
        folder_of(folder / "data", NOBODY, NOBODY, 0o700)
        (folder / "sandfleet").touch()
        yield folder


def as_nobody(folder, script=":", gid=NOBODY):
    """A prefix that runs `script` as root, and then the binary as `nobody`, who may not reach its usual path."""
    return ["unshare", "--mount", "sh", "-ec",
            f'{script}; mount --bind "$1" {folder}/sandfleet; shift; cd /; '
            f'exec setpriv --reuid {NOBODY} --regid {gid} --clear-groups {folder}/sandfleet "$@"', "sh"]


def remove_cgroup(top):
    with contextlib.suppress(OSError):
        for folder, _, _ in os.walk(top, topdown=False):
            os.rmdir(folder)
    return not top.exists()


@pytest.fixture
def delegated(public):
    """A script that moves its shell into cgroups that belong to `nobody`."""
    parents = set(host.cgroups(os.getpid()).values())
    if len(parents) == 1:
        parents = {own.parent if own.name == "sandfleet-daemon" else own for own in parents}
        (next(iter(parents)) / "cgroup.subtree_control").write_text("+memory +cpu +pids")
    else:
        (path,) = [line.split(":")[2] for line in Path("/proc/self/cgroup").read_text().split() if ":freezer:" in line]
        top, mount_point = host.cgroup_mounts()["freezer"]
        parents.add(Path(mount_point, os.path.relpath(path, top)))
    folders = [parent / public.name for parent in parents]
    for folder in folders:
        folder.mkdir()
        for path in (folder, *folder.iterdir()):
            shutil.chown(path, NOBODY, NOBODY)
    yield "; ".join(f"echo $$ > {folder}/cgroup.procs" for folder in folders)
    for folder in folders:
        wait_for(lambda: remove_cgroup(folder), f"{folder} to be empty")


@table("has_subordinate_uids", {"with subordinate uids": True, "without": False})
def test_worker_without_root(public, delegated, has_subordinate_uids):
    need_program("newuidmap")
    (public / "subuid").write_text(f"nobody:{SUBORDINATE.start}:{len(SUBORDINATE)}\n" * has_subordinate_uids)
    out = folder_of(public / "out", NOBODY, NOBODY, 0o700)
    through = as_nobody(public, f"{delegated}; mount --bind {public}/subuid /etc/subuid")
    config = config_with(SMALL_WORKSPACES + mounting(out), ("python", "shell", "workspace"))
    with serving(public, config, through=through, env={"HOME": "/nonexistent"}) as daemon:
        with HeldRun(daemon, "shell") as one, HeldRun(daemon, "shell") as two:
            uids = {uid_of(one.process), uid_of(two.process)}
        if has_subordinate_uids:
            assert len(uids) == 2 and all(uid in SUBORDINATE for uid in uids)
            assert "one quota of inotify instances" in worker_log(daemon)
            assert "it has mounts and the worker is not root" in worker_log(daemon)
        else:
            assert uids == {NOBODY} and "nobody has no subordinate uids" in worker_log(daemon)
        daemon.output("open('/mnt/out/new', 'w')")
        assert (out / "new").stat().st_uid == NOBODY

        sandbox = Sandbox(daemon)
        sandbox.output("mkdir a; echo kept > a/file; chmod 0 a")
        sandbox.call("POST", "/pause")
        daemon.restart(signal.SIGINT)
        sandbox.call("POST", "/resume")
        assert sandbox.output("stat -c '%a %u' a; chmod 700 a; cat a/file") == "0 1000\nkept\n"
        daemon.request("POST", "/v1/volumes", '{"name": "a"}').assert_refusal(400, "unsupported", "worker is not root")


# A daemon without root, whose worker has it.


@pytest.fixture
def root_worker(public):
    cli("worker", "--detach", "--data-dir", public / "data", env=environment(SANDFLEET_DATA_DIR=str(public / "data")))
    yield
    stop_worker(public / "data")


def test_unprivileged_daemons_mounts_act_as_its_user(public, root_worker):
    out = folder_of(public / "out", NOBODY, 0, 0o700)
    config = config_with(SMALL_WORKSPACES + 'storage = "disk"\n' + mounting(out), ("python", "workspace"))
    with serving(public, config, through=as_nobody(public, gid=DAEMON_GID), env={"HOME": "/nonexistent"}) as daemon:
        daemon.output("open('/mnt/out/new', 'w')")
        assert ((out / "new").stat().st_uid, (out / "new").stat().st_gid) == (NOBODY, DAEMON_GID)
        assert uid_of_a_run(daemon) >= 0x7000_0000
        assert Sandbox(daemon).output("touch new; stat -c %u:%g new") == "1000:1000\n"
        assert daemon.request("POST", "/v1/volumes", '{"name": "a"}').status == 201
        assert daemon.request("PUT", "/v1/volumes/a/files?path=new", b"x").status == 200
        with_volume = Sandbox(daemon, volumes=[{"name": "a", "path": "/data"}])
        assert with_volume.output("stat -c %u:%g /data/new") == "1000:1000\n"


def cbor(value):
    def head(kind, number):
        return struct.pack(">BQ", kind << 5 | 27, number)

    if isinstance(value, int):
        return head(0, value)
    if isinstance(value, str):
        return head(3, len(value.encode())) + value.encode()
    if isinstance(value, list):
        return head(4, len(value)) + b"".join(map(cbor, value))
    return head(5, len(value)) + b"".join(cbor(name) + cbor(each) for name, each in value.items())


@pytest.fixture
def ask(public, root_worker):
    """Makes requests of the worker as an unprivileged daemon that checks no template. Returns each reply's bytes."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connect = f"import socket; socket.socket(fileno=0).connect('{public}/data/worker.sock')"
        subprocess.run(["/usr/bin/python3", "-Ic", connect], stdin=connection, user=NOBODY, group=DAEMON_GID,
                       extra_groups=[DAEMON_GROUP], check=True)
        connection.settimeout(PATIENCE_S)

        def request(op, **fields):
            message = cbor({"op": op, "call": 1, **fields})
            connection.sendall(struct.pack("<IB", len(message), 0) + message)
            return replies.read(struct.unpack("<IB", replies.read(5))[0])

        request("hello", protocol=1_000_000)
        assert b"cgroup" in request("prepare", settings={"memory_bytes": 2**30})
        yield request


def test_worker_refuses_a_daemon_that_is_older_than_itself(ask):
    ask("hello", protocol=0)
    assert b"is newer than the daemon" in ask("prepare", settings={"memory_bytes": 2**30})


def test_worker_opens_folders_with_the_daemons_rights_and_checks_the_template(public, ask):
    hidden = folder_of(folder_of(public / "roots", 0, 0, 0o770) / "open", 0, 0, 0o755)
    by_group = folder_of(folder_of(public / "groups", 0, DAEMON_GROUP, 0o750) / "open", 0, 0, 0o755)
    (public / "link").symlink_to(hidden)

    def mount(folder, target="/data"):
        return {"mounts": [{"source": str(folder), "target": target}]}

    for number, (fields, expected) in enumerate([
        (mount(by_group), b"bytes"),
        (mount(hidden), b"Permission denied"),
        (mount(public / "link"), b"Permission denied"),
        ({"root": str(hidden)}, b"Permission denied"),
        ({"packages": str(hidden)}, b"Permission denied"),
        (mount(f"/proc/self/root{by_group}"), b"symbolic links"),
        (mount("disks"), b"not an absolute path"),
        (mount(public), b"the worker's folder"),
        (mount(by_group, "/data/../usr"), b"not a folder's place"),
        ({"work_folder": "work"}, b"not a folder's place"),
        ({"env": {"NAME": "value\0--dir\0/more"}}, b"NUL"),
    ]):
        assert expected in ask("start_base", base=number, template={"command": ["true"], **fields}), fields


def test_worker_accepts_only_a_sandbox_from_a_base(public, ask):
    packages = folder_of(public / "packages", 0, 0, 0o755)
    (packages / "base").write_text(source("""
        #!/usr/bin/python3
        import os, socket
        worker = socket.socket(fileno=3)
        worker.send(b'r')
        channel = socket.socket(fileno=socket.recv_fds(worker, 100, 5)[1][0])
        socket.send_fds(channel, [bytes(64)], [os.pidfd_open(os.getpid())] * 2)
        worker.recv(1)
    """))
    (packages / "base").chmod(0o755)
    python = 0
    template = {"runtime": python, "command": ["/sandfleet/packages/base"], "packages": str(packages)}
    assert b"bytes" in ask("start_base", base=1, template=template)
    assert b"no live sandbox of its own" in ask("start", id=1, base=1)
