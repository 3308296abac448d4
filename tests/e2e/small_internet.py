"""A network namespace that stands for the internet: every address leads to the test, which is also its name server."""

import contextlib
import ctypes
import ipaddress
import os
import socket
import socketserver
import struct
import subprocess
import threading

from harness import need_program, need_root, with_mount

CLONE_NEWNET = 0x4000_0000
HOSTS_OWN_ADDRESS = "93.184.216.1"  # A public address that one of the host's interfaces has.


@contextlib.contextmanager
def own_network():
    """Moves this thread, and so the threads and processes that it starts, to a network from which nothing leads out."""
    need_root()
    libc = ctypes.CDLL(None, use_errno=True)
    with open("/proc/thread-self/ns/net") as usual:
        assert libc.unshare(CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
        try:
            subprocess.run([need_program("ip"), "-batch", "-"], check=True, text=True, input=f"""
                link set lo up
                address add {HOSTS_OWN_ADDRESS}/32 dev lo
                address add fd00::1/128 dev lo nodad
                route add local 0.0.0.0/0 dev lo
                route add local ::/0 dev lo
            """)
            yield
        finally:
            assert libc.setns(usual.fileno(), CLONE_NEWNET) == 0


@contextlib.contextmanager
def running(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def name_server(addresses):
    """Answers from `addresses`, a dict by name in which None is a failing server. `asked` has the names asked for."""
    def answer(request, asker, server):
        query, connection = request
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode())
            at += 1 + query[at]
        name, question = ".".join(labels), query[12:at + 5]
        server.asked.append(name)
        code, record = 0 if addresses.get(name) else 2 if name in addresses else 3, b""
        if code == 0:
            packed = ipaddress.ip_address(addresses[name]).packed
            if question[-3] == {4: 1, 16: 28}[len(packed)]:
                record = b"\xc0\x0c" + question[-4:] + struct.pack("!IH", 0, len(packed)) + packed
        connection.sendto(query[:2] + struct.pack("!5H", 0x8180 | code, 1, bool(record), 0, 0) + question + record,
                          asker)

    server = socketserver.UDPServer(("127.0.0.1", 53), answer)
    server.asked, server.addresses = [], addresses
    return running(server)


def with_own_resolver(folder):
    """A prefix that runs a command with `name_server` as its only source of names."""
    (folder / "resolv.conf").write_text("nameserver 127.0.0.1\nsearch .\n")
    (folder / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files dns\n")
    return [*with_mount(folder / "resolv.conf", "/etc/resolv.conf"),
            *with_mount(folder / "nsswitch.conf", "/etc/nsswitch.conf")]


class TcpServer(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True
    request_queue_size = 512

    def shutdown_request(self, request):
        request.close()  # Without a shutdown first, so that a handler can choose to reset the connection.


def tcp_server(port, serve):
    """Calls `serve` with each connection to `port` of any address. `reached` has the address that each one was for."""
    def handle(connection, _, server):
        address = connection.getsockname()[0].removeprefix("::ffff:")
        server.reached.append(address)
        with contextlib.suppress(ConnectionError):
            serve(connection, address)

    server = TcpServer(("::", port), handle)
    server.reached = []
    return running(server)
