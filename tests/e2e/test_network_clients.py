"""psql and git over SSH in a workspace, against real servers in a network namespace of the test's own."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import config_with, need, need_program, serving, wait_for, with_mount
from leases import Sandbox
from small_internet import name_server, own_network, with_own_resolver
from test_identity import NOBODY, folder_of, public  # noqa: F401

AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


@pytest.fixture
def box(tmp_path):
    """A workspace that may reach PostgreSQL on db.test and SSH on git.test. The test starts those servers."""
    config = config_with('[templates.workspace]\nwarm_max = 0\nnetwork = ["db.test:5432", "git.test:22"]',
                         ("workspace",))
    with own_network(), name_server({"db.test": "93.184.216.10", "git.test": "93.184.216.11"}):
        with serving(tmp_path, config, through=with_own_resolver(tmp_path)) as daemon:
            yield Sandbox(daemon)


@contextlib.contextmanager
def server(command, log, ready):
    """Runs `command`, and waits until it has written `ready` to the file `log`."""
    with log.open("w") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd="/")
    try:
        wait_for(lambda: ready in log.read_text() or process.poll() is not None, ready)
        assert process.poll() is None, log.read_text()
        yield
    finally:
        process.terminate()
        process.wait()


def test_psql_queries_an_allowed_database(box, public):  # noqa: F811
    need_program("psql")
    need(programs := os.environ.get("POSTGRES_PROGRAMS"), "PostgreSQL's server, which scripts/test fetches")
    usr = Path(programs).parents[3]
    copy = shutil.copytree(usr, public / "usr", symlinks=True)  # The user `nobody` cannot reach root's cache.
    programs = copy / Path(programs).relative_to(usr)
    data = public / "data"
    subprocess.run([*AS_NOBODY, programs / "initdb", "--no-sync", "--no-locale", "--username=agent", data], check=True,
                   stdout=subprocess.DEVNULL, cwd="/")
    (data / "pg_hba.conf").write_text("host all all all trust\n")
    command = [*AS_NOBODY, programs / "postgres", "-D", data, "-h", "0.0.0.0", "-k", "", "-c", "jit=off"]
    with server(command, public / "log", "ready to accept connections"):
        psql = "psql --no-align --tuples-only --username agent --dbname postgres"
        assert box.output(f"{psql} --host db.test -c 'SELECT host(inet_server_addr())'") == "93.184.216.10\n"
        assert box.output(f"{psql} --host db.test -c 'SELECT generate_series(1, 200000)' | wc -l") == "200000\n"
        refused = box.run(f"{psql} --host git.test -c 'SELECT 1'")
        assert "Connection refused" in refused["stderr"] and refused["network_denied"][0]["port"] == 5432


def test_git_pushes_and_clones_over_ssh(box, public):  # noqa: F811
    need_program("ssh")
    need(dropbear := shutil.which("dropbear", path="/usr/sbin:/usr/bin"), "dropbear")
    home = public / "data"
    (public / "passwd").write_text(f"git:*:{NOBODY}:{NOBODY}::{home}:/bin/sh\n")
    subprocess.run([need_program("dropbearkey"), "-t", "ed25519", "-f", public / "key"], check=True,
                   capture_output=True)
    subprocess.run([*AS_NOBODY, "git", "init", "--quiet", "--bare", "--initial-branch=main", "project"], check=True,
                   cwd=home, env=os.environ | {"HOME": str(home)})
    box.output("mkdir -p ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519 && "
               "echo StrictHostKeyChecking accept-new > ~/.ssh/config")
    folder_of(home / ".ssh", NOBODY, NOBODY, 0o700)
    (home / ".ssh/authorized_keys").write_text(box.output("cat ~/.ssh/id_ed25519.pub"))
    command = [*with_mount(public / "passwd", "/etc/passwd"), dropbear, "-F", "-E", "-s", "-r", public / "key",
               "-P", public / "pid"]
    with server(command, public / "log", "Not backgrounding"):
        box.output("""set -e
            git init --quiet --initial-branch=main first && cd first
            head -c 3000000 /dev/urandom > data && git add data
            git -c user.name=agent -c user.email=agent@example.com commit --quiet -m 'Add the data'
            git push --quiet git@git.test:project main
            git clone --quiet git@git.test:project ../second && cmp data ../second/data""")
    assert (home / "project/refs/heads/main").read_text() == box.output("git -C second rev-parse HEAD")
