"""Docker baselines. They speak the Engine API, since starting the `docker` command would add tens of milliseconds."""

import http.client
import json
import socket
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from baseline import TIMEOUT_S, Baseline, Output
from spawned import command_for
from workload import BenchmarkError, Program

HARDENING = {
    "NetworkMode": "none",
    "ReadonlyRootfs": True,
    "CapDrop": ["ALL"],
    "SecurityOpt": ["no-new-privileges"],
    "Tmpfs": {"/tmp": "size=64m"},
    "LogConfig": {"Type": "none"},
}
# The limits of sandfleet's python and javascript templates.
LIMITS = {"Memory": 256 << 20, "MemorySwap": 256 << 20, "NanoCpus": 500_000_000, "PidsLimit": 128}


class Engine:
    def __init__(self, docker_host: str, image: str) -> None:
        if not docker_host.startswith("unix://"):
            raise BenchmarkError(f"DOCKER_HOST must be a unix:// socket on this machine, not {docker_host}")
        self.host, self._path, self.image = docker_host, docker_host.removeprefix("unix://"), image
        self.version = str(self.call("GET", "/version")["Version"])
        self.call("GET", f"/images/{image}/json")

    def call(self, method: str, path: str, body: object = None) -> Any:
        with self.stream(method, path, body) as response:
            return json.loads(response.read() or b"null")

    @contextmanager
    def stream(self, method: str, path: str, body: object = None) -> Iterator[http.client.HTTPResponse]:
        with closing(http.client.HTTPConnection("docker")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(TIMEOUT_S)
            try:
                connection.sock.connect(self._path)
            except OSError as error:
                raise BenchmarkError(f"no Docker engine at {self._path}: {error}") from None
            payload = None if body is None else json.dumps(body).encode()
            connection.request(method, path, payload, {"Content-Type": "application/json"})
            with connection.getresponse() as response:
                if response.status >= 400:
                    raise BenchmarkError(f"Docker refused {method} {path}: {response.read().decode().strip()}")
                yield response

    @contextmanager
    def container(self, command: list[str], limits: dict[str, int]) -> Iterator[str]:
        """Creates a container, gives its API path, and removes the container afterwards."""
        config = {"Image": self.image, "Cmd": command, "User": "65534:65534", "WorkingDir": "/tmp"}
        created = self.call("POST", "/containers/create", config | {"HostConfig": HARDENING | limits})
        path = f"/containers/{created['Id']}"
        try:
            yield path
        finally:
            self.call("DELETE", f"{path}?force=1")


class DockerRun(Baseline):
    name = "`docker run`"

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @contextmanager
    def run(self, program: Program) -> Iterator[Output]:
        with self._started(program) as (container, output):
            stdout, stderr = _split_streams(output.read())
            yield Output(self._engine.call("POST", f"{container}/wait")["StatusCode"], stdout, stderr)

    @contextmanager
    def idle(self, program: Program) -> Iterator[None]:
        """Holds a program that prints a line and then sleeps."""
        with self._started(program) as (_, output):
            if output.read(1) != b"\x01":
                raise BenchmarkError(f"{self.name}: the idle program did not start")
            output.close()
            yield

    @contextmanager
    def _started(self, program: Program) -> Iterator[tuple[str, http.client.HTTPResponse]]:
        with self._engine.container(command_for(program), LIMITS) as container:
            with self._engine.stream("POST", f"{container}/attach?stream=1&stdout=1&stderr=1") as output:
                self._engine.call("POST", f"{container}/start")
                yield container, output


class DockerExec(Baseline):
    """All runs share one container, so they are not isolated from each other. It has no limits to slow them."""

    name = "`docker exec`"

    def __init__(self, engine: Engine, container: str) -> None:
        self._engine, self._container = engine, container

    @classmethod
    @contextmanager
    def started(cls, engine: Engine) -> Iterator["DockerExec"]:
        with engine.container(["sleep", "infinity"], {}) as container:
            engine.call("POST", f"{container}/start")
            yield cls(engine, container)

    @contextmanager
    def run(self, program: Program) -> Iterator[Output]:
        config = {"Cmd": command_for(program), "AttachStdout": True, "AttachStderr": True}
        path = "/exec/" + self._engine.call("POST", f"{self._container}/exec", config)["Id"]
        with self._engine.stream("POST", f"{path}/start", {}) as output:
            stdout, stderr = _split_streams(output.read())
        # The output can end just before the engine records the exit.
        while (state := self._engine.call("GET", f"{path}/json"))["Running"]:
            pass
        yield Output(state["ExitCode"], stdout, stderr)


def _split_streams(frames: bytes) -> tuple[bytes, bytes]:
    header = struct.Struct(">BxxxI")
    stdout, stderr, offset = b"", b"", 0
    while offset < len(frames):
        stream, size = header.unpack_from(frames, offset)
        offset += header.size + size
        if stream == 1:
            stdout += frames[offset - size:offset]
        else:
            stderr += frames[offset - size:offset]
    return stdout, stderr
