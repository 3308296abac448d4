"""Long-lived sandboxes in containers and in clouds go on from one daemon to the next."""

import contextlib
import json
import re
import shutil
import signal
import subprocess
import time
from datetime import datetime

import pytest

from cloud import Fail, LoseReply
from engines import IMAGE, containers_of, docker, volumes_of
from fleets import USD_PER_S, assert_settled, cloud_total, end_reasons, placement, renting, wait_for_end, warm
from harness import config_with, serving, wait_for
from leases import Sandbox
from relays import Relay

ENGINES = [pytest.param("engine", marks=pytest.mark.xdist_group("docker"), id="docker"),
           pytest.param("podman", marks=pytest.mark.xdist_group("podman"))]
on_docker_only = pytest.mark.parametrize("containers", ENGINES[:1], indirect=True)


class Containers:
    """What a test needs to know of an engine. `InCloud` has the same for a stand-in."""

    env = {}

    def __init__(self, host):
        self.host = host

    def config(self, warm_count=0, host=None):
        return (f'[backends.docker]\nhost = "{host or self.host}"\nsweep_s = 1\n'
                f'[templates.python]\nbackends = ["docker"]\nimage.docker = "{IMAGE}"\n{warm(warm_count)}')

    def alive(self, daemon):
        return containers_of(self.host, daemon)

    def run_inside(self, daemon, command):
        """Whether the command succeeds in the daemon's only sandbox, without the daemon."""
        with contextlib.suppress(subprocess.CalledProcessError):
            return docker(self.host, "exec", *self.alive(daemon), "sh", "-c", command) == ""

    def state(self, container):
        return json.loads(docker(self.host, "inspect", container))[0]["State"]


class InCloud:
    def __init__(self, cloud):
        self.cloud, self.env = cloud, cloud.env

    def config(self, warm_count=0):
        return renting(self.cloud, python=warm(warm_count))

    def alive(self, daemon):
        return list(self.cloud.alive())

    def run_inside(self, daemon, command):
        (id,) = self.cloud.alive()
        return self.cloud.native("POST", f"/{id}/commands", {"command": command}).result()["status"] == "ok"


@pytest.fixture(params=ENGINES)
def containers(request):
    return Containers(request.getfixturevalue(request.param))


@pytest.fixture(params=[*ENGINES, "e2b", "daytona"])
def place(request):
    """List this fixture before `start_daemon`, so that it outlasts the daemon."""
    found = request.getfixturevalue(request.param)
    return Containers(found) if isinstance(found, str) else InCloud(found)


def leave(daemon):
    daemon.process.send_signal(signal.SIGTERM)
    daemon.assert_clean_exit()


def assert_lost(sandbox):
    wait_for(sandbox.is_gone, "the loss")
    sandbox.request("GET").assert_refusal(404, "sandbox_not_found", "end_reason: lost")


def test_processes_contexts_and_terminals_go_on_and_warm_sandboxes_end(place, start_daemon):
    daemon = start_daemon(place.config(warm_count=1), env=place.env)
    (own,) = place.alive(daemon)
    sandbox = Sandbox(daemon, template="python")
    sandbox.cell("counter = 0")
    terminal = sandbox.start("read line; echo got $line", terminal={"columns": 80, "rows": 24})
    daemon.wait_for_pool(ready=1)
    daemon.config_file.write_text(config_with(place.config()))
    for count, how in enumerate([signal.SIGKILL, signal.SIGTERM, signal.SIGKILL], 1):
        daemon.restart(how)
        assert sandbox.value("counter += 1; counter") == str(count)
    sandbox.call("POST", f"{terminal}/input", {"data": "it\n"})
    assert sandbox.call("GET", f"{terminal}/output")["stdout"].endswith("got it\r\n")
    wait_for(lambda: place.alive(daemon) == [own], "the end of the warm sandbox")
    sandbox.call("DELETE")
    daemon.stop()
    assert place.alive(daemon) == [] and daemon.query("SELECT id FROM sandboxes WHERE ended_us IS NULL") == []


def test_command_that_prints_a_lot_runs_on_in_the_gap(place, start_daemon):
    daemon = start_daemon(place.config(), env=place.env)
    sandbox = Sandbox(daemon, template="python")
    loud = sandbox.start("until [ -e /tmp/go ]; do sleep 0.05; done; seq 300000; touch /tmp/done")
    leave(daemon)
    assert place.run_inside(daemon, "touch /tmp/go")
    wait_for(lambda: place.run_inside(daemon, "test -e /tmp/done"), "2 MB of output to pass with no daemon")
    daemon.start_again()
    result, whole = sandbox.call("GET", f"{loud}/output"), "".join(f"{number + 1}\n" for number in range(300_000))
    assert len(result["stdout"]) >= 65_536 and result["stdout"] == whole[result["dropped_bytes"]:]
    sandbox.call("DELETE")


