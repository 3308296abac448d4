"""A server inside a sandbox, and the checks that every way of carrying its bytes must pass."""

import contextlib
import hashlib
import os
from pathlib import Path
from urllib.parse import quote

from harness import MIB, Reply, wait_for

WEBSOCKET = {"Connection": "keep-alive, Upgrade", "Upgrade": "websocket"}


class InnerServer:
    def __init__(self, sandbox, port=8000, address="127.0.0.1", start=True, certificate=""):
        self.sandbox, self.daemon, self.port = sandbox, sandbox.daemon, port
        self.prefix = f"{sandbox.path}/ports/{port}"
        self.host = f"{port}-{sandbox.id}.localhost:{self.daemon.port}"
        if start:
            sandbox.write("server.py", Path(__file__).with_name("inner_server.py").read_bytes())
            sandbox.output(f"setsid python3 server.py {address} {port} {certificate} > /dev/null 2>&1 &")
            wait_for(lambda: self.request("GET", "/").status == 200, "the server to listen")

    def request(self, method, path, body=None, headers=None):
        return self.daemon.request(method, self.prefix + path, body, self.daemon.authorization | (headers or {}))

    def by_name(self, path="/", headers=None):
        return self.daemon.request("GET", path, headers={"Host": self.host} | (headers or {}))

    def replying(self, reply):
        return self.request("GET", "/raw?" + quote(reply))

    def send_head(self, method, path, headers):
        connection = self.daemon.raw_connection()
        lines = [f"{name}: {value}" for name, value in (self.daemon.authorization | headers).items()]
        connection.sendall("\r\n".join([f"{method} {self.prefix}{path} HTTP/1.1", *lines, "", ""]).encode())
        return connection

    def websocket(self):
        connection = self.send_head("GET", "/socket", WEBSOCKET)
        assert read_until(connection, b"hi ").startswith(b"HTTP/1.1 101")
        return connection


def read_until(connection, end):
    received = b""
    while not received.endswith(end):
        received += (part := connection.recv(65536))
        assert part, received
    return received


def assert_closed(connection):
    with contextlib.suppress(ConnectionResetError):
        assert connection.recv(1) == b""


def check_traffic(server, large_bytes):
    seen = server.request("DELETE", "/a%2Fb/../c?x=%20&y").result()
    assert (seen["method"], seen["path"]) == ("DELETE", "/a%2Fb/../c?x=%20&y")
    with contextlib.closing(server.daemon.connect()) as connection:
        def ask(method, path, body=None):
            connection.request(method, server.prefix + path, body, server.daemon.authorization)
            return Reply.of(connection.getresponse())

        for size in (0, 1, 70_000, large_bytes):
            body = os.urandom(size)
            for sent in (body, iter([body[:9], body[9:]])):
                assert ask("PUT", "/", sent).result()["sha256"] == hashlib.sha256(body).hexdigest()
            assert ask("GET", f"/bytes?{size}").body == hashlib.shake_128().digest(size)
            assert ask("HEAD", f"/bytes?{size}").headers["Content-Length"] == str(size)
    with server.websocket() as websocket:
        for word in (b"one", b"x" * 100_000 + b"two"):
            websocket.sendall(word)
            assert read_until(websocket, word[-3:].upper()) == word.upper()
    with server.send_head("POST", "/duplex", {"Transfer-Encoding": "chunked"}) as duplex:
        for word in (b"one", b"two"):
            duplex.sendall(b"3\r\n%b\r\n" % word)
            read_until(duplex, word.upper() + b"\r\n")
        duplex.sendall(b"0\r\n\r\n")
        read_until(duplex, b"0\r\n\r\n")
    early = server.request("POST", "/raw?" + quote("HTTP/1.1 413 No\r\nContent-Length: 2\r\n\r\nno"), bytes(4 * MIB))
    assert (early.status, early.body) == (413, b"no")
    InnerServer(server.sandbox, 8999, start=False).request("GET", "/").assert_refusal(502, "port_closed", "8999")
