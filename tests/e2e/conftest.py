"""The fixtures that several test modules use. A session fixture is made once in each of pytest-xdist's workers."""

import contextlib
import signal
import subprocess

import pytest

pytest.register_assert_rewrite("harness", "leases", "fleets", "ports", "clients", "stress")

import cloud as clouds  # noqa: E402
from cloud_daytona import Daytona  # noqa: E402
from cloud_e2b import E2b  # noqa: E402
from engines import throwaway_engine  # noqa: E402
from harness import config_with, need, serving  # noqa: E402
from leases import Sandbox  # noqa: E402

# A shell starts a background job with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED_CONFIG = """
    [templates.python]
    warm_max = 8
    [templates.javascript]
    warm_max = 2
    [templates.shell]
    warm_max = 4
    [templates.python-fresh]
    extends = "python"
    zygote = false
    warm_min = 2
    warm_max = 2
    [templates.python-command]
    command = ["python3", "-u", "main.py"]
    main_file = "main.py"
    warm_max = 2
    [templates.python-terse]
    extends = "python"
    output_bytes = 1000
    warm_min = 1
"""


def pytest_configure(config):
    for mark in (
        "xdist_group(name): runs in one worker with the rest of its group, so that a costly fixture is made only once",
        "release_build: checks something that a sanitizer hides, so CI runs it on the release build as well",
    ):
        config.addinivalue_line("markers", mark)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Starts the groups first. A group cannot be divided, so one that came last would leave the other workers idle."""
    if getattr(config.option, "loadgroup", False):
        items.sort(key=lambda item: item.get_closest_marker("xdist_group") is None)


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    config = config_with(SHARED_CONFIG, ("python", "javascript", "shell"))
    with serving(tmp_path_factory.mktemp("shared"), config) as daemon:
        yield daemon


@pytest.fixture
def daemon(shared_daemon):
    """A shared daemon for runs. A test that counts everything a daemon does, or harms it, needs `start_daemon`."""
    yield shared_daemon
    shared_daemon.assert_healthy()


@pytest.fixture(scope="session")
def shared_workspaces(tmp_path_factory):
    config = config_with("""
        [host]
        overcommit = 8
        [templates.small]
        extends = "workspace"
        memory_mib = 128
        disk_mib = 8
        output_bytes = 1000
        max_terminals = 1
        [templates.on-disk]
        extends = "small"
        storage = "disk"
    """, ("workspace",))
    with serving(tmp_path_factory.mktemp("workspaces"), config) as daemon:
        yield daemon


@pytest.fixture
def workspaces(shared_workspaces):
    """A shared daemon for long-lived sandboxes. Those that a test leaves are deleted after it."""
    yield shared_workspaces
    shared_workspaces.assert_healthy()
    for left in shared_workspaces.get("/v1/sandboxes")["sandboxes"]:
        shared_workspaces.request("DELETE", f"/v1/sandboxes/{left['id']}")


@pytest.fixture
def sandbox(workspaces):
    return Sandbox(workspaces)


@pytest.fixture
def small(workspaces):
    return Sandbox(workspaces, template="small")


@pytest.fixture(scope="session")
def data_daemon(tmp_path_factory):
    """Has the template `python-data`, which is slow to start. Put its tests in the group "python-data"."""
    probe = "import importlib.util as u; exit(not all(map(u.find_spec, ['numpy', 'pandas', 'matplotlib'])))"
    need(subprocess.run(["/usr/bin/python3", "-I", "-c", probe]).returncode == 0, "numpy, pandas and matplotlib")
    with serving(tmp_path_factory.mktemp("data"), config_with(templates=("python-data",))) as daemon:
        yield daemon


@pytest.fixture
def start_daemon(tmp_path):
    """Starts daemons of the test's own. They share a data folder, so a second call is a restart."""
    with contextlib.ExitStack() as stack:
        def start(config="", templates=("python",), **options):
            return stack.enter_context(serving(tmp_path, config_with(config, templates), **options))

        yield start


@pytest.fixture(scope="session")
def engine():
    """The DOCKER_HOST of a real Docker engine. Put its tests in the group "docker"."""
    with throwaway_engine() as host:
        yield host


@pytest.fixture(scope="session")
def podman():
    """As `engine`, for a real Podman. Put its tests in the group "podman"."""
    with throwaway_engine("--podman") as host:
        yield host


@pytest.fixture(scope="session")
def provider(tmp_path_factory):
    """The daemon that makes the real sandboxes behind the stand-ins for E2B and Daytona."""
    with clouds.provider(tmp_path_factory.mktemp("provider")) as daemon:
        yield daemon


@pytest.fixture
def e2b(provider):
    with E2b(provider) as stand_in:
        yield stand_in


@pytest.fixture
def daytona(provider):
    with Daytona(provider) as stand_in:
        yield stand_in


@pytest.fixture(params=["e2b", "daytona"])
def cloud(request):
    """Each provider's stand-in in turn. List this fixture before `start_daemon`, so that it outlasts the daemon."""
    return request.getfixturevalue(request.param)
