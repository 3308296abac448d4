"""Names and plain TCP without the proxy. The daemon and all servers are in a network namespace of the tests' own."""

import contextlib
import hashlib
import json
import queue
import signal
import socket
import struct
import sys
import types

import pytest

from harness import config_with, need_program, serving, source, table, wait_for
from leases import Sandbox
from small_internet import HOSTS_OWN_ADDRESS, name_server, own_network, tcp_server, with_own_resolver
from test_identity import as_nobody, delegated, public  # noqa: F401

pytestmark = pytest.mark.xdist_group("direct network")

# The ports of the servers. The first two say which address was reached, and then echo.
GREETER, OTHER_GREETER, DIGESTER, LISTENER, RESETTER, CLOSED = 22, 5432, 7001, 7002, 7003, 7009
ADDRESSES = {"db.test": "93.184.216.10", "any.test": "93.184.216.11", "a.wild.test": "93.184.216.12",
             "six.test": "2606:2800::6", "internal.test": "10.0.0.5", "private.test": "10.9.9.9",
             "own.test": HOSTS_OWN_ADDRESS, "secret.test": "93.184.216.13", "failing.wild.test": None}
LISTED = f"""
    network = ["db.test:{GREETER}", "any.test:*", "*.wild.test:{GREETER}", "six.test:{GREETER}", "internal.test:*",
               "private.test:*", "10.0.0.5:{GREETER}", "10.1.0.0/16:*", "[fd00::5]:{GREETER}", "localhost:{GREETER}"]
"""
CONFIG = f"""
    [templates.python]
    warm_max = 1
    {LISTED}
    [templates.open]
    extends = "python"
    network = "public"
    [templates.loopback]
    extends = "python"
    network = ["localhost:*"]
    [templates.closed]
    extends = "python"
    network = "none"
    [templates.workspace]
    warm_max = 1
    {LISTED}
"""

PRELUDE = source("""
    import socket
    def greeting(host, port):
        "The server's first line, or the error of the lookup or of connect()."
        try:
            connection = socket.create_connection((host, port))
        except OSError as error:
            return error.strerror
        with connection:
            return connection.makefile().readline().strip()
""")
REFUSED, UNKNOWN = "Connection refused", "Name or service not known"


def greet(connection, address):
    connection.sendall(f"{address}\n".encode())
    while data := connection.recv(65536):
        connection.sendall(data)


def digest(connection, _):
    connection.sendall(hashlib.sha256(connection.makefile("rb").read()).hexdigest().encode())


def reset(connection, _):
    connection.recv(1)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def serve_http(connection, _):
    lines = connection.makefile("rb")
    found = b"/Packages " in (request := lines.readline()) or request.startswith(b"GET / ")
    while lines.readline().strip():
        pass
    body = b"Package: hello\nVersion: 1\nArchitecture: all\n" if found else b""
    connection.sendall(b"HTTP/1.1 %d -\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s"
                       % (200 if found else 404, len(body), body))


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    heard = queue.Queue()

    def listen(connection, _):
        connection.shutdown(socket.SHUT_WR)
        try:
            heard.put(connection.makefile("rb").read())
        except ConnectionResetError:
            heard.put("reset")

    folder = tmp_path_factory.mktemp("direct")
    through = with_own_resolver(folder)
    with own_network(), contextlib.ExitStack() as stack:
        names = stack.enter_context(name_server(dict(ADDRESSES)))
        servers = {port: stack.enter_context(tcp_server(port, serve)) for port, serve in {
            GREETER: greet, OTHER_GREETER: greet, DIGESTER: digest, LISTENER: listen, RESETTER: reset,
            80: serve_http}.items()}
        daemon = stack.enter_context(serving(folder, config_with(CONFIG, ("python", "workspace")), through=through))
        yield types.SimpleNamespace(daemon=daemon, names=names, servers=servers, heard=heard, through=through)
        assert "secret.test" not in names.asked


@pytest.fixture
def box(net):
    sandbox = Sandbox(net.daemon)
    yield sandbox
    sandbox.call("DELETE")


