"""A program inside its own limits does not pay for another's memory or CPU."""

import contextlib
import json
import textwrap
import time

import pytest

import host
from engines import IMAGE
from harness import MIB, PATIENCE_S, HeldRun, config_with, in_parallel, need, serving, table, unique_sleep, wait_for
from leases import Sandbox, as_tenant
from test_e2b import control

pytestmark = pytest.mark.xdist_group("admission")

# Long-lived sandboxes may have 768 MiB together. Two fit by their whole limits.
SMALL_HOST = """
    [host]
    memory_mib = 1024
    usd_per_hour = 3600
    [queue]
    max_wait_s = {max_wait_s}
    [templates.workspace]
    memory_mib = 256
    storage = "memory"
    warm_min = 0
    warm_max = 1
    [templates.python]
    warm_min = 1
    warm_max = 2
"""
TAKE_200_MIB = "held = bytearray(b'x') * (200 * 2**20)"
WRITE_200_MIB = "head -c 200M /dev/zero > file"


def small_config(max_wait_s):
    return textwrap.dedent(SMALL_HOST.format(max_wait_s=max_wait_s))


@pytest.fixture(scope="module")
def shared_small_host(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("small"), config_with(small_config(60), ("python", "workspace"))) as daemon:
        tree = daemon.cgroups["memory"]
        assert min(map(host.cgroup_memory_limit, (tree, tree / "sandboxes"))) == 1024 * MIB
        yield daemon


@pytest.fixture
def small_host(shared_small_host):
    yield shared_small_host
    shared_small_host.assert_healthy()
    for left in shared_small_host.get("/v1/sandboxes")["sandboxes"]:
        shared_small_host.request("DELETE", f"/v1/sandboxes/{left['id']}")


def test_runs_within_their_limits_wait_for_memory_and_are_not_killed(small_host):
    code = f"{TAKE_200_MIB}\nimport time; time.sleep(0.7)"
    results = in_parallel(lambda _: small_host.run(code), range(8), 8)
    assert [result["status"] for result in results] == ["ok"] * 8
    # The price is still that of half the limit, on a host that costs a dollar a second.
    assert results[0]["cost_usd"] == pytest.approx(results[0]["run_ms"] / 1000 / 8, rel=0.01)


def test_workspaces_whose_limits_exceed_the_host_all_work_at_once(small_host):
    sandboxes = [Sandbox(small_host) for _ in range(8)]
    for sandbox in sandboxes:
        sandbox.start("while :; do echo >> ticks; sleep 0.05; done")
    for sandbox in sandboxes:
        before = int(sandbox.output("touch ticks; wc -l < ticks"))
        wait_for(lambda: len(sandbox.read("ticks")) > before + 1, "its command in the background to go on")
    assert small_host.output("print(1)") == "1\n"


def test_calls_that_need_their_whole_limits_take_turns(small_host):
    sandboxes = [Sandbox(small_host) for _ in range(6)]
    command = f"python3 -c \"{TAKE_200_MIB}; import time; time.sleep(0.5)\""
    assert in_parallel(lambda sandbox: sandbox.run(command)["status"], sandboxes, 6) == ["ok"] * 6


