"""Servers inside a sandbox can be reached, by those who may, and get nothing of ours."""

import contextlib
import http.client
import json
import subprocess
import time
from pathlib import Path
from urllib.parse import quote, urlsplit

import pytest

from clients import CLIENTS, need_clients
from harness import MIB, need_program, table, wait_for, with_criu
from leases import Sandbox, as_tenant
from ports import WEBSOCKET, InnerServer, assert_closed, check_traffic, read_until
from servers import web_server

HTML = {"Accept": "text/html"}


@pytest.fixture
def server(sandbox):
    return InnerServer(sandbox)


def token_of(sandbox):
    return sandbox.daemon.get(f"/sandboxes/{sandbox.id}")["trafficAccessToken"]


def link_to(server, **fields):
    url = urlsplit(server.sandbox.call("POST", "/links", {"port": server.port, **fields})["url"])
    assert url.netloc == server.host
    return f"{url.path}?{url.query}"


def cookie_from(server, link):
    return {"Cookie": server.by_name(link, HTML).headers["Set-Cookie"].partition(";")[0]}


def test_bodies_streams_and_websockets(server):
    check_traffic(server, 40 * MIB)


def test_server_on_ipv6_alone(sandbox):
    assert InnerServer(sandbox, address="::1").request("GET", "").result()["path"] == "/"


@table("reply, status, body", {
    "to the connection's end": ("HTTP/1.0 201 Made\r\n\r\nall", 201, b"all"),
    "in chunks": ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2;x\r\nbc\r\n0\r\n\r\n", 200, b"abc"),
    "after interim ones": ("HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 204 None\r\n\r\n", 204, b""),
    "with more than its length": ("HTTP/1.1 404 No\r\nContent-Length: 1\r\n\r\naHTTP/1.1 200 OK\r\n\r\n", 404, b"a"),
    "not modified": ("HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\n", 304, b""),
})
def test_reply_is_passed_on_and_leaves_the_connection_good(server, reply, status, body):
    with contextlib.closing(server.daemon.connect()) as connection:
        connection.request("GET", f"{server.prefix}/raw?{quote(reply)}", headers=server.daemon.authorization)
        response = connection.getresponse()
        assert (response.status, response.read(), response.will_close) == (status, body, False)
        connection.request("GET", "/healthz")
        assert connection.getresponse().read() == b"ok\n"


def test_bad_reply_is_refused_or_cut_off(server):
    for reply in ("", "SSH-2.0-x\r\n\r\n", "HTTP/1.1 101 Unasked\r\n\r\n", "HTTP/1.1 100 Go\r\n\r\n" * 20,
                  "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab"):
        server.replying(reply).assert_refusal(502, "upstream_failed")
    for framing in ("Content-Length: 9\r\n\r\nab", "Content-Length: 9000000\r\n\r\nab",
                    "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\n"):
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            server.replying(f"HTTP/1.1 200 OK\r\n{framing}")
    for path in ("/urgent", "/trailer"):
        with pytest.raises((http.client.IncompleteRead, ConnectionResetError)):
            server.request("GET", path)
    assert "upgrade" not in server.request("GET", "/", headers=WEBSOCKET | {"Upgrade": "h2c"}).result()["headers"]
    for port in ("0", "65536", "http"):
        InnerServer(server.sandbox, port, start=False).request("GET", "/").assert_refusal(400, "invalid_field")


def test_port_is_private_to_its_tenant(workspaces):
    own, other = as_tenant(workspaces, "own"), as_tenant(workspaces, "other")
    server = InnerServer(Sandbox(own))
    strangers = Sandbox(other)
    routing = {"E2b-Sandbox-Id": server.sandbox.id, "E2b-Sandbox-Port": "8000"}
    for way in (routing, {"Host": server.host}, {"Host": server.host.upper()}):
        for credential, status in [({}, 403), ({"E2B-Traffic-Access-Token": token_of(strangers)}, 403),
                                   (other.authorization, 502), (own.authorization, 200),
                                   ({"E2B-Traffic-Access-Token": token_of(server.sandbox)}, 200)]:
            for path in ("/", "/v1/keys", "/health"):
                reply = workspaces.request("GET", path, headers=way | credential)
                assert reply.status == status and reply.json().get("path") == (path if status == 200 else None)
    other.request("GET", server.prefix + "/").assert_refusal(404, "sandbox_not_found")
    other.request("POST", server.sandbox.path + "/links", '{"port": 8000}').assert_refusal(404, "sandbox_not_found")
    as_tenant(workspaces, "own", "costs").request("GET", server.prefix + "/").assert_refusal(403, "forbidden")


