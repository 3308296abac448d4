"""scripts/with-cgroup, through which scripts/start and scripts/test run everything."""

import signal
import subprocess
from pathlib import Path

from machine import USER, WITH_CGROUP, as_service

SHOW_CGROUP = ["cat", "/proc/self/cgroup"]


def test_command_gets_a_delegated_scope(account):
    script = "cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup) && mkdir child && pwd && cat cgroup.controllers"
    scope, *controllers = account.output(WITH_CGROUP, "sh", "-c", script).split()
    assert scope.endswith(".scope")
    assert {"memory", "cpu", "pids"} <= set(controllers)


def test_arguments_input_folder_and_exit_code_pass_through(account):
    done = account.run(WITH_CGROUP, "sh", "-c", 'echo "$0"; pwd; cat; exit 7', "$HOME  %h", stdin="input")
    assert (done.returncode, done.stdout, done.stderr) == (7, f"$HOME  %h\n{account.home}\ninput", "")


def test_signals_reach_the_command(user):
    process = user.start(WITH_CGROUP, "sh", "-c", "trap 'exit 9' TERM; echo ready; read line")
    process.stdout.readline()
    process.send_signal(signal.SIGTERM)
    assert process.wait(30) == 9


def test_arguments_stay_out_of_the_journal(root):
    root.output(WITH_CGROUP, "true", "private code")
    subprocess.run(["journalctl", "--sync"], check=True)
    journal = subprocess.check_output(["journalctl", "--output=cat"], text=True)
    assert ".scope - sandfleet" in journal
    assert "private code" not in journal


def test_command_stays_in_a_service_that_is_delegated_already(root):
    shown = root.output(*as_service(USER, "Delegate=yes"), WITH_CGROUP, *SHOW_CGROUP)
    assert shown == "0::/system.slice/under-test.service\n"


def test_command_runs_where_no_scope_can_be_had(user):
    user.env["XDG_RUNTIME_DIR"] = "/nonexistent"
    done = user.run(WITH_CGROUP, *SHOW_CGROUP)
    assert (done.returncode, done.stdout, done.stderr) == (0, Path("/proc/self/cgroup").read_text(), "")
