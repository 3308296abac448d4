"""Large requests and replies leave the daemon's event loop, its memory and its connections to other tenants.

Nothing here is timed. The loop's CPU time is compared with that of the daemon's other threads.
"""

import base64
import contextlib
import gzip
import json
import re
import signal
import socket
import time
from pathlib import Path

import pytest

from harness import MIB, b64, config_with, serving, table, wait_for
from leases import Sandbox, as_tenant
from stress import is_sanitized, memory_mib

pytestmark = pytest.mark.xdist_group("event-loop")

FILES = 12_000
ZEROS = 1_500_000
MAKE_FILES = f"""python3 -c "
import os
os.mkdir('many')
for number in range({FILES}): os.close(os.open(f'many/{{number:0200}}', os.O_CREAT))"
"""
PRINT_ZEROS = f"print('\\0' * {ZEROS}, end='')"
PADDING = " " * (4 * MIB)


@pytest.fixture(scope="module")
def box(tmp_path_factory):
    config = config_with("""
        [host]
        overcommit = 8
        [templates.python]
        output_bytes = 2_000_000
        warm_max = 1
        [tools.unique]
        effects = ["executes_code"]
        template = "python"
        command = ["cat"]
        schema = '{"properties": {"ids": {"type": "array", "uniqueItems": true}}}'
    """, ("python", "workspace"))
    with serving(tmp_path_factory.mktemp("loop"), config) as daemon:
        sandbox = Sandbox(daemon)
        sandbox.output(MAKE_FILES)
        token = daemon.get(f"/sandboxes/{sandbox.id}")["envdAccessToken"]
        sandbox.e2b_headers = {"E2b-Sandbox-Id": sandbox.id, "X-Access-Token": token}
        yield sandbox


def cpu_ns(daemon):
    """The CPU time of the event loop, which is the main thread, and that of all other threads."""
    times = {int(task.name): int((task / "schedstat").read_text().split()[0])
             for task in Path(f"/proc/{daemon.pid}/task").iterdir()}
    return times.pop(daemon.pid), sum(times.values())


def post(box, path, body, headers=None):
    reply = box.daemon.request("POST", path, body if isinstance(body, str) else json.dumps(body), headers)
    assert reply.status < 300, reply.body[:1000]
    return reply


def assert_all_listed(entries):
    assert [entry["name"] for entry in entries] == [f"{number:0200}" for number in range(FILES)]


def native_listing(box):
    assert_all_listed(box.daemon.get(f"{box.path}/files/list?path=many")["entries"])


def e2b_listing(box):
    assert_all_listed(post(box, "/filesystem.Filesystem/ListDir", {"path": "many"}, box.e2b_headers).json()["entries"])


def command_output(box):
    assert box.output(f"head -c {ZEROS} /dev/zero") == "\0" * ZEROS


def streamed_command_output(box):
    assert box.stream("/commands", {"command": f"head -c {ZEROS} /dev/zero"}).collect()["stdout"] == "\0" * ZEROS


def streamed_run_output(box):
    code = f"{PRINT_ZEROS}\nfor number in range(100): print(number, flush=True)"
    assert box.daemon.output(code, stream=True) == "\0" * ZEROS + "".join(f"{number}\n" for number in range(100))


def cell_output(box):
    assert box.cell(PRINT_ZEROS)["stdout"] == "\0" * ZEROS


