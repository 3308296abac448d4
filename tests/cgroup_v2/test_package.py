"""The Debian package, installed and run as its documentation says."""

import re
import subprocess
from pathlib import Path

import pytest

import host
import images
from harness import need, table, wait_for
from leases import Sandbox
from machine import CHECKOUT, Client, file_system_of, host_uid_of, resume_without_processes, sandfleet_cgroups
from package import DATA, DEB, SETTINGS, install, shell
from servers import web_server
from stress import bystander


def main_pid(unit):
    return int(shell(f"systemctl show --property=MainPID --value {unit}"))


@pytest.fixture(scope="module")
def installed():
    install()
    shell("systemctl enable --now sandfleet")
    yield Client(DATA)
    processes = [host.Process.of(main_pid(unit)) for unit in ("sandfleet", "sandfleet-worker")]
    shell("dpkg --purge sandfleet")
    assert not any(process.alive() for process in processes)
    assert (DATA / "ledger.db").exists() and not SETTINGS.exists() and sandfleet_cgroups() == []


@pytest.fixture
def service(installed):
    yield installed
    print(shell("journalctl --output=cat --lines=60 --unit=sandfleet --unit=sandfleet-worker"))  # Shown on a failure.


@pytest.fixture
def sandbox(service):
    made = service.new_workspace()
    yield made
    made.call("DELETE")


