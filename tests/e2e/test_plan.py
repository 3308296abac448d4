import csv
import io
import json

import pytest

from harness import cli, environment, table

SIXTY_SECONDS = ("--duration-s", "60")
WORKED_CASE = (*SIXTY_SECONDS, "--runs-per-day", "15000")


@pytest.fixture
def plan(tmp_path):
    def run(*arguments, **options):
        return cli("plan", *arguments, env=environment(SANDFLEET_DATA_DIR=str(tmp_path / "data")), **options)

    return run


def answer_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_answers_with_its_assumptions_and_the_plain_formula_beside_it(plan):
    answer = answer_of(plan(*WORKED_CASE, "--json"))
    plain = answer["plain"]
    assert plain["break_even_runs_per_day"] == pytest.approx(12850.6, abs=0.1)
    assert plain["break_even_sandbox_hours_per_day"] == pytest.approx(12850.6 / 60, abs=0.01)
    assert plain["monthly_usd"] == pytest.approx({"all_cloud": 1392, "all_local": 1605.92, "best": 1238.42}, abs=0.01)
    assert answer["hosts"] == 2
    assert answer["monthly_usd"]["all_cloud"] > 1392 + 119
    assert answer["usd_per_1000_runs"] == pytest.approx(answer["monthly_usd"]["best"] / 450)
    assert all(each["source"] for each in answer["assumptions"].values() if not isinstance(each["value"], str))
    assert len({row["input"] for row in answer["sensitivity"]}) == 4

    text = plan(*WORKED_CASE).stdout.decode()
    figures = f"{answer['break_even_runs_per_day']:,.0f}", f"${answer['monthly_usd']['best']:,.2f}"
    assert all(figure in text for figure in (*figures, "m6i.4xlarge", "e2b.dev")) and "12,851" not in text


@table("flags, break_even", {
    "operations": ("--ops-usd-per-month 0", 6678),
    "size": ("--vcpus 2 --memory-gib 0.5", 24121),
    "a fee is on both sides": ("--plan-usd-per-month 900", 12851),
    "never": ("--host-usd-per-hour 1.5 --slots-per-host 8", None),
})
def test_flags_move_the_plain_break_even(plan, flags, break_even):
    answer = answer_of(plan(*SIXTY_SECONDS, *flags.split(), "--json"))
    assert answer["plain"]["break_even_runs_per_day"] == pytest.approx(break_even, abs=1)
    assert answer["hosts"] is None


def test_takes_prices_and_templates_from_the_config(plan, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text("costs.ops_usd_per_month = 0\nprices.host = 'm6i.4xlarge'\n"
                      "[templates.python]\ncpu = 2\nmemory_mib = 4096")
    answer = answer_of(plan(*SIXTY_SECONDS, "--template", "python", "--config", config, "--json"))
    assert answer["plain"]["break_even_runs_per_day"] == pytest.approx(6678, abs=1)


def test_gives_the_month_of_a_change_and_of_payback(plan):
    growing = answer_of(plan(*SIXTY_SECONDS, "--runs-per-day", "5000", "--growth", "10%", "--json"))
    assert growing["growth"]["changes_in_month"] == 10  # 5,000 x 1.1^10 is the first above 11,882.
    bought = answer_of(plan(*WORKED_CASE, "--host-usd-per-hour", "0", "--host-upfront-usd", "5000", "--json"))
    assert bought["payback_month"] == 8


def test_replays_a_trace_with_its_peak_and_warns_of_a_limit(plan):
    rows = "".join(f"{hour * 3600},60\n" * 40 for hour in range(25))
    answer = answer_of(plan("--trace=-", "--exact-times", "--json", stdin=f"arrival_s,duration_s\n{rows}".encode()))
    assert answer["trace"] == {"runs": 1000, "span_s": 86400, "peak_runs": 40}
    assert answer["counts_overheads"]
    assert {"limit": "max_creates", "needed": 40, "allowed": 5} in answer["options"]["all_cloud"]["limits_exceeded"]
    assert answer["warnings"]


def test_replays_the_ledger(start_daemon):
    daemon = start_daemon()
    for _ in range(3):
        daemon.run("import time; time.sleep(0.1)")
    daemon.wait_for_pool(busy=0, stopping=0)
    daemon.get("/v1/costs")  # Commits what is pending.
    answer = answer_of(daemon.cli("plan", "--from-ledger", "--json"))
    assert answer["trace"]["runs"] == 3
    assert answer["duration_s"] == pytest.approx(daemon.query("SELECT avg(run_us) / 1e6 s FROM runs")[0]["s"], rel=0.05)


def test_focus_charges_add_up_to_the_best_plan(plan):
    rows = list(csv.DictReader(io.StringIO(plan(*WORKED_CASE, "--focus").stdout.decode())))
    best_usd = answer_of(plan(*WORKED_CASE, "--json"))["monthly_usd"]["best"]
    assert sum(float(row["BilledCost"]) for row in rows) == pytest.approx(best_usd, abs=0.01)


@table("flags, cause", {
    "no work": ("", "--duration-s"),
    "zero duration": ("--duration-s 0", "--duration-s"),
    "not finite": ("--duration-s nan", "--duration-s"),
    "negative volume": ("--duration-s 1 --runs-per-day -1", "--runs-per-day"),
    "no slots": ("--duration-s 1 --slots-per-host 0", "--slots-per-host"),
    "infinite price": ("--duration-s 1 --host-usd-per-hour inf", "--host-usd-per-hour"),
    "unknown provider": ("--duration-s 1 --provider x", "daytona"),
    "unknown template": ("--duration-s 1 --template pyton", "python"),
    "a column without a trace": ("--duration-s 1 --time-column t", "--time-column goes with --trace"),
    "a unit for a ledger": ("--from-ledger --duration-unit ms", "--duration-unit goes with --trace"),
    "a zone without dates": ("--duration-s 1 --timezone UTC", "--timezone"),
    "a term without a price": ("--duration-s 1 --host-term-months 12", "--host-upfront-usd"),
    "two sizes for the pool": ("--duration-s 1 --hit-target 0.9 --cloud-warm 2", "--cloud-warm"),
    "two sources": ("--trace x --from-ledger", "--from-ledger"),
    "no ledger": ("--from-ledger", "no daemon has used"),
    "two forms": ("--duration-s 1 --json --csv", "--csv"),
})
def test_refuses_by_name(plan, flags, cause):
    done = plan(*flags.split())
    assert (done.returncode != 0, done.stdout) == (True, b"")
    assert cause in done.stderr.decode()
