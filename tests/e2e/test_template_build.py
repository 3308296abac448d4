"""Templates built from a user's dependencies. The packages are local files, so nothing is downloaded."""

import io
import json
import os
import re
import shutil
import subprocess
import tarfile
import zipfile

import pytest

from harness import cli, config_with, environment, need_program, need_root, serving, table
from leases import Sandbox


@pytest.fixture
def template(tmp_path):
    def run(*arguments):
        env = environment(SANDFLEET_DATA_DIR=str(tmp_path / "data"), PIP_NO_INDEX="1", npm_config_offline="true")
        return cli("template", *arguments, env=env, cwd=tmp_path)

    return run


def write_wheel(folder, code):
    with zipfile.ZipFile(folder / "greeter-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeter.py", code)
        wheel.writestr("greeter-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeter\nVersion: 1\n")
        wheel.writestr("greeter-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greeter-1.dist-info/entry_points.txt", "[console_scripts]\ngreet = greeter:main\n")
        wheel.writestr("greeter.pth", "import sys; sys.greeted = True\n")
        wheel.writestr("greeter-1.dist-info/RECORD", "")
    (folder / "requirements.txt").write_bytes("\ufeff# Saved on Windows\r\n./greeter-1-py3-none-any.whl\r\n".encode())


def test_requirements_are_installed_preloaded_and_served_at_once(start_daemon, template, tmp_path):
    daemon = start_daemon("[templates.python]\nwarm_min = 0")
    build = ("build", "mine", "--requirements", "requirements.txt", "--preload", "greeter")
    write_wheel(tmp_path, "word = 'first'")
    assert (done := template(*build)).returncode == 0, done.stderr
    assert daemon.output("import sys; print(sys.modules['greeter'].word)", "mine") == "first\n"
    old = Sandbox(daemon, template="mine")

    write_wheel(tmp_path, "word = 'second'")
    assert template(*build).returncode == 0
    show = "python3 -c 'import greeter; print(greeter.word)'"
    assert (old.output(show), Sandbox(daemon, template="mine").output(show)) == ("first\n", "second\n")

    write_wheel(tmp_path, "raise ValueError('broken')")
    assert b"broken" in template(*build).stderr
    assert Sandbox(daemon, template="mine").value("import greeter; greeter.word") == "'second'"

    assert b"mine" in template("list").stdout and template("remove", "mine").returncode == 0
    daemon.send("", "mine").reply().assert_refusal(400, "unknown_template")
    assert old.output(show) == "first\n"


@table("parent", {"writable root": "workspace", "read-only root": "python"})
def test_packages_are_where_an_ordinary_machine_has_them(start_daemon, template, tmp_path, parent):
    write_wheel(tmp_path, "def main(): print('hello')")
    done = template("build", "mine", "--requirements", "requirements.txt", "--extends", parent)
    assert done.returncode == 0, done.stderr
    sandbox = Sandbox(start_daemon(), template="mine")
    show = "import greeter, sys; print(greeter.__file__, sys.greeted)"
    site = sandbox.output("python3 -c 'import site; print(site.getsitepackages()[0])'").strip()
    assert sandbox.output(f"PYTHONPATH=src python3 -c '{show}'; greet") == f"{site}/greeter.py True\nhello\n"
    in_venv = sandbox.run("python3 -m venv --without-pip /tmp/venv && /tmp/venv/bin/python -c 'import greeter'")
    assert "No module named 'greeter'" in in_venv["stderr"]
    assert sandbox.run(f"touch {site}/new")["status"] == "error"
    beside = sandbox.output(f"python3 -c 'import sys; print(*sys.path)'; ls -A {site}/system-packages").split()
    assert {f"{site}/system-packages", *os.listdir(site)} <= set(beside)


def test_root_can_change_the_packages_for_its_own_sandbox(start_daemon, template, tmp_path):
    need_root()
    write_wheel(tmp_path, "def main(): print('hello')")
    assert (done := template("build", "mine", "--requirements", "requirements.txt")).returncode == 0, done.stderr
    daemon = start_daemon()
    sandbox = Sandbox(daemon, template="mine")
    assert sandbox.output("sudo greet && sudo pip uninstall -q -y greeter") == "hello\n"
    assert "No module named 'greeter'" in sandbox.run("python3 -c 'import greeter'")["stderr"]
    assert Sandbox(daemon, template="mine").output("greet") == "hello\n"


