"""Templates that tenants build, on images from a registry on loopback and on the operator's templates."""

import gzip
import hashlib
import hmac
import json
import re
import signal

import pytest

from clients import CLIENTS, need_clients, run_with_sdk
from harness import MIB, b64, config_with, need_program, serving, table, wait_for, with_criu
from images import PASSWORD, USER, busybox_layer, digest, entry, layer, link, running_registry, tools, write_files
from leases import Sandbox, as_tenant, described
from servers import web_server
from test_volumes import Volume

pytestmark = pytest.mark.xdist_group("builds")

LOGIN = {"registry_user": USER, "registry_password": PASSWORD}
CONFIG = """
    [images]
    registries = ["{registry}"]
    keep_unused_mib = 0
    {images}
    [tenants.limited]
    max_snapshots = 1
    max_snapshot_mib = 12
    max_memory_mib = 512
    [tenants.runs-only]
    templates = ["read-only"]
    [templates.workspace]
    warm_min = 0
    network = ["localhost:{port}"]
    env.AWS_ENDPOINT_URL_ECR = "http://localhost:{port}/ecr"
    [templates.read-only]
    extends = "workspace"
    writable_root = false
"""


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    tools()
    need_program("buildah")
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        running.image = running.push("base", [busybox_layer()], Env=["PATH=/bin", "OF_IMAGE=1"])
        yield running


@pytest.fixture(scope="module")
def web(tmp_path_factory):
    with web_server(tmp_path_factory.mktemp("web")) as server:
        yield server


def config(registry, web, images=""):
    return config_with(CONFIG.format(registry=registry.address, port=web.port, images=images), ("workspace",))


@pytest.fixture(scope="module")
def shared(registry, web, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("builds"), config(registry, web), env=with_criu()) as daemon:
        yield daemon


@pytest.fixture
def fleet(shared):
    yield shared
    shared.assert_healthy()
    for left in shared.get("/v1/sandboxes")["sandboxes"]:
        shared.request("DELETE", f"/v1/sandboxes/{left['id']}")


@pytest.fixture(params=["image", "template"])
def base(request, registry):
    return {"image": registry.image, **LOGIN} if request.param == "image" else {"template": "base"}


def begin(daemon, name, archives=None, **fields):
    reply = described(daemon, "POST", "/v1/builds", {"name": name, **fields})
    assert reply.status == 202, reply.body
    path = f"/v1/builds/{reply.json()['id']}"
    for archive, content in (archives or {}).items():
        assert described(daemon, "PUT", f"{path}/archives/{archive}", content).status == 204
    return path


def ended(daemon, path):
    wait_for(lambda: daemon.get(path)["state"] in ("ready", "error"), "the build's end", patience_s=120)
    return described(daemon, "GET", path).json()


def build(daemon, name, archives=None, **fields):
    done = ended(daemon, begin(daemon, name, archives, **fields))
    assert done["state"] == "ready", "\n".join(done["log"])
    return done


def failure(daemon, name, archives=None, **fields):
    done = ended(daemon, begin(daemon, name, archives, **fields))
    assert done["state"] == "error", done
    return done


def await_line(daemon, path, line):
    wait_for(lambda: line in daemon.get(path)["log"], line, patience_s=120)


def templates_of(daemon, **query):
    return described(daemon, "GET", "/v1/templates", **query).json()["templates"]


def layers_in(daemon):
    return {f"sha256:{each.name}" for each in (daemon.data_dir / "worker/images").glob("layers/*")}


