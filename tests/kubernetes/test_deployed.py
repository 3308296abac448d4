"""The daemon as deploy/kubernetes runs it: the contract of all backends, isolation, and pods that are deleted."""

import json
import re
import time

import pytest

from cluster import DEPLOY, SANDBOX_IMAGE, DeployedDaemon, assert_books_agree, delete_pod, kubectl, pods, sandboxes_in
from fleets import begin
from harness import wait_for
from leases import Sandbox
from test_contract import *  # noqa: F401, F403
from test_contract import OWN_TEMPLATES


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    # The one node has room for only a few pods.
    shipped = re.sub(r"warm_min = \d+", f'warm_max = 0\nimage.kubernetes = "{SANDBOX_IMAGE}"',
                     (DEPLOY / "sandfleet.toml").read_text())
    small = """
        [templates.small]
        extends = "python"
        memory_mib = 64
        disk_mib = 4
        max_processes = 20
        [templates.online]
        extends = "python"
        network = ["127.0.0.1:7411"]
    """
    daemon = DeployedDaemon(tmp_path_factory.mktemp("deployed"), shipped + OWN_TEMPLATES + small)
    daemon.backend = "kubernetes"
    yield daemon
    print(daemon.log())
    daemon.stop()
    assert pods() == {} and daemon.query("SELECT id FROM sandboxes WHERE ended_us IS NULL") == []


def warm_pod(fleet):
    assert_books_agree(fleet)
    (id,) = sandboxes_in(fleet, "idle")
    return id, pods()[id]


def test_pod_has_the_templates_size_and_pays_for_its_share_of_a_node(fleet):
    id, pod = warm_pod(fleet)
    size = {"cpu": "500m", "memory": "268435456"}
    assert pod["spec"]["containers"][0]["resources"] == {"requests": size, "limits": size}
    rates = fleet.query("SELECT state, usd_per_second FROM intervals WHERE sandbox_id = ? ORDER BY sequence", id)
    share = pytest.approx(0.768 / 3600 * 0.5 / 16)
    assert [tuple(row.values()) for row in rates] == [("starting", 0), ("starting", share), ("idle", share)]
    (host,) = fleet.query("SELECT total(host_usd_per_hour * (heartbeat_us - started_us)) / 3.6e9 AS usd FROM sessions")
    assert fleet.get("/v1/costs")["total"]["unused_host_usd"] >= host["usd"]


def test_sandbox_has_no_privilege_and_no_token(fleet):
    said = fleet.output("""
        grep -E '^(CapEff|NoNewPrivs):' /proc/self/status | tr -d '\\t'
        ls /var/run/secrets /proc/1/fd 2>/dev/null; touch /usr/file /sandfleet/file 2>&1 | grep -c Read-only
        unshare --user true 2>/dev/null || echo confined
        kill -KILL 1; kill -STOP 1; [ -O . ] && [ "$(id -u)" -ge 1000000000 ] && echo alive
    """, "shell")
    assert said.split() == ["CapEff:0000000000000000", "NoNewPrivs:1", "2", "confined", "alive"]


def test_daemon_may_do_no_more_than_it_needs():
    def may(*what, **where):
        return kubectl("auth", "can-i", *what, "--as=system:serviceaccount:sandfleet:sandfleet", check=False, **where)

    assert may("create", "pods") == "yes\n"
    assert may("create", "pods", namespace="sandfleet") == may("get", "secrets") == "no\n"
    assert may("create", "pods", "--subresource=exec") == "no\n"


def test_no_network_holds_although_the_cluster_ignores_the_policy(fleet):
    reach = f"import socket; socket.create_connection(('{fleet.host}', 7411), 2); print('reached')"
    plain = kubectl("run", "plain", "--image", SANDBOX_IMAGE, "--restart=Never", "--rm", "--attach", "--quiet",
                    "--command", "--", "python3", "-c", f"import time; time.sleep(2); {reach}", namespace="default")
    assert plain == "reached\n"
    assert "TimeoutError" in fleet.run(reach)["stderr"]


def test_templates_network_goes_through_the_daemon(fleet):
    fetch = "import urllib.request as u; print(u.urlopen('http://{}:7411/healthz').read().decode(), end='')"
    assert fleet.output(fetch.format("127.0.0.1"), "online") == "ok\n"
    assert fleet.run(fetch.format(fleet.host), "online")["network_denied"][0]["host"] == fleet.host