def run(daemon, code, template="python"):
    """Returns what the code printed, and the destinations that it was denied."""
    result = daemon.run(PRELUDE + source(code), template, timeout_s=30)
    assert result["status"] == "ok", result
    return result["stdout"].strip(), [f"{each['host']}:{each['port']}" for each in result.get("network_denied", [])]


@table("template, host, port, address", {
    "a name": ("python", "db.test", GREETER, "93.184.216.10"),
    "a name in capitals with a final dot": ("python", "DB.Test.", GREETER, "93.184.216.10"),
    "a name on any port": ("python", "any.test", OTHER_GREETER, "93.184.216.11"),
    "a name below a wildcard": ("python", "a.wild.test", GREETER, "93.184.216.12"),
    "a name that has only IPv6": ("python", "six.test", GREETER, "2606:2800::6"),
    "a private name and its address": ("python", "internal.test", GREETER, "10.0.0.5"),
    "an address": ("python", "10.0.0.5", GREETER, "10.0.0.5"),
    "an IPv6 address": ("python", "fd00::5", GREETER, "fd00::5"),
    "an address in a block": ("python", "10.1.2.3", OTHER_GREETER, "10.1.2.3"),
    "the host's loopback": ("python", "127.0.0.1", GREETER, "127.0.0.1"),
    "the host's IPv6 loopback": ("python", "::1", GREETER, "::1"),
    "any port of the host's loopback": ("loopback", "127.0.0.1", OTHER_GREETER, "127.0.0.1"),
    "a public name": ("open", "db.test", OTHER_GREETER, "93.184.216.10"),
    "a public address": ("open", "93.184.216.99", GREETER, "93.184.216.99"),
})
def test_reaches(net, template, host, port, address):
    assert run(net.daemon, f"print(greeting({host!r}, {port}))", template) == (address, [])


@table("template, host, port, error, denied", {
    "a name that is not listed": ("python", "secret.test", GREETER, UNKNOWN, ["secret.test:53"]),
    "another port of a name": ("python", "db.test", OTHER_GREETER, REFUSED, [f"db.test:{OTHER_GREETER}"]),
    "the address of a listed name": ("python", "93.184.216.10", GREETER, REFUSED, [f"93.184.216.10:{GREETER}"]),
    "a name with a private address": ("python", "private.test", GREETER, REFUSED, [f"private.test:{GREETER}"]),
    "another IPv6 address": ("python", "fd00::6", GREETER, REFUSED, [f"fd00::6:{GREETER}"]),
    "a stand-in for no name": ("open", "198.18.9.9", GREETER, REFUSED, [f"198.18.9.9:{GREETER}"]),
    "a private address, from the internet": ("open", "10.0.0.5", GREETER, REFUSED, [f"10.0.0.5:{GREETER}"]),
    "the host's public address": ("open", "own.test", GREETER, REFUSED, [f"own.test:{GREETER}"]),
    "another port of the loopback": ("python", "localhost", OTHER_GREETER, REFUSED, []),
    "another address of the loopback": ("python", "127.0.0.2", GREETER, REFUSED, []),
    "the loopback, from the internet": ("open", "localhost", GREETER, REFUSED, []),
    "a closed port": ("python", "any.test", CLOSED, REFUSED, []),
    "a name that does not exist": ("python", "none.wild.test", GREETER, UNKNOWN, []),
    "a name whose server fails": ("python", "failing.wild.test", GREETER, "Temporary failure in name resolution", []),
    "a name, with no network": ("closed", "secret.test", GREETER, UNKNOWN, []),
    "an address, with no network": ("closed", "10.0.0.5", GREETER, "Network is unreachable", []),
})
def test_does_not_reach(net, template, host, port, error, denied):
    before = [len(server.reached) for server in net.servers.values()]
    assert run(net.daemon, f"print(greeting({host!r}, {port}))", template) == (error, denied)
    assert [len(server.reached) for server in net.servers.values()] == before


