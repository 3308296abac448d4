"""The daemon adds credentials to HTTPS requests, and the code never holds them. All is in a network of our own."""

import base64
import contextlib
import gzip
import json
import subprocess
import types
import zipfile

import pytest

from engines import make_certificates
from harness import config_with, need_program, serving, table
from leases import Sandbox, as_tenant, described
from servers import web_server
from small_internet import name_server, own_network, with_own_resolver

pytestmark = pytest.mark.xdist_group("credentials")

SECRET = "token/9f8e7d6c+5b4a39281706"
STARS = "*" * len(SECRET)
LOGIN = "Basic " + base64.b64encode(f"robot:{SECRET}".encode()).decode()
HOSTS = ("api.test", "git.test", "other.test", "impostor.test")
CONFIG = """
    [templates.workspace]
    warm_max = 1
    network = ["api.test:PORT", "git.test:PORT", "other.test:PORT", "impostor.test:PORT", "127.0.0.1:PORT"]
    [templates.workspace.credentials]
    "API.test:PORT".Authorization = "Bearer ${TOKEN}"
    "git.test:PORT".Authorization = { basic = "robot:${TOKEN}" }
    "impostor.test:PORT".Authorization = "Bearer ${TOKEN}"
    [templates.lacking]
    extends = "workspace"
    warm_min = 0
    credentials."api.test:PORT".X-Key = "${NOT_SET}"
    [templates.plain]
    extends = "workspace"
    warm_min = 0
    network = "none"
"""
WAYS = {"through the proxy": "", "direct": "unset https_proxy HTTPS_PROXY; "}


def only_with(authorization, body):
    let_in = (200, body, ("Content-Type", "text/html"))
    return lambda seen: let_in if seen.headers["Authorization"] == authorization else (403, b"")


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("credentials")
    certificates = make_certificates(folder / "certificates", "DNS:api.test,DNS:git.test,DNS:other.test")
    with contextlib.ExitStack() as stack:
        stack.enter_context(own_network())
        stack.enter_context(name_server(dict.fromkeys(HOSTS, "127.0.0.1")))
        server = stack.enter_context(web_server(folder, certificates))
        server.replies["/echo"] = lambda seen: (200, f"{seen.headers['Authorization']} {len(seen.body)}".encode())
        config = config_with(CONFIG.replace("PORT", str(server.port)), ("workspace",))
        env = {"TOKEN": SECRET + "\n", "SSL_CERT_FILE": str(certificates / "ca.pem")}
        daemon = stack.enter_context(serving(folder, config, ready=False, env=env, through=with_own_resolver(folder)))
        urls = {host.removesuffix(".test"): f"https://{host}:{server.port}" for host in HOSTS}
        yield types.SimpleNamespace(daemon=daemon, server=server, folder=folder, config=config,
                                    certificates=certificates, **urls)
        assert SECRET not in daemon.log()


@pytest.fixture
def net(shared):
    shared.server.seen.clear()
    shared.sandbox = Sandbox(shared.daemon)
    yield shared
    shared.sandbox.request("DELETE")
    shared.daemon.assert_healthy()


@table("way", WAYS)
def test_credential_is_added_masked_and_audited(net, way):
    tenant = as_tenant(net.daemon, name := f"audited{len(way)}")
    sandbox = Sandbox(tenant)
    fetched = sandbox.output(f"{way}curl -sS -H 'authorization: mine' {net.api}/echo {net.api}/echo; "
                             f"head -c 3M /dev/zero | curl -sS --data-binary @- {net.api}/echo")
    assert fetched == "".join(f"{'*' * 7}{STARS} {size}" for size in (0, 0, 3 << 20))
    assert [seen.headers.get_all("Authorization") for seen in net.server.seen] == [[f"Bearer {SECRET}"]] * 3
    sandbox.call("DELETE")
    rows = described(net.daemon, "GET", "/v1/audit", tenant=name).result()["entries"]
    assert [(row["route"], row["destination"]) for row in rows] == [("credential", f"api.test:{net.server.port}")] * 3


