"""The base of the stand-ins for E2B and Daytona: a server that fails on demand, and has real sandboxes behind it."""

import contextlib
import http.server
import json
import math
import secrets
import socket
import threading
import time
import traceback
from dataclasses import dataclass, field
from datetime import datetime
from http.client import HTTPException, HTTPMessage
from urllib.parse import parse_qs, urlsplit

from harness import config_with, serving, wait_for

KINDS = ("create", "get", "list", "renew", "delete", "upload", "execute", "other")
TAG = "standin"  # The ledger has a sandbox's labels but not its id, so each gets a label of its own.
PROVIDER_CONFIG = """
    [host]
    overcommit = 64
    [templates.workspace]
    cpu = 1
    memory_mib = 1024
    output_bytes = 32_000_000
    warm_min = 4
    warm_max = 8
"""


def provider(folder):
    """A context manager for the daemon behind any number of stand-ins."""
    folder.mkdir(parents=True, exist_ok=True)
    return serving(folder, config_with(PROVIDER_CONFIG, ("workspace",)))


@dataclass
class Delay:
    """Waits, and then acts even if the client has gone."""
    seconds: float


@dataclass
class DelayReply:
    """Acts to the end, and waits before it replies."""
    seconds: float


@dataclass
class Fail:
    """Refuses without acting."""
    status: int
    message: str = ""
    headers: dict = field(default_factory=dict)


class LoseReply:
    """Acts to the end, and drops the connection without a byte of reply."""


class Ignore:
    """Answers as for success without acting. A request that only reads is answered truly."""


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.fail = Fail(status, message, headers or {})


@dataclass
class Request:
    method: str
    path: str  # With its query.
    headers: HTTPMessage
    body: bytes = field(repr=False)
    kind: str = "other"
    at: float = field(default_factory=time.monotonic)
    status: int | None = None  # Set once it is decided, even if the reply is then lost.

    @property
    def route(self):
        return urlsplit(self.path).path

    @property
    def query(self):
        return parse_qs(urlsplit(self.path).query)

    def json(self):
        with contextlib.suppress(ValueError):
            if isinstance(value := json.loads(self.body), dict):
                return value
        raise Refusal(400, "The body is not a JSON object")


@dataclass
class Answer:
    status: int
    body: object = b""  # Bytes, or a generator of them for a stream.
    headers: dict = field(default_factory=dict)

    @classmethod
    def of(cls, status, value, headers=None):
        return cls(status, json.dumps(value).encode(), {"Content-Type": "application/json"} | (headers or {}))


@dataclass
class Injection:
    kind: str
    fault: object
    times: float
    when: object


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def read(self, size):
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionError("the request was cut short")
        return data

    def read_body(self):
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().strip() or b"0", 16):
            chunks.append(self.read(size + 2)[:-2])
        self.read(2)
        return b"".join(chunks)

    def respond(self):
        answer = self.server.answer(Request(self.command, self.path, self.headers, self.read_body()))
        whole = isinstance(answer.body, bytes)
        framing = {"Content-Length": len(answer.body)} if whole else {"Transfer-Encoding": "chunked"}
        self.send_response_only(answer.status)
        for name, value in (answer.headers | ({} if answer.status == 204 else framing)).items():
            self.send_header(name, value)
        self.end_headers()
        if whole:
            self.wfile.write(answer.body)
            return
        for chunk in answer.body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PUT = do_DELETE = respond


