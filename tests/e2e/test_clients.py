"""Clients that are too many, too slow or too fast: prompt refusals, bounded memory, and service for the rest."""

import contextlib
import json
import resource
import time

import pytest

import host
from harness import HeldRun, Reply, need, wait_for
from stress import bystander, is_sanitized, memory_mib, size

pytestmark = pytest.mark.release_build


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda daemon, count: [stack.enter_context(daemon.raw_connection()) for _ in range(count)]


def test_five_thousand_idle_connections_cost_little(start_daemon, connect):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    need(most >= 12_000, "a hard limit of 12,000 open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    daemon = start_daemon()
    before = memory_mib(daemon)
    with bystander(daemon):
        idle = connect(daemon, 5000)
        for slow in idle[::2]:
            slow.sendall(b"GET /healthz HTTP/1.1\r\n")
        wait_for(lambda: host.count_descriptors(daemon.pid) > 5000, "all to be accepted")
    assert is_sanitized(daemon) or memory_mib(daemon) - before < 40
    idle[0].sendall(b"\r\n")
    assert Reply.read_from(idle[0]).status == 200


def test_idle_connections_cannot_use_up_the_descriptors(start_daemon, connect):
    daemon = start_daemon(through=["prlimit", "--nofile=256"])
    with HeldRun(daemon) as held:
        idle = connect(daemon, 600)
        time.sleep(1.1)  # A connection that has been idle for a second may be closed to make room.
        assert [daemon.output("print(1)") for _ in range(30)] == ["1\n"] * 30
        assert daemon.get("/v1/costs")["total"]["runs"] == 30 and idle[0].recv(1) == b""
        assert held.release()["status"] == "ok"
    assert "Too many open files" not in daemon.log()


def test_client_is_refused_at_once_when_all_connections_are_at_work(start_daemon):
    daemon = start_daemon("[server]\nmax_connections = 2")
    with HeldRun(daemon) as first, HeldRun(daemon), daemon.raw_connection() as third:
        Reply.read_from(third).assert_refusal(429, "limit_reached", "server.max_connections")
        assert first.release()["status"] == "ok"


def test_daemon_that_runs_out_of_descriptors_says_so_and_recovers(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_max = 0")
    if is_sanitized(daemon):
        pytest.skip("UBSan needs descriptors of its own: CI runs this on the release build")
    with contextlib.closing(daemon.connect()) as kept:
        def run():
            kept.request("POST", "/v1/runs", '{"template": "python", "code": ""}', daemon.authorization)
            return Reply.of(kept.getresponse())

        assert run().status == 200
        limits = resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        run().assert_refusal(503, "start_failed", "Too many open files")
        resource.prlimit(daemon.pid, resource.RLIMIT_NOFILE, limits)
        wait_for(lambda: run().status == 200, "service to resume")
    daemon.wait_for_pool(starting=0, stopping=0, error=None)


def test_replies_that_nobody_reads_are_not_kept_without_limit(start_daemon, connect):
    daemon = start_daemon("[server]\nmax_body_mib = 1\n[queue]\nmax_mib = 8\n"
                          "[templates.python]\noutput_bytes = 16_000_000")
    body = json.dumps({"template": "python", "code": "print('x' * 15_000_000)"}).encode()
    stalled = connect(daemon, 3)
    for client in stalled:
        client.sendall(daemon.head(f"Content-Length: {len(body)}") + body)
        assert client.recv(12) == b"HTTP/1.1 200"
    time.sleep(2.5)  # A client is dropped only once its reply has waited a second, and a sweep has seen it.

    def is_whole(client):
        received = 0
        while received < 15_000_000 and (part := client.recv(2**20)):
            received += len(part)
        return received >= 15_000_000

    assert [is_whole(client) for client in stalled] == [False, False, True]


def test_stalled_clients_are_dropped_in_the_end(start_daemon, connect):
    if size(True, False):
        pytest.skip("it takes two minutes: scripts/test-long runs it")
    daemon = start_daemon()
    in_head, in_body, silent = connect(daemon, 3)
    began = time.monotonic()
    in_head.sendall(b"GET /healthz HTTP/1.1\r\n")
    in_body.sendall(daemon.head("Content-Length: 100") + b"{")
    for client, allowed_s in ((in_head, 60), (in_body, 60), (silent, 120)):
        client.settimeout(90)
        assert client.recv(1) == b"" and time.monotonic() - began == pytest.approx(allowed_s, abs=5)


def test_flood_is_refused_or_served_and_the_ledger_has_just_those_served(start_daemon):
    daemon = start_daemon("[queue]\nmax_length = 32")
    rate = 600 if is_sanitized(daemon) else 2500  # Either is several times what that build can serve.
    done = daemon.cli("bench", "--json", f"--rate={rate}", f"--duration-s={size(1, 20)}")
    report = json.loads(done.stdout)
    assert report["refusals"].keys() == {"queue_full"} and not report["unanswered"]
    assert report["ok"] + report["refusals"]["queue_full"] == report["sent"]
    assert daemon.get("/v1/costs")["total"]["runs"] == report["ok"] > 32
    assert is_sanitized(daemon) or memory_mib(daemon, "VmHWM") < 100
