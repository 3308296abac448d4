"""Processes go along with a snapshot, a fork or a pause, through a real CRIU."""

import signal
import time

import pytest

import host
from harness import MIB, PendingRun, config_with, serving, source, table, unique_sleep, wait_for, with_criu
from leases import Sandbox
from servers import web_server

pytestmark = pytest.mark.xdist_group("checkpoints")

NO_POOL = "[templates.workspace]\nwarm_min = 0\nwarm_max = 0\n"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    env = with_criu()
    folder, mounted = tmp_path_factory.mktemp("checkpoints"), tmp_path_factory.mktemp("mounted")
    mounted.chmod(0o777)
    with web_server(folder) as allowed, web_server(folder) as other:
        allowed.replies["/"] = other.replies["/"] = (200, b"served")
        config = f"""
            [templates.connected]
            extends = "workspace"
            network = ["localhost:{allowed.port}"]
            mounts."/mnt/shared" = {{source = "{mounted}", writable = true}}
            warm_min = 0
            [templates.fresh]
            extends = "workspace"
            zygote = false
            warm_min = 0
            [templates.small]
            extends = "workspace"
            memory_mib = 128
            warm_min = 0
        """
        with serving(folder, config_with(config, ("workspace",)), env=env) as daemon:
            daemon.allowed, daemon.other, daemon.mounted = allowed, other, mounted
            yield daemon


@pytest.fixture
def fleet(shared):
    yield shared
    shared.assert_healthy()
    for left in shared.get("/v1/sandboxes")["sandboxes"]:
        shared.request("DELETE", f"/v1/sandboxes/{left['id']}")


def fork_of(sandbox):
    return sandbox.fork(memory=True)[0]


def paused_and_resumed(sandbox):
    assert sandbox.call("POST", "/pause")["checkpointed"], sandbox.daemon.log()
    assert not sandbox.call("POST", "/resume")["checkpointed"]
    return sandbox


def rolled_back(sandbox):
    sandbox.roll_back(sandbox.snapshot(), memory=True)
    return sandbox


def through_every_way(sandbox):
    """Each step saves processes that the one before has restored."""
    return fork_of(rolled_back(paused_and_resumed(fork_of(sandbox))))


@table("template", {"from a zygote": "workspace", "started afresh": "fresh"})
def test_contexts_keep_their_state(fleet, template):
    sandbox = Sandbox(fleet, template=template)
    added = sandbox.call("POST", "/contexts", {"language": "python"})["id"]
    for context, code in {"python": "x = 1", added: "x = 2", "javascript": "let x = 3", "bash": "x=4"}.items():
        assert sandbox.cell(code, context)["status"] == "ok"
    last = through_every_way(sandbox)
    assert [last.value("x", context) for context in ("python", added, "javascript")] == ["1", "2", "3"]
    assert last.cell("echo $x", "bash")["stdout"] == "4\n"
    last.cell("x = 5")
    assert sandbox.value("x") == "1"


def test_forks_are_reseeded_and_a_rollback_to_its_own_snapshot_is_not(fleet):
    sandbox = Sandbox(fleet)
    sandbox.cell("import random, ssl, numpy.random; random.seed(1); numpy.random.seed(1); ssl.RAND_bytes(1)")
    sandbox.cell("const {randomBytes, randomInt, randomUUID, randomFillSync, webcrypto} = require('crypto');"
                 "Math.random(); randomUUID(); randomInt(9); "
                 "await require('util').promisify(randomBytes)(8)", "javascript")
    sandbox.cell("RANDOM=1", "bash")
    in_python = ("random.random()", "numpy.random.random()", "ssl.RAND_bytes(8)")
    in_node = ("Math.random()", "randomBytes(8)", "randomInt(2 ** 40)", "randomUUID()", "webcrypto.randomUUID()",
               "randomFillSync(new Uint32Array(3), 1, 1)", "webcrypto.getRandomValues(new Uint8Array(8))",
               "await require('util').promisify(randomBytes)(8)",
               "require('crypto').createECDH('prime256v1').generateKeys()",
               "(await require('util').promisify(require('crypto').generateKey)('aes', {length: 128})).export()")

    def draws(each):
        return [*map(each.value, in_python), *(each.value(code, "javascript") for code in in_node),
                each.cell("echo $RANDOM $RANDOM $RANDOM", "bash")["stdout"]]

    snapshot = sandbox.snapshot()
    forks = sandbox.fork(2)
    family = [sandbox, *forks, *forks[0].fork(2), Sandbox(fleet, snapshot=snapshot)]
    drawn = [draws(each) for each in family]
    assert [len(set(column)) for column in zip(*drawn)] == [len(family)] * len(drawn[0]), drawn
    sandbox.roll_back(snapshot)
    assert draws(sandbox)[:2] == drawn[0][:2]
    for fork in forks:
        fork.roll_back(snapshot)
    assert not any(one == other for one, other in zip(*map(draws, forks)))


