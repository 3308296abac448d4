"""A long-lived sandbox can have less CPU, memory and disk than its template, and can change that while it runs."""

import pytest

from harness import MIB, config_with, need_root, serving, table, wait_for, with_criu
from leases import Sandbox, as_tenant, described

pytestmark = pytest.mark.xdist_group("own size")

CONFIG = """
    [templates.workspace]
    warm_max = 1
    [templates.in-memory]
    extends = "workspace"
    storage = "memory"
    warm_min = 0
    [tenants.bounded]
    max_memory_mib = 200
    max_cpu = 0.5
"""
SMALL = {"cpu": 0.25, "memory_mib": 100, "disk_mib": 30}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    need_root()
    with serving(tmp_path_factory.mktemp("sizes"), config_with(CONFIG, ("workspace",)), env=with_criu()) as daemon:
        yield daemon


def size_of(description):
    return {name: description[name] for name in SMALL}


def assert_held_to(sandbox, cpu, memory_mib, disk_mib):
    assert size_of(sandbox.call("GET")) == {"cpu": cpu, "memory_mib": memory_mib, "disk_mib": disk_mib}
    quota = sandbox.output("cd /sys/fs/cgroup; cat cpu.max || cat cpu/cpu.cfs_quota_us").split()[0]
    assert int(quota) == cpu * 100_000
    for mib, status in ((memory_mib - 60, "ok"), (memory_mib + 100, "out_of_memory")):
        assert sandbox.run(f"exec python3 -c 'bytes(1) * ({mib} << 20)'")["status"] == status
    written = int(sandbox.output(f"head -c {2 * disk_mib}M /dev/zero > file; stat -c %s file; rm file; sync"))
    assert written / MIB == pytest.approx(disk_mib, abs=8)


def test_size_holds_from_the_warm_pool_through_changes_forks_pauses_and_restarts(fleet):
    wait_for(lambda: fleet.pool("workspace")["ready"], "a warm sandbox")
    sandbox = Sandbox(fleet, **SMALL)
    assert sandbox.made["warm"]
    assert_held_to(sandbox, **SMALL)
    larger = {"cpu": 1, "memory_mib": 200, "disk_mib": 60}
    sandbox.cell("kept = 1")
    assert size_of(sandbox.call("PATCH", "", {"cpu": 1})) == SMALL | {"cpu": 1}
    sandbox.call("PATCH", "", larger)
    (fork,) = sandbox.fork()
    assert_held_to(fork, **larger)
    assert sandbox.call("POST", "/pause")["checkpointed"]
    fleet.restart()
    sandbox.call("POST", "/resume")
    assert sandbox.value("kept") == "1"
    assert_held_to(sandbox, **larger)
    fork.call("POST", "/pause", {"memory": False})
    fork.call("POST", "/resume")
    assert_held_to(fork, **larger)
    assert fork.call("PATCH", "", {"memory_mib": 1024})["memory_mib"] == 1024


def test_smaller_sandbox_pays_less_for_a_call(fleet):
    def highest_rate(name, **size):
        sandbox = Sandbox(as_tenant(fleet, name), **size)
        sandbox.output("true")
        sandbox.call("DELETE")
        rate = "SELECT max(usd_per_second) AS rate FROM intervals WHERE tenant = ? AND duration_us IS NOT NULL"
        wait_for(lambda: not fleet.query("SELECT 1 FROM intervals WHERE tenant = ? AND duration_us IS NULL", name),
                 "the ledger")
        return fleet.query(rate, name)[0]["rate"]

    assert highest_rate("quarter", memory_mib=256) == pytest.approx(highest_rate("whole") / 4, rel=0.05)


def test_limit_below_what_is_held_is_refused_and_changes_nothing(fleet):
    sandbox = Sandbox(fleet)
    sandbox.cell("held = b'x' * (150 << 20)")
    snapshot = sandbox.snapshot()
    sandbox.request("PATCH", "", SMALL | {"public_ports": True}).assert_refusal(400, "invalid_field", "already holds")
    assert size_of(now := sandbox.call("GET")) == size_of(sandbox.made) and not now["public_ports"]
    sandbox.cell("del held")
    sandbox.call("PATCH", "", {"memory_mib": 100})
    sandbox.request("POST", "/rollback", {"snapshot": snapshot}).assert_refusal(400, "invalid_field", "memory_mib")
    assert sandbox.value("'held' in globals()") == "False"


@table("fields, status, mention", {
    "the template's memory": ({"memory_mib": 1025}, 403, "template workspace allows at most 1024"),
    "the tenant's memory": ({"memory_mib": 201}, 403, "max_memory_mib"),
    "the tenant's cpu": ({"cpu": 0.6}, 403, "max_cpu"),
    "the template's disk": ({"disk_mib": 10_241}, 403, "disk_mib"),
    "no number": ({"cpu": "1"}, 400, "cpu"),
})
def test_more_than_is_allowed_is_refused_by_name(fleet, fields, status, mention):
    sandbox = Sandbox(tenant := as_tenant(fleet, "bounded"))
    assert size_of(sandbox.made) == {"cpu": 0.5, "memory_mib": 200, "disk_mib": 10_240}
    for reply in (described(tenant, "POST", "/v1/sandboxes", fields), sandbox.request("PATCH", "", fields)):
        assert reply.status == status and mention in reply.json()["detail"]
    sandbox.call("DELETE")


def test_files_in_memory_have_the_templates_cap(fleet):
    sandbox = Sandbox(fleet, template="in-memory", memory_mib=200)
    sandbox.request("PATCH", "", {"disk_mib": 1}).assert_refusal(400, "invalid_field", "disk_mib")