def test_steps_make_the_same_system_from_an_image_and_from_a_template(fleet, base, web):
    web.replies["/word"] = (200, b"fetched\n")
    files = layer(entry("app/"), entry("app/.hidden", b"h"), entry("app/two words", b"w"), link("app/link", "absent"),
                  entry("tool", b"#!/bin/sh\necho tool ran"), entry("etc/"), entry("etc/added", b"a"))
    fetch = f"{'wget -qO' if 'image' in base else 'curl -so'} word http://localhost:{web.port}/word"
    text = "it's \"$(quoted)\" `x` \\ $$ é\nsecond line"
    done = build(fleet, "mine", {"plain": files, "packed": gzip.compress(files)}, **base, memory_mib=256, steps=[
        {"run": "echo $(id -un) $PWD; printf unfinished"},
        {"env": {"PATH": "/opt/own bin:$PATH", "OWN": "$HOME/x", "SITE": "/srv/site", "TEXT": text}},
        {"archive": "plain", "from": "tool", "to": "/opt/own bin/", "mode": "0755", "user": "root"},
        {"archive": "packed", "from": "etc", "to": "/etc"},
        {"user": "coder"}, {"work_folder": "${SITE}"}, {"work_folder": "inner"},
        {"archive": "packed", "from": "app", "to": "."},
        {"run": f"tool; {fetch}"},
        {"run": "echo $(id -u) $OWN > /by-root", "user": "root"}])
    assert {"user /home/user", "unfinished", "tool ran", "[2/11] ENV OWN PATH SITE TEXT"} <= set(done["log"])
    assert [line for line in done["log"] if not line.startswith("[")][-2:] == ["tool ran", "The template is ready"]
    assert not [line for line in done["log"] if "STEP" in line or "second line" in line or PASSWORD in line]

    sandbox = Sandbox(fleet, template="mine")
    assert sandbox.made["memory_mib"] == 256 and sandbox.made["work_folder"] == "/srv/site/inner"
    assert sandbox.output('printf %s "$TEXT"') == text
    assert sandbox.output("id -un; echo $HOME; cat word /by-root; /bin/bash -l -c tool") == \
        "coder\n/home/coder\nfetched\n0 /home/user/x\ntool ran\n"
    assert sandbox.output("ls -A; readlink link") == ".hidden\nlink\ntwo words\nword\nabsent\n"
    assert sandbox.output("stat -c %U /srv/site link /etc/added /etc '/opt/own bin/tool'").split() == \
        ["coder", "coder", "user", "root", "root"]
    assert sandbox.output("ls -A / | grep -e build -e unpacked || echo ${OF_IMAGE:-0}") == f"{int('image' in base)}\n"

    sandbox.output("echo kept > own")
    sandbox.call("POST", "/pause", {"memory": False})
    assert described(fleet, "DELETE", "/v1/templates/mine").status == 204
    sandbox.call("POST", "/resume")
    assert sandbox.output("id -un; cat own; tool") == "coder\nkept\ntool ran\n"
    described(fleet, "POST", "/v1/sandboxes", {"template": "mine"}).assert_refusal(400, "unknown_template")


def test_failed_step_is_named_and_the_last_template_stays(fleet, base):
    build(fleet, "steady", **base, steps=[{"run": "echo first > version"}])
    done = failure(fleet, "steady", **base, steps=[
        {"run": "wget -q http://unlisted.test/ || curl -s http://unlisted.test/ || true"},
        {"run": "echo the cause >&2; exit 7"}, {"run": "id"}])
    assert done["step"] == 2 and {"the cause", "The network refused unlisted.test:80"} <= set(done["log"])
    assert done["error"] == "step 2 (RUN echo the cause >&2; exit 7): it exited with 7"
    assert fleet.get("/v1/sandboxes")["sandboxes"] == []
    assert Sandbox(fleet, template="steady").output("cat version") == "first\n"


SERVER = {"start": "echo $WORD $RANDOM$RANDOM >> /tmp/starts; sleep 0.2; touch /tmp/up; exec sleep 600",
          "ready": "test -e /tmp/up", "steps": [{"env": {"WORD": "hello"}}]}
IS_SERVING = "cat /tmp/starts; cat /proc/[0-9]*/comm | grep -cx sleep"