def test_copy_of_the_data_folder_leaves_the_originals_sandbox_alone(place, start_daemon, tmp_path):
    daemon = start_daemon(place.config(), env=place.env)
    sandbox = Sandbox(daemon, template="python")
    sandbox.cell("kept = 42")
    leave(daemon)
    (tmp_path / "copy/data").mkdir(parents=True)
    for file in [*daemon.data_dir.glob("*.db*"), daemon.data_dir / "admin.key"]:
        shutil.copy(file, tmp_path / "copy/data")
    (tmp_path / "copy/data/installation").write_text("0123456789abcdef\n")
    daemon.start_again()
    assert sandbox.value("kept") == "42"
    with serving(tmp_path / "copy", config_with(place.config()), env=place.env) as copy:
        copy.request("GET", sandbox.path).assert_refusal(404, "sandbox_not_found", "end_reason: lost")
        wait_for(lambda: None not in end_reasons(copy), "the copy to close its row")
    assert sandbox.value("kept") == "42"
    sandbox.call("DELETE")


def test_ctrl_c_pauses_a_container_for_the_next_daemon(containers, start_daemon):
    daemon = start_daemon(containers.config())
    sandbox = Sandbox(daemon, template="python")
    sandbox.cell("kept = 42")
    (container,), (first_volume,) = containers.alive(daemon), volumes_of(containers.host, daemon)
    daemon.restart(signal.SIGINT)
    daemon.restart(signal.SIGKILL)
    assert containers.state(container)["Paused"] and sandbox.call("GET")["state"] == "paused"
    assert daemon.output("print(1)") == "1\n"
    wait_for(lambda: len(volumes_of(containers.host, daemon)) == 2, "only the first and the last daemon's volumes")
    sandbox.call("POST", "/resume")
    assert sandbox.value("kept") == "42" and first_volume in volumes_of(containers.host, daemon)
    daemon.restart(signal.SIGINT)
    sandbox.call("DELETE")
    daemon.stop()
    assert containers.alive(daemon) == volumes_of(containers.host, daemon) == []


def test_container_is_adopted_into_the_state_that_its_client_was_told(containers, start_daemon):
    daemon = start_daemon(containers.config())
    running = Sandbox(daemon, template="python")
    (frozen,) = containers.alive(daemon)
    paused = Sandbox(daemon, template="python")
    (thawed,) = set(containers.alive(daemon)) - {frozen}
    paused.call("POST", "/pause")
    daemon.kill()
    docker(containers.host, "pause", frozen)
    docker(containers.host, "unpause", thawed)
    daemon.start_again()
    assert running.output("echo runs") == "runs\n"
    wait_for(lambda: containers.state(thawed)["Paused"], "the pause")
    paused.call("POST", "/resume")
    assert paused.output("echo resumed") == "resumed\n"
    for sandbox in (running, paused):
        sandbox.call("DELETE")


def test_container_that_ended_in_the_gap_is_lost_and_charged_to_its_end(containers, start_daemon):
    daemon = start_daemon(containers.config())
    sandbox = Sandbox(daemon, template="python")
    (container,) = containers.alive(daemon)
    leave(daemon)
    docker(containers.host, "kill", container)
    docker(containers.host, "wait", container)
    ended_us = datetime.fromisoformat(containers.state(container)["FinishedAt"]).timestamp() * 1e6
    daemon.start_again()
    assert_lost(sandbox)
    wait_for_end(daemon, "lost")
    (row,) = daemon.query("SELECT ended_us, max(start_us + duration_us) AS counted_us FROM sandboxes, intervals")
    assert row["ended_us"] == row["counted_us"] == pytest.approx(ended_us, abs=10)
    assert container not in containers.alive(daemon)


@on_docker_only
@pytest.mark.parametrize("ttl_s", [300, 3], ids=["wanted", "expired"])
def test_container_is_charged_up_to_its_end_after_a_gap_that_it_would_not_have_outlasted(
        containers, start_daemon, ttl_s):
    daemon = start_daemon("[server]\nrestart_within_s = 3\n" + containers.config())
    sandbox = Sandbox(daemon, template="python", ttl_s=ttl_s)
    (container,) = containers.alive(daemon)
    daemon.kill()
    docker(containers.host, "kill", container)
    docker(containers.host, "wait", container)
    ended_us = datetime.fromisoformat(containers.state(container)["FinishedAt"]).timestamp() * 1e6
    time.sleep(3.1)
    daemon.start_again()
    wait_for_end(daemon, "no_daemon")
    assert sandbox.is_gone()
    (row,) = daemon.query("SELECT ended_us, max(start_us + duration_us) AS counted_us FROM sandboxes, intervals")
    assert row["ended_us"] == row["counted_us"] == pytest.approx(ended_us, abs=10)


