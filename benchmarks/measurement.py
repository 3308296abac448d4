"""The result of a load, and the interface of a contender: anything that can be measured under a load."""

from dataclasses import dataclass
from typing import Protocol

from workload import Load


@dataclass(frozen=True)
class Sample:
    program: str
    outcome: str  # "ok", or what was wrong.
    latency_ms: float
    lateness_ms: float  # How late the generator's own timer woke. It is not part of the latency.
    warm: bool | None = None  # None for a contender without a pool.


@dataclass(frozen=True)
class Measurement:
    samples: list[Sample]
    seconds: float  # Until all that the load caused, teardown included, was done.
    cpu_seconds: float  # The whole host's, over that time.

    @property
    def ok(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.outcome == "ok"]

    @property
    def runs_per_second(self) -> float:
        return len(self.ok) / self.seconds

    @property
    def cpu_ms_per_run(self) -> float:
        return 1000 * self.cpu_seconds / len(self.samples)

    @property
    def warm_percent(self) -> float | None:
        pooled = [sample.warm for sample in self.samples if sample.warm is not None]
        return 100 * sum(pooled) / len(pooled) if pooled else None

    def latency_ms(self, percent: int) -> float | None:
        return percentile([sample.latency_ms for sample in self.ok], percent)

    def lateness_ms(self, percent: int) -> float | None:
        return percentile([sample.lateness_ms for sample in self.samples], percent)


class Contender(Protocol):
    @property
    def name(self) -> str: ...

    def measure(self, load: Load) -> Measurement: ...


def percentile(values: list[float], percent: int) -> float | None:
    """By nearest rank, as in `sandfleet bench`."""
    return sorted(values)[(len(values) * percent + 99) // 100 - 1] if values else None


def pooled(rounds: list[Measurement]) -> Measurement:
    return Measurement(
        [sample for each in rounds for sample in each.samples],
        sum(each.seconds for each in rounds),
        sum(each.cpu_seconds for each in rounds),
    )
