"""A server inside a sandbox through the daemon, beside the same server on the host's loopback."""

import contextlib
import functools
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from comparison import Comparison
from port_server import PIECE
from report import Findings, Table, Target, ratio
from rig import Rig
from section_latency import one_at_a_time
from section_workspaces import Workspaces, medians_ms
from workload import BenchmarkError

SERVER = Path(__file__).with_name("port_server.py")
LARGE_MIB = 512


@dataclass(frozen=True)
class Client:
    port: int
    prefix: str = ""
    headers: str = ""

    def seconds_of(self, sent_mib: int, asked_bytes: int) -> float:
        """One request, on a connection of its own."""
        started = time.perf_counter()
        with socket.create_connection(("127.0.0.1", self.port)) as server:
            server.sendall(f"PUT {self.prefix}/{asked_bytes} HTTP/1.1\r\nHost: localhost\r\n{self.headers}"
                           f"Content-Length: {sent_mib * len(PIECE)}\r\n\r\n".encode())
            for _ in range(sent_mib):
                server.sendall(PIECE)
            head, _, body = server.recv(65536).partition(b"\r\n\r\n")
            left = asked_bytes - len(body)
            while left > 0 and (received := server.recv_into(PIECE)):
                left -= received
        if left != 0 or not head.startswith(b"HTTP/1.1 200"):
            raise BenchmarkError(f"a request to a port failed: {head + body!r:.500}")
        return time.perf_counter() - started


@contextlib.contextmanager
def on_the_host() -> Iterator[Client]:
    with subprocess.Popen([sys.executable, SERVER], stdout=subprocess.PIPE) as server:
        assert server.stdout
        try:
            yield Client(int(server.stdout.readline()))
        finally:
            server.kill()


def ports(rig: Rig) -> Findings:
    """requests and large bodies to a server in a sandbox, beside direct loopback"""
    with rig.sandfleet("python") as runner:
        warm_ms = Comparison().run({runner: one_at_a_time("python", 200, rig.size(3, 1))}).latency_ms(runner)
    with rig.sandfleet("workspace") as sandfleet, on_the_host() as direct:
        post = Workspaces(sandfleet).post
        sandbox = post("")["id"]
        start = 'setsid python3 -c "$SERVER" > port 2>&1 & until test -s port; do sleep 0.1; done; cat port'
        port = int(post(f"/{sandbox}/commands", command=start, env={"SERVER": SERVER.read_text()})["stdout"])
        proxied = Client(urlsplit(sandfleet.url).port or 0, f"/v1/sandboxes/{sandbox}/ports/{port}",
                         f"Authorization: Bearer {sandfleet.key}\r\n")

        def compare(rounds: int, *request: int) -> tuple[float, float]:
            ours, theirs = (functools.partial(client.seconds_of, *request) for client in (proxied, direct))
            return medians_ms(ours, theirs, rounds)

        small = compare(rig.size(2000, 300), 0, 100)
        large = {f"Download of {LARGE_MIB} MiB": compare(rig.size(9, 3), 0, LARGE_MIB << 20),
                 f"Upload of {LARGE_MIB} MiB": compare(rig.size(9, 3), LARGE_MIB, 0)}
    findings = Findings([Table("Ports", [
        {"Request": name, "Through the daemon, ms": own, "Direct, ms": theirs}
        for name, (own, theirs) in ({"100 bytes": small} | large).items()])])
    added_ms = small[0] - small[1]
    findings.targets = [Target("What a proxied request adds, over a warm run's p50", ratio(added_ms, warm_ms),
                               "at most", 1)]
    findings.targets += [Target(f"{name}: its speed over direct loopback's", ratio(theirs, own), "at least", 0.5)
                         for name, (own, theirs) in large.items()]
    return findings