def test_forks_from_before_the_first_cell_draw_their_own_numbers(fleet):
    sandbox = Sandbox(fleet)
    assert len({each.value("import random; random.random()") for each in (*sandbox.fork(2), sandbox)}) == 3


def test_deletion_during_a_snapshot_does_not_fail_criu(fleet):
    for delay_s in (0.005, 0.01, 0.015, 0.02, 0.03):
        sandbox = Sandbox(fleet)
        sandbox.cell("x = 1")
        with PendingRun(fleet, {}, path=sandbox.path + "/snapshots") as pending:
            time.sleep(delay_s)
            sandbox.call("DELETE")
            assert b"CRIU failed" not in pending.reply().body


def test_files_in_memory_are_restored_and_count_towards_the_size(fleet):
    sandbox = Sandbox(fleet, template="small")
    sandbox.output("head -c 60M /dev/zero > /dev/shm/file")
    fork = fork_of(sandbox)
    assert fork.output("wc -c < /dev/shm/file") == f"{60 * MIB}\n"
    starting, ready, *_ = fleet.query("SELECT usd_per_second FROM intervals WHERE sandbox_id = "
                                      "(SELECT max(sandbox_id) FROM intervals WHERE tenant NOT NULL) ORDER BY sequence")
    assert starting["usd_per_second"] > 0.8 * ready["usd_per_second"], "room was made for the files before the restore"


def test_commands_terminals_and_a_running_cell_go_on(fleet):
    sandbox = Sandbox(fleet)
    command = sandbox.start("echo early; cat", keep_stdin_open=True)
    terminal = sandbox.start("read line; stty size; echo got $line", terminal={"columns": 100, "rows": 30})
    code = "import os, time\nopen('begun', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)\nended = True"
    with sandbox.stream("/contexts/python/execute", {"code": code}) as cell:
        wait_for(lambda: sandbox.output("ls") == "begun\n", "the cell")
        fork = fork_of(paused_and_resumed(sandbox))
        for each, word in ((sandbox, "parent"), (fork, "fork")):
            each.call("POST", command + "/input", {"data": word, "close": True})
            each.call("POST", terminal + "/input", {"data": word + "\r"})
            assert each.call("GET", command + "/output")["stdout"] == f"early\n{word}"
            assert each.call("GET", terminal + "/output")["stdout"] == f"{word}\r\n30 100\r\ngot {word}\r\n"
            each.output("touch go")
            assert each.value("ended") == "True"
        assert cell.collect()["status"] == "ok"


def test_restored_command_keeps_what_is_left_of_its_time_limit(fleet):
    sandbox = Sandbox(fleet)
    command = sandbox.start("sleep 100", timeout_s=4)
    snapshot = sandbox.snapshot()
    assert sandbox.call("GET", command + "/output")["status"] == "timeout"
    copy = Sandbox(fleet, snapshot=snapshot)
    assert copy.call("GET", command)["status"] == "running"
    assert copy.call("GET", command + "/output")["status"] == "timeout"


