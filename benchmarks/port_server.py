"""A web server that costs as little as Python allows. It prints its port. `GET /N` gives N bytes, and a PUT's body is
dropped."""

import re
import socket

PIECE = memoryview(bytearray(1 << 20))


def serve(client: socket.socket) -> None:
    head, _, body = client.recv(65536).partition(b"\r\n\r\n")
    length = re.search(rb"content-length: (\d+)", head, re.IGNORECASE)
    left = int(length[1]) - len(body) if length else 0
    while left > 0 and (received := client.recv_into(PIECE)):
        left -= received
    size = int(head.split()[1][1:])
    client.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
    for start in range(0, size, len(PIECE)):
        client.sendall(PIECE[:size - start])


if __name__ == "__main__":
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    while True:
        with listener.accept()[0] as connection:
            serve(connection)
