"""Files of a long-lived sandbox, in memory and on disk."""

import gzip
import itertools
import random
import sys
from urllib.parse import urlencode

import pytest

from harness import MIB, in_parallel, table, wait_for
from leases import Sandbox


def test_files_are_written_listed_moved_and_removed(sandbox):
    entry = sandbox.write("~/a/s p+&é", b"12345")
    assert entry.items() >= {"path": "/home/user/a/s p+&é", "type": "file", "size": 5, "mode": 0o644}.items()
    sandbox.call("POST", "/files/mkdir", {"path": "a/b/c"})
    sandbox.request("POST", "/files/mkdir", {"path": "a/b"}).assert_refusal(409, "already_exists")
    sandbox.call("POST", "/files/move", {"from": entry["path"], "to": "a/d/e"})
    sandbox.output("ln -s d a/link")
    listed = sandbox.call("GET", "/files/list", path="a", depth=2)["entries"]
    assert [(each["name"], each["type"]) for each in listed] == [
        ("b", "directory"), ("c", "directory"), ("d", "directory"), ("e", "file"), ("link", "symlink")]
    sandbox.call("DELETE", "/files", path="a/link")
    assert sandbox.read("a/d/e") == b"12345"
    sandbox.call("DELETE", "/files", path="a")
    assert sandbox.call("GET", "/files/list")["entries"] == []


def test_file_larger_than_any_other_body_goes_both_ways(sandbox):
    content = random.Random(1).randbytes(MIB) * 40
    for _ in range(2):
        assert sandbox.write("large", content)["size"] == len(content)
    assert sandbox.read("large") == content


def test_overwriting_keeps_the_mode_and_the_links(sandbox):
    sandbox.output("echo a long first line > script; chmod 755 script; ln -s script link")
    sandbox.write("link", b"echo new")
    assert sandbox.output("./script") == "new\n"


def test_overwriting_never_shows_a_part_of_the_file(sandbox):
    sandbox.write("file", b"old")
    sandbox.cell("reader = open('file')")
    sandbox.write("file", b"new")
    assert sandbox.cell("assert (reader.read(), open('file').read()) == ('old', 'new')").get("error") is None
    assert sandbox.output("ls -A; stat -c %a file") == "file\n644\n"


def test_overwriting_reaches_hard_links_and_the_target_of_a_dangling_link(sandbox):
    sandbox.output("echo old > one; ln one other; ln -s missing link")
    sandbox.write("one", b"new ")
    sandbox.write("link", b"made")
    assert sandbox.output("cat other missing") == "new made"


def test_watch_reports_an_upload_as_a_write(sandbox):
    with sandbox.stream("/files/watch") as pending:
        assert pending.response.status == 200
        events = ((data["type"], data["name"]) for _, data in pending.events())
        sandbox.write("file", b"old")
        assert list(itertools.islice(events, 2)) == [("create", "file"), ("write", "file")]
        sandbox.write("file", b"new")
        sandbox.output("mv file moved")
        assert list(itertools.islice(events, 3)) == [("write", "file"), ("rename", "file"), ("create", "moved")]


def test_paths_resolve_inside_the_sandbox(sandbox, tmp_path):
    (secret := tmp_path / "secret").write_text("of the host")
    sandbox.output(f"ln -s {secret} link; ln -s / root; ln -s /proc/self/mem memory; mkfifo pipe")
    for path in (str(secret), "link", f"root{secret}", f"../../../..{secret}"):
        sandbox.request("GET", "/files", path=path).assert_refusal(404, "not_found")
    for path in ("memory", "pipe", "/dev/zero", "root"):
        assert sandbox.request("GET", "/files", path=path).status in (400, 403)
        assert sandbox.request("PUT", "/files", b"x", path=path).status in (400, 403)
    sandbox.request("PUT", "/files", b"x", path="/usr/new").assert_refusal(403, "permission_denied")
    sandbox.write(f"root{secret}", b"of the sandbox")
    assert secret.read_text() == "of the host"


