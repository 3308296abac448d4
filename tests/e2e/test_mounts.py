"""Folders of the host in a template."""

import socket

import pytest

from engines import IMAGE
from fleets import renting
from harness import cli, config_with, environment, table


@pytest.fixture
def shared(tmp_path):
    for name in ("in", "out"):
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(0o777)
    (tmp_path / "in/file").write_text("given")
    return f"""
        [templates.python.mounts]
        "/data" = "{tmp_path}/in"
        "/mnt/out" = {{ source = "{tmp_path}/out", writable = true }}
    """


@pytest.mark.parametrize("backend", ["local", pytest.param("docker", marks=pytest.mark.xdist_group("docker"))])
def test_mount_is_read_only_unless_it_says_otherwise(request, start_daemon, shared, tmp_path, backend):
    engine = f'[backends.docker]\nhost = "{request.getfixturevalue("engine")}"' if backend == "docker" else ""
    python = f'[templates.python]\nbackends = ["{backend}"]\nimage.docker = "{IMAGE}"\nwarm_max = 0'
    daemon = start_daemon(f"{engine}\n{python}\n{shared}")
    daemon.output("open('/mnt/out/copy', 'w').write(open('/data/file').read())")
    assert (tmp_path / "out/copy").read_text() == "given"
    assert "Read-only file system" in daemon.run("open('/data/new', 'w')")["stderr"]


def test_cloud_refuses_a_template_with_mounts(e2b, start_daemon, shared):
    start_daemon(renting(e2b) + shared, env=e2b.env).send("").reply().assert_refusal(503, "template_unavailable",
                                                                                     "mounts")


def test_what_a_sandbox_plants_stops_only_its_template(start_daemon, shared):
    daemon = start_daemon(shared, ("python", "shell"))
    daemon.output("import os; os.symlink('/etc/shadow', '/mnt/out/link')")
    assert daemon.reload(config_with(shared)) is None
    daemon.stop()
    again = start_daemon(shared, ("python", "shell"))
    again.send("").reply().assert_refusal(503, "template_unavailable", "link")
    assert again.output("echo up", "shell") == "up\n"


def test_link_that_leads_through_a_writable_mount_is_refused(start_daemon, tmp_path):
    for name in ("written", "release"):
        (tmp_path / name).mkdir()
    (tmp_path / "written/current").symlink_to("../release")
    (tmp_path / "read").symlink_to("written/current")
    mounts = f"""[templates.python.mounts]
"/in" = "{tmp_path}/read"
"/out" = {{ source = "{tmp_path}/written", writable = true }}"""
    assert "may write to" in start_daemon().reload(config_with(mounts))


def with_link(target):
    return lambda folder: (folder / "source/deep/link").symlink_to(str(target).format(folder))


def with_socket(folder):
    with socket.socket(socket.AF_UNIX) as listener, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder / "source/deep")
        listener.bind("engine.sock")


@table("source, prepare, cause", {
    "the root": ("/", None, "contains"),
    "a home folder": ("{}/home", None, "is a home folder"),
    "what holds one": ("/home", None, "home folder"),
    "credentials in one": ("{}/home/.ssh", None, "credentials"),
    "the system's credentials": ("/etc", None, "credentials"),
    "the folder of an engine's socket": ("/var/run", None, "socket"),
    "the data folder": ("{}/data", None, "is the data folder"),
    "what holds it": ("{}", None, "contains"),
    "a way to it by dots": ("{}/source/../data/", None, "the data folder"),
    "a link to it": ("{}/source/deep/link", with_link("{}/data"), "the data folder"),
    "a link to it inside": ("{}/source", with_link("{}/data/admin.key"), "a link to"),
    "a relative link inside": ("{}/source", with_link("../../home"), "a link to"),
    "a socket inside": ("{}/source", with_socket, "socket"),
    "credentials inside": ("{}/source", lambda folder: (folder / "source/deep/.aws").mkdir(), "credentials"),
    "nothing": ("{}/absent", None, "is not a folder"),
})
def test_refused_at_load(tmp_path, source, prepare, cause):
    for name in ("source/deep", "home/.ssh", "data"):
        (tmp_path / name).mkdir(parents=True)
    if prepare:
        prepare(tmp_path)
    config = tmp_path / "config.toml"
    config.write_text(f'[templates.python.mounts]\n"/data" = "{source.format(tmp_path)}"')
    done = cli("serve", "--listen", "127.0.0.1:0", "--config", config,
               env=environment(SANDFLEET_DATA_DIR=str(tmp_path / "data"), HOME=str(tmp_path / "home")))
    assert done.returncode == 1 and b"templates.python.mounts" in done.stderr and cause.encode() in done.stderr


def test_refused_at_a_reload_and_a_project_in_a_home_folder_is_not(start_daemon, tmp_path):
    (tmp_path / "home/project").mkdir(parents=True)
    daemon = start_daemon(env={"HOME": str(tmp_path / "home")})
    mount = f'[templates.python.mounts]\n"/data" = "{tmp_path}/home'
    assert "home folder" in daemon.reload(config_with(mount + '"'))
    assert daemon.reload(config_with(mount + '/project"')) is None
