"""The throwaway cluster of scripts/with-cluster, and a daemon deployed on it from deploy/kubernetes."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import host
from harness import Daemon, wait_for

STATE = Path(os.environ["TEST_CLUSTER_DIR"])
SANDBOXES = "sandfleet-sandboxes"
SANDBOX_IMAGE = "localhost/sandbox:test"
GUEST_IMAGE = "localhost/sandfleet:test"
DEPLOY = Path(__file__).parents[2] / "deploy/kubernetes"
KEY = "e2b_" + "7" * 40


def kubectl(*arguments, given=None, namespace=SANDBOXES, check=True):
    done = subprocess.run(["kubectl", "--namespace", namespace, *arguments], input=given and json.dumps(given),
                          capture_output=True, text=True, timeout=180)
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pods():
    """By the sandbox's id in its ledger."""
    listed = json.loads(kubectl("get", "pods", "-o", "json"))["items"]
    return {int(pod["metadata"]["name"].split("-")[2]): pod for pod in listed}


def sandboxes_in(daemon, state):
    sql = "SELECT sandbox_id FROM intervals WHERE duration_us IS NULL AND state = ? ORDER BY 1"
    return [row["sandbox_id"] for row in daemon.query(sql, state)]


def delete_pod(id):
    kubectl("delete", "pod", pods()[id]["metadata"]["name"], "--wait=false")


def processes_named(*argv):
    """The cluster's processes whose command lines begin so."""
    init = int((STATE / "init.pid").read_text().split()[0])
    return [each for each in host.descendants(init) if each.argv()[:len(argv)] == list(argv)]


def set_link(process, state):
    """Sets the network device of the process's pod up or down."""
    subprocess.run(["nsenter", "--net", "--target", str(process.pid), "ip", "link", "set", "eth0", state], check=True)


def assert_books_agree(daemon):
    """The pods that exist come to be just the sandboxes that the ledger has open."""
    def open_rows():
        return {row["id"] for row in daemon.query("SELECT id FROM sandboxes WHERE ended_us IS NULL")}

    wait_for(lambda: open_rows() == pods().keys() == set(sandboxes_in(daemon, "idle")), "the books to agree", 90)


class DeployedDaemon(Daemon):
    def __init__(self, folder, config):
        self.data_dir, self.key, self.authorization = folder / "data", KEY, {"Authorization": f"Bearer {KEY}"}
        self.data_dir.mkdir()
        os.chown(self.data_dir, 0, 65532)  # As fsGroup leaves a volume, though not one from hostPath.
        self.data_dir.chmod(0o2775)
        shutil.copytree(DEPLOY, folder / "base")
        (overlay := folder / "overlay").mkdir()
        (overlay / "sandfleet.toml").write_text(config)
        (overlay / "volume.yaml").write_text(json.dumps({
            "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "data"},
            "spec": {"capacity": {"storage": "20Gi"}, "accessModes": ["ReadWriteOnce"],
                     "hostPath": {"path": str(self.data_dir)}}}))
        ours = {"name": "sandfleet", "namespace": "sandfleet"}
        (overlay / "kustomization.yaml").write_text(json.dumps({
            "resources": ["../base", "volume.yaml"],
            "images": [{"name": "sandfleet", "newName": "localhost/sandfleet", "newTag": "test"}],
            "configMapGenerator": [ours | {"behavior": "replace", "files": ["sandfleet.toml"]}],
            "secretGenerator": [ours | {"literals": [f"SANDFLEET_API_KEY={KEY}"]}]}))
        subprocess.run(["kubectl", "apply", "-k", overlay], check=True, capture_output=True)
        self.find()

    def find(self):
        def ready_address():
            pod = json.loads(self.kubectl("get", "pod", "sandfleet-0", "-o", "json", "--ignore-not-found") or "{}")
            status = pod.get("status", {})
            is_ready = any(each["ready"] for each in status.get("containerStatuses", []))
            return is_ready and "deletionTimestamp" not in pod["metadata"] and status["podIP"]

        self.host, self.port = wait_for(ready_address, "the daemon's pod to be ready", 120), 7411

    def kubectl(self, *arguments, **options):
        return kubectl(*arguments, namespace="sandfleet", **options)

    def unplug(self):
        """Takes the pod off the network, so that its peers get no FIN when it ends."""
        (process,) = processes_named("sandfleet", "serve")
        set_link(process, "down")

    def log(self):
        return self.kubectl("logs", "sandfleet-0", check=False)

    def doctor(self, backend):
        return self.kubectl("exec", "sandfleet-0", "--", "sandfleet", "doctor", "--backend", backend,
                            "--config", "/etc/sandfleet/sandfleet.toml")

    def stop(self):
        self.kubectl("delete", "statefulset", "sandfleet", "--cascade=foreground")
