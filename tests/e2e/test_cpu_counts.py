"""Programs that count their CPUs with sched_getaffinity count their sandbox's, and are not confined to them."""

import os

import pytest

from harness import need_root, table, wait_for
from test_identity import worker_log


@pytest.fixture(autouse=True)
def worker_has_root():
    need_root()


@table("template, code", {
    "from a zygote": ("python", "import os; print(len(os.sched_getaffinity(0)))"),
    "Node": ("javascript", "console.log(require('os').availableParallelism())"),
    "a shell": ("shell", "env -i nproc"),
})
def test_run_counts_its_templates_cpus(daemon, template, code):
    assert daemon.output(code, template) == "1\n"


def test_calls_beyond_the_rate_wait_and_get_the_same_answer(daemon):
    count, seconds = daemon.output("""
        import os, time
        began = time.monotonic()
        print(*{len(os.sched_getaffinity(0)) for _ in range(700)}, time.monotonic() - began)
    """).split()
    assert count == "1" and float(seconds) > 0.4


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


def test_program_is_told_the_cpu_that_it_has_chosen(daemon):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    assert daemon.output(f"""
        import os
        for cpu in {cpus}:
            os.sched_setaffinity(0, [cpu])
            print(*os.sched_getaffinity(0))
    """).split() == list(map(str, cpus))


def test_worker_that_cannot_pin_threads_says_so(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_max = 0", through=["setpriv", "--bounding-set=-sys_nice"])
    assert daemon.output("import os; print(len(os.sched_getaffinity(0)))") == f"{len(os.sched_getaffinity(0))}\n"
    assert "lacks CAP_SYS_NICE" in worker_log(daemon)