class Cloud(contextlib.AbstractContextManager):
    """A stand-in for a provider's API, on loopback. Its sandboxes are long-lived sandboxes of `daemon`.

    A test injects faults with inject(), limit() and go_down(). Leaving the context deletes the remaining sandboxes.
    A subclass adds `name`, `key`, config(), kind_of(), act(), pretend(), error(), too_fast() and too_many().
    """

    def __init__(self, daemon):
        self.daemon = daemon
        self.requests = []
        self.log = []  # Bytes that the real provider may keep in its logs.
        self.first_life_s = None
        self.most_alive = 0
        self.tags, self.labels = {}, {}
        self.injections, self.connections, self.crashes = [], set(), []
        self.lock = threading.Lock()
        self.creating = threading.RLock()  # Creates take turns, which keeps the limits exact.
        self.closed = threading.Event()
        self.limit()
        # Bound but never listening: while the cloud is down, connects are refused and nobody else is given its port.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.reservation.getsockname()[1]}"
        self.listener = None
        self.come_up()

    def __exit__(self, *_):
        self.closed.set()
        self.go_down()
        self.reservation.close()
        with self.creating:
            for id in self.alive():
                self.vanish(id)
        assert not self.crashes, "\n".join(self.crashes)

    @property
    def env(self):
        return {f"{self.name.upper()}_API_KEY": self.key}

    def count(self, kind):
        assert kind in KINDS, kind
        return sum(request.kind == kind for request in self.requests)

    def inject(self, kind, fault, times=1, when=None):
        """A request meets one fault at most: the oldest that matches it."""
        assert kind in KINDS and isinstance(fault, (Delay, DelayReply, Fail, LoseReply, Ignore)), (kind, fault)
        with self.lock:
            self.injections.append(Injection(kind, fault, math.inf if times is None else times, when))

    def heal(self):
        with self.lock:
            self.injections.clear()

    def limit(self, creates_per_s=None, alive=None):
        """Replaces both limits. The rate is a token bucket that holds one second's creates."""
        with self.creating:
            self.creates_per_s, self.alive_limit = creates_per_s, alive
            self.tokens, self.refilled = math.inf, time.monotonic()

    def come_up(self):
        if not self.listener:
            self.listener = socket.create_server(self.reservation.getsockname(), backlog=1024)
            self.acceptor = threading.Thread(target=self.accept, daemon=True)
            self.acceptor.start()

    def go_down(self):
        if self.listener:
            self.listener.shutdown(socket.SHUT_RDWR)
            self.acceptor.join()
            self.listener.close()
            self.listener = None
        with self.lock:
            for connection in self.connections:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def alive(self):
        return {id: self.labels[id] for id in self.leases()}

    def vanish(self, id):
        self.native("DELETE", f"/{id}")

    def plant(self, labels, life_s=300):
        """Makes a sandbox that no client ordered. It ignores limits and `first_life_s`, but counts toward limits."""
        return self.lease(labels, life_s)["id"]

    def expires_in(self, id):
        return datetime.fromisoformat(self.leases()[id]["expires_at"]).timestamp() - time.time()

    def seconds(self, excluding=()):
        def settled():  # The ledger is written a moment after the fact.
            with self.creating:
                ids = {tag: id for id, tag in self.tags.items()}
                alive = self.leases()
            rows = self.daemon.query(
                f"SELECT json_extract(labels, '$.{TAG}') AS tag, * FROM intervals WHERE state = 'busy'")
            own = [(ids[row["tag"]], row) for row in rows if row["tag"] in ids]
            still_open = {id for id, row in own if row["duration_us"] is None}
            return len({id for id, _ in own}) == len(ids) and still_open == alive.keys() and [own]

        (own,) = wait_for(settled, "the provider's ledger")
        now_us = time.time() * 1e6
        return sum(now_us - row["start_us"] if row["duration_us"] is None else row["duration_us"]
                   for id, row in own if id not in excluding) / 1e6

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, address = self.listener.accept()
                with self.lock:
                    self.connections.add(connection)
                threading.Thread(target=self.converse, args=(connection, address), daemon=True).start()

    def converse(self, connection, address):
        try:
            Handler(connection, address, self)
        except (OSError, HTTPException):
            pass  # The client or the daemon hung up, or a fault wants the connection dropped.
        except Exception:
            self.crashes.append(traceback.format_exc())  # Otherwise a bug here would look like a lost reply.
        finally:
            with self.lock:
                self.connections.remove(connection)
            connection.close()

    def take_fault(self, request):
        with self.lock:
            for each in self.injections:
                if each.kind == request.kind and each.times > 0 and (not each.when or each.when(request.body)):
                    each.times -= 1
                    return each.fault

    def answer(self, request):
        request.kind = self.kind_of(request)
        fault = self.take_fault(request)
        self.requests.append(request)
        if isinstance(fault, Delay):
            self.wait(fault.seconds)
        try:
            if isinstance(fault, Fail):
                answer = self.error(request, fault)
            elif isinstance(fault, Ignore) and request.kind not in ("get", "list"):
                answer = self.pretend(request)
            else:
                answer = self.act(request)
        except Refusal as refusal:
            answer = self.error(request, refusal.fail)
        request.status = answer.status
        self.keep_log(request, answer)
        if isinstance(fault, (DelayReply, LoseReply)) and not isinstance(answer.body, bytes):
            answer.body = (chunk for chunk in list(answer.body))
        if isinstance(fault, LoseReply):
            raise ConnectionError("the reply is to be lost")
        if isinstance(fault, DelayReply):
            self.wait(fault.seconds)
        return answer

    def keep_log(self, request, answer):
        """E2B's envd logs the path of an upload, and every other request whole: a command with its variables, and
        input for it. Until May 2026 it logged commands' output too, and a template keeps the envd that it was built
        with. Daytona's last public toolbox logs only paths, but its cloud is closed, so it is taken to do the same."""
        def logged(chunks):
            for chunk in chunks:
                self.log.append(chunk)
                yield chunk

        self.log.append(request.path.encode() + b" " + (b"" if request.kind == "upload" else request.body))
        if isinstance(answer.body, bytes):
            self.log.append(answer.body)
        else:
            answer.body = logged(answer.body)

    def wait(self, seconds):
        if self.closed.wait(seconds):
            raise ConnectionError("the test is over")

    def admit(self):
        """Call with `creating` held, until the sandbox is adopted."""
        self.wait(0)
        if rate := self.creates_per_s:
            now = time.monotonic()
            self.tokens, self.refilled = min(max(rate, 1), self.tokens + (now - self.refilled) * rate), now
            if self.tokens < 1:
                raise self.too_fast(math.ceil((1 - self.tokens) / rate))
            self.tokens -= 1
        if self.alive_limit is not None and len(self.leases()) >= self.alive_limit:
            raise self.too_many()

    def adopt(self, id, tag, labels):
        self.labels[id], self.tags[id] = labels, tag
        self.most_alive = max(self.most_alive, len(self.leases()))

    def lease(self, labels, life_s, env=None):
        tag = secrets.token_hex(8)
        with self.creating:
            reply = self.native("POST", "", {"labels": self.stored(labels, tag), "ttl_s": life_s, "env": env or {}})
            assert reply.status == 201, reply.body
            self.adopt(reply.json()["id"], tag, labels)
        return reply.json()

    def stored(self, labels, tag):
        """The labels that the daemon is given."""
        return {TAG: tag}

    def leases(self):
        listed = self.native("GET", "?limit=1000").result()["sandboxes"]
        return {each["id"]: each for each in listed if each["id"] in self.tags}

    def native(self, method, below, body=None):
        sent = json.dumps(body) if isinstance(body, dict) else body
        return self.daemon.request(method, f"/v1/sandboxes{below}", sent)

    @contextlib.contextmanager
    def upstream(self, method, path, body, headers):
        """A response of the daemon's, with no time limit: a command may be silent for as long as it likes."""
        with contextlib.closing(self.daemon.connect()) as connection:
            connection.timeout = None
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):  # A refusal need not wait for the body.
                connection.request(method, path, body, headers)
            with connection.getresponse() as response:
                yield response
