"""Faults that people have reported in other sandbox managers, one test for each."""

import base64
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import host
from harness import MIB, HeldRun, in_parallel, table, unique_sleep, wait_for, wait_until_gone

streamed_or_not = table("stream", {"plain": False, "streamed": True})


def test_timeout_kills_a_setsid_child_that_ignores_sigterm(daemon):
    marker = unique_sleep()
    pending = daemon.send(f"trap '' TERM; setsid sleep {marker} & wait", "shell", timeout_s=2)
    child = wait_for(lambda: daemon.find_sleep(marker), "the child")
    result = pending.reply().result()
    assert (result["status"], result["exit_code"]) == ("timeout", None)
    wait_until_gone([child])


@table("template", {"zygote": "python", "fresh": "python-fresh"})
def test_unflushed_line_comes_back_with_a_timeout(daemon, template):
    result = daemon.run("import time; print('before'); time.sleep(100)", template, timeout_s=1)
    assert (result["status"], result["stdout"]) == ("timeout", "before\n")


def test_background_process_does_not_hold_the_reply(daemon):
    assert daemon.output("sleep 300 & echo hi", "shell") == "hi\n"


def test_background_process_ends_with_its_run(daemon):
    marker = unique_sleep()
    with HeldRun(daemon, before=f"import subprocess; subprocess.Popen(['setsid', 'sleep', '{marker}'])") as held:
        child = wait_for(lambda: daemon.find_sleep(marker), "the child")
        assert held.release()["status"] == "ok"
    wait_until_gone([child])


def test_cat_without_stdin_sees_end_of_file(daemon):
    assert daemon.output("cat; echo done", "shell") == "done\n"


@streamed_or_not
def test_character_split_between_writes_stays_whole(daemon, stream):
    code = """
        import os, time
        for byte in 'é€😀'.encode():
            os.write(1, bytes([byte]))
            os.write(2, bytes([byte]))
            time.sleep(0.01)
        print('€' * 100_000)
    """
    result = daemon.run(code, stream=stream)
    assert result["stderr"] == "é€😀"
    assert result["stdout"] == "é€😀" + "€" * 100_000 + "\n"


@streamed_or_not
@pytest.mark.parametrize("shift", range(4))
def test_character_across_the_output_cap_is_never_halved(daemon, stream, shift):
    padding = "x" * shift
    result = daemon.run(f"print('{padding}' + '😀' * 5000, end='{padding}')", "python-terse", stream=stream)
    kept = result["stdout"].encode()
    assert result["stdout"] == padding + "😀" * result["stdout"].count("😀") + padding
    assert 1000 - 8 <= len(kept) <= 1000
    assert len(kept) + result["dropped_bytes"] == 20_000 + 2 * shift


def test_output_that_is_not_utf8_gives_valid_json_or_raw_bytes(daemon):
    code = r"import os; os.write(1, b'\xff\xfe\x00'); os._exit(3)"
    for stream in (False, True):
        text = daemon.run(code, stream=stream)
        assert (text["exit_code"], text["stdout"]) == (3, "\ufffd\ufffd\0")
    raw = daemon.run(code, output_encoding="base64")
    assert (raw["exit_code"], base64.b64decode(raw["stdout"])) == (3, b"\xff\xfe\x00")


def test_endless_output_leaves_the_daemons_memory_flat(start_daemon):
    # ASan's quarantine keeps freed memory, which would look like growth.
    daemon = start_daemon("[templates.shell]\ncpu = 1\ntimeout_s = 60", ("shell",),
                          env={"ASAN_OPTIONS": "quarantine_size_mb=1"})

    def peak_mib():
        return int(host.status(daemon.pid)["VmHWM"][0]) / 1024

    result = daemon.run("yes", "shell", timeout_s=1)
    assert (result["status"], result["truncated"]) == ("timeout", True)
    assert len(result["stdout"]) <= 512_000
    before = peak_mib()
    result = daemon.run(f"yes | head -c {200 * MIB}", "shell")
    assert result["dropped_bytes"] == 200 * MIB - 512_000
    assert peak_mib() - before < 50


@streamed_or_not
def test_twenty_megabytes_keep_their_head_and_tail(daemon, stream):
    result = daemon.run("print('START' + 'x' * (20_000_000 - 5) + 'END', end='')", stream=stream)
    assert (result["status"], result["truncated"], result["dropped_bytes"]) == ("ok", True, 19_000_003)
    assert result["stdout"] == "START" + "x" * (1_000_000 - 8) + "END"
    assert result["gaps"] == {"stdout": {"offset": 500_000, "bytes": 19_000_003}}


def test_passing_the_output_cap_and_exiting_at_once_200_times(daemon):
    def overflow(index):
        result = daemon.run("import os; os.write(1, b'x' * 50_000); os._exit(0)", "python-terse", stream=index % 2 == 0)
        return result["status"], len(result["stdout"]), result["dropped_bytes"]

    assert set(in_parallel(overflow, range(200), workers=4)) == {("ok", 1000, 49_000)}


def test_twice_the_memory_limit_is_out_of_memory_and_the_next_run_works(daemon):
    daemon.assert_limits("python", memory_mib=256)
    assert daemon.run(f"data = b'x' * {512 * MIB}")["status"] == "out_of_memory"
    assert daemon.output("print(1)") == "1\n"


def test_multiprocessing_pool(daemon):
    assert daemon.output("import multiprocessing; print(multiprocessing.Pool(2).map(abs, [-1, -2]))") == "[1, 2]\n"


