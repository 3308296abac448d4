"""What tenants could learn of one another through a shared base, and what bases take of the host."""

import json
import re
from collections import defaultdict

import pytest

import host
from harness import MIB, HeldRun, config_with, in_parallel, need_program, need_root, serving, source, wait_for
from leases import Sandbox, as_tenant, call_tool

pytestmark = pytest.mark.xdist_group("zygotes")

AT_RANDOM = 25  # The kernel's random bytes for this execution, from which libc takes the stack canary.

# Python itself may be linked at a fixed address, so its layout is read from the libraries, the heap and the stack.
FINGERPRINT = source(f"""
    import ctypes, json
    libc = ctypes.CDLL(None)
    libc.getauxval.restype = ctypes.c_void_p
    print(json.dumps({{
        "hash seed": hash("a"),
        "libc": ctypes.cast(libc.getauxval, ctypes.c_void_p).value,
        "stack": libc.getauxval({AT_RANDOM}),
        "canary": ctypes.string_at(libc.getauxval({AT_RANDOM}), 16).hex()}}))
""")

CONFIG = f"""
    [templates.python]
    warm_min = 2
    warm_max = 4
    [templates.shell]
    warm_max = 2
    [templates.javascript]
    warm_min = 1
    warm_max = 1
    [tools.fingerprint]
    effects = ["untrusted_input"]
    template = "python"
    result = "json"
    program = {json.dumps(FINGERPRINT)}
"""


@pytest.fixture(scope="module")
def tenants(tmp_path_factory):
    config = config_with(CONFIG, ("python", "workspace", "shell", "javascript"))
    with serving(tmp_path_factory.mktemp("zygotes"), config) as daemon:
        yield {"admin": daemon} | {name: as_tenant(daemon, name) for name in ("acme", "globex")}


def assert_nothing_shared(fingerprints):
    """Takes pairs of a tenant and what one of its programs saw."""
    seen_by = defaultdict(set)
    for tenant, fingerprint in fingerprints:
        for item in fingerprint.items():
            seen_by[item].add(tenant)
    assert seen_by and {item: names for item, names in seen_by.items() if len(names) > 1} == {}


def of_run(daemon):
    return json.loads(daemon.output(FINGERPRINT))


def of_context(daemon):
    sandbox = Sandbox(daemon)
    result = sandbox.cell(FINGERPRINT)
    sandbox.call("DELETE")
    return json.loads(result["stdout"])


def of_tool(daemon):
    return json.loads(call_tool(daemon, "fingerprint", {}).result()["output"])


@pytest.mark.parametrize("fingerprint_of", [of_run, of_context, of_tool])
def test_tenants_share_no_hash_seed_address_layout_or_canary(tenants, fingerprint_of):
    assert_nothing_shared((name, fingerprint_of(daemon)) for name, daemon in 2 * list(tenants.items()))


def test_many_tenants_at_once_share_no_zygote_and_leave_few_behind(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_min = 2\nwarm_max = 2")
    views = [(number, as_tenant(daemon, f"tenant-{number}")) for number in range(24)]
    assert_nothing_shared(in_parallel(lambda view: (view[0], of_run(view[1])), 2 * views, workers=8))
    daemon.wait_for_pool(ready=2, starting=0, stopping=0)
    wait_for(lambda: len(daemon.bases()) <= 16 + 2, "only the kept zygotes and the spares to be left")


def test_second_tenant_keeps_a_zygote_of_its_own(tenants):
    of_run(tenants["admin"])
    assert len({of_run(tenants["acme"])["hash seed"] for _ in range(4)}) == 1


def test_hint_warms_sandboxes_that_its_tenant_can_use(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_min = 1\nwarm_max = 8")
    daemon.run("print(1)")
    acme = as_tenant(daemon, "acme")
    assert acme.request("POST", "/v1/pools/python/hints", '{"runs": 3, "within_s": 600}').status == 204
    wait_for(lambda: (pool := daemon.pool())["ready"] == pool["target"] >= 3, "the pool to fill")
    assert [result["warm"] for result in in_parallel(acme.run, 3 * ["print(1)"], workers=3)] == 3 * [True]


@pytest.mark.parametrize("template", ["python", "shell"])
def test_supervisors_have_their_own_address_layout(tenants, template):
    def layout_of_supervisor(daemon):
        with HeldRun(daemon, template) as held:
            (members,) = [each for each in daemon.sandboxes().values() if held.process in each]
            (supervisor,) = [each for each in members if host.status(each.pid)["NSpid"][-1] == "1"]
            fields = host.stat_fields(supervisor.pid)
            held.release()
        return {"code": fields[23], "stack": fields[25]}

    need_root()  # Nobody else is shown the addresses of a supervisor.
    assert_nothing_shared((name, layout_of_supervisor(daemon)) for name, daemon in tenants.items())


@pytest.mark.parametrize("template, code", [
    ("shell", "grep -m1 libc /proc/$$/maps"),
    ("javascript", "console.log(require('fs').readFileSync('/proc/self/maps', 'utf8').match(/.*\\[stack]/)[0])"),
])
def test_other_runtimes_have_their_own_address_layout(tenants, template, code):
    assert len({daemon.output(code, template) for daemon in tenants.values()}) == len(tenants)


def test_daemon_without_address_randomization_does_not_pass_that_on(start_daemon):
    daemon = start_daemon("[templates.python]\nwarm_min = 1", through=[need_program("setarch"), "-R"])
    assert_nothing_shared((name, of_run(as_tenant(daemon, name))) for name in ("acme", "globex"))


def memory_file(cgroup, *names):
    return int("".join(host.read_or_empty(cgroup / name) for name in names))


def test_many_templates_stay_within_a_small_host_and_are_all_usable(start_daemon):
    names = [f"python-{number}" for number in range(24)]
    templates = "".join(f'[templates.{name}]\nextends = "python"\nmemory_mib = 32\nwarm_min = 1\nwarm_max = 1\n'
                        for name in names)
    daemon = start_daemon(f"[host]\nmemory_mib = 96\n{templates}", templates=())
    everything = daemon.cgroups["memory"]
    assert memory_file(everything, "memory.max", "memory.limit_in_bytes") == 96 * MIB
    assert all(host.cgroups(each.pid).get("memory", everything).is_relative_to(everything)
               for each in daemon.processes())
    for name in names:
        assert daemon.output("print(len(b'x' * 20_000_000))", name) == "20000000\n"
        assert len(daemon.bases()) < len(names)
    assert not re.search("base ended|a start failed", daemon.log())


def test_kernel_would_kill_programs_first_and_bases_last(tenants):
    def score(process):
        return int(host.read_or_empty(f"/proc/{process.pid}/oom_score_adj"))

    daemon = tenants["admin"]
    with HeldRun(daemon) as held:
        (members,) = [each for each in daemon.sandboxes().values() if held.process in each]
        supervisor = members[0]
        (zygote,) = [each for each in daemon.processes() if each.pid == int(host.stat_fields(supervisor.pid)[1])]
        assert score(zygote) < score(supervisor) < score(held.process)
        held.release()
