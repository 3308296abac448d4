"""Where leases go, on real daemons."""

import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cloud import Delay, Fail
from fleets import assert_settled, placement, renting, warm, where
from harness import HeldRun, config_with, in_parallel, wait_for
from leases import Sandbox

RELEASABLE = "committed_hosts = 0"


def hosts_wanted(daemon):
    return int(re.search(rb"^sandfleet_hosts_wanted (\d+)", daemon.request("GET", "/metrics").body, re.M)[1])


def test_committed_host_is_filled_first_and_only_overflow_leaves(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, local=True, more="[host]\nmax_sandboxes = 2"), env=e2b.env)
    with HeldRun(daemon) as first, HeldRun(daemon) as second:
        assert e2b.count("create") == 0 and where(daemon) == ("e2b", "overflow")
        assert {first.release()["placement"], second.release()["placement"]} == {"committed_host"}
    assert where(daemon) == ("local", "committed_host") and hosts_wanted(daemon) == 1
    assert daemon.query("SELECT placement FROM runs WHERE backend = 'e2b'") == [{"placement": "overflow"}]


def test_burst_that_the_host_clears_quickly_rents_nothing(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, local=True, python="", more="[host]\nmax_sandboxes = 4"), env=e2b.env)
    in_parallel(lambda _: where(daemon, "import time; time.sleep(0.05)"), range(12), 12)
    assert e2b.count("create") == 0


def test_slow_start_on_the_host_rents_nothing_while_nobody_waits(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, local=True, python=warm(1, "prepare = ['sleep', '7']")), env=e2b.env)
    assert daemon.pool(backend="local")["ready"] == 1 and e2b.count("create") == 0


def test_long_leases_overflow_once_they_have_their_share_of_the_host(e2b, start_daemon):
    config = renting(e2b, local=True, more="[host]\nmax_sandboxes = 4\n[leases]\nmax_share = 0.5")
    daemon = start_daemon(config, env=e2b.env)
    made = [Sandbox(daemon, template="python").made for _ in range(3)]
    assert [(each["backend"], each["placement"]) for each in made] == [
        ("local", "committed_host"), ("local", "committed_host"), ("e2b", "overflow")]


def test_below_break_even_work_goes_to_the_cheapest_cloud_and_the_host_can_go(e2b, daytona, start_daemon):
    dear = "[prices.providers.e2b]\nusd_per_vcpu_second = 0.00003"
    config = renting(e2b, daytona, local=True, python=warm(1), placement=RELEASABLE, more=dear)
    daemon = start_daemon(config, env=e2b.env | daytona.env)
    assert where(daemon) == ("daytona", "below_break_even") and e2b.count("create") == 0
    assert daemon.pool(backend="local").items() >= {"ready": 0, "target": 0, "reason": "placed_elsewhere"}.items()
    wait_for(lambda: hosts_wanted(daemon) == 0, "the host to be free")

    def status_while_steady():
        """The daemon goes on measuring, so the figure can move between two readings."""
        before = placement(daemon)["break_even_runs_per_day"]
        status = daemon.cli("status").stdout.decode()
        return placement(daemon)["break_even_runs_per_day"] == before and (before, status)

    break_even, status = wait_for(status_while_steady, "a steady break-even")
    assert f"pays for itself from {break_even:.0f}" in status


def test_host_is_wanted_while_something_needs_it(e2b, start_daemon):
    def config(share="", more=""):
        return config_with(renting(e2b, local=True, placement=f"{RELEASABLE}\n{share}", more=more))

    daemon = start_daemon(renting(e2b, local=True, placement=f"{RELEASABLE}\nlocal_share = 1"), env=e2b.env)
    sandbox = Sandbox(daemon, template="python")
    assert daemon.reload(config()) is None
    assert placement(daemon)["host_needed_for"] == ["1 lease(s) are on it"] and hosts_wanted(daemon) == 1
    sandbox.call("DELETE")
    wait_for(lambda: hosts_wanted(daemon) == 0, "the host to be free")
    assert daemon.reload(config(more="[templates.private]\nruntime = 'bash'")) is None
    assert where(daemon, template="private") == ("local", "pinned") and hosts_wanted(daemon) == 1


