"""Each protection, seen from inside a real sandbox. Every probe is bounded, and harmless if it gets through."""

import ast
import os
import platform
import secrets
import socket

import pytest

import host
from harness import MIB, HeldRun, need, source, table

NAMESPACES = ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")
PRELUDE = source("""
    import ctypes, errno, glob, os, resource, signal, socket, subprocess, time
    libc = ctypes.CDLL(None, use_errno=True)
    status = dict(line.rstrip('\\n').split(':\\t', 1) for line in open('/proc/self/status'))

    def attempt(function, *arguments):
        try:
            function(*arguments)
        except OSError as error:
            return errno.errorcode[error.errno]
        return 'allowed'

    def syscall(*numbers):
        failed = libc.syscall(*map(ctypes.c_long, numbers + (0,) * (7 - len(numbers)))) == -1
        return errno.errorcode[ctypes.get_errno()] if failed else 'allowed'

    def repeat(most, function):
        for count in range(most):
            if (outcome := attempt(function, count)) != 'allowed':
                break
        return count, outcome
""")


@pytest.fixture(params=["python", "python-fresh", "python-command"])
def template(request):
    return request.param


@pytest.fixture
def inside(daemon, template):
    """Evaluates an expression in a sandbox, after some optional statements."""
    def evaluate(expression, before=""):
        return ast.literal_eval(daemon.output(f"{PRELUDE}{source(before)}\nprint(repr(({expression})))", template))

    return evaluate


@table("expression, expected", {
    "runs as uid 1000 in /work": ("os.getresuid(), os.getresgid(), os.getcwd()", ((1000,) * 3, (1000,) * 3, "/work")),
    "has no capabilities": ("{int(status['Cap' + kind], 16) for kind in ('Inh', 'Prm', 'Eff', 'Bnd', 'Amb')}", {0}),
    "cannot gain privileges": ("status['NoNewPrivs']", "1"),
    "cannot become root": ("attempt(os.setuid, 0) in ('EPERM', 'EINVAL')", True),
    "is under a seccomp filter": ("status['Seccomp']", "2"),
    "has only a loopback interface": ("[name for _, name in socket.if_nameindex()]", ["lo"]),
    "has no routes": ("open('/proc/net/route').readlines()[1:]", []),
    "has a read-only root": ("{attempt(open, folder + '/probe', 'x') for folder in ('', '/usr', '/etc', '/dev')}",
                             {"EROFS"}),
    "can write to its own folders": ("{attempt(open, top + '/probe', 'x') for top in ('/work', '/tmp', '/dev/shm')}",
                                     {"allowed"}),
    "has no writable mount but those, /proc and devices": (
        "[m[1] for m in map(str.split, open('/proc/mounts')) if os.path.isdir(m[1]) and os.access(m[1], os.W_OK)"
        " and m[1] not in ('/work', '/tmp', '/dev/shm')]", []),
    "does not see the host's private files": (
        "[path for path in ('/etc/shadow', '/root/*', '/home/*/*', '/sys/class', '/dev/kmsg', '/dev/mem')"
        " if glob.glob(path)]", []),
    "sees no cgroup but its own, which it cannot change": (
        "{path for path in glob.glob('/sys/fs/cgroup/**/cgroup.procs',"
        " recursive=True) if str(os.getpid()) not in open(path).read().split() or os.access(path, os.W_OK)}", set()),
    "dumps no core": ("resource.getrlimit(resource.RLIMIT_CORE) in ((0, 0), (1, 1))", True),
    "has a hard cap on descriptors": ("resource.getrlimit(resource.RLIMIT_NOFILE)", (1024, 1024)),
    "has no terminal": ("attempt(open, '/dev/tty') != 'allowed', status['NSsid'] != '0'", (True, True)),
    "sees no process but itself": ("set(filter(str.isdigit, os.listdir('/proc'))) - {'1', str(os.getpid())}", set()),
})
def test_sandbox(inside, expression, expected):
    assert inside(expression) == expected


def test_namespaces_are_shared_with_neither_the_host_nor_a_neighbour(daemon, template, inside):
    links = f"[os.readlink('/proc/self/ns/' + name) for name in {NAMESPACES}]"
    # The neighbour stays alive, since the kernel reuses the numbers of dead namespaces.
    with HeldRun(daemon, template, f"import os; print({links})") as neighbour:
        own = set(inside(links))
        neighbours = ast.literal_eval(neighbour.release()["stdout"].splitlines()[0])
    assert own & {os.readlink(f"/proc/self/ns/{name}") for name in NAMESPACES} == set()
    assert own & set(neighbours) == set()


def test_own_loopback_works(inside):
    before = """
        server = socket.create_server(('127.0.0.1', 0))
        socket.create_connection(server.getsockname()).sendall(b'hello')
    """
    assert inside("server.accept()[0].recv(5)", before) == b"hello"


