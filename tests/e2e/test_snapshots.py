"""Snapshots, forks and rollbacks, on a host with CRIU and on one without. test_checkpoints.py has their processes."""

import json

import pytest

from harness import MIB, config_with, need_root, serving, table, wait_for, with_criu
from leases import Sandbox, as_tenant, described, taken_mib
from stress import is_sanitized

pytestmark = pytest.mark.xdist_group("snapshots")

NO_POOL = "[templates.workspace]\nwarm_min = 0\nwarm_max = 0\n"
CONFIG = """
    [tenants.limited]
    max_snapshots = 2
    max_concurrent = 3
    [tenants.small-disk]
    max_snapshot_mib = 30
    [templates.read-only]
    extends = "workspace"
    writable_root = false
    warm_min = 0
    [templates.in-memory]
    extends = "read-only"
    storage = "memory"
"""


@pytest.fixture(scope="module", params=["without CRIU", "with CRIU"])
def shared(request, tmp_path_factory):
    need_root()
    env = with_criu() if request.param == "with CRIU" else {}
    with serving(tmp_path_factory.mktemp("snapshots"), config_with(CONFIG, ("workspace",)), env=env) as daemon:
        daemon.has_criu = bool(env)
        yield daemon


@pytest.fixture
def fleet(shared):
    yield shared
    shared.assert_healthy()
    for kind in ("sandboxes", "snapshots"):
        for left in shared.get(f"/v1/{kind}?limit=1000")[kind]:
            shared.request("DELETE", f"/v1/{kind}/{left['id']}")


def snapshots_of(daemon, **query):
    return described(daemon, "GET", "/v1/snapshots", **query).json()["snapshots"]


def measured(daemon, snapshot):
    return wait_for(lambda: daemon.get(f"/v1/snapshots/{snapshot}")["disk_bytes"], "the snapshot's size")


@table("template", {"writable root": "workspace", "read-only root": "read-only", "files in memory": "in-memory"})
def test_snapshot_has_all_files_and_the_sandbox_goes_on(fleet, template):
    sandbox = Sandbox(fleet, template=template, env={"KEPT": "1", "REPLACED": "1"})
    sandbox.output("echo one > file; ln -s file link; mkdir -m 700 folder; echo scratch > /tmp/file")
    taken = sandbox.call("POST", "/snapshots")
    sandbox.output("echo two > file; rm link /tmp/file")
    has_memory = fleet.has_criu and template == "workspace"
    assert taken["memory"] == has_memory and (taken["why_no_memory"] is None) == has_memory

    look = "cat link /tmp/file; stat -c '%a %U' folder"
    copy = Sandbox(fleet, snapshot=taken["id"], env={"REPLACED": "2"})
    assert (copy.made["template"], copy.made["memory"]) == (template, has_memory)
    assert copy.output(look + "; echo $KEPT $REPLACED") == "one\nscratch\n700 user\n1 2\n"
    assert sandbox.output("cat file") == "two\n"

    rolled = sandbox.roll_back(taken["id"])
    assert (rolled["id"], rolled["state"], rolled["memory"]) == (sandbox.id, "running", has_memory)
    assert sandbox.output(look) == "one\nscratch\n700 user\n" and sandbox.value("6 * 7") == "42"


def test_snapshot_has_what_root_changed(fleet):
    sandbox = Sandbox(fleet)
    sandbox.output("sudo sh -c 'echo added > /etc/added; rm /usr/bin/yes; chown 77:78 /etc/added'")
    (fork,) = sandbox.fork()
    assert fork.output("cat /etc/added; stat -c %u:%g /etc/added") == "added\n77:78\n"
    assert fork.output("test ! -e /usr/bin/yes && sudo id -u") == "0\n"


