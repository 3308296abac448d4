"""A shortage of memory or CPU leaves no mark once it is over, and none is seen where there is none."""

import host
from harness import config_with, serving, wait_for
from leases import Sandbox, described


def test_memory_that_was_freed_makes_room_for_a_new_sandbox(start_daemon):
    daemon = start_daemon("[host]\nmemory_mib = 256\n[templates.workspace]\nmemory_mib = 256\nwarm_min = 0\n"
                          "storage = 'memory'\n[templates.shell]\nmemory_mib = 16\nwarm_min = 0",
                          ("workspace", "shell"))

    def create_small():
        return described(daemon, "POST", "/v1/sandboxes", {"template": "shell"})

    full = Sandbox(daemon)
    assert full.run("head -c 185M /dev/zero > file")["status"] == "ok"
    assert daemon.output("echo 1", "shell") == "1\n"  # The run needs room, so the daemon measures the workspace.
    create_small().assert_refusal(429, "limit_reached", "fill their share")
    # The sleep outlasts the time for which the run's wait keeps the daemon measuring.
    assert full.run("sleep 1.5; rm file")["status"] == "ok"
    wait_for(lambda: create_small().status == 201, "room for a new sandbox")


def test_program_that_is_alone_on_the_host_times_out_however_many_cores_it_asks_for(tmp_path):
    config = config_with("[templates.shell]\ncpu = 32\nwarm_min = 0", ("shell",))
    with serving(tmp_path, config, through=["taskset", "-c", str(host.some_core())]) as daemon:
        result = daemon.run("for n in $(seq 30); do while :; do :; done & done; wait", "shell", timeout_s=0.5)
    assert result["status"] == "timeout"
    assert result["run_ms"] < 5000  # With a thirtieth of what it asks for, it would be given 15 s.
