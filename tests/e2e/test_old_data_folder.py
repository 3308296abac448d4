"""A data folder that commit 87e5939 wrote, at another path. old_data_folder/record.py says how it was made."""

import contextlib
import copy
import json
import re
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from harness import PendingRun, config_with, need_program, serving
from leases import Sandbox, as_tenant, call_tool

RECORDED = Path(__file__).with_name("old_data_folder")
CLIENT = json.loads((RECORDED / "client.json").read_text())
HOUR_US = 3600 * 10**6
TIMESTAMP_US = re.compile(r"(?<=[(,])\d{16}(?=[,)])")
ACME_USD = """
    SELECT total(coalesce(duration_us, heartbeat_us - start_us) * usd_per_second) / 1e6
    FROM intervals JOIN sandboxes ON sandboxes.id = sandbox_id JOIN sessions ON sessions.id = session_id
    WHERE tenant = 'acme'"""


def recent_dump():
    """The ledger's dump, moved by whole hours to end one to two hours ago, so that nothing in it has expired."""
    dump = (RECORDED / "ledger.sql").read_text()
    hours = (time.time_ns() // 1000 - max(map(int, TIMESTAMP_US.findall(dump)))) // HOUR_US - 1
    return TIMESTAMP_US.sub(lambda found: str(int(found[0]) + hours * HOUR_US), dump)


def restore(folder):
    """Puts the folder together, readable only to its owner, as a restore under the umask 077 leaves it."""
    shutil.copytree(RECORDED / "files", folder)
    with contextlib.closing(sqlite3.connect(folder / "ledger.db")) as ledger:
        ledger.executescript(recent_dump())
    (root,) = folder.glob("templates/image@*/files")
    shell = need_program("dash")
    libraries = re.findall(r"/\S+", subprocess.run(["ldd", shell], capture_output=True, text=True).stdout)
    for path, name in [(shell, "bin/sh"), *((each, each.lstrip("/")) for each in libraries)]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / name)
    subprocess.run(["chmod", "-R", "go=", folder], check=True)


def config(budget_usd):
    # It is about noon in this zone, so the recorded spend is today's, and the day does not end during the test.
    return config_with(f"""
        costs.timezone = "Etc/GMT{time.gmtime().tm_hour - 12:+}"
        tenants.acme.budget_usd_per_day = {budget_usd}
    """)


def with_key(daemon, key):
    view = copy.copy(daemon)
    view.key, view.authorization = key, {"Authorization": f"Bearer {key}"}
    return view


def test_data_folder_of_87e5939_opens_whole(tmp_path):
    restore(tmp_path / "data")
    with contextlib.closing(sqlite3.connect(tmp_path / "data/ledger.db")) as ledger:
        ((spent_usd,),) = ledger.execute(ACME_USD)
        left_open = ledger.execute("SELECT sandbox_id FROM intervals WHERE duration_us IS NULL").fetchall()

    with serving(tmp_path, config(0.99 * spent_usd)) as daemon:
        acme, revoked = with_key(daemon, CLIENT["key"]), with_key(daemon, CLIENT["revoked_key"])
        for name in ("admin.key", "installation"):
            assert (daemon.data_dir / name).read_text() == (RECORDED / "files" / name).read_text()
        assert (daemon.data_dir / "ledger.db.schema-4").exists()
        for file in (RECORDED / "files/homes").rglob("*"):
            assert (daemon.data_dir / file.relative_to(RECORDED / "files")).exists()
        assert daemon.pool()["hit_rate"] == pytest.approx(2 / 3, abs=0.01)  # From pools.json.
        assert revoked.request("GET", "/v1/tools").status == 401

        # The killed daemon's sandboxes are gone, and are charged up to its last heartbeat.
        for (number,) in left_open:
            assert daemon.query("SELECT end_reason FROM sandboxes WHERE id = ?", number) == [
                {"end_reason": "daemon_killed"}]
        assert daemon.get("/v1/sandboxes")["sandboxes"] == []
        for id in CLIENT["sandboxes"]:
            acme.request("GET", f"/v1/sandboxes/{id}").assert_refusal(404, "sandbox_not_found")
        total = as_tenant(daemon, "acme", "costs").get("/v1/costs")["total"]
        assert (total["runs"], total["cost_usd"]) == (3, pytest.approx(spent_usd))
        assert acme.get(f"/v1/runs/{CLIENT['run']['id']}")["cost_usd"] == CLIENT["run"]["cost_usd"]

        acme.send("").reply().assert_refusal(429, "budget_exhausted")
        assert daemon.reload(config(1.01 * spent_usd)) is None
        repeat = PendingRun(acme, CLIENT["request"], {"Idempotency-Key": CLIENT["idempotency_key"]}).reply()
        repeat.assert_refusal(409, "already_run")
        assert (repeat.json()["run_id"], repeat.json()["run_status"]) == (CLIENT["run"]["id"], "ok")
        assert call_tool(acme, "run_python", {"code": ""}).status == 200
        assert [(row["id"], row["tool"], row["outcome"]) for row in daemon.get("/v1/audit?tenant=acme")["entries"]] == [
            (1, "run_python", "ok"), (2, "run_python", "ok")]

        assert daemon.output("read note < /app/note; echo $note", "image") == "image\n"
        assert Sandbox(daemon, template="greeting").value("import greeter; greeter.word") == "'hello'"