def test_start_command_runs_once_and_is_running_in_each_sandbox(fleet, base):
    build(fleet, "server", **base, **SERVER)
    first, second = (Sandbox(fleet, template="server") for _ in range(2))
    assert first.made["memory"] and first.output(IS_SERVING) == second.output(IS_SERVING)
    assert first.output(IS_SERVING).split()[::2] == ["hello", "1"]

    build(fleet, "derived", template="server", steps=[{"run": "rm /tmp/starts /tmp/up; echo $WORD > inherited"}])
    assert Sandbox(fleet, template="derived").output(f"cat inherited; {IS_SERVING}").split()[::3] == ["hello", "1"]

    done = failure(fleet, "broken", template="base", start="echo no such server; exit 3", ready="false")
    assert "start command" in done["error"] and "3" in done["error"] and "no such server" in done["log"]


def test_start_command_sees_the_sandboxs_volumes(fleet):
    build(fleet, "logging", template="base", steps=[{"work_folder": "/data"}, {"work_folder": "/srv/site"}],
          start="exec 5>> /data/log; touch /tmp/up; while sleep 0.05; do echo line >&5; done", ready="test -e /tmp/up")
    volume = Volume(fleet)
    described(fleet, "POST", "/v1/sandboxes", {"template": "logging", "volumes": volume.at("/srv")}).assert_refusal(
        400, "invalid_field", "/srv/site")
    Sandbox(fleet, template="logging", volumes=volume.at("/data"))
    wait_for(lambda: volume.request("GET", "/files", path="log").body.startswith(b"line"), "the log")


def test_tags_choose_among_builds(fleet):
    def version(name):
        return Sandbox(fleet, template=name).output("cat version")

    old, new = (build(fleet, "tagged", template="base", tags=[tag, "default"], steps=[{"run": f"echo {tag} > version"}])
                for tag in ("v1", "v2"))
    assert [version(name) for name in ("tagged", "tagged:v1", f"tagged:{old['id']}")] == ["v2\n", "v1\n", "v1\n"]
    assert described(fleet, "POST", "/v1/templates/tagged:v1/tags", {"tags": ["default"]}).status == 200
    assert version("tagged") == "v1\n"
    assert {each["build"]: each["tags"] for each in templates_of(fleet, name="tagged")} == \
        {old["id"]: ["default", "v1"], new["id"]: ["v2"]}
    assert described(fleet, "DELETE", "/v1/templates/tagged:v2").status == 204
    assert [each["build"] for each in templates_of(fleet, name="tagged")] == [old["id"]]
    assert fleet.get("/v1/snapshots")["snapshots"] == []


