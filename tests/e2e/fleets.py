"""Configs for daemons that use the stand-ins for clouds, and checks of their ledgers."""

import json

import pytest

from harness import source, wait_for
from leases import described

USD_PER_S = 0.000014 + 0.0000045  # The stand-ins' sandboxes have 1 vCPU and 1 GiB.


def renting(*clouds, local=False, python="warm_min = 0\nwarm_max = 0", backend="", placement="committed_hosts = 1",
            more=""):
    """A config whose `python` template runs on those clouds. With `local`, the host is its first backend."""
    backends = ["local"] * local + [cloud.name for cloud in clouds]
    tables = "".join(cloud.config(source(backend) + "\n") for cloud in clouds)
    return (f"{tables}[placement]\n{source(placement)}\n{source(more)}\n"
            f"[templates.python]\nbackends = {json.dumps(backends)}\n{source(python)}\n")


def warm(count, more=""):
    return f"warm_min = {count}\nwarm_max = {count}\n{more}"


def placement(daemon):
    return described(daemon, "GET", "/v1/placement").result()


def where(daemon, code="", **fields):
    result = daemon.run(code, **fields)
    assert result["status"] == "ok", result
    return result["backend"], result["placement"]


def cloud_total(daemon, expression, backend):
    (row,) = daemon.query(
        f"SELECT total({expression}) / 1e6 AS sum FROM intervals JOIN sandboxes ON id = sandbox_id WHERE backend = ?",
        backend)
    return row["sum"]


def assert_settled(daemon, cloud, others=()):
    """Stops the daemon. Only `others` may be left at the provider, and the ledger must have the provider's seconds."""
    daemon.stop()
    assert cloud.alive().keys() == set(others)
    assert daemon.query("SELECT id FROM sandboxes WHERE ended_us IS NULL") == []
    assert cloud_total(daemon, "duration_us", cloud.name) == pytest.approx(cloud.seconds(others), rel=0.01, abs=1)
    assert cloud.key not in daemon.log()


def end_reasons(daemon):
    return [row["end_reason"] for row in daemon.query("SELECT end_reason FROM sandboxes ORDER BY id")]


def wait_for_end(daemon, reason):
    wait_for(lambda: reason in end_reasons(daemon), f"a sandbox to end as {reason}")


def begin(daemon, code, **fields):
    """Returns the events of a streamed run, once its code is running."""
    pending = daemon.send(f"print('begun')\n{source(code)}", stream=True, **fields)
    events = pending.events()
    assert next(events)[0] == "stdout"
    return pending, events
