"""What the real providers do that their APIs do not show: they keep logs, and may fail to block a network."""

import base64
import re

import pytest

from cloud import Fail
from cloud_e2b import E2b
from engines import IMAGE
from fleets import renting, warm
from harness import cli, config_with, environment, serving, wait_for
from leases import Sandbox, call_tool


def readings(text, depth=3):
    """The text, and all that comes of decoding its runs of base64, from any offset and in any nesting."""
    yield text
    for run in re.findall(rb"[A-Za-z0-9+/]{16,}", text) if depth else ():
        for start in range(4):
            yield from readings(base64.b64decode(run[start:start + (len(run) - start) // 4 * 4]), depth - 1)


def test_nothing_of_a_users_reaches_a_providers_logs(cloud, start_daemon):
    tool = ("[tools.keyed]\neffects = ['untrusted_input']\ntemplate = 'python'\nsecrets = ['SERVICE_KEY']\n"
            "program = 'import os; print(len(os.environ[\"SERVICE_KEY\"]))'")
    config = renting(cloud, python=warm(0, "env.SETTING = 'private-setting'"), more=tool)
    daemon = start_daemon(config, env=cloud.env | {"SERVICE_KEY": "private-secret"})
    code = "import os; print(input(), open('in').read(), os.environ['A'], os.environ['SETTING'])  # private-code"
    assert daemon.output(code, stdin="private-input", env={"A": "private-variable"},
                         files=[{"path": "in", "content": "private-file"}]).split() == [
        "private-input", "private-file", "private-variable", "private-setting"]
    assert call_tool(daemon, "keyed", {}).result()["output"] == "14\n"
    sandbox = Sandbox(daemon, template="python")
    sandbox.write("upload", b"private-upload")
    assert sandbox.output("cat upload  # private-command") == "private-upload"
    assert sandbox.value("'private-cell'") == "'private-cell'"

    logged = b"\n".join(reading for entry in cloud.log for reading in readings(entry))
    assert b"/guest put 0 1 " in logged
    assert set(re.findall(rb"private-[a-z]+", logged)) == set()


def test_warm_run_is_sent_in_one_call_while_another_waits_for_its_result(cloud, start_daemon):
    daemon = start_daemon(renting(cloud, python=warm(1)), env=cloud.env)
    assert daemon.run("print(1)").items() >= {"stdout": "1\n", "warm": True}.items()
    assert sum(b"/guest put " in each.body for each in cloud.requests) == 1


def test_daytona_sandbox_that_can_reach_out_gets_no_code(daytona, start_daemon):
    daytona.answers_before_block = 1000
    daemon = start_daemon(renting(daytona), env=daytona.env)
    with daemon.send(""):
        wait_for(lambda: "did not block the sandbox's network: it reached 127.0.0.1" in daemon.log(), "a failed start")
    assert not any(b" put " in each.body for each in daytona.requests)


def test_daytona_that_does_not_accept_the_block_fails_the_start(daytona, start_daemon):
    daytona.accepts_network_block = False
    daemon = start_daemon(renting(daytona), env=daytona.env)
    daemon.send("").reply().assert_refusal(503, "start_failed", "did not accept the order to block")
    assert daytona.count("upload") == 0


def test_daytona_block_that_comes_late_is_waited_for(daytona, start_daemon):
    daytona.answers_before_block = 2
    assert start_daemon(renting(daytona), env=daytona.env).output("print(open('/tmp/probes').read())") == "..\n"


def test_doctor_makes_no_daytona_sandbox_with_a_key_that_cannot_delete_it(daytona, tmp_path):
    (tmp_path / "config.toml").write_text(config_with(renting(daytona)))
    daytona.inject("create", Fail(403, "no sandbox is needed here"), times=None)

    def doctor():
        return cli("doctor", "--backend", "daytona", "--config", tmp_path / "config.toml",
                   env=environment(SANDFLEET_DATA_DIR=str(tmp_path), **daytona.env))

    daytona.permissions.remove("delete:sandboxes")
    refused = doctor()
    assert refused.returncode == 1 and b"lacks the permission delete:sandboxes" in refused.stdout
    assert daytona.count("create") == 0
    daytona.permissions.append("delete:sandboxes")
    assert b"ok    the key may create and delete sandboxes" in doctor().stdout


@pytest.mark.xdist_group("docker")
def test_out_of_memory_in_a_cloud_is_told_from_a_kill(engine, start_daemon, tmp_path_factory):
    """This provider's sandboxes are containers, which like Daytona's can see their own cgroup."""
    containers = (f'[backends.docker]\nhost = "{engine}"\n[templates.workspace]\nbackends = ["docker"]\n'
                  f'image.docker = "{IMAGE}"\nmemory_mib = 128\n{warm(0)}')
    with serving(tmp_path_factory.mktemp("containers"), config_with(containers, ("workspace",))) as provider, \
            E2b(provider) as cloud:
        daemon = start_daemon(renting(cloud), env=cloud.env)
        too_much = "held = b'x' * 2**28"
        assert daemon.run(too_much)["status"] == "out_of_memory"
        sandbox = Sandbox(daemon, template="python")
        assert sandbox.cell(too_much)["status"] == "out_of_memory"
        assert sandbox.run(f'exec python3 -c "{too_much}"')["status"] == "out_of_memory"
        assert sandbox.run("kill -KILL $$").items() >= {"status": "error", "exit_code": 137}.items()
        daemon.stop()