def test_snapshot_is_of_one_instant(fleet):
    sandbox = Sandbox(fleet)
    sandbox.write("count.py", b"import itertools, os\n"
                              b"files = [os.open(name, os.O_WRONLY | os.O_CREAT) for name in 'ab']\n"
                              b"for n in itertools.count():\n for f in files: os.pwrite(f, b'%12d' % n, 0)")
    sandbox.start("python3 count.py")
    wait_for(lambda: sandbox.run("test -s b")["status"] == "ok", "the counting")
    for _ in range(5):
        (fork,) = sandbox.fork(memory=False)
        first, second = map(int, fork.output("cat a b").split())
        assert first - second in (0, 1)


def test_forks_share_nothing_that_they_write_and_have_their_own_uids(fleet):
    sandbox = Sandbox(fleet, labels={"job": "search"})
    sandbox.output("echo parent > file")
    family = [sandbox, *sandbox.fork(3)]
    for number, each in enumerate(family):
        each.output(f"echo {number} | tee -a file /tmp/own /dev/shm/own")
    assert [each.output("cat file /tmp/own /dev/shm/own").split() for each in family] == [
        ["parent", *[str(number)] * 3] for number in range(4)]
    assert len({each.output("cat /proc/self/uid_map").split()[1] for each in family}) == 4
    assert {each.made["labels"]["job"] for each in family} == {"search"} and not snapshots_of(fleet)


def test_fork_has_a_token_of_its_own(fleet):
    def token(sandbox):
        info = fleet.request("GET", f"/sandboxes/{sandbox.id}", headers={"X-API-Key": fleet.key}).json()
        return info["envdAccessToken"]

    sandbox = Sandbox(fleet)
    sandbox.write("file", b"here")
    (fork,) = sandbox.fork()
    address = {"E2b-Sandbox-Id": fork.id, "E2b-Sandbox-Port": "49983"}
    statuses = [fleet.request("GET", "/files?path=file", headers={**address, "X-Access-Token": token(owner)}).status
                for owner in (fork, sandbox)]
    assert statuses == [200, 401]


def test_client_that_requires_memory_is_refused_and_not_given_less(fleet):
    sandbox = Sandbox(fleet, template="read-only" if fleet.has_criu else "workspace")
    cause = "no writable root" if fleet.has_criu else "install-criu"
    sandbox.request("POST", "/snapshots", {"memory": True}).assert_refusal(400, "unsupported", cause)
    sandbox.request("POST", "/fork", {"memory": True}).assert_refusal(400, "unsupported", cause)
    start = {"snapshot": sandbox.snapshot(memory=False), "memory": True}
    sandbox.output("touch later")
    described(fleet, "POST", "/v1/sandboxes", start).assert_refusal(400, "unsupported", "only files")
    sandbox.request("POST", "/rollback", start).assert_refusal(400, "unsupported", "only files")
    assert sandbox.output("ls") == "later\n"
    assert len(snapshots_of(fleet)) == len(fleet.get("/v1/sandboxes")["sandboxes"]) == 1


def test_rollback_ends_calls_under_way_and_resumes_a_paused_sandbox(fleet):
    sandbox = Sandbox(fleet)
    snapshot = sandbox.snapshot()
    context = sandbox.call("POST", "/contexts", {"language": "bash"})["id"]
    with sandbox.stream("/commands", {"command": "touch begun; sleep 100"}) as pending:
        wait_for(lambda: sandbox.output("ls") == "begun\n", "the command")
        sandbox.roll_back(snapshot)
        assert pending.collect()["status"] == "sandbox_lost"
    assert sandbox.output("ls") == ""
    assert sandbox.request("POST", f"/contexts/{context}/execute", {"code": ":"}).status == 404
    sandbox.output("touch again")
    sandbox.call("POST", "/pause")
    (fork,) = sandbox.fork()
    assert fork.output("ls") == "again\n" and sandbox.call("GET")["state"] == "paused"
    assert sandbox.roll_back(snapshot)["state"] == "running" and sandbox.output("ls") == ""


@table("below, body, mention", {
    "too many forks": ("/fork", {"count": 101}, "count"),
    "no forks": ("/fork", {"count": 0}, "count"),
    "a slip": ("/snapshots", {"memroy": True}, "memroy"),
    "kept too long": ("/snapshots", {"ttl_s": 1e7}, "snapshots.max_ttl_s"),
    "no snapshot": ("/rollback", {}, "snapshot"),
})
def test_bad_request_names_its_field(fleet, below, body, mention):
    Sandbox(fleet).request("POST", below, body).assert_refusal(400, "invalid_field", mention)


