"""Whether the planner's answers are right: that they can be carried out, and that they agree with a daemon's."""

import json
import os
import random
import re

import pytest

from fleets import placement, renting
from harness import cli, environment, table, wait_for
from leases import Sandbox

MONTH_S = 30 * 86400
CATALOGUE_HOST = "[prices]\nhost = 'm6i.4xlarge'\n"  # In place of the machine that runs the tests.
SAME_HOST = CATALOGUE_HOST + "[host]\nusd_per_hour = 0.768\nmemory_mib = 49152\n"


def usd_per_s(vcpus, memory_gib):
    return vcpus * 0.000014 + memory_gib * 0.0000045


def answer_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def assumed(answer, name):
    return answer["assumptions"][name]["value"]


def busy_usd(answer):
    return answer["options"]["all_cloud"]["cloud_busy_usd"]


@pytest.fixture
def plan(tmp_path):
    def run(flags="", config=None, trace=None):
        arguments = flags.split()
        for flag, text in {"--config": config, "--trace": trace}.items():
            if text is not None:
                (tmp_path / flag[2:]).write_text(text)
                arguments += [flag, tmp_path / flag[2:]]
        return answer_of(cli("plan", "--json", *arguments, env=environment(SANDFLEET_DATA_DIR=str(tmp_path / "data"))))

    return run


