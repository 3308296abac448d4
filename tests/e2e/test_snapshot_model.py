"""Random work on sandboxes and snapshots, compared with a plain model of their files."""

import random
import signal
from pathlib import Path

from harness import need_root, table, wait_for, with_criu
from leases import Sandbox, described, taken_mib

STEPS = 120
MOST_SANDBOXES = 6
PATHS = ["/home/user/a", "/home/user/b", "/home/user/folder/c", "/tmp/d", "/var/tmp/e"]


class Walk:
    """A model is a dict of files by their path. Each step changes the daemon and the models alike."""

    def __init__(self, daemon, seed):
        self.daemon, self.random = daemon, random.Random(seed)
        self.sandboxes, self.snapshots, self.paused = {}, {}, set()

    def some_sandbox(self):
        return self.random.choice(list(self.sandboxes))

    def running(self, sandbox):
        if sandbox in self.paused:
            sandbox.call("POST", "/resume")
            self.paused.remove(sandbox)
        return sandbox

    def memory(self):
        return self.random.choice([{}, {"memory": False}])

    def write(self):
        sandbox, path = self.running(self.some_sandbox()), self.random.choice(PATHS)
        self.sandboxes[sandbox][path] = content = self.random.randbytes(self.random.choice([0, 9, 5000, 3_000_000]))
        sandbox.write(path, content)

    def change_in_place(self):
        sandbox, path = self.running(self.some_sandbox()), self.random.choice(PATHS)
        if (content := self.sandboxes[sandbox].get(path)) is None:
            return
        at = self.random.randrange(len(content) + 1)
        sandbox.output(f"printf changed | dd of={path} bs=1 seek={at} conv=notrunc")
        self.sandboxes[sandbox][path] = content[:at] + b"changed" + content[at + 7:]

    def remove(self):
        sandbox, path = self.running(self.some_sandbox()), self.random.choice(PATHS)
        sandbox.output(f"rm -f {path}")
        self.sandboxes[sandbox].pop(path, None)

    def snapshot(self):
        sandbox = self.some_sandbox()
        self.snapshots[sandbox.snapshot(**self.memory())] = dict(self.sandboxes[sandbox])

    def fork(self):
        parent = self.some_sandbox()
        for fork in parent.fork(self.random.randint(1, 2), **self.memory()):
            self.sandboxes[fork] = dict(self.sandboxes[parent])

    def start_from_snapshot(self):
        if self.snapshots:
            snapshot = self.random.choice(list(self.snapshots))
            self.sandboxes[Sandbox(self.daemon, snapshot=snapshot, **self.memory())] = dict(self.snapshots[snapshot])

    def roll_back(self):
        if self.snapshots:
            sandbox, snapshot = self.some_sandbox(), self.random.choice(list(self.snapshots))
            sandbox.roll_back(snapshot, **self.memory())
            self.sandboxes[sandbox] = dict(self.snapshots[snapshot])
            self.paused.discard(sandbox)

    def delete_snapshot(self):
        if self.snapshots:
            snapshot = self.random.choice(list(self.snapshots))
            assert described(self.daemon, "DELETE", f"/v1/snapshots/{snapshot}").status == 204
            del self.snapshots[snapshot]

    def delete_sandbox(self):
        if len(self.sandboxes) > 1:
            self.check(sandbox := self.some_sandbox())
            sandbox.call("DELETE")
            del self.sandboxes[sandbox]

    def pause(self):
        (sandbox := self.some_sandbox()).call("POST", "/pause")
        self.paused.add(sandbox)

    def crash(self):
        """It comes in the middle of a request, which may then leave a sandbox or a snapshot that nobody knows of."""
        with self.some_sandbox().stream(self.random.choice(["/fork", "/snapshots"]), {}):
            self.daemon.get("/v1/snapshots")
            if self.random.random() < 0.5:
                self.daemon.restart(signal.SIGKILL)
                return
            self.daemon.kill_with_worker()
        self.daemon.start_again()
        self.paused = set(self.sandboxes)

    def check(self, sandbox):
        replies = {path: self.running(sandbox).request("GET", "/files", path=path) for path in PATHS}
        assert {path: reply.body for path, reply in replies.items() if reply.status != 404} == self.sandboxes[sandbox]

    def step(self):
        weights = {self.write: 8, self.change_in_place: 4, self.remove: 2, self.snapshot: 4, self.fork: 3,
                   self.start_from_snapshot: 2, self.roll_back: 3, self.delete_snapshot: 2, self.delete_sandbox: 1,
                   self.pause: 3, self.crash: 1.5}
        (step,) = self.random.choices(list(weights), list(weights.values()))
        print(step.__name__)
        step()
        while len(self.sandboxes) > MOST_SANDBOXES:
            self.delete_sandbox()


@table("seed, has_criu", {"without CRIU": (1, False), "with CRIU": (2, True)})
def test_files_agree_with_a_model_and_no_disk_is_leaked(start_daemon, seed, has_criu):
    need_root()
    daemon = start_daemon("[templates.workspace]\nwarm_min = 0\nwarm_max = 0", ("workspace",),
                          env=with_criu() if has_criu else {})

    def disk_files():
        """What the worker has for sandboxes and snapshots."""
        disks = Path(f"/proc/{daemon.worker.pid}/cwd/disks")
        return [*(disks / "kept").iterdir(), *(disks / "mounts/volume").iterdir()]

    walk = Walk(daemon, seed)
    walk.sandboxes[first := Sandbox(daemon, ttl_s=3600)] = {}
    first.output("sync")
    empty_mib = taken_mib(daemon)
    for _ in range(STEPS):
        walk.step()
    for snapshot, files in walk.snapshots.items():
        walk.sandboxes[Sandbox(daemon, snapshot=snapshot)] = files
    for sandbox in walk.sandboxes:
        walk.check(sandbox)

    assert disk_files()
    for kind in ("sandboxes", "snapshots"):
        for left in daemon.get(f"/v1/{kind}")[kind]:
            assert daemon.request("DELETE", f"/v1/{kind}/{left['id']}").status == 204
    wait_for(lambda: not disk_files(), "the files to go")
    wait_for(lambda: taken_mib(daemon) < empty_mib + 2, "the space to come back")