def test_denied_name_is_audited_and_never_looked_up(net):
    assert run(net.daemon, "greeting('audited.test', 1)")[1] == ["audited.test:53"]
    wait_for(lambda: net.daemon.query("SELECT outcome FROM audit WHERE destination = 'audited.test:53'")
             == [{"outcome": "denied"}], "the audit's row")
    assert "audited.test" not in net.names.asked


def test_address_is_checked_at_each_connection(net, box):
    net.names.addresses["moving.wild.test"] = "93.184.216.20"
    box.cell(PRELUDE + "stand_in = socket.gethostbyname('moving.wild.test')")
    assert box.value(f"greeting(stand_in, {GREETER})") == repr("93.184.216.20")
    net.names.addresses["moving.wild.test"] = "10.9.9.9"
    assert box.value(f"greeting(stand_in, {GREETER})") == repr(REFUSED)


def test_sandboxs_own_servers_get_only_its_own_addresses(net):
    assert run(net.daemon, f"""
        import threading
        held = socket.create_connection(('any.test', {OTHER_GREETER}))
        server = socket.create_server(('', {OTHER_GREETER}))
        def serve():
            while True:
                server.accept()[0].sendall(b'own\\n')
        threading.Thread(target=serve, daemon=True).start()
        print(*(greeting(host, {OTHER_GREETER}) for host in ('localhost', held.getsockname()[0], 'any.test')))
    """) == ("own own 93.184.216.11", [])


def test_server_answers_after_the_client_has_ended_its_output(net):
    assert run(net.daemon, f"""
        connection = socket.create_connection(('any.test', {DIGESTER}))
        connection.sendall(bytes(range(256)) * 20_000)
        connection.shutdown(socket.SHUT_WR)
        print(connection.makefile().read())
    """)[0] == hashlib.sha256(bytes(range(256)) * 20_000).hexdigest()


@table("ending, heard", {
    "and closes": ("", b"late" * 300_000),
    "and resets": ("connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, bytes([1] + [0] * 7))", "reset"),
})
def test_client_sends_after_the_server_has_ended_its_output(net, box, ending, heard):
    assert box.cell(f"""
        import socket
        connection = socket.create_connection(('any.test', {LISTENER}))
        assert connection.recv(1) == b''
        connection.sendall(b'late' * 300_000)
        {ending}
        connection.close()
    """)["status"] == "ok"
    assert net.heard.get(timeout=60) == heard


def test_servers_reset_is_no_clean_end(net):
    assert run(net.daemon, f"""
        connection = socket.create_connection(('any.test', {RESETTER}))
        connection.send(b'x')
        try:
            connection.recv(1)
        except OSError as error:
            print(error.strerror)
    """)[0] == "Connection reset by peer"


def test_connection_beyond_the_limit_waits_for_one_to_end(net):
    before = len(net.servers[GREETER].reached)
    assert run(net.daemon, f"""
        import select
        held = [socket.create_connection(('10.0.0.5', {GREETER})) for _ in range(128)]
        extra = socket.socket()
        extra.setblocking(False)
        extra.connect_ex((socket.gethostbyname('db.test'), {GREETER}))
        print(greeting('localhost', {CLOSED}), select.select([], [extra], [], 0.2)[1])
        for each in held:
            each.recv(100)
        held.pop().close()
        extra.setblocking(True)
        print(extra.recv(100).decode())
    """)[0] == f"{REFUSED} []\n93.184.216.10"
    assert len(net.servers[GREETER].reached) == before + 129


def test_many_lookups_and_connections_at_once(net):
    assert run(net.daemon, f"""
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(16) as threads:
            print(set(threads.map(lambda _: greeting('db.test', {GREETER}), range(64))))
    """) == ("{'93.184.216.10'}", [])


def test_udp_fails_at_once_and_garbage_does_not_stop_the_name_server(net):
    assert run(net.daemon, f"""
        udp = socket.socket(type=socket.SOCK_DGRAM)
        for garbage in (b'', b'\\xff' * 2000, bytes(5) + b'\\1' + bytes(6) + b'\\xc0\\x0c'):
            udp.sendto(garbage, ('127.0.0.1', 53))
        udp.connect(('10.1.2.3', 53))
        udp.send(b'query')
        try:
            udp.recv(1)
        except OSError as error:
            print(error.strerror, greeting('db.test', {GREETER}))
    """)[0] == f"{REFUSED} 93.184.216.10"