@pytest.mark.xdist_group("python-data")
def test_numpy_threads_follow_the_cpu_quota(data_daemon):
    code = """
        import os, numpy
        matrix = numpy.ones((400, 400))
        print((matrix @ matrix)[0, 0], len(os.listdir('/proc/self/task')))
        print(os.environ['OMP_NUM_THREADS'], os.environ['OPENBLAS_NUM_THREADS'])
    """
    assert data_daemon.output(code, "python-data") == "400.0 1\n1 1\n"


@pytest.mark.xdist_group("python-data")
def test_random_numbers_differ_between_runs_unless_seeded(data_daemon):
    code = """
        import random, numpy
        print(random.random(), numpy.random.random(), numpy.random.default_rng().random())
        random.seed(1)
        numpy.random.seed(1)
        print(random.random(), numpy.random.random())
    """
    columns = zip(*(data_daemon.output(code, "python-data").split() for _ in range(20)))
    assert [len(set(column)) for column in columns] == [20, 20, 20, 1, 1]


def test_nothing_of_a_run_reaches_the_next_even_after_a_restart(start_daemon):
    look = """
        import builtins, glob, os
        print([path for path in ('/work/left', '/tmp/left', '/dev/shm/left') if os.path.exists(path)],
              'LEFT' in os.environ, hasattr(builtins, 'left'),
              any(open(path).read() == 'sleep\\n' for path in glob.glob('/proc/[0-9]*/comm')))
    """
    leave = """
        import builtins, os, subprocess
        for path in ('/work/left', '/tmp/left', '/dev/shm/left'):
            open(path, 'w').close()
        os.environ['LEFT'] = builtins.left = 'yes'
        child = subprocess.Popen(['sleep', '100'], start_new_session=True)
        while open(f'/proc/{child.pid}/comm').read() != 'sleep\\n':
            pass
    """
    daemon = start_daemon("[templates.python]\nwarm_min = 1\nwarm_max = 1")
    assert daemon.output(leave + look) == "['/work/left', '/tmp/left', '/dev/shm/left'] True True True\n"
    assert {daemon.output(look) for _ in range(3)} == {"[] False False False\n"}
    daemon.output(leave)
    daemon.stop()
    assert start_daemon().output(look) == "[] False False False\n"


@table("victims", {"every process": slice(None), "the supervisor": slice(1), "the interpreter": slice(1, None)})
def test_idle_sandbox_killed_from_outside_is_replaced(start_daemon, victims):
    daemon = start_daemon("[templates.python]\nwarm_min = 2\nwarm_max = 2")
    before = daemon.sandboxes()
    assert len(before) == 2
    for processes in before.values():
        processes.sort(key=lambda process: int(host.status(process.pid)["NSpid"][-1]))
        for process in processes[victims]:
            process.send(signal.SIGKILL)
    assert daemon.output("print(1)") == "1\n"
    daemon.wait_for_pool(ready=2, stopping=0)
    wait_for(lambda: not before.keys() & daemon.sandboxes().keys(), "the killed sandboxes to go")


def test_burst_of_fifty_never_passes_a_cap_of_three(start_daemon):
    daemon = start_daemon("[host]\nmax_sandboxes = 3\n[templates.python]\nwarm_min = 2\nwarm_max = 2")
    code = "import os, time; open('mine', 'x'); time.sleep(0.02)"
    counted, alive = [], []
    with ThreadPoolExecutor(50) as executor:
        runs = [executor.submit(daemon.run, code) for _ in range(50)]
        while not all(run.done() for run in runs):
            pool = daemon.pool()
            counted.append(sum(pool[state] for state in ("ready", "starting", "busy", "stopping")))
            # A listing is not atomic; those still there after it were all alive at one moment.
            listed = list((daemon.cgroups["pids"] / "sandboxes").glob("*/"))
            alive.append(sum(folder.is_dir() for folder in listed))
    assert [run.result()["status"] for run in runs] == ["ok"] * 50
    assert max(counted) == 3
    assert 0 < max(alive) <= 3
    assert daemon.query("SELECT count(DISTINCT sandbox_id) AS used FROM runs") == [{"used": 50}]


def test_slow_starts_are_not_ordered_twice(start_daemon):
    daemon = start_daemon('[templates.python]\nwarm_min = 5\nprepare = ["sleep", "3"]', ready=False)
    assert daemon.request("GET", "/readyz").status == 503
    supply = set()

    def filled():
        pool = daemon.pool()
        supply.add(pool["ready"] + pool["starting"])
        return pool["ready"] == 5

    wait_for(filled, "the pool to fill")
    assert max(supply) == 5
    assert len(daemon.query("SELECT * FROM sandboxes")) == 5


def test_failing_starts_back_off_show_their_cause_and_recover(start_daemon, tmp_path):
    (licences := tmp_path / "licences").mkdir()
    licences.chmod(0o755)
    outage_ends = time.monotonic() + 6
    daemon = start_daemon(f"""
        [templates.python]
        warm_min = 1
        prepare = ["sh", "-c", "test -e /licences/up || {{ echo licence server down >&2; exit 1; }}"]
        mounts."/licences" = "{licences}"
    """)
    assert "licence server down" in daemon.pool()["error"]
    assert b"licence server down" in daemon.cli("status").stdout
    time.sleep(max(0, outage_ends - time.monotonic()))
    (licences / "up").touch()
    daemon.wait_for_pool(ready=1, error=None)
    assert 2 <= len(daemon.query("SELECT * FROM sandboxes")) <= 20  # Without backoff it would be hundreds.
    assert daemon.output("print(1)") == "1\n"


def test_warm_max_of_zero_starts_cold(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_max = 0")
    for _ in range(3):
        result = daemon.run("print(1)")
        assert (result["stdout"], result["warm"]) == ("1\n", False)
    daemon.wait_for_pool(ready=0, starting=0, busy=0, stopping=0, target=0)