def test_listeners_on_the_host_are_unreachable(inside):
    for family, address in ((socket.AF_INET, ("127.0.0.1", 0)), (socket.AF_UNIX, "\0" + secrets.token_hex(8))):
        with socket.socket(family) as listener:
            listener.bind(address)
            listener.listen()
            outcome = inside(f"attempt(socket.socket({int(family)}).connect, {listener.getsockname()!r})")
        assert outcome == "ECONNREFUSED"


def test_data_folder_is_out_of_sight(daemon, inside):
    assert inside(f"attempt(os.stat, '{daemon.data_dir}')") == "ENOENT"


def test_neighbours_do_not_see_one_another(daemon, template, inside):
    leave = """
        import ctypes, socket
        for folder in ('/work', '/tmp', '/dev/shm'):
            open(folder + '/secret', 'w').close()
        server = socket.create_server(('127.0.0.1', 8123))
        assert ctypes.CDLL(None).shmget(0, 4096, 0o1600) >= 0
    """
    with HeldRun(daemon, template, leave) as neighbour:
        assert inside("glob.glob('/work/secret') + glob.glob('/tmp/secret') + glob.glob('/dev/shm/secret')") == []
        assert inside("attempt(socket.create_server, ('127.0.0.1', 8123))") == "allowed"
        assert inside("open('/proc/sysvipc/shm').readlines()[1:]") == []
        assert "sleep\n" not in inside("[open(path).read() for path in glob.glob('/proc/[0-9]*/comm')]")
        assert neighbour.release()["status"] == "ok"


@pytest.mark.parametrize("folder", ["/work", "/tmp", "/dev/shm"])
def test_folder_size_is_capped(daemon, template, inside, folder):
    daemon.assert_limits(template, memory_mib=256)
    before = f"file = os.open('{folder}/big', os.O_CREAT | os.O_WRONLY)"
    written_mib, outcome = inside(f"repeat(80, lambda _: os.write(file, bytes({MIB})))", before)
    assert outcome == "ENOSPC"
    assert 60 <= written_mib <= 64


def test_inodes_are_capped(daemon, template, inside):
    daemon.assert_limits(template, memory_mib=256)
    count, outcome = inside("repeat(17_000, lambda n: os.mkfifo(f\"{('/work', '/tmp', '/dev/shm')[n % 3]}/{n}\"))")
    assert outcome == "ENOSPC"
    assert 16_300 <= count <= 16_384


def test_descriptors_are_capped(inside):
    count, outcome = inside("repeat(1100, lambda _: os.dup(0))")
    assert outcome == "EMFILE"
    assert 1000 <= count < 1024


def test_crash_leaves_no_core_file(inside):
    before = "crashed = subprocess.run(['bash', '-c', 'ulimit -c unlimited; kill -SEGV $$'])"
    assert inside("crashed.returncode, os.listdir()", before) == (-11, ["main.py"])


# Numbers on x86-64 and arm64, and arguments. Unfiltered, each call would succeed or fail with EINVAL, EFAULT or EBADF.
@table("numbers, arguments", {
    "unshare of a user namespace": ((272, 97), (0x10000000,)),
    "clone into a user namespace": ((56, 220), (0x10000000 | 0x200,)),  # CLONE_FS makes it invalid.
    "clone3, whose flags a filter cannot read": ((435, 435), ()),
    "setns": ((308, 268), (-1,)),
    "mount": ((165, 40), ()),
    "move_mount": ((429, 429), (-1,)),
    "seccomp, which could make a listener": ((317, 277), (-1,)),
    "chroot": ((161, 51), ()),
    "io_uring_setup": ((425, 425), ()),
    "io_uring_enter": ((426, 426), (-1,)),
    "bpf": ((321, 280), (-1,)),
    "add_key": ((248, 217), ()),
    "request_key": ((249, 218), ()),
    "keyctl": ((250, 219), ()),
    "userfaultfd": ((323, 282), (1,)),  # UFFD_USER_MODE_ONLY needs no privilege.
    "perf_event_open": ((298, 241), ()),
})
def test_seccomp_refuses(inside, numbers, arguments):
    number = dict(zip(("x86_64", "aarch64"), numbers)).get(platform.machine())
    need(number, "x86-64 or arm64")
    assert inside(f"syscall(*{(number, *arguments)})") in ("EPERM", "ENOSYS")


def test_host_uid_is_unprivileged(daemon, template):
    with HeldRun(daemon, template) as held:
        seen = host.status(held.process.pid)
        held.release()
    if os.geteuid() == 0:
        assert (seen["Gid"], seen["Groups"]) == (["65533"] * 4, [])
    (uid,) = map(int, set(seen["Uid"]))
    assert uid >= 0x7000_0000 if os.geteuid() == 0 else uid != 0


