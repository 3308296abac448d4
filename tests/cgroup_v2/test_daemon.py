"""The daemon as a user starts it: alone in a cgroup, which it must divide itself."""

import contextlib
from pathlib import Path

import pytest

import host
from harness import wait_for
from machine import CGROUPS, ROOT, USER, WITH_CGROUP, as_service, sandfleet_cgroups


def serve(account, *prefix):
    url = account.home / ".local/share/sandfleet/url"
    url.unlink(missing_ok=True)
    daemon = account.start(*prefix, *account.serve)
    wait_for(lambda: host.read_or_empty(url) or daemon.poll() is not None, "the daemon to listen")
    assert daemon.poll() is None, daemon.stderr.read()
    return daemon


@contextlib.contextmanager
def kernel_setting(name, value):
    file = Path("/proc/sys", name.replace(".", "/"))
    before = file.read_text()
    file.write_text(value)
    try:
        yield
    finally:
        file.write_text(before)


def assert_refused(done, *mentions):
    assert done.returncode > 0, done
    for mention in mentions:
        assert mention in done.stdout + done.stderr


def test_doctor_passes(account):
    account.output(WITH_CGROUP, *account.doctor)


def test_run_starts_a_private_daemon(account):
    done = account.run(WITH_CGROUP, *account.program("print(input()); exit(3)"), stdin="hello\n")
    assert (done.returncode, done.stdout) == (3, "hello\n"), done.stderr


def test_kill_leaves_no_process_or_cgroup_and_a_restart_serves(account):
    daemon = serve(account, WITH_CGROUP)
    client = account.start(*account.program("import time; print('running', flush=True); time.sleep(99)"))
    client.stdin.close()
    assert client.stdout.readline() == "running\n"
    processes = host.descendants(daemon.pid)
    assert processes and sandfleet_cgroups()

    daemon.kill()
    wait_for(lambda: not any(process.alive() for process in processes), "the sandboxes to end")
    restarted = serve(account, WITH_CGROUP)
    assert account.output(*account.program("print(1)")) == "1\n"
    restarted.terminate()
    assert restarted.wait(60) == 0
    wait_for(lambda: not sandfleet_cgroups(), "the cgroups to go")


def test_serves_as_a_delegated_service(root, user):
    assert root.output(*as_service(USER, "Delegate=yes"), *user.program("print(1)")) == "1\n"


def test_serves_from_the_root_cgroup_without_leaving_it(root):
    daemon = serve(root, "sh", "-c", f'echo $$ >{CGROUPS}/cgroup.procs && exec "$@"', "sh")
    assert root.output(*root.program("print(1)")) == "1\n"
    assert host.cgroups(daemon.pid)["memory"] == CGROUPS
    daemon.terminate()
    assert daemon.wait(60) == 0
    assert not list(CGROUPS.glob("sandfleet-*"))


@pytest.mark.parametrize("command", ["serve", "doctor"])
def test_refuses_without_a_cgroup_of_its_own(account, command):
    assert_refused(account.run(*getattr(account, command)), "cgroup", "Delegate=yes")
    assert not list(host.cgroups("self")["memory"].glob("sandfleet-*"))


def test_refuses_when_a_controller_is_not_delegated(root, user):
    # A controller reaches a service if any of its siblings has it, so this one gets a slice to itself.
    service = as_service(USER, "Delegate=yes", "Slice=nocpu.slice")
    Path("/run/systemd/system/nocpu.slice").write_text("[Slice]\nDisableControllers=cpu\n")
    assert_refused(root.run(*service, *user.serve), "cpu", "Delegate=")


@pytest.mark.parametrize("uid, setting", [
    (ROOT, "user.max_user_namespaces"),
    (USER, "user.max_user_namespaces"),
    (USER, "kernel.unprivileged_userns_clone"),
])
def test_refuses_without_user_namespaces(root, user, uid, setting):
    account = root if uid == ROOT else user
    with kernel_setting(setting, "0"):
        assert_refused(account.run(WITH_CGROUP, *account.serve), "user namespaces", setting)