def test_backends_and_isolation_are_hard_limits(e2b, daytona, start_daemon):
    more = "[host]\nmax_sandboxes = 1\n[templates.private]\nruntime = 'python'\nwarm_max = 0"
    config = renting(daytona, e2b, local=True, python=warm(0, "isolation = 'vm'"), more=more)
    daemon = start_daemon(config, env=e2b.env | daytona.env)
    assert where(daemon) == ("e2b", "pinned")
    with HeldRun(daemon, "private") as held:
        daemon.send("", "private", max_wait_s=0.5).reply().assert_refusal(429, "queue_timeout", "request's max_wait_s")
        held.release()
    e2b.go_down()
    daemon.send("").reply().assert_refusal(503, "start_failed")
    assert (e2b.count("create"), daytona.count("create")) == (1, 0)


def test_reload_cannot_claim_isolation_or_a_cloud_that_takes_a_restart(e2b, start_daemon):
    daemon = start_daemon()
    stronger = "[backends.docker]\nruntime = 'runsc'\n[templates.new]\nextends = 'shell'\nbackends = ['docker']\n"
    assert "takes a restart" in daemon.reload(config_with(stronger + "isolation = 'gvisor'"))
    assert "takes a restart" in daemon.reload(config_with(renting(e2b, local=True)))
    assert where(daemon) == ("local", "pinned")


def test_longest_wait_justifies_a_dearer_warm_sandbox(e2b, start_daemon):
    slow_here = "prepare = ['sh', '-c', '[ $PWD != /work ] || sleep 2']"
    config = renting(e2b, local=True, python=warm(1, slow_here), placement="committed_hosts = 1\nlocal_share = 0.99")
    daemon = start_daemon(config, env=e2b.env)
    assert where(daemon, max_wait_s=0) == ("local", "local_share")
    assert where(daemon, max_wait_s=0.5) == ("e2b", "max_wait")
    assert where(daemon) == ("local", "local_share")


def test_local_share_is_reloaded(e2b, start_daemon):
    def config(share):
        return renting(e2b, local=True, placement=f"committed_hosts = 1\nlocal_share = {share}",
                       more="[prices.providers.e2b.plans.pro]\nmax_creates = 100")

    daemon = start_daemon(config(0), env=e2b.env)
    for share in (0, 0.25, 1):
        assert daemon.reload(config_with(config(share))) is None
        assert [where(daemon) for _ in range(8)].count(("local", "local_share")) == 8 * share


@pytest.mark.parametrize("outage", ["down", "errors", "hangs"])
def test_failing_cloud_is_taken_out_and_probed_until_it_recovers(e2b, start_daemon, outage):
    daemon = start_daemon(renting(e2b, local=True, placement=RELEASABLE), env=e2b.env)
    assert where(daemon) == ("e2b", "below_break_even")
    daemon.wait_for_pool(backend="e2b", stopping=0)
    if outage == "down":
        e2b.go_down()
    else:
        e2b.inject("create", Fail(503) if outage == "errors" else Delay(11), times=None)
    assert [where(daemon) for _ in range(20)][0] == ("local", "failover")
    assert e2b.count("create") <= 12
    e2b.heal()
    e2b.come_up()
    wait_for(lambda: daemon.pool(backend="e2b")["error"] is None, "a probe to succeed")
    wait_for(lambda: where(daemon) == ("e2b", "below_break_even"), "work to return")
    assert_settled(daemon, e2b)


def test_run_moves_on_from_a_warm_sandbox_that_cannot_be_reached(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, local=True, python=warm(5), placement=RELEASABLE), env=e2b.env)
    daemon.wait_for_pool(backend="e2b", ready=5)
    e2b.go_down()
    assert where(daemon) == ("local", "failover") and hosts_wanted(daemon) == 1
    e2b.come_up()


def test_cloud_that_fails_its_commands_is_taken_out_with_its_warm_sandboxes(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, local=True, python=warm(4), placement=RELEASABLE), env=e2b.env)
    e2b.inject("execute", Fail(503), times=None)
    assert daemon.run("")["status"] == "sandbox_lost"
    assert where(daemon) == ("local", "failover")
    e2b.heal()
    wait_for(lambda: where(daemon) == ("e2b", "below_break_even"), "work to return")


