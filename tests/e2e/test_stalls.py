"""The way to a sandbox or a service goes silent. That takes nothing down, and is never blamed on the program."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from engines import IMAGE, make_certificates
from fleets import renting, warm
from harness import need_root, with_mount
from leases import Sandbox, call_tool
from relays import Relay, behind_http2
from servers import web_server

LIMIT_S = 3
STALL_S = 6


@contextlib.contextmanager
def relayed(port, protocol, folder):
    """A relay to a server, its URL, and what a daemon needs in order to trust it."""
    if protocol == "HTTP/1.1":
        with Relay(port) as relay:
            yield relay, f"http://127.0.0.1:{relay.port}", {}
        return
    need_root()
    certificates = make_certificates(folder / "certificates")
    trust = with_mount(certificates / "ca.pem", "/etc/ssl/certs/ca-certificates.crt")
    with behind_http2(port, certificates) as front, Relay(front) as relay:
        yield relay, f"https://127.0.0.1:{relay.port}", {"through": trust}


@pytest.mark.parametrize("protocol", ["HTTP/1.1", "HTTP/2"])
def test_cloud_outlives_its_dead_connections(e2b, start_daemon, tmp_path, protocol):
    with relayed(urlsplit(e2b.url).port, protocol, tmp_path) as (relay, url, options):
        config = renting(e2b, python=warm(1)).replace(e2b.url, url)
        daemon = start_daemon(config, env=e2b.env | {"no_proxy": "*"}, **options)
        relay.forget_connections()
        result = daemon.run("print(1)", timeout_s=LIMIT_S)
        assert result.items() >= {"status": "ok", "stdout": "1\n", "warm": True}.items()
        assert daemon.output("print(2)") == "2\n"
        daemon.stop()


@pytest.mark.parametrize("protocol", ["HTTP/1.1", "HTTP/2"])
def test_dead_connections_fail_only_one_direct_tool_call(start_daemon, tmp_path, protocol):
    def slowly(_):
        time.sleep(0.1)  # So that calls overlap, and several connections are kept.
        return 200, b"answer"

    with web_server(tmp_path) as server, relayed(server.port, protocol, tmp_path) as (relay, url, options):
        server.replies["/"] = slowly
        daemon = start_daemon(f'[tools.ask]\neffects = []\nurl = "{url}/"\ntimeout_s = 2', env={"no_proxy": "*"},
                              **options)
        with ThreadPoolExecutor(3) as threads:
            assert list(threads.map(lambda _: call_tool(daemon, "ask", {}).status, range(3))) == [200] * 3
        relay.forget_connections()
        call_tool(daemon, "ask", {}).assert_refusal(502, "upstream_failed")
        assert [call_tool(daemon, "ask", {}).result()["output"] for _ in range(2)] == ["answer"] * 2


@pytest.fixture(params=["e2b", pytest.param("docker", marks=pytest.mark.xdist_group("docker"))])
def remote(request, start_daemon, tmp_path):
    """A daemon with two warm sandboxes, and the relay through which it reaches them."""
    tool = ("[tools.quick]\neffects = ['untrusted_input']\ntemplate = 'python'\nprogram = 'pass'\n"
            f"timeout_s = {LIMIT_S}\n")
    if request.param == "e2b":
        cloud = request.getfixturevalue("e2b")
        relay, env = Relay(urlsplit(cloud.url).port), cloud.env
        config = renting(cloud, python=warm(2)).replace(cloud.url, f"http://127.0.0.1:{relay.port}")
    else:
        relay, env = Relay(request.getfixturevalue("engine").removeprefix("unix://"), tmp_path / "s"), {}
        config = (f'[backends.docker]\nhost = "unix://{tmp_path}/s"\n'
                  f'[templates.python]\nbackends = ["docker"]\nimage.docker = "{IMAGE}"\n{warm(2)}')
    with relay:
        daemon = start_daemon(tool + config, env=env)
        yield daemon, relay
        daemon.stop()


def test_stall_does_not_count_against_a_time_limit(remote):
    daemon, relay = remote
    sandbox = Sandbox(daemon, template="python")
    sandbox.cell("import time")
    daemon.wait_for_pool(ready=2)
    command = sandbox.start("read line; sleep 0.2", timeout_s=LIMIT_S)
    with ThreadPoolExecutor(5) as threads:
        with relay.stalled():
            threads.submit(sandbox.call, "POST", command + "/input", {"data": "\n"})
            work = {
                "run": threads.submit(daemon.run, "pass", timeout_s=LIMIT_S),
                "tool": threads.submit(lambda: call_tool(daemon, "quick", {}).result()),
                "command": threads.submit(sandbox.call, "GET", command + "/output"),
                "cell": threads.submit(sandbox.cell, "time.sleep(0.2)", timeout_s=LIMIT_S),
            }
            time.sleep(STALL_S)  # The fault itself: it must outlast the limits.
        assert {name: each.result()["status"] for name, each in work.items()} == dict.fromkeys(work, "ok")
    sandbox.call("DELETE")


def test_sandbox_that_ends_while_its_provider_is_silent_is_lost(e2b, start_daemon):
    with Relay(urlsplit(e2b.url).port) as relay:
        config = renting(e2b).replace(e2b.url, f"http://127.0.0.1:{relay.port}")
        daemon = start_daemon(config, env=e2b.env)
        with daemon.send("import time; print('begun'); time.sleep(100)", stream=True, timeout_s=2) as pending:
            events = pending.events()
            next(events)
            with relay.stalled():
                e2b.vanish(*e2b.alive())
                time.sleep(2.5)
            *_, (_, result) = events
        assert result["status"] == "sandbox_lost"
        daemon.stop()