@table("setup, check", {
    "a listener and a connection": (
        "server = socket.create_server(('127.0.0.1', 80)); near = socket.create_connection(('127.0.0.1', 80));"
        "far = server.accept()[0]; near.send(b'queued')",
        "far.recv(9) == b'queued' and far.send(b'x') and near.recv(1) and socket.create_connection(('localhost', 80))"),
    "a socket with a path": (
        "server = socket.socket(socket.AF_UNIX); server.bind('/tmp/socket'); server.listen()",
        "socket.socket(socket.AF_UNIX).connect('/tmp/socket') is None"),
    "an open file, locked": (
        "file = open('file', 'wb', 0); file.write(b'one'); fcntl.flock(file, fcntl.LOCK_EX)",
        "file.write(b'two') and open('file').read() == 'onetwo' and os.system('flock -n file true') != 0"),
    "a deleted file": (
        "file = tempfile.NamedTemporaryFile(buffering=0); file.write(b'kept'); os.remove(file.name)",
        "os.pread(file.fileno(), 9, 0) == b'kept'"),
    "a file with no name": (
        "file = tempfile.TemporaryFile(buffering=0); file.write(b'kept')", "os.pread(file.fileno(), 9, 0) == b'kept'"),
    "a mapped file and SQLite": (
        "database = sqlite3.connect('db', isolation_level=None)\n"
        "database.executescript('PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 7')",
        "database.execute('INSERT INTO t VALUES (8)') and "
        "sqlite3.connect('db').execute('SELECT count(*) FROM t').fetchone() == (2,)"),
    "threads and worker processes": (
        "pool = multiprocessing.Pool(2); open('/dev/shm/file', 'w').write('kept')",
        "pool.map(abs, [-1, -2]) == [1, 2] and open('/dev/shm/file').read() == 'kept'"),
    "a watch on a folder": (
        "libc = ctypes.CDLL(None); os.mkdir('watched')\n"
        "watch = libc.inotify_init(); libc.inotify_add_watch(watch, b'watched', 0x100)",
        "os.mkdir('watched/new') or b'new' in os.read(watch, 99)"),
    "a process of root": (
        "child = subprocess.Popen(['sudo', 'sh', '-c', 'echo; read x; id -u'], stdin=-1, stdout=-1)\n"
        "child.stdout.readline()",
        "child.communicate(b'\\n')[0] == b'0\\n'"),
    "the monotonic clock": ("before = time.monotonic()", "0 < time.monotonic() - before < 60"),
})
def test_restored_process_has(fleet, setup, check):
    sandbox = Sandbox(fleet)
    imports = "import ctypes, fcntl, multiprocessing, os, socket, sqlite3, subprocess, tempfile, time\n"
    assert (done := sandbox.cell(imports + setup))["status"] == "ok", done
    assert through_every_way(sandbox).value(f"bool({check})") == "True"


CONFINEMENT = source(r"""
    import ctypes, os, resource, socket, subprocess
    def confinement():
        libc = ctypes.CDLL(None, use_errno=True)
        status = dict(line.split(":\t") for line in open("/proc/self/status").read().splitlines() if ":\t" in line)
        root = subprocess.run("sudo sh -c 'grep ^Cap /proc/self/status; cat /proc/1/environ; mount -t tmpfs x /mnt;"
                              "touch /sandfleet/x /sys/x; cat /sys/fs/cgroup/*/*limit_in_bytes /sys/fs/cgroup/*.max'",
                              shell=True, capture_output=True)
        mounts = sorted((words[4], words[5]) for words in map(str.split, open("/proc/self/mountinfo")))
        return ([status[name] for name in ("Uid", "Gid", "CapPrm", "CapBnd", "Seccomp")],
                [(libc.syscall(number, 0x10000000, 0, 0), ctypes.get_errno()) for number in FORBIDDEN],
                root.stderr, root.stdout.splitlines()[:5], mounts, os.cpu_count(), len(os.sched_getaffinity(0)),
                socket.if_nameindex(), socket.gethostname(), resource.getrlimit(resource.RLIMIT_NOFILE),
                open("/proc/self/oom_score_adj").read(), open("/proc/meminfo").readline(), sorted(os.listdir("/dev")))
    FORBIDDEN = {"x86_64": (272, 321, 425), "aarch64": (97, 280, 425)}[os.uname().machine]  # unshare, bpf, io_uring
""")


