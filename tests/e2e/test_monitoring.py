"""The dashboard in Chromium, and the metrics and the alert rules under promtool."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from fleets import renting
from harness import need, need_program
from leases import as_tenant, described

ROOT = Path(__file__).parents[2]


@pytest.fixture
def promtool():
    need(program := os.environ.get("PROMTOOL") or shutil.which("promtool"), "promtool, which scripts/test fetches")

    def check(*arguments, given=None):
        done = subprocess.run([program, *arguments], input=given, capture_output=True)
        assert done.returncode == 0, (done.stdout + done.stderr).decode()

    return check


def test_metrics_are_sound_and_have_all_that_the_alerts_use(promtool, e2b, start_daemon):
    daemon = start_daemon(renting(e2b, local=True, more="[budget]\ncloud_usd_per_day = 1"), env=e2b.env)
    daemon.output("")
    daemon.send("", "absent").reply()
    metrics = daemon.request("GET", "/metrics").body
    promtool("check", "metrics", given=metrics)
    used = set(re.findall(r"sandfleet_\w+", (ROOT / "deploy/prometheus/alerts.yml").read_text()))
    assert used and used <= set(re.findall(r"(?m)^sandfleet_\w+", metrics.decode()))


def test_each_alert_fires_when_it_should(promtool):
    promtool("check", "rules", ROOT / "deploy/prometheus/alerts.yml")
    promtool("test", "rules", Path(__file__).parent / "alerts_test.yml")


def test_activity(start_daemon):
    daemon = start_daemon()
    runs = [daemon.run("import time; time.sleep(0.05)") for _ in range(3)]
    activity = described(daemon, "GET", "/v1/activity").result()
    assert [run["id"] for run in activity["runs"]] == [run["id"] for run in reversed(runs)]
    assert activity["total"]["runs"] == sum(step["runs"] for step in activity["steps"]) == 3
    assert activity["total"]["p50_ms"] > 50 and activity["load"]["break_even_runs_per_day"] > 0
    assert as_tenant(daemon, "acme").request("GET", "/v1/activity").status == 403


def test_dashboard(e2b, start_daemon, tmp_path):
    need((ROOT / "node_modules/playwright-core").is_dir(), "playwright-core, which scripts/test installs")
    broken = '[templates.broken]\nextends = "shell"\nprepare = ["sh", "-c", "echo \'<img src=x>\'; false"]'
    daemon = start_daemon(renting(e2b, local=True, python="", more=f"[budget]\ncloud_usd_per_day = 5\n{broken}"),
                          env=e2b.env)
    given = {"url": daemon.url, "key": as_tenant(daemon, "admin", "costs").key, "runKey": as_tenant(daemon, "acme").key,
             "chromium": need_program("chromium"), "screenshot": str(tmp_path / "dashboard.png")}
    done = subprocess.run([need_program("node"), Path(__file__).parent / "dashboard/visit.mjs", json.dumps(given)],
                          capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
