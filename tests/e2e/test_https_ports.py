"""Servers in a sandbox that speak TLS themselves."""

from engines import make_certificates
from harness import MIB
from leases import Sandbox, described
from ports import InnerServer, check_traffic


def test_server_with_tls_takes_all_kinds_of_traffic_also_in_a_fork(workspaces, tmp_path):
    certificates = make_certificates(tmp_path / "certificates", "DNS:elsewhere.test")
    sandbox = Sandbox(workspaces, https_ports=[8443])
    assert sandbox.made["https_ports"] == [8443]
    sandbox.write("tls.pem", b"".join((certificates / name).read_bytes() for name in ("server.pem", "server-key.pem")))
    server = InnerServer(sandbox, 8443, certificate="tls.pem")
    check_traffic(server, 3 * MIB)
    moved = server.replying("HTTP/1.1 302 Found\r\nLocation: https://localhost:8443/next\r\nContent-Length: 0\r\n\r\n")
    assert moved.headers["Location"] == server.prefix + "/next"
    InnerServer(sandbox, 8000)  # Its other ports are plain.
    InnerServer(sandbox.fork(memory=False)[0], 8443, certificate="tls.pem")


def test_listed_port_is_never_sent_plain_http(workspaces):
    sandbox = Sandbox(workspaces, https_ports=[8443])
    server = InnerServer(sandbox, 8443, start=False)
    server.request("GET", "/").assert_refusal(502, "port_closed")
    sandbox.cell("""
        import socket, threading
        listener, heard = socket.create_server(('127.0.0.1', 8443)), []
        def serve():
            with listener.accept()[0] as connection:
                heard.append(connection.recv(65536)[0])
                connection.sendall(b'HTTP/1.1 200 OK\\r\\n\\r\\n')
        threading.Thread(target=serve).start()
    """)
    server.request("GET", "/").assert_refusal(502, "upstream_failed", "TLS")
    assert sandbox.value("heard") == "[22]"  # The first byte of a handshake.


def test_bad_ports_are_refused(workspaces):
    for ports in (443, [0], [65536], ["443"], [1.5], list(range(1, 130))):
        reply = described(workspaces, "POST", "/v1/sandboxes", {"https_ports": ports})
        reply.assert_refusal(400, "invalid_field", "https_ports")
