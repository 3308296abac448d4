"""A variable that a runtime reads only at its start is honoured or refused, though the runtime is warm."""

import pytest

from harness import table
from leases import Sandbox

GERMAN = {"LANG": "de_DE.UTF-8"}
TOKYO = {"TZ": "JST-9"}
NUMBER = "(1234.5).toLocaleString()"


@table("template, env, code, printed", {
    "Node's LANG": ("javascript", GERMAN, f"console.log({NUMBER})", "1.234,5"),
    "its LC_ALL": ("javascript", {"LC_ALL": "de_DE.UTF-8"}, f"console.log({NUMBER})", "1.234,5"),
    "its TZ": ("javascript", {"TZ": "Asia/Tokyo"}, "console.log(new Date(0).getHours())", "9"),
    "its other settings": ("javascript", {"NODE_PENDING_DEPRECATION": "1"},
                           "process.on('warning', (w) => console.log(w.code)); process.binding('fs')", "DEP0111"),
    "its heap": ("javascript", GERMAN,
                 "console.log(require('v8').getHeapStatistics().heap_size_limit < 2**29)", "true"),
    "Python's LC_ALL": ("python", {"LC_ALL": "C"}, "import locale; print(locale.setlocale(locale.LC_CTYPE))", "C"),
    "Python's TZ": ("python", TOKYO, "import time; print(time.localtime(0).tm_hour)", "9"),
    "bash's IFS": ("shell", {"IFS": "a"}, "word=cat; echo $word", "cat"),
})
def test_run_honours(daemon, template, env, code, printed):
    assert daemon.run(code, template, env=env)["stdout"] == printed + "\n"


@pytest.mark.xdist_group("python-data")
def test_run_honours_what_a_preloaded_library_reads_on_import(data_daemon):
    code = "import matplotlib; print(matplotlib.get_backend())"
    assert data_daemon.run(code, "python-data", env={"MPLBACKEND": "svg"})["stdout"] == "svg\n"


def test_context_honours_its_sandboxs_variables(workspaces):
    assert Sandbox(workspaces, env={"LC_ALL": "C"}).value("import locale; locale.setlocale(locale.LC_CTYPE)") == "'C'"
    seeded = {"PYTHONHASHSEED": "0"}
    assert Sandbox(workspaces, env=seeded).value("import sys; sys.flags.hash_randomization", env=seeded) == "0"
    assert Sandbox(workspaces, env=GERMAN).value(NUMBER, "javascript") == "1.234,5"


def test_cell_honours_or_refuses(sandbox):
    for language, env in [("javascript", GERMAN), ("javascript", {"NODE_OPTIONS": "--expose-gc"}),
                          ("python", {"PYTHONPATH": "src"}), ("python", {"PYTHONHASHSEED": "1"})]:
        reply = sandbox.request("POST", f"/contexts/{language}/execute", {"code": "1", "env": env})
        reply.assert_refusal(400, "invalid_field", *env)
    for language, env, hour in [("python", TOKYO, "import time; time.tzname[0] == 'JST'"),
                                ("javascript", {"TZ": "Asia/Tokyo"}, "new Date(0).getHours() === 9")]:
        assert [sandbox.value(hour, language, env=each).lower() for each in ({}, env, {})] == ["false", "true", "false"]
