"""Proxies on loopback between a daemon and a test's server, which can stall or drop traffic without an error."""

import contextlib
import shutil
import socket
import subprocess
import threading

from harness import need


class Relay(contextlib.AbstractContextManager):
    """Passes bytes on to `target`, a port or the path of a socket. For a path it listens on the socket `path`."""

    def __init__(self, target, path=None):
        self.family = socket.AF_UNIX if path else socket.AF_INET
        self.target = target if path else ("127.0.0.1", target)
        self.listener = socket.create_server(str(path) if path else ("127.0.0.1", 0), family=self.family)
        self.port = None if path else self.listener.getsockname()[1]
        self.sockets, self.dead = [], set()
        self.flowing = threading.Event()
        self.flowing.set()
        threading.Thread(target=self.accept, daemon=True).start()

    def __exit__(self, *_):
        for each in (self.listener, *self.sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def forget_connections(self):
        """Open connections stay open but carry nothing more, as when a NAT forgets them. New connections work."""
        self.dead = set(self.sockets)

    @contextlib.contextmanager
    def stalled(self):
        """Holds all bytes back, and loses none."""
        self.flowing.clear()
        try:
            yield
        finally:
            self.flowing.set()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, server = self.listener.accept()[0], socket.socket(self.family)
                self.sockets += [client, server]
                server.connect(self.target)
                for ends in ((client, server), (server, client)):
                    threading.Thread(target=self.carry, args=ends, daemon=True).start()

    def carry(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                self.flowing.wait()
                if source not in self.dead:
                    sink.sendall(data)
        if source not in self.dead:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def behind_http2(port, certificates):
    """The port of a TLS front for the server on `port`. It offers only HTTP/2, which the clouds' fronts prefer."""
    need(haproxy := shutil.which("haproxy", path="/usr/sbin:/usr/bin"), "haproxy")
    identity, config = certificates / "front.pem", certificates / "front.cfg"
    identity.write_text((certificates / "server.pem").read_text() + (certificates / "server-key.pem").read_text())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        config.write_text(f"""
            global
                maxconn 100
            listen front
                mode http
                timeout connect 30s
                timeout client 120s
                timeout server 120s
                bind fd@{listener.fileno()} ssl crt {identity} alpn h2 proto h2
                server behind 127.0.0.1:{port}\n""")
        with subprocess.Popen([haproxy, "-f", config], pass_fds=[listener.fileno()]) as process:
            try:
                yield listener.getsockname()[1]
            finally:
                process.kill()
