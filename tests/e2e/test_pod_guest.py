"""A pod's guest, without a cluster: bubblewrap gives it the same folders, and a network of the test's own."""

import hashlib
import json
import re
import subprocess
import sys

import pytest

from harness import BINARY, need_program, need_root, source

SECRET, KEY_SHARE = "s" * 32, "a" * 32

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
    return [*folders, "--cap-drop", "ALL", "--ro-bind", str(BINARY), "/program"]


def test_guest_admits_only_the_daemon_and_keeps_programs_to_loopback(in_pod):
    refused = subprocess.run([*in_pod, "/program", "pod-init", "0"], capture_output=True, text=True)
    assert refused.returncode == 1 and "another build" in refused.stderr
    subprocess.run([*in_pod, "/program", "pod-init", re.search(r"has (\w{16})", refused.stderr)[1]], check=True)

    guest = ["/sandfleet/pod-guest", hashlib.sha256(SECRET.encode()).hexdigest(), KEY_SHARE, "30", "64", "256",
             "4096", "1"]
    pod = json.dumps([*in_pod, *guest, "/usr/bin/python3", "-c", PROBE])
    done = subprocess.run(["unshare", "--net", sys.executable, "-c", DRIVER, pod, SECRET, KEY_SHARE],
                          capture_output=True, text=True, timeout=100, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert dict(re.findall("<(.*): (.*)>", seen.pop("said"))) == {
        "own server": "done", "the guest": "111", "far": "110", "far, bound": "110", "untie": "1", "udp": "13",
        "mptcp": "13", "ipv6": "97"}
    assert seen == {"to a wrong secret": "", "readable on the way": False, "exit": 0, "guest used the cable": False,
                    "test used the cable": True}
