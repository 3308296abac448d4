"""A private sandfleet daemon, loaded over HTTP by `sandfleet bench`."""

import dataclasses
import fcntl
import http.client
import json
import os
import signal
import sqlite3
import struct
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import host
from measurement import Measurement, Sample
from workload import BenchmarkError, Burst, Load, OpenLoop, Pacing

BUILT_IN_TEMPLATES = ("python", "python-data", "javascript", "shell", "workspace", "browser")
WAIT_S = 120


@dataclass(frozen=True)
class Pool:
    ready: int
    starting: int
    busy: int
    stopping: int
    target: int

    @property
    def settled(self) -> bool:
        return self.ready >= self.target and self.starting == self.busy == self.stopping == 0

    def __str__(self) -> str:
        return f"{self.ready} ready, {self.starting} starting, {self.stopping} stopping"


class Serve:
    """The command `sandfleet serve`. `process` is the latest daemon that it has started."""

    def __init__(self, command: list[str], environment: dict[str, str], log: Path) -> None:
        self._command, self._environment, self._log = command, environment, log
        self.start()

    def start(self) -> None:
        self.started = time.monotonic()
        with open(self._log, "ab") as log:
            # A session of its own keeps Ctrl-C from the daemon. Along with our SIGINT, that would cut its drain short.
            self.process = subprocess.Popen(
                self._command, env=self._environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                start_new_session=True,
            )

    def stop(self, stop_signal: signal.Signals) -> None:
        self.process.send_signal(stop_signal)
        try:
            self.process.wait(WAIT_S)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise BenchmarkError(f"the daemon did not stop on {stop_signal.name}") from None


class Fleet:
    """A running daemon as a contender. `serve` makes it, and stops the daemon when its context ends."""

    def __init__(self, name: str, binary: Path, folder: Path, daemon: Serve, template: str, listen_s: float) -> None:
        self.name = name
        self._binary, self._folder, self._daemon, self._template = binary, folder, daemon, template
        url_file = folder / "data/url"
        self.wait_for("listen", lambda: url_file.exists() and url_file.stat().st_size > 0, listen_s)
        self.url = url_file.read_text().strip()
        self.key = (folder / "data/admin.key").read_text().strip()
        self.wait_for("become ready", lambda: self.get("/readyz")[0] == 200)
        self.start_s = time.monotonic() - daemon.started
        self.settle()

    def restart(self) -> None:
        """Stops the daemon as systemd does, and starts the next one on the same data folder."""
        self._daemon.stop(signal.SIGTERM)
        self._daemon.start()
        self.wait_for("become ready again", lambda: self.get("/readyz")[0] == 200)

    def measure(self, load: Load) -> Measurement:
        """The clocks run until the pool is full again and teardown has caught up, so no work is left unpaid for."""
        programs = self._folder / "programs.jsonl"
        programs.write_text("".join(json.dumps(dataclasses.asdict(each)) + "\n" for each in load.programs))
        self.settle()
        meter = host.CpuMeter()
        summary = self.bench("--samples", "--programs", str(programs), *_flags(load.pacing))
        self.settle()
        seconds, cpu_seconds = meter.read()
        samples = [
            Sample(each["id"], each["outcome"], each["latency_ms"], each["lateness_ms"], each["warm"])
            for each in summary["samples"]
        ]
        return Measurement(samples, seconds, cpu_seconds)

    def bench(self, *flags: str) -> Any:
        environment = os.environ | {"SANDFLEET_URL": self.url, "SANDFLEET_API_KEY": self.key}
        bench = subprocess.run([self._binary, "bench", "--json", *flags], env=environment, capture_output=True)
        if not bench.stdout:
            raise BenchmarkError(f"sandfleet bench failed: {bench.stderr.decode(errors='replace').strip()}")
        return json.loads(bench.stdout)

    def pool(self) -> Pool:
        pools = json.loads(self.get("/v1/pools")[1])["pools"]
        pool = next(each for each in pools if each["template"] == self._template)
        if not pool["available"]:
            raise BenchmarkError(f"the template {self._template} is unavailable: {pool['error']}")
        return Pool(*(pool[field.name] for field in dataclasses.fields(Pool)))

    def query(self, sql: str) -> list[Any]:
        with closing(sqlite3.connect(f"file:{self._folder}/data/ledger.db?mode=ro", uri=True)) as ledger:
            return ledger.execute(sql).fetchall()

    def peak_mib(self) -> float:
        """The sum of the daemon's peak memory and its worker's."""
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in self._pids())
        return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024

    def cpu_seconds(self) -> float:
        """The CPU time of the daemon and its worker, without that of the sandboxes."""
        threads = (each for pid in self._pids() for each in Path(f"/proc/{pid}/task").glob("*/schedstat"))
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e9

    def _pids(self) -> list[int]:
        """The daemon and, if it has one, its worker, which is the process that has locked worker.lock."""
        pids, lock_file = [self._daemon.process.pid], self._folder / "data/worker.lock"
        if lock_file.exists():
            with lock_file.open("rb") as lock:
                flock = struct.Struct("hhqqi")
                kind, *_, pid = flock.unpack(fcntl.fcntl(lock, fcntl.F_GETLK, bytes(flock.size)))
            pids += [] if kind == fcntl.F_UNLCK else [pid]
        return pids

    def ledger_total(self, measure: str) -> float:
        return float(json.loads(self.get("/v1/costs")[1])["total"][measure])

    def ledger_runs(self) -> int:
        return int(self.ledger_total("runs"))

    def settle(self) -> None:
        self.wait_for("fill its pool and finish its teardown", lambda: self.pool().settled)

    def get(self, path: str) -> tuple[int, bytes]:
        return self.request("GET", path)

    def request(self, method: str, path: str, body: str | None = None) -> tuple[int, bytes]:
        with closing(http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=WAIT_S)) as connection:
            connection.request(method, path, body, {"Authorization": f"Bearer {self.key}"})
            response = connection.getresponse()
            return response.status, response.read()

    def wait_for(self, what: str, condition: Callable[[], bool], timeout_s: float = WAIT_S) -> None:
        deadline = time.monotonic() + timeout_s
        while self._daemon.process.poll() is None and time.monotonic() < deadline:
            if condition():
                return
            time.sleep(0.02)
        log = (self._folder / "log").read_text(errors="replace")
        raise BenchmarkError(f"the daemon did not {what}. Its log ends: {log[-1000:]}")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    # /tmp is often in memory, which would flatter the ledger.
    with tempfile.TemporaryDirectory(prefix="sandfleet-bench-", dir=os.environ.get("TMPDIR", "/var/tmp")) as temporary:
        yield Path(temporary)


