"""What is asked of a cloud, what it costs, and the budgets."""

import math
import time

import pytest

from cloud import Fail, Ignore
from fleets import USD_PER_S, assert_settled, cloud_total, placement, renting, warm, where
from harness import cli, config_with, environment, table, wait_for
from leases import Sandbox


def test_sandbox_is_ordered_with_no_network_and_a_short_life(cloud, start_daemon):
    daemon = start_daemon(renting(cloud, python=warm(1)), env=cloud.env)
    (create,) = [each for each in cloud.requests if each.kind == "create"]
    assert create.route == {"e2b": "/v2/sandboxes", "daytona": "/api/sandbox"}[cloud.name]
    assert create.json().items() >= {
        "e2b": {"templateID": "base", "allow_internet_access": False, "timeout": 90},
        "daytona": {"buildInfo": {"dockerfileContent": "FROM python:3.12-slim\n"}, "cpu": 1, "memory": 1,
                    "networkBlockAll": True, "ttlMinutes": 2, "autoStopInterval": 2, "autoDeleteInterval": 0},
    }[cloud.name].items()
    (labels,) = cloud.alive().values()
    assert labels["sandfleet_installation"] == (daemon.data_dir / "installation").read_text().strip()


def test_warm_run_uses_only_the_guest_that_was_uploaded(cloud, start_daemon):
    daemon = start_daemon(renting(cloud, python=warm(1)), env=cloud.env)
    assert "/tmp/.sandfleet-" in daemon.output("print(open('/proc/self/cmdline').read())")
    sandbox = Sandbox(daemon, template="python")
    assert "/tmp/.sandfleet-" in sandbox.value("process.argv[1]", "javascript")
    sandbox.request("POST", "/pause").assert_refusal(400, "unsupported", cloud.name)
    assert sandbox.output("echo alive") == "alive\n"


def test_billed_by_the_size_that_is_reported_and_in_whole_increments(cloud, start_daemon):
    daemon = start_daemon(renting(cloud, more=f"[prices.providers.{cloud.name}]\nbilling_increment_s = 60"),
                          env=cloud.env)
    result = daemon.run("")
    assert result["cost_usd"] == pytest.approx(result["run_ms"] / 1000 * USD_PER_S)
    daemon.wait_for_pool(stopping=0)
    assert placement(daemon)["budget"]["day"].items() >= {
        "spent_usd": pytest.approx(60 * USD_PER_S, rel=1e-3), "reserved_usd": 0}.items()
    (group,) = [each for each in daemon.get("/v1/costs?group_by=backend")["groups"] if each["backend"] == cloud.name]
    assert group["cost_usd"] == pytest.approx(60 * USD_PER_S, rel=1e-3)
    assert_settled(daemon, cloud)
    assert daemon.query("SELECT provider_id, vcpus, memory_bytes, billing_increment_us FROM sandboxes") == [
        {"provider_id": id, "vcpus": 1, "memory_bytes": 2**30, "billing_increment_us": 60e6} for id in cloud.tags]


def test_key_reaches_no_log_ledger_reply_or_sandbox(cloud, start_daemon):
    daemon = start_daemon(renting(cloud, more="[templates.here]\nruntime = 'bash'"), env=cloud.env)
    assert cloud.key not in daemon.output("env; cat /proc/*/environ 2>&1; :", "here")
    daemon.output("")
    assert not any(cloud.key.encode() in each.body for each in cloud.requests)
    cloud.inject("create", Fail(401, f"{cloud.key} is not valid"), times=None)
    reply = daemon.send("").reply()
    reply.assert_refusal(503, "start_failed", "HTTP 401: [the key] is not valid")
    assert_settled(daemon, cloud)
    assert not any(cloud.key.encode() in file.read_bytes() for file in daemon.data_dir.iterdir() if file.is_file())


def test_missing_key_is_named(cloud, start_daemon):
    daemon = start_daemon(renting(cloud, backend="api_key_env = 'OUR_KEY'"), env=cloud.env)
    daemon.send("").reply().assert_refusal(503, "template_unavailable", "OUR_KEY")
    assert cloud.requests == []


def test_only_a_stated_warm_min_is_kept_in_a_cloud(e2b, start_daemon):
    assert start_daemon(renting(e2b, python=""), env=e2b.env).pool()["target"] == 0 == e2b.count("create")


def test_command_without_a_daemon_rents_nothing(e2b, tmp_path):
    def run(**parts):
        (tmp_path / "config.toml").write_text(config_with(renting(e2b, placement="committed_hosts = 0", **parts)))
        env = environment(SANDFLEET_DATA_DIR=str(tmp_path), **e2b.env)
        return cli("run", "--config", tmp_path / "config.toml", "-c", "print(1)", env=env)

    assert run(local=True).stdout == b"1\n" and b"sandfleet serve" in run().stderr and e2b.requests == []


