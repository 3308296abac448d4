"""Follows each page of docs/tutorials/ as a reader would, and checks the links of all the Markdown files.

A page's `sh` blocks run in order, in one shell. Each must succeed, and print what the `text` block after it shows, or
nothing if there is none. In a `text` block, "..." stands for one value, or on a line of its own for any lines.
"""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import BINARY, config_with, environment, need, need_program, serving

ROOT = Path(__file__).parents[2]
TUTORIALS = ROOT / "docs/tutorials"
FENCED_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DEFAULT_ADDRESS = "127.0.0.1:7411"
pytestmark = pytest.mark.xdist_group("tutorials")


def steps_of(page):
    """Each block of commands, with the output that the page shows for it."""
    steps = []
    for language, text in FENCED_BLOCK.findall(page.read_text()):
        assert language in ("sh", "text"), f"a block in {language!r} would go unchecked"
        if language == "sh":
            steps.append([text, ""])
        else:
            steps[-1][1] += text
    assert any(shown for _, shown in steps), f"{page.name} shows no output"
    return steps


def pattern_of(shown):
    def line_pattern(line):
        return r"(?:.*\n)*?" if line == "...\n" else r"[^\s,]+".join(map(re.escape, line.split("...")))

    return "".join(map(line_pattern, shown.splitlines(keepends=True)))


def follow(name, folder, daemon=None, **variables):
    """Runs the page in `folder`, which is also the reader's home. `daemon` takes the place of the reader's own."""
    steps = steps_of(TUTORIALS / name)
    script = "".join(f"{commands}printf '\\0'\n" for commands, _ in steps)
    if daemon:
        script = script.replace(DEFAULT_ADDRESS, f"{daemon.host}:{daemon.port}")
        (folder / ".local/share").mkdir(parents=True)
        (folder / ".local/share/sandfleet").symlink_to(daemon.data_dir)
    for address in re.findall(r"https?://[\w.:-]+", script):
        assert daemon and address == daemon.url, f"{name} would call {address}"
    env = environment(HOME=str(folder), XDG_DATA_HOME=str(folder / ".local/share"), TMPDIR=str(folder), **variables)
    done = subprocess.run(["bash", "-euo", "pipefail", "-c", script], cwd=folder, env=env, text=True, timeout=300,
                          stdin=subprocess.DEVNULL, capture_output=True)
    *outputs, unfinished = done.stdout.split("\0")
    for (commands, shown), printed in zip(steps, outputs):
        assert re.fullmatch(pattern_of(shown), printed), f"{name}:\n{commands}\nshows:\n{shown}\nprints:\n{printed}"
    assert len(outputs) == len(steps), f"{name}:\n{steps[len(outputs)][0]}\nfails:\n{unfinished}{done.stderr}"


@pytest.fixture(scope="module")
def readers_daemon(tmp_path_factory):
    need_program("curl")
    need_program("jq")
    with serving(tmp_path_factory.mktemp("tutorials"), config_with(templates=("python", "workspace"))) as daemon:
        yield daemon


def test_first_sandbox(readers_daemon, tmp_path):
    follow("first-sandbox.md", tmp_path, readers_daemon)


def test_from_e2b(readers_daemon, tmp_path):
    need((ROOT / "node_modules/e2b").is_dir(), "the SDKs, which scripts/test installs")
    node = subprocess.run([ROOT / "scripts/sdk-node"], stdout=subprocess.PIPE, text=True).stdout.strip()
    need(node, "Node 22, which scripts/sdk-node installs")
    (tmp_path / "node_modules").symlink_to(ROOT / "node_modules")
    # A page that left a URL unset must fail at our daemon, and not call the public cloud.
    urls = dict.fromkeys(("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"), f"{readers_daemon.url}/unset")
    follow("from-e2b.md", tmp_path, readers_daemon, **urls, E2B_DOMAIN="localhost",
           PATH=f"{Path(node).parent}:{os.environ['PATH']}")


def test_buying_decision(tmp_path):
    (tmp_path / "build").mkdir()
    (tmp_path / "build/sandfleet").symlink_to(BINARY)
    follow("buying-decision.md", tmp_path)


def test_every_tutorial_has_a_test():
    for page in TUTORIALS.glob("*.md"):
        assert f"test_{page.stem.replace('-', '_')}" in globals(), page.name


def prose_of(page):
    return FENCED_BLOCK.sub("", page.read_text())


def anchors_of(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_relative_links_resolve():
    links = [(page, link) for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
             for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page)) if "://" not in link]
    assert links
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert not broken, "\n".join(broken)
