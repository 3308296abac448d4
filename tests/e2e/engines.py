"""A real Docker engine of the tests' own, on its socket or behind TLS."""

import asyncio
import contextlib
import os
import socket
import ssl
import subprocess
import threading
from pathlib import Path

from harness import need, need_root

IMAGE = "sandfleet-test:bookworm"


@contextlib.contextmanager
def throwaway_engine(*options):
    """Starts an engine that has no network, and yields its DOCKER_HOST."""
    need_root()
    script = Path(__file__).parents[2] / "scripts/with-docker"
    hold = [script, *options, "sh", "-c", 'echo "$DOCKER_HOST"; cat']
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        host = holder.stdout.readline().strip()
        need(host, "a throwaway Docker engine, which takes docker.io, mmdebstrap and cgroup v1")
        yield host


def docker(engine, *arguments):
    environment = {"DOCKER_HOST": engine, "PATH": os.environ["PATH"]}
    return subprocess.run(["docker", *arguments], env=environment, capture_output=True, text=True, check=True).stdout


def label_filter(daemon):
    return "--filter=label=sandfleet.installation=" + (daemon.data_dir / "installation").read_text().strip()


def containers_of(engine, daemon):
    return docker(engine, "ps", "--all", "--quiet", label_filter(daemon)).split()


def volumes_of(engine, daemon):
    return docker(engine, "volume", "ls", "--quiet", label_filter(daemon)).split()


def make_certificates(folder, server_name="IP:127.0.0.1"):
    """Makes a certificate authority and certificates for a server and a client, with Docker's file names."""
    def make(key, certificate, name, *more):
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-days", "1",
             "-keyout", key, "-out", certificate, "-subj", f"/CN={name}", *more],
            cwd=folder, check=True, capture_output=True)

    folder.mkdir()
    make("ca-key.pem", "ca.pem", "authority")
    signed = ("-CA", "ca.pem", "-CAkey", "ca-key.pem", "-addext", "basicConstraints=CA:FALSE")
    make("server-key.pem", "server.pem", "server", *signed, "-addext", f"subjectAltName={server_name}")
    make("key.pem", "cert.pem", "client", *signed)
    return folder


@contextlib.contextmanager
def behind_tls(engine, certificates):
    """Yields the tcp:// address of a TLS proxy to the engine's socket. The engine's own network is out of reach."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificates / "ca.pem")
    context.load_cert_chain(certificates / "server.pem", certificates / "server-key.pem")
    context.verify_mode = ssl.CERT_REQUIRED

    async def carry(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()

    async def join(reader, writer):
        from_engine, to_engine = await asyncio.open_unix_connection(engine.removeprefix("unix://"))
        await asyncio.gather(carry(reader, to_engine), carry(from_engine, writer))

    async def serve():
        async with await asyncio.start_server(join, sock=listener, ssl=context):
            await asyncio.to_thread(is_over.wait)

    listener, is_over = socket.create_server(("127.0.0.1", 0)), threading.Event()
    thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
    thread.start()
    try:
        yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        is_over.set()
        thread.join()
