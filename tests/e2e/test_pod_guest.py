"""A pod's guest, without a cluster: bubblewrap gives it the same folders, and a network of the test's own."""

import contextlib
import ctypes
import hashlib
import json
import re
import socket
import subprocess
import sys

import pytest

from harness import BINARY, PATIENCE_S, need_program, need_root, source, wait_for
from pod_channel import (ADOPT, COMMAND, DATA, END, GET_FILE, KEEP, NOTE, READY, STARTED, PodChannel, later_answer,
                         payload, read)

SECRET, KEY_SHARE = "s" * 32, "a" * 32
GUEST = ["/sandfleet/pod-guest", hashlib.sha256(SECRET.encode()).hexdigest(), KEY_SHARE, "30", "64", "64", "4096", "1"]
KEPT_WITH, POD_ADDRESS = "k" * 64, "192.0.2.2"

# Plays the daemon up to the greeting. It also watches the far end of a veth pair, which stands for the cluster.
DRIVER = source("""
    import ctypes, hashlib, json, socket, subprocess, sys, time
    pod, secret = json.loads(sys.argv[1]), sys.argv[2].encode()
    subprocess.run("ip link set lo up && ip link add eth0 type veth peer far && ip address add 192.0.2.2/24 dev eth0"
                   " && ip link set eth0 up && ip link set far up", shell=True, check=True)
    cable = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(0x806))  # Any IPv4 begins with ARP.
    cable.bind(("far", 0))
    cable.settimeout(0.3)

    def is_cable_used():
        try:
            return bool(cable.recv(100))
        except TimeoutError:
            return False

    def call(sent):
        for _ in range(400):
            try:
                connection = socket.create_connection(("127.0.0.1", 7412), 60)
                connection.sendall(sent)
                return connection
            except ConnectionRefusedError:
                time.sleep(0.05)

    def unseal(records):
        sodium, key = ctypes.CDLL("libsodium.so"), hashlib.sha256(secret + sys.argv[3].encode()).digest()
        texts = []
        while records:
            size = int.from_bytes(records[:4], "little")
            text, nonce = ctypes.create_string_buffer(size - 16), len(texts).to_bytes(23, "little") + bytes([1])
            assert sodium.crypto_secretbox_open_easy(text, records[4:], ctypes.c_ulonglong(size), nonce, key) == 0
            texts.append(text.raw)
            records = records[4 + size:]
        return texts

    guest = subprocess.Popen(pod)
    silent = [call(b"") for _ in range(80)]
    seen = {"to a wrong secret": call(b"x" * 32).recv(32).decode()}
    records = call(secret).makefile("rb").read()
    seen["readable on the way"] = b"own server" in records
    seen["said"] = b"".join(unseal(records)).decode(errors="replace")
    seen["exit"], seen["guest used the cable"] = guest.wait(), is_cable_used()
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"", ("192.0.2.1", 9))
    print(json.dumps(seen | {"test used the cable": is_cable_used()}))
""")

# Runs in place of the pod's warm interpreter. It exits early, so the guest reports what it printed.
PROBE = source("""
    import socket as s
    def attempt(name, step):
        try:
            step()
            print(f"<{name}: done>")
        except OSError as error:
            print(f"<{name}: {error.errno}>")
    def reach(address, prepare=lambda tcp: None):
        tcp = s.socket()
        tcp.settimeout(15)
        prepare(tcp)
        tcp.connect(address)
    server, far = s.create_server(("", 8000)), ("192.0.2.1", 9)
    attempt("own server", lambda: reach(("localhost", 8000)))
    attempt("the guest", lambda: reach(("127.0.0.1", 7412)))
    attempt("far", lambda: reach(far))
    attempt("far, bound", lambda: reach(far, lambda tcp: tcp.bind(("192.0.2.2", 0))))
    attempt("untie", lambda: reach(far, lambda tcp: tcp.setsockopt(s.SOL_SOCKET, s.SO_BINDTODEVICE, b"eth0")))
    attempt("udp", lambda: s.socket(type=s.SOCK_DGRAM))
    attempt("mptcp", lambda: s.socket(proto=262))
    attempt("ipv6", lambda: s.socket(s.AF_INET6))
""")


@pytest.fixture
def in_pod(tmp_path):
    need_root()
    need_program("bwrap")
    folders = ["bwrap", "--ro-bind", "/usr", "/usr", "--ro-bind", "/etc", "/etc", "--proc", "/proc", "--dev", "/dev"]
    for name in ("sandfleet", "scratch"):
        (tmp_path / name).mkdir()
        folders += ["--bind", str(tmp_path / name), f"/{name}"]
    for name in ("lib", "lib64"):
        folders += ["--symlink", f"usr/{name}", f"/{name}"]
    in_pod = [*folders, "--cap-drop", "ALL", "--ro-bind", str(BINARY), "/program"]
    refused = subprocess.run([*in_pod, "/program", "pod-init", "0"], capture_output=True, text=True)
    assert refused.returncode == 1 and "another build" in refused.stderr
    subprocess.run([*in_pod, "/program", "pod-init", re.search(r"has (\w{16})", refused.stderr)[1]], check=True)
    return in_pod


