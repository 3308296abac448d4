"""kill -9 at seeded moments under load: no answered run is lost or doubled, and nothing is left behind."""

import json
import signal
import time
from collections import Counter

import pytest

import host
from harness import config_with, serving, table, wait_for, wait_until_gone
from stress import assert_nothing_left, dice, load, open_sandboxes, sandbox_cgroups, size

ROUNDS = size(3, 100)
OWN_PIDS = host.status("self")["NSpid"]


def assert_recorded_once(daemon, answered):
    rows = daemon.query("SELECT id, status, sandbox_id FROM runs")
    recorded = Counter((row["id"], row["status"]) for row in rows)
    assert {recorded[run["id"], run["status"]] for run in answered} == {1}
    assert len({row["sandbox_id"] for row in rows}) == len(rows) == daemon.get("/v1/costs")["total"]["runs"]
    assert daemon.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]


def test_daemon_killed_under_load(tmp_path):
    chance, answered, earlier = dice(), [], None
    for round in range(ROUNDS + 1):
        with serving(tmp_path, config_with()) as daemon:
            if earlier:
                assert_nothing_left(*earlier)
                assert_recorded_once(daemon, answered)
                assert not daemon.query("""SELECT id FROM sandboxes
                                           WHERE ended_us IS NULL AND session_id < (SELECT max(id) FROM sessions)""")
            if round == ROUNDS:
                break
            with load(daemon, 5) as more:
                time.sleep(chance.uniform(0, 0.3))
                earlier = daemon, daemon.processes()
                daemon.kill()
            answered += more
    assert {run["stdout"] for run in answered} == {"1\n"} and open_sandboxes(daemon) == set()


def base_of(daemon):
    """Bubblewrap, and then the zygote or the spawner."""
    members = host.read_or_empty(daemon.cgroups["pids"] / "bases/cgroup.procs").split()
    return [each for each in daemon.processes()
            if str(each.pid) in members and len(host.status(each.pid).get("NSpid", [])) <= len(OWN_PIDS) + 1]


@table("zygote, victim", {"zygote": (True, 1), "spawner": (False, 1), "bubblewrap": (True, 0)})
def test_base_killed_under_load(start_daemon, zygote, victim):
    daemon = start_daemon(f"[templates.python]\nwarm_min = 2\nwarm_max = 2\nzygote = {json.dumps(zygote)}")
    chance, answered, descriptors = dice(), [], host.count_descriptors(daemon.pid)
    for _ in range(ROUNDS):
        with load(daemon, 3, clients=3) as more:
            base = wait_for(lambda: len(found := base_of(daemon)) == 2 and found, "a base")
            time.sleep(chance.uniform(0, 0.1))
            base[victim].send(signal.SIGKILL)
            wait_until_gone(base)
        answered += more
        assert daemon.output("print(1)") == "1\n"
    assert {run["status"] for run in answered} <= {"ok", "sandbox_lost"}
    assert_recorded_once(daemon, answered)
    daemon.wait_for_pool(ready=2, starting=0, stopping=0, error=None)
    wait_for(lambda: open_sandboxes(daemon) == set(map(int, daemon.sandboxes())) == sandbox_cgroups(daemon),
             "the ledger, the processes and the cgroups to agree")
    assert host.count_descriptors(daemon.pid) == pytest.approx(descriptors, abs=3)
