"""Templates built from images and Dockerfiles, with the real skopeo and buildah and a registry on loopback."""

import base64
import json
import os
import re
import shutil
import signal
import subprocess
import tarfile
import threading

import pytest

from harness import BINARY, MIB, cli, config_with, environment, in_parallel, need_program, serving, table
from images import (PASSWORD, USER, busybox_layer, digest, entry, layer, link, node_layer, python_layer,
                    running_registry, skopeo_copy, solve_a_task, tools, write_files, write_image)
from leases import Sandbox
from servers import web_server
from test_template_build import write_wheel

pytestmark = pytest.mark.xdist_group("images")

NOBODY = 65534
IDLE = "[host]\novercommit = 8\n[templates.workspace]\nwarm_min = 0\n"


class Builder:
    """Runs `sandfleet template` on the data folder that a daemon in `folder` would have."""

    def __init__(self, folder):
        tools()
        self.folder, self.data = folder, folder / "data"
        self.store = self.data / "worker/images"
        self.env = environment(SANDFLEET_DATA_DIR=str(self.data))
        self.configure("")

    def configure(self, text):
        (self.folder / "build.toml").write_text(text)

    def template(self, *arguments, **options):
        return cli("template", *arguments, "--config", self.folder / "build.toml", env=self.env, **options)

    def attempt(self, *arguments, **options):
        return self.template("build", *arguments, **options)

    def build(self, *arguments, **options):
        done = self.attempt(*arguments, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stderr.decode()

    def refusal(self, *arguments, **options):
        """The error of a build that must fail, and change nothing."""
        before = self.state()
        done = self.attempt(*arguments, **options)
        assert done.returncode == 1 and self.state() == before, done.stderr.decode()
        return done.stderr.decode()

    def layers(self):
        return {f"sha256:{each.name}" for each in self.store.glob("layers/*")}

    def state(self):
        definitions = {each.name: each.read_text() for each in self.data.glob("templates/*")}
        return definitions, self.layers(), list(self.store.glob("drafts/*"))


@pytest.fixture
def builder(tmp_path):
    return Builder(tmp_path)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(scope="module")
def with_old_template(tmp_path_factory):
    """A builder whose data folder has the template `mine`, for builds that must fail."""
    builder = Builder(tmp_path_factory.mktemp("old"))
    builder.build("mine", "--image", write_image(builder.folder / "image", [busybox_layer()]))
    builder.configure("[images]\nmax_mib = 16\nmax_files = 500\nkeep_unused_mib = 0")
    return builder


def note(text):
    return layer(entry("note", text.encode()))


def test_image_keeps_its_settings_owners_links_and_whiteouts(builder, start_daemon, tmp_path):
    lower = layer(entry("app/"), entry("app/deleted"), entry("app/emptied/"), entry("app/emptied/old"))
    upper = layer(
        entry("app/", uid=1234, gid=1234), entry("app/.wh.deleted"), entry("app/emptied/"),
        entry("app/emptied/.wh..wh..opq"), entry("app/emptied/new"), entry("app/tool", mode=0o4750, uid=7, gid=8),
        entry("app/twin", type=tarfile.LNKTYPE, linkname="app/tool", mode=0o4750, uid=7, gid=8),
        link("app/link", "tool"), entry("app/disk", type=tarfile.BLKTYPE, devmajor=7, mode=0o666))
    image = write_image(tmp_path / "image", [busybox_layer(), layer(), lower, layer(), upper], User="app",
                        WorkingDir="/app/", Env=["PATH=/bin", 'WORD=a="b" é', "odd.name=1"])
    assert "odd.name" in builder.build("mine", "--image", image)
    daemon = start_daemon("[templates.mine.env]\nMORE = 'stated'", templates=())
    sandbox = Sandbox(daemon, template="mine")
    assert sandbox.output('echo "$(id -un) $PWD $HOME $PATH $WORD $MORE"') == 'app /app /home/app /bin a="b" é stated\n'
    assert sandbox.output("find . | sort").split() == [".", "./emptied", "./emptied/new", "./link", "./tool", "./twin"]
    assert sandbox.output("stat -L -c '%u:%g %a %h' link") == "7:8 4750 2\n"
    assert daemon.output("echo $WORD", "mine") == 'a="b" é\n'


def test_archives_build_at_once_share_layers_and_move_with_the_data_folder(builder, tmp_path):
    names = ("docker-archive", "oci-archive")
    for name in names:
        skopeo_copy(write_image(tmp_path / name, [busybox_layer(), note(name)]), f"{name}:{tmp_path}/{name}.tar")
    in_parallel(lambda name: builder.build(name, "--image", f"{name}:{name}.tar", cwd=tmp_path), names, 2)
    assert builder.layers() == {digest(each) for each in (busybox_layer(), *map(note, names))}

    (moved := tmp_path / "moved").mkdir()
    builder.data.rename(moved / "data")
    with serving(moved, config_with(templates=())) as daemon:
        for name in names:
            assert Sandbox(daemon, template=name).output("echo $(id -u) $PWD $(cat /note)") == f"0 / {name}\n"
            assert Sandbox(daemon, template=name).output("id -un", user="app") == "app\n"


def test_run_works_although_the_images_user_cannot_write_in_its_work_folder(builder, start_daemon, tmp_path):
    builder.build("mine", "--image", write_image(tmp_path / "image", [busybox_layer()], User="app"))
    result = start_daemon(templates=()).run("id -un; cat data/given; touch new", "mine",
                                            files=[{"path": "data/given", "content": "kept"}])
    assert result["stdout"] == "app\nkept" and "Permission denied" in result["stderr"]


def test_image_is_read_only_under_a_template_for_short_runs(builder, start_daemon, tmp_path):
    image = write_image(tmp_path / "image", [busybox_layer(), note("kept")], User="app", WorkingDir="/app")
    builder.build("mine", "--image", image, "--extends", "shell")
    result = start_daemon(templates=()).run("echo $PWD $(cat /note); echo > /note", "mine")
    assert result["stdout"] == "/work kept\n" and "Read-only" in result["stderr"]


@table("extends", {"writable": "workspace", "read-only": "shell"})
def test_busybox_sees_its_sandboxs_size(builder, start_daemon, tmp_path, extends):
    builder.build("mine", "--image", write_image(tmp_path / "image", [busybox_layer()]), "--extends", extends)
    daemon = start_daemon("[templates.mine]\nmemory_mib = 192", templates=())
    # By their paths, since the shell of this BusyBox, unlike Alpine's, prefers its own applets to those on PATH.
    code = "unset OMP_NUM_THREADS; /bin/nproc; for unit in '' -b -mt -h; do /bin/free $unit | grep Mem; done"
    cpus, *memory, titles, _, swap = daemon.output(f"{code}; /bin/free", "mine").splitlines()
    assert cpus == "1" and [line.split()[1] for line in memory] == ["196608", "201326592", "192", "192.0M"]
    real = subprocess.check_output([tools() / "busybox", "free"], text=True).splitlines()
    assert titles == real[0] and [len(memory[0]), len(swap)] == [len(line) for line in real[1:]]


def test_registry_takes_a_password_and_is_not_asked_for_a_layer_twice(builder, registry):
    first, second = (registry.push(name, [busybox_layer(), note(name)]) for name in ("first", "second"))
    assert "authentication required" in builder.refusal("first", "--image", first)
    builder.build("first", "--image", first, *registry.login, stdin=f"{PASSWORD}\r\n".encode())
    with registry.without_layer(busybox_layer()):
        builder.build("second", "--image", second, *registry.login, stdin=PASSWORD.encode())
    assert len(builder.layers()) == 3
    assert subprocess.run(["grep", "-rq", PASSWORD, builder.data]).returncode == 1


def test_authfile_has_the_credentials_for_an_image_and_for_a_dockerfiles_base(builder, registry, tmp_path):
    need_program("buildah")

    def authfile(password):
        secret = base64.b64encode(f"{USER}:{password}".encode()).decode()
        (tmp_path / "config.json").write_text(json.dumps({"auths": {registry.address: {"auth": secret}}}))
        return "--authfile", tmp_path / "config.json"

    image, base = (registry.push(name, [busybox_layer(), note(name)]) for name in ("locked", "locked-base"))
    context = write_files(tmp_path / "context", {"Dockerfile": f"FROM {base}\nRUN grep locked-base /note\n"})
    assert "authentication required" in builder.refusal("mine", "--image", image, *authfile("wrong"))
    builder.build("mine", "--image", image, *authfile(PASSWORD))
    builder.build("built", "--dockerfile", context / "Dockerfile", *authfile(PASSWORD))
    assert {digest(note("locked")), digest(note("locked-base"))} <= builder.layers()


@table("layers, fields, cause", {
    "another architecture": ([], {"architecture": "s390x"}, "is for linux/s390x"),
    "too many layers": ([layer()] * 128, {}, "129 layers"),
    "too many bytes": ([layer(entry("zeros", bytes(17 * MIB)))], {}, "images.max_mib"),
    "too many files": ([layer(*(entry(f"{number}") for number in range(500)))], {}, "images.max_files"),
    "an owner out of range": ([layer(entry("odd", uid=70000))], {}, "odd belongs to 70000:0"),
    "not a tar file": ([note("fine"), b"rubbish" * 100], {}, "cannot unpack the image"),
    "folders nested too deeply": ([layer(entry("a/" * 1500))], {}, "nested"),
    "an unknown user": ([], {"User": "gh\x1bost"}, "USER, gh"),
    "no interpreter": ([layer(entry("bin/.wh.sh"))], {}, "none of python3"),
    "a broken Python": ([layer(entry("bin/python3", b"#!/bin/sh\necho broken; exit 1", mode=0o755))], {}, "broken"),
})
def test_bad_image_is_refused_and_changes_nothing(with_old_template, tmp_path, layers, fields, cause):
    error = with_old_template.refusal("mine", "--image", write_image(tmp_path, [busybox_layer(), *layers], **fields))
    assert cause in error and "\x1b" not in error


def test_layer_cannot_pose_as_another_or_write_outside_its_folder(with_old_template, tmp_path):
    posing = write_image(tmp_path / "posing", [note("false")], diff_ids=[digest(note("true"))])
    assert "is not what its config says" in with_old_template.refusal("mine", "--image", posing)
    (outside := tmp_path / "outside").mkdir()
    for name, entries in {"above": [entry(f"{'../' * 12}{outside}/file")],
                          "through": [link("door", outside), entry("door/other")]}.items():
        with_old_template.refusal("mine", "--image", write_image(tmp_path / name, [layer(*entries)]))
    assert list(outside.iterdir()) == []


def test_images_text_stays_text_in_its_template(builder, start_daemon, tmp_path):
    text = "x'''\n[mounts]\n'/data' = '/srv'\n#"
    builder.build("mine", "--image", write_image(tmp_path / "image", [busybox_layer()], Env=[f"zz={text}"]))
    sandbox = Sandbox(start_daemon(templates=()), template="mine")
    assert sandbox.output('printf %s "$zz"; test ! -e /data') == text


def test_link_cannot_choose_the_folder_that_a_build_reads(builder, tmp_path):
    private = write_files(tmp_path / "private", {"file": ""})
    (tmp_path / "requirements.txt").symlink_to(private / "file")
    for flags in ([], ["--image", write_image(tmp_path / "image", [busybox_layer()])]):
        assert "link to another folder" in builder.refusal("mine", "--requirements", tmp_path / "requirements.txt",
                                                           *flags)


def test_image_does_not_fill_the_disk(builder, tmp_path):
    image = write_image(tmp_path / "image", [layer(entry("zeros", bytes(60 * MIB)))])
    builder.data.mkdir()
    on_small_disk = 'mount -t tmpfs -o size=140m small "$SANDFLEET_DATA_DIR"; "$@" || du -sm "$SANDFLEET_DATA_DIR"'
    done = subprocess.run(["unshare", "--mount", "sh", "-ec", on_small_disk, "sh", BINARY, "template", "build", "mine",
                           "--image", image], env=builder.env, capture_output=True, text=True)
    assert "has no room for the image" in done.stderr and int(done.stdout.split()[0]) <= 1


def test_unused_images_are_collected_under_the_budget(builder, start_daemon, tmp_path):
    large = {name: layer(entry("note", name.encode()), entry("zeros", bytes(600_000))) for name in "abc"}

    def build(name):
        builder.build("mine", "--image", write_image(tmp_path / name, [busybox_layer(), large[name]]))

    def kept():
        return "".join(name for name in large if digest(large[name]) in builder.layers())

    def remove():
        builder.configure("[images]\nkeep_unused_mib = 0")
        assert builder.template("remove", "mine").returncode == 0

    build("a")
    daemon = start_daemon(templates=())
    sandbox = Sandbox(daemon, template="mine")
    remove()
    assert kept() == "a" and sandbox.output("cat /note") == "a"
    sandbox.call("DELETE")
    daemon.stop()

    builder.configure("[images]\nkeep_unused_mib = 1")
    build("b")
    assert kept() == "ab"
    build("c")
    assert kept() == "bc"
    remove()
    assert builder.layers() == set()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_stopped_build_leaves_nothing_for_good(with_old_template, tmp_path, ending):
    builder, before, over = with_old_template, with_old_template.state(), threading.Event()
    with web_server(tmp_path) as stalled:
        stalled.replies = {"/v2/": (200, b"{}"), "/v2/x/manifests/1": lambda _: over.wait() and (404, b"")}
        command = [BINARY, "template", "build", "mine", "--image", f"{stalled.address}/x:1"]
        with subprocess.Popen(command, env=builder.env, stderr=subprocess.PIPE) as build:
            try:
                assert b"Fetching" in build.stderr.readline()
                builder.template("remove", "other")
                assert len(list(builder.store.glob("drafts/*"))) == 1, "a live build's draft is not collected"
            finally:
                build.send_signal(ending)
                build.wait()
                over.set()
    assert build.returncode == (1 if ending == signal.SIGINT else -ending)
    builder.template("remove", "other")
    assert builder.state() == before


def test_root_builds_for_an_unprivileged_daemon_and_follows_none_of_its_links(builder, tmp_path):
    image = write_image(tmp_path / "image", [busybox_layer()])
    (elsewhere := tmp_path / "elsewhere").mkdir()
    elsewhere.chmod(0o755)
    builder.data.mkdir(mode=0o700)
    os.chown(builder.data, NOBODY, NOBODY)
    for name in ("templates", "worker"):
        (builder.data / name).symlink_to(elsewhere)
        assert "not a link" in builder.refusal("mine", "--image", image)
        (builder.data / name).unlink()
    assert list(elsewhere.iterdir()) == []

    builder.build("mine", "--image", image)
    assert (builder.data / "templates").stat().st_uid == NOBODY
    assert (builder.data / "templates/mine.toml").stat().st_mode & 0o777 == 0o644
    assert builder.store.stat().st_mode & 0o777 == 0o700

    (tmp_path / "requirements.txt").touch()
    builder.build("packages", "--requirements", tmp_path / "requirements.txt")
    (files,) = builder.data.glob("templates/packages@*/files")
    assert f'packages = "{files.parent.name}/files"' in (builder.data / "templates/packages.toml").read_text()

    done = subprocess.run(["unshare", "--user", BINARY, "template", "build", "mine", "--image", image], env=builder.env,
                          capture_output=True)
    assert b"need root" in done.stderr


def test_harness_solves_a_task_in_an_image_from_a_dockerfile(builder, registry, start_daemon, tmp_path):
    need_program("buildah")
    with web_server(tmp_path) as mirror:
        daemon = start_daemon(f"{IDLE}network = ['localhost:{mirror.port}']", templates=("workspace",))
        solve_a_task(daemon, builder.attempt, registry, mirror, tmp_path)


def test_dockerfile_has_stages_arguments_and_only_the_network_it_is_given(builder, registry, start_daemon, tmp_path):
    need_program("buildah")
    registry.push("staged", [busybox_layer()])
    extra = registry.push("extra", [note("extra")])
    with web_server(tmp_path) as allowed, web_server(tmp_path) as other:
        allowed.replies["/word"] = (200, b"fetched")
        # The context has the data folder in it, and the Dockerfile is as Windows saves it.
        write_files(tmp_path, {".dockerignore": "*\n!data\n!wanted\n", "wanted": "wanted", "Dockerfile": f"""
            \ufeffARG REGISTRY
            ARG BASE=${{REGISTRY}}/staged:${{TAG:-1}}
            FROM $BASE AS first
            RUN wget -q -O /word http://localhost:{allowed.port}/word && \\
                ! wget -q -O - {other.url} && ! chroot / true && ! mount -t tmpfs none /tmp
            RUN cat /proc/self/uid_map > /ids
            from $BASE
            COPY --from=first /word /ids /
            COPY --from={extra} /note /
            COPY . /context
            RUN rm /bin/vi
            USER app
            RUN echo "said by $(id -un)" $((1 <<2))
        """.replace("\n", "\r\n").lstrip()})
        flags = ("--dockerfile", tmp_path / "Dockerfile", "--build-arg", f"REGISTRY={registry.address}",
                 *registry.login)
        output = builder.build("mine", *flags, "--network", f"localhost:{allowed.port}", stdin=PASSWORD.encode())
        assert "said by app" in output and other.seen == []
        assert digest(busybox_layer()) in builder.layers() and len(builder.layers()) == 2

        with registry.without_layer(busybox_layer()):
            assert "the build failed" in builder.refusal("mine", *flags, stdin=PASSWORD.encode())
        assert len(allowed.seen) == 1

    sandbox = Sandbox(start_daemon(templates=()), template="mine")
    assert sandbox.output("cat /word /note; ls /context; test ! -L /bin/vi") == "fetchedextrawanted\n"
    assert sandbox.output("cat /ids").split()[:2] != ["0", "0"]


def test_requirements_become_a_layer_that_a_warm_interpreter_preloads(builder, start_daemon, tmp_path):
    need_program("buildah")
    image = write_image(tmp_path / "image", [busybox_layer(), python_layer()], User="app", Env=["PYTHONPATH=/pip.whl"])
    (project := tmp_path / "project").mkdir()
    write_wheel(project, "word = 'hello'")
    builder.build("mine", "--image", image, "--requirements", project / "requirements.txt", "--preload", "greeter",
                  "--network", "none")
    assert len(builder.layers()) == 3
    code = "import os, sys; print(sys.modules['greeter'].word, os.getuid(), os.getcwd())"
    assert start_daemon(templates=()).output(code, "mine") == "hello 1234 /\n"


def test_package_json_becomes_a_layer(builder, start_daemon, tmp_path):
    need_program("buildah")
    image = write_image(tmp_path / "image", [busybox_layer(), node_layer()], User="app")
    project = write_files(tmp_path / "project", {
        "package.json": '{"dependencies": {"greeter": "file:greeter"}}',
        "greeter/package.json": '{"name": "greeter", "version": "1.0.0", "bin": {"greet": "a.js", "node": "a.js"}}',
        "greeter/a.js": "#!/usr/bin/env node\nrequire('.')",
        "greeter/index.js": "console.log('hello')"})
    builder.build("mine", "--image", image, "--package-json", project / "package.json", "--network", "none")
    assert len(builder.layers()) == 3
    sandbox = Sandbox(start_daemon(templates=()), template="mine")
    assert sandbox.output("cd /tmp && node -e 'require(`greeter`)' && greet") == "hello\nhello\n"


@table("text, cause", {
    "no FROM": (b"RUN true", "has no FROM"),
    "UTF-16": ("FROM scratch".encode("utf-16"), "UTF-16"),
    "a base in the host's files": (b"FROM oci:/var/lib/image:1", "not the name of an image in a registry"),
    "a missing argument": (b"ARG BASE\nFROM $BASE", "--build-arg"),
})
def test_bad_dockerfile_is_refused(with_old_template, tmp_path, text, cause):
    (tmp_path / "Dockerfile").write_bytes(text)
    assert cause in with_old_template.refusal("mine", "--dockerfile", tmp_path / "Dockerfile")


def test_target_stage_is_built_from_another_context_and_its_steps_have_limits(builder, start_daemon, tmp_path):
    need_program("buildah")
    (context := tmp_path / "context").mkdir()
    shutil.copy(tools() / "busybox", context)
    write_files(tmp_path, {"Dockerfile": """
        FROM scratch AS small
        COPY busybox /bin/busybox
        RUN ["/bin/busybox", "ln", "-s", "busybox", "/bin/sh"]
        FROM small AS greedy
        RUN busybox dd if=/dev/zero of=/dev/null bs=1500M count=1
        FROM small AS crowded
        RUN for each in $(busybox seq 400); do busybox sleep 100 & done
    """})
    flags = ("--dockerfile", tmp_path / "Dockerfile", "--context", context, "--target")
    builder.build("mine", *flags, "small")
    assert re.search("out_of_memory|status 137|killed", builder.refusal("mine", *flags, "greedy"), re.I)
    assert "can't fork" in builder.refusal("mine", *flags, "crowded")
    assert start_daemon(templates=()).output("echo small", "mine") == "small\n"


def test_steps_that_never_end_are_stopped(builder, tmp_path):
    need_program("buildah")
    context = write_files(tmp_path / "context", {"Dockerfile": """
        FROM scratch
        COPY busybox /
        RUN ["/busybox", "sleep", "1000"]
    """})
    shutil.copy(tools() / "busybox", context)
    builder.configure("[images]\nbuild_timeout_s = 1")
    assert "images.build_timeout_s" in builder.refusal("mine", "--dockerfile", context / "Dockerfile")
