"""The Debian package, installed and run as its documentation says."""

import re
import subprocess
from pathlib import Path

import pytest

import host
from harness import wait_for
from machine import CHECKOUT, CONFIG, sandfleet_cgroups

DATA = Path("/var/lib/sandfleet")
SETTINGS = Path("/etc/sandfleet/sandfleet.toml")


def shell(command):
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "SANDFLEET_DATA_DIR": str(DATA)}
    done = subprocess.run(command, shell=True, env=env, cwd="/", capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_through_the_service():
    """Returns the daemon's pid."""
    wait_for(lambda: host.read_or_empty(DATA / "url"), "the service to listen", 120)
    assert shell("sandfleet run -c 'print(6 * 7)'") == "42\n"
    return int(shell("systemctl show --property=MainPID --value sandfleet"))


@pytest.fixture(scope="module")
def package():
    (deb,) = (CHECKOUT / "build").glob("*.deb")
    shell(f"dpkg --install {deb}")
    SETTINGS.write_text(CONFIG + "templates.workspace.enabled = false\n" + SETTINGS.read_text())
    shell("systemctl enable --now sandfleet")
    yield deb
    shell("dpkg --purge sandfleet")
    assert (DATA / "ledger.db").exists() and not SETTINGS.exists() and sandfleet_cgroups() == []


def test_service_runs_a_program_as_its_own_user_and_reloads(package):
    pid = run_through_the_service()
    assert Path(f"/proc/{pid}").owner() == "sandfleet"
    assert "sandfleet.service/sandfleet-daemon" in Path(f"/proc/{pid}/cgroup").read_text()
    shell("systemctl reload sandfleet")
    wait_for(lambda: '"reloads": 1' in shell("sandfleet status --json"), "the reload")


def test_upgrade_restarts_it_and_keeps_the_settings_and_the_ledger(package):
    pid, settings = run_through_the_service(), SETTINGS.read_text()
    runs = int(re.search(r"(\d+) runs,", shell("sandfleet status"))[1])
    shell(f"dpkg --install {package}")
    assert run_through_the_service() != pid and SETTINGS.read_text() == settings
    assert f"{runs + 1} runs," in shell("sandfleet status")


def test_apparmor_profile_takes_nothing_that_it_needs(package, tmp_path):
    # Debian's AppArmor is older than Ubuntu's, and lacks what these lines are for.
    profile = Path("/usr/share/sandfleet/sandfleet.apparmor").read_text().replace("abi/4.0", "abi/3.0")
    (tmp_path / "profile").write_text(re.sub(r"\b(userns|mqueue),", "", profile))
    shell(f"apparmor_parser --replace --skip-cache {tmp_path}/profile && systemctl restart sandfleet")
    assert Path(f"/proc/{run_through_the_service()}/attr/current").read_text() == "sandfleet (enforce)\n"
