"""The daemon as the first process of a privileged container, whose namespaces the test makes itself."""

import signal

import pytest

import host
from harness import need_root
from leases import Sandbox
from stress import assert_nothing_left

# Like an engine's, this /dev is a copy: a loop device that the kernel adds later does not appear in it.
IN_CONTAINER = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-ec", """
    mount -t tmpfs -o mode=755 tmpfs /mnt
    cd /dev && cp -a null zero full random urandom tty loop-control /mnt && cd /
    mount --move /mnt /dev
    exec "$@"
""", "sh"]


@pytest.mark.parametrize("storage", ["disk", "memory"])
def test_sigterm_saves_the_files_and_leaves_nothing(start_daemon, storage):
    need_root()
    config = f'[templates.workspace]\nwarm_min = 1\nwarm_max = 1\nstorage = "{storage}"'
    daemon = start_daemon(config, ("workspace",), through=IN_CONTAINER)
    sandbox = Sandbox(daemon)
    sandbox.output("echo kept >file")
    processes = host.descendants(daemon.pid)
    processes[0].send(signal.SIGTERM)
    daemon.assert_clean_exit()
    assert_nothing_left(daemon, processes)

    daemon.through = ()
    daemon.start_again()
    assert sandbox.call("GET")["processes_lost_at"]
    sandbox.call("POST", "/resume")
    assert sandbox.read("file") == b"kept\n"
