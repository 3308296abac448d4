"""A long-lived sandbox costs what it uses, and idle ones make way for calls."""

import time

import pytest

from harness import MIB, in_parallel, need_root, table, wait_for, with_criu
from leases import Sandbox


def start_host(start_daemon, host_mib, limit_mib, more="", **options):
    need_root()
    return start_daemon(f"{more}\n[host]\nmemory_mib = {host_mib}\nusd_per_hour = {3.6 * host_mib}\n"
                        f"[templates.workspace]\nmemory_mib = {limit_mib}\nwarm_max = 2\n", ("workspace",), **options)


def charged_mib(daemon):
    """The prices of the only lease's intervals. The host's price makes $0.001 a second stand for a MiB."""
    rows = daemon.query("SELECT * FROM intervals WHERE tenant NOT NULL ORDER BY sequence")
    return [1000 * row["usd_per_second"] for row in rows]


def checkpointed(daemon):
    return {each["id"] for each in daemon.get("/v1/sandboxes?limit=1000")["sandboxes"] if each["checkpointed"]}


def test_sandbox_pays_for_half_its_limit_in_a_call_and_for_what_it_holds_between_calls(start_daemon):
    daemon = start_host(start_daemon, 4096, 1024)
    sandbox = Sandbox(daemon)
    sandbox.cell("import os, threading; held = os.urandom(100 << 20)\n"
                 "threading.Timer(3, globals().pop, ['held']).start()")
    wait_for(lambda: len(charged := charged_mib(daemon)) >= 4 and charged[-1] < 30, "the price to follow the memory")
    new, in_call, holding, *_ = charged_mib(daemon)
    assert new < 20 and in_call == pytest.approx(512) and 100 < holding < 130
    sandbox.call("POST", "/pause")
    rows = daemon.query("SELECT start_us, duration_us FROM intervals WHERE tenant NOT NULL ORDER BY sequence")
    assert all(abs(one["start_us"] + one["duration_us"] - other["start_us"]) < 1000
               for one, other in zip(rows, rows[1:]))


@table("has_criu", {"without CRIU": False, "with CRIU": True})
def test_fifty_sandboxes_fill_their_limits_on_a_host_with_room_for_ten(start_daemon, has_criu):
    daemon = start_host(start_daemon, 10 * 64, 64, "[queue]\nmax_wait_s = 120", env=with_criu() if has_criu else {})
    sandboxes = [Sandbox(daemon) for _ in range(50)]
    fill = "python3 -SI -c \"import time; held = b'x' * (52 << 20); time.sleep(0.3); print(len(held) >> 20)\""
    assert in_parallel(lambda sandbox: sandbox.output(fill), sandboxes, 50) == ["52\n"] * 50


def test_idle_sandboxes_are_checkpointed_to_make_room_and_wake_with_nothing_lost(start_daemon):
    daemon = start_host(start_daemon, 512, 128, env=with_criu())
    at_work = Sandbox(daemon)
    command = at_work.start("cat", keep_stdin_open=True)
    sandboxes = []
    for number in range(9):  # They hold more than the host has.
        sandboxes.append(Sandbox(daemon))
        assert sandboxes[-1].cell(f"held = bytes([{number}]) * (60 << 20)")["status"] == "ok"
    asleep = checkpointed(daemon)
    assert sandboxes[0].id in asleep and not asleep & {sandboxes[-1].id, at_work.id}
    assert sandboxes[0].call("GET")["state"] == "running"

    def count(number):
        return sandboxes[number].value(f"held.count({number})")

    assert in_parallel(count, range(9), 9) == [str(60 * MIB)] * 9
    at_work.call("POST", command + "/input", {"data": "alive", "close": True})
    assert at_work.call("GET", command + "/output")["stdout"] == "alive"

    asleep = checkpointed(daemon)
    daemon.kill_with_worker()
    daemon.start_again()
    number = next(number for number, each in enumerate(sandboxes) if each.id in asleep)
    assert count(number) == str(60 * MIB) and sandboxes[number].call("GET")["processes_lost_at"] is None


def test_without_criu_new_calls_wait_and_are_refused_with_the_cause(start_daemon):
    daemon = start_host(start_daemon, 512, 128, "[queue]\nmax_wait_s = 1")
    sandboxes = [Sandbox(daemon) for _ in range(8)]
    replies = [each.request("POST", "/contexts/python/execute", {"code": "held = b'x' * (60 << 20)"})
               for each in sandboxes]
    served = [each for each, reply in zip(sandboxes, replies) if reply.status == 200]
    assert 3 <= len(served) < 8
    replies[-1].assert_refusal(429, "queue_timeout", "no room")
    served.pop().call("DELETE")
    assert served[0].value("len(held)") == str(60 * MIB)


def test_idle_sandboxes_that_all_grow_at_once_are_not_killed(start_daemon):
    daemon = start_host(start_daemon, 512, 128, "[queue]\nmax_wait_s = 120")
    sandboxes = [Sandbox(daemon) for _ in range(16)]
    at = time.time() + 8
    grow = f"import time; time.sleep(max(0, {at} - time.time())); b'x' * (100 << 20); open('grown', 'w')"
    for each in sandboxes:
        each.output(f'(python3 -SI -c "{grow}" || touch killed) >/dev/null 2>&1 &')
    time.sleep(max(0, at - time.time()))
    for each in sandboxes:
        entries = wait_for(lambda: each.call("GET", "/files/list", path=".")["entries"], "the growth")
        assert entries[0]["name"] == "grown"
