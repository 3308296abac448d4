"""The daemon's memory, descriptors and cgroups stay flat over many runs."""

import json

import host
from stress import is_sanitized, memory_mib, open_sandboxes, sandbox_cgroups, size

STAGES = size(3, 20)
RUNS_EACH = size(100, 10_000)


def test_soak(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_min = 16\nwarm_max = 16")
    seen = []
    for stage in range(1, STAGES + 1):
        report = json.loads(daemon.cli("bench", "--json", "--clients=8", f"--runs={RUNS_EACH}", timeout=1200).stdout)
        assert report["ok"] == RUNS_EACH
        daemon.wait_for_pool(ready=16, starting=0, busy=0, stopping=0)
        seen.append((memory_mib(daemon), host.count_descriptors(daemon.pid), len(sandbox_cgroups(daemon))))
        print("{:,} runs: {:.1f} MiB, {} descriptors, {} cgroups".format(stage * RUNS_EACH, *seen[-1]))
    memory, descriptors, cgroups = zip(*seen)
    assert set(cgroups) == {16} and max(descriptors) - min(descriptors) <= 3
    assert is_sanitized(daemon) or max(memory) - memory[STAGES // 4] < 4  # SQLite's cache has filled by then.
    assert daemon.get("/v1/costs")["total"]["runs"] == STAGES * RUNS_EACH
    daemon.stop()
    assert open_sandboxes(daemon) == set()
