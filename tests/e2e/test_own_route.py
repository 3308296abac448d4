"""A sandbox's SOCKS5 proxy and DNS servers. The daemon and all servers are in a network namespace of the tests' own."""

import contextlib
import hashlib
import json
import signal
import socket
import ssl
import subprocess
import types

import pytest

from clients import CLIENTS, need_clients, run_with_sdk
from engines import make_certificates
from harness import config_with, need_program, serving, source, table, wait_for, with_criu
from leases import Sandbox, described
from servers import web_server
from small_internet import HOSTS_OWN_ADDRESS, name_server, own_network, tcp_server, with_own_resolver

pytestmark = pytest.mark.xdist_group("own route")

GREETER, WEB, MICROSOCKS, SCRIPTED, SCRIPTED_TLS, CLOSED = 22, 80, 1080, 1081, 1082, 1089
ECHO, DIGEST = 7, 8  # Ports behind the scripted proxy, which plays their servers itself.
PROXY_SOURCE = "127.0.0.99"  # Where microsocks connects from.
PASSWORD, OPERATORS_SECRET = "proxy-password-5b4a3928", "operator-9f8e7d6c5b4a"
LOGIN = {"address": f"proxy.test:{MICROSOCKS}", "username": "robot", "password": PASSWORD}
ADDRESSES = {"db.test": "93.184.216.10", "proxy.test": "93.184.216.20", "private.test": "10.9.9.9",
             "own.test": HOSTS_OWN_ADDRESS} | dict.fromkeys(
                 ("api.test", "corp.test", "a.corp.test", "b.corp.test", "c.eu.corp.test"), "127.0.0.1")
CONFIG = """
    [templates.workspace]
    warm_max = 1
    network = ["public", "127.0.0.1:PORT"]
    credentials."api.test:PORT".X-Operator = "${TOKEN}"
    [templates.listed]
    extends = "python"
    warm_min = 0
    network = ["db.test:*", "93.184.216.53:80"]
"""
GREETING = source("""
    import socket
    def greeting(host, port):
        try:
            with socket.create_connection((host, port)) as connection:
                return connection.makefile().readline().strip()
        except OSError as error:
            return error.strerror
""")
REFUSED, UNKNOWN = "Connection refused", "Name or service not known"


def way_of(connection):
    return b"proxied" if connection.getpeername()[0].endswith(PROXY_SOURCE) else b"direct"


def greet(connection, _):
    connection.sendall(way_of(connection) + b"\n")
    connection.recv(1)


def serve_http(connection, _):
    connection.recv(65536)
    connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + way_of(connection))


def scripted_proxy(asked, tls=None):
    """A proxy without a login, which notes each destination in `asked`. Its reply comes with the server's greeting."""
    def serve(connection, _):
        with contextlib.suppress(ssl.SSLError, IndexError), contextlib.ExitStack() as stack:
            if tls:
                connection = stack.enter_context(tls.wrap_socket(connection, server_side=True))
            incoming = stack.enter_context(connection.makefile("rb"))
            incoming.read(incoming.read(2)[1])
            connection.sendall(b"\5\0")
            is_name = incoming.read(4)[3] == 3
            host = incoming.read(incoming.read(1)[0]).decode() if is_name else socket.inet_ntoa(incoming.read(4))
            port = int.from_bytes(incoming.read(2), "big")
            asked.append(f"{host}:{port}")
            connection.sendall(b"\5\0\0\3\4name\0\0" + b"scripted\n")
            if port == DIGEST:
                connection.sendall(hashlib.sha256(incoming.read()).hexdigest().encode())
            while port == ECHO and (data := incoming.read1()):
                connection.sendall(data)
    return serve