@table("parent", {"writable root": "workspace", "read-only root": "python"})
def test_link_among_the_packages_shows_nothing_of_the_host(start_daemon, tmp_path, parent):
    (tmp_path / "host").mkdir()
    (tmp_path / "host/private-name").touch()
    (tmp_path / "packages").mkdir()
    for name in ("python", "node_modules"):
        (tmp_path / "packages" / name).symlink_to(tmp_path / "host")
    daemon = start_daemon(f'[templates.mine]\nextends = "{parent}"\npackages = "{tmp_path}/packages"')
    found = Sandbox(daemon, template="mine").run("find /node_modules/ /usr/local/lib /usr/local/bin -maxdepth 3")
    assert "/usr/local/lib" in found["stdout"] and "private-name" not in found["stdout"]


def test_package_json_is_installed_for_require_and_import(start_daemon, template, tmp_path):
    need_program("npm")
    (library := tmp_path / "project/greeter").mkdir(parents=True)
    (library / "package.json").write_text('{"name": "greeter", "version": "1.0.0"}')
    (library / "index.js").write_text("exports.word = 'hello'")
    (library.parent / "package.json").write_text(json.dumps({"dependencies": {"greeter": "file:greeter"}}))
    done = template("build", "mine", "--package-json", "project/package.json", "--preload", "greeter")
    assert done.returncode == 0, done.stderr
    daemon = start_daemon("[templates.mine]\nwarm_max = 2")
    assert daemon.output("import('greeter').then((loaded) => console.log(loaded.word))", "mine") == "hello\n"
    sandbox = Sandbox(daemon, template="mine")
    assert sandbox.value("require('greeter').word", "javascript") == "hello"
    sandbox.call("DELETE")
    daemon.stop()
    assert template("remove", "mine").returncode == 0 and list((daemon.data_dir / "templates").iterdir()) == []


def test_containers_files_stand_in_for_the_hosts(start_daemon, template, tmp_path):
    shell = need_program("dash")
    libraries = re.findall(r"/\S+", subprocess.run(["ldd", shell], capture_output=True, text=True).stdout)
    with tarfile.open(tmp_path / "root.tar", "w", dereference=True) as tar:
        for path, name in [(shell, "bin/sh"), *((each, each.lstrip("/")) for each in libraries)]:
            tar.add(path, name)
        tar.add("/dev/null", "dev/null")
        for name in ("etc/passwd", "app/note"):
            member = tarfile.TarInfo(name)
            member.size, member.mode = 5, 0o600
            tar.addfile(member, io.BytesIO(b"image"))
    assert (done := template("build", "image", "--rootfs", "root.tar")).returncode == 0, done.stderr
    code = "read note < /app/note; read user < /etc/passwd; echo $note ${user%%:*} /usr/* $PWD; echo > /app/new"
    result = start_daemon().run(code, "image")
    assert result["stdout"] == "image user /usr/* /home/user\n" and "Read-only" in result["stderr"]


def test_template_built_under_a_strict_umask_is_readable_to_all(template, tmp_path):
    write_wheel(tmp_path, "")
    usual = os.umask(0o077)
    try:
        assert (done := template("build", "mine", "--requirements", "requirements.txt")).returncode == 0, done.stderr
    finally:
        os.umask(usual)
    built = [tmp_path / "data/templates", *(tmp_path / "data/templates").rglob("*")]
    assert {(path.is_dir(), path.stat().st_mode & 0o777) for path in built} == {
        (True, 0o755), (False, 0o644), (False, 0o755)}
    assert (tmp_path / "data").stat().st_mode & 0o777 == 0o700


def test_copy_of_a_data_folder_uses_its_own_templates(template, tmp_path):
    write_wheel(tmp_path, "word = 'original'")
    assert (done := template("build", "mine", "--requirements", "requirements.txt")).returncode == 0, done.stderr
    definition = (tmp_path / "data/templates/mine.toml").read_text()
    assert str(tmp_path) not in definition
    # As earlier versions wrote it.
    (tmp_path / "data/templates/older.toml").write_text(definition.replace("mine@", f"{tmp_path}/data/templates/mine@"))

    shutil.copytree(tmp_path / "data", tmp_path / "copy/data", ignore=shutil.ignore_patterns("__pycache__"))
    (module,) = (tmp_path / "copy").rglob("greeter.py")
    module.write_text("word = 'copy'")
    with serving(tmp_path / "copy", config_with(templates=())) as daemon:
        for name in ("mine", "older"):
            assert daemon.output("import greeter; print(greeter.word)", name) == "copy\n"


def test_failed_install_names_its_cause_and_leaves_nothing(template, tmp_path):
    (tmp_path / "requirements.txt").write_text("no-such-package\n")
    done = template("build", "mine", "--requirements", "requirements.txt")
    assert done.returncode == 1 and b"no-such-package" in done.stderr and b"pip failed" in done.stderr
    assert list((tmp_path / "data/templates").iterdir()) == []
    assert b"give a name" in template("build", "../mine", "--requirements", "requirements.txt").stderr
