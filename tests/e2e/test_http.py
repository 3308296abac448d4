"""The transport: keys, connections, streams, and clients that are slow or leave."""

import base64
import contextlib
import json
import re
import signal
import socket
import stat

import pytest

from harness import HeldRun, PendingRun, Reply, table, unique_sleep, wait_for, wait_until_gone

REQUEST = json.dumps({"template": "python", "code": "print(1)"}).encode()
LENGTH = f"Content-Length: {len(REQUEST)}"


def test_route_needs_the_key(daemon):
    key = daemon.key
    routes = [(method.upper(), path.replace("{", "").replace("}", ""))
              for path, methods in daemon.get("/openapi.json")["paths"].items() for method in methods
              if method != "parameters" and path not in ("/healthz", "/readyz", "/openapi.json")]
    assert ("POST", "/v1/runs") in routes and ("GET", "/metrics") in routes
    for value in (None, "", "Bearer", "Bearer ", f"Bearer {key[:-1]}", f"Bearer {key}0", f"Basic {key}"):
        headers = {} if value is None else {"Authorization": value}
        for method, path in routes:
            body = REQUEST if method == "POST" else None
            daemon.request(method, path, body, headers).assert_refusal(401, "unauthorized")


@pytest.mark.parametrize("path", ["/healthz", "/readyz"])
def test_probe_needs_no_key(daemon, path):
    assert daemon.request("GET", path, headers={}).status == 200


def test_generated_key_is_private_and_survives_a_restart(start_daemon):
    first = start_daemon(templates=("shell",))
    assert re.fullmatch("e2b_[0-9a-f]{40}", first.key)
    assert stat.S_IMODE((first.data_dir / "admin.key").stat().st_mode) == 0o600
    first.stop()
    second = start_daemon(templates=("shell",))
    assert second.key == first.key
    second.stop()

    third = start_daemon(templates=("shell",), env={"SANDFLEET_API_KEY": "a-key-from-the-environment"})
    assert third.output("echo 1", "shell") == "1\n"
    third.request("GET", "/v1/pools", headers=first.authorization).assert_refusal(401, "unauthorized")


def test_one_connection_serves_runs_refusals_and_streams(daemon):
    streamed = json.dumps({"template": "python", "code": "print(1)", "stream": True}).encode()
    with daemon.raw_connection() as connection:
        for body, status in [(REQUEST, 200), (b"{", 400), (streamed, 200), (REQUEST, 200)]:
            connection.sendall(daemon.head(f"Content-Length: {len(body)}") + body)
            assert Reply.read_from(connection).status == status


def test_request_sent_during_a_run_waits_its_turn(daemon):
    with HeldRun(daemon) as held:
        held.socket.sendall(daemon.head(LENGTH, "Connection: close") + REQUEST)
        held.process.send(signal.SIGKILL)
        with held.socket.makefile("rb") as replies:
            assert re.findall(rb'"stdout": ?"(\w+)', replies.read()) == [b"released", b"1"]


def test_chunked_body(daemon):
    chunks = (REQUEST[start:start + 7] for start in range(0, len(REQUEST), 7))
    assert daemon.request("POST", "/v1/runs", chunks).result()["stdout"] == "1\n"


def test_expect_100_continue(daemon):
    with daemon.raw_connection() as connection:
        connection.sendall(daemon.head(LENGTH, "Expect: 100-continue"))
        assert re.fullmatch(rb"HTTP/1.1 100 Continue\r\n(.+\r\n)*\r\n", connection.recv(1024))
        connection.sendall(REQUEST)
        assert Reply.read_from(connection).result()["stdout"] == "1\n"


def test_http_1_0_is_answered_and_closed(daemon):
    with daemon.raw_connection() as connection:
        connection.sendall(daemon.head(LENGTH).replace(b"HTTP/1.1", b"HTTP/1.0") + REQUEST)
        assert Reply.read_from(connection).result()["stdout"] == "1\n"
        assert connection.recv(1) == b""


