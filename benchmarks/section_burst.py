"""Many runs at once, as when an agent fans out."""

from dataclasses import dataclass, field

import host
from baseline import WORKERS
from comparison import Comparison
from measurement import Measurement
from report import Findings
from rig import Rig
from workload import PRINT_ONE, Burst, Load

SIZE = 100


@dataclass(frozen=True)
class Unprepared:
    """A new daemon for each round, since one that has seen a burst has grown its pool for the next."""

    rig: Rig = field(compare=False)
    name: str = "sandfleet, default pool"

    def measure(self, load: Load) -> Measurement:
        with self.rig.sandfleet("python") as sandfleet:
            host.wait_until_quiet()
            return sandfleet.measure(load)


def burst(rig: Rig) -> Findings:
    """100 runs of print(1) at once"""
    once = [Load([PRINT_ONE["python"]], Burst(SIZE))]
    rounds = once * rig.size(3, 1)
    with rig.sandfleet("python", warm=SIZE, name=f"sandfleet, {SIZE} warm") as prepared:
        results = Comparison().run({
            prepared: rounds,
            Unprepared(rig): rounds,
            rig.bare: rounds,
            rig.bubblewrap: rounds,
            rig.size(rig.docker_exec, None): once,
            rig.size(rig.docker_run, None): once,
        })
    note = f"Every run is timed from the burst's start. Baselines work through it {WORKERS} at a time."
    return results.latency_findings(f"A burst of {SIZE}, `print(1)`", note)