@table("write", {
    "in small writes": WRITE_200_MIB,
    "in one write, which a freeze does not stop": "python3 -c \"open('file', 'wb').write(bytes(200 * 2**20))\"",
})
def test_growth_in_the_background_waits_and_kills_no_context(small_host, write):
    victim = Sandbox(as_tenant(small_host, "victim"))
    assert victim.value(f"{TAKE_200_MIB}\nlen(held)") == str(200 * MIB)
    grower = as_tenant(small_host, "grower")
    markers = {Sandbox(grower): unique_sleep() for _ in range(5)}
    gates = {sandbox: unique_sleep() for sandbox in markers}
    commands = {
        sandbox: sandbox.start(f"sleep {gates[sandbox]}; {write} && sleep {markers[sandbox]}", timeout_s=30)
        for sandbox in markers}
    for process in [wait_for(lambda: small_host.find_sleep(gate), "the command") for gate in gates.values()]:
        process.send(9)

    def find_grown():
        return [sandbox for sandbox, marker in markers.items() if small_host.find_sleep(marker)]

    wait_for(lambda: all(small_host.find_sleep(marker) or sandbox.call("GET")["waits_for_memory"]
                         for sandbox, marker in markers.items()), "each to have its memory or to wait for it")
    assert small_host.output(f"{TAKE_200_MIB}\nprint(1)") == "1\n"
    assert victim.output("head -c 30M /dev/zero > file; wc -c < file; rm file") == f"{30 * MIB}\n"
    assert len(find_grown()) <= 2
    # Each that ends makes room for one more, and none has lost its command meanwhile.
    while markers:
        grown = wait_for(find_grown, "the next to have its memory")[0]
        # A sandbox can be stalled at the very end of its write, and a call to it would then wait for the others.
        assert grown.call("GET")["waits_for_memory"] or grown.call("GET", commands[grown])["status"] == "running"
        grown.call("DELETE")
        del markers[grown]
    assert victim.value("len(held)") == str(200 * MIB)


def test_growth_in_the_background_leaves_room_for_another_tenants_call(small_host):
    victim = Sandbox(as_tenant(small_host, "victim"))
    hoarder = as_tenant(small_host, "hoarder")
    sandboxes = [Sandbox(hoarder) for _ in range(5)]
    gate = unique_sleep()
    for index, sandbox in enumerate(sandboxes):
        sandbox.start(f"sleep {gate}{index}; {WRITE_200_MIB}; sleep 600")
    for index in range(5):
        wait_for(lambda: small_host.find_sleep(f"{gate}{index}"), "the command").send(9)
    wait_for(lambda: sum(each.call("GET")["waits_for_memory"] for each in sandboxes) >= 3, "the share to be full")
    time.sleep(1.5)  # The hoarder gets all that it will once its first sandbox has been steady for a second.
    assert victim.value(f"{TAKE_200_MIB}\nlen(held)") == str(200 * MIB)


def assert_growth_waits_for_room(daemon):
    """On a host of 256 MiB, with a limit of 128 for a workspace."""
    holder, grower = Sandbox(daemon), Sandbox(daemon)
    gate = grower.start("exec sleep 600")
    command = grower.start(f"tail --pid={gate.split('/')[-1]} -s 0.05 -f /dev/null; "
                           "for n in $(seq 100); do head -c 1M /dev/zero >> file; sleep 0.02; done; wc -c < file")
    assert holder.run("head -c 100M /dev/zero > file")["status"] == "ok"
    grower.call("POST", f"{gate}/signal", {"signal": "SIGKILL"})
    wait_for(lambda: grower.call("GET")["waits_for_memory"], "the sandbox to be frozen", 3 * PATIENCE_S)
    assert holder.call("GET", "/files/stat", path="file")["size"] == 100 * MIB
    holder.call("DELETE")
    assert grower.call("GET", f"{command}/output")["stdout"] == f"{100 * MIB}\n"
    assert not grower.call("GET")["waits_for_memory"]


TINY_HOST = ("[host]\nmemory_mib = 256\n[queue]\nmax_wait_s = 120\n"
             "[templates.workspace]\nmemory_mib = 128\nstorage = 'memory'\n")


def test_sandbox_that_grows_without_room_is_frozen_until_there_is(start_daemon):
    assert_growth_waits_for_room(start_daemon(TINY_HOST + "warm_min = 0\nwarm_max = 0", ("workspace",)))


def test_cell_that_is_abandoned_while_its_sandbox_is_frozen_keeps_its_context(start_daemon):
    daemon = start_daemon(TINY_HOST + "warm_min = 0\nwarm_max = 0", ("workspace",))
    holder, grower = Sandbox(daemon), Sandbox(daemon)
    gate = unique_sleep()
    grower.cell("kept = 1")
    code = f"import os\nos.system('sleep {gate}; head -c 100M /dev/zero > file; sleep 600')"
    with grower.stream("/contexts/python/execute", {"code": code}):
        waiting = wait_for(lambda: daemon.find_sleep(gate), "the cell")
        holder.output("head -c 100M /dev/zero > file")
        waiting.send(9)
        wait_for(lambda: grower.call("GET")["waits_for_memory"], "the sandbox to be frozen")
    time.sleep(6.5)  # Longer than a cell may ignore interrupts.
    holder.call("DELETE")
    assert grower.value("kept") == "1"


