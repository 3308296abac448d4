"""Pools that size themselves, live and simulated."""

import json
import random

import pytest

from harness import cli, environment, in_parallel, table

SLOW = '[templates.python]\nwarm_min = 0\nwarm_max = 12\nprepare = ["sleep", "0.5"]\n'


def hint(daemon, body, template="python"):
    return daemon.request("POST", f"/v1/pools/{template}/hints", body)


def test_hint_warms_an_empty_pool_up_to_warm_max(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_min = 0\nwarm_max = 3")
    assert hint(daemon, None).result().items() >= {"target": 1, "reason": "hint", "hinted_runs": 1}.items()
    daemon.wait_for_pool(ready=1)
    assert daemon.run("print(1)")["warm"]
    assert hint(daemon, '{"runs": 500, "within_s": 60}').result()["target"] == 3
    daemon.wait_for_pool(ready=3, reason="warm_max", hinted_runs=500)
    assert b"held down by warm_max" in daemon.cli("status").stdout
    assert b'reason="warm_max",template="python"} 1' in daemon.request("GET", "/metrics").body


@table("body, mention", {
    "no runs": ('{"runs": 0}', "runs"),
    "part of a run": ('{"runs": 1.5}', "runs"),
    "text": ('{"within_s": "10"}', "within_s"),
    "too long": ('{"within_s": 1e9}', "3600"),
    "a slip": ('{"run": 1}', "unknown field"),
    "a list": ("[]", "object"),
})
def test_bad_hint_is_refused(daemon, body, mention):
    hint(daemon, body).assert_refusal(400, "invalid_field", mention)


def test_hint_needs_a_template_and_the_key(daemon):
    hint(daemon, None, "cobol").assert_refusal(400, "unknown_template", "cobol")
    hint(daemon, None, "python/more").assert_refusal(404, "not_found")
    daemon.request("POST", "/v1/pools/python/hints", headers={}).assert_refusal(401, "unauthorized")


def test_pool_resumes_from_what_it_had_learned(start_daemon):
    daemon = start_daemon(SLOW)
    in_parallel(daemon.run, ["print(1)"] * 24, workers=6)
    daemon.stop()
    again = start_daemon(SLOW)
    pool = again.pool()
    assert pool["target"] > 1 and pool["start_ms"] >= 500 and pool["hit_rate"] < 1
    again.stop()

    (daemon.data_dir / "pools.json").write_text("{")
    afresh = start_daemon(SLOW)
    assert afresh.pool()["target"] == 0 and "pools.json cannot be read" in afresh.log()


def test_drained_pool_never_borrows_from_one_with_the_same_runtime(start_daemon):
    daemon = start_daemon("""
        [templates.python]
        warm_min = 3
        warm_max = 3
        env.WHO = "python"
        [templates.twin]
        extends = "python"
        warm_min = 1
        warm_max = 1
        env.WHO = "twin"
    """)
    results = in_parallel(lambda code: daemon.run(code, "twin"), ["import os; print(os.environ['WHO'])"] * 16, 8)
    assert {result["stdout"] for result in results} == {"twin\n"} and not all(result["warm"] for result in results)
    untouched = daemon.query("SELECT end_reason FROM sandboxes WHERE template = 'python'")
    assert untouched == [{"end_reason": None}] * 3


def test_bench_sends_runs_at_the_times_of_a_trace(daemon):
    trace = b"arrival_s\n101\n100\n100.5\n101\n"
    done = daemon.cli("bench", "--trace", "-", "--speed", "2", "--json", "--samples", stdin=trace)
    assert done.returncode == 0, done.stderr
    assert sorted(sample["due_ms"] for sample in json.loads(done.stdout)["samples"]) == [0, 250, 500, 500]


@pytest.fixture
def simulate(tmp_path):
    def run(times, *flags):
        text = "".join(f"{time}\n" for time in ["arrival_s", *times])
        return cli("simulate", "-", *flags, env=environment(SANDFLEET_DATA_DIR=str(tmp_path)), stdin=text.encode())

    return run


def test_simulate_a_fixed_pool(simulate):
    answer = json.loads(simulate([1, 2, 3, 3, 9], "--fixed", "1", "--json").stdout)
    assert answer.items() >= {"arrivals": 5, "hits": 3, "idle_s": 5, "waste_s": 5}.items()
    assert answer["best_fixed"]["fixed_size"] == 3


def test_simulate_sets_the_adaptive_pool_beside_fixed_ones(simulate):
    generator = random.Random(1)
    times = [generator.uniform(0, 3000) for _ in range(1000)] + [generator.uniform(900, 1200) for _ in range(3000)]
    answer = json.loads(simulate(times, "--hit-target", "0.95", "--json").stdout)
    assert answer["hit_rate"] >= 0.95 and answer["waste_over_best_fixed"] < 0.7
    assert json.loads(simulate(times, "--creates-per-s", "1", "--json").stdout)["hit_rate"] < 0.7
    assert b"Hit rate against idle cost" in simulate(times, "--html", "-").stdout
    assert simulate(times, "--csv").stdout.splitlines()[1].startswith(b"adaptive,")


def test_simulate_a_single_run(simulate):
    assert b"0% of 1 run" in simulate([0]).stdout.replace(b"\n", b" ")


@table("times, flags, mention", {
    "a percentage": ([0], "--hit-target 99", b"--hit-target must be from 0.5"),
    "no start time": ([0], "--cold-start-s nan", b"--cold-start-s"),
    "a negative size": ([0], "--fixed -1", b"--fixed"),
    "years": ([0, 10**8], "", b"the limit is 366"),
})
def test_simulate_refuses(simulate, times, flags, mention):
    done = simulate(times, *flags.split())
    assert done.returncode == 1 and mention in done.stderr
