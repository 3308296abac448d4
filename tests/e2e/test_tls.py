"""The server over TLS."""

import http.client
import json
import re
import shutil
import signal
import socket
import ssl

import pytest

import host
from engines import make_certificates
from harness import Daemon, cli, config_with, environment, find_sleep, find_worker, unique_sleep, wait_for


def config(certificates):
    return config_with(f'[server]\ntls_cert = "{certificates}/server.pem"\ntls_key = "{certificates}/server-key.pem"')


@pytest.fixture
def secure(tmp_path):
    certificates = make_certificates(tmp_path / "certificates")
    daemon = Daemon(tmp_path, config(certificates))
    try:
        url = wait_for(lambda: re.match(r"https://127\.0\.0\.1:(\d+)", host.read_or_empty(daemon.data_dir / "url")),
                       "its url")
        daemon.url, daemon.port, daemon.certificates = url[0], int(url[1]), certificates
        daemon.authorization = {"Authorization": "Bearer " + (daemon.data_dir / "admin.key").read_text().strip()}
        daemon.connect = lambda: http.client.HTTPSConnection(
            "127.0.0.1", daemon.port, timeout=60, context=ssl.create_default_context(cafile=certificates / "ca.pem"))
        yield daemon
    finally:
        daemon.stop()


def test_runs_large_bodies_streams_and_refusals(secure):
    text = "é" * 400_000
    assert secure.output("print(input(), end='')", stdin=text) == text
    assert secure.run("print(1)", stream=True)["stdout"] == "1\n"
    secure.request("POST", "/v1/runs", json.dumps({"code": "x" * 5_000_000}), {}).assert_refusal(401, "unauthorized")


def test_client_that_leaves_cancels_its_run(secure):
    marker = unique_sleep()
    with secure.send(f"import os; os.system('sleep {marker}')"):
        process = wait_for(lambda: find_sleep(find_worker(secure.data_dir).pid, marker), "the run")
    wait_for(lambda: not process.alive(), "its end", patience_s=10)


def test_plain_and_silent_clients_harm_nothing(secure):
    with socket.create_connection(("127.0.0.1", secure.port)) as plain, socket.create_connection(("127.0.0.1",
                                                                                                  secure.port)):
        plain.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
        assert secure.output("print(1)") == "1\n"
        secure.stop()


def test_commands_check_the_certificate(secure):
    assert b"certificate" in secure.cli("status").stderr
    trusting = secure.client_environment() | {"SANDFLEET_CA_FILE": str(secure.certificates / "ca.pem")}
    assert cli("run", "-c", "print(1)", env=trusting).stdout == b"1\n"


def test_reload_takes_up_a_renewed_certificate(secure, tmp_path):
    shutil.copytree(make_certificates(tmp_path / "renewed"), secure.certificates, dirs_exist_ok=True)
    secure.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded the config" in secure.log(), "the reload")
    assert secure.output("print(1)") == "1\n"


def test_key_that_is_not_the_certificates_is_refused(tmp_path):
    certificates = make_certificates(tmp_path / "certificates")
    shutil.copy(certificates / "key.pem", certificates / "server-key.pem")
    (tmp_path / "config.toml").write_text(config(certificates))
    done = cli("serve", "--listen", "127.0.0.1:0", "--config", tmp_path / "config.toml",
               env=environment(SANDFLEET_DATA_DIR=str(tmp_path / "data")))
    assert done.returncode == 1 and b"server-key.pem" in done.stderr