@pytest.mark.xdist_group("docker")
def test_container_that_grows_without_room_is_frozen_until_there_is(engine, start_daemon):
    config = f'backends = ["docker"]\nimage.docker = "{IMAGE}"\nwarm_min = 0\n[backends.docker]\nhost = "{engine}"'
    assert_growth_waits_for_room(start_daemon(TINY_HOST + config, ("workspace",)))


def test_one_tenants_files_shut_out_neither_runs_nor_another_tenant(start_daemon):
    daemon = start_daemon(small_config(3), ("python", "workspace"))
    other = Sandbox(as_tenant(daemon, "other"))
    hoarder = as_tenant(daemon, "hoarder")
    empty, filled = [Sandbox(hoarder) for _ in range(5)], []
    while (reply := empty[0].request("POST", "/commands", {"command": WRITE_200_MIB})).status == 200:
        assert reply.json()["status"] == "ok"
        filled.append(empty.pop(0))
    reply.assert_refusal(429, "queue_timeout", "no room", "did not start")
    assert empty[0].request("GET", "/files", path="file").status == 404
    token = control(hoarder, "GET", f"/sandboxes/{empty[0].id}").result()["envdAccessToken"]
    routing = {"E2b-Sandbox-Id": empty[0].id, "E2b-Sandbox-Port": "49999", "X-Access-Token": token}
    assert daemon.request("POST", "/execute", json.dumps({"code": "1"}), routing).status == 429

    assert daemon.output(f"{TAKE_200_MIB}\nprint(1)") == "1\n"
    assert other.output("head -c 100M /dev/zero > file; wc -c < file; rm file") == f"{100 * MIB}\n"
    for sandbox in filled:
        sandbox.call("DELETE", "/files", path="file")
    assert empty[0].run(WRITE_200_MIB)["status"] == "ok"


def test_run_that_cannot_fit_beside_workspaces_holds_up_no_other(start_daemon):
    config = small_config(60) + '[templates.large]\nextends = "python"\nmemory_mib = 900\nwarm_min = 0'
    daemon = start_daemon(config, ("python", "workspace"))
    sandbox = Sandbox(daemon)
    assert sandbox.run(WRITE_200_MIB)["status"] == "ok"
    with daemon.send("print(2)", "large") as large:
        daemon.wait_for_queue(1)
        assert daemon.output("print(1)") == "1\n"
        assert daemon.get("/v1/pools")["queued"] == 1
        sandbox.call("DELETE")
        assert large.reply().result()["stdout"] == "2\n"


def test_workspace_as_large_as_the_host_can_use_it_and_leaves_it_to_runs_between_calls(start_daemon):
    daemon = start_daemon("[host]\nmemory_mib = 256\n[templates.workspace]\nmemory_mib = 256\nwarm_min = 0",
                          ("workspace", "shell"))
    sandbox = Sandbox(daemon)
    assert sandbox.run(f"python3 -c \"{TAKE_200_MIB}\"")["status"] == "ok"
    assert daemon.output("echo 1", "shell") == "1\n"
    assert sandbox.run("python3 -c \"bytearray(b'x') * 2**29\"")["status"] == "out_of_memory"


def test_stated_overcommit_admits_by_a_part_of_the_limit(start_daemon):
    daemon = start_daemon("[host]\nmemory_mib = 700\novercommit = 2")
    with contextlib.ExitStack() as held:
        for _ in range(5):
            held.enter_context(HeldRun(daemon))
        assert daemon.pool()["busy"] == 5


def test_tcp_buffers_stay_within_a_sandboxs_memory(daemon):
    if (daemon.cgroups["memory"] / "memory.max").exists():
        pytest.skip("cgroup v2 counts them as any other memory")
    queued = daemon.output("""
        import contextlib, socket
        server = socket.create_server(('127.0.0.1', 0), backlog=128)
        total, connections = 0, []
        for _ in range(120):
            connections += [sender := socket.create_connection(server.getsockname()), server.accept()[0]]
            sender.setblocking(False)
            with contextlib.suppress(BlockingIOError):
                while total < 300 * 2**20:
                    total += sender.send(bytes(2**16))
        print(total)
    """)
    assert MIB < int(queued) < 128 * MIB


