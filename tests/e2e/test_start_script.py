"""scripts/start on hosts unlike this one. A copy of it runs with stand-ins for every command that changes a host."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
HARMLESS_COMMANDS = ("awk", "cat", "cut", "dirname", "env", "flock", "install", "mkdir", "nproc", "realpath", "sed",
                     "sha256sum")
FIRST_COMMAND = ("run", "-c", "print(6 * 7)")


class Host:
    """A checkout whose build is simulated, on a host with no package manager and no AppArmor until a test adds them."""

    def __init__(self, folder, checkout_name="checkout"):
        self.checkout = folder / checkout_name
        self.commands = folder / "bin"
        self.restriction = folder / "restriction"
        self.profiles = folder / "apparmor.d"
        self.loaded = folder / "loaded"
        self.requested = folder / "requested"
        for name in ("scripts", "deploy"):
            shutil.copytree(ROOT / name, self.checkout / name)
        library = self.checkout / "scripts/lib/apparmor.sh"
        library.write_text(library.read_text()
                           .replace("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", str(self.restriction))
                           .replace("/etc/apparmor.d", str(self.profiles)))
        self.profiles.mkdir()
        self.commands.mkdir()
        for name in HARMLESS_COMMANDS:
            (self.commands / name).symlink_to(shutil.which(name))
        self.add_command("sudo", 'exec "$@"')
        self.add_command("apparmor_parser", f"cat >>{self.loaded}")
        self.add_command("ninja", "echo no work to do")
        self.add_command("cmake", 'install /bin/echo "$4/sandfleet"; : >"$4/build.ninja"')
        (self.checkout / "scripts/with-cgroup").write_text('#!/bin/bash\nexec "$@"\n')

    def add_command(self, name, script):
        (self.commands / name).write_text(f"#!/bin/bash\n{script}\n")
        (self.commands / name).chmod(0o755)

    def add_apt(self):
        self.add_command("dpkg-query", "exit 1")
        self.add_command("apt-get", f'[[ $1 != satisfy ]] || printf "%s\\n" "$@" >{self.requested}')
        (self.checkout / "build/valijson").mkdir(parents=True)

    def start(self, *arguments):
        """Returns standard error, having checked that the program ran and had standard output to itself."""
        result = subprocess.run([self.checkout / "scripts/start", *arguments], env={"PATH": str(self.commands)},
                                stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
        assert (result.returncode, result.stdout) == (0, " ".join(arguments or ["serve"]) + "\n"), result.stderr
        return result.stderr

    def packages_requested(self):
        return {line for line in self.requested.read_text().splitlines()[1:] if re.fullmatch(r"[a-z][^=]*", line)}


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


@pytest.mark.parametrize("arguments, needs_other_templates", [
    (FIRST_COMMAND, False),
    (("plan", "--trace", "runs.csv"), False),
    (("sandbox", "list"), False),
    ((), True),
    (("mcp",), True),
    (("doctor",), True),
    (("run", "-t", "python-data", "main.py"), True),
    (("run", "main.js", "--template=javascript"), True),
    (("run", "--config", "own.toml", "main.py"), True),
])
def test_a_command_installs_only_what_it_may_need(host, arguments, needs_other_templates):
    host.add_apt()
    host.start(*arguments)
    packages = host.packages_requested()
    assert {"g++", "bubblewrap", "python3"} <= packages
    assert not {"ccache", "mold", "libvalijson-dev"} & packages
    for name in ("git", "python3-pandas", "python3-pip"):
        assert (name in packages) == needs_other_templates


def test_without_apt_every_requirement_is_named_until_a_build_exists(host, tmp_path):
    debian = Host(tmp_path / "debian")
    debian.add_apt()
    debian.start()
    words = set(host.start().split())
    assert {"Fedora", "gcc-c++", "Arch"} <= words
    assert [names for names in debian.packages_requested() if not words & set(names.split("|"))] == []
    assert host.start() == ""


def test_a_restricting_apparmor_gets_one_profile_for_the_build(host):
    host.restriction.write_text("1\n")
    message = host.start(*FIRST_COMMAND)
    (file,) = host.profiles.iterdir()
    assert str(file) in message
    assert f'\nprofile {file.name} "{host.checkout}/build/sandfleet" flags=(' in file.read_text()
    assert "\n  userns,\n" in file.read_text()
    assert host.start(*FIRST_COMMAND) == ""
    assert host.loaded.read_text() == file.read_text()


def test_the_profile_matches_only_the_checkouts_own_path(tmp_path):
    host = Host(tmp_path, 'a {b} "*"')
    host.restriction.write_text("1\n")
    host.start()
    assert rf'"{tmp_path}/a \{{b\}} \"\*\"/build/sandfleet"' in host.loaded.read_text()


@pytest.mark.parametrize("restriction, arguments", [(None, FIRST_COMMAND), ("0\n", FIRST_COMMAND), ("1\n", ("plan",))])
def test_no_profile_is_added_where_none_is_needed(host, restriction, arguments):
    if restriction:
        host.restriction.write_text(restriction)
    assert "AppArmor" not in host.start(*arguments)
    assert not host.loaded.exists() and not any(host.profiles.iterdir())


def test_a_profile_that_fails_to_load_is_reported_and_tried_again(host):
    host.restriction.write_text("1\n")
    host.add_command("apparmor_parser", "exit 1")
    for _ in range(2):
        assert "could not be set up" in host.start()
    assert not any(host.profiles.iterdir())