@table("program, command", {
    "Node's fetch": ("node", """
        env -i PATH="$PATH" node -e 'fetch("http://any.test").then(reply => reply.text()).then(console.log)'"""),
    "curl": ("curl", "curl -sS --noproxy '*' any.test"),
    "apt-get under sudo": ("apt-get", """
        echo 'deb [trusted=yes] http://any.test/ ./' > /tmp/only.list
        only='-o Dir::Etc::SourceList=/tmp/only.list -o Dir::Etc::SourceParts=-'
        sudo apt-get $only update >&2 && apt-cache $only show hello"""),
})
def test_client_needs_no_proxy(box, program, command):
    need_program(program)
    result = box.run(command)
    assert "Package: hello" in result["stdout"] and "network_denied" not in result, result


def test_root_cannot_change_how_connections_are_caught(box):
    box.write("try.py", (PRELUDE + source(f"""
        for arguments in ((socket.AF_NETLINK, socket.SOCK_RAW, 12), (socket.AF_INET, socket.SOCK_RAW, 6)):
            try:
                socket.socket(*arguments)
            except OSError as error:
                print(error.strerror)
        print(greeting('93.184.216.10', {GREETER}))
    """)).encode())
    assert box.output("sudo python3 try.py").splitlines() == [
        "Function not implemented", "Operation not permitted", REFUSED]
    assert box.run("sudo ls /proc/1/fd/21")["status"] == "error"


def test_names_and_connections_work_again_after_a_restart(net, start_daemon):
    daemon = start_daemon(f"[templates.workspace]\nwarm_max = 0\n{LISTED}", ("workspace",), through=net.through)
    box = Sandbox(daemon)
    box.cell(PRELUDE + source(f"""
        stand_in = socket.gethostbyname('db.test')
        old = socket.create_connection((stand_in, {GREETER}))
        old.recv(100)
    """))
    daemon.restart(signal.SIGKILL)
    assert "ConnectionResetError" in str(box.cell("old.recv(1)"))
    assert box.value(f"[greeting(host, {GREETER}) for host in ('a.wild.test', stand_in, '127.0.0.1')]") == str(
        ["93.184.216.12", "93.184.216.10", "127.0.0.1"])


def test_worker_without_root(net, public, delegated):  # noqa: F811
    through = [*net.through, *as_nobody(public, delegated)]
    with serving(public, config_with(f"[templates.python]\nwarm_max = 0\n{LISTED}"), through=through,
                 env={"HOME": "/nonexistent"}) as daemon:
        assert run(daemon, f"print(greeting('db.test', {GREETER}), greeting('secret.test', 1))") == (
            f"93.184.216.10 {UNKNOWN}", ["secret.test:53"])


# Runs its arguments as on a kernel without nftables, whose netlink protocol is 12.
WITHOUT_NFTABLES = source("""
    import ctypes, errno, os, socket, sys
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(0x7fff_0000))
    equal = 4 << 32
    conditions = (ctypes.c_uint64 * 6)(0 | equal, socket.AF_NETLINK, 0, 2 | equal, 12, 0)
    call = seccomp.seccomp_syscall_resolve_name(b"socket")
    assert seccomp.seccomp_rule_add_array(rules, 0x5_0000 | errno.EPROTONOSUPPORT, call, 2, conditions) == 0
    assert seccomp.seccomp_load(rules) == 0
    os.execv(sys.argv[1], sys.argv[1:])
""")


