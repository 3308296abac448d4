"""kill -9 at seeded moments under load: no answered run is lost or doubled, and nothing is left behind."""

import json
import signal
import time
from collections import Counter

import host
from harness import config_with, serving, table, wait_for, wait_until_gone
from stress import Traffic, assert_nothing_left, dice, load, open_sandboxes, sandbox_cgroups, size

ROUNDS = size(3, 100)
OWN_PIDS = host.status("self")["NSpid"]


def assert_recorded_once(daemon, traffic):
    rows = daemon.query("SELECT id, status FROM runs")
    recorded = Counter((row["id"], row["status"]) for row in rows)
    assert {recorded[run["id"], run["status"]] for run in traffic.answered} == {1}
    assert len(rows) <= len(traffic.answered) + len(traffic.unanswered)
    assert len(rows) == daemon.get("/v1/costs")["total"]["runs"]
    assert daemon.query("PRAGMA integrity_check") == [{"integrity_check": "ok"}]


def test_daemon_and_worker_killed_under_load(tmp_path):
    chance, traffic, earlier = dice(), Traffic(), None
    for round in range(ROUNDS + 1):
        with serving(tmp_path, config_with()) as daemon:
            if earlier:
                assert_nothing_left(*earlier)
                assert_recorded_once(daemon, traffic)
                assert not daemon.query("""SELECT id FROM sandboxes
                                           WHERE ended_us IS NULL AND session_id < (SELECT max(id) FROM sessions)""")
            if round == ROUNDS:
                break
            with load(daemon, traffic, 5):
                time.sleep(chance.uniform(0, 0.3))
                earlier = daemon, daemon.processes()
                daemon.kill_with_worker()
    assert {run["stdout"] for run in traffic.answered} == {"1\n"} and open_sandboxes(daemon) == set()


def base_of(daemon):
    """Bubblewrap, and then the zygote or the spawner."""
    members = [pid for base in daemon.bases() for pid in host.read_or_empty(base / "cgroup.procs").split()]
    return [each for each in daemon.processes()
            if str(each.pid) in members and len(host.status(each.pid).get("NSpid", [])) <= len(OWN_PIDS) + 1]


@table("zygote, victim", {"zygote": (True, 1), "spawner": (False, 1), "bubblewrap": (True, 0)})
def test_base_killed_under_load(start_daemon, zygote, victim):
    daemon = start_daemon(f"[templates.python]\nwarm_min = 2\nwarm_max = 2\nzygote = {json.dumps(zygote)}")
    daemon.wait_for_pool(ready=2, starting=0)
    chance, traffic, descriptors = dice(), Traffic(), host.count_descriptors(daemon.pid)
    for _ in range(ROUNDS):
        with load(daemon, traffic, 3, clients=3):
            base = wait_for(lambda: len(found := base_of(daemon)) == 2 and found, "a base")
            time.sleep(chance.uniform(0, 0.1))
            base[victim].send(signal.SIGKILL)
            wait_until_gone(base)
        traffic.answered.append(daemon.run("print(1)"))
        assert traffic.answered[-1]["stdout"] == "1\n"
    assert {run["status"] for run in traffic.answered} <= {"ok", "sandbox_lost"} and not traffic.unanswered
    assert_recorded_once(daemon, traffic)
    daemon.wait_for_pool(ready=2, starting=0, stopping=0, error=None)
    wait_for(lambda: open_sandboxes(daemon) == set(map(int, daemon.sandboxes())) == sandbox_cgroups(daemon),
             "the ledger, the processes and the cgroups to agree")
    wait_for(lambda: abs(host.count_descriptors(daemon.pid) - descriptors) <= 3, "as many descriptors as at first")
