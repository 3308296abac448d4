"""Programs see their sandbox's memory and CPUs, and not the host's."""

import os

from harness import config_with, need, need_program, need_root, serving, source, table, wait_for
from leases import Sandbox
from test_identity import as_nobody, delegated, public, worker_log  # noqa: F401

HEAP = """class Heap {
    public static void main(String[] arguments) {
        System.out.println((Runtime.getRuntime().maxMemory() >> 20) + " " + Runtime.getRuntime().availableProcessors());
    }
}"""


@table("template", {"zygote": "python", "fresh": "python-fresh", "command": "python-command"})
def test_run_sees_its_templates_size(daemon, template):
    assert daemon.output("""
        import glob, os, subprocess
        limit, *_ = glob.glob("/sys/fs/cgroup/memory.max") + glob.glob("/sys/fs/cgroup/memory/memory.limit_in_bytes")
        print(os.cpu_count(), len(os.sched_getaffinity(0)), subprocess.getoutput("env -i nproc"),
              int(open("/proc/meminfo").read().split()[1]) >> 10, int(open(limit).read()) >> 20)
    """, template).split() == ["1", "1", "1", "256", "256"]


def test_node_run_sees_its_templates_size(daemon):
    code = "const os = require('os'); console.log(os.cpus().length, os.availableParallelism(), os.totalmem() >> 20)"
    assert daemon.output(code, "javascript") == "1 1 256\n"


def test_tools_and_node_see_a_shell_runs_size(daemon):
    code = "grep -c ^processor /proc/cpuinfo; node -p 'os.cpus().length + \" \" + (os.totalmem() >> 20)'"
    assert daemon.output(code, "shell") == "1\n1 128\n"


def test_workspace_has_a_topology_devices_and_some_memory_in_use(sandbox):
    assert sandbox.output("lsblk && cat /sys/class/net/*/mtu") == "65536\n"
    assert sandbox.output("lscpu --parse=cpu,core,socket | grep -v '#'") == "0,0,0\n"
    assert 0 < int(sandbox.output("awk '/^MemFree/ { print $2 }' /proc/meminfo")) < 2 ** 20


def test_tools_and_node_see_a_workspaces_size(sandbox):
    need_program("free")
    assert sandbox.output("free -m | awk '/^Mem:/ { print $2 }'; nproc; getconf _NPROCESSORS_ONLN") == "1024\n1\n1\n"
    sandbox.write("size.js", source("""
        const os = require("os");
        console.log(os.cpus().length, os.totalmem() >> 20, require("v8").getHeapStatistics().heap_size_limit < 2 ** 30);
    """).encode())
    assert sandbox.output("node size.js") == "1 1024 true\n"


def test_cells_commands_and_root_are_pinned_to_a_workspaces_cpus(sandbox):
    assert sandbox.value("import os; len(os.sched_getaffinity(0))") == "1"
    assert sandbox.value("require('os').availableParallelism()", "javascript") == "1"
    assert sandbox.output("env -i nproc") == sandbox.output("env -i nproc", user="root") == "1\n"


def check_busy_sandboxes_are_moved_apart(daemon):
    """Each sandbox pins itself to the same CPU, as the supervisors could have done by chance."""
    need(len(cpus := os.sched_getaffinity(0)) > 1, "two CPUs")
    boxes = [Sandbox(daemon) for _ in range(2)]
    spin = f"taskset -c {min(cpus)} sh -c 'echo $$ > pid; while :; do :; done' > /dev/null 2>&1 &"
    for box in boxes:
        box.output(f"{spin} until [ -s pid ]; do sleep 0.01; done")

    def are_apart():
        first, second = (box.output("grep Cpus_allowed_list /proc/$(cat pid)/status").split()[1] for box in boxes)
        assert first.isdigit() and second.isdigit()
        return first != second

    wait_for(are_apart, "the sandboxes to be on different CPUs")


def test_busy_sandboxes_do_not_stay_on_one_cpu(start_daemon):
    check_busy_sandboxes_are_moved_apart(start_daemon("[templates.workspace]\nwarm_max = 0", ("workspace",)))


def test_worker_without_root_moves_busy_sandboxes_too(public, delegated):  # noqa: F811
    with serving(public, config_with("[templates.workspace]\nwarm_max = 0", ("workspace",)),
                 through=as_nobody(public, delegated), env={"HOME": "/nonexistent"}) as daemon:
        check_busy_sandboxes_are_moved_apart(daemon)


def test_worker_that_could_not_move_sandboxes_does_not_pin_them(start_daemon):
    need_root()
    daemon = start_daemon("[templates.python]\nwarm_max = 0", through=["setpriv", "--bounding-set=-sys_nice"])
    assert daemon.output("import os; print(len(os.sched_getaffinity(0)))") == f"{len(os.sched_getaffinity(0))}\n"
    assert "lacks CAP_SYS_NICE" in worker_log(daemon)


def test_java_compiles_and_sizes_itself_by_the_workspace(sandbox):
    need_program("javac")
    sandbox.write("Heap.java", HEAP.encode())
    heap_mib, cpus = map(int, sandbox.output("javac Heap.java && java Heap").split())
    assert 200 < heap_mib <= 256 and cpus == 1


@table("template", {"zygote": "python", "command": "python-command"})
def test_java_sizes_itself_by_a_run(daemon, template):
    need_program("javac")
    code = f"import os\nopen('Heap.java', 'w').write({HEAP!r})\nos.system('java Heap.java')"
    heap_mib, cpus = map(int, daemon.run(code, template)["stdout"].split())
    assert heap_mib <= 128 and cpus == 1
