"""Stands between a daemon and the real API server, to count its calls and to inject faults."""

import contextlib
import http.client
import http.server
import json
import ssl
import threading

from cluster import STATE
from servers import Server

API_HOST = "10.88.0.1"


class Handler(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        kind = {"POST": "create", "DELETE": "delete"}.get(self.command, "watch" if "watch=1" in self.path else "list")
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.calls.append(kind)
        faults = self.server.faults.get(kind)
        fault = faults.pop(0) if faults else None
        if fault == "throttle":
            return self.reply(429, [("Retry-After", "1")], [b"Too many requests"])
        if fault == "expire":
            return self.reply(200, [], [json.dumps({"type": "ERROR", "object": {"code": 410}}).encode() + b"\n"])
        context = ssl.create_default_context(cafile=STATE / "pki/ca.crt")
        with contextlib.closing(http.client.HTTPSConnection(API_HOST, context=context)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            if kind == "watch":
                self.server.watches.append(self.connection)
            if fault != "lose the reply":
                self.reply(response.status, [], iter(response.read1, b""))

    def reply(self, status, headers, parts):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        for part in parts:
            self.wfile.write(part)

    do_GET = do_POST = do_DELETE = answer


@contextlib.contextmanager
def api_proxy():
    with Server(("127.0.0.1", 0), Handler) as server:
        server.block_on_close = False
        server.calls, server.faults, server.watches = [], {}, []
        server.url = f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
