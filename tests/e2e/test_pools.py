"""Templates, their pools and the queue in front of them."""

import contextlib
import re
import time

import pytest

import host
from harness import MIB, HeldRun, config_with, in_parallel, need_program, wait_for, wait_until_gone

ONE_SLOT = "[host]\nmax_sandboxes = 1\n[templates.python]\nwarm_min = 1\nwarm_max = 1\n"


def assert_retry_later(reply, status, code, *mentions):
    reply.assert_refusal(status, code, *mentions)
    assert int(reply.headers["Retry-After"]) >= 1


def test_pool_reports_its_state_and_refills(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_min = 3\nwarm_max = 3")
    full = {"template": "python", "backend": "local", "ready": 3, "starting": 0, "busy": 0, "stopping": 0, "target": 3,
            "available": True, "error": None}
    status = daemon.get("/v1/pools")
    assert (len(status["pools"]), status["queued"]) == (1, 0) and full.items() <= status["pools"][0].items()
    with HeldRun(daemon) as held:
        daemon.wait_for_pool(ready=3, busy=1)
        assert held.release()["warm"]
    wait_for(lambda: full.items() <= daemon.pool().items() and len(daemon.sandboxes()) == 3, "the used sandbox to go")


def test_misses_raise_the_target_up_to_warm_max(start_daemon):
    daemon = start_daemon('[templates.python]\nwarm_min = 1\nwarm_max = 3\nprepare = ["sleep", "0.3"]')
    results = in_parallel(daemon.run, ["print(1)"] * 16, workers=8)
    assert {(result["stdout"], result["warm"]) for result in results} == {("1\n", True), ("1\n", False)}
    daemon.wait_for_pool(target=3, starting=0)


def test_queue_is_first_come_and_bounded_in_length(start_daemon):
    daemon = start_daemon(ONE_SLOT + "[queue]\nmax_length = 4")
    with HeldRun(daemon) as held:
        waiting = []
        for _ in range(4):
            waiting.append(daemon.send("import time; print(time.time())"))
            daemon.wait_for_queue(len(waiting))
        assert_retry_later(daemon.send("print(1)").reply(), 429, "queue_full", "max_length")
        assert_retry_later(daemon.send("print(1)", stream=True).reply(), 429, "queue_full")
        held.release()
    times = [float(pending.reply().result()["stdout"]) for pending in waiting]
    assert times == sorted(times)


def test_queue_is_bounded_in_bytes(start_daemon):
    daemon = start_daemon(ONE_SLOT + "[server]\nmax_body_mib = 1\n[queue]\nmax_mib = 1")
    large = "x" * (MIB * 2 // 3)
    for _ in range(2):  # The second round shows that the allowance is given back.
        with HeldRun(daemon) as held, daemon.send("print(len(input()))", stdin=large) as waiting:
            daemon.wait_for_queue(1)
            assert_retry_later(daemon.send("", stdin=large).reply(), 429, "queue_full", "max_mib")
            held.release()
            assert waiting.reply().result()["stdout"] == f"{len(large)}\n"


def test_queue_is_bounded_in_wait(start_daemon):
    daemon = start_daemon(ONE_SLOT + "[queue]\nmax_wait_s = 0.3")
    with HeldRun(daemon) as held:
        assert_retry_later(daemon.send("print(1)").reply(), 429, "queue_timeout", "max_wait_s")
        assert daemon.get("/v1/pools")["queued"] == 0
        assert held.release()["status"] == "ok"


def test_client_that_leaves_the_queue_frees_its_place_and_never_runs(start_daemon):
    daemon = start_daemon(ONE_SLOT + "[queue]\nmax_length = 1")
    with HeldRun(daemon) as held:
        with daemon.send("raise SystemExit(9)"):
            daemon.wait_for_queue(1)
        daemon.wait_for_queue(0)
        with daemon.send("print(1)") as waiting:
            daemon.wait_for_queue(1)
            held.release()
            assert waiting.reply().result()["stdout"] == "1\n"
    assert daemon.query("SELECT status FROM runs") == [{"status": "ok"}] * 2


def test_wait_for_a_sandbox_does_not_count_against_the_timeout(start_daemon):
    daemon = start_daemon('[templates.python]\nwarm_max = 0\nprepare = ["sleep", "2"]')
    result = daemon.run("print(1)", timeout_s=1.5)
    assert result["status"] == "ok" and result["wait_ms"] >= 2000


def test_idle_sandboxes_of_one_template_do_not_starve_another(start_daemon):
    daemon = start_daemon("""
        [host]
        max_sandboxes = 2
        [templates.python]
        warm_min = 2
        [templates.shell]
        warm_max = 0
    """, ("python", "shell"))
    assert daemon.output("echo 1", "shell") == "1\n"
    daemon.wait_for_pool(ready=2)


def test_hosts_memory_bounds_how_many_run_at_once(start_daemon):
    daemon = start_daemon("[host]\nmemory_mib = 700\novercommit = 1")
    with HeldRun(daemon) as first, HeldRun(daemon), daemon.send("print(3)") as third:
        daemon.wait_for_queue(1)
        assert daemon.pool()["busy"] == 2
        first.release()
        assert third.reply().result()["stdout"] == "3\n"


def test_template_extends_another_as_the_file_leaves_it(start_daemon):
    daemon = start_daemon("""
        [templates.child]
        extends = "python"
        memory_mib = 96
        max_processes = 20
        max_open_files = 70
        max_files = 100
        disk_mib = 2
        preload = ["colorsys"]
        prepare = ["sh", "-c", "echo prepared > note"]
        [templates.python]
        cpu = 0.75
        timeout_s = 20
        env = {COLOUR = "red", SHAPE = "round"}
    """)
    code = """
        import os, resource, sys
        disk = os.statvfs('.')
        print(disk.f_blocks * disk.f_frsize, disk.f_files, resource.getrlimit(resource.RLIMIT_NOFILE))
        print('colorsys' in sys.modules, os.environ['COLOUR'], os.environ['SHAPE'], open('note').read(), end='')
    """
    assert daemon.output(code, "child", env={"SHAPE": "flat"}) == f"{2 * MIB} 100 (70, 70)\nTrue red flat prepared\n"
    daemon.assert_limits("child", memory_mib=96, cpu=0.75, max_processes=20)
    daemon.send("", "child", timeout_s=21).reply().assert_refusal(400, "invalid_field", "20")


def test_template_for_another_language(start_daemon):
    need_program("perl")
    daemon = start_daemon('[templates.perl]\ncommand = ["perl", "main.pl"]\nmain_file = "main.pl"', templates=())
    result = daemon.run('print "$0 $ENV{A} ", <STDIN>; exit 3', "perl", env={"A": "b"}, stdin="c")
    assert (result["exit_code"], result["stdout"]) == (3, "main.pl b c")


def test_templates_timeout_is_the_default(start_daemon):
    daemon = start_daemon("[templates.shell]\ntimeout_s = 0.2", ("shell",))
    assert daemon.run("sleep 10", "shell")["status"] == "timeout"


def test_only_a_zygotes_children_share_a_hash_seed(daemon):
    def hashes(template):
        return {daemon.output("print(hash('a'))", template) for _ in range(3)}

    assert (len(hashes("python")), len(hashes("python-fresh"))) == (1, 3)


@pytest.mark.parametrize("definition", [
    'runtime = "node"\ninterpreter = "no_such_thing"',
    'runtime = "python"\ninterpreter = "no_such_thing"',
    'extends = "python"\npreload = ["no_such_thing"]',
    'command = ["no_such_thing"]\nmain_file = "main"',
], ids=["node", "python", "module", "command"])
def test_missing_runtime_makes_only_its_template_unavailable(start_daemon, definition):
    daemon = start_daemon(f"[templates.broken]\n{definition}")
    pool = daemon.pool("broken")
    assert not pool["available"] and "no_such_thing" in pool["error"]
    daemon.send("", "broken").reply().assert_refusal(503, "template_unavailable", "no_such_thing")
    assert daemon.output("print(1)") == "1\n"


def on_demand_templates(count, more=""):
    return "".join(f'[templates.t{number}]\nextends = "shell"\nwarm_min = 0\n{more}\n' for number in range(count))


def test_thousands_of_templates_with_nothing_warm_start_nothing_and_keep_lists_short(start_daemon):
    daemon = start_daemon(on_demand_templates(2000))
    assert daemon.reload(config_with(on_demand_templates(2001, "memory_mib = 64"))) is None
    assert len(daemon.bases()) == 1
    assert daemon.query("SELECT DISTINCT template FROM sandboxes") == [{"template": "python"}]
    assert sum(pool["dormant"] for pool in daemon.get("/v1/pools")["pools"]) == 2001

    assert daemon.output("echo hello", "t2000") == "hello\n"
    assert [pool["template"] for pool in daemon.get("/v1/pools?active=true")["pools"]] == ["python", "t2000"]
    metrics = daemon.request("GET", "/metrics").body.decode()
    assert set(re.findall('template="(.*?)"', metrics)) == {"python", "t2000"}
    assert "sandfleet_dormant_pools 2000" in metrics
    status = daemon.cli("status").stdout
    assert b"t2000 " in status and b"1980 more that are dormant" in status and status.count(b"\n") < 40
    assert len(daemon.get("/v1/placement")["host_needed_for"]) < 30
    daemon.send("", "cobol").reply().assert_refusal(400, "unknown_template", "python", "and 1982 more")


def test_runs_of_many_templates_with_nothing_warm_share_their_metrics(start_daemon):
    daemon = start_daemon(on_demand_templates(102, "warm_max = 0"))
    in_parallel(lambda number: daemon.run("", f"t{number}"), range(102), 4)
    daemon.run("")
    counts = dict(re.findall(r'sandfleet_runs_total{.*template="(.*?)".*} (\d+)',
                             daemon.request("GET", "/metrics").body.decode()))
    assert (len(counts), counts["(other)"], counts["python"]) == (102, "2", "1")


def test_template_with_nothing_warm_is_found_unavailable_by_its_first_run(start_daemon):
    daemon = start_daemon('[templates.broken]\nextends = "python"\npreload = ["no_such_thing"]\nwarm_min = 0')
    daemon.send("", "broken").reply().assert_refusal(503, "template_unavailable", "no_such_thing")
    assert not daemon.pool("broken")["available"]


def test_run_on_a_template_that_cannot_start_is_told_why(start_daemon):
    daemon = start_daemon('[templates.python]\nprepare = ["sh", "-c", "echo no licence >&2; exit 1"]')
    assert_retry_later(daemon.send("print(1)").reply(), 503, "start_failed", "no licence")


def test_start_that_hangs_is_given_up(start_daemon):
    daemon = start_daemon('[templates.python]\nwarm_min = 1\nstart_timeout_s = 0.5\nprepare = ["sleep", "100"]')
    assert daemon.pool()["error"] and daemon.pool()["ready"] == 0
    wait_until_gone([wait_for(lambda: daemon.find_sleep("100"), "the next start to hang")])


def test_programs_that_fail_do_not_count_against_the_pool(daemon):
    for _ in range(10):
        assert daemon.run("import os; os.abort()")["status"] == "error"
        assert daemon.pool()["error"] is None


def test_metrics_count_runs_by_status(start_daemon):
    daemon = start_daemon()
    for code in ("", "", "", "1 / 0"):
        daemon.run(code)
    reply = daemon.request("GET", "/metrics")
    assert (reply.status, reply.headers.get_content_type()) == (200, "text/plain")
    samples = [line for line in reply.body.decode().splitlines() if not line.startswith("#")]
    assert [line for line in samples if not re.fullmatch(r"[a-z_]+(\{.*\})? [-+.\w]+", line)] == []

    def runs(status):
        return sum(float(line.split()[-1]) for line in samples
                   if line.startswith("sandfleet_runs_total{") and f'status="{status}"' in line)

    assert (runs("ok"), runs("error")) == (3, 1)


def test_many_runs_of_every_ending_leak_nothing(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_min = 2\nwarm_max = 2")

    def exercise(number):
        if number % 3 == 0:
            with contextlib.closing(daemon.send("import time; time.sleep(100)")):
                return
        daemon.run("import os, time; os.fork(); time.sleep(0.01)", timeout_s=0.005 if number % 3 == 1 else None)

    def holdings():
        processes = daemon.processes()
        return {
            "processes": len(processes),
            "descriptors": sum(map(host.count_descriptors, [daemon.pid, *(process.pid for process in processes)])),
            "cgroups": sum(len(list(folder.glob("sandboxes/*/"))) for folder in set(daemon.cgroups.values())),
        }

    in_parallel(exercise, range(6), workers=3)
    daemon.wait_for_pool(ready=2, starting=0, busy=0, stopping=0)
    before = holdings()
    in_parallel(exercise, range(90), workers=6)
    wait_for(lambda: all(count <= before[name] for name, count in holdings().items()), f"a return to {before}")


def test_unavailable_template_is_refused_without_taking_room(start_daemon):
    daemon = start_daemon("""
        [host]
        memory_mib = 256
        [templates.absent]
        command = ["no-such-program"]
        main_file = "main"
        memory_mib = 256
    """)
    wait_for(lambda: daemon.log().count("unavailable"), "the failure")
    for _ in range(30):  # Spans several retries.
        daemon.send("", "absent").reply().assert_refusal(503, "template_unavailable", "no-such-program")
        time.sleep(0.01)
    assert daemon.query("SELECT count(*) AS n FROM sandboxes WHERE ended_us") == [{"n": 0}]


def test_waiting_run_takes_the_room_of_slow_starts(start_daemon):
    daemon = start_daemon("""
        [host]
        max_sandboxes = 3
        [templates.python]
        warm_max = 0
        [templates.slow]
        runtime = "bash"
        prepare = ["sleep", "100"]
        warm_min = 3
    """, ready=False)
    daemon.wait_for_pool("slow", starting=3)
    assert daemon.output("print(1)") == "1\n"
    assert daemon.pool("slow")["error"] is None
