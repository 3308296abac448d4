"""The Debian package, installed as its documentation says."""

import subprocess
from pathlib import Path

from machine import CHECKOUT, CONFIG

DATA = Path("/var/lib/sandfleet")
SETTINGS = Path("/etc/sandfleet/sandfleet.toml")
(DEB,) = (CHECKOUT / "build").glob("*.deb")


def shell(command):
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "SANDFLEET_DATA_DIR": str(DATA)}
    done = subprocess.run(command, shell=True, env=env, cwd="/", capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install():
    shell(f"dpkg --install {DEB}")
    SETTINGS.write_text(CONFIG + SETTINGS.read_text())
