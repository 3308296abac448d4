"""Programs see their sandbox's memory and CPUs, and not the host's."""

import os

from harness import need_program, need_root, source, table, wait_for
from test_identity import worker_log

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


def test_cells_commands_and_root_count_a_workspaces_cpus(sandbox):
    assert sandbox.value("import os; len(os.sched_getaffinity(0))") == "1"
    assert sandbox.value("require('os').availableParallelism()", "javascript") == "1"
    assert sandbox.output("env -i nproc") == sandbox.output("env -i nproc", user="root") == "1\n"


def test_program_that_has_counted_its_cpus_runs_on_any_and_so_do_its_children(sandbox):
    sandbox.cell("""
        import os, subprocess
        counted = len(os.sched_getaffinity(0))
        child = subprocess.Popen(["sh", "-c", "while :; do :; done"])
    """)
    assert sandbox.value("counted") == "1"
    both = "[len(os.sched_getaffinity(pid)) for pid in (os.getpid(), child.pid)]"  # These calls are not passed on.
    wait_for(lambda: sandbox.value(both) == str([len(os.sched_getaffinity(0))] * 2), "both to be unpinned")


def test_count_holds_for_busy_threads_that_also_watch_files(daemon):
    assert daemon.output("""
        import ctypes, os
        from concurrent.futures import ThreadPoolExecutor
        def count(number):
            sum(range(number * 50))
            if number % 40 == 0:
                os.close(ctypes.CDLL(None).inotify_init1(0))
            return frozenset(os.sched_getaffinity(0))
        with ThreadPoolExecutor(8) as threads:
            print([len(each) for each in set(threads.map(count, range(600)))])
    """) == "[1]\n"


def test_programs_own_affinity_is_kept(daemon):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    assert daemon.output(f"""
        import os
        for cpu in {cpus}:
            os.sched_setaffinity(0, [cpu])
            print(*os.sched_getaffinity(0))
    """).split() == list(map(str, cpus))


def test_worker_that_cannot_pin_threads_says_so(start_daemon):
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