def test_builds_are_private_and_metered(fleet, registry):
    owner, other = as_tenant(fleet, "owner"), as_tenant(fleet, "other")
    secret = layer(entry("secret", b"of the owner"))
    path = begin(owner, "own", image=registry.push("private", [busybox_layer(), secret]), **LOGIN,
                 steps=[{"archive": "files", "to": "."}])
    for method, below in (("GET", ""), ("DELETE", ""), ("PUT", "/archives/files")):
        described(other, method, path + below, b"x" if method == "PUT" else None).assert_refusal(404, "not_found")
    id = path.rpartition("/")[2]
    for method, route in (("GET", f"/templates/own/builds/{id}/status"), ("GET", f"/templates/own/builds/{id}/logs"),
                          ("POST", f"/v2/templates/own/builds/{id}"), ("GET", "/templates/own/files/files")):
        assert other.request(method, route).status == 404
    assert fleet.request("PUT", f"/templates/uploads/{id}/guess/files", b"x", headers={}).status == 401
    assert owner.get(path)["state"] == "waiting"
    described(owner, "PUT", path + "/archives/files", layer(entry("file")))
    assert ended(owner, path)["state"] == "ready"

    assert templates_of(other) == [] and "own" not in [each["templateID"] for each in other.get("/templates")]
    described(other, "GET", "/v1/templates", tenant="owner").assert_refusal(403, "forbidden")
    described(other, "POST", "/v1/sandboxes", {"template": "own"}).assert_refusal(400, "unknown_template")
    described(other, "POST", "/v1/builds", {"name": "x", "template": "own"}).assert_refusal(400, "unknown_template")
    described(other, "DELETE", "/v1/templates/own").assert_refusal(404, "not_found")
    described(other, "POST", "/v1/templates/own/tags", {"tags": ["x"]}).assert_refusal(404, "not_found")
    for route in ("/templates/own", "/templates/aliases/own", "/templates/own/tags"):
        assert (other.request("GET", route).status, owner.request("GET", route).status) == (404, 200)
    assert "Fetching" in failure(other, "own", image=f"{registry.address}/private:1")["error"]

    # An image that only names the layer's digest does not get the layer.
    claiming = registry.push("claiming", [busybox_layer(), layer(entry("other"))],
                             diff_ids=[digest(busybox_layer()), digest(secret)])
    if ended(other, begin(other, "claimed", image=claiming, **LOGIN))["state"] == "ready":
        assert Sandbox(other, template="claimed").run("cat /secret")["status"] == "error"

    assert wait_for(lambda: templates_of(owner)[0]["disk_bytes"], "the template's size") > len(busybox_layer()) / 2
    charged = """SELECT DISTINCT id, backend FROM intervals JOIN sandboxes ON id = sandbox_id
                 WHERE tenant = 'owner' AND labels = '{"build":"own"}' AND usd_per_second > 0 ORDER BY id"""
    wait_for(lambda: [row["backend"] for row in fleet.query(charged)] == ["local", "local", "snapshot"],
             "the charges for the steps, the start command and the template")


def test_tenant_is_held_to_its_limits(fleet, registry):
    limited = as_tenant(fleet, "limited")
    done = failure(limited, "large", image=registry.image, **LOGIN, steps=[{"run": "head -c 14000000 /dev/zero > big"}])
    assert "larger than" in done["error"] and "max_snapshot_mib" in done["error"]
    described(limited, "POST", "/v1/builds", {"name": "x", "template": "base", "memory_mib": 513}).assert_refusal(
        403, "forbidden", "max_memory_mib")
    build(limited, "first", image=registry.image, **LOGIN, steps=[{"run": "head -c 5000000 /dev/urandom > big"}])
    Sandbox(limited, template="first")
    described(limited, "DELETE", "/v1/templates/first")
    done = failure(limited, "second", image=registry.image, **LOGIN, steps=[{"run": "touch $(seq 1000)"}])
    assert "max_snapshot_mib" in done["error"]
    build(limited, "first", template="base")
    described(limited, "POST", "/v1/builds", {"name": "x", "template": "base"}).assert_refusal(
        429, "limit_reached", "max_snapshots")
    described(as_tenant(fleet, "runs-only"), "POST", "/v1/builds", {"name": "x", "image": registry.image}
              ).assert_refusal(403, "forbidden", "workspace")
    assert "no writable root" in failure(fleet, "x", template="read-only")["error"]


@table("fields, status, mention", {
    "the operator's name": ({"name": "base"}, 403, "operator's"),
    "a name with a slash": ({"name": "a/b"}, 400, "name"),
    "no base": ({"template": None}, 400, "image or from a template"),
    "a registry that is not listed": ({"template": None, "image": "localhost:1/x"}, 400, "images.registries"),
    "the host's files": ({"template": None, "image": "oci:/etc"}, 400, "not the name of an image"),
    "a second line in the image": ({"template": None, "image": "x\nFROM y"}, 400, "not the name of an image"),
    "a second line in a user": ({"steps": [{"user": "a\nFROM y"}]}, 400, "step 1"),
    "a source outside the archive": ({"steps": [{"archive": "a", "from": "x/../..", "to": "."}]}, 400, "inside"),
    "a mode that is not octal": ({"steps": [{"archive": "a", "to": ".", "mode": "+x"}]}, 400, "octal"),
    "two kinds in a step": ({"steps": [{"run": "true", "work_folder": "/"}]}, 400, "work_folder"),
    "too many steps": ({"steps": [{"run": "true"}] * 501}, 400, "500 steps"),
    "too many cores": ({"cpu": 64}, 403, "cpu"),
})
def test_bad_request_is_refused_by_name(fleet, fields, status, mention):
    reply = described(fleet, "POST", "/v1/builds", {"name": "x", "template": "base", **fields})
    assert reply.status == status and mention in reply.json()["detail"], reply.body