def test_snapshot_serves_only_its_own_template(fleet):
    snapshot = Sandbox(fleet).snapshot(memory=False)
    Sandbox(fleet, template="read-only").request("POST", "/rollback", {"snapshot": snapshot}).assert_refusal(
        400, "invalid_field", "template")
    described(fleet, "POST", "/v1/sandboxes", {"snapshot": snapshot, "template": "read-only"}).assert_refusal(
        400, "invalid_field", "workspace")


def test_other_tenants_cannot_see_or_use_a_snapshot(fleet):
    owner, other = as_tenant(fleet, "owner"), as_tenant(fleet, "other")
    own, theirs = Sandbox(owner), Sandbox(other)
    snapshot = own.snapshot(memory=False)
    for method, path, body in [("GET", f"/v1/snapshots/{snapshot}", None),
                               ("DELETE", f"/v1/snapshots/{snapshot}", None),
                               ("POST", "/v1/sandboxes", {"snapshot": snapshot}), ("POST", f"{own.path}/fork", {}),
                               ("POST", f"{own.path}/snapshots", {}),
                               ("POST", f"{theirs.path}/rollback", {"snapshot": snapshot})]:
        assert described(other, method, path, body).status == 404, path
    assert not snapshots_of(other) and [each["id"] for each in snapshots_of(owner)] == [snapshot]
    assert snapshots_of(fleet, tenant="owner", sandbox=own.id) and not snapshots_of(fleet, sandbox=theirs.id)
    described(fleet, "POST", f"{theirs.path}/rollback", {"snapshot": snapshot}).assert_refusal(
        400, "invalid_field", "tenant")


def test_tenant_is_held_to_its_quotas(fleet):
    sandbox = Sandbox(limited := as_tenant(fleet, "limited"))
    first, second = sandbox.snapshot(memory=False), sandbox.snapshot(memory=False)
    sandbox.request("POST", "/snapshots").assert_refusal(429, "limit_reached", "max_snapshots")
    assert described(limited, "DELETE", f"/v1/snapshots/{first}").status == 204
    sandbox.snapshot(memory=False)

    sandbox.request("POST", "/fork", {"count": 3}).assert_refusal(429, "limit_reached", "max_concurrent")
    assert len(limited.get("/v1/sandboxes")["sandboxes"]) == 1
    wait_for(lambda: sandbox.request("POST", "/fork", {"count": 2}).status == 201, "the failed fork's slots")
    sandbox.roll_back(second)  # At its max_concurrent.

    large = Sandbox(as_tenant(fleet, "small-disk"))
    large.output("head -c 40M /dev/urandom > file")
    measured(fleet, large.snapshot(memory=False))
    large.request("POST", "/snapshots").assert_refusal(429, "limit_reached", "max_snapshot_mib")


def test_snapshot_expires_and_what_was_made_from_it_stays(fleet):
    sandbox = Sandbox(fleet)
    sandbox.output("echo kept > file")
    snapshot = sandbox.snapshot(ttl_s=3)
    copy = Sandbox(fleet, snapshot=snapshot)
    sandbox.call("DELETE")
    wait_for(lambda: not snapshots_of(fleet), "the expiry")
    described(fleet, "POST", "/v1/sandboxes", {"snapshot": snapshot}).assert_refusal(404, "not_found", "expired")
    assert copy.fork()[0].output("cat file") == copy.output("cat file") == "kept\n"


def test_list_has_pages(fleet):
    sandbox = Sandbox(fleet)
    taken = [sandbox.snapshot(memory=False) for _ in range(3)]
    first = described(fleet, "GET", "/v1/snapshots", limit=2).json()
    second = described(fleet, "GET", "/v1/snapshots", limit=2, after=first["next"]).json()
    assert [each["id"] for each in first["snapshots"] + second["snapshots"]] == taken[::-1] and second["next"] is None


