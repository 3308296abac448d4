"""A workspace as a whole machine: it can write anywhere and has a root user, who is nobody outside."""

import os
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest

import host
from harness import config_with, need_program, need_root, serving, source, table, unique_sleep, wait_for
from leases import Sandbox
from servers import debian_mirror

SANDBOX_UID = 65533
ONE_AT_A_TIME = "[templates.workspace]\nwarm_min = 0\nwarm_max = 0\n"

ATTEMPT = """
import ctypes, errno, os, socket, stat
libc = ctypes.CDLL(None, use_errno=True)

def attempt(call, *arguments):
    try:
        failure = ctypes.get_errno() if call(*arguments) == -1 else 0
    except OSError as error:
        failure = error.errno
    return errno.errorcode.get(failure, "allowed")
"""


@pytest.fixture(autouse=True)
def root():
    need_root()
    need_program("sudo")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The folders that the template `mounting` has at /data and, writable, at /out."""
    folder = tmp_path_factory.mktemp("mounts")
    for name in ("data", "out"):
        (folder / name).mkdir()
        os.chown(folder / name, SANDBOX_UID, SANDBOX_UID)
    subprocess.run(["git", "init", "--quiet", folder / "data/repository"], check=True)
    (folder / "data/private").touch(0o600)
    return folder


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """A Debian repository on loopback with the package `greeter`."""
    greeter = {"DEBIAN/postinst": "useradd --system greeter", "usr/bin/greet": "echo hello"}
    with debian_mirror(tmp_path_factory.mktemp("mirror"), {"greeter": greeter}) as server:
        yield server


@pytest.fixture(scope="module")
def mounting(tmp_path_factory, shared, mirror):
    need_root()
    config = ONE_AT_A_TIME + source(f"""
        network = ["{mirror.address}"]
        mounts."/data" = "{shared}/data"
        mounts."/out" = {{ source = "{shared}/out", writable = true }}
    """)
    with serving(tmp_path_factory.mktemp("daemon"), config_with(config, ("workspace",))) as daemon:
        yield daemon


def value_as_root(sandbox, expression):
    result = sandbox.call("POST", "/commands", {"argv": ["python3", "-c", f"{ATTEMPT}\nprint({expression})"],
                                                "user": "root"})
    assert result["status"] == "ok", result
    return result["stdout"].strip()


def test_user_has_sudo_and_root_writes_anywhere(sandbox):
    assert sandbox.output("id; sudo -n id -u") == "uid=1000(user) gid=1000(user) groups=1000(user)\n0\n"
    assert "Permission denied" in sandbox.run("mkdir /workspace")["stderr"]
    sandbox.output("sudo mkdir /workspace && sudo rm /usr/bin/tac && sudo mv /usr/share/doc /opt/doc")
    assert sandbox.output("echo $HOME $USER; id -u > /dev/stdout; ls -d /workspace", user="root") == \
        "/root root\n0\n/workspace\n"
    other = Sandbox(sandbox.daemon)
    assert other.output("ls -d /workspace /opt/doc /usr/bin/tac /usr/share/doc 2>/dev/null; true") == \
        "/usr/bin/tac\n/usr/share/doc\n"
    assert Path("/usr/bin/tac").exists() and Path("/usr/share/doc").exists()


def test_whole_root_is_one_file_system_under_the_cap(small):
    small.output("""python3 -c 'import os; open("/tmp/a", "w"); os.rename("/tmp/a", "a")'""")
    assert len(set(small.output("stat -c %d / /tmp /var/tmp /usr/bin/ls /etc/passwd . a").split())) == 1
    for folder in ("/tmp", "/var/tmp", "/usr/local"):
        result = small.run(f"head -c 20M /dev/zero > {folder}/big; du -m {folder}/big; rm {folder}/big", user="root")
        assert "No space left" in result["stderr"] and int(result["stdout"].split()[0]) <= 8


def test_file_calls_act_as_their_user(sandbox):
    path = "/etc/secret/file"
    sandbox.request("PUT", "/files", b"x", path=path).assert_refusal(403, "permission_denied")
    sandbox.call("PUT", "/files", b"x", path=path, user="root")
    sandbox.write("own", b"")
    assert sandbox.output(f"sudo chmod 700 /etc/secret; sudo stat -c %U {path} own") == "root\nuser\n"
    for below in ("", "/stat", "/list"):
        target = "/etc/secret" if below == "/list" else path
        sandbox.request("GET", "/files" + below, path=target).assert_refusal(403, "permission_denied")
        assert sandbox.request("GET", "/files" + below, path=target, user="root").status == 200
    sandbox.call("POST", "/files/mkdir", {"path": "/workspace", "user": "root"})
    sandbox.call("POST", "/files/move", {"from": path, "to": "/workspace/file", "user": "root"})
    sandbox.request("DELETE", "/files", path="/workspace").assert_refusal(403, "permission_denied")
    sandbox.call("DELETE", "/files", path="/workspace", user="root")


@pytest.mark.parametrize("path", ["/", "//", "///", "////", "/" * 9, "///.", "//tmp/..//", "///home", "//home//user//"])
def test_folder_that_holds_the_work_folder_is_not_deleted_however_it_is_written(sandbox, path):
    sandbox.write("work", b"kept")
    reply = sandbox.request("DELETE", "/files", path=path, user="root")
    assert sandbox.read("work") == b"kept"
    reply.assert_refusal(403, "permission_denied", "the work folder")


def test_any_account_can_be_named_and_an_unknown_one_is_refused(sandbox):
    sandbox.output("sudo useradd --uid 1234 --groups audio --create-home guest")
    assert sandbox.output("id -un; id -Gn; echo $HOME", user="guest") == "guest\nguest audio\n/home/guest\n"
    assert sandbox.output("id -u; id -G", user="7:8") == "7\n8\n"
    for user in ("absent", "65536", "guest:absent"):
        sandbox.request("POST", "/commands", {"command": "true", "user": user}).assert_refusal(
            400, "invalid_field", "no such user")
        sandbox.request("GET", "/files", path="/etc/passwd", user=user).assert_refusal(400, "invalid_field", "no such")
    sandbox.output("rm /etc/passwd /etc/group", user="root")
    assert sandbox.output("echo $UID") + sandbox.output("echo $UID", user="root") == "1000\n0\n"


def test_apt_and_pip_install_as_anywhere(mounting, mirror, tmp_path):
    sandbox = Sandbox(mounting)
    sandbox.output(f"""
        echo 'deb [trusted=yes] {mirror.url} ./' | sudo tee /etc/apt/sources.list
        sudo apt-get -qq update && sudo apt-get -qq install greeter""")
    assert sandbox.output("greet; id -un greeter; dpkg -S /usr/bin/greet /bin/bash | cut -d: -f1") == \
        "hello\ngreeter\ngreeter\nbash\n"

    with zipfile.ZipFile(tmp_path / "wheel", "w") as wheel:
        wheel.writestr("tac.py", "def main(): print('from pip')")
        wheel.writestr("tac-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tac\nVersion: 1\n")
        wheel.writestr("tac-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("tac-1.dist-info/entry_points.txt", "[console_scripts]\ntac = tac:main\n")
        wheel.writestr("tac-1.dist-info/RECORD", "")
    sandbox.write("tac-1-py3-none-any.whl", (tmp_path / "wheel").read_bytes())
    assert sandbox.output("pip install -q --no-index ./*.whl && tac") == "from pip\n"


def test_debuggers_and_sanitizers_work_on_its_own_processes(sandbox):
    for program in ("gcc", "gdb", "strace"):
        need_program(program)
    sandbox.write("a.c", b"int main(void) { return 0; }")
    sandbox.output("gcc -fsanitize=address a.c -o checked && ./checked")
    assert "+++ exited with 0 +++" in sandbox.output("strace true 2>&1")
    assert "exited normally" in sandbox.output("gdb -batch -ex run /bin/true")


def test_nothing_of_the_host_shows_but_its_programs(sandbox):
    assert sandbox.output("find /root /home /opt /srv /mnt /media /var/log /tmp ! -type d", user="root") == ""
    accounts = sandbox.output("cut -d: -f1 /etc/passwd").split()
    assert accounts == [line.partition(":")[0] for line in open("/usr/share/base-passwd/passwd.master")] + ["user"]
    private = "/etc/shadow /etc/machine-id /etc/fstab /etc/ssh/*_key /etc/apt/auth.conf* /etc/apt/sources.list.d/*"
    assert sandbox.output(f"ls -d {private} 2>/dev/null; hostname", user="root") == "sandbox\n"


def test_root_has_no_power_beyond_its_own_files_and_processes(sandbox):
    refusals = {
        "libc.mount, b'tmpfs', b'/mnt', b'tmpfs', 0, None": "EPERM",
        "libc.umount2, b'/proc/meminfo', 2": "EPERM",
        "libc.unshare, 0x20000": "EPERM",  # A mount namespace.
        "libc.unshare, 0x10000000": "EPERM",  # A user namespace.
        "os.mknod, '/tmp/disk', stat.S_IFBLK | 0o600, os.makedev(7, 0)": "EPERM",
        "os.chmod, '/dev/null', 0o666": "EPERM",
        "os.setxattr, '/tmp', 'trusted.overlay.redirect', b'/usr'": "EPERM",
        "open, '/proc/sys/kernel/core_pattern', 'r+'": "EACCES",
        "os.unlink, '/sandfleet/guest'": "EROFS",
        "os.rename, '/sandfleet', '/moved'": "EBUSY",
        "os.mkdir, '/sys/fs/cgroup/own'": "EROFS",
        "os.chown, '/tmp', 65536, 0": "EINVAL",
        "socket.socket, socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP": "EPERM",
        "socket.sethostname, 'other'": "ENOSYS",
        "libc.ptrace, 16, 1, 0, 0": "EPERM",
        "open, '/proc/1/mem', 'rb'": "EACCES",
        "os.readlink, '/proc/1/fd/3'": "EACCES",
        "libc.prlimit, 1, 7, None, None": "EPERM",
    }
    outcomes = value_as_root(sandbox, ", ".join(f"attempt({call})" for call in refusals)).split()
    assert dict(zip(refusals, outcomes)) == refusals
    assert sandbox.output("grep CapBnd /proc/self/status; find /dev -type b", user="root").split() == [
        "CapBnd:", "00000000800405fb"]
    sandbox.run("kill -STOP 1; kill -KILL 1", user="root")
    assert sandbox.output("echo alive") == "alive\n"


def test_no_two_sandboxes_share_any_host_id(workspaces):
    blocks = set()
    for sandbox in (Sandbox(workspaces), Sandbox(workspaces)):
        marker = unique_sleep()
        sandbox.start(f"exec sleep {marker}", user="root")
        status = host.status(wait_for(lambda marker=marker: workspaces.find_sleep(marker), "the command").pid)
        (first,) = {int(id) for id in status["Uid"] + status["Gid"]}
        assert first >= 0x7000_0000 and sandbox.output("cat /proc/self/uid_map").split()[::2] == ["0", "65536"]
        blocks.add(first // 65536)
    assert len(blocks) == 2


def test_root_gains_nothing_in_the_hosts_folders(mounting, shared):
    sandbox = Sandbox(mounting)
    assert value_as_root(sandbox, "attempt(open, '/data/new', 'w'), attempt(open, '/data/private')") == "EROFS EACCES"
    assert value_as_root(sandbox, "attempt(libc.mount, None, b'/data', None, 32 | 4096, None)") != "allowed"
    sandbox.output("touch /out/file")
    assert value_as_root(sandbox, "attempt(os.chown, '/out/file', 0, 0), attempt(os.mkdir, '/out/folder')") == \
        "EOVERFLOW EOVERFLOW"
    assert [(path.stat().st_uid, path.stat().st_gid) for path in (shared / "out").iterdir()] == [(SANDBOX_UID,) * 2]
    assert sandbox.output("git -C /data/repository rev-parse --git-dir") == ".git\n"


def test_saved_sandbox_keeps_its_whole_root_and_its_mounts(start_daemon, shared):
    daemon = start_daemon(ONE_AT_A_TIME + f'mounts."/mnt/data" = "{shared}/data"', ("workspace",))
    sandbox = Sandbox(daemon)
    sandbox.output("echo kept | sudo tee /opt/file /tmp/file; sudo chown 33:34 /opt/file; sudo rm /usr/bin/tac; "
                   "sudo mv /mnt /moved; sudo touch /mnt; cd /; sudo rm -r /home; sudo ln -s /absent /home")
    daemon.restart(signal.SIGINT)
    sandbox.call("POST", "/resume")
    assert sandbox.output("cat /opt/file /tmp/file; stat -c %u:%g /opt/file; ls /mnt/data; type tac; sudo id -u") == \
        "kept\nkept\n33:34\nprivate\nrepository\n0\n"
    assert sandbox.output("touch own; pwd; ls -d /*.moved") == "/home/user\n/home.moved\n/mnt.moved\n"
    assert sandbox.value("open('/opt/file').read()") == repr("kept\n")


def test_program_can_confine_itself_but_cannot_take_over_system_calls(sandbox):
    number = {"x86_64": 317, "aarch64": 277}[os.uname().machine]
    allow_all = "(ctypes.c_long * 2)(1, ctypes.addressof(step := ctypes.c_uint64(0x7fff0000_00000006)))"
    load = f"libc.prctl(38, 1, 0, 0, 0) or attempt(libc.syscall, {number}, 1, {{}}, {allow_all})"
    all_threads, new_listener = 1, 8
    assert value_as_root(sandbox, f"{load.format(new_listener)}, {load.format(all_threads)}").split() == [
        "ENOSYS", "allowed"]


def test_folder_that_the_user_cannot_enter_is_named(sandbox):
    reply = sandbox.request("POST", "/commands", {"command": "true", "cwd": "/root"})
    reply.assert_refusal(400, "invalid_field", "cwd: /root: Permission denied")


def test_sandbox_that_has_all_its_terminals_open_leaves_another_its_own(mounting):
    take_all = """
        import os
        held = []
        try:
            while len(held) < 100:
                held.append(os.openpty())
        except OSError:
            pass
        len(held)"""
    assert [sandbox.value(take_all) for sandbox in (Sandbox(mounting), Sandbox(mounting))] == ["8", "8"]


def test_npm_installs_a_command_for_the_whole_sandbox(sandbox):
    need_program("npm")
    sandbox.write("tool/package.json", b'{"name": "tool", "version": "1.0.0", "bin": {"tool": "tool.js"}}')
    sandbox.write("tool/tool.js", b"#!/usr/bin/env node\nconsole.log('hello')")
    assert sandbox.output("sudo npm install -g --offline --install-links ./tool >&2 && rm -r tool && tool") == "hello\n"


def test_root_can_make_a_socket_in_dev_for_its_own_sandbox_alone(mounting):
    own, other = Sandbox(mounting), Sandbox(mounting)
    own.output("python3 -c \"import socket; socket.socket(socket.AF_UNIX).bind('/dev/log')\"", user="root")
    assert [sandbox.run("test -S /dev/log")["exit_code"] for sandbox in (own, other)] == [0, 1]


def test_any_user_can_listen_on_a_low_port_and_has_no_other_capability(mounting):
    sandbox = Sandbox(mounting)
    listen = "__import__('socket').create_server(('', 80)).close()"
    sandbox.output(f'python3 -c "{listen}"')
    sandbox.output(f'python3 -c "{listen}"', user="nobody", cwd="/")
    own = "__import__('re').findall(r'CapPrm:\\s0*(.*)', open('/proc/self/status').read())"
    assert sandbox.value(f"{listen}; {own}") == "['400']"
    assert sandbox.output("grep CapPrm /proc/self/status").split() == ["CapPrm:", "0000000000000400"]


def test_sandbox_that_is_saved_at_both_its_caps_can_resume_and_make_room(start_daemon):
    daemon = start_daemon(ONE_AT_A_TIME + "disk_mib = 8\nmax_files = 64", ("workspace",))
    sandbox = Sandbox(daemon)
    filled = sandbox.run("cat /dev/zero > big; for ((n = 0; n < 5000; n++)); do : > $n || break; done")
    assert filled["stderr"].count("No space left") == 2
    daemon.restart(signal.SIGINT)
    sandbox.call("POST", "/resume")
    assert sandbox.output("rm ./*; sync -f .; echo room > new; cat new") == "room\n"


def test_saved_files_follow_a_template_that_gains_a_writable_root_and_wait_for_one_that_loses_it(start_daemon):
    def restart_with(setting):
        daemon.config_file.write_text(config_with(ONE_AT_A_TIME + setting, ("workspace",)))
        daemon.restart(signal.SIGINT)

    daemon = start_daemon(ONE_AT_A_TIME + "writable_root = false", ("workspace",))
    sandbox = Sandbox(daemon)
    sandbox.write("file", b"kept")
    sandbox.request("POST", "/commands", {"command": "id", "user": "root"}).assert_refusal(
        400, "unsupported", "writable_root")
    restart_with("")
    sandbox.call("POST", "/resume")
    assert sandbox.output("cat file; touch new; sudo touch /new") == "kept"
    restart_with("writable_root = false")
    sandbox.request("POST", "/resume").assert_refusal(503, "start_failed", "needs one again")
    assert sandbox.call("GET")["state"] == "paused"


def test_work_folder_cannot_lead_to_the_workers_open_folders(start_daemon):
    daemon = start_daemon(ONE_AT_A_TIME + 'writable_root = true\nwork_folder = "/proc/self/fd/5"', ("workspace",),
                          ready=False)
    reply = daemon.request("POST", "/v1/sandboxes", "{}")
    assert reply.status == 503 and b"is not a folder's place in a sandbox" in reply.body


@table("setting, cause", {
    "in memory": ('writable_root = true\nstorage = "memory"', "storage"),
    "a user without one": ('user = "root"', "needs writable_root"),
    "a work folder without one": ('work_folder = "/testbed"', "unless writable_root is true"),
})
def test_config_that_cannot_hold_is_refused(workspaces, setting, cause):
    config = workspaces.config_file.read_text()
    assert cause in workspaces.reload(f"{config}\n[templates.wrong]\nextends = 'workspace'\n{setting}")
    assert workspaces.reload(config) is None