@pytest.mark.parametrize("template", ["small", "on-disk"])
def test_upload_that_does_not_fit_changes_nothing(workspaces, template):
    sandbox = Sandbox(workspaces, template=template)
    sandbox.write("old", b"kept")
    for path in ("old", "new", "in/new/folders"):
        sandbox.request("PUT", "/files", bytes(20 * MIB), path=path).assert_refusal(507, "disk_full", "disk_mib")
    assert sandbox.request("PUT", "/files", b"x", path="in/new/" + "long" * 100).status == 400
    assert sandbox.output("ls -A; cat old") == "old\nkept"
    sandbox.write("new", bytes(4 * MIB))


# Runs a program on which opening an unnamed file fails, as it does under gVisor and on overlayfs before Linux 6.10.
WITHOUT_UNNAMED_FILES = """
import ctypes, errno, os, sys
class Condition(ctypes.Structure):
    _fields_ = [("argument", ctypes.c_uint), ("test", ctypes.c_int), ("mask", ctypes.c_uint64),
                ("value", ctypes.c_uint64)]
ALLOW, FAIL_WITH, MASKED_EQUAL = 0x7fff0000, 0x50000, 7
seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
rules = ctypes.c_void_p(seccomp.seccomp_init(ALLOW))
assert seccomp.seccomp_rule_add_array(rules, FAIL_WITH | errno.EOPNOTSUPP,
                                      seccomp.seccomp_syscall_resolve_name(b"openat"), 1,
                                      ctypes.byref(Condition(2, MASKED_EQUAL, os.O_TMPFILE, os.O_TMPFILE))) == 0
assert seccomp.seccomp_load(rules) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_upload_works_where_there_are_no_unnamed_files(start_daemon):
    daemon = start_daemon("[templates.workspace]\ndisk_mib = 8\nstorage = 'memory'", ("workspace",),
                          through=(sys.executable, "-c", WITHOUT_UNNAMED_FILES))
    sandbox = Sandbox(daemon)
    assert "not supported" in sandbox.cell("import os; os.open('.', os.O_TMPFILE | os.O_RDWR)")["error"]["value"]
    content = random.Random(1).randbytes(7 * MIB + 1)
    with sandbox.stream("/files/watch") as pending:
        assert pending.response.status == 200
        sandbox.write("file", content)
        assert next(pending.events())[1] == {"type": "create", "name": "file"}
    sandbox.request("PUT", "/files", bytes(2 * MIB), path="file").assert_refusal(507, "disk_full")
    assert sandbox.read("file") == content and sandbox.output("ls -A") == "file\n"


def test_file_system_can_be_synced(sandbox):
    assert sandbox.output("echo a > file; sync -f file && cat file") == "a\n"


def test_names_that_are_not_utf8_can_be_used_as_they_are_listed(sandbox):
    # Among them are what a careless translation would confuse: U+FFFD, and the stand-in for the byte 0xe9.
    names = [b"caf\xe9", b"caf\xe8", "café".encode(), "caf\ufffd".encode(), "caf\U0010fee9".encode(),
             b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x8f\xba"]
    sandbox.cell(f"""
        import os
        os.mkdir(b'\\xff')
        for name in {names}:
            with open(b'\\xff/' + name, 'wb') as file:
                file.write(name)
        os.symlink(b'\\xff/caf\\xe9', 'link')
    """)
    link, folder, *files = sandbox.call("GET", "/files/list", depth=2)["entries"]
    assert [sandbox.read(each["path"]) for each in files] == sorted(names)
    assert sandbox.read(link["link_target"]) == sandbox.read(b"\xff/caf\xe9") == b"caf\xe9"
    assert {"café", "caf\ufffd", "caf\U0010fee9"} < {each["name"] for each in files}
    assert sandbox.output("ls | wc -l", cwd=folder["path"]) == f"{len(names)}\n"
    with sandbox.stream("/files/watch?" + urlencode({"path": folder["path"]})) as pending:
        assert pending.response.status == 200
        sandbox.call("POST", "/files/move", {"from": link["link_target"], "to": "moved-caf\U0010fee9"})
        assert next(pending.events())[1] == {"type": "rename", "name": "caf\U0010fee9"}
    sandbox.call("DELETE", "/files", path=folder["path"])
    assert sandbox.value("sorted(os.listdir(b'.'))") == repr([b"link", b"moved-caf\xe9"])


@table("body, status", {
    "whole": (gzip.compress(b"a" * MIB) + gzip.compress(b"b"), 200),
    "cut short": (gzip.compress(b"a" * MIB)[:-9], 400),
    "not gzip": (b"plain text", 400),
    "a bomb": (gzip.compress(bytes(64 * MIB)), 507),
})
def test_gzip_upload(small, body, status):
    headers = small.daemon.authorization | {"Content-Encoding": "gzip"}
    assert small.daemon.request("PUT", small.path + "/files?path=z", body, headers).status == status
    assert small.output("cat z | wc -c") == (f"{MIB + 1}\n" if status == 200 else "0\n")


def test_upload_that_is_abandoned_leaves_nothing(sandbox):
    def bytes_used():
        return int(sandbox.output("df --output=used .").split()[-1])

    sandbox.output("touch .")  # The first change to the folder copies it to the sandbox's layer.
    empty = bytes_used()
    with sandbox.daemon.raw_connection() as connection:
        connection.sendall(f"PUT {sandbox.path}/files?path=half HTTP/1.1\r\nAuthorization: Bearer {sandbox.daemon.key}"
                           "\r\nContent-Length: 1000000000000\r\n\r\nsome".encode())
        wait_for(lambda: bytes_used() > empty, "the upload to begin")
    wait_for(lambda: bytes_used() == empty, "the upload to be undone")
    assert sandbox.output("ls") == ""


def test_uploads_to_one_path_do_not_mix(sandbox):
    contents = [b"a" * 5 * MIB, b"b" * 1000]
    for path in "1234":
        in_parallel(lambda content: sandbox.write(path, content), contents, workers=2)
        assert sandbox.read(path) in contents


def test_tree_moves_between_tmp_and_the_work_folder(sandbox):
    sandbox.output("mkdir -p /tmp/a/b; echo echo ran > /tmp/a/b/c; chmod +x /tmp/a/b/c; ln -s b/c /tmp/a/link")
    sandbox.call("POST", "/files/move", {"from": "/tmp/a", "to": "moved"})
    assert sandbox.output("moved/link; ls /tmp") == "ran\n"
    sandbox.request("DELETE", "/files", path="~").assert_refusal(403, "permission_denied")
    assert sandbox.output("ls") == "moved\n"


def test_watch_reports_changes(sandbox):
    with sandbox.stream("/files/watch?recursive=true") as pending:
        assert pending.response.status == 200
        events = ((data["type"], data["name"]) for _, data in pending.events())
        sandbox.output("mkdir -p a/b")
        changes = list(itertools.islice(events, 2))  # The new folders are watched once they have been reported.
        sandbox.output("echo > a/b/c; rm a/b/c")
        changes += itertools.islice(events, 3)
    assert changes == [("create", "a"), ("create", "a/b"), ("create", "a/b/c"), ("write", "a/b/c"), ("remove", "a/b/c")]


def test_file_that_reports_no_size_is_read_whole(sandbox):
    path = sandbox.output("cd /sys/fs/cgroup; realpath -e memory.max || realpath memory/memory.limit_in_bytes").strip()
    for each in (path, "/proc/sys/kernel/ostype"):
        assert sandbox.read(each).decode() == sandbox.output(f"cat {each}") != ""
    for each in ("/proc/self/environ", "/proc/thread-self/maps", "/proc/1/cmdline"):
        assert sandbox.request("GET", "/files", path=each).status in (400, 403, 404)