def test_snapshot_in_demand_gets_a_warm_pool(fleet):
    sandbox = Sandbox(fleet)
    sandbox.cell("kept = 42")
    snapshot = sandbox.snapshot()
    assert fleet.get(f"/v1/snapshots/{snapshot}")["warm"] == 0
    for _ in range(5):
        Sandbox(fleet, snapshot=snapshot).call("DELETE")
    wait_for(lambda: fleet.get(f"/v1/snapshots/{snapshot}")["warm"], "a warm sandbox")
    warm = Sandbox(fleet, snapshot=snapshot)
    assert warm.made["warm"] and warm.value("globals().get('kept', 0)") == ("42" if fleet.has_criu else "0")


def test_command_line(fleet):
    def said(*arguments):
        done = fleet.cli("sandbox", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().split()

    sandbox = Sandbox(fleet)
    sandbox.output("echo one > file")
    (snapshot,) = said("snapshot", sandbox.id, "--ttl", "1h")
    sandbox.output("echo two > file")
    forks = said("fork", sandbox.id, "--count", "2", "--files-only")
    made = forks + said("create-from", snapshot) + said("rollback", sandbox.id, snapshot)
    assert [Sandbox(fleet, {"id": each}).read("file") for each in made] == [b"two\n"] * 2 + [b"one\n"] * 2
    assert snapshot in said("snapshots") and snapshot not in said("snapshots", forks[0])
    assert said("delete-snapshot", snapshot) == ["Deleted", snapshot]
    assert json.loads(" ".join(said("snapshots", "--json"))) == {"snapshots": []}


def test_agents_tools(fleet):
    def use(tool, session="one", **arguments):
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call",
                "params": {"name": f"sandbox_{tool}", "arguments": arguments}}
        reply = fleet.request("POST", "/mcp", json.dumps(call), fleet.authorization | {"Mcp-Session-Id": session})
        return reply.json()["result"]["content"][-1]["text"]

    use("exec", command="echo one > file")
    snapshot = use("snapshot").split()[2]
    use("exec", command="echo two > file")
    forks = use("fork", count=2).splitlines()[1:]
    assert ("processes and" in use("rollback", snapshot=snapshot)) == fleet.has_criu
    assert [use("read_file", path="file"), use("read_file", path="file", fork=forks[0])] == ["one\n", "two\n"]
    assert "you have none" in use("exec", session="two", command="true", fork=forks[0])
    use("reset", fork=forks[0])
    assert len(fleet.get("/v1/sandboxes")["sandboxes"]) == 2
    use("reset")
    assert not fleet.get("/v1/sandboxes")["sandboxes"]


def test_snapshots_share_blocks_and_each_is_priced_for_its_own(start_daemon):
    need_root()
    usd_per_byte_second = 2592 / 2**30 / (30 * 86_400)
    daemon = start_daemon(NO_POOL + "[snapshots]\nusd_per_gib_month = 2592", ("workspace",))
    sandbox = Sandbox(as_tenant(daemon, "payer"), labels={"job": "search"})
    sandbox.output("head -c 100M /dev/urandom > file; sync")
    before_mib = taken_mib(daemon)
    first = sandbox.snapshot()
    sandbox.output("head -c 20M /dev/urandom > more")
    second = sandbox.snapshot()
    sizes = [measured(daemon, each) for each in (first, second)]
    assert 100 < sizes[0] / MIB < 120 and 20 < sizes[1] / MIB < 30
    sandbox.fork(3)
    assert taken_mib(daemon) - before_mib < 90

    daemon.restart()
    daemon.request("DELETE", f"/v1/snapshots/{first}")
    wait_for(lambda: measured(daemon, second) > 120 * MIB, "the second to pay for the shared blocks")
    last_size = measured(daemon, second)
    daemon.request("DELETE", f"/v1/snapshots/{second}")
    rows = wait_for(lambda: len(found := daemon.query(
        "SELECT * FROM intervals JOIN sandboxes ON id = sandbox_id WHERE backend = 'snapshot' AND ended_us NOT NULL "
        "ORDER BY id, sequence")) >= 5 and found, "the ledger")
    assert [row["usd_per_second"] / usd_per_byte_second for row in rows] == pytest.approx(
        [sizes[0]] * 2 + [sizes[1]] * 2 + [last_size])
    assert {(row["tenant"], row["labels"], row["end_reason"]) for row in rows} == {
        ("payer", '{"job":"search"}', "deleted")}
    total = daemon.get("/v1/costs")["total"]
    assert total["snapshots_usd"] == pytest.approx(
        sum(row["duration_us"] * row["usd_per_second"] for row in rows) / 1e6)
    assert total["paused_s"] == 0