def test_secret_and_authoritys_key_are_nowhere_but_in_the_daemon(net):
    net.sandbox.output(f"curl -sS {net.api}/echo")
    assert net.sandbox.output("cat /proc/[0-9]*/environ /sandfleet/*.pem 2> /dev/null | "
                              f"grep -acF -e '{SECRET}' -e 'PRIVATE KEY' || true") == "0\n"
    assert (net.daemon.data_dir / "authority.key").stat().st_mode & 0o077 == 0
    stored = list(net.daemon.data_dir.glob("*.db*"))
    assert stored and not any(SECRET.encode() in file.read_bytes() for file in stored)


def test_git_pip_python_and_node_need_no_settings(net):
    git = [need_program("git"), "-c", "user.name=a", "-c", "user.email=a@example.com", "-C", net.folder / "repo"]
    (net.folder / "repo").mkdir()
    (net.folder / "repo/note").write_text("cloned")
    for words in (["init", "-q"], ["add", "note"], ["commit", "-qm", "a"], ["update-server-info"]):
        subprocess.run(git + words, check=True)
    for file in filter(lambda each: each.is_file(), (net.folder / "repo/.git").rglob("*")):
        net.server.replies[f"/{file.relative_to(net.folder)}"] = only_with(LOGIN, file.read_bytes())
    assert net.sandbox.output(f"git clone -q {net.git}/repo/.git copy && cat copy/note") == "cloned"

    with zipfile.ZipFile(wheel := net.folder / "private-1-py3-none-any.whl", "w") as files:
        files.writestr("private.py", "print('installed')")
        files.writestr("private-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: private\nVersion: 1\n")
        files.writestr("private-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        files.writestr("private-1.dist-info/RECORD", "")
    net.server.replies["/simple/private/"] = only_with(LOGIN, f'<a href="/{wheel.name}">{wheel.name}</a>'.encode())
    net.server.replies[f"/{wheel.name}"] = only_with(LOGIN, wheel.read_bytes())
    assert net.sandbox.output(f"pip install -q -i {net.git}/simple private && python3 -m private") == "installed\n"

    net.server.replies["/api"] = only_with(f"Bearer {SECRET}", b"let in")
    assert net.sandbox.value(f"import urllib.request; urllib.request.urlopen('{net.api}/api').read()") == "b'let in'"
    assert net.sandbox.value(f"await (await fetch('{net.api}/api')).text()", "javascript") == "let in"
    assert net.sandbox.output(f"sudo curl -sS {net.api}/api") == "let in"


@table("way", WAYS)
def test_credential_goes_to_no_other_host(net, way):
    net.server.replies["/away"] = (302, b"", ("Location", f"{net.other}/echo"))
    net.sandbox.write("own.pem", (net.certificates / "ca.pem").read_bytes())
    curl = f"{way}cat $SSL_CERT_FILE own.pem > all.pem; curl -sS --cacert all.pem"
    assert net.sandbox.output(f"{curl} -L {net.api}/away") == "None 0"
    assert net.sandbox.output(f"{way}curl -sS --cacert own.pem {net.other}/echo") == "None 0"  # Its TLS is not opened.
    net.server.seen.clear()
    for words, cause in {f"-H 'Host: other.test' {net.api}/echo": "Host names another",
                         f"--request-target {net.other}/echo {net.api}": "for a path",
                         f"-X TRACE {net.api}/echo": "TRACE",
                         f"{net.impostor}/echo": "hostname mismatch"}.items():
        assert cause in net.sandbox.output(f"{curl} {words}")
    net.sandbox.run(f"curl -sS {net.api.replace('https', 'http')}/echo")
    assert net.server.seen == []


def test_server_that_no_trusted_authority_vouches_for_gets_nothing(start_daemon, tmp_path):
    with web_server(tmp_path, make_certificates(tmp_path / "certificates")) as server:
        daemon = start_daemon(f'[templates.shell]\nnetwork = ["{server.address}"]\n'
                              f'credentials."{server.address}".X-Key = "${{TOKEN}}"', ("shell",), env={"TOKEN": SECRET})
        assert "cannot be verified" in daemon.output(f"curl -sS {server.url}", "shell")
        assert server.seen == []


def test_masking_holds_for_headers_encodings_and_large_bodies(net):
    forms = [SECRET, json.dumps(SECRET).replace("/", "\\/"), base64.b64encode(SECRET.encode()).decode(), LOGIN]
    net.server.replies["/forms"] = (200, "\n".join(forms).encode(), ("X-Seen", SECRET))
    net.server.replies["/large"] = (200, f"x{SECRET}".encode() * 100_000)
    net.server.replies["/zipped"] = (200, gzip.compress(SECRET.encode()), ("Content-Encoding", "gzip"))
    shown = net.sandbox.output(f"curl -sSi --compressed -r 0-5 {net.git}/forms")
    assert f"X-Seen: {STARS}" in shown and not any(form[8:-4] in shown for form in forms)
    assert (net.server.seen[0].headers["Accept-Encoding"], net.server.seen[0].headers["Range"]) == ("identity", None)
    assert net.sandbox.output(f"curl -sS {net.api}/large | tr -d '*' | wc -c") == "100000\n"
    assert "compressed" in net.sandbox.output(f"curl -sS {net.api}/zipped")


def test_sandbox_has_credentials_of_its_own_which_can_change_and_outlast_a_restart(net):
    host, first, second = f"other.test:{net.server.port}", "Bearer first-0123456789abc", "Bearer second-0123456789abc"
    sandbox = Sandbox(net.daemon, credentials={host: {"Authorization": first}})
    assert sandbox.output(f"curl -sS {net.other}/echo") == f"Bearer {'*' * 19} 0"
    assert first not in json.dumps([sandbox.call("GET"), net.daemon.get(f"/sandboxes/{sandbox.id}")])
    sandbox.call("PATCH", "", {"credentials": {host: {"Authorization": second},
                                               f"api.test:{net.server.port}": {"authorization": "over"}}})
    net.daemon.restart()
    sandbox.output(f"curl -sS {net.other}/echo {net.api}/echo")
    net.sandbox.output(f"curl -sSk {net.other}/echo")
    assert [seen.headers["Authorization"] for seen in net.server.seen] == [first, second, f"Bearer {SECRET}", None]
    sandbox.call("DELETE")


def test_reload_takes_a_credential_from_connections_that_are_open(net):
    net.sandbox.cell(f"""
        import http.client
        connection = http.client.HTTPSConnection("api.test", {net.server.port})
        def ask():
            connection.request("GET", "/echo")
            return connection.getresponse().read()
        ask()
    """)
    try:
        net.daemon.reload(net.config.replace('"API.test', '# "API.test'))
        assert net.sandbox.cell("ask()")["status"] == "error" and len(net.server.seen) == 1
    finally:
        net.daemon.reload(net.config)


def test_what_cannot_be_had_is_refused_by_name(net):
    def create(**fields):
        return described(net.daemon, "POST", "/v1/sandboxes", fields)

    create(template="lacking").assert_refusal(503, "template_unavailable", "NOT_SET")
    create(credentials={"elsewhere.test": {"A": "b"}}).assert_refusal(403, "forbidden", "elsewhere.test")
    create(template="plain", credentials={"api.test": {"A": "b"}}).assert_refusal(400, "unsupported", "credentials")
    for host, headers in [("*.test", {"A": "b"}), ("api.test", {"Host": "b"}), ("api.test", {"A": "b\r\nC: d"}),
                          ("api.test", {"X-Forwarded-Host": "b"})]:
        create(credentials={host: headers}).assert_refusal(400, "invalid_field", host)


def test_full_backup_has_the_authority(net, tmp_path):
    assert net.daemon.cli("backup", tmp_path / "data", "--all").returncode == 0
    copy = tmp_path / "data/authority.key"
    assert copy.read_text() == (net.daemon.data_dir / "authority.key").read_text() and copy.stat().st_mode & 0o077 == 0
