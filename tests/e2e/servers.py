"""Web servers of the tests' own, on loopback."""

import contextlib
import hashlib
import http.server
import ssl
import subprocess
import threading
from dataclasses import dataclass
from http.client import HTTPMessage


@dataclass
class Seen:
    method: str
    path: str
    headers: HTTPMessage
    body: bytes


class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        seen = Seen(self.command, self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        self.server.seen.append(seen)
        reply = self.server.replies.get(self.path.partition("?")[0])
        if reply is None:
            return super().do_GET()
        status, body, *headers = reply(seen) if callable(reply) else reply
        self.send_response(status)
        for name, value in [("Content-Length", len(body)), *headers]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_):
        pass  # Clients hang up.


@contextlib.contextmanager
def web_server(folder, certificates=None):
    """Serves `replies`, by path, or else the folder's files. `seen` has the requests."""
    with Server(("127.0.0.1", 0), lambda *given: Handler(*given, directory=folder)) as server:
        if certificates:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates / "server.pem", certificates / "server-key.pem")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.seen, server.replies, server.port = [], {}, server.server_address[1]
        server.address = f"127.0.0.1:{server.port}"
        server.url = f"{'https' if certificates else 'http'}://{server.address}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def debian_mirror(folder, packages):
    """A web_server() that is an unsigned Debian repository. `packages` has each one's shell scripts, by their paths."""
    index = []
    for name, scripts in packages.items():
        control = f"Package: {name}\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: {name}\n"
        files = {"DEBIAN/control": control} | {path: f"#!/bin/sh\n{script}\n" for path, script in scripts.items()}
        for path, text in files.items():
            (file := folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            file.chmod(0o755)
        subprocess.run(["dpkg-deb", "--root-owner-group", "--build", name, f"{name}.deb"], cwd=folder, check=True)
        built = (folder / f"{name}.deb").read_bytes()
        digest = hashlib.sha256(built).hexdigest()
        index.append(f"{control}Filename: {name}.deb\nSize: {len(built)}\nSHA256: {digest}\n")
    (folder / "Packages").write_text("\n".join(index))
    return web_server(folder)