def test_snapshot_that_takes_blocks_over_pays_for_them_only_from_then(start_daemon):
    need_root()
    daemon = start_daemon(NO_POOL, ("workspace",))
    sandbox = Sandbox(daemon)
    sandbox.call("POST", "/pause")
    first, second = sandbox.snapshot(), sandbox.snapshot()
    measured(daemon, Sandbox(daemon).snapshot())
    assert daemon.get(f"/v1/snapshots/{second}")["disk_bytes"] == 0
    daemon.request("DELETE", f"/v1/snapshots/{first}")
    measured(daemon, second)
    of_second = ("SELECT usd_per_second > 0 AS is_paid FROM intervals WHERE sandbox_id = "
                 "(SELECT id FROM sandboxes WHERE backend = 'snapshot' ORDER BY id LIMIT 1 OFFSET 1) ORDER BY sequence")
    wait_for(lambda: [row["is_paid"] for row in daemon.query(of_second)] == [0, 1], "a new interval")


def test_snapshot_outlives_its_sandbox_and_a_crash_and_follows_a_tighter_template(start_daemon):
    need_root()
    daemon = start_daemon(NO_POOL + "env = {WORD = 'old'}", ("workspace",))
    sandbox, lost = Sandbox(daemon), Sandbox(daemon)
    sandbox.output("echo kept > file")
    lost.output("echo saved > file; sync")
    snapshot = sandbox.snapshot()
    sandbox.call("DELETE")
    daemon.kill_with_worker()
    daemon.start_again()
    assert lost.fork()[0].output("cat file") == "saved\n" and lost.call("GET")["state"] == "paused"
    assert Sandbox(daemon, snapshot=snapshot).made["memory_mib"] == 1024

    assert daemon.reload(config_with(NO_POOL + "memory_mib = 128\nenv = {WORD = 'new'}", ("workspace",))) is None
    copy = Sandbox(daemon, snapshot=snapshot)
    assert copy.made["memory_mib"] == 128 and copy.output("cat file; echo $WORD") == "kept\nold\n"
    assert daemon.reload(config_with()) is None
    described(daemon, "POST", "/v1/sandboxes", {"snapshot": snapshot}).assert_refusal(
        400, "unknown_template", "workspace")


@pytest.mark.release_build
def test_chain_of_a_thousand(start_daemon):
    need_root()
    daemon = start_daemon(NO_POOL, ("workspace",))
    if is_sanitized(daemon):
        pytest.skip("it takes many minutes with sanitizers, so CI runs it on the release build")
    chain = []
    for link in range(1000):
        made = daemon.request("POST", "/v1/sandboxes", json.dumps({"snapshot": chain[-1]} if chain else {})).json()
        path = f"/v1/sandboxes/{made['id']}"
        assert daemon.request("PUT", f"{path}/files?path={link}", b"x").status < 300
        chain.append(daemon.request("POST", f"{path}/snapshots", "{}").json()["id"])
        daemon.request("DELETE", path)
    assert Sandbox(daemon, snapshot=chain[499]).output("cat * | wc -c") == "500\n"
    for snapshot in chain[:-1]:
        assert daemon.request("DELETE", f"/v1/snapshots/{snapshot}").status == 204
    assert Sandbox(daemon, snapshot=chain[-1]).output("cat * | wc -c") == "1000\n"