def test_public_ports_open_the_servers_and_nothing_else(workspaces):
    server = InnerServer(Sandbox(workspaces, public_ports=True, host_header="localhost:${PORT}"))
    assert server.by_name().result()["headers"]["host"] == "localhost:8000"
    assert workspaces.request("GET", server.prefix + "/", headers={}).status == 401
    for port in (49983, 49999):
        routing = {"E2b-Sandbox-Id": server.sandbox.id, "E2b-Sandbox-Port": str(port)}
        assert workspaces.request("POST", "/execute", "{}", routing).status == 401


def test_no_port_leads_to_the_proxy_or_to_the_host(start_daemon, tmp_path):
    with web_server(tmp_path) as hosts:
        daemon = start_daemon(f'[templates.workspace]\nnetwork = ["localhost:{hosts.port}"]', ("workspace",))
        sandbox = Sandbox(daemon)
        for port in (hosts.port, 3128):
            InnerServer(sandbox, port, start=False).request("GET", "/").assert_refusal(403, "forbidden", str(port))
        check_traffic(InnerServer(sandbox), MIB)
        assert hosts.seen == []


def test_server_gets_none_of_our_credentials_and_all_of_its_own(server):
    key, token, cookie = server.daemon.key, token_of(server.sandbox), cookie_from(server, link_to(server))["Cookie"]
    ours = {"Authorization": f"Bearer {key}", "X-API-Key": key, "X-Access-Token": token,
            "E2B-Traffic-Access-Token": token, "Cookie": f"a=1; {cookie}; b=2"}
    for reply in (server.request("GET", "/", headers=ours), server.by_name(link_to(server), ours)):
        assert reply.status == 200
        assert not any(secret.encode() in reply.body for secret in (key, token, "sandfleet_pass"))
    assert "cookie" not in server.request("GET", "/", headers=ours).result()["headers"]
    own = {"authorization": "Bearer own", "x-api-key": "own", "x-access-token": "own"}
    seen = server.by_name("/", own | {"Cookie": ours["Cookie"]}).result()["headers"]
    assert seen.items() >= (own | {"cookie": "a=1; b=2", "host": server.host}).items()


def test_page_on_the_apis_origin_is_confined(server):
    page = "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nSet-Cookie: a=1\r\nCache-Control: max-age=99\r\n\r\n"
    headers = server.replying(page).headers
    assert headers["Content-Security-Policy"] == "sandbox" and headers.get_all("Cache-Control") == ["no-store"]
    assert "Set-Cookie" not in headers
    headers = server.by_name("/raw?" + quote(page), server.daemon.authorization).headers
    assert headers["Set-Cookie"] == "a=1" and "Content-Security-Policy" not in headers


def test_redirect_cannot_send_a_clients_key_to_the_api(server):
    def location(given):
        return server.replying(f"HTTP/1.1 307 Go\r\nLocation: {given}\r\n\r\n").headers["Location"]

    for given, target in {"/v1/keys?a": "/v1/keys?a", "next": "/next", "http://localhost:8000": "/"}.items():
        assert location(given) == server.prefix + target
    for given in (f"{server.daemon.url}/v1/keys", f"//127.0.0.1:{server.daemon.port}/v1/keys", "/\\x", "http:/v1/keys",
                  "/%2e%2E/%2e%2e/v1/keys", "/a/..%2f..%2fkeys", "../../../../keys", "/%2e%2e"):
        assert location(given) in (None, server.prefix + "/keys"), given


def test_link_opens_one_port_until_it_expires_or_its_key_is_revoked(workspaces):
    tenant = as_tenant(workspaces, "acme")
    server = InnerServer(Sandbox(tenant))
    link = link_to(server, path="//page?a=%20")
    assert server.by_name(link).result()["path"] == "//page?a=%20"
    welcome = server.by_name(link, HTML)
    assert (welcome.status, welcome.headers["Location"]) == (302, f"http://{server.host}//page?a=%20")
    cookie = cookie_from(server, link)
    assert "HttpOnly" in welcome.headers["Set-Cookie"] and server.by_name("/", cookie).status == 200
    assert server.by_name("/", cookie | {"Origin": f"http://{server.host}"}).status == 200
    stranger = InnerServer(Sandbox(tenant), start=False)
    assert server.by_name("/", cookie | {"Origin": f"http://{stranger.host}"}).status == 403
    for other in (InnerServer(server.sandbox, 8001, start=False), stranger):
        assert other.by_name(link).status == other.by_name("/", cookie).status == 403
    start, expiry, signature = link.rsplit(".", 2)
    assert server.by_name(f"{start}.{int(expiry) + 1}.{signature}").status == 403

    with workspaces.raw_connection() as websocket:
        brief = link_to(server, path="/socket", ttl_s=3)
        websocket.sendall(f"GET {brief} HTTP/1.1\r\nHost: {server.host}\r\nConnection: upgrade\r\n"
                          "Upgrade: websocket\r\n\r\n".encode())
        read_until(websocket, b"hi ")
        assert_closed(websocket)
    wait_for(lambda: server.by_name(brief).status == 403, "the link to expire")
    with server.websocket() as websocket:
        workspaces.request("DELETE", f"/v1/keys/{tenant.key_id}")
        assert_closed(websocket)
    assert server.by_name("/", cookie).status == 403


