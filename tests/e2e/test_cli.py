"""The command line, against a test's daemon or a private one."""

import json
import re
import signal
import socket
import subprocess

import pytest

import host
from harness import (BINARY, MIB, PATIENCE_S, cli, config_with, environment, find_sleep, find_worker, table,
                     unique_sleep, wait_for, wait_until_gone)


@pytest.fixture
def alone(tmp_path):
    """An environment with no daemon and no key, so that the CLI tries no address."""
    (tmp_path / "temporary").mkdir()
    (tmp_path / "config.toml").write_text(config_with())
    return environment(SANDFLEET_DATA_DIR=str(tmp_path / "data"), TMPDIR=str(tmp_path / "temporary"))


def test_version(alone):
    done = cli("--version", env=alone)
    assert done.returncode == 0 and re.fullmatch(rb"sandfleet \d+\.\d+\.\d+\S*\n", done.stdout)


@table("arguments, code", {
    "success": (["-c", ""], 0),
    "the program's code": (["-c", "exit(42)"], 42),
    "a signal": (["--template", "shell", "-c", "kill $$"], 143),
    "a timeout": (["--timeout", "0.2", "-c", "import time; time.sleep(100)"], 124),
})
def test_run_exits_with(daemon, arguments, code):
    assert daemon.cli("run", *arguments).returncode == code


def test_run_exits_with_137_when_out_of_memory(daemon):
    daemon.assert_limits("python", memory_mib=256)
    done = daemon.cli("run", "-c", f"b'x' * {512 * MIB}")
    assert done.returncode == 137 and b"memory" in done.stderr