def test_host_is_wanted_while_the_cloud_does_not_answer(e2b, start_daemon):
    e2b.go_down()
    daemon = start_daemon(renting(e2b, local=True, placement=RELEASABLE, backend="sweep_s = 0.2"), env=e2b.env)
    assert hosts_wanted(daemon) == 1
    e2b.come_up()
    wait_for(lambda: hosts_wanted(daemon) == 0, "the cloud to be seen")


def test_time_on_the_way_to_a_cloud_is_not_load(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, local=True, placement=RELEASABLE), env=e2b.env)
    e2b.inject("execute", Delay(1), times=None, when=lambda body: b" put " in body)
    assert all(daemon.run("import time; time.sleep(1)")["run_ms"] > 2000 for _ in range(2))
    time.sleep(1.1)
    assert placement(daemon)["mean_duration_s"] < 1.6


def test_reload_leaves_the_hosts_price_as_the_ledger_has_it(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, local=True, more="[host]\nusd_per_hour = 1"), env=e2b.env)
    assert daemon.reload(config_with(renting(e2b, local=True, more="[host]\nusd_per_hour = 9"))) is None
    assert placement(daemon)["model"]["host_usd_per_month"] == 720


def test_expected_load_decides_at_first_and_history_after_a_restart(e2b, start_daemon):
    def start(expected):
        terms = f"{RELEASABLE}\nexpected_runs_per_day = {expected}\nhysteresis = 0.2"
        return start_daemon(renting(e2b, local=True, placement=terms), env=e2b.env)

    daemon = start(1_000_000)
    break_even = placement(daemon)["break_even_runs_per_day"]
    assert where(daemon) == ("local", "above_break_even")
    wait_for(lambda: placement(daemon)["measured_s"] >= 2, "some history")
    daemon.stop()
    again = start(0.95 * break_even)
    assert placement(again)["measured_s"] >= 2 and where(again) == ("local", "above_break_even")
    again.stop()
    (again.data_dir / "placement.json").write_text('{"hosts": 1, "samples": [{"seconds": -1}]}')
    assert where(start(0.95 * break_even)) == ("e2b", "below_break_even")


def test_rising_and_falling_load_switches_at_the_break_even_that_plan_gives(e2b, start_daemon):
    """The host costs as much as 3 busy sandboxes, and a day is 4 s."""
    prices = """
        [host]
        usd_per_hour = 0.2
        [costs]
        ops_usd_per_month = 0
        [prices]
        host = "m6i.4xlarge"
        [prices.providers.e2b]
        cold_start_s = 0
        billing_increment_s = 0
        plans.pro = { max_creates = 100, usd_per_month = 0 }
        images.base = { vcpus = 1, memory_gib = 1 }
    """
    config = renting(e2b, local=True, python=warm(0, "memory_mib = 1024"), placement=f"{RELEASABLE}\nwindow_s = 4",
                     more=prices)
    daemon = start_daemon(config, env=e2b.env)
    planned = json.loads(daemon.cli("plan", "--duration-s", "2", "--config", daemon.config_file, "--json").stdout)
    even_per_s = planned["break_even_runs_per_day"] / 86400
    assert even_per_s == pytest.approx(1.5, rel=0.01)

    switches, is_over = [], threading.Event()

    def watch():
        while not is_over.wait(0.2):
            now = placement(daemon)
            if not switches or switches[-1]["reason"] != now["reason"]:
                switches.append(now)

    with ThreadPoolExecutor(20) as executor:
        watcher, runs, began = executor.submit(watch), [], time.monotonic()
        while (elapsed := time.monotonic() - began) < 40:
            runs.append(executor.submit(where, daemon, "import time; time.sleep(2)"))
            time.sleep(1 / (even_per_s * (2 - 1.6 * abs(elapsed - 20) / 20)))
        places = [run.result() for run in runs]
        is_over.set()
        watcher.result()

    below, above = ("e2b", "below_break_even"), ("local", "above_break_even")
    assert [place for place, before in zip(places, [None, *places]) if place != before] == [below, above, below]
    for seen in switches[1:]:
        assert seen["runs_per_day"] * seen["mean_duration_s"] / 86400 == pytest.approx(2 * even_per_s, rel=0.25)
    daemon.wait_for_pool(backend="local", ready=0, busy=0)
    assert hosts_wanted(daemon) == 0
