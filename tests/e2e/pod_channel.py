"""The daemon's end of a connection to a pod's guest: the handshakes, the sealed records and the frames."""

import ctypes
import hashlib
import hmac
import secrets
import struct

DATA, END, GET_FILE, COMMAND, READY, STARTED, EXITED, KEEP, NOTE, ADOPT = 1, 2, 7, 9, 16, 17, 19, 21, 22, 23
TO_GUEST, FROM_GUEST = 0, 1


def payload(*fields):
    def encode(field):
        if isinstance(field, int):
            return struct.pack("<I", field)
        return encode(len(field)) + (field.encode() if isinstance(field, str) else payload(*field))

    return b"".join(map(encode, fields))


def later_answer(challenge, secret):
    """What a later daemon sends in reply to the guest's challenge, and the key of that connection."""
    own = secrets.token_bytes(32)
    proof, key = (hmac.digest(secret.encode(), use + challenge + own, "sha256") for use in (b"proof", b"key"))
    return own + proof, key


class PodChannel:
    def __init__(self, connection, answer, key):
        self.connection, self.answer, self.key = connection, answer, key
        self.sodium, self.counts, self.unread = ctypes.CDLL("libsodium.so"), [0, 0], b""
        connection.sendall(answer)
        assert self.receive_record() == b""

    @classmethod
    def first(cls, connection, secret, key_share):
        return cls(connection, secret.encode(), hashlib.sha256((secret + key_share).encode()).digest())

    @classmethod
    def later(cls, connection, secret):
        return cls(connection, *later_answer(read(connection, 32), secret))

    def convert(self, function, given, size, direction):
        result, nonce = ctypes.create_string_buffer(size), self.counts[direction].to_bytes(23, "little")
        self.counts[direction] += 1
        assert function(result, given, ctypes.c_ulonglong(len(given)), nonce + bytes([direction]), self.key) == 0
        return result.raw

    def send_record(self, text):
        sealed = self.convert(self.sodium.crypto_secretbox_easy, text, len(text) + 16, TO_GUEST)
        self.connection.sendall(payload(len(sealed)) + sealed)

    def receive_record(self):
        (size,) = struct.unpack("<I", read(self.connection, 4))
        return self.convert(self.sodium.crypto_secretbox_open_easy, read(self.connection, size), size - 16, FROM_GUEST)

    def send(self, *frames):
        """Each frame is a type, a stream and a payload."""
        self.send_record(b"".join(struct.pack("<BBII", 1, kind, stream, len(body)) + body
                                  for kind, stream, body in frames))

    def take(self, size):
        while len(self.unread) < size:
            self.unread += self.receive_record()
        taken, self.unread = self.unread[:size], self.unread[size:]
        return taken

    def expect(self, kind, stream):
        """The payload of the next frame."""
        *header, size = struct.unpack("<BBII", self.take(10))
        body = self.take(size)
        assert header == [1, kind, stream], body
        return body


def read(connection, size):
    data = b""
    while len(data) < size:
        data += (part := connection.recv(size - len(data)))
        assert part, "the guest has hung up"
    return data
