"""Tool calls and tenants."""

import http.client
import json
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any

import fleet
import host
import upstream
from measurement import percentile
from report import Cell, Findings, Table, Target, ratio
from rig import Rig
from workload import BenchmarkError

FLOOD_RUN_S = 0.25


class Client:
    """One kept-alive connection."""

    def __init__(self, url: str, key: str = "") -> None:
        self.connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=fleet.WAIT_S)
        self.headers = {"Authorization": f"Bearer {key}"}

    def close(self) -> None:
        self.connection.close()

    def send(self, path: str, body: object = None) -> bytes:
        sent = None if body is None else json.dumps(body).encode()
        self.connection.request("POST" if sent else "GET", path, sent, self.headers)
        response = self.connection.getresponse()
        reply = response.read()
        if response.status >= 300:
            raise BenchmarkError(f"{path} gave HTTP {response.status}: {reply[:300]!r}")
        return reply


@contextmanager
def upstream_address() -> Iterator[str]:
    with subprocess.Popen([sys.executable, upstream.__file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        assert server.stdout
        yield f"127.0.0.1:{int(server.stdout.readline())}"


def in_turns(contenders: dict[str, Callable[[], bytes]], expected: bytes, runs: int,
             before_each: Callable[[], None]) -> dict[str, list[float]]:
    """The milliseconds of each contender's runs. Its first run only fills caches, and is left out."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(runs + 1):
        for name, run in contenders.items():
            before_each()
            began = time.perf_counter()
            reply = run()
            times[name].append(1000 * (time.perf_counter() - began))
            if expected not in reply:
                raise BenchmarkError(f"{name} gave {reply[:300]!r}")
    return {name: each[1:] for name, each in times.items()}


def latency_table(title: str, times: dict[str, list[float]], note: str = "") -> Table:
    return Table(title, [{"Contender": name, "Runs": len(each), "p50 ms": percentile(each, 50),
                          "p99 ms": percentile(each, 99)} for name, each in times.items()], note)


def direct(rig: Rig) -> Findings:
    """a direct tool call, beside the same request sent to its upstream"""
    with upstream_address() as address:
        tool = {"tools.lookup": f'{{ effects = [], url = "http://{address}/?word={{word}}" }}'}
        with (fleet.serve("sandfleet", rig.binary, "python", rig.settings | tool) as sandfleet,
              closing(Client(address)) as plain, closing(Client(sandfleet.url, sandfleet.key)) as through):
            times = in_turns({
                "the upstream": lambda: plain.send("/?word=a"),
                "sandfleet": lambda: through.send("/v1/tools/lookup/calls", {"arguments": {"word": "a"}}),
            }, b"6 * 7", rig.size(2000, 300), lambda: time.sleep(0.005))
    added = (percentile(times["sandfleet"], 50) or 0) - (percentile(times["the upstream"], 50) or 0)
    return Findings([latency_table("A direct call, with its audit row", times)],
                    [Target("What a direct call adds at p50", added, "at most", 1, unit=" ms")])


def cold_chromium() -> bytes:
    """Chromium gets no network, so that its background traffic goes nowhere. Reading a file only makes it faster."""
    with fleet.scratch_folder() as folder:
        (folder / "page.html").write_bytes(upstream.PAGE)
        jail = ["bwrap", "--unshare-net", "--unshare-pid", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc",
                "--tmpfs", "/tmp", "--ro-bind", str(folder), "/tmp/page", "--setenv", "HOME", "/tmp"]
        browser = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", "--dump-dom",
                   "file:///tmp/page/page.html"]
        return subprocess.run(jail + browser, capture_output=True, timeout=fleet.WAIT_S).stdout


def browse(rig: Rig) -> Findings:
    """a warm `browse` of a local page, beside a cold Chromium"""
    if not shutil.which("chromium"):
        return Findings(notices=["`browse` was skipped: install `chromium`."])
    with upstream_address() as address:
        network = {"templates.browser.network": f'["{address}"]'}
        with (fleet.serve("sandfleet", rig.binary, "browser", rig.settings | network) as sandfleet,
              closing(Client(sandfleet.url, sandfleet.key)) as client):
            def settle() -> None:
                time.sleep(0.1)
                sandfleet.settle()
                host.wait_until_quiet()

            times = in_turns({
                "sandfleet": lambda: client.send("/v1/tools/browse/calls",
                                                 {"arguments": {"url": f"http://{address}/"}}),
                "cold Chromium": cold_chromium,
            }, b"sum 42", rig.size(20, 5), settle)
    value = ratio(percentile(times["cold Chromium"], 50), percentile(times["sandfleet"], 50))
    return Findings([latency_table("A page that needs JavaScript", times, "The pool is full before each call.")],
                    [Target("p50 of a cold Chromium over a warm `browse`", value, "at least", 4)])


def waits_beside_a_flood(rig: Rig, slots: int) -> list[Any]:
    """For each of the quiet tenant's runs: its wait, and how many of the flood's ended and began meanwhile."""
    with fleet.serve("sandfleet", rig.binary, "python", rig.settings | {"host.max_sandboxes": str(slots)}) as sandfleet:
        with closing(Client(sandfleet.url, sandfleet.key)) as admin:
            keys = {name: json.loads(admin.send("/v1/keys", {"tenant": name}))["key"] for name in ("flood", "quiet")}
        is_over = threading.Event()

        def flood() -> None:
            with closing(Client(sandfleet.url, keys["flood"])) as client:
                while not is_over.is_set():
                    client.send("/v1/runs", {"template": "python", "code": f"import time; time.sleep({FLOOD_RUN_S})"})

        with ThreadPoolExecutor(25 * slots) as executor, closing(Client(sandfleet.url, keys["quiet"])) as quiet:
            flooding = [executor.submit(flood) for _ in range(25 * slots)]
            try:
                for _ in range(rig.size(40, 10)):
                    time.sleep(1.37 * FLOOD_RUN_S)  # Out of step with the flood.
                    quiet.send("/v1/runs", {"template": "python", "code": "print(1)"})
            finally:
                is_over.set()
            for each in flooding:
                each.result()
        return sandfleet.query("""
            WITH lease AS (SELECT runs.tenant, wait_us, start_us, start_us + duration_us AS end_us
                           FROM runs JOIN intervals USING (sandbox_id) WHERE state = 'busy')
            SELECT quiet.wait_us / 1000.0,
                   total(flood.end_us BETWEEN quiet.start_us - quiet.wait_us AND quiet.start_us),
                   total(flood.start_us BETWEEN quiet.start_us - quiet.wait_us AND quiet.start_us)
            FROM lease AS quiet, lease AS flood WHERE quiet.tenant = 'quiet' AND flood.tenant = 'flood'
            GROUP BY quiet.start_us""")


def fairness(rig: Rig) -> Findings:
    """one tenant's runs, while another floods the queue"""
    waits = {slots: waits_beside_a_flood(rig, slots) for slots in (1, 4)}
    most = {slots: [max(column) for column in zip(*rows)] for slots, rows in waits.items()}
    rows: list[dict[str, Cell]] = [
        {"Slots": slots, "Flooding clients": 25 * slots, "Runs": len(waits[slots]), "Longest wait ms": wait,
         "Most that ended meanwhile": int(ended), "Most that began meanwhile": int(began)}
        for slots, (wait, ended, began) in most.items()]
    note = "With several slots, further runs may end while the sandbox that the first made room for is starting."
    return Findings([Table(f"Beside a flood of {FLOOD_RUN_S} s runs", rows, note)], [
        Target("The flood's runs that end during a wait for the only slot", most[1][1], "at most", 1, unit=""),
        Target("The flood's runs that get ahead of a wait for one of four", most[4][2], "at most", 0, unit=""),
    ])