@contextlib.contextmanager
def microsocks(through):
    command = [need_program("microsocks"), "-p", str(MICROSOCKS), "-u", "robot", "-P", PASSWORD, "-b", PROXY_SOURCE]

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", MICROSOCKS)) == 0

    with subprocess.Popen([*through, *command], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(listens, "microsocks to listen")
            yield
        finally:
            process.kill()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("route")
    through, asked = with_own_resolver(folder), []
    public = make_certificates(folder / "public", ",".join(f"DNS:{name}" for name in ADDRESSES))
    private = make_certificates(folder / "private", "DNS:proxy.test")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(private / "server.pem", private / "server-key.pem")
    with own_network(), contextlib.ExitStack() as stack:
        stack.enter_context(name_server(ADDRESSES))
        stack.enter_context(microsocks(through))
        servers = {port: stack.enter_context(tcp_server(port, serve)) for port, serve in {
            GREETER: greet, 53: greet, WEB: serve_http, SCRIPTED: scripted_proxy(asked),
            SCRIPTED_TLS: scripted_proxy(asked, tls)}.items()}
        https = stack.enter_context(web_server(folder, public))
        https.replies["/"] = (200, b"served")
        config = config_with(CONFIG.replace("PORT", str(https.port)), ("python", "workspace"))
        env = with_criu() | {"TOKEN": OPERATORS_SECRET, "SSL_CERT_FILE": str(public / "ca.pem")}
        daemon = stack.enter_context(serving(folder, config, ready=False, env=env, through=through))
        yield types.SimpleNamespace(daemon=daemon, servers=servers, https=https, asked=asked, tls=tls, public=public,
                                    authority=(private / "ca.pem").read_text())
        assert PASSWORD not in daemon.log()


@pytest.fixture
def net(shared):
    for seen in (shared.asked, shared.https.seen, *(server.reached for server in shared.servers.values())):
        seen.clear()
    yield shared
    for sandbox in shared.daemon.get("/v1/sandboxes")["sandboxes"]:
        Sandbox(shared.daemon, sandbox).call("DELETE")
    shared.daemon.assert_healthy()


def python(sandbox, code):
    return sandbox.output("python3 -c \"$CODE\"", env={"CODE": GREETING + source(code)}).strip()


def greeting(sandbox, host="db.test", port=GREETER):
    return python(sandbox, f"print(greeting({host!r}, {port}))")


def test_all_connections_go_through_the_proxy_and_its_password_stays_hidden(net):
    sandbox = Sandbox(net.daemon, proxy=LOGIN)
    assert [greeting(sandbox), greeting(sandbox, "93.184.216.10")] == ["proxied"] * 2
    assert sandbox.output("curl -sS db.test; curl -sS --proxytunnel db.test") == "proxied" * 2
    assert sandbox.made["proxy"] == LOGIN["address"]
    shown = [sandbox.made, sandbox.call("GET", "/log"), net.daemon.get(f"/sandboxes/{sandbox.id}"),
             sandbox.output("cat /proc/[0-9]*/environ 2> /dev/null || true")]
    assert PASSWORD not in json.dumps(shown)


def test_proxy_outlasts_a_fork_a_pause_and_a_restart(net):
    sandbox = Sandbox(net.daemon, proxy=LOGIN)
    (fork,) = sandbox.fork(memory=True)
    sandbox.call("POST", "/pause", {"memory": False})
    net.daemon.restart(signal.SIGKILL)
    sandbox.call("POST", "/resume", {})
    assert [greeting(sandbox), greeting(fork)] == ["proxied"] * 2


def test_changing_the_proxy_closes_connections_and_changing_the_lists_keeps_it(net):
    sandbox = Sandbox(net.daemon)
    sandbox.cell(f"import socket; old = socket.create_connection(('db.test', {GREETER})); old.recv(100)")
    sandbox.call("PATCH", "", {"proxy": LOGIN})
    assert "ConnectionResetError" in str(sandbox.cell("old.recv(1)"))
    sandbox.call("PATCH", "", {"network": ["db.test"]})  # The proxy need not be on the sandbox's own list.
    assert [greeting(sandbox), greeting(sandbox, "93.184.216.20", MICROSOCKS)] == ["proxied", REFUSED]
    assert sandbox.call("PATCH", "", {"proxy": "none"})["proxy"] is None
    assert greeting(sandbox) == "direct"


def test_proxy_is_asked_only_for_what_the_rules_allow(net):
    sandbox = Sandbox(net.daemon, proxy={"address": f"proxy.test:{SCRIPTED}"}, network={"deny": ["93.184.216.66"]})
    assert python(sandbox, """
        print([greeting(host, 22) for host in ('db.test', 'private.test', 'own.test', '10.0.0.1', '93.184.216.66')])
    """) == str(["scripted", *[REFUSED] * 4])
    sandbox.call("PATCH", "", {"network": ["db.test", "private.test"]})
    assert [greeting(sandbox), greeting(sandbox, "private.test")] == ["scripted", REFUSED]
    assert net.asked == ["93.184.216.10:22", "db.test:22"]


def test_proxy_that_fails_closes_the_way_out(net):
    sandbox = Sandbox(net.daemon)
    with_tls = {"address": f"proxy.test:{SCRIPTED_TLS}", "tls": True}
    for proxy, cause in [
        ({"address": f"proxy.test:{CLOSED}"}, "cannot be reached"),
        ({"address": f"proxy.test:{GREETER}"}, "does not speak SOCKS5"),
        ({"address": f"absent.test:{SCRIPTED}"}, "has no address"),
        ({"address": f"private.test:{SCRIPTED}"}, "has no address"),
        ({"address": f"own.test:{SCRIPTED}"}, "has no address"),
        ({"address": LOGIN["address"]}, "login"),
        (LOGIN | {"password": "wrong"}, "refused the login"),
        (LOGIN | {"tls": True}, "TLS"),
        (with_tls, "cannot be verified"),
        (with_tls | {"tls_authorities": net.authority, "tls_name": "other.test"}, "hostname mismatch"),
    ]:
        sandbox.call("PATCH", "", {"proxy": proxy})
        shown = sandbox.output("curl -sS db.test; curl -s --noproxy '*' db.test; echo $?")
        assert cause in shown and shown.endswith("7\n") and proxy["address"] not in shown, proxy
    assert net.servers[WEB].reached == net.servers[SCRIPTED].reached == net.asked == []


@table("is_tls", {"plain": False, "with TLS": True})
def test_tunnel_carries_both_ways_at_once_and_ends_each_alone(net, is_tls):
    proxy = {"address": f"93.184.216.20:{SCRIPTED_TLS}", "tls": True, "tls_name": "proxy.test",
             "tls_authorities": net.authority} if is_tls else {"address": f"proxy.test:{SCRIPTED}"}
    assert python(Sandbox(net.daemon, proxy=proxy), f"""
        import hashlib, os, threading
        data = os.urandom(24 << 20)
        echo = socket.create_connection(('db.test', {ECHO}))
        threading.Thread(target=echo.sendall, args=(data,)).start()
        print(echo.makefile('rb').read(9 + len(data)) == b'scripted\\n' + data)
        digest = socket.create_connection(('db.test', {DIGEST}))
        digest.sendall(data[:100_000])
        digest.shutdown(socket.SHUT_WR)
        print(digest.makefile().read() == 'scripted\\n' + hashlib.sha256(data[:100_000]).hexdigest())
    """) == "True\nTrue"


def test_proxied_sandbox_has_its_own_credentials_but_not_the_operators(net):
    host = f"api.test:{net.https.port}"
    sandbox = Sandbox(net.daemon, proxy=LOGIN)
    sandbox.write("ca.pem", (net.public / "ca.pem").read_bytes())
    assert sandbox.output(f"curl -sS --cacert ca.pem https://{host}") == "served"
    for change in ({"credentials": {host: {"X-Own": "mine"}}}, {"proxy": "none"}):
        sandbox.call("PATCH", "", change)
        assert sandbox.output(f"curl -sS https://{host}") == "served"
    assert [(seen.headers["X-Own"], seen.headers["X-Operator"]) for seen in net.https.seen] == [
        (None, None), ("mine", None), ("mine", OPERATORS_SECRET)]


def test_wildcard_credential_is_for_names_below_its_domain_and_the_nearest_counts(net):
    port = net.https.port
    sandbox = Sandbox(net.daemon, credentials={
        f"{host}:{port}": {"X-Own": host} for host in ("*.corp.test", "*.eu.corp.test", "b.corp.test")})
    sandbox.output(f"curl -sSk https://{{corp,a.corp,b.corp,c.eu.corp}}.test:{port}")
    assert [seen.headers["X-Own"] for seen in net.https.seen] == [None, "*.corp.test", "b.corp.test", "*.eu.corp.test"]


def test_dns_servers_are_allowed_beside_a_name_and_answer_for_allowed_names_alone(net):
    server = "93.184.216.53"
    sandbox = Sandbox(net.daemon, network={"allow": ["db.test"], "dns_servers": [server]})
    sandbox.output(f"echo nameserver {server} | sudo tee /etc/resolv.conf")
    for each in (sandbox, *sandbox.fork(memory=True)):
        assert each.output("cat /etc/resolv.conf") == f"nameserver {server}\n"
        assert [greeting(each), greeting(each, "proxy.test"), greeting(each, server, 53)] == [
            "direct", UNKNOWN, "direct"]
    for network in ({"allow": ["db.test"], "dns_servers": []}, {"allow": ["93.184.216.10"], "dns_servers": [server]}):
        sandbox.call("PATCH", "", {"network": network})
        assert greeting(sandbox, server, 53) == REFUSED


def test_what_is_outside_the_template_or_malformed_is_refused_by_name(net):
    def create(**fields):
        reply = described(net.daemon, "POST", "/v1/sandboxes", fields)
        assert PASSWORD.encode() not in reply.body
        return reply

    for address in ("127.0.0.1:1080", "localhost:1080", "10.0.0.1:1080", "[::1]:1080", "[::ffff:10.0.0.1]:1080"):
        create(proxy={"address": address}).assert_refusal(403, "forbidden", address)
    for template in ("listed", "python"):
        create(template=template, proxy=LOGIN).assert_refusal(403, "forbidden", LOGIN["address"])
    for template, server in (("workspace", "10.0.0.53"), ("listed", "93.184.216.53")):
        create(template=template, network={"dns_servers": [server]}).assert_refusal(403, "forbidden", server)
    for server in ("dns.test", "93.184.216.0/24", "2606:2800::6"):
        create(network={"dns_servers": [server]}).assert_refusal(400, "invalid_field", "network.dns_servers")
    for field, value in [*(("address", each) for each in ("proxy.test", "proxy.test:0", "proxy.test:65536", ":1",
                                                          "::1:1080", "*.test:1", f"socks5://a:{PASSWORD}@b:1")),
                         ("username", "u" * 256), ("password", "p" * 256), ("tls_name", "a b"),
                         ("tls_authorities", "text"), ("tls_authorities", net.authority + net.authority[:200])]:
        create(proxy=LOGIN | {"tls": True, field: value}).assert_refusal(400, "invalid_field", f"proxy.{field}")
    create(proxy={}).assert_refusal(400, "invalid_field", "proxy.address")
    create(proxy=LOGIN | {"username": ""}).assert_refusal(400, "invalid_field", "needs a username")
    create(proxy=LOGIN | {"tls_authorities": net.authority}).assert_refusal(400, "invalid_field", "needs TLS")


def test_through_e2bs_sdk(net):
    need_clients()
    run_with_sdk(net.daemon, CLIENTS / "network_options.mjs", LOGIN=json.dumps(LOGIN), AUTHORITY=net.authority,
                 TLS_PROXY=f"93.184.216.20:{SCRIPTED_TLS}", SERVER_PEM="".join(
                     (net.public / name).read_text() for name in ("server.pem", "server-key.pem")))
