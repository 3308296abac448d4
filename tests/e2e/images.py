"""Small images made of BusyBox, a real registry on loopback, and the work of an evaluation harness on such an image."""

import contextlib
import functools
import gzip
import hashlib
import io
import json
import os
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

from harness import need, need_program, need_root, source, wait_for
from leases import Sandbox

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
USER, PASSWORD = "tester", "open-sesame"
PASSWORD_HASH = "$2b$04$En86UiCIG2xsiozMDn.I5u1GbEcGVifCTtTbztVK8l5sBhkweFwF2"  # bcrypt's, at its lowest cost.


@functools.cache
def tools():
    """The folder with `busybox` and `docker-registry`. A machine without apt can name one in IMAGE_TEST_TOOLS."""
    need_root()
    need_program("skopeo")
    script = Path(__file__).parents[2] / "scripts/image-test-tools"
    folder = os.environ.get("IMAGE_TEST_TOOLS") or subprocess.run([script], stdout=subprocess.PIPE, text=True).stdout
    need(folder, "Debian's docker-registry and busybox-static")
    return Path(folder.strip())


def entry(name, content=b"", **fields):
    """A member of a layer. `fields` are those of a TarInfo. A name that ends with a slash is a folder."""
    member = tarfile.TarInfo(name)
    member.size = len(content)
    if name.endswith("/"):
        member.type, member.mode = tarfile.DIRTYPE, 0o755
    for field, value in fields.items():
        setattr(member, field, value)
    return member, content


def link(name, target):
    return entry(name, type=tarfile.SYMTYPE, linkname=str(target))


def layer(*entries):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as tar:
        for member, content in entries:
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


@functools.cache
def busybox_layer():
    """Like Alpine, it has no bash, no Python and no glibc."""
    program = tools() / "busybox"
    applets = set(subprocess.check_output([program, "--list"], text=True).split()) - {"busybox"}
    return layer(
        entry("bin/"), entry("bin/busybox", program.read_bytes(), mode=0o755),
        *(link(f"bin/{name}", "/bin/busybox") for name in sorted(applets)),
        entry("etc/"), entry("etc/passwd", b"root:x:0:0::/root:/bin/sh\napp:x:1234:1234::/home/app:/bin/sh\n"),
        entry("etc/group", b"root:x:0:\napp:x:1234:\n"),
        entry("root/", mode=0o700), entry("home/"), entry("home/app/", uid=1234, gid=1234), entry("tmp/", mode=0o1777))


@functools.cache
def python_layer():
    """The host's Python, with pip, and without the largest parts of its library."""
    program = Path(need_program("python3")).resolve()
    library = program.parents[1] / "lib" / program.name
    wheels = list(Path("/usr/share/python-wheels").glob("pip-*.whl"))
    need(wheels, "python3-venv")
    linked = subprocess.run(["ldd", program, *library.glob("lib-dynload/_ctypes.*")], capture_output=True, text=True)
    left_out = re.compile(r"/(__pycache__|config-[^/]*|distutils|lib2to3|pydoc_data|test|unittest)$")
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", dereference=True) as tar:
        tar.add(program, "usr/bin/python3")
        tar.add(library, filter=lambda member: None if left_out.search(member.name) else member)
        tar.add(wheels[0], "pip.whl")
        for path in set(re.findall(r"(/\S+) \(", linked.stdout)):
            tar.add(path)
    return packed.getvalue()


def node_layer():
    """The host's Node and npm. Debian's packages keep their modules in /usr/share/nodejs."""
    program, npm = (Path(need_program(name)).resolve() for name in ("node", "npm"))
    linked = subprocess.check_output(["ldd", program], text=True)
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", dereference=True) as tar:
        tar.add(program, "usr/bin/node")
        tar.addfile(link("usr/bin/npm", npm)[0])
        tar.addfile(link("usr/bin/env", "/bin/busybox")[0])
        for path in set(re.findall(r"(/\S+) \(", linked)):
            tar.add(path)
        tar.dereference = False
        tar.add(npm.parents[2] if npm.is_relative_to("/usr/share/nodejs") else npm.parents[1])
    return packed.getvalue()


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


@functools.cache
def compressed(content):
    return gzip.compress(content, compresslevel=1, mtime=0)