@table("arguments, mention", {
    "an unknown template": (["--template", "cobol", "-c", ""], b"cobol"),
    "a refused timeout": (["--timeout", "31", "-c", ""], b"timeout"),
    "a missing program": (["absent.py"], b"absent.py"),
    "a missing input file": (["--file", "absent.csv", "-c", ""], b"absent.csv"),
    "a variable without a value": (["--env", "COLOUR", "-c", ""], b"COLOUR"),
    "an unknown option": (["--colour", "-c", ""], b"--colour"),
    "no program": ([], b"-c"),
})
def test_run_exits_with_125_on(daemon, tmp_path, arguments, mention):
    done = daemon.cli("run", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (125, b"")
    assert mention in done.stderr


def test_run_with_a_wrong_key(daemon):
    done = cli("run", "-c", "print(1)", env=daemon.client_environment() | {"SANDFLEET_API_KEY": "wrong"})
    assert (done.returncode, done.stdout) == (125, b"") and b"key" in done.stderr


def test_dead_url_is_a_failure_and_not_a_reason_for_a_private_daemon(alone):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = "127.0.0.1:%d" % reserved.getsockname()[1]
        env = alone | {"SANDFLEET_URL": f"http://{address}", "SANDFLEET_API_KEY": "any"}
        run, status = cli("run", "-c", "print(1)", env=env), cli("status", env=env)
    assert (run.returncode, run.stdout) == (125, b"") and address in run.stderr.decode()
    assert status.returncode > 0 and address in status.stderr.decode()


def test_run_takes_a_file_or_standard_input(daemon, tmp_path):
    (tmp_path / "program.py").write_text("print(input())")
    (tmp_path / "input").write_text("from a file")
    assert daemon.cli("run", tmp_path / "program.py", stdin=b"from a pipe").stdout == b"from a pipe\n"
    assert daemon.cli("run", "--stdin", tmp_path / "input", tmp_path / "program.py").stdout == b"from a file\n"
    assert daemon.cli("run", "-", stdin=b"print(6 * 7)").stdout == b"42\n"


def test_run_passes_bytes_unchanged(daemon):
    data = bytes(range(256)) * 1000
    done = daemon.cli("run", "--template", "shell", "-c", r"cat; printf '\377\0' >&2", stdin=data)
    assert (done.returncode, done.stdout, done.stderr) == (0, data, b"\xff\0")


def test_run_says_when_output_was_dropped(daemon):
    done = daemon.cli("run", "--template", "python-terse", "-c", "print('x' * 5000, end='')")
    assert (done.returncode, done.stdout) == (0, b"x" * 1000) and b"4000" in done.stderr


def test_run_with_files_variables_and_labels(daemon, tmp_path):
    (tmp_path / "in.bin").write_bytes(b"\xff\0")
    done = daemon.cli("run", "--template", "shell", "--env", "A=b=c", "--label", "job=from-the-cli", "--file", "in.bin",
                      "--output-file", "out.bin", "-c", "(cat in.bin; echo $A) > out.bin", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out.bin").read_bytes() == b"\xff\0b=c\n"
    assert len(daemon.query("SELECT * FROM runs WHERE labels ->> 'job' = 'from-the-cli'")) == 1


def test_run_does_not_wait_for_a_silent_pipe(daemon):
    with subprocess.Popen([BINARY, "run", "-c", "import sys; print(repr(sys.stdin.read()))"], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=daemon.client_environment()) as process:
        assert process.wait(PATIENCE_S) == 0
        assert process.stdout.read() == b"''\n" and b"--stdin" in process.stderr.read()


def test_run_streams_and_an_interrupt_cancels_it(daemon):
    marker = unique_sleep()
    with subprocess.Popen([BINARY, "run", "--template", "shell", "-c", f"echo early; sleep {marker}"],
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=daemon.client_environment()) as process:
        assert process.stdout.readline() == b"early\n"
        program = wait_for(lambda: daemon.find_sleep(marker), "the program to pause")
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE_S) in (130, -signal.SIGINT)
    wait_for(lambda: not program.alive(), "the program to be cancelled before its own timeout", 10)


def test_clients_find_the_daemon_through_its_data_folder(start_daemon):
    daemon = start_daemon()
    env = environment(SANDFLEET_DATA_DIR=str(daemon.data_dir))
    assert cli("run", "-c", "print(1)", env=env).stdout == b"1\n"
    assert daemon.get("/v1/costs")["total"]["runs"] == 1


@table("ending", {"finishes": None, "is interrupted": signal.SIGINT, "is terminated": signal.SIGTERM})
def test_private_daemon_leaves_nothing_when_the_run(alone, tmp_path, ending):
    marker = unique_sleep()
    code = f"import subprocess; subprocess.run(['sleep', '{marker}']); print('done'); exit(3)"
    with subprocess.Popen([BINARY, "run", "--config", tmp_path / "config.toml", "-c", code], env=alone,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        worker = wait_for(lambda: next(map(find_worker, (tmp_path / "temporary").glob("sandfleet-*")), None),
                          "a worker")
        program = wait_for(lambda: find_sleep(worker.pid, marker), "the program to start")
        processes = [worker, *host.descendants(worker.pid)]
        cgroups = [folder.parents[1] for folder in host.cgroups(program.pid).values()]
        assert list((tmp_path / "temporary").iterdir())
        if ending:
            process.send_signal(ending)
            assert process.wait(PATIENCE_S) in (128 + ending, -ending)
        else:
            program.send(signal.SIGKILL)
            assert (*process.communicate(timeout=PATIENCE_S), process.returncode) == (b"done\n", b"", 3)
    wait_until_gone(processes)
    wait_for(lambda: not any(folder.exists() for folder in cgroups), "the cgroups to go")
    wait_for(lambda: not list((tmp_path / "temporary").iterdir()), "the temporary folder to go")
    assert not (tmp_path / "data").exists()


def test_status(daemon):
    names = [pool["template"] for pool in daemon.get("/v1/pools")["pools"]]
    text, as_json = daemon.cli("status"), daemon.cli("status", "--json")
    assert (text.returncode, as_json.returncode) == (0, 0)
    assert set(names) <= set(text.stdout.decode().split())
    assert [pool["template"] for pool in json.loads(as_json.stdout)["pools"]] == names


def test_bench_sends_real_runs(start_daemon):
    daemon = start_daemon()
    done = daemon.cli("bench", "--runs", "10")
    assert done.returncode == 0 and b"p50" in done.stdout, done.stderr
    assert daemon.get("/v1/costs")["total"]["runs"] == 10


def add_built_template(data_dir):
    (data_dir / "templates/mine@1/files").mkdir(parents=True)
    (data_dir / "templates/mine.toml").write_text("extends = 'python'\npackages = 'mine@1/files'")


def test_doctor_passes_on_a_sound_host(alone, tmp_path):
    add_built_template(tmp_path / "data")
    done = cli("doctor", "--config", tmp_path / "config.toml", env=alone)
    assert done.returncode == 0, done.stdout + done.stderr
    assert b"ok    template python" in done.stdout and b"ok    template mine" in done.stdout
    assert list((tmp_path / "temporary").iterdir()) == []


def test_doctor_tries_no_built_template_on_another_backend(alone, tmp_path):
    add_built_template(tmp_path / "other")
    (tmp_path / "config.toml").write_text(config_with(f"""
        [backends.docker]
        host = "unix://{tmp_path}/absent.sock"
        [templates.python]
        backends = ["local", "docker"]
        [templates.mine]
        warm_max = 1
    """))
    done = cli("doctor", "--backend", "docker", "--config", tmp_path / "config.toml", "--data-dir", tmp_path / "other",
               env=alone)
    assert b"FAIL  template python" in done.stdout and b"mine" not in done.stdout, done.stdout + done.stderr


def test_doctor_fails_on_a_template_that_cannot_start(alone, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text(config_with('[templates.python]\nprepare = ["sh", "-c", "echo no licence >&2; exit 1"]'))
    done = cli("doctor", "--config", config, env=alone)
    assert done.returncode > 0 and b"no licence" in done.stdout + done.stderr
