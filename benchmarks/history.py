"""Made-up histories, too long to produce with real runs: a ledger's detail rows and a trace."""

import math
import random
import sqlite3
import time
from contextlib import closing
from pathlib import Path

DAYS = 30
TENANTS = 20

# Each sandbox starts, idles, runs and stops, as the daemon would have recorded it. Scrambling the id varies the rest.
RUNS = f"""
WITH RECURSIVE ids(id) AS (SELECT :first_id UNION ALL SELECT id + 1 FROM ids WHERE id < :first_id + :runs - 1),
runs_made AS (
  SELECT id, :start_us + (id - :first_id) * :gap_us AS created_us,
         iif(id % 5 = 0, 'javascript', 'python') AS template,
         'tenant-' || (id * 7919 % 10007 % {TENANTS}) AS tenant,
         '{{"team":"team-' || (id * 104729 % 1009 % 10) || '"}}' AS labels,
         1000 + id * 15485863 % 2000000 AS busy_us,
         id % 100 != 0 AS warm
  FROM ids)
"""
INSERTS = [
    """INSERT INTO sandboxes (id, session_id, template, backend, vcpus, memory_bytes, billing_increment_us,
                              created_us, ended_us, end_reason)
       SELECT id, :session, template, 'local', 0.5, 268435456, 0, created_us, created_us + 1006000 + busy_us, 'used'
       FROM runs_made""",
    """INSERT INTO intervals (sandbox_id, sequence, state, start_us, duration_us, usd_per_second, tenant, labels)
       SELECT id, sequence, state, created_us + offset_us + iif(state = 'stopping', busy_us, 0),
       coalesce(duration_us, busy_us), rate, iif(state = 'busy', tenant, NULL), iif(state = 'busy', labels, NULL)
       FROM runs_made CROSS JOIN (
         SELECT 0 AS sequence, 'starting' AS state, 0 AS offset_us, 5000 AS duration_us, 5e-9 AS rate
         UNION ALL VALUES (1, 'idle', 5000, 1000000, 5e-9), (2, 'busy', 1005000, NULL, 4e-7),
                          (3, 'stopping', 1005000, 1000, 4e-7))""",
    """INSERT INTO runs (id, sandbox_id, template, backend, tenant, labels, status, exit_code, warm, finished_us,
                         wait_us, run_us, cost_usd)
       SELECT printf('run_%028x', id), id, template, 'local', tenant, labels, 'ok', 0, warm,
       created_us + 1005000 + busy_us, iif(warm, 20, 5000), busy_us, busy_us * 4e-13 FROM runs_made""",
    "INSERT INTO to_roll_up SELECT id FROM runs_made",
]


def add_runs(ledger: Path, runs: int) -> None:
    """Adds runs to the ledger, spread over the last DAYS days. They are left for a daemon to roll up."""
    span_us = (DAYS * 24 - 2) * 3_600_000_000
    start_us = int(time.time() - 60) * 1_000_000 - span_us
    with closing(sqlite3.connect(ledger)) as database:
        database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        session = database.execute(
            "INSERT INTO sessions (started_us, heartbeat_us, host_usd_per_hour, capacity_bytes)"
            " VALUES (?, ?, 0.768, ?)",
            (start_us, start_us + span_us + 10_000_000, 64 << 30),
        ).lastrowid
        (first_id,) = database.execute("SELECT coalesce(max(id), 0) + 1 FROM sandboxes").fetchone()
        values = dict(first_id=first_id, runs=runs, session=session, start_us=start_us, gap_us=span_us // runs)
        for insert in INSERTS:
            database.execute(RUNS + insert, values)
        database.commit()
        database.execute("PRAGMA journal_mode = WAL")


def is_rolled_up(ledger: Path) -> bool:
    """Live sandboxes are listed in `to_roll_up` too, so a few rows may remain."""
    with closing(sqlite3.connect(f"file:{ledger}?mode=ro", uri=True)) as database:
        return database.execute("SELECT 1 FROM to_roll_up LIMIT 1 OFFSET 1000").fetchone() is None


def seconds_to_scan(ledger: Path) -> float:
    """How long the plainest report would take without roll-ups."""
    started = time.monotonic()
    with closing(sqlite3.connect(f"file:{ledger}?mode=ro", uri=True)) as database:
        database.execute("SELECT state, sum(duration_us * usd_per_second) FROM intervals GROUP BY 1").fetchall()
    return time.monotonic() - started


def write_trace(path: Path, rows: int) -> None:
    """A daily cycle of log-normal durations, in the order in which runs end, as a log has them."""
    generator = random.Random(1)
    mean_rate = rows / (DAYS * 86400)
    ended = 1000.0
    with path.open("w") as file:
        file.write("arrival_s,duration_s\n")
        for _ in range(rows):
            ended += generator.expovariate(mean_rate * (1 + 0.6 * math.sin(ended * math.tau / 86400)))
            duration = min(generator.lognormvariate(2, 1), 1000)
            file.write(f"{ended - duration:.3f},{duration:.3f}\n")