def write_image(folder, layers, architecture=ARCHITECTURE, diff_ids=None, **config):
    """Writes an OCI layout, and returns its reference. `config` has such as User and Env."""
    (blobs := folder / "blobs/sha256").mkdir(parents=True, exist_ok=True)

    def add(kind, content):
        (blobs / digest(content).partition(":")[2]).write_bytes(content)
        return {"mediaType": f"application/vnd.oci.image.{kind}", "digest": digest(content), "size": len(content)}

    record = {"os": "linux", "architecture": architecture, "config": config, "history": [{} for _ in layers],
              "rootfs": {"type": "layers", "diff_ids": diff_ids or [digest(each) for each in layers]}}
    manifest = {"schemaVersion": 2, "config": add("config.v1+json", json.dumps(record).encode()),
                "layers": [add("layer.v1.tar+gzip", compressed(each)) for each in layers]}
    tagged = add("manifest.v1+json", json.dumps(manifest).encode())
    tagged["annotations"] = {"org.opencontainers.image.ref.name": "1"}
    (folder / "index.json").write_text(json.dumps({"schemaVersion": 2, "manifests": [tagged]}))
    (folder / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return f"oci:{folder}:1"


def skopeo_copy(*arguments):
    """The variables keep root's skopeo from making a cache in /var/lib/containers."""
    with tempfile.TemporaryDirectory() as cache:
        subprocess.run(["skopeo", "copy", "--quiet", *arguments], check=True,
                       env=os.environ | {"_CONTAINERS_ROOTLESS_UID": "1", "XDG_DATA_HOME": cache})


class Registry:
    """Docker's registry, over plain HTTP. It lets in only USER, with PASSWORD."""

    def __init__(self, folder):
        self.folder, self.log = folder, folder / "log"
        self.address = wait_for(lambda: re.search(r"listening on (127\.0\.0\.1:\d+)", self.log.read_text()),
                                "the registry")[1]
        self.login = ("--login", f"{USER}@{self.address}")

    def push(self, name, layers, **config):
        """Returns the image's reference."""
        image = write_image(self.folder / "layouts" / name, layers, **config)
        skopeo_copy("--dest-tls-verify=false", f"--dest-creds={USER}:{PASSWORD}", image,
                    f"docker://{self.address}/{name}:1")
        return f"{self.address}/{name}:1"

    @contextlib.contextmanager
    def without_layer(self, content):
        """Meanwhile, a request for that layer fails."""
        name = digest(compressed(content)).partition(":")[2]
        blob = self.folder / "docker/registry/v2/blobs/sha256" / name[:2] / name / "data"
        hidden = blob.rename(blob.with_name("hidden"))
        try:
            yield
        finally:
            hidden.rename(blob)


@contextlib.contextmanager
def running_registry(folder):
    (folder / "passwords").write_text(f"{USER}:{PASSWORD_HASH}\n")
    (folder / "config.yml").write_text(json.dumps({
        "version": "0.1", "storage": {"filesystem": {"rootdirectory": str(folder)}}, "http": {"addr": "127.0.0.1:0"},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "passwords")}}}))
    with (folder / "log").open("w") as log:
        server = subprocess.Popen([tools() / "docker-registry", "serve", folder / "config.yml"], stdout=log, stderr=log)
    try:
        yield Registry(folder)
    finally:
        server.kill()
        server.wait()


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(source(text).encode())
    return folder


def debian_package(folder):
    """A package with the program `expect-equal`, which the repository's tests need."""
    write_files(folder / "package", {
        "DEBIAN/control": "Package: checker\nVersion: 1\nArchitecture: all\nMaintainer: tests\nDescription: checks\n",
        "usr/bin/expect-equal": '#!/bin/sh\n[ "$1" = "$2" ] && echo passed || { echo "got $1"; exit 1; }\n'})
    subprocess.run(["chmod", "-R", "755", folder / "package"], check=True)
    subprocess.run(["dpkg-deb", "-Zgzip", "--build", folder / "package", folder / "checker.deb"], check=True,
                   capture_output=True)
    return (folder / "checker.deb").read_bytes()


def solve_a_task(daemon, build, registry, mirror, folder):
    """Builds the template `task` from a Dockerfile, and uses it as a SWE-bench harness would.

    `build(*arguments, stdin)` runs `sandfleet template build` on the daemon's data folder. `mirror` is a web_server(),
    and the daemon's config must give `workspace`, which `task` extends, the network "localhost:PORT" for it.
    """
    mirror.replies["/checker.deb"] = (200, debian_package(folder))
    context = write_files(folder / "context", {
        "Dockerfile": f"""
            FROM {registry.push("base", [busybox_layer()])}
            COPY --chown=app:app repository /testbed
            RUN mkdir -p /var/lib/dpkg/info && touch /var/lib/dpkg/status
            ENV MIRROR=http://localhost:{mirror.port}
            USER app
            WORKDIR /testbed
        """,
        "repository/add.sh": "echo $(($1 - $2))\n",
        "repository/test.sh": 'expect-equal "$(sh add.sh 2 3)" 5\n'})
    done = build("task", "--dockerfile", context / "Dockerfile", *registry.login, stdin=PASSWORD.encode())
    assert done.returncode == 0, done.stderr.decode()

    first = Sandbox(daemon, template="task")
    install = 'wget -q -O /tmp/checker.deb "$MIRROR/checker.deb" && dpkg -i /tmp/checker.deb'
    assert first.run(install)["status"] == "error"
    first.output(f"rm /tmp/checker.deb; {install}", user="root")
    assert first.run("sh test.sh")["stdout"] == "got -1\n"
    first.write("/tmp/fix", b"--- a/add.sh\n+++ b/add.sh\n@@ -1 +1 @@\n-echo $(($1 - $2))\n+echo $(($1 + $2))\n")
    assert first.output("patch -p1 < /tmp/fix > /dev/null && sh test.sh") == "passed\n"

    second = Sandbox(daemon, template="task")
    assert second.output("sh add.sh 2 3; ls -A /tmp; which expect-equal; cat /var/lib/dpkg/status") == "-1\n"
    for sandbox in (first, second):
        sandbox.call("DELETE")
