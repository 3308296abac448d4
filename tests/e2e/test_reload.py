"""SIGHUP, and what it does to templates in use."""

import threading
from concurrent.futures import ThreadPoolExecutor

from harness import HeldRun, config_with, wait_for, wait_until_gone

SHOW = "import os; print(os.environ['VERSION'])"


def version(name):
    return f"[templates.python]\nwarm_min = 4\nwarm_max = 4\nenv.VERSION = '{name}'\n"


def test_template_changes_under_load(start_daemon):
    daemon = start_daemon(version(0))
    in_force, done = 0, threading.Event()

    def load():
        seen = []
        while not done.is_set() and len(seen) < 5000:
            seen.append((in_force, int(daemon.output(SHOW))))
        return seen

    with HeldRun(daemon, before=SHOW) as held, ThreadPoolExecutor(2) as threads:
        loads = [threads.submit(load) for _ in range(2)]
        try:
            for in_turn in range(1, 5):
                assert daemon.reload(config_with(version(in_turn))) is None
                in_force = in_turn
                assert daemon.output(SHOW) == f"{in_turn}\n"
        finally:
            done.set()
        assert held.release()["stdout"] == "0\nreleased\n"
    seen = [pair for each in loads for pair in each.result()]
    assert seen and all(got >= least for least, got in seen)
    daemon.wait_for_pool(ready=4, stopping=0)


def test_nothing_of_the_old_template_is_left(start_daemon):
    daemon = start_daemon(version("old"))
    processes = daemon.processes()
    daemon.reload(config_with(version("new")))
    wait_until_gone(processes)
    wait_for(lambda: len(daemon.query("SELECT id FROM sandboxes WHERE end_reason = 'outdated'")) == 4, "the ledger")


def test_broken_config_leaves_the_old_one_in_force(start_daemon):
    daemon = start_daemon(version("old"))
    assert "warm_mni" in daemon.reload(config_with(version("new") + "warm_mni = 1"))
    assert "is empty" in daemon.reload("")
    assert "pyhton is not installed" in daemon.reload(config_with(version("new") + "interpreter = 'pyhton'"))
    assert daemon.output(SHOW) == "old\n"
    assert b"pyhton" in daemon.cli("status").stdout
    assert b"sandfleet_config_reload_ok 0" in daemon.request("GET", "/metrics").body
    assert daemon.reload(config_with(version("new"))) is None
    assert daemon.output(SHOW) == "new\n"


def test_templates_come_and_go_and_other_settings_wait_for_a_restart(start_daemon):
    daemon = start_daemon()
    assert daemon.reload(config_with("[host]\nusd_per_hour = 1", ("shell",))) is None
    assert daemon.output("echo hi", "shell") == "hi\n"
    daemon.send("print(1)").reply().assert_refusal(400, "unknown_template", "shell")
    assert "the change to host takes effect only at a restart" in daemon.log()
    wait_for(lambda: b'pool_target{backend="local",template="python"' not in daemon.request("GET", "/metrics").body,
             "the pool's series to go")
    assert b'pool_target{backend="local",template="shell"' in daemon.request("GET", "/metrics").body