def test_host_has_processes_for_all_the_sandboxes_that_its_memory_admits(start_daemon):
    need(int(host.read_or_empty("/proc/sys/kernel/pid_max")) >= 32768, "a pid_max of 32768")
    daemon = start_daemon("[host]\nmemory_mib = 18432", ("shell",))
    shell_runs, workspaces = 18432 // 128, 26
    most = int(host.read_or_empty(daemon.cgroups["pids"] / "sandboxes" / "pids.max"))
    assert most >= shell_runs * 128 + workspaces * 256


BURN = "import time\nwhile time.process_time() < {seconds}: pass"


@pytest.fixture(scope="module")
def one_core(tmp_path_factory):
    """A daemon and its sandboxes on one core. It is as overloaded as a host of two with twice the runs."""
    config = config_with("[host]\nmemory_mib = 16384\n[queue]\nmax_wait_s = 300")
    with serving(tmp_path_factory.mktemp("core"), config, through=["taskset", "-c", str(host.some_core())]) as daemon:
        yield daemon


def test_runs_that_need_more_cpu_than_there_is_wait_and_do_not_time_out(one_core):
    results = in_parallel(lambda _: one_core.run(BURN.format(seconds=0.2), timeout_s=4), range(30), 30)
    assert [result["status"] for result in results] == ["ok"] * 30
    assert max(result["wait_ms"] for result in results) > 2000


def test_time_spent_waiting_for_a_core_is_not_the_programs(one_core):
    markers = [unique_sleep() for _ in range(24)]
    with contextlib.ExitStack() as stack:
        # Runs that sleep are all admitted. When they wake, they need 4.8 s of the core.
        runs = [stack.enter_context(one_core.send(
            f"import subprocess\nsubprocess.run(['sleep', '{marker}'])\n{BURN.format(seconds=0.2)}", timeout_s=30))
            for marker in markers]
        sleeps = [wait_for(lambda: one_core.find_sleep(marker), "all to run at once") for marker in markers]
        sandbox = Sandbox(one_core, template="python")
        sandbox.cell("import time")
        for process in sleeps:
            process.send(9)
        cell = sandbox.cell("began = time.process_time()\nwhile time.process_time() < began + 0.2: pass", timeout_s=2.5)
        assert cell["status"] == "ok"
        assert [run.reply().result()["status"] for run in runs] == ["ok"] * 24
    assert sandbox.cell("while True: pass", timeout_s=0.2)["status"] == "timeout"


def test_tenant_that_keeps_the_cores_busy_holds_back_only_itself(one_core):
    hog = as_tenant(one_core, "hog")
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(hog.send("while True: pass"))
        wait_for(lambda: one_core.pool()["busy"] >= 6 and one_core.get("/v1/pools")["queued"] >= 6, "a queue")
        assert as_tenant(one_core, "other").output("print(1)") == "1\n"
        assert one_core.get("/v1/pools")["queued"] >= 6


def test_runs_that_wait_for_a_core_do_not_keep_other_pools_empty(start_daemon):
    config = "[host]\nmemory_mib = 6144\n[queue]\nmax_wait_s = 300\n[templates.shell]\nwarm_min = 2\nwarm_max = 2"
    daemon = start_daemon(config, ("python", "shell"), through=["taskset", "-c", str(host.some_core())])
    hog = as_tenant(daemon, "hog")
    with contextlib.ExitStack() as stack:
        for _ in range(40):  # Their limits add up to more than the host's memory.
            stack.enter_context(hog.send("while True: pass"))
        wait_for(lambda: daemon.get("/v1/pools")["queued"] >= 25, "a queue")
        for _ in range(3):
            assert daemon.output("echo 1", "shell") == "1\n"
        daemon.wait_for_pool("shell", ready=2)
        assert daemon.get("/v1/pools")["queued"] >= 25
