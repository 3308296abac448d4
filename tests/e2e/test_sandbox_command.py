"""`sandfleet sandbox`, against a real daemon, and against a stand-in for replies that take long to bring about."""

import json
from datetime import datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from harness import cli, environment, table
from leases import Sandbox, as_tenant
from servers import web_server


def output(daemon, *arguments):
    done = daemon.cli("sandbox", *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


@pytest.fixture
def stand_in(tmp_path):
    with web_server(tmp_path) as server:
        env = environment(SANDFLEET_DATA_DIR=str(tmp_path), SANDFLEET_URL=server.url, SANDFLEET_API_KEY="key")
        server.cli = lambda *arguments: cli(*arguments, env=env)
        yield server


def test_sandbox_is_shown_paused_resumed_and_deleted(workspaces, small):
    fields = dict(line.split(maxsplit=1) for line in output(workspaces, "show", small.id).splitlines())
    assert fields.items() >= {"id": small.id, "template": "small", "state": "running", "memory_mib": "128"}.items()
    assert "processes_lost_at" not in fields
    assert json.loads(output(workspaces, "show", small.id, "--json")).keys() == small.made.keys()

    assert output(workspaces, "pause", small.id).startswith(f"{small.id} is paused")
    assert small.call("GET")["state"] == "paused"
    resumed = json.loads(output(workspaces, "resume", small.id, "--ttl", "3h", "--json"))
    life = datetime.fromisoformat(resumed["expires_at"]) - datetime.fromisoformat(resumed["started_at"])
    assert 3 <= life.total_seconds() / 3600 < 4 and small.output("echo awake") == "awake\n"

    assert output(workspaces, "delete", small.id) == f"Deleted {small.id}\n" and small.is_gone()
    again = workspaces.cli("sandbox", "delete", small.id)
    assert again.returncode == 1 and again.stderr.decode() == f"sandfleet: {small.request('GET').json()['detail']}\n"


def test_list_is_filtered(workspaces, sandbox):
    def listed(*filters):
        return [each["id"] for each in json.loads(output(workspaces, "list", "--json", *filters))["sandboxes"]]

    theirs = Sandbox(as_tenant(workspaces, "acme"), template="small", labels={"job": "a&b=c +%41#é", "team": "x"})
    sandbox.call("POST", "/pause")
    assert [line.split()[:4] for line in output(workspaces, "list").splitlines()] == [
        ["ID", "TENANT", "TEMPLATE", "STATE"],
        [theirs.id, "acme", "small", "running"],
        [sandbox.id, "admin", "workspace", "paused"]]
    assert listed("--tenant", "acme") == [theirs.id]
    assert listed("--template", "workspace") == listed("--state", "paused") == [sandbox.id]
    assert listed("--label", "job=a&b=c +%41#é", "--label", "team=x") == [theirs.id]
    assert listed("--label", "job=other", "--label", "team=x") == []
    assert b"must be running or paused" in workspaces.cli("sandbox", "list", "--state", "asleep").stderr


def test_labels_cannot_steer_the_terminal(workspaces):
    labels = {"note": "\x1b[2J\r\n\x7f\x9b\u202e{}"}
    sandbox = Sandbox(workspaces, template="small", labels=labels)
    for arguments in (["list"], ["show", sandbox.id]):
        assert r"note=\u001b[2J\u000d\u000a\u007f\u009b\u202e{}" in output(workspaces, *arguments)
    as_json = output(workspaces, "show", sandbox.id, "--json")
    assert as_json.replace("\n", "").isprintable() and json.loads(as_json)["labels"] == labels


def test_list_reads_every_page_with_its_filters(stand_in):
    def page(seen):
        query = parse_qs(urlsplit(seen.path).query)
        number = int(query.get("after", ["0"])[0])
        sandboxes = [{"id": f"s{number}", "tenant": query["tenant"][0]}]
        return 200, json.dumps({"sandboxes": sandboxes, "next": str(number + 1) if number < 2 else None}).encode()

    stand_in.replies["/v1/sandboxes"] = page
    rows = output(stand_in, "list", "--tenant", "acme").splitlines()[1:]
    assert [row.split() for row in rows] == [["s0", "acme"], ["s1", "acme"], ["s2", "acme"]]


def test_loss_of_processes_is_shown(stand_in):
    lost = {"id": "s1", "state": "paused", "processes_lost_at": "2027-01-02T03:04:05.678Z"}
    page = {"sandboxes": [{"id": "s2", "state": "running", "processes_lost_at": None}, lost], "next": None}
    for below, reply in {"": page, "/s1": lost, "/s1/resume": lost}.items():
        stand_in.replies["/v1/sandboxes" + below] = 200, json.dumps(reply).encode()
    titles, whole, saved = output(stand_in, "list").splitlines()
    assert saved[titles.index("PROCESSES_LOST"):] == lost["processes_lost_at"] and whole.split() == ["s2", "running"]
    for action in ("show", "resume"):
        assert lost["processes_lost_at"] in output(stand_in, action, "s1")


@table("arguments, complaint", {
    "no action": ([], "give list, show ID"),
    "an unknown action": (["stop", "s1"], "give list, show ID"),
    "no id": (["delete"], "give list, show ID"),
    "an id for list": (["list", "s1"], "give list, show ID"),
    "a filter for delete": (["delete", "s1", "--tenant", "acme"], "go with list"),
    "a time for pause": (["pause", "s1", "--ttl", "60"], "--ttl goes with resume"),
    "no time at all": (["resume", "s1", "--ttl", "0"], "--ttl must be above 0"),
    "an empty id": (["show", ""], "id"),
    "an id that is a path": (["delete", "../keys/key_1"], "is not a sandbox's id"),
    "an id that is the parent": (["delete", ".."], "is not a sandbox's id"),
    "an id with a query": (["delete", "s1?x"], "is not a sandbox's id"),
})
def test_bad_arguments_are_refused_before_any_request(stand_in, arguments, complaint):
    done = stand_in.cli("sandbox", *arguments)
    assert done.returncode == 1 and complaint in done.stderr.decode() and stand_in.seen == []