def test_limits(fleet):
    limit = "print(open('/sys/fs/cgroup/memory/memory.limit_in_bytes').read(), end='')"
    assert fleet.output(limit, "small") == f"{64 << 20}\n"
    assert fleet.run("b'x' * (128 << 20)", "small")["status"] == "out_of_memory"
    assert fleet.run("import os; os.kill(os.getpid(), 9)", "small")["status"] == "error"
    fill = "for name in ('a', '/tmp/b', '/dev/shm/c'): open(name, 'wb').write(bytes(1_500_000))"
    assert "No space left" in fleet.run(fill, "small")["stderr"]
    spawn = "import subprocess as s\nfor n in range(40): print(n); s.Popen(['sleep', '9'])"
    result = fleet.run(spawn, "small")
    assert "BlockingIOError" in result["stderr"] and 10 < len(result["stdout"].split()) < 20


def test_pause_is_refused(fleet):
    sandbox = Sandbox(fleet, template="shell")
    assert sandbox.id.startswith("sd0") and sandbox.request("POST", "/pause").json()["code"] == "unsupported"
    sandbox.call("DELETE")


def test_deleted_warm_pod_is_replaced(fleet):
    id, _ = warm_pod(fleet)
    delete_pod(id)
    wait_for(lambda: fleet.query("SELECT id FROM sandboxes WHERE id = ? AND end_reason = 'lost'", id), "its row")
    assert warm_pod(fleet)[0] != id and fleet.run("", "warm")["warm"]


def test_evicted_warm_pod_is_replaced(fleet):
    id, pod = warm_pod(fleet)
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    kubectl("create", "--raw", f"/api/v1/namespaces/{namespace}/pods/{name}/eviction", "-f", "-",
            given={"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}})
    wait_for(lambda: sandboxes_in(fleet, "idle") not in ([], [id]), "another")
    assert warm_pod(fleet)[0] != id


def test_deleted_busy_pod_is_a_lost_run_in_the_ledger(fleet):
    assert_books_agree(fleet)
    pending, events = begin(fleet, "import time; time.sleep(25)")
    with pending:
        (id,) = wait_for(lambda: sandboxes_in(fleet, "busy"), "its row")
        delete_pod(id)
        *_, (_, result) = events
    assert result["status"] == fleet.get(f"/v1/runs/{result['id']}")["status"] == "sandbox_lost"
    assert result["id"] in fleet.log()
    assert_books_agree(fleet)


@pytest.mark.parametrize("how", ["deleted", "killed"])
def test_daemons_pod_is_replaced_with_no_row_lost_and_no_pod_left(fleet, how):
    answered = [fleet.run("")["id"] for _ in range(2)]
    id, _ = warm_pod(fleet)
    if how == "deleted":
        fleet.kubectl("delete", "pod", "sandfleet-0", "--wait=false")
        wait_for(lambda: fleet.request("GET", "/readyz").status == 503, "the drain")
        answered.append(fleet.run("", "warm")["id"])
    else:
        fleet.kubectl("delete", "pod", "sandfleet-0", "--grace-period=0", "--force")
    time.sleep(1)
    fleet.find()
    assert warm_pod(fleet)[0] != id
    assert all(fleet.get(f"/v1/runs/{each}")["status"] == "ok" for each in answered)
    assert fleet.query("SELECT end_reason FROM sandboxes WHERE id = ?", id) == [
        {"end_reason": "used" if how == "deleted" else "daemon_killed"}]
    assert all(json.loads(line)["level"] == "info" for line in fleet.log().splitlines())


@pytest.mark.parametrize("how", ["rollout", "cut off"])
def test_long_lived_sandbox_outlives_the_daemons_pod(fleet, how):
    def daemons_uid():
        return fleet.kubectl("get", "pod", "sandfleet-0", "-o=jsonpath={.metadata.uid}", "--ignore-not-found")

    def fetch(address):
        return sandbox.cell(f"import urllib.request as u; print(u.urlopen('http://{address}').read().decode(), end='')")

    sandbox = Sandbox(fleet, template="online")
    sandbox.cell("count = 41")
    sandbox.start("echo served > page; python3 -m http.server --bind 127.0.0.1 8000")
    wait_for(lambda: fetch("127.0.0.1:8000/page")["stdout"], "the server")
    before = daemons_uid()
    if how == "rollout":
        fleet.kubectl("rollout", "restart", "statefulset/sandfleet")
    else:
        fleet.unplug()
        fleet.kubectl("delete", "pod", "sandfleet-0", "--grace-period=0", "--force")
    wait_for(lambda: daemons_uid() not in ("", before), "the daemon's next pod", 120)
    fleet.find()
    assert sandbox.value("count + 1") == "42"
    for address, page in (("127.0.0.1:8000/page", "served\n"), ("127.0.0.1:7411/healthz", "ok\n")):
        assert (result := fetch(address))["stdout"] == page, result
    assert all(json.loads(line)["level"] == "info" for line in fleet.log().splitlines())
    sandbox.call("DELETE")
    assert_books_agree(fleet)
