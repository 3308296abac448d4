"""The e2b backend's warm pool, in front of a second daemon that plays a provider with slow starts."""

from typing import Any

import fleet
from report import Cell, Findings, Table, Target
from rig import Rig

START_S = 2
RATE = 2  # Within the 5 creates a second of the default plan, with room to catch up.


def row(name: str, summary: Any) -> dict[str, Cell]:
    def p50(kind: str) -> Cell:
        return float(summary[kind]["p50"]) if summary[kind] else None

    return {"Arrivals": name, "Runs": summary["sent"], "Warm %": f"{100 * summary['warm_hit_rate']:.1f}",
            "Hit p50 ms": p50("hit_latency_ms"), "Miss p50 ms": p50("miss_latency_ms")}


def cloud(rig: Rig) -> Findings:
    """steady runs on the e2b backend, when the provider takes 2 s to start a sandbox"""
    slow = {"host.overcommit": "64", "templates.workspace.warm_max": "0",
            "templates.workspace.prepare": f'["sleep", "{START_S}"]'}
    with fleet.serve("provider", rig.binary, "workspace", slow) as provider:
        settings = rig.settings | {f"backends.e2b.{name}_url": f'"{provider.url}"' for name in ("api", "sandbox")}
        settings |= {"placement.committed_hosts": "1", "templates.python.backends": '["e2b"]'}
        with fleet.serve("sandfleet", rig.binary, "python", settings, E2B_API_KEY=provider.key) as sandfleet:
            def load(runs: int, *flags: str) -> Any:
                return sandfleet.bench(f"--rate={RATE}", f"--runs={runs}", *flags)

            summaries = {"even, from an empty pool": load(40), "even": load(rig.size(400, 100)),
                         "random": load(rig.size(400, 100), "--poisson")}
    table = Table(f"`print(1)` at {RATE} runs/s on a cloud whose sandboxes take {START_S} s to start",
                  [row(name, summary) for name, summary in summaries.items()])
    warm = Target("Steady cloud runs that wait for no start", 100 * summaries["even"]["warm_hit_rate"], "at least", 99,
                  unit="%")
    faults = [f"{name}: {each['sent'] - each['ok']} runs failed" for name, each in summaries.items()
              if each["ok"] != each["sent"]]
    return Findings([table], [warm], faults=faults)