def cell_result(box):
    result = box.cell(f"class Page:\n  def _repr_html_(self): return '\\1' * {ZEROS // 4}\nPage()")
    assert result["results"][0]["formats"]["html"] == "\1" * (ZEROS // 4)


def e2b_cell_output(box):
    reply = post(box, "/execute", {"code": PRINT_ZEROS}, box.e2b_headers | {"E2b-Sandbox-Port": "49999"})
    assert "".join(json.loads(line).get("text", "") for line in reply.body.splitlines()) == "\0" * ZEROS


def cell_code(box):
    assert box.value(f"len('{chr(1) * (ZEROS // 4)}')") == str(ZEROS // 4)


def command_input(box):
    assert box.output("wc -c", stdin_base64=b64(bytes(3 * MIB))) == f"{3 * MIB}\n"


def padded_body(box):
    post(box, f"{box.path}/extend", PADDING + '{"ttl_s": 300}')


def padded_e2b_body(box):
    post(box, f"/sandboxes/{box.id}/timeout", PADDING + '{"timeout": 300}')


def padded_e2b_message(box):
    post(box, "/filesystem.Filesystem/Stat", PADDING + '{"path": "many"}', box.e2b_headers)


def tool_arguments(box):
    call = {"name": "sandbox_run_code", "arguments": {"code": f"len('{chr(1) * (ZEROS // 4)}')"}}
    reply = post(box, "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    assert reply.json()["result"]["content"][0]["text"] == f"{ZEROS // 4}\n"


def short_arguments_that_take_long_to_check(box):
    reply = box.daemon.request("POST", "/v1/tools/unique/calls", json.dumps({"arguments": {"ids": [*range(500), 499]}}))
    reply.assert_refusal(400, "invalid_arguments", "ids")


@pytest.mark.parametrize("load", [
    native_listing, e2b_listing, command_output, streamed_command_output, streamed_run_output, cell_output, cell_result,
    e2b_cell_output, cell_code, command_input, padded_body, padded_e2b_body, padded_e2b_message, tool_arguments,
    short_arguments_that_take_long_to_check])
def test_most_of_a_large_requests_work_is_done_off_the_event_loop(box, load):
    before = cpu_ns(box.daemon)
    load(box)
    on_loop, elsewhere = (after - earlier for after, earlier in zip(cpu_ns(box.daemon), before))
    assert on_loop < elsewhere


def test_mcp_id_that_is_too_long_to_echo_is_refused(box):
    reply = box.daemon.request("POST", "/mcp", json.dumps({"jsonrpc": "2.0", "id": "x" * MIB, "method": "ping"}))
    assert (reply.status, reply.json()["id"], reply.json()["error"]["code"]) == (400, None, -32600)


def test_gzip_upload_that_is_inflated_in_pieces_arrives_whole(box):
    content = base64.b16encode(bytes(range(256))) * 2000
    headers = box.daemon.authorization | {"Content-Encoding": "gzip"}
    box.daemon.request("PUT", f"{box.path}/files?path=inflated", gzip.compress(content), headers).result()
    assert box.read("inflated") == content


def test_runs_large_input_and_files_arrive_whole(box):
    content = b"".join(number.to_bytes(4, "big") for number in range(400_000))
    code = "import sys; open('out', 'wb').write(open('in', 'rb').read() + sys.stdin.buffer.read())"
    result = box.daemon.run(code, stdin_base64=b64(content[::-1]), output_files=["out"],
                            files=[{"path": "in", "content_base64": b64(content)}])
    assert base64.b64decode(result["files"][0]["content_base64"]) == content + content[::-1]


@pytest.mark.release_build
def test_listings_that_wait_for_their_clients_take_little_memory(box):
    Path(f"/proc/{box.daemon.pid}/clear_refs").write_text("5")  # Resets the peak.
    before = memory_mib(box.daemon)
    with contextlib.ExitStack() as stack:
        listings = [stack.enter_context(box.stream("/files/list?path=many")) for _ in range(20)]
        assert [listing.response.status for listing in listings] == [200] * 20
        assert is_sanitized(box.daemon) or memory_mib(box.daemon, "VmHWM") - before < 40


def test_downloads_past_a_tenants_share_of_memory_wait_and_others_do_not(box):
    greedy, other = (Sandbox(as_tenant(box.daemon, name)) for name in ("greedy", "other"))
    for sandbox in (greedy, other):
        sandbox.write("small", b"content")
    greedy.start("exec sleep 4321")
    sleeper = wait_for(lambda: box.daemon.find_sleep("4321"), "the command to start")
    (processes,) = [each for each in box.daemon.sandboxes().values() if sleeper.pid in [one.pid for one in each]]
    with contextlib.ExitStack() as stack:
        for process in processes:  # So that no download ends before all have begun.
            process.send(signal.SIGSTOP)
        downloads = [stack.enter_context(greedy.stream("/files?path=small")) for _ in range(300)]
        assert other.read("small") == b"content"
        for process in processes:
            process.send(signal.SIGCONT)
        assert [download.reply().body for download in downloads] == [b"content"] * 300


def open_stream(sandbox, command, stack):
    """Follows a command's output, and gives the reply's status."""
    return stack.enter_context(sandbox.stream(f"{command}/output")).response.status


def announce_body(sandbox, _, stack):
    """Asks to send 1 MiB, and gives 200 if the daemon is ready for it."""
    connection = stack.enter_context(sandbox.daemon.raw_connection())
    connection.sendall(sandbox.daemon.head(f"Content-Length: {MIB}", "Expect: 100-continue"))
    return {b"HTTP/1.1 100": 200, b"HTTP/1.1 429": 429}[connection.recv(12)]


@table("config, take_one", {
    "connections": ("[server]\nmax_connections = 16", open_stream),
    "memory for bodies": ("[server]\nmax_body_mib = 1\n[queue]\nmax_mib = 8", announce_body),
})
def test_one_tenant_cannot_take_all(start_daemon, config, take_one):
    daemon = start_daemon(config, ("workspace",))
    greedy, other = (Sandbox(as_tenant(daemon, name)) for name in ("greedy", "other"))
    commands = [sandbox.start("sleep 60") for sandbox in (greedy, other)]
    with contextlib.ExitStack() as stack:
        assert [take_one(greedy, commands[0], stack) for _ in range(15)] == [200] * 14 + [429]
        assert take_one(other, commands[1], stack) == 200


def test_readers_of_one_command_are_limited(box):
    command = box.start("sleep 60")
    with contextlib.ExitStack() as stack:
        assert [open_stream(box, command, stack) for _ in range(257)] == [200] * 256 + [429]


@pytest.mark.release_build
def test_unfinished_messages_of_idle_contexts_take_little_memory(start_daemon):
    flood = f"""
        import gc, io, os, threading, time
        (to_daemon,) = [each for each in gc.get_objects()
                        if isinstance(each, io.BufferedWriter) and not each.closed and each.fileno() > 2]
        def flood():
            while not os.path.exists('go'): time.sleep(0.01)
            to_daemon.write(b'x' * {12 * MIB})
            open(f'flooded-{{os.getpid()}}', 'w').close()
        threading.Thread(target=flood).start()
    """
    daemon = start_daemon(templates=("workspace",))  # A used daemon's free memory would hide the growth.
    sandbox = Sandbox(daemon)
    for _ in range(3):
        assert sandbox.cell(flood, sandbox.call("POST", "/contexts", {})["id"])["status"] == "ok"
    before = memory_mib(daemon)
    sandbox.output("touch go; until [ $(ls flooded-* | wc -l) = 3 ]; do sleep 0.02; done")
    assert is_sanitized(daemon) or memory_mib(daemon) - before < 12


def test_flood_of_connections_from_one_address_gives_way_to_another(start_daemon):
    daemon = start_daemon("[server]\nmax_connections = 8", ("shell",))
    with contextlib.ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(socket.create_connection((daemon.host, daemon.port), source_address=("127.0.0.2", 0)))
        assert daemon.request("GET", "/healthz").status == 200


def test_lag_of_the_event_loop_is_exported(box):
    def probes_later_than(seconds):
        text = box.daemon.request("GET", "/metrics").body.decode()
        counts = dict(re.findall(r'sandfleet_event_loop_lag_seconds_bucket{le="(.+)"} (\d+)', text))
        return int(counts["+Inf"]) - int(counts[seconds])

    before = probes_later_than("0.1")
    box.daemon.process.send_signal(signal.SIGSTOP)
    time.sleep(0.7)  # The stall itself. A probe is due every 0.5 s.
    box.daemon.process.send_signal(signal.SIGCONT)
    wait_for(lambda: probes_later_than("0.1") > before, "the stall to be counted")