@contextmanager
def serve(name: str, binary: Path, template: str, settings: dict[str, str], **variables: str) -> Iterator[Fleet]:
    """Runs a daemon with only that template. `settings` maps dotted TOML keys to TOML values."""
    with scratch_folder() as folder, serve_in(folder, name, binary, template, settings, variables) as fleet:
        yield fleet


@contextmanager
def serve_in(
    folder: Path, name: str, binary: Path, template: str, settings: dict[str, str],
    variables: dict[str, str] | None = None, listen_s: float = WAIT_S,
) -> Iterator[Fleet]:
    """Like `serve`, with `folder`/data as its data folder. The daemon has `listen_s` to begin listening."""
    others = {f"templates.{other}.enabled": "false" for other in BUILT_IN_TEMPLATES if other != template}
    environment = {key: value for key, value in os.environ.items() if not key.startswith("SANDFLEET_")}
    environment |= variables or {}
    config = folder / "config.toml"
    config.write_text("".join(f"{key} = {value}\n" for key, value in (others | settings).items()))
    flags = ["--listen", "127.0.0.1:0", "--data-dir", str(folder / "data"), "--config", str(config)]
    daemon = Serve([str(binary), "serve", *flags], environment, folder / "log")
    try:
        yield Fleet(name, binary, folder, daemon, template, listen_s)
    finally:
        daemon.stop(signal.SIGINT)


def _flags(pacing: Pacing) -> list[str]:
    if isinstance(pacing, Burst):
        return [f"--burst={pacing.runs}"]
    runs = [] if pacing.runs is None else [f"--runs={pacing.runs}"]
    if isinstance(pacing, OpenLoop):
        poisson = [] if pacing.poisson_seed is None else ["--poisson", f"--seed={pacing.poisson_seed}"]
        return [f"--rate={pacing.rate}", *runs, *poisson]
    duration = [] if pacing.seconds is None else [f"--duration-s={pacing.seconds}"]
    return [f"--clients={pacing.clients}", *runs, *duration]