@on_docker_only
@pytest.mark.parametrize("expires_in_the_gap", [False, True])
def test_container_that_outlasts_its_time_without_a_daemon_is_charged_whole(containers, start_daemon,
                                                                            expires_in_the_gap):
    daemon = start_daemon("[server]\nrestart_within_s = 5\n" + containers.config())
    sandbox = Sandbox(daemon, template="python")
    sandbox.cell("kept = 42")
    (container,) = containers.alive(daemon)
    docker(containers.host, "pause", container)  # Its guest does not notice the gap.
    sandbox.call("POST", "/extend", {"ttl_s": 5 if expires_in_the_gap else 100})
    daemon.kill()
    time.sleep(5.5)
    daemon.start_again()
    if not expires_in_the_gap:
        assert sandbox.value("kept") == "42"
        sandbox.call("DELETE")
    wait_for(lambda: daemon.query("SELECT id FROM sandboxes WHERE ended_us > created_us + 5500000"), "its end")
    first, second = daemon.query("SELECT started_us, heartbeat_us FROM sessions ORDER BY id")
    assert first["heartbeat_us"] == second["started_us"]
    (row,) = daemon.query("SELECT sum(duration_us) AS counted_us, ended_us - created_us AS life_us "
                          "FROM sandboxes, intervals")
    assert row["counted_us"] == pytest.approx(row["life_us"], abs=20_000)


@on_docker_only
def test_paused_container_keeps_the_time_under_a_daemon_that_never_resumed_it(containers, start_daemon):
    daemon = start_daemon(containers.config())
    Sandbox(daemon, template="python").call("POST", "/pause")
    (container,) = containers.alive(daemon)
    daemon.restart()
    wait_for(lambda: daemon.query("SELECT * FROM unconfirmed_leases") == [], "the container to be found")
    found_us = time.time() * 1e6
    leave(daemon)
    docker(containers.host, "rm", "--force", container)
    daemon.start_again()
    wait_for_end(daemon, "lost")
    assert daemon.query("SELECT max(start_us + duration_us) AS counted_us FROM intervals")[0]["counted_us"] >= found_us


@on_docker_only
def test_container_that_was_removed_in_the_gap_is_not_charged_for_the_gap(containers, start_daemon):
    daemon = start_daemon(containers.config())
    sandbox = Sandbox(daemon, template="python")
    (container,) = containers.alive(daemon)
    leave(daemon)
    left_us = time.time() * 1e6
    docker(containers.host, "rm", "--force", container)
    daemon.start_again()
    assert_lost(sandbox)
    wait_for_end(daemon, "lost")
    (row,) = daemon.query("SELECT ended_us, max(start_us + duration_us) AS counted_us FROM sandboxes, intervals")
    assert row["ended_us"] == row["counted_us"] <= left_us


def test_container_at_its_limit_of_processes_is_adopted_and_keeps_the_limit(containers, start_daemon):
    fill = """
        import subprocess
        try:
            while len(sleepers) < 100:
                sleepers.append(subprocess.Popen(["sleep", "100"]))
        except BlockingIOError:
            pass
        len(sleepers)"""
    daemon = start_daemon(containers.config() + "\nmax_processes = 24")
    sandbox = Sandbox(daemon, template="python")
    sandbox.cell("sleepers = []")
    count = sandbox.value(fill)
    daemon.restart()
    assert sandbox.value(fill) == count and 0 < int(count) < 24
    sandbox.call("DELETE")


@on_docker_only
def test_guest_exits_without_a_daemon_and_is_swept_though_no_template_uses_docker(containers, start_daemon):
    daemon = start_daemon("[server]\nrestart_within_s = 1\n" + containers.config())
    sandbox = Sandbox(daemon, template="python")
    (container,) = containers.alive(daemon)
    daemon.kill()
    wait_for(lambda: not containers.state(container)["Running"], "the guest to exit")
    daemon.config_file.write_text(config_with(f'[backends.docker]\nhost = "{containers.host}"\nsweep_s = 1\n'))
    daemon.start_again()
    assert_lost(sandbox)
    wait_for(lambda: containers.alive(daemon) == volumes_of(containers.host, daemon) == [], "the sweep")


