"""The daemon as a user starts it: alone in a cgroup, which its worker must divide."""

import contextlib
import re
import signal
from pathlib import Path

import pytest

import host
from harness import find_worker, wait_for, wait_until_gone
from machine import (CGROUPS, CHECKOUT, ROOT, USER, WITH_CGROUP, Client, as_service, file_system_of, host_uid_of,
                     resume_without_processes, sandfleet_cgroups)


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


def test_doctor_passes_and_says_what_root_would_add(account):
    report = account.output(WITH_CGROUP, *account.doctor)
    assert ("With root, each has a disk" in report) == (account.uid != ROOT), report


def test_run_starts_a_private_daemon(account):
    done = account.run(WITH_CGROUP, *account.program("print(input()); exit(3)"), stdin="hello\n")
    assert (done.returncode, done.stdout) == (3, "hello\n"), done.stderr


def test_kill_leaves_no_process_or_cgroup_and_a_restart_serves(account):
    daemon = account.start_daemon(WITH_CGROUP)
    client = account.start(*account.program("import time; print('running', flush=True); time.sleep(99)"))
    client.stdin.close()
    assert client.stdout.readline() == "running\n"
    processes = host.descendants(find_worker(account.data_dir).pid)
    assert processes and sandfleet_cgroups()

    daemon.kill()
    wait_until_gone(processes)
    restarted = account.start_daemon(WITH_CGROUP)
    assert account.output(*account.program("print(1)")) == "1\n"
    restarted.send_signal(signal.SIGINT)
    assert restarted.wait(60) == 0
    wait_for(lambda: not sandfleet_cgroups(), "the cgroups to go")


def test_without_root_workspaces_outlive_the_daemon_and_their_files_are_saved(user):
    user.config.write_text(user.config.read_text() + 'templates.on-disk = {extends = "workspace", storage = "disk"}')
    daemon = user.start_daemon(WITH_CGROUP)
    client = Client(user.data_dir)
    refusal = client.request("POST", "/v1/sandboxes", '{"template": "on-disk"}')
    refusal.assert_refusal(503, "template_unavailable", 'storage = "disk"', "`sandfleet worker` as root")
    sandbox = client.new_workspace()
    assert file_system_of(sandbox) == "tmpfs"
    first, count = map(int, re.search(r"^user:(\d+):(\d+)$", Path("/etc/subuid").read_text(), re.M).groups())
    assert host_uid_of(sandbox) in range(first, first + count)
    sandbox.cell("count = 41")

    daemon.kill()
    daemon.wait()
    daemon = user.start_daemon(WITH_CGROUP)
    sandbox = Client(user.data_dir).workspace(sandbox.id)
    assert sandbox.value("count + 1") == "42"

    sandbox.write("paused", b"before the pause")
    sandbox.call("POST", "/pause")
    daemon.kill()
    daemon.wait()
    worker = find_worker(user.data_dir)
    worker.send(signal.SIGKILL)
    wait_until_gone([worker])
    daemon = user.start_daemon(WITH_CGROUP)
    sandbox = Client(user.data_dir).workspace(sandbox.id)
    resume_without_processes(sandbox)
    assert sandbox.read("paused") == b"before the pause"

    sandbox.write("stopped", b"before the stop")
    daemon.send_signal(signal.SIGINT)
    assert daemon.wait(60) == 0
    wait_for(lambda: not sandfleet_cgroups(), "the cgroups to go")
    user.start_daemon(WITH_CGROUP)
    sandbox = Client(user.data_dir).workspace(sandbox.id)
    resume_without_processes(sandbox)
    assert (sandbox.read("paused"), sandbox.read("stopped")) == (b"before the pause", b"before the stop")


def test_a_worker_from_sudo_gives_disks_to_a_daemon_with_no_cgroup_and_stops_with_it(user):
    Path("/etc/sudoers.d/user").write_text("Defaults !fqdn\nuser ALL=(root) NOPASSWD: ALL\n")
    script = 'source "$0/build.sh"; source "$0/root_worker.sh"; start_root_worker "$@"'
    started = user.run("bash", "-c", script, CHECKOUT / "scripts/lib", *user.serve[1:])
    worker = find_worker(user.data_dir)
    assert worker and host.status(worker.pid)["Uid"][0] == "0", started.stderr
    daemon = user.start_daemon()
    assert file_system_of(Client(user.data_dir).new_workspace()) == "overlay"
    assert [path.name for path in (user.data_dir, *user.data_dir.iterdir()) if path.owner() != "user"] == ["worker"]
    daemon.send_signal(signal.SIGINT)
    assert daemon.wait(60) == 0 and not worker.alive()
    wait_for(lambda: not sandfleet_cgroups(), "the cgroups to go")


def test_serves_as_a_delegated_service(root, user):
    assert root.output(*as_service(USER, "Delegate=yes"), *user.program("print(1)")) == "1\n"


def test_serves_from_the_root_cgroup_without_leaving_it(root):
    daemon = root.start_daemon("sh", "-c", f'echo $$ >{CGROUPS}/cgroup.procs && exec "$@"', "sh")
    assert root.output(*root.program("print(1)")) == "1\n"
    assert host.cgroups(daemon.pid)["memory"] == host.cgroups(find_worker(root.data_dir).pid)["memory"] == CGROUPS
    daemon.send_signal(signal.SIGINT)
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