def test_host_without_nftables_keeps_the_proxy_and_says_so(net, start_daemon):
    daemon = start_daemon(f"[templates.python]\nwarm_max = 0\n{LISTED}",
                          through=[*net.through, sys.executable, "-c", WITHOUT_NFTABLES])
    assert run(daemon, f"""
        import urllib.request
        print(greeting('10.0.0.5', {GREETER}), greeting('localhost', {GREETER}), greeting('db.test', {GREETER}),
              urllib.request.urlopen('http://any.test').status, sep=', ')
    """)[0] == f"Network is unreachable, {REFUSED}, Temporary failure in name resolution, 200"
    assert "only the HTTP proxy" in daemon.log() and "loading nftables rules: Protocol not supported" in daemon.log()


def greetings(sandbox, *places):
    return sandbox.output("python3 -", stdin=PRELUDE + f"for place in {places}: print(greeting(*place))").splitlines()


DB, ANY, INTERNAL = ("db.test", GREETER), ("any.test", OTHER_GREETER), ("10.1.0.7", GREETER)


@table("network, expected", {
    "none": ("none", [UNKNOWN, UNKNOWN, REFUSED]),
    "a name, on the template's ports": (["any.test"], [UNKNOWN, ADDRESSES["any.test"], REFUSED]),
    "another port": ([f"any.test:{GREETER}", "10.1.0.0/24"], [UNKNOWN, REFUSED, "10.1.0.7"]),
    "all but a name": ({"deny": ["db.test"]}, [UNKNOWN, ADDRESSES["any.test"], "10.1.0.7"]),
    "all but addresses": ({"deny": ["93.184.216.0/24", "10.0.0.0/8"], "allow": ["db.test"]},
                          [ADDRESSES["db.test"], REFUSED, REFUSED]),
})
def test_sandbox_narrows_its_templates_network_and_is_still_warm(net, network, expected):
    wait_for(lambda: net.daemon.pool("workspace")["ready"], "a warm sandbox")
    sandbox = Sandbox(net.daemon, network=network)
    net.names.asked.clear()
    assert sandbox.made["warm"] and greetings(sandbox, DB, ANY, INTERNAL) == expected
    assert ("db.test" in net.names.asked) == (expected[0] != UNKNOWN)
    assert all("own network" in each["why"] for each in sandbox.call("GET")["network_denied"])
    (fork,) = sandbox.fork()
    assert greetings(fork, DB, ANY, INTERNAL) == expected
    for each in (sandbox, fork):
        each.call("DELETE")


def test_network_changes_while_the_sandbox_runs_and_outlasts_a_restart(net, box):
    box.cell(PRELUDE + f"db, other = map(socket.create_connection, [{DB}, {ANY}]); db.recv(99), other.recv(99)")
    assert box.call("PATCH", "", {"network": ["any.test"]})["network"] == "any.test"
    assert box.cell("db.recv(1)")["error"]["name"] == "ConnectionResetError"
    assert box.value("other.send(b'a'); other.recv(1)") == "b'a'"
    assert box.output("curl -so /dev/null -w '%{http_code}' http://a.wild.test:22") == "403"
    net.daemon.restart()
    assert greetings(box, DB, ANY) == [UNKNOWN, ADDRESSES["any.test"]]
    box.call("POST", "/pause", {"memory": False})
    box.call("POST", "/resume")
    assert greetings(box, DB) == [UNKNOWN]
    update = json.dumps({"denyOut": ["0.0.0.0/0"], "allowOut": ["db.test"]})
    assert net.daemon.request("PUT", f"/sandboxes/{box.id}/network", update).status == 204
    assert greetings(box, DB, ANY) == [ADDRESSES["db.test"], UNKNOWN]
    box.call("PATCH", "", {"network": "template"})
    assert greetings(box, ANY) == [ADDRESSES["any.test"]]


def test_more_than_the_template_has_is_refused_by_name(net, box):
    for entry in ("secret.test", "db.test:80", "*.test", "10.0.0.0/8", "public"):
        box.request("PATCH", "", {"network": ["any.test", entry]}).assert_refusal(403, "forbidden", entry)
    for network in (["https://a.test"], {"permit": []}, "all", 7, ["a.test"] * 257):
        box.request("PATCH", "", {"network": network}).assert_refusal(400, "invalid_field", "network")
    assert greetings(box, DB) == [ADDRESSES["db.test"]]
