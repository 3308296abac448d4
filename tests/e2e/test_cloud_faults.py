"""Faults of cloud sandboxes. After each, no sandbox is left and the ledger agrees with the provider's seconds."""

import json
import re
import signal
import time
from pathlib import Path

import pytest

from cloud import Delay, DelayReply, Fail, Ignore, LoseReply
from fleets import assert_settled, begin, cloud_total, end_reasons, renting, wait_for_end, warm, where
from harness import in_parallel, wait_for
from leases import Sandbox


@pytest.fixture
def rent(cloud, start_daemon):
    def start(ready=True, **parts):
        return start_daemon(renting(cloud, **parts), env=cloud.env, ready=ready)

    return start


def test_sandbox_that_fails_its_warm_up_is_deleted_and_charged(cloud, rent):
    daemon = rent()
    cloud.inject("upload", Delay(1.5))
    cloud.inject("execute", Fail(500, "broken"))
    assert daemon.output("print(1)") == "1\n"
    assert_settled(daemon, cloud)
    assert end_reasons(daemon) == ["start_failed", "used"] and cloud.seconds() > 1.5


def test_caller_leaves_during_a_slow_create(cloud, rent):
    daemon = rent()
    cloud.inject("create", DelayReply(2))
    with daemon.send(""):
        wait_for(cloud.alive, "the create")
    wait_for_end(daemon, "evicted")
    assert_settled(daemon, cloud)


def test_sandbox_whose_reply_is_lost_is_found_by_its_label(cloud, rent):
    daemon = rent()
    others = [cloud.plant({"sandfleet_installation": "other", "sandfleet_sandbox": "2"}), cloud.plant({})]
    daemon.output("")  # So that the next create goes over a connection that has been used.
    cloud.inject("create", LoseReply())
    assert daemon.output("print(1)") == "1\n" and cloud.count("create") == 3
    assert_settled(daemon, cloud, others)
    assert end_reasons(daemon) == ["used", "start_failed", "used"]


@pytest.mark.parametrize("fault", [DelayReply(30), Delay(6)], ids=["made before the restart", "made after it"])
def test_daemon_killed_during_a_slow_create(cloud, rent, fault):
    others = [cloud.plant({"sandfleet_installation": "other", "sandfleet_sandbox": "1"})]
    cloud.inject("create", fault)
    daemon = rent(python=warm(1), ready=False)
    wait_for(lambda: cloud.count("create"), "the create")
    time.sleep(3)
    daemon.kill()
    time.sleep(1.5)
    again = rent(backend="sweep_s = 2")
    wait_for(lambda: len(cloud.tags) == 2 and len(cloud.alive()) == 1, "the sweep")
    assert_settled(again, cloud, others)


def test_sandboxes_of_a_killed_daemon_are_charged_to_their_real_end(cloud, rent):
    daemon = rent(python=warm(2))
    pending, _ = begin(daemon, "import time; time.sleep(100)")
    daemon.kill()
    pending.close()
    time.sleep(3)
    again = rent()
    wait_for(lambda: not cloud.alive(), "the sweep")
    assert_settled(again, cloud)
    assert cloud.seconds() > 6 and "daemon_killed" in end_reasons(again)


def test_dead_daemon_stops_costing_at_the_expiry(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, python=warm(2, "timeout_s = 2"), backend="renew_s = 1"), env=e2b.env)
    wait_for(lambda: e2b.count("renew") >= 2, "renewals")
    time.sleep(0.5)
    daemon.kill()
    wait_for(lambda: not e2b.alive(), "their expiry", patience_s=6)
    time.sleep(2)
    again = start_daemon(renting(e2b), env=e2b.env)
    wait_for_end(again, "daemon_killed")
    assert_settled(again, e2b)


@pytest.mark.parametrize("fault", [Ignore(), Fail(409, "Sandbox state change in progress")], ids=["ignored", "stuck"])
def test_delete_is_repeated_and_the_slot_stays_counted(cloud, rent, fault):
    plan = f"[prices.providers.{cloud.name}]\nplan = 'one'\nplans.one = {{ usd_per_month = 0, max_sandboxes = 1 }}"
    daemon = rent(more=plan)
    cloud.inject("delete", fault, times=None)
    daemon.output("")
    waiting = daemon.send("print(2)")
    wait_for(lambda: cloud.count("delete") >= 4, "more deletes")
    assert daemon.pool()["stopping"] == 1 and cloud.count("create") == 1
    cloud.heal()
    assert waiting.reply().result()["stdout"] == "2\n" and cloud.most_alive == 1
    assert_settled(daemon, cloud)


def test_sandbox_in_an_error_state_is_deleted(daytona, start_daemon):
    daytona.start_state = "error"
    daemon = start_daemon(renting(daytona), env=daytona.env)
    daemon.send("").reply().assert_refusal(503, "start_failed", "state is error")
    assert_settled(daemon, daytona)