def poisson_trace(runs_per_day, runs, mean_s=5, together=1):
    chance, at, rows = random.Random(1), 0, []
    for _ in range(runs // together):
        at += chance.expovariate(runs_per_day / together / 86400)
        rows += [f"{at:.3f},{chance.expovariate(1 / mean_s):.3f}\n" for _ in range(together)]
    return "arrival_s,duration_s\n" + "".join(rows)


@table("flags, hosts, cloud_plan", {
    "more starts than e2b allows": ("--duration-s 2 --runs-per-day 300000", 2, None),
    "runs longer than e2b allows": ("--duration-s 200000 --runs-per-day 0.1", 1, None),
    "one host is enough, so no fee is paid": ("--duration-s 30 --runs-per-day 14000", 1, None),
    "overflow is cheaper than a second host": ("--duration-s 60 --runs-per-day 13000", 1, "pro"),
    "a light load": ("--duration-s 60 --runs-per-day 1000", 0, "pro"),
    "a larger plan is cheaper than a host": ("--duration-s 60 --runs-per-day 3000 --plan hobby", 0, "pro"),
})
def test_headline_is_the_cheapest_option_that_can_be_carried_out(plan, flags, hosts, cloud_plan):
    answer = plan(flags)
    best = answer["options"]["best"]
    assert (answer["hosts"], best["plan"], best["limits_exceeded"]) == (hosts, cloud_plan, [])
    possible = [option["monthly_usd"] for option in answer["options"].values() if not option["limits_exceeded"]]
    assert answer["monthly_usd"]["best"] == min(possible)
    assert answer["counts_overheads"] and f"${min(possible):,.2f} a month" in answer["recommendation"]
    assert (answer["runs_per_day"] >= answer["break_even_runs_per_day"]) == (hosts > 0)


def test_dear_host_is_needed_only_where_the_providers_limits_end(plan):
    answer = plan("--duration-s 60 --host-usd-per-hour 3 --slots-per-host 8")
    assert answer["plain"]["break_even_runs_per_day"] is None
    assert answer["break_even_is_at_limit"] and "e2b's limits" in answer["recommendation"]


@table("template, flags, host", {
    "the default size": ("cpu = 2\nmemory_mib = 4096", "", CATALOGUE_HOST),
    "the default size, with the memory that a daemon takes": ("cpu = 2\nmemory_mib = 4096", "", SAME_HOST),
    "a built-in template": ("", "--template python", SAME_HOST),
})
def test_plan_with_and_without_a_config_agrees_with_the_daemon(plan, e2b, start_daemon, template, flags, host):
    for runs_per_day in (3000, 20_000):
        expected = f"committed_hosts = 0\nexpected_runs_per_day = {runs_per_day}\nwindow_s = 86400"
        config = renting(e2b, local=True, python=f"warm_min = 0\n{template}", placement=expected, more=host)
        daemon = start_daemon(config, env=e2b.env)
        wait_for(lambda: not placement(daemon)["host_needed_for"], "the cloud to be seen")
        live = placement(daemon)
        daemon.stop()
        load = f"--duration-s 60 --runs-per-day {live['runs_per_day']:.0f}"
        for answer in (plan(f"{load} {flags}"), plan(load, config=config)):
            assert answer["break_even_runs_per_day"] == pytest.approx(live["break_even_runs_per_day"], rel=1e-6)
            assert assumed(answer, "slots_per_host") == live["model"]["slots_per_host"]
            assert answer["monthly_usd"]["all_cloud"] == pytest.approx(live["model"]["all_cloud_usd_per_month"], 1e-3)
            assert answer["monthly_usd"]["best"] == pytest.approx(live["model"]["best_usd_per_month"], 1e-3)
            assert answer["options"]["best"]["plan"] == live["model"]["best_plan"]
            assert answer["hosts"] == live["hosts_wanted"]
            assert live["local_share"] == (runs_per_day > answer["break_even_runs_per_day"])


@table("host", {"nothing stated": "", "its memory": "host.memory_mib = 1024", "its price": "host.usd_per_hour = 0.096"})
def test_daemon_and_its_config_weigh_the_machine_that_the_ledger_has(plan, e2b, start_daemon, host):
    config = f"{host}\n" + renting(e2b, local=True, python="warm_min = 0\nwarm_max = 0\ncpu = 1")
    daemon = start_daemon(config, env=e2b.env)
    model = placement(daemon)["model"]
    (session,) = daemon.query("SELECT host_usd_per_hour, capacity_bytes FROM sessions")
    assert model["host_usd_per_month"] == pytest.approx(720 * session["host_usd_per_hour"])
    assert model["slots_per_host"] <= min(2 * os.cpu_count(), session["capacity_bytes"] / 2**28)
    answer = plan("--duration-s 60", config=config)
    assert assumed(answer, "slots_per_host") == model["slots_per_host"]
    assert assumed(answer, "host_usd_per_hour") == pytest.approx(session["host_usd_per_hour"])


@table("flags, cheaper", {
    "nothing stated": ("", "--provider e2b --plan hobby"),
    "too long for the free plan": ("--duration-s 7200 --runs-per-day 1", "--provider daytona --plan tier-2"),
    "a stated plan": ("--plan pro", None),
    "nothing is cheaper": ("--provider daytona", None),
})
def test_cheaper_provider_or_plan_is_named(plan, flags, cheaper):
    load = flags if "--duration-s" in flags else f"--duration-s 60 --runs-per-day 100 {flags}"
    named = [warning for warning in plan(load)["warnings"] if "costs less" in warning]
    assert len(named) == bool(cheaper)
    if cheaper:
        assert f"${plan(f'{load} {cheaper}')['monthly_usd']['best']:,.2f} a month: give {cheaper}" in named[0]


@table("flags, config, slots", {
    "by CPU": ("--template python", None, 64),
    "by CPU, with the same host in a config": ("--template python", SAME_HOST, 64),
    "by memory, at the whole limit": ("--vcpus 0.5 --memory-gib 2", SAME_HOST, 24),
    "by a stated overcommit": ("--vcpus 0.5 --memory-gib 2", SAME_HOST + "overcommit = 2", 48),
    "by the cap on sandboxes": ("--template python", "host.max_sandboxes = 2", 2),
    "in three quarters of a catalogue host's memory": ("--host m7i.2xlarge", None, 6),
    "on a machine larger than this one": ("--vcpus 64 --memory-gib 1", "host.memory_mib = 33554432", 256),
    "on a smaller machine": ("--template python", CATALOGUE_HOST + "[host]\nmemory_mib = 6144", 8),
})
def test_hosts_slots(plan, flags, config, slots):
    assert assumed(plan(f"--duration-s 60 {flags}", config=config), "slots_per_host") == slots


def test_configs_host_counts_though_no_template_may_use_a_cloud(plan):
    answer = plan("--duration-s 60 --runs-per-day 1", config="host.usd_per_hour = 2\nplacement.committed_hosts = 1")
    assert (answer["hosts"], answer["monthly_usd"]["best"]) == (1, 2 * 720 + 500)


@table("flags, config, size", {
    "base": ("--template python", None, (2, 0.5)),
    "the interpreter": ("--template python-data", None, (2, 2)),
    "no odd number of vCPUs": ("--vcpus 3 --memory-gib 1", None, (4, 1)),
    "a snapshot": ("--template python --provider daytona", "templates.python.image.daytona = 'snapshot:daytona-medium'",
                   (2, 4)),
    "an image in the config": ("--template python", "prices.providers.e2b.images.base = {vcpus = 4, memory_gib = 3}",
                               (4, 3)),
})
def test_run_is_priced_at_the_size_that_its_image_has(plan, flags, config, size):
    answer = plan(f"--duration-s 60 --runs-per-day 1440 {flags}", config=config)
    assert busy_usd(answer) == pytest.approx(usd_per_s(*size) * MONTH_S)


def test_budget_reserves_for_the_size_that_the_image_has(e2b, start_daemon):
    """The first reservation is for 136 s, so this budget has room for one of `base` and none of the interpreter."""
    def config(image):
        return renting(e2b, python=f"warm_min = 0\nwarm_max = 0\nimage.e2b = '{image}'",
                       more=f"[budget]\ncloud_usd_per_day = {136 * usd_per_s(2, 1.25)}")

    daemon = start_daemon(config("code-interpreter-v1"), env=e2b.env)
    assert b"budget_exhausted" in daemon.send("").reply().body and e2b.count("create") == 0
    daemon.stop()
    assert start_daemon(config("base"), env=e2b.env).run("")["status"] == "ok"


def test_each_run_of_a_trace_is_priced_at_its_own_size(plan):
    small = "".join(f"{minute * 60},30,1,0.5\n" for minute in range(1, 1441))
    trace = f"arrival_s,duration_s,vcpus,memory_gib\n0,30,8,8\n{small}"
    answer = plan(trace=trace)
    assert busy_usd(answer) == pytest.approx(30 * 30 * (usd_per_s(8, 8) + 1440 * usd_per_s(1, 0.5)))
    assert assumed(answer, "slots_per_host") == pytest.approx(1441 / (1 / 4 + 1440 / 32))
    assert busy_usd(plan("--vcpus 2", trace=trace)) == pytest.approx(900 * (usd_per_s(2, 8) + 1440 * usd_per_s(2, 0.5)))


def test_traces_vcpus_are_billed_though_the_image_has_fewer(plan):
    answer = plan("--template python --trace-days 1", trace="arrival_s,duration_s,vcpus\n0,60,8\n")
    assert busy_usd(answer) == pytest.approx(30 * 60 * usd_per_s(8, 0.5))


@table("flags", {"by its arrivals": "", "by --trace-days": "--trace-days 1"})
def test_one_long_run_does_not_stretch_a_trace(plan, flags):
    rows = "".join(f"{hour * 3600},60\n" for hour in range(25))
    assert plan(flags, trace=f"arrival_s,duration_s\n{rows}1,259200\n")["trace"]["span_s"] == 86400


def test_batch_repeats_no_faster_than_its_work_is_done(plan):
    rows = "".join(f"{index / 50},{600 if index < 40 else 2.5}\n" for index in range(100)) + "3,1\n"
    assert plan("", trace=f"arrival_s,duration_s\n{rows}")["trace"]["span_s"] == pytest.approx(241.5, rel=0.01)


def test_long_lived_sandboxes_of_a_ledger_count(start_daemon):
    daemon = start_daemon()
    Sandbox(daemon, template="python").call("DELETE")
    Sandbox(daemon, template="python")
    daemon.stop()
    answer = answer_of(daemon.cli("plan", "--from-ledger", "--json"))
    (leased,) = daemon.query("SELECT sum(duration_us) / 1e6 s FROM intervals WHERE state = 'busy'")
    assert (answer["trace"]["runs"], answer["duration_s"]) == (2, pytest.approx(leased["s"] / 2, rel=0.01))


def test_reports_advice_has_the_terms_that_plan_has(daytona, start_daemon):
    daemon = start_daemon(renting(daytona, local=True, placement="committed_hosts = 2"), env=daytona.env)
    daemon.run("")
    daemon.stop()
    page = daemon.cli("report", "--config", daemon.config_file).stdout.decode()
    assert re.search(r"Provider\s+daytona", page) and re.search(r"Hosts already paid for\s+2", page)
    assert "fewest warm cloud sandboxes" in page


def test_each_run_of_a_ledger_is_priced_at_its_own_size_and_image(start_daemon):
    daemon = start_daemon("[templates.large]\nextends = 'python'\nwarm_min = 0\nmemory_mib = 1024\n"
                          "image.e2b = 'code-interpreter-v1'")
    for template in ["python"] * 9 + ["large"]:
        assert daemon.run("", template=template)["status"] == "ok"
    wait_for(lambda: daemon.get("/v1/costs")["total"]["runs"] == 10, "the runs to be in the ledger")

    def planned(flags):
        return answer_of(daemon.cli("plan", "--from-ledger", "--json", "--config", daemon.config_file, *flags.split()))

    answer = planned("--duration-s 60 --runs-per-day 1440")
    assert busy_usd(answer) == pytest.approx((0.9 * usd_per_s(2, 0.5) + 0.1 * usd_per_s(2, 2)) * MONTH_S)
    unknown = answer_of(daemon.cli("plan", "--from-ledger", "--json", "--template=large", "--duration-s=60",
                                   "--runs-per-day=1440"))
    assert busy_usd(unknown) == pytest.approx(usd_per_s(2, 1) * MONTH_S)
    answer = planned("--runs-per-day 100000")
    assert answer["monthly_usd"]["best"] <= answer["monthly_usd"]["all_local"]


@pytest.mark.parametrize("runs_per_day, runs", [(50, 100), (200, 400), (20_000, 400), (20_000, 20_000)])
def test_sample_of_poisson_traffic_gives_that_traffics_break_even(plan, runs_per_day, runs):
    truth = plan("--duration-s 5")["break_even_runs_per_day"]
    answer = plan(trace=poisson_trace(runs_per_day, runs))
    assert answer["break_even_runs_per_day"] == pytest.approx(truth, rel=0.2)
    low, high = answer["break_even_range"]
    assert truth / 2 < low <= truth <= high < 2 * truth
    assert f"{low:,.0f} to {high:,.0f}" in answer["recommendation"]


def test_times_rounded_to_the_minute_are_not_bursts(plan):
    exact = poisson_trace(5000, 1000)
    rounded = re.sub(r"^[\d.]+", lambda at: str(float(at[0]) // 60 * 60), exact, flags=re.M)
    truth = plan(trace=exact)["break_even_runs_per_day"]
    assert plan(trace=rounded)["break_even_runs_per_day"] == pytest.approx(truth, rel=0.1)


def test_bursts_in_a_thin_sample_still_count(plan):
    truth = plan("--duration-s 5")["break_even_runs_per_day"]
    assert plan(trace=poisson_trace(2000, 400, together=4))["break_even_runs_per_day"] < truth / 2


def test_bursty_trace_is_priced_with_the_pool_that_the_daemon_would_run(plan, tmp_path):
    bursts = [burst * 900 + run / 5 for burst in range(16) for run in range(50)] + [16 * 900]
    answer = plan(trace="arrival_s,duration_s\n" + "".join(f"{at},5\n" for at in bursts))
    env = environment(SANDFLEET_DATA_DIR=str(tmp_path / "data"))
    simulated = answer_of(cli("simulate", tmp_path / "trace", "--cold-start-s", "1", "--json", env=env))
    idle_sandboxes = answer["options"]["all_cloud"]["cloud_idle_usd"] / usd_per_s(2, 4) / MONTH_S
    assert idle_sandboxes == pytest.approx(simulated["waste_s"] / (16 * 900), rel=0.01)
    assert idle_sandboxes < simulated["best_fixed"]["waste_s"] / (16 * 900) / 2
