"""scripts/start on hosts unlike this one. A copy of it runs with stand-ins for every command that changes a host."""

import fcntl
import pty
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import table

ROOT = Path(__file__).resolve().parents[2]
HARMLESS_COMMANDS = ("awk", "cat", "cut", "dirname", "env", "flock", "install", "mkdir", "nproc", "python3",
                     "realpath", "sed", "sha256sum")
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
            (self.commands / name).symlink_to(shutil.which(name, path="/usr/bin:/bin"))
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


class UserHost(Host):
    """A host on which the script takes itself for an ordinary user's. `sudo` only records the worker's command."""

    def __init__(self, folder):
        super().__init__(folder)
        self.home = folder / "home"
        self.data = self.home / ".local/share/sandfleet"
        self.sudo_log = folder / "sudo"
        library = self.checkout / "scripts/lib/root_worker.sh"
        library.write_text(library.read_text().replace("EUID", "TEST_UID"))
        self.add_command("sudo", f'[[ $1 == true ]] || printf "%s\\n" "$@" >{self.sudo_log}')
        self.env = {"PATH": str(self.commands), "HOME": str(self.home), "TEST_UID": "1000"}

    def start_on_terminal(self, typed, *arguments, through=()):
        """Returns what the terminal showed, having checked that the program ran and had standard output to itself."""
        master, terminal = pty.openpty()
        with open(master, "r+b", buffering=0) as screen, open(terminal, "r+b", buffering=0) as keyboard:
            screen.write(typed.encode())
            result = subprocess.run([shutil.which("setsid"), "--ctty", *through, self.checkout / "scripts/start",
                                     *arguments], env=self.env, cwd=self.checkout, stdin=keyboard, stderr=keyboard,
                                    stdout=subprocess.PIPE, text=True, timeout=60)
            keyboard.write(b"\0")
            shown = b""
            while not shown.endswith(b"\0"):
                shown += screen.read(4096)
        assert (result.returncode, result.stdout) == (0, " ".join(arguments or ["serve"]) + "\n"), shown
        return shown.decode()

    def root_worker_options(self):
        """None if no worker was started through sudo."""
        if not self.sudo_log.exists():
            return None
        words = self.sudo_log.read_text().splitlines()
        assert words[:4] == [f"{self.checkout}/scripts/with-cgroup", f"{self.checkout}/build/sandfleet", "worker",
                             "--detach"]
        return words[4:]


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


@pytest.fixture
def user_host(tmp_path):
    return UserHost(tmp_path)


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


def test_serve_offers_a_worker_with_root_and_makes_the_data_folder_itself(user_host):
    shown = user_host.start_on_terminal("y\n")
    assert "a disk for each workspace" in shown and "a host uid for each sandbox" in shown and "[y/N]" in shown
    assert user_host.root_worker_options() == ["--data-dir", str(user_host.data)]
    assert user_host.data.stat().st_mode & 0o777 == 0o700


@table("arguments, env, folder", {
    "an option": (("--data-dir", "my data"), {"SANDFLEET_DATA_DIR": "other"}, "my data"),
    "an option with =": (("--data-dir=a=b",), {}, "a=b"),
    "SANDFLEET_DATA_DIR": ((), {"SANDFLEET_DATA_DIR": "own", "XDG_DATA_HOME": "other"}, "own"),
    "XDG_DATA_HOME": ((), {"XDG_DATA_HOME": "shared"}, "shared/sandfleet"),
})
def test_the_worker_gets_the_daemons_config_and_data_folder_from(user_host, arguments, env, folder):
    user_host.env |= env
    (config := user_host.checkout / "own.toml").touch()
    user_host.start_on_terminal("Yes\n", "serve", "--config", "own.toml", *arguments)
    assert user_host.root_worker_options() == ["--data-dir", str(user_host.checkout / folder), "--config", str(config)]


@table("typed, sudo", {
    "the answer is no": ("n\n", None),
    "the answer is empty": ("\n", None),
    "the input ends": ("\x04", None),
    "sudo refuses": ("y\n", "exit 1"),
    "the worker fails": ("y\n", "[[ $1 == true ]]"),
})
def test_serve_goes_on_without_root_when(user_host, typed, sudo):
    if sudo:
        user_host.add_command("sudo", sudo)
    assert "Going on without root" in user_host.start_on_terminal(typed)
    assert user_host.root_worker_options() is None


@table("arguments, uid, through", {
    "of root": ((), "0", ()),
    "for another command": (FIRST_COMMAND, "1000", ()),
    "for help": (("serve", "--help"), "1000", ()),
    "when the worker is someone else's job": (("serve", "--await-worker"), "1000", ()),
    "without a terminal": ((), "1000", ("/bin/bash", "-c", 'echo y | "$0"')),
    "in a background job": ((), "1000", ("/bin/bash", "-mc", '"$0" & wait $!')),
})
def test_nothing_is_asked(user_host, arguments, uid, through):
    user_host.env["TEST_UID"] = uid
    assert "worker with root" not in user_host.start_on_terminal("y\n", *arguments, through=through)
    assert user_host.root_worker_options() is None


def test_nothing_is_asked_while_a_worker_has_the_data_folder(user_host):
    user_host.data.mkdir(parents=True)
    with (user_host.data / "worker.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        assert "[y/N]" not in user_host.start_on_terminal("y\n")
    assert "[y/N]" in user_host.start_on_terminal("y\n")


@pytest.mark.parametrize("saved, warning", [
    ("worker-rootless/archives/s1.tar", "A worker with root cannot resume them"),
    ("worker/disks/kept/s1.1", "A worker without root cannot resume them"),
])
def test_the_offer_says_which_answer_saved_sandboxes_need(user_host, saved, warning):
    (user_host.data / saved).parent.mkdir(parents=True)
    (user_host.data / saved).touch()
    assert warning in user_host.start_on_terminal("n\n")