def test_stalled_requests_do_not_hold_up_others(daemon):
    with contextlib.ExitStack() as stack:
        request = daemon.head(LENGTH) + REQUEST
        stalled = {cut: stack.enter_context(daemon.raw_connection()) for cut in range(0, len(request), 5)}
        for cut, connection in stalled.items():
            connection.sendall(request[:cut])
        assert daemon.output("print(2)") == "2\n"
        stalled[20].sendall(request[20:])
        assert Reply.read_from(stalled[20]).result()["stdout"] == "1\n"


@table("fields, headers", {"field": ({"stream": True}, {}), "header": ({}, {"Accept": "text/event-stream"})})
def test_stream_delivers_output_while_the_program_runs(daemon, fields, headers):
    marker = unique_sleep()
    request = {"template": "shell", "code": f"echo early; sleep {marker} & wait; echo late >&2; exit 3", **fields}
    with PendingRun(daemon, request, headers) as pending:
        events = pending.events()
        assert next(events) == ("stdout", {"data": "early\n"})
        wait_for(lambda: daemon.find_sleep(marker), "the program to pause").send(signal.SIGTERM)
        late, (name, result) = events
    assert late == ("stderr", {"data": "late\n"})
    assert (name, result["status"], result["exit_code"]) == ("result", "error", 3)


def test_stream_of_a_silent_program_carries_its_files(daemon):
    result = daemon.run("printf a > out", "shell", stream=True, output_files=["out"])
    assert (result["stdout"], result["files"]) == ("", [{"path": "out", "size": 1, "content_base64": "YQ=="}])


def test_stream_of_raw_bytes(daemon):
    with daemon.send("import os; os.write(1, bytes(range(256)) * 999)", stream=True, output_encoding="base64") as run:
        chunks = [base64.b64decode(data["data"]) for name, data in run.events() if name == "stdout"]
    assert b"".join(chunks) == bytes(range(256)) * 999


def test_slow_stream_reader_holds_no_sandbox_and_loses_nothing(start_daemon):
    daemon = start_daemon("[templates.python]\noutput_bytes = 40_000_000")
    # More than the kernel buffers between the daemon and a client that is not reading.
    with daemon.send("for n in range(16): print(f'{n:x}' * 1_000_000)", stream=True) as pending:
        wait_for(lambda: daemon.get("/v1/costs")["total"]["runs"] == 1, "the run to be recorded")
        daemon.wait_for_pool(busy=0)
        assert daemon.output("print(1)") == "1\n"
        result = pending.collect()
    intact = result["stdout"] == "".join(f"{n:x}" * 1_000_000 + "\n" for n in range(16))
    assert result["status"] == "ok" and intact


@table("stream, leave", {
    "closes": (False, PendingRun.close),
    "closes a stream": (True, PendingRun.close),
    "closes its sending half": (False, lambda run: run.socket.shutdown(socket.SHUT_WR)),
})
def test_run_is_cancelled_when_its_client(daemon, stream, leave):
    def cancelled():
        return len(daemon.query("SELECT * FROM runs WHERE status = 'cancelled'"))

    before = cancelled()
    with HeldRun(daemon, before="print('started')", stream=stream) as held:
        leave(held)
        wait_for(lambda: cancelled() == before + 1, "the run to be recorded as cancelled")
        wait_until_gone([held.process])


@pytest.mark.parametrize("framing", ["Content-Length: 30000000", "Transfer-Encoding: chunked"])
def test_route_without_a_key_takes_no_body(daemon, framing):
    with daemon.raw_connection() as connection:
        connection.sendall(f"GET /healthz HTTP/1.1\r\nHost: localhost\r\n{framing}\r\n\r\n".encode())
        Reply.read_from(connection).assert_refusal(400, "malformed_request", "no body")


def test_hangup_after_stray_bytes_cancels_the_run(daemon):
    with HeldRun(daemon) as held:
        held.socket.sendall(b"\r\n")
    wait_for(lambda: not held.process.alive(), "the run to be cancelled", patience_s=20)
