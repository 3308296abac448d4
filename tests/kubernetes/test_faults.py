"""A daemon beside the cluster, when the API server or the cluster is not as it should be."""

import contextlib
import json
import signal
import socket
import time
from datetime import datetime

import pytest

import cloud as clouds
from api_proxy import API_HOST, api_proxy
from cloud_e2b import E2b
from cluster import (GUEST_IMAGE, SANDBOX_IMAGE, STATE, assert_books_agree, delete_pod, kubectl, pods, processes_named,
                     sandboxes_in, set_link)
from fleets import where
from harness import config_with, serving, source, wait_for
from leases import Sandbox, described


def new_token(file, holder):
    """It is valid for as long as the secret `holder` exists."""
    kubectl("create", "secret", "generic", holder, namespace="sandfleet")
    file.write_text(kubectl("create", "token", "sandfleet", "--bound-object-kind=Secret",
                            f"--bound-object-name={holder}", namespace="sandfleet"))


@pytest.fixture
def proxy():
    with api_proxy() as server:
        yield server


@pytest.fixture
def start(tmp_path, proxy):
    new_token(tmp_path / "token", "first")
    with contextlib.ExitStack() as stack:
        def start(python="warm_min = 1\nwarm_max = 1", backend="", more="", url=proxy.url, **options):
            settings = {"backends": '["kubernetes"]', "image.kubernetes": f'"{SANDBOX_IMAGE}"'}
            usual = "".join(f"{key} = {value}\n" for key, value in settings.items() if key not in python)
            config = (f'{more}\n[backends.kubernetes]\napi_url = "{url}"\ntoken_file = "{tmp_path}/token"\n'
                      f'ca_file = "{STATE}/pki/ca.crt"\n{source(backend)}\n'
                      + ("" if "guest_image" in backend else f'guest_image = "{GUEST_IMAGE}"\n')
                      + f"[templates.python]\n{usual}{python}\n")
            return stack.enter_context(serving(tmp_path, config_with(config), **options))

        yield start
    kubectl("delete", "secrets", "--all", namespace="sandfleet")
    kubectl("delete", "resourcequota", "--all")
    assert pods() == {}


def test_run_costs_one_create_and_one_delete(start, proxy):
    daemon = start()
    before = len(proxy.calls)
    assert daemon.run("").items() >= {"warm": True, "status": "ok"}.items()
    wait_for(lambda: "delete" in proxy.calls[before:], "its teardown")
    assert_books_agree(daemon)
    assert sorted(call for call in proxy.calls[before:] if call != "watch") == ["create", "delete"]


def test_warm_pod_serves_while_the_api_server_is_away_and_the_pool_recovers(start):
    daemon = start(url=f"https://{API_HOST}")
    (server,) = processes_named("kube-apiserver")
    server.send(signal.SIGKILL)
    assert daemon.run("print(1)").items() >= {"warm": True, "stdout": "1\n"}.items()
    wait_for(lambda: "following the pods again" in daemon.log(), "the watch to resume", 90)
    wait_for(lambda: daemon.pool()["ready"] == 1, "the pool to refill", 120)
    assert daemon.output("print(2)") == "2\n"
    assert_books_agree(daemon)


def test_expired_watch_misses_nothing(start, proxy):
    daemon = start()
    (id,) = wait_for(lambda: sandboxes_in(daemon, "idle"), "its row")
    proxy.faults["watch"] = ["expire"] * 5
    proxy.watches.pop().shutdown(socket.SHUT_RDWR)
    delete_pod(id)
    wait_for(lambda: sandboxes_in(daemon, "idle") not in ([], [id]) and not proxy.faults["watch"], "another")
    assert_books_agree(daemon)
    assert proxy.calls.count("list") >= 5 and "cannot follow" not in daemon.log()


def test_rotated_token(start, tmp_path):
    daemon = start()
    old = (tmp_path / "token").read_text()
    new_token(tmp_path / "token", "second")
    kubectl("delete", "secret", "first", namespace="sandfleet")
    as_old = ("--kubeconfig=/dev/null", f"--server=https://{API_HOST}", f"--certificate-authority={STATE}/pki/ca.crt",
              f"--token={old.strip()}")
    wait_for(lambda: not kubectl("get", "pods", *as_old, check=False), "the old token to be refused")
    assert [daemon.output("print(1)") for _ in range(2)] == ["1\n"] * 2
    assert_books_agree(daemon)