def test_bad_request_for_a_link_names_its_field(sandbox):
    for name, fields in {"port": {}, "ttl_s": {"port": 1, "ttl_s": 1e6}, "path": {"port": 1, "path": "/\r\n"}}.items():
        sandbox.request("POST", "/links", fields).assert_refusal(400, "invalid_field", name)


@table("has_criu", {"checkpointed": True, "frozen": False})
def test_pause_closes_connections_and_traffic_wakes_a_sandbox_that_asked(start_daemon, has_criu):
    daemon = start_daemon("[templates.workspace]\nwarm_min = 0", ("workspace",), env=with_criu() if has_criu else None)
    waking, staying = InnerServer(Sandbox(daemon, auto_resume=True)), InnerServer(Sandbox(daemon))
    for server in (waking, staying):
        with server.websocket() as websocket:
            assert server.sandbox.call("POST", "/pause")["checkpointed"] == has_criu
            assert_closed(websocket)
    assert waking.by_name().status == 403 and waking.sandbox.call("GET")["state"] == "paused"
    assert waking.request("GET", "/").status == 200
    staying.request("GET", "/").assert_refusal(409, "sandbox_paused")
    with waking.websocket() as websocket:
        (fork,) = waking.sandbox.fork()
        websocket.sendall(b"still")
        read_until(websocket, b"STILL")
        assert InnerServer(fork, start=False).request("GET", "/").status == (200 if has_criu else 502)
        waking.sandbox.call("DELETE")
        assert_closed(websocket)


def test_traffic_counts_as_use_and_links_outlast_a_restart(start_daemon):
    daemon = start_daemon("[leases]\nmax_idle_s = 2\n[server]\nsandbox_domain = '*.Boxes.test'", ("workspace",))
    server = InnerServer(sandbox := Sandbox(daemon))
    server.host = f"8000-{sandbox.id}.boxes.test"
    link = link_to(server)
    assert "Secure" in server.by_name(link, HTML).headers["Set-Cookie"]
    with server.websocket() as websocket:
        time.sleep(2.5)
        assert sandbox.call("GET")["state"] == "running"
        daemon.restart()
        assert_closed(websocket)
    wait_for(lambda: sandbox.call("GET")["state"] == "paused", "the sandbox to go idle")
    assert server.by_name(link).status == 200


def test_connections_are_limited_for_each_sandbox(workspaces):
    server = InnerServer(Sandbox(workspaces))
    server.sandbox.cell("import socket; silent = socket.create_server(('', 8001), backlog=512)")
    with contextlib.ExitStack() as stack:
        for _ in range(256):
            stack.enter_context(InnerServer(server.sandbox, 8001, start=False).send_head("GET", "/", {}))
        wait_for(lambda: server.sandbox.output("grep -c ':1F41 ' /proc/net/tcp") == "513\n", "all to be connected")
        server.request("GET", "/").assert_refusal(429, "limit_reached", "256")
    wait_for(lambda: server.request("GET", "/").status == 200, "room again")


@pytest.mark.xdist_group("browser")
def test_vite_reloads_a_module_in_a_real_browser(start_daemon):
    need_clients()
    daemon = start_daemon(f'[templates.workspace]\nmounts."/mnt/node_modules" = "{CLIENTS}/node_modules"',
                          ("workspace",))
    sandbox = Sandbox(daemon)
    sandbox.write("index.html", b'<p id="word"></p><script type="module" src="/main.js"></script>')
    sandbox.write("main.js", b'word.textContent = "first"; import.meta.hot.accept();')
    sandbox.start("node /mnt/node_modules/vite/bin/vite.js")
    server = InnerServer(sandbox, 5173, start=False)
    wait_for(lambda: server.request("GET", "/").status == 200, "Vite to listen")
    given = {"link": f"http://{server.host}{link_to(server)}", "api": daemon.url + sandbox.path, "key": daemon.key,
             "chromium": need_program("chromium")}
    done = subprocess.run([need_program("node"), Path(__file__).parent / "vite/visit.mjs", json.dumps(given)],
                          capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