def test_forty_runs_keep_to_one_create_a_second_and_twenty_alive(e2b, start_daemon):
    e2b.limit(creates_per_s=1, alive=20)
    config = renting(e2b, more="[prices.providers.e2b]\nplan = 'hobby'\n[queue]\nmax_wait_s = 70")
    daemon = start_daemon(config, env=e2b.env)
    assert in_parallel(lambda n: daemon.output(f"print({n})"), range(40), 40) == [f"{n}\n" for n in range(40)]
    assert e2b.count("create") <= 44
    assert_settled(daemon, e2b)


def test_limits_that_the_config_does_not_know_cause_no_flood(cloud, rent):
    cloud.limit(creates_per_s=1, alive=2)
    daemon = rent()
    assert in_parallel(lambda _: daemon.output("import time; time.sleep(1)"), range(5), 5) == [""] * 5
    assert cloud.count("create") <= 20 and daemon.pool()["error"] is None
    assert_settled(daemon, cloud)


def test_what_a_limit_holds_back_is_placed_elsewhere(e2b, start_daemon):
    e2b.limit(creates_per_s=1, alive=20)
    config = renting(e2b, local=True, placement="committed_hosts = 0", more="[prices.providers.e2b]\nplan = 'hobby'")
    daemon = start_daemon(config, env=e2b.env)
    assert set(in_parallel(lambda _: where(daemon), range(40), 40)) == {
        ("e2b", "below_break_even"), ("local", "overflow")}
    assert sum(each.status == 429 for each in e2b.requests) <= 2
    assert_settled(daemon, e2b)


def test_sandbox_with_too_little_life_is_renewed_before_its_run(cloud, rent):
    cloud.first_life_s = 2
    daemon = rent(python=warm(1))
    result = daemon.run("import time; time.sleep(5)")
    assert (result["status"], result["warm"]) == ("ok", True)
    assert_settled(daemon, cloud)


def test_sandbox_that_cannot_be_renewed_is_not_handed_out(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, python=warm(1, "timeout_s = 6"), backend="renew_s = 2"), env=e2b.env)
    e2b.inject("renew", Fail(500), times=None)
    wait_for_end(daemon, "expiring")
    assert daemon.run("import time; time.sleep(5)")["status"] == "ok"
    assert_settled(daemon, e2b)


def test_pool_outlives_the_expiry_of_its_sandboxes(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, python=warm(2, "timeout_s = 2"), backend="renew_s = 2"), env=e2b.env)
    first = e2b.alive().keys()
    assert all(e2b.expires_in(id) <= 6 for id in first)
    time.sleep(7)
    assert e2b.alive().keys() == first and daemon.run("")["warm"]
    assert_settled(daemon, e2b)


def test_warm_sandboxes_that_vanish_without_traffic_are_replaced(cloud, rent):
    daemon = rent(python=warm(2))
    for id in cloud.alive():
        cloud.vanish(id)
    wait_for(lambda: len(cloud.alive()) == 2 == daemon.pool()["ready"], "their successors")
    assert daemon.run("")["warm"]
    assert_settled(daemon, cloud)


def test_daemon_that_was_frozen_past_the_expiry_charges_only_up_to_it(e2b, start_daemon):
    daemon = start_daemon(renting(e2b, python=warm(1, "timeout_s = 2"), backend="renew_s = 2"), env=e2b.env)
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        wait_for(lambda: not e2b.alive(), "its expiry")
        time.sleep(2)
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    assert daemon.output("print(1)") == "1\n"
    assert_settled(daemon, e2b)


def test_sandbox_that_vanishes_mid_run_is_lost_and_not_run_again(cloud, rent):
    daemon = rent(local=True, placement="committed_hosts = 0")
    pending, events = begin(daemon, "import time; time.sleep(100)")
    with pending:
        cloud.vanish(*cloud.alive())
        *output, (_, result) = events
    assert result["status"] == "sandbox_lost" and not any("begun" in data["data"] for _, data in output)
    time.sleep(1.5)
    assert_settled(daemon, cloud)
    assert end_reasons(daemon) == ["used"]


def test_code_that_may_have_started_unheard_is_not_run_again(cloud, rent):
    daemon = rent(python=warm(1), local=True, placement="committed_hosts = 0")
    (id,) = cloud.alive()
    cloud.inject("execute", Delay(30), when=lambda body: b" put " in body)
    pending = daemon.send("print(1)")
    wait_for(lambda: any(b" put " in each.body for each in cloud.requests), "the code to be on its way")
    cloud.vanish(id)
    assert pending.reply().result().items() >= {"status": "sandbox_lost", "backend": cloud.name}.items()


def test_lost_replies_neither_repeat_a_command_nor_lose_its_output(cloud, rent):
    daemon = rent()
    sandbox = Sandbox(daemon, template="python")
    for verb in (b" put ", b" take "):
        cloud.inject("execute", LoseReply(), times=2, when=lambda body, verb=verb: verb in body)
    for count in range(1, 4):
        assert sandbox.output("echo >> lines; sleep 0.1; wc -l < lines") == f"{count}\n"
    assert all(each.times == 0 for each in cloud.injections)
    cloud.go_down()
    time.sleep(1)
    cloud.come_up()
    assert sandbox.output("wc -l < lines") == "3\n"
    assert_settled(daemon, cloud)