def test_throttling_is_waited_out_and_a_lost_reply_makes_no_second_pod(start, proxy):
    daemon = start("warm_max = 0")
    proxy.faults |= {"create": ["throttle", "throttle", "lose the reply"], "delete": ["throttle"]}
    assert daemon.run("")["wait_ms"] > 2000
    assert_books_agree(daemon)
    assert proxy.calls.count("create") == 4 and len(daemon.query("SELECT id FROM sandboxes")) == 1


def test_pods_end_without_their_daemon_and_the_next_deletes_them(start):
    daemon = start()
    daemon.kill()
    wait_for(lambda: [pod["status"]["phase"] for pod in pods().values()] == ["Succeeded"], "the pod to end")
    assert_books_agree(start())


def leased_pod(daemon):
    """A new long-lived sandbox, and its id in the ledger."""
    others = set(sandboxes_in(daemon, "busy"))
    sandbox = Sandbox(daemon, template="python")
    (id,) = set(sandboxes_in(daemon, "busy")) - others
    return sandbox, id


def phases():
    return {id: pod["status"]["phase"] for id, pod in pods().items()}


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_next_daemon_adopts_a_long_lived_pod_at_its_price_and_deletes_the_rest(start, signal_number):
    daemon = start()
    sandbox, id = leased_pod(daemon)
    sandbox.cell("count = 41")
    terminal = sandbox.start("read line; echo got $line", terminal={"columns": 80, "rows": 24})
    expires = sandbox.call("GET")["expires_at"]
    (warm,) = wait_for(lambda: sandboxes_in(daemon, "idle"), "a warm pod")
    daemon.killed = signal_number == signal.SIGKILL
    daemon.process.send_signal(signal_number)
    daemon.assert_clean_exit()

    daemon = sandbox.daemon = start(backend="node_usd_per_hour = 7")
    assert sandbox.value("count + 1") == "42" and sandbox.call("GET")["expires_at"] == expires
    sandbox.call("POST", terminal + "/input", {"data": "it\n"})
    assert sandbox.call("GET", terminal + "/output")["stdout"].endswith("got it\r\n")
    wait_for(lambda: warm not in pods(), "the last daemon's warm pod to go")
    assert phases()[id] == "Running"

    daemon.stop()
    assert pods() == {} and daemon.query("SELECT end_reason FROM sandboxes WHERE id = ?", id) == [
        {"end_reason": "shutdown"}]
    rates = daemon.query("SELECT usd_per_second FROM intervals WHERE sandbox_id = ? AND sequence > 1", id)
    assert [row["usd_per_second"] for row in rates] == [pytest.approx(0.768 / 3600 * 0.5 / 16)] * len(rates)


def test_pod_that_went_in_the_gap_is_lost(start):
    daemon = start("warm_max = 0")
    sandbox, id = leased_pod(daemon)
    daemon.kill()
    killed_us = time.time() * 1e6
    delete_pod(id)
    wait_for(lambda: pods() == {}, "the pod to go")
    daemon = sandbox.daemon = start("warm_max = 0")
    wait_for(sandbox.is_gone, "the loss")
    assert_books_agree(daemon)
    (row,) = daemon.query("SELECT end_reason, ended_us FROM sandboxes")
    assert row["end_reason"] == "lost" and row["ended_us"] <= killed_us


def test_pod_that_ended_in_the_gap_is_charged_to_its_end(start):
    daemon = start("warm_max = 0")
    sandbox, id = leased_pod(daemon)
    patch = json.dumps({"spec": {"activeDeadlineSeconds": 1}})
    daemon.kill()
    time.sleep(2)
    kubectl("patch", "pod", pods()[id]["metadata"]["name"], "-p", patch)
    ended = wait_for(lambda: pods()[id]["status"]["containerStatuses"][0]["state"].get("terminated"), "the pod to end")
    time.sleep(2)
    daemon = sandbox.daemon = start("warm_max = 0")
    wait_for(sandbox.is_gone, "the loss")
    assert_books_agree(daemon)
    ended_us = datetime.fromisoformat(ended["finishedAt"]).timestamp() * 1e6
    assert daemon.query("SELECT ended_us FROM sandboxes") == [{"ended_us": ended_us}]


def test_long_lived_pod_ends_when_no_daemon_comes(start):
    options = {"python": "warm_max = 0", "more": "[server]\nrestart_within_s = 2"}
    daemon = start(**options)
    sandbox, id = leased_pod(daemon)
    daemon.kill()
    wait_for(lambda: phases() == {id: "Succeeded"}, "the pod to end")
    daemon = sandbox.daemon = start(**options)
    wait_for(sandbox.is_gone, "the daemon to learn of the end")
    daemon.output("")
    assert_books_agree(daemon)