def test_restored_sandbox_is_confined_as_its_parent_is(fleet):
    sandbox = Sandbox(fleet)
    sandbox.cell(CONFINEMENT)
    before = sandbox.cell("print(*confinement(), sep='\\n')")["stdout"]
    assert "(-1, " in before and "Permission denied" in before
    last = through_every_way(sandbox)
    assert last.cell("print(*confinement(), sep='\\n')")["stdout"] == before
    marker = unique_sleep()
    last.start(f"sleep {marker}")
    limits = host.cgroup_limits(wait_for(lambda: fleet.find_sleep(marker), "the sleep").pid)
    assert (limits["max_processes"], limits["cpu"]) == (256, 1) and 1024 <= limits["memory_mib"] < 1200


def test_root_cannot_enter_the_supervisor_during_a_snapshot(fleet):
    sandbox = Sandbox(fleet)
    sandbox.write("try.py", b"import os\nprint(flush=True)\nwhile not os.path.exists('stop'):\n"
                            b" try: open('/proc/1/mem', 'rb'); exit('entered')\n except OSError: pass")
    command = sandbox.start("python3 try.py", user="root")
    for _ in range(4):
        fork = fork_of(sandbox)
    for each in (sandbox, fork):
        each.output("touch stop")
        assert each.call("GET", command + "/output")["status"] == "ok"
        assert each.run("cat /proc/1/environ", user="root")["status"] == "error"


def test_restored_sandbox_has_its_network_and_mounts(fleet):
    sandbox = Sandbox(fleet, template="connected")
    sandbox.cell("file = open('/mnt/shared/file', 'ab', 0)")
    fetch = "python3 -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read())' "
    last = through_every_way(sandbox)
    for prefix in ("", "no_proxy='*' "):
        assert last.output(prefix + fetch + f"http://localhost:{fleet.allowed.port}") == "b'served'\n"
        assert last.run(prefix + fetch + f"http://localhost:{fleet.other.port}")["status"] == "error"
    last.cell("file.write(b'written')")
    assert (fleet.mounted / "file").read_text() == "written" and not fleet.other.seen


def test_open_connection_outlives_a_pause_and_is_reset_in_a_fork(fleet):
    sandbox = Sandbox(fleet, template="connected")
    sandbox.cell(f"import http.client; link = http.client.HTTPConnection('localhost', {fleet.allowed.port})")
    sandbox.cell("link.connect()")
    fetch = "link.request('GET', '/') or link.getresponse().read()"
    assert "Connection" in fork_of(sandbox).cell(fetch)["error"]["name"]
    assert paused_and_resumed(sandbox).value(fetch) == "b'served'"


def test_memory_limit_holds_after_a_restore_and_a_full_sandbox_can_be_forked(fleet):
    sandbox = Sandbox(fleet, template="small")
    assert sandbox.value("len(held := b'x' * (100 << 20))") == str(100 * MIB)
    fork = fork_of(sandbox)
    assert fork.value("held.count(b'x')") == str(100 * MIB)
    assert fork.cell("more = b'x' * (100 << 20)")["status"] == "out_of_memory"


def test_processes_that_cannot_be_saved_run_on(fleet):
    sandbox = Sandbox(fleet)
    sandbox.cell("import ctypes; x = 1; ctypes.CDLL(None).prctl(38, 1, 0, 0, 0)")  # no_new_privs
    taken = sandbox.call("POST", "/snapshots")
    assert not taken["memory"] and "no_new_privs" in taken["why_no_memory"]
    sandbox.request("POST", "/fork", {"memory": True}).assert_refusal(400, "unsupported", "no_new_privs")
    assert not sandbox.call("POST", "/pause")["checkpointed"]
    sandbox.call("POST", "/resume")
    assert sandbox.value("x") == "1"


