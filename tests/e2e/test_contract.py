"""What every backend does alike."""

import base64
import contextlib

import pytest

from cloud_daytona import Daytona
from cloud_e2b import E2b
from engines import IMAGE, behind_tls, make_certificates
from harness import b64, config_with, in_parallel, serving, table, wait_for
from leases import Sandbox
from ports import InnerServer, check_traffic

TEMPLATES = ("python", "javascript", "shell", "workspace")
OWN_TEMPLATES = """
    [templates.prepared]
    extends = "shell"
    prepare = ["sh", "-c", "echo made > ahead"]
    env.QUOTED = "it's $HOME $(HOME) $$ `id` \\"x\\""
    [templates.command]
    extends = "shell"
    command = ["sort", "lines"]
    main_file = "lines"
    [templates.warm]
    extends = "python"
    warm_min = 1
    warm_max = 1
"""
BACKENDS = [pytest.param(name, marks=pytest.mark.xdist_group(name.removesuffix(" over TLS")))
            for name in ("local", "docker", "docker over TLS", "e2b", "daytona")]


def reach(request, stack, folder):
    """The backend's part of the config, and the daemon's environment."""
    if request.param == "local":
        return "", {}
    if request.param in ("e2b", "daytona"):
        stand_in = {"e2b": E2b, "daytona": Daytona}[request.param]
        cloud = stack.enter_context(stand_in(request.getfixturevalue("provider")))
        return cloud.config(), cloud.env
    engine = request.getfixturevalue("engine")
    if request.param == "docker":
        return f'[backends.docker]\nhost = "{engine}"\n', {}
    certificates = make_certificates(folder / "certificates")
    host = stack.enter_context(behind_tls(engine, certificates))
    return f'[backends.docker]\nhost = "{host}"\ncert_path = "{certificates}"\n', {}


@pytest.fixture(scope="module", params=BACKENDS)
def fleet(request, tmp_path_factory):
    folder, backend = tmp_path_factory.mktemp("contract"), request.param.split()[0]
    each = f'backends = ["{backend}"]\nimage.docker = "{IMAGE}"\nwarm_min = 0\nwarm_max = 0\n'
    with contextlib.ExitStack() as stack:
        config, env = reach(request, stack, folder)
        config += "[placement]\ncommitted_hosts = 1\n" + "".join(f"[templates.{name}]\n{each}" for name in TEMPLATES)
        config += OWN_TEMPLATES
        daemon = stack.enter_context(serving(folder, config_with(config, TEMPLATES), env=env))
        daemon.backend = backend
        yield daemon


@pytest.fixture
def lease(fleet):
    sandbox = Sandbox(fleet)
    yield sandbox
    sandbox.request("DELETE")


@table("template, code", {
    "python": ("python", "import os, sys; print(input(), os.environ['A'], open('in').read()); sys.exit('e')"),
    "javascript": ("javascript", "const { readFileSync: read } = require('fs'); console.error('e');"
                   "console.log(read(0, 'utf8'), process.env.A, read('in', 'utf8')); process.exitCode = 1"),
    "shell": ("shell", "echo $(cat) $A $(cat in); echo e >&2; exit 1"),
})
def test_run_has_its_input_and_keeps_its_streams_apart(fleet, template, code):
    result = fleet.run(code, template, stdin="é", env={"A": "1"}, files=[{"path": "in", "content": "file"}])
    assert result.items() >= {"stdout": "é 1 file\n", "stderr": "e\n", "exit_code": 1, "status": "error"}.items()
    assert (result["backend"], result["placement"]) == (fleet.backend, "pinned") and result["cost_usd"] > 0
    assert fleet.query("SELECT backend, placement FROM runs WHERE id = ?", result["id"]) == [
        {"backend": fleet.backend, "placement": "pinned"}]


def test_template_settings_reach_the_sandbox_as_text(fleet):
    assert fleet.output('cat ahead; echo "$QUOTED"', "prepared") == 'made\nit\'s $HOME $(HOME) $$ `id` "x"\n'
    assert fleet.output("b\na\n", "command") == "a\nb\n"