@pytest.mark.parametrize("zygote", ["true", "false"])
def test_daemons_environment_and_descriptors_stay_outside(start_daemon, tmp_path, zygote):
    secret = "e2b_" + secrets.token_hex(20)
    with open(tmp_path / "inherited", "w") as inherited:
        daemon = start_daemon(f"[templates.python]\nzygote = {zygote}", pass_fds=[inherited.fileno()],
                              env={"SANDFLEET_API_KEY": secret, "CLOUD_TOKEN": secret})
    seen = daemon.output("import os; print(os.environ, open('/proc/self/environ').read())")
    assert "PATH" in seen and secret not in seen
    targets = daemon.output("""
        import glob, os
        print(*(os.readlink(path) for path in glob.glob('/proc/self/fd/*') if os.path.lexists(path)), sep='\\n')
    """).splitlines()
    assert 3 <= len(targets) <= 5, targets  # The standard three, and the runner's line to its supervisor.
    assert [target for target in targets if not target.startswith(("pipe:", "socket:", "/dev/null"))] == []
    sockets = daemon.output("""
        import socket
        for descriptor in range(3, 1024):
            try:
                print(socket.socket(fileno=socket.dup(descriptor)).family.name)
            except OSError:
                pass
    """)
    assert set(sockets.split()) <= {"AF_UNIX"}


def test_cgroup_has_the_templates_limits(daemon, template):
    daemon.assert_limits(template, memory_mib=256, cpu=0.5, max_processes=128)


def test_memory_is_limited(daemon, template):
    daemon.assert_limits(template, memory_mib=256)
    result = daemon.run(f"small = b'x' * {150 * MIB}; print('fits'); large = b'x' * {150 * MIB}", template)
    assert (result["status"], result["stdout"]) == ("out_of_memory", "fits\n")


def test_cpu_is_limited(inside):
    before = """
        began, used = time.monotonic(), time.process_time()
        while time.process_time() - used < 0.5:
            pass
    """
    assert inside("0.5 / (time.monotonic() - began)", before) < 0.7  # A busy machine only lowers the share.


def test_processes_are_limited(daemon, template, inside):
    daemon.assert_limits(template, max_processes=128)
    count, outcome = inside("repeat(140, lambda _: os.posix_spawn('/bin/sleep', ['sleep', '30'], {}))")
    assert outcome == "EAGAIN"
    assert 120 <= count < 128


def test_all_sandboxes_share_a_cap_that_the_daemon_is_outside(start_daemon):
    daemon = start_daemon("[host]\nmemory_mib = 1024\nmax_processes = 500")

    def limits(controller, *names):
        folders = (daemon.cgroups[controller], daemon.cgroups[controller] / "sandboxes")
        return [host.read_or_empty(folder / name).strip() for folder in folders for name in names]

    assert str(1024 * MIB) in limits("memory", "memory.max", "memory.limit_in_bytes")
    assert "500" in limits("pids", "pids.max")
    assert not host.cgroups(daemon.pid)["memory"].is_relative_to(daemon.cgroups["memory"])


# Nothing is tried on PID 1 unless it is the sandbox's own.
OWN_PID_NAMESPACE = f"assert os.readlink('/proc/self/ns/pid') != '{os.readlink('/proc/self/ns/pid')}'\n"


@table("expression", {
    "traced": "'allowed' if libc.ptrace(0x4206, 1, 0, 0) == 0 else 'refused'",  # PTRACE_SEIZE
    "read": "attempt(open, '/proc/1/mem', 'rb')",
    "relieved of its descriptors": "attempt(os.readlink, '/proc/1/fd/0')",
    "relieved of them through a pidfd": "syscall(438, libc.syscall(434, 1, 0), 0)",  # pidfd_getfd, pidfd_open
    "limited": "attempt(resource.prlimit, 1, resource.RLIMIT_NOFILE, (0, 0))",
})
def test_supervisor_cannot_be(inside, expression):
    assert inside(expression, OWN_PID_NAMESPACE) != "allowed"


def test_supervisor_survives_every_signal(inside):
    before = OWN_PID_NAMESPACE + "for number in signal.valid_signals(): attempt(os.kill, 1, number)"
    assert inside("subprocess.check_output(['echo', 'still served'])", before) == b"still served\n"


def test_noise_on_the_runners_descriptors_harms_only_that_run(daemon, template):
    code = """
        import os, time
        for descriptor in range(3, 16):
            try:
                os.write(descriptor, b'\\xff' * 4096)
            except OSError:
                pass
        time.sleep(100)
    """
    with daemon.send(code, template, timeout_s=0.5) as pending:
        assert pending.reply().status == 200
    daemon.wait_for_pool(template, busy=0, stopping=0, error=None)
    assert daemon.output("print(1)", template) == "1\n"
