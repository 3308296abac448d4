"""Programs see their sandbox's memory and CPUs, and not the host's."""

from harness import need_program, source, table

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
        print(os.cpu_count(), subprocess.getoutput("nproc"), int(open("/proc/meminfo").read().split()[1]) >> 10,
              int(open(limit).read()) >> 20)
    """, template).split() == ["1", "1", "256", "256"]


def test_node_run_sees_its_templates_size(daemon):
    code = "const os = require('os'); console.log(os.cpus().length, os.totalmem() >> 20)"
    assert daemon.output(code, "javascript") == "1 256\n"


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
