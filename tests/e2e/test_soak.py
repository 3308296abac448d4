"""The daemon's memory, descriptors and cgroups stay flat over many runs."""

import json

import pytest

import host
from stress import is_sanitized, memory_mib, open_sandboxes, sandbox_cgroups, size

STAGES = size(3, 20)
WARM_UP_STAGES = STAGES // 4 + 1
# SQLite's cache grows by about 500 bytes a run, until it is full after some 4,500 runs.
MOST_GROWTH_KIB_PER_RUN = 1
MOST_GROWTH_MIB = 4


@pytest.mark.release_build
def test_soak(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_min = 16\nwarm_max = 16")
    runs_each = size(100 if is_sanitized(daemon) else 1000, 10_000)
    seen = []
    for stage in range(1, STAGES + 1):
        report = json.loads(daemon.cli("bench", "--json", "--clients=8", f"--runs={runs_each}", timeout=1200).stdout)
        assert report["ok"] == runs_each
        daemon.wait_for_pool(ready=16, starting=0, busy=0, stopping=0)
        seen.append((memory_mib(daemon), host.count_descriptors(daemon.pid), len(sandbox_cgroups(daemon))))
        print("{:,} runs: {:.1f} MiB, {} descriptors, {} cgroups".format(stage * runs_each, *seen[-1]))
    memory, descriptors, cgroups = zip(*seen)
    assert set(cgroups) == {16} and max(descriptors) - min(descriptors) <= 3
    allowed_mib = min((STAGES - WARM_UP_STAGES) * runs_each * MOST_GROWTH_KIB_PER_RUN / 1024, MOST_GROWTH_MIB)
    assert is_sanitized(daemon) or max(memory) - memory[WARM_UP_STAGES - 1] < allowed_mib
    assert daemon.get("/v1/costs")["total"]["runs"] == STAGES * runs_each
    daemon.stop()
    assert open_sandboxes(daemon) == set()