def test_adoption_outlasts_an_outage_of_the_network_and_needs_no_api_server(start, proxy):
    daemon = start("warm_max = 0")
    sandbox, id = leased_pod(daemon)
    sandbox.cell("count = 41")
    (guest,) = processes_named("/sandfleet/pod-guest")
    set_link(guest, "down")
    daemon.kill()
    proxy.faults |= {"list": ["throttle"] * 1000, "delete": ["throttle"] * 1000}
    before = len(proxy.calls)
    daemon = sandbox.daemon = start("warm_max = 0", ready=False)
    wait_for(lambda: proxy.calls[before:].count("list") >= 4, "some seconds of the outage")
    set_link(guest, "up")
    assert sandbox.value("count + 1") == "42"

    sandbox.call("DELETE")
    wait_for(lambda: phases() == {id: "Succeeded"}, "the guest to exit, though its pod cannot be deleted")
    proxy.faults.clear()
    assert_books_agree(daemon)


@pytest.mark.parametrize("lack", ["Unschedulable", "exceeded quota"])
def test_full_cluster_overflows_to_the_cloud_and_pays_for_no_pending_pod(start, tmp_path_factory, lack):
    if lack == "exceeded quota":
        kubectl("create", "quota", "room", "--hard=pods=0")
        wait_for(lambda: kubectl("get", "quota", "room", "-o=jsonpath={.status.hard.pods}"), "the quota")
    with clouds.provider(tmp_path_factory.mktemp("provider")) as provider, E2b(provider) as cloud:
        daemon = start('backends = ["kubernetes", "e2b"]\nwarm_min = 1\nwarm_max = 1\ncloud_warm_min = 0',
                       'node_selector.room = "yes"' if lack == "Unschedulable" else "",
                       cloud.config() + "[placement]\ncommitted_hosts = 1", env=cloud.env)
        assert lack in described(daemon, "GET", "/v1/pools").result()["pools"][0]["shortage"]
        assert where(daemon) == ("e2b", "overflow")
        spent = {each["backend"]: each["cost_usd"] for each in daemon.get("/v1/costs?group_by=backend")["groups"]}
        assert spent["kubernetes"] == 0 and len(pods()) == (lack == "Unschedulable")

        kubectl("delete", "resourcequota", "--all")
        kubectl("label", "node", "test-node", "room=yes")
        daemon.wait_for_pool("python", "kubernetes", ready=1, shortage=None)
        kubectl("label", "node", "test-node", "room-")
        assert where(daemon) == ("kubernetes", "committed_host")
        daemon.stop()


def test_runtime_class_and_tolerations_reach_the_pod(start):
    kubectl("apply", "-f", "-", given={"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass",
                                       "metadata": {"name": "plain"}, "handler": "runc"})
    kubectl("taint", "node", "test-node", "pool=sandboxes:NoSchedule")
    try:
        daemon = start(backend='runtime_class = "plain"\ntolerations = ["pool=sandboxes:NoSchedule"]')
        assert [pod["spec"]["runtimeClassName"] for pod in pods().values()] == ["plain"] and daemon.output("") == ""
    finally:
        kubectl("taint", "node", "test-node", "pool-")


def test_long_leases_cannot_take_every_pod(start):
    daemon = start("warm_max = 0", "max_pods = 2")
    Sandbox(daemon, template="python")
    described(daemon, "POST", "/v1/sandboxes", {"template": "python"}).assert_refusal(429, "limit_reached", "max_pods")
    assert daemon.output("") == ""


def test_warm_pod_is_renewed_before_its_deadline(start):
    daemon = start(backend="max_pod_life_s = 16", more="[leases]\nmax_life_s = 8")
    time.sleep(8)
    wait_for(lambda: daemon.query("SELECT id FROM sandboxes WHERE end_reason = 'expiring'"), "its renewal")


@pytest.mark.parametrize("python, backend, cause", [
    ('image.kubernetes = "localhost/absent:test"', "", "ImagePull"),
    ('interpreter = "absent"', "", "absent"),
    ("", f'guest_image = "{SANDBOX_IMAGE}"', "not found"),
    ("", 'runtime_class = "absent"', "RuntimeClass"),
    ("", 'namespace = "default"', "forbidden"),
])
def test_start_that_fails_says_why(start, python, backend, cause):
    assert cause in start(f"warm_min = 1\nwarm_max = 1\n{python}", backend).pool()["error"]
