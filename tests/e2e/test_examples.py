"""The clients in examples/."""

import subprocess
import sys
from pathlib import Path

import pytest

from harness import config_with, environment, need, need_program, serving

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.xdist_group("examples")


@pytest.fixture(scope="module")
def output_of(tmp_path_factory):
    config = config_with(templates=("python", "javascript", "shell", "workspace"))
    with serving(tmp_path_factory.mktemp("examples"), config) as daemon:
        env = environment(SANDFLEET_URL=daemon.url, SANDFLEET_API_KEY=daemon.key)
        yield lambda *command: subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_python(output_of):
    assert output_of(sys.executable, ROOT / "examples/run.py") == "ok 42\nok 42\n"


def test_best_of_n(output_of):
    said = output_of(sys.executable, ROOT / "examples/best_of_n.py")
    assert said.startswith("step 1: [3, 1, 2, 0]\nstep 2: [3, 3, 5, 0]\ndef median"), said
    assert "sorted(values)" in said and "~middle" in said


def test_typescript(output_of, tmp_path):
    need((compiler := ROOT / "node_modules/typescript/bin/tsc").exists(), "TypeScript, which scripts/test installs")
    output_of(need_program("node"), compiler, "--project", ROOT, "--outDir", tmp_path)
    assert output_of(need_program("node"), tmp_path / "run.mjs") == "ok 42\nok 42\n"


def test_curl(output_of):
    said = output_of(ROOT / "examples/run.sh")
    assert '"stdout":"42\\n"' in said and said.index("one") < said.index("two") < said.index("event: result")