def test_bytes_go_in_and_out_unchanged(fleet):
    content = bytes(range(256)) * 1500
    result = fleet.run("cat in - | tee out", "shell", stdin_base64=b64(b"\xff\0"), output_encoding="base64",
                       files=[{"path": "in", "content_base64": b64(content)}], output_files=["out"])
    assert base64.b64decode(result["stdout"]) == content + b"\xff\0"
    assert result["files"][0]["content_base64"] == result["stdout"]


def test_time_limit_keeps_the_output_so_far(fleet):
    result = fleet.run("import time; print('begun'); time.sleep(100)", timeout_s=2)
    assert (result["status"], result["stdout"]) == ("timeout", "begun\n") and result["run_ms"] < 10_000


def test_output_limit_keeps_head_and_tail(fleet):
    result = fleet.run("print('START', 'x' * 5_000_000, 'END')")
    assert result["stdout"].startswith("START") and result["stdout"].endswith("END\n") and result["truncated"]
    assert len(result["stdout"]) <= 1_000_000


def test_output_is_streamed(fleet):
    with fleet.send("import time; print('early'); time.sleep(100)", stream=True) as pending:
        assert next(pending.events())[1]["data"].startswith("early")
        assert fleet.pool()["busy"] == 1  # Output that was held back would arrive too, once the run had timed out.


def test_background_process_does_not_hold_a_run(fleet):
    assert fleet.output("sleep 100 & echo hi", "shell") == "hi\n"


def test_no_sandbox_is_used_twice(fleet):
    def run(_):
        return fleet.output("ls mark /tmp/mark 2>/dev/null; touch mark /tmp/mark", "shell")

    assert run(0) == "" and in_parallel(run, range(4), 4) == [""] * 4


def test_warm_sandbox_is_waiting(fleet):
    fleet.wait_for_pool("warm", ready=1)
    assert fleet.run("print(1)", "warm").items() >= {"warm": True, "stdout": "1\n"}.items()


def test_commands(lease):
    assert lease.output("pwd") == lease.made["work_folder"] + "\n"
    assert lease.run("echo o; echo e >&2; exit 7").items() >= {"stdout": "o\n", "stderr": "e\n", "exit_code": 7}.items()
    assert lease.run("sleep 100", timeout_s=0.5)["status"] == "timeout"
    assert lease.output("stty size", terminal={"columns": 50, "rows": 10}) == "10 50\r\n"
    lease.start("sleep 0.2; echo late > file")
    wait_for(lambda: lease.run("cat file")["stdout"] == "late\n", "the command in the background")


def test_files(lease):
    lease.write("a/large", content := bytes(range(256)) * 8000)
    assert lease.output("wc -c < a/large") == f"{len(content)}\n" and lease.read("~/a/large") == content
    lease.request("GET", "/files", path="absent").assert_refusal(404, "not_found")
    lease.call("DELETE", "/files", path="a")
    assert lease.run("ls a")["status"] == "error"


def test_contexts_keep_their_state(lease):
    lease.cell("kept = 6")
    assert lease.value("kept * 7") == "42"
    lease.cell("let kept = 6", "javascript")
    assert lease.value("kept * 7", "javascript") == "42"
    assert lease.cell("while True: pass", timeout_s=0.5)["status"] == "timeout" and lease.value("kept") == "6"


def test_lease_expires(fleet):
    sandbox = Sandbox(fleet, ttl_s=0.5)
    wait_for(sandbox.is_gone, "its expiry")
    fleet.wait_for_pool("workspace", busy=0, stopping=0)


def test_doctor_passes(fleet):
    said = fleet.doctor(fleet.backend)
    assert "FAIL" not in said and "ok    no network" in said, said


def test_server_inside_can_be_reached(fleet):
    server = InnerServer(Sandbox(fleet, public_ports=True))
    check_traffic(server, 600_000)
    assert server.by_name().status == (403 if fleet.backend in ("e2b", "daytona") else 200)
    server.sandbox.call("DELETE")