def test_criu_that_does_not_work_is_found_out(start_daemon):
    daemon = start_daemon(NO_POOL, ("workspace",), env=with_criu() | {"SANDFLEET_CRIU": "/bin/false"})
    sandbox = Sandbox(daemon)
    sandbox.cell("x = 1")
    assert "/bin/false does not work" in sandbox.call("POST", "/snapshots")["why_no_memory"]
    assert sandbox.value("x") == "1"


@table("how", {"restart": signal.SIGTERM, "crash of the daemon": signal.SIGKILL, "stop": signal.SIGINT, "reboot": None})
def test_pause_frees_all_memory_and_processes_outlive(start_daemon, how):
    daemon = start_daemon(NO_POOL, ("workspace",), env=with_criu())
    sandbox = Sandbox(daemon)
    sandbox.cell("import os; held = os.urandom(50 << 20); digest = hash(held[::999])")
    command = sandbox.start("cat", keep_stdin_open=True)
    snapshot = sandbox.snapshot()
    (cgroup,) = daemon.sandboxes()
    assert sandbox.call("POST", "/pause")["checkpointed"]
    assert not daemon.sandboxes() and host.cgroup_memory(daemon.cgroups["memory"] / "sandboxes" / cgroup) < 4 * MIB
    cost_usd = sandbox.call("GET")["cost_usd"]
    time.sleep(0.1)
    assert sandbox.call("GET")["cost_usd"] == cost_usd

    if how is None:
        daemon.kill_with_worker()
        daemon.start_again()
    else:
        daemon.restart(how)
    assert sandbox.call("GET").items() >= {"state": "paused", "checkpointed": True, "processes_lost_at": None}.items()
    fork = fork_of(sandbox)
    assert sandbox.call("POST", "/resume")["processes_lost_at"] is None
    for each in (sandbox, fork, Sandbox(daemon, snapshot=snapshot)):
        assert each.value("hash(held[::999]) == digest") == "True"
        each.call("POST", command + "/input", {"data": "alive", "close": True})
        assert each.call("GET", command + "/output")["stdout"] == "alive"
    daemon.restart()
    assert sandbox.value("len(held) >> 20") == fork.value("len(held) >> 20") == "50"


def test_files_are_kept_when_processes_cannot_be_restored(start_daemon):
    daemon = start_daemon(NO_POOL, ("workspace",), env=with_criu())
    sandbox = Sandbox(daemon)
    sandbox.cell("open('file', 'w').write('kept')")
    snapshot = sandbox.snapshot()
    sandbox.call("POST", "/pause")
    daemon.env["SANDFLEET_CRIU"] = "/bin/false"
    daemon.restart(signal.SIGINT)
    assert sandbox.call("POST", "/resume")["processes_lost_at"] is not None
    copy = Sandbox(daemon, snapshot=snapshot)
    assert not copy.made["memory"] and "CRIU failed" in copy.made["why_no_memory"]
    assert copy.read("file") == sandbox.read("file") == b"kept"
    sandbox.request("POST", "/rollback", {"snapshot": snapshot, "memory": True}).assert_refusal(
        400, "unsupported", "CRIU")


def test_snapshot_after_a_pause_without_memory_has_no_earlier_processes(fleet):
    sandbox = Sandbox(fleet)
    sandbox.cell("kept = 1")
    assert sandbox.call("POST", "/pause")["checkpointed"]
    sandbox.call("POST", "/pause", {"memory": False})
    sandbox.request("POST", "/fork", {"memory": True}).assert_refusal(400, "unsupported", "lost its processes")
    (fork,) = sandbox.fork()
    assert fork.cell("kept")["error"]["name"] == "NameError"