def test_daemon_has_no_privilege_and_runs_a_program_and_reloads(service):
    assert shell("sandfleet run -c 'print(6 * 7)'") == "42\n"
    pid = main_pid("sandfleet")
    status = host.status(pid)
    assert Path(f"/proc/{pid}").owner() == "sandfleet" and host.descendants(pid) == []
    assert (int(status["CapBnd"][0], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, ["1"], ["2"])
    assert [path.name for path in (DATA, *DATA.iterdir()) if path.owner() != "sandfleet"] == ["worker"]
    shell("systemctl reload sandfleet")
    wait_for(lambda: '"reloads": 1' in shell("sandfleet status --json"), "the reload")


def test_workspaces_have_disks_uids_and_loopbacks_of_their_own(service, sandbox):
    other = service.new_workspace()
    assert file_system_of(sandbox) == file_system_of(other) == "overlay"
    assert len({0, DATA.stat().st_uid, host_uid_of(sandbox), host_uid_of(other)}) == 4
    assert other.value("""
        import socket
        with socket.create_server(("", 8000)), socket.create_connection(("localhost", 8000)) as client:
            reached = client.getpeername()
        reached""") == "('127.0.0.1', 8000)"
    other.call("DELETE")


def test_task_is_solved_in_an_image_from_a_dockerfile_and_names_reach_the_host(service, tmp_path, request):
    def build(*arguments, stdin):
        return subprocess.run(["sandfleet", "template", "build", *arguments, "--data-dir", DATA], input=stdin,
                              capture_output=True)

    settings = SETTINGS.read_text()
    request.addfinalizer(lambda: SETTINGS.write_text(settings))
    (tmp_path / "registry").mkdir()
    with web_server(tmp_path) as mirror, images.running_registry(tmp_path / "registry") as registry:
        with open("/etc/hosts", "a") as hosts:
            hosts.write("127.0.0.1 mirror.test\n")
        SETTINGS.write_text(f'{settings}\n[templates.task]\n'
                            f'network = ["localhost:{mirror.port}", "mirror.test:{mirror.port}"]\n')
        images.solve_a_task(service, build, registry, mirror, tmp_path)
        sandbox = Sandbox(service, template="task")
        sandbox.output(f"wget -q -Y off -O /tmp/package http://mirror.test:{mirror.port}/checker.deb")
        sandbox.call("DELETE")
    SETTINGS.write_text(settings)
    shell(f"sandfleet template remove task --data-dir {DATA}")


def test_worker_of_another_build_is_replaced_if_it_holds_no_sandbox(service):
    worker = main_pid("sandfleet-worker")
    with bystander(service):
        # A build is known by its file's size and time. So the package's own program is an upgrade from now on.
        shell("touch /usr/bin/sandfleet && systemctl restart sandfleet")
    assert main_pid("sandfleet-worker") not in (0, worker)


@table("command", {"restart": "systemctl restart sandfleet", "upgrade": f"dpkg --install {DEB}"})
def test_new_daemon_has_the_same_worker_and_sandboxes_and_fails_no_request(service, sandbox, command):
    sandbox.cell("count = 41")
    daemon, worker, settings = main_pid("sandfleet"), main_pid("sandfleet-worker"), SETTINGS.read_text()
    (before,) = service.query("SELECT count(*) AS runs FROM runs")
    with bystander(service), bystander(service):
        shell(command)
        assert sandbox.value("count + 1") == "42"
    assert main_pid("sandfleet") != daemon and main_pid("sandfleet-worker") == worker
    assert SETTINGS.read_text() == settings
    assert service.get("/v1/costs")["total"]["runs"] >= before["runs"] + 2


def test_killed_worker_comes_back_to_the_same_daemon(service, sandbox):
    sandbox.write("file", b"kept")
    daemon = main_pid("sandfleet")
    shell("systemctl kill --kill-whom=main --signal=KILL sandfleet-worker")
    wait_for(lambda: sandbox.call("GET")["processes_lost_at"], "the loss to be noticed")
    resume_without_processes(sandbox)
    assert sandbox.read("file") == b"kept" and main_pid("sandfleet") == daemon


def test_processes_are_forked_and_outlive_their_worker_with_criu(service, request):
    def restart_worker():
        shell("systemctl restart sandfleet-worker")
        wait_for(lambda: service.send("1").reply().status == 200, "the next worker", 120)

    need((CHECKOUT / "criu").exists(), "CRIU, which takes root to install")
    shell(f"mkdir /opt/sandfleet && cp -r {CHECKOUT}/criu /opt/sandfleet")
    request.addfinalizer(restart_worker)
    request.addfinalizer(lambda: shell("rm -r /opt/sandfleet"))
    restart_worker()
    sandbox = service.new_workspace()
    sandbox.cell("import socket; kept = socket.create_server(('', 80))")
    sandbox.cell("link = socket.create_connection(('localhost', 80)); accepted, _ = kept.accept()")
    (fork,) = sandbox.fork(memory=True)
    assert fork.call("POST", "/pause")["checkpointed"]
    restart_worker()
    assert fork.call("POST", "/resume")["processes_lost_at"] is None
    assert fork.value("link.send(b'x') and accepted.recv(1)") == "b'x'"
    for each in (sandbox, fork):
        each.call("DELETE")


def test_worker_is_given_all_the_time_that_it_needs_to_save_files(service):
    assert shell("systemctl show --property=TimeoutStopUSec --value sandfleet-worker") == "infinity\n"


def test_shutdown_stops_the_daemon_first_and_the_apparmor_profile_takes_nothing_away(service, sandbox, tmp_path):
    sandbox.write("file", b"kept")
    shell("systemctl stop system-sandfleet.slice")  # Both units in one transaction, as at a shutdown.
    assert sandfleet_cgroups() == []
    ends = shell("journalctl --sync && journalctl --output=cat --unit=sandfleet --unit=sandfleet-worker")
    assert re.findall(r"(Stopp\w+) (sandfleet\S*)\.service", ends)[-4:] == [
        ("Stopping", "sandfleet"), ("Stopped", "sandfleet"),
        ("Stopping", "sandfleet-worker"), ("Stopped", "sandfleet-worker")]

    # Debian's AppArmor is older than Ubuntu's, and lacks what these lines are for.
    profile = Path("/usr/share/sandfleet/sandfleet.apparmor").read_text().replace("abi/4.0", "abi/3.0")
    (tmp_path / "profile").write_text(re.sub(r"\b(userns|mqueue),", "", profile))
    shell(f"apparmor_parser --replace --skip-cache {tmp_path}/profile && systemctl start sandfleet")
    assert Client(DATA).output("print(1)") == "1\n"
    resume_without_processes(sandbox)
    assert sandbox.read("file") == b"kept"
    for unit in ("sandfleet", "sandfleet-worker"):
        assert Path(f"/proc/{main_pid(unit)}/attr/current").read_text() == "sandfleet (enforce)\n"