@on_docker_only
def test_engine_that_is_away_delays_only_its_own_sandboxes(containers, start_daemon, tmp_path):
    daemon = start_daemon(containers.config())
    sandbox = Sandbox(daemon, template="python")
    sandbox.cell("kept = 42")
    daemon.config_file.write_text(config_with(containers.config(host=f"unix://{tmp_path}/s"), ("python", "shell")))
    daemon.restart()
    assert daemon.output("echo local", "shell") == "local\n" and sandbox.call("GET")["state"] == "running"
    with Relay(containers.host.removeprefix("unix://"), tmp_path / "s"):
        assert sandbox.value("kept") == "42"
        sandbox.call("DELETE")
        daemon.stop()


@on_docker_only
def test_program_can_neither_pass_for_a_daemon_nor_end_the_new_channel(containers, start_daemon):
    daemon = start_daemon(containers.config())
    sandbox = Sandbox(daemon, template="python")
    daemon.restart()
    daemon.restart()
    pretended = sandbox.run("yes 0 | /sandfleet/guest hand-over")
    assert (pretended["exit_code"], pretended["stdout"]) == (0, "sandfleet handover\n")
    search = "grep -ls 'hand-ove[r]' /proc/[0-9]*/cmdline || true"
    (pid,) = wait_for(lambda: len(pids := re.findall(r"\d+", sandbox.output(search))) == 1 and pids, "one handover")
    for attempt in (f"kill -KILL {pid}", f"echo > /proc/{pid}/fd/1"):
        assert sandbox.run(attempt)["status"] == "error", attempt
    sandbox.call("DELETE")


def test_cloud_sandbox_outlasts_a_restart_is_renewed_and_is_charged_once(cloud, start_daemon):
    config = renting(cloud, python=warm(0, "timeout_s = 2"), backend="renew_s = 1",
                     more="[server]\nrestart_within_s = 200\n[budget]\ncloud_usd_per_day = 100")
    daemon = start_daemon(config, env=cloud.env)
    sandbox = Sandbox(daemon, template="python")
    (id,) = cloud.alive()
    wait_for(lambda: cloud.expires_in(id) > 190, "a life that covers a restart")
    for how in (signal.SIGKILL, signal.SIGTERM):
        daemon.killed = how == signal.SIGKILL
        daemon.process.send_signal(how)
        daemon.assert_clean_exit()
        time.sleep(1.5)  # The gap itself, which must be longer than the ledger's tolerance.
        cloud.native("POST", f"/{id}/extend", {"ttl_s": 60}).result()
        daemon.start_again()
        wait_for(lambda: cloud.expires_in(id) > 190, "a renewal")
    sandbox.call("DELETE")
    wait_for_end(daemon, "used")
    spent = placement(daemon)["budget"]["day"]["spent_usd"]
    assert_settled(daemon, cloud)
    assert spent == pytest.approx(cloud_total(daemon, "duration_us * usd_per_second", cloud.name), abs=USD_PER_S / 2)
    assert cloud.key.encode() not in b"".join(file.read_bytes() for file in daemon.data_dir.glob("*.db*"))


def test_failed_calls_and_a_dead_daemons_commands_do_no_harm(cloud, start_daemon):
    daemon = start_daemon(renting(cloud), env=cloud.env)
    sandbox = Sandbox(daemon, template="python")
    sandbox.output("echo >> lines")
    daemon.restart(signal.SIGKILL)
    sandbox.output("echo >> lines")
    daemon.kill()
    logged = b"\n".join(each.body for each in cloud.requests if each.kind == "execute").decode(errors="replace")
    stale = re.findall(r"exec (/tmp/\S+/guest (?:put|take|reopen) [^\"]+)", logged)
    assert {command.split()[1] for command in stale} == {"put", "take", "reopen"}
    cloud.go_down()
    daemon.start_again()
    assert sandbox.call("GET")["state"] == "running"
    for fault in (Fail(503), LoseReply(), LoseReply()):
        cloud.inject("execute", fault)
    cloud.come_up()
    assert sandbox.output("wc -l < lines") == "2\n"
    assert InCloud(cloud).run_inside(daemon, "".join(f"{command}; [ $? = 5 ] || exit 1; " for command in stale))
    assert sandbox.output("wc -l < lines") == "2\n"
    assert_settled(daemon, cloud)
    assert end_reasons(daemon) == ["shutdown"]


def test_cloud_sandbox_that_is_gone_is_lost(cloud, start_daemon):
    daemon = start_daemon(renting(cloud), env=cloud.env)
    sandbox = Sandbox(daemon, template="python")
    leave(daemon)
    cloud.vanish(*cloud.alive())
    daemon.start_again()
    assert_lost(sandbox)
    wait_for_end(daemon, "lost")
