import csv
import io
import json
import runpy
from pathlib import Path

import pytest

from harness import HeldRun, config_with, copy_data_folder, serving, table, wait_for

HOSTILE_LABEL = '=HYPERLINK("x")</script><img src=x>'


def report(daemon, *arguments):
    done = daemon.cli("report", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def report_json(daemon, *arguments):
    return json.loads(report(daemon, *arguments, "--json"))


def report_rows(daemon, *arguments):
    return list(csv.DictReader(io.StringIO(report(daemon, *arguments))))


@pytest.fixture
def spent(start_daemon):
    """A daemon that has served three labelled runs and stopped."""
    daemon = start_daemon("host.usd_per_hour = 3600\ncosts = {ops_usd_per_month = 500, timezone = 'Asia/Kolkata'}")
    for team in ("red", "red", HOSTILE_LABEL):
        daemon.run("pass", labels={"team": team})
    daemon.stop()
    return daemon


def test_every_form_gives_the_ledgers_amounts_and_keeps_labels_text(spent):
    by_team = ("--group-by", "label:team")
    answer = report_json(spent, *by_team)
    total = answer["total"]
    assert answer["timezone"] == "Asia/Kolkata"
    assert {group["label:team"]: group["runs"] for group in answer["groups"]} == {None: 0, "red": 2, HOSTILE_LABEL: 1}
    [ledger] = spent.query("SELECT sum(duration_us * usd_per_second) / 1e6 usd FROM intervals")
    [session] = spent.query("SELECT (heartbeat_us - started_us) / 1e6 seconds FROM sessions")
    assert total["cost_usd"] == pytest.approx(ledger["usd"])
    assert total["cost_usd"] + total["unused_host_usd"] == pytest.approx(session["seconds"])
    assert total["operations_usd"] > 0

    rows = report_rows(spent, *by_team, "--csv")
    assert {row["label:team"] for row in rows} == {"", "red", "'" + HOSTILE_LABEL}
    assert sum(float(row["total_usd"]) for row in rows) == pytest.approx(total["total_usd"])
    charges = report_rows(spent, *by_team, "--focus")
    assert sum(float(row["BilledCost"]) for row in charges) == pytest.approx(total["total_usd"])
    assert HOSTILE_LABEL in report(spent, *by_team)
    page = report(spent, *by_team, "--html", "-")
    assert "&lt;img src=x&gt;" in page and "<img" not in page


def test_the_api_groups_as_the_command_does_and_counts_live_sandboxes(start_daemon):
    daemon = start_daemon()

    def busy_s(answer):
        return sum(group["busy_s"] for group in answer["groups"] if group["label:job"] == "a b")

    with HeldRun(daemon, labels={"job": "a b"}):
        first = busy_s(daemon.get("/v1/costs?last=1h&group_by=day,label:job&timezone=Europe/Berlin"))
        second = busy_s(report_json(daemon, "--group-by", "label:job"))
        assert 0 < first < second < busy_s(daemon.get("/v1/costs?group_by=label:job"))


@table("query, name", {
    "unknown": ("colour=red", "colour"),
    "time": ("from=soon", "from"),
    "twice": ("last=1h&last=2h", "last"),
    "dimension": ("group_by=colour", "group_by"),
    "zone": ("timezone=../../etc/passwd", "timezone"),
})
def test_the_api_refuses_a_bad_parameter(daemon, query, name):
    daemon.request("GET", f"/v1/costs?{query}").assert_refusal(400, "invalid_field", name)


def test_a_daemon_rolls_up_by_itself_and_the_totals_stay(start_daemon):
    daemon = start_daemon()
    daemon.run("pass")
    before = daemon.get("/v1/costs")["total"]
    wait_for(lambda: daemon.query("SELECT 1 FROM rollups WHERE runs = 1"), "a roll-up")
    after = daemon.get("/v1/costs")["total"]
    assert (after["runs"], after["busy_s"]) == (1, before["busy_s"])


def test_the_benchmarks_made_up_runs_fit_the_schema(spent):
    history = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/history.py"))
    history["add_runs"](spent.data_dir / "ledger.db", 100)
    assert sum(group["runs"] for group in report_json(spent, "--last=31d")["groups"]) == 103


def test_adds_up_several_folders_but_no_ledger_twice(spent, tmp_path):
    (tmp_path / "other").mkdir()
    with serving(tmp_path / "other", config_with()) as other:
        other.run("pass")
        assert report_json(spent, "--data-dir", spent.data_dir, "--data-dir", other.data_dir)["total"]["runs"] == 4
    copy = copy_data_folder(spent.data_dir, tmp_path / "copy")
    refused = spent.cli("report", "--data-dir", spent.data_dir, "--data-dir", copy)
    assert refused.returncode != 0 and b"count twice" in refused.stderr


def test_an_adjustment_settles_a_bill_that_differs(spent, tmp_path):
    bill = tmp_path / "bill.csv"
    bill.write_text("Date,Amount\n2026-01-02,0\n2026-01-03,12.50\n")
    reconcile = ("--reconcile", bill, "--backend", "e2b")
    differing = spent.cli("report", *reconcile, "--json")
    assert differing.returncode == 2
    assert [day["day"] for day in json.loads(differing.stdout)["days"] if day["differs"]] == ["2026-01-03"]

    adjusted = spent.cli("adjust", "--usd", "12.5", "--date", "2026-01-03", "--backend", "e2b", "--reason", "old rate")
    assert adjusted.returncode == 0, adjusted.stderr
    assert report_json(spent, *reconcile)["days_that_differ"] == 0
    assert "old rate" in report(spent)
    assert b"--reason" in spent.cli("adjust", "--usd", "1").stderr