def test_end_that_cannot_be_confirmed_is_left_to_the_next_daemon(cloud, rent):
    daemon = rent(python=warm(1))
    cloud.inject("delete", Fail(503), times=None)
    daemon.stop()
    assert end_reasons(daemon) == [None] and len(cloud.alive()) == 1
    cloud.heal()
    assert_settled(rent(), cloud)


def test_stray_with_our_label_is_removed_and_charged(cloud, rent):
    daemon = rent(python=warm(1), backend="sweep_s = 2")
    (own, labels), = cloud.alive().items()
    cloud.plant(labels)
    wait_for_end(daemon, "stray")
    assert list(cloud.alive()) == [own]
    assert_settled(daemon, cloud)


def frame_type(name):
    header = (Path(__file__).parents[2] / "guest/frame.hpp").read_text()
    return 1 + re.findall(r"^  (\w+)(?: = 1)?,", header.partition("enum class FrameType")[2], re.M).index(name)


@pytest.mark.parametrize("failure", [1, 2], ids=["files", "start"])
def test_program_that_forges_a_failure_to_start_is_not_run_again(cloud, rent, failure):
    daemon = rent()
    result = daemon.run(f"""
        import glob, struct, time
        print('ran')
        time.sleep(0.3)
        frame = struct.pack('<BBIIIII', 1, {frame_type("failed")}, 1, 12, {failure}, 0, 0)
        open(glob.glob('/tmp/.sandfleet-*/out')[0], 'wb', 0).write(frame)
        time.sleep(10)
    """)
    assert (result["status"], result["stdout"], cloud.count("create")) == ("sandbox_lost", "ran\n", 1)


def test_sandboxes_that_are_lost_as_soon_as_they_start_are_not_bought_in_a_loop(cloud, rent):
    cloud.inject("execute", Fail(500), times=None, when=lambda body: b" take " in body)
    daemon = rent(python=warm(1))
    wait_for(lambda: cloud.count("create") >= 7, "several starts")
    time.sleep(3)
    assert cloud.count("create") <= 8 and "lost soon after" in daemon.log()


def test_program_that_prints_all_the_time_makes_few_requests(cloud, rent):
    began = time.monotonic()
    assert rent().output("import time\nfor _ in range(250): print(); time.sleep(0.02)") == "\n" * 250
    assert cloud.count("execute") <= 25 + 10 * (time.monotonic() - began)


def test_delete_that_is_accepted_and_ignored_does_not_stop_the_charge(cloud, rent):
    daemon = rent()
    cloud.inject("delete", Ignore())
    cloud.inject("delete", Fail(404))
    cloud.inject("delete", Fail(503), times=3)
    daemon.output("")
    daemon.wait_for_pool(stopping=0)
    assert_settled(daemon, cloud)
    assert end_reasons(daemon) == ["used"] and cloud.seconds() > 3


def test_sandbox_that_may_have_been_made_is_kept_on_the_books_until_a_list_rules_it_out(cloud, rent):
    daemon = rent(backend="sweep_s = 0.5")
    cloud.inject("list", Fail(500), times=None)
    cloud.inject("create", LoseReply())
    daemon.output("")
    time.sleep(2)
    assert end_reasons(daemon)[0] is None
    cloud.heal()
    wait_for(lambda: not cloud.alive(), "its removal")
    assert_settled(daemon, cloud)


def test_second_crash_loses_no_seconds(cloud, rent):
    rent(python=warm(1)).kill()
    cloud.go_down()
    rent().kill()
    time.sleep(3)
    cloud.vanish(*cloud.alive())
    cloud.come_up()
    last = rent()
    wait_for_end(last, "daemon_killed")
    assert cloud_total(last, "duration_us", cloud.name) >= cloud.seconds()


def test_provider_that_hangs_does_not_hold_up_a_stop(cloud, rent):
    daemon = rent(python=warm(1))
    for kind in ("delete", "get", "list"):
        cloud.inject(kind, Delay(100), times=None)
    began = time.monotonic()
    daemon.stop()
    assert time.monotonic() - began < 15 and end_reasons(daemon) == [None]


def test_creates_with_one_key_make_one_sandbox(cloud, rent):
    daemon = rent()
    cloud.inject("create", Delay(1))
    headers = daemon.authorization | {"Idempotency-Key": "same"}
    made = in_parallel(lambda _: daemon.request("POST", "/v1/sandboxes", json.dumps({"template": "python"}), headers),
                       range(2), 2)
    assert made[0].json()["id"] == made[1].json()["id"] and cloud.count("create") == 1


def test_run_whose_supervisor_is_killed_is_lost(rent):
    assert rent().run("import os, time; os.kill(os.getppid(), 9); time.sleep(100)")["status"] == "sandbox_lost"