@table("steps", {"too long": [{"work_folder": "a/" * 400}] * 500, "unknown variable": [{"work_folder": "$GOPATH"}]})
def test_path_that_cannot_be_worked_out_fails_the_build(fleet, steps):
    assert "the path" in failure(fleet, "x", template="base", steps=steps)["error"]


def test_builds_of_one_name_keep_their_own_archives(fleet):
    paths = {tag: begin(fleet, f"twin:{tag}", template="base", steps=[{"archive": "code", "to": "."}]) for tag in "ab"}
    for tag, path in paths.items():
        assert described(fleet, "PUT", f"{path}/archives/code", layer(entry("tag", tag.encode()))).status == 204
    for tag, path in paths.items():
        assert ended(fleet, path)["state"] == "ready"
        assert Sandbox(fleet, template=f"twin:{tag}").read("tag") == tag.encode()


def test_image_gets_nothing_of_the_hosts(registry, web, tmp_path):
    """Not its logins, not a server that only it can reach, and not the place of the guest."""
    write_files(tmp_path, {".docker/config.json": json.dumps(
        {"auths": {registry.address: {"auth": b64(f"{USER}:{PASSWORD}".encode())}}}), "shared/file": ""})
    with web_server(tmp_path) as unlisted, web_server(tmp_path) as luring:
        settings = config(registry, web).replace('registries = [', f'registries = ["{luring.address}", ')
        settings += f'\n[templates.workspace.mounts]\n"/data" = "{tmp_path}/shared"'
        (tmp_path / "daemon").mkdir()
        with serving(tmp_path / "daemon", settings, env={"HOME": str(tmp_path)}) as daemon:
            assert "Fetching" in failure(daemon, "x", image=registry.image)["error"]

            kind = "application/vnd.oci.image"
            blob = {"digest": digest(b"{}"), "size": 2, "urls": [f"{unlisted.url}/inner"]}
            manifest = {"schemaVersion": 2, "config": {"mediaType": f"{kind}.config.v1+json", **blob}, "layers": []}
            luring.replies = {"/v2/": (200, b"{}"), "/v2/lure/manifests/1": (
                200, json.dumps(manifest).encode(), ("Content-Type", f"{kind}.manifest.v1+json"))}
            failure(daemon, "x", image=f"{luring.address}/lure:1")
            assert "/v2/lure/manifests/1" in [each.path for each in luring.seen] and unlisted.seen == []

            luring.seen.clear()
            done = failure(daemon, "x", image=registry.image, **LOGIN, steps=[
                {"run": f"wget -q {luring.url}/v2/ || ln -s /sandfleet /data", "user": "root"}])
            assert "a link in /data" in done["error"] and luring.seen == []


def test_flood_of_output_is_cut_and_keeps_its_end(fleet):
    path = begin(fleet, "loud", template="base", steps=[{"run": "seq 100000; exit 1"}])
    ended(fleet, path)
    lines = []
    while page := described(fleet, "GET", path, from_line=len(lines)).json()["log"]:
        lines += page
    assert "100000" in lines[-3:] and len(lines) < 50_000 and sum(map(len, lines)) < MIB


