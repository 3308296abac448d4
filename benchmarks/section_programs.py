"""Real programs that check their own results, such as HumanEval's."""

from comparison import Comparison
from report import Findings
from rig import Rig
from workload import ClosedLoop, Load, OpenLoop, Program

RATES = {"python": 20, "python-data": 1, "javascript": 10}
ROUNDS = 2
DOCKER_STRIDE = 12


def programs(rig: Rig) -> Findings:
    """each file of --programs, such as HumanEval"""
    if not rig.program_sets:
        return Findings(notices=["HumanEval was skipped: give the folder of its `.jsonl` files as `--programs DIR`."])
    findings = Findings()
    for name, program_set in rig.program_sets.items():
        findings.extend(_compare(rig, name, program_set))
    return findings


def _compare(rig: Rig, name: str, program_set: list[Program]) -> Findings:
    chosen = program_set[::rig.size(1, 8)]
    template = chosen[0].language
    parts = [chosen[index::ROUNDS] for index in range(min(ROUNDS, len(chosen)))]
    paced = [Load(part, OpenLoop(RATES[template], len(part))) for part in parts]
    samples = [part[::DOCKER_STRIDE] for part in parts]
    sampled = [Load(sample, ClosedLoop(1, runs=len(sample))) for sample in samples]
    in_image = template != "python-data"
    with rig.sandfleet(template) as sandfleet:
        results = Comparison().run({
            sandfleet: paced,
            rig.bare: paced,
            rig.bubblewrap: paced,
            rig.docker_exec if in_image else None: sampled,
            rig.docker_run if in_image else None: sampled,
        })
    ok = len(results.total(sandfleet).ok)
    if ok == len(program_set):
        note = f"All {ok} programs gave `ok` through the API."
    else:
        note = f"Of {len(program_set)} programs, {len(chosen)} were run through the API and {ok} gave `ok`."
    if in_image and rig.docker_run:
        note += f" Docker ran one in {DOCKER_STRIDE}."
    return results.latency_findings(f"`{name}`", note)