def test_guest_admits_only_the_daemon_and_keeps_programs_to_loopback(in_pod):
    pod = json.dumps([*in_pod, *GUEST, "/usr/bin/python3", "-c", PROBE])
    done = subprocess.run(["unshare", "--net", sys.executable, "-c", DRIVER, pod, SECRET, KEY_SHARE],
                          capture_output=True, text=True, timeout=100, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert dict(re.findall("<(.*): (.*)>", seen.pop("said"))) == {
        "own server": "done", "the guest": "111", "far": "110", "far, bound": "110", "untie": "1", "udp": "13",
        "mptcp": "13", "ipv6": "97"}
    assert seen == {"to a wrong secret": "", "readable on the way": False, "exit": 0, "guest used the cable": False,
                    "test used the cable": True}


@contextlib.contextmanager
def own_network():
    """Moves this thread to a new network, in which POD_ADDRESS belongs to a device that leads nowhere."""
    libc, clone_newnet = ctypes.CDLL(None), 0x40000000
    with open("/proc/thread-self/ns/net") as usual:
        assert libc.unshare(clone_newnet) == 0
        try:
            subprocess.run(f"ip link set lo up && ip link add eth0 type veth peer far && ip link set eth0 up"
                           f" && ip link set far up && ip address add {POD_ADDRESS}/24 dev eth0",
                           shell=True, check=True, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
            yield
        finally:
            assert libc.setns(usual.fileno(), clone_newnet) == 0


class KeptPod:
    def __init__(self, in_pod, stack, gap_s):
        self.stack = stack
        as_pid_1 = ["--unshare-pid", "--as-pid-1", "--die-with-parent"]
        self.guest = stack.enter_context(subprocess.Popen([in_pod[0], *as_pid_1, *in_pod[1:], *GUEST]))
        stack.callback(self.guest.kill)
        self.first = PodChannel.first(wait_for(self.connect, "the guest to listen"), SECRET, KEY_SHARE)
        self.first.expect(READY, 0)
        self.first.send((KEEP, 1, payload(gap_s, KEPT_WITH, "")))
        self.first.expect(END, 1)

    def connect(self):
        with contextlib.suppress(ConnectionRefusedError):
            return self.stack.enter_context(socket.create_connection((POD_ADDRESS, 7412), PATIENCE_S))

    def start(self, *argv):
        """Starts a command on stream 2 of the first channel."""
        self.first.send((COMMAND, 2, payload(0, argv, [], "/", 0, 0)), (NOTE, 2, payload(1, "a note")))
        self.first.expect(STARTED, 2)

    def adopt_only_process(self):
        """Returns a later channel, which has the process on stream 1."""
        channel = PodChannel.later(self.connect(), KEPT_WITH)
        assert channel.expect(READY, 0) == payload(1)
        channel.send((ADOPT, 1, b""))
        assert channel.expect(STARTED, 1).endswith(payload("a note", 0))
        return channel


@pytest.fixture
def keep_pod(in_pod):
    with own_network(), contextlib.ExitStack() as stack:
        yield lambda gap_s=300: KeptPod(in_pod, stack, gap_s)


def assert_echoes(channel, stream):
    channel.send((DATA, stream, b"echo"))
    assert channel.expect(DATA, stream) == b"echo"


def test_later_daemon_needs_the_kept_secret_and_nobody_else_disturbs_a_channel(keep_pod):
    def reply_to(make_answer, connection=None):
        connection = connection or pod.connect()
        connection.sendall(make_answer(read(connection, 32)))
        return connection.recv(1)

    pod = keep_pod()
    pod.start("cat")
    pod.first.connection.close()
    for _ in range(80):
        pod.connect()  # More silent peers than the guest may have descriptors.
    abandoned = pod.connect()
    late_answer, _ = later_answer(read(abandoned, 32), KEPT_WITH)
    second = pod.adopt_only_process()

    abandoned.sendall(late_answer)
    with contextlib.suppress(ConnectionResetError):
        assert abandoned.recv(1) == b""
    assert reply_to(lambda _: second.answer) == b""
    assert reply_to(lambda _: SECRET.encode() * 2) == b""
    assert reply_to(lambda challenge: later_answer(challenge, SECRET)[0]) == b""
    for _ in range(80):
        read(pod.connect(), 32)
    assert_echoes(second, 1)


def test_later_daemon_replaces_one_that_has_vanished_with_output_unread(keep_pod):
    pod = keep_pod()
    pod.start("cat")
    # The downloads take all of the supervisor's descriptors, and have more credit than the sockets hold.
    pod.first.send(*[(GET_FILE, stream, payload(0xffff_ffff, "/usr/bin/python3")) for stream in range(3, 80)])
    pod.first.connection.recv(1)
    assert_echoes(pod.adopt_only_process(), 1)


def test_program_can_neither_reach_the_listener_nor_starve_the_supervisor(keep_pod):
    pod = keep_pod()
    pod.start("python3", "-c", source(f"""
        import os, resource, socket as s
        def outcome(step, *arguments):
            try:
                return step(*arguments) and "done"
            except OSError as error:
                return error.errno
        said = [outcome(s.create_connection, (host, 7412)) for host in ("127.0.0.1", "{POD_ADDRESS}")]
        said += {{outcome(resource.prlimit, id, resource.RLIMIT_NOFILE, (0, 0)) for id in range(1, os.getpid())}}
        own = s.create_server(("", 7412))
        said.append(outcome(s.create_connection, ("127.0.0.1", 7412)))
        os.write(1, repr(said).encode())
        input()
    """))
    assert pod.first.expect(DATA, 2) == b"[111, 110, 1, 'done']"  # Refused, timed out, not permitted.
    pod.adopt_only_process()


def test_kept_guest_exits_when_no_daemon_comes(keep_pod):
    pod = keep_pod(gap_s=1)
    pod.first.connection.close()
    assert pod.guest.wait(PATIENCE_S) == 0


def test_kept_guest_exits_at_once_when_its_daemon_says_so(keep_pod):
    pod = keep_pod()
    pod.first.send_record(b"")
    assert pod.guest.wait(PATIENCE_S) == 0