def test_build_can_be_cancelled(fleet, base):
    path = begin(fleet, "slow", **base, steps=[{"run": "echo begun; sleep 600"}])
    await_line(fleet, path, "begun")
    assert described(fleet, "DELETE", path).status == 204
    assert "cancelled" in ended(fleet, path)["error"]
    wait_for(lambda: not list((fleet.data_dir / "worker/images").glob("drafts/*")), "the draft's removal")
    wait_for(lambda: fleet.pool("workspace")["busy"] == 0, "the end of the build's sandbox")


def test_templates_outlast_restarts_and_builds_do_not(registry, web, tmp_path):
    """Without CRIU, each sandbox runs the start command itself."""
    slow = [{"run": "echo begun; sleep 600"}]
    with serving(tmp_path, config(registry, web, "max_builds = 2") + "\n[snapshots]\nmax_ttl_s = 0.001") as daemon:
        done = build(daemon, "kept", image=registry.image, **LOGIN, **SERVER)
        layers_of_kept = layers_in(daemon)
        build(daemon, "deleted", image=registry.image, **LOGIN)
        assert len(layers_in(daemon)) == len(layers_of_kept) + 1
        first = begin(daemon, "cut", template="base", steps=slow)
        second = begin(daemon, "cut", template="base")
        build(as_tenant(daemon, "other"), "passes", template="base")
        await_line(daemon, first, "begun")
        assert daemon.get(second)["state"] == "waiting"
        daemon.restart(signal.SIGKILL)
        assert daemon.get("/v1/sandboxes")["sandboxes"] == []
        assert daemon.get(f"/templates/kept/builds/{done['id']}/status")["status"] == "ready"

        await_line(daemon, begin(daemon, "cut", image=registry.image, **LOGIN, steps=slow), "begun")
        daemon.restart(signal.SIGINT)
        assert [each["name"] for each in templates_of(daemon)] == ["deleted", "kept"]
        described(daemon, "DELETE", "/v1/templates/deleted")
        wait_for(lambda: layers_in(daemon) == layers_of_kept, "the removal of the other template's layer")
        sandbox = Sandbox(daemon, template="kept")
        assert not sandbox.made["memory"] and sandbox.output(IS_SERVING).split()[::2] == ["hello", "1"]

        daemon.reload(config(registry, web, "build_timeout_s = 0.5"))
        assert "build_timeout_s" in failure(daemon, "late", template="base", steps=slow)["error"]


def amazons_login(seen):
    """ECR's GetAuthorizationToken, for the key AKID with the secret a/b+c, in eu-west-1."""
    def sha256(text):
        return hashlib.sha256(text).hexdigest()

    scope, names, signature = re.search(r"AKID/(\S+), SignedHeaders=(\S+), Signature=(\w+)",
                                        seen.headers["Authorization"]).groups()
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    request = "\n".join([seen.method, seen.path, "", headers, names, sha256(seen.body)])
    signed = "\n".join(["AWS4-HMAC-SHA256", seen.headers["X-Amz-Date"], scope, sha256(request.encode())])
    key = b"AWS4a/b+c"
    for part in [*scope.split("/"), signed]:
        key = hmac.digest(key, part.encode(), "sha256")
    is_valid = key.hex() == signature and "/eu-west-1/ecr/" in scope
    if not is_valid or not seen.headers["X-Amz-Target"].endswith(".GetAuthorizationToken"):
        return 400, b'{"__type": "InvalidSignatureException"}'
    return 200, json.dumps({"authorizationData": [{"authorizationToken": b64(f"{USER}:{PASSWORD}".encode())}]}).encode()


def test_sdk_builds_templates(fleet, registry, web, tmp_path):
    need_clients()
    need_program("curl")
    web.replies["/ecr"] = amazons_login
    run_with_sdk(as_tenant(fleet, "sdk"), CLIENTS / "builds.mjs", IMAGE=registry.image,
                 LOGIN=f"{USER}:{PASSWORD}", CONTEXT=str(tmp_path))
