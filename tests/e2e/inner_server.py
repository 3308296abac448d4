"""A web server for inside a sandbox. Its arguments are the address, the port and, for TLS, a PEM file."""

import hashlib
import http.server
import json
import socket
import sys
import urllib.parse


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def body_parts(self):
        while self.headers["Transfer-Encoding"]:
            size = int(self.rfile.readline(), 16)
            yield self.rfile.read(size + 2)[:-2]
            if size == 0:
                return
        left = int(self.headers["Content-Length"] or 0)
        while left > 0 and (part := self.rfile.read(min(left, 1 << 20))):
            left -= len(part)
            yield part

    def send(self, body):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body))
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def do_GET(self):
        path, _, query = self.path.partition("?")
        self.close_connection = True
        if path == "/raw":  # The query is the reply.
            self.wfile.write(urllib.parse.unquote_to_bytes(query))
        elif path == "/bytes":
            self.send(hashlib.shake_128().digest(int(query)))
        elif path == "/urgent":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9000000\r\n\r\n" + bytes(4 << 20))
            self.connection.send(b"!", socket.MSG_OOB)
            self.wfile.write(bytes(4 << 20))
        elif path == "/trailer":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            self.wfile.write(b"0\r\nX: %b\r\n\r\n" % (b"x" * 66_000))
        elif path == "/duplex":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            for part in self.body_parts():
                self.wfile.write(part.upper())
        elif path == "/socket":
            self.wfile.write(b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nhi ")
            while part := self.rfile.read1():
                self.wfile.write(part.upper())
        else:
            digest = hashlib.sha256()
            for part in self.body_parts():
                digest.update(part)
            headers = {name.lower(): value for name, value in self.headers.items()}
            self.send(json.dumps({"method": self.command, "path": self.requestline.split()[1], "headers": headers,
                                  "sha256": digest.hexdigest()}).encode())

    do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = do_GET


class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    request_queue_size = 512

    def handle_error(self, *_):
        pass  # Clients hang up.


server = Server((sys.argv[1], int(sys.argv[2])), Handler)
if len(sys.argv) > 3:
    import ssl
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(sys.argv[3])
    server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