def test_doctor_shows_versions_that_differ_and_a_key_that_fails(e2b, tmp_path):
    (tmp_path / "config.toml").write_text(config_with(renting(e2b)))

    def doctor(**env):
        return cli("doctor", "--backend", "e2b", "--config", tmp_path / "config.toml",
                   env=environment(SANDFLEET_DATA_DIR=str(tmp_path), **env))

    refused = doctor(E2B_API_KEY="e2b_" + "0" * 40)
    assert refused.returncode == 1 and b"HTTP 401" in refused.stdout

    # The stand-in has the host's own Python, so the template makes it claim another version there.
    disguise = "echo 'def python_version(): return \"2.7\"' > platform.py"
    prepare = f"prepare = ['sh', '-c', '''{disguise}''']"
    (tmp_path / "config.toml").write_text(config_with(renting(e2b, python=prepare)))
    done = doctor(**e2b.env)
    assert done.returncode == 0 and b"warn  template python has Python 2.7 on e2b, and Python 3." in done.stdout
    assert e2b.alive() == {}


def priced(e2b, budget, **parts):
    """A sandbox costs a dollar a second, and a new one reserves 50 of them."""
    more = f"[prices.providers.e2b]\nusd_per_vcpu_second = 0\nusd_per_gib_second = 1\n[budget]\n{budget}"
    python = parts.pop("python", warm(0)) + "timeout_s = 2\nmemory_mib = 1024"
    return renting(e2b, python=python, backend="renew_s = 1", more=more, **parts)


@table("period, word", {"daily": ("day", "daily"), "monthly": ("month", "monthly")})
def test_budget_refuses_by_name_and_holds_across_a_restart(e2b, start_daemon, period, word):
    config = priced(e2b, f"cloud_usd_per_{period} = 53.5")
    daemon = start_daemon(config, env=e2b.env)
    replies = [daemon.send("").reply() for _ in range(6)]
    assert replies[0].status == 200
    replies[-1].assert_refusal(429, "budget_exhausted", word, f"budget.cloud_usd_per_{period}")
    spent = placement(daemon)["budget"][period]["spent_usd"]
    assert_settled(daemon, e2b)
    assert spent == pytest.approx(cloud_total(daemon, "duration_us * usd_per_second", "e2b"), abs=0.01)

    again = start_daemon(config, env=e2b.env)
    assert placement(again)["budget"][period]["spent_usd"] == pytest.approx(spent, abs=0.01)
    again.send("").reply().assert_refusal(429, "budget_exhausted")
    assert again.reload(config_with(priced(e2b, f"cloud_usd_per_{period} = 1000"))) is None
    assert again.output("print(1)") == "1\n"


def test_at_the_cap_work_stays_local(e2b, start_daemon):
    config = priced(e2b, "cloud_usd_per_day = 1", local=True, placement="committed_hosts = 0")
    daemon = start_daemon(config, env=e2b.env)
    assert where(daemon) == ("local", "budget") and e2b.count("create") == 0
    assert placement(daemon)["hosts_wanted"] == 1


def test_idle_time_and_long_leases_stop_at_the_cap(e2b, start_daemon):
    daemon = start_daemon(priced(e2b, "cloud_usd_per_day = 1000", python=warm(2)), env=e2b.env)
    sandbox = Sandbox(daemon, template="python")
    daemon.wait_for_pool(ready=2)
    cap = math.ceil(placement(daemon)["budget"]["day"]["spent_usd"]) + 35
    assert daemon.reload(config_with(priced(e2b, f"cloud_usd_per_day = {cap}", python=warm(2)))) is None
    wait_for(lambda: not e2b.alive(), "the budget to run out")
    wait_for(sandbox.is_gone, "the lease's end")
    sandbox.request("GET").assert_refusal(404, "sandbox_not_found", "end_reason: budget")
    time.sleep(1)
    assert_settled(daemon, e2b)
    assert cap / 3 < e2b.seconds() <= cloud_total(daemon, "duration_us * usd_per_second", "e2b") + 0.5 <= cap


def test_sandbox_that_outlives_its_expiry_is_ended_at_the_cap(e2b, start_daemon):
    e2b.first_life_s = 300
    e2b.inject("renew", Ignore(), times=None)
    daemon = start_daemon(priced(e2b, "cloud_usd_per_day = 1000"), env=e2b.env)
    sandbox = Sandbox(daemon, template="python")
    assert daemon.reload(config_with(priced(e2b, "cloud_usd_per_day = 6"))) is None
    wait_for(lambda: sandbox.is_gone() and not e2b.alive(), "its end", patience_s=10)
    assert_settled(daemon, e2b)


def test_order_that_is_refused_holds_no_money(daytona, start_daemon):
    daemon = start_daemon(renting(daytona), env=daytona.env)
    daytona.inject("create", Fail(400, "Snapshot not found"), times=None)
    daemon.send("").reply().assert_refusal(503, "start_failed", "Snapshot not found")
    assert placement(daemon)["budget"]["day"]["reserved_usd"] == 0
