"""Has a build of commit 87e5939 write a data folder, and stores that folder beside this file.

    files/        the data folder, without the ledger, Python's caches, and the programs in the template `image`
    ledger.sql    a dump of the ledger, as the killed daemon left it
    client.json   what its clients were told: keys, which open only this folder, and ids

Run it as root, in a mount namespace, which gives the folder a path that is the same on every machine:

    scripts/with-cgroup unshare --mount sh -c 'mount -t tmpfs tmpfs /srv && python3 PATH/TO/record.py OLD_BINARY'
"""

import contextlib
import io
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
import time
import urllib.request
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
BINARY = Path(sys.argv[1]).resolve()
DATA = Path("/srv/sandfleet")
ENV = {"PATH": os.defpath, "SANDFLEET_DATA_DIR": str(DATA), "PIP_NO_INDEX": "1"}
CONFIG = """
host = {memory_mib = 1024, usd_per_hour = 3600}
[templates]
python = {warm_min = 1, warm_max = 2}
on-disk = {extends = "python", storage = "disk", warm_max = 0}
python-data.enabled = false
javascript.enabled = false
shell.enabled = false
workspace.enabled = false
browser.enabled = false
"""


def wait_for(probe):
    for _ in range(600):
        if probe():
            return
        time.sleep(0.1)
    raise TimeoutError


def open_ledger():
    return contextlib.closing(sqlite3.connect(f"file:{DATA}/ledger.db?mode=ro", uri=True))


def query(sql):
    with open_ledger() as ledger:
        return ledger.execute(sql).fetchall()


def call(method, path, body, key=None, headers=None):
    key = key or (DATA / "admin.key").read_text().strip()
    request = urllib.request.Request((DATA / "url").read_text().strip() + path, json.dumps(body).encode(),
                                     {"Authorization": f"Bearer {key}"} | (headers or {}), method=method)
    with urllib.request.urlopen(request) as reply:
        return json.loads(reply.read() or "null")


@contextlib.contextmanager
def serving(ending):
    with subprocess.Popen([BINARY, "serve", "--listen=127.0.0.1:0", "--config=config.toml"], env=ENV) as daemon:
        try:
            wait_for((DATA / "url").exists)
            yield
        finally:
            daemon.send_signal(ending)


def build_templates():
    with zipfile.ZipFile("greeter-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("greeter.py", 'word = "hello"\n')
        wheel.writestr("greeter-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeter\nVersion: 1\n")
        wheel.writestr("greeter-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("greeter-1.dist-info/RECORD", "")
    Path("requirements.txt").write_text("./greeter-1-py3-none-any.whl\n")
    with tarfile.open("root.tar", "w", dereference=True) as tar:
        for path in ["/bin/sh", *re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))]:
            tar.add(path)
        note = tarfile.TarInfo("app/note")
        note.size, note.mode = 6, 0o600
        tar.addfile(note, io.BytesIO(b"image\n"))
    for flags in (["greeting", "--requirements=requirements.txt", "--preload=greeter"], ["image", "--rootfs=root.tar"]):
        subprocess.run([BINARY, "template", "build", *flags, "--extends=python"], env=ENV, check=True)


def use_daemons():
    """Gives the tenant `acme` some spend that is rolled up, some that is not, and some in open intervals."""
    with serving(signal.SIGINT):
        acme, globex = (call("POST", "/v1/keys", {"tenant": name, "role": "run"}) for name in ("acme", "globex"))
        call("DELETE", f"/v1/keys/{globex['id']}", {})
        key = acme["key"]
        request = {"template": "python", "code": "import time; time.sleep(1)", "labels": {"team": "é"}}
        run = call("POST", "/v1/runs", request, key, {"Idempotency-Key": "first"})
        call("POST", "/v1/tools/run_python/calls", {"arguments": {"code": "print(1)"}}, key)
        deleted = call("POST", "/v1/sandboxes", {"template": "python"}, key)
        call("DELETE", f"/v1/sandboxes/{deleted['id']}", {}, key)
        wait_for(lambda: query("SELECT 1 FROM rollups WHERE tenant = 'acme'"))
    with serving(signal.SIGKILL):
        running, paused = (call("POST", "/v1/sandboxes", {"template": name}, key) for name in ("on-disk", "python"))
        call("POST", f"/v1/sandboxes/{running['id']}/commands", {"command": "echo left > note"}, key)
        call("POST", f"/v1/sandboxes/{paused['id']}/pause", {}, key)
        call("POST", "/v1/runs", request, key)
        wait_for(lambda: query("SELECT 1 FROM sessions WHERE id = 2 AND heartbeat_us > started_us + 3e6"))
    return {"key": key, "revoked_key": globex["key"], "request": request, "idempotency_key": "first", "run": run,
            "sandboxes": [running["id"], paused["id"]]}


def store(client):
    (HERE / "client.json").write_text(json.dumps(client, indent=2) + "\n")
    with open_ledger() as ledger:
        lines = [f"PRAGMA {name} = {ledger.execute(f'PRAGMA {name}').fetchone()[0]};"
                 for name in ("journal_mode", "application_id", "user_version")]
        (HERE / "ledger.sql").write_text("\n".join([*lines, *ledger.iterdump(), ""]))
    shutil.rmtree(HERE / "files", ignore_errors=True)
    left_out = shutil.ignore_patterns("ledger.db", "ledger.db-wal", "ledger.db-shm", "__pycache__", "bin", "lib*")
    shutil.copytree(DATA, HERE / "files", ignore=left_out)


if __name__ == "__main__":
    (inputs := DATA.with_name("inputs")).mkdir()
    os.chdir(inputs)
    Path("config.toml").write_text(CONFIG)
    build_templates()
    store(use_daemons())
