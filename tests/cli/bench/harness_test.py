"""The statistics, schedules and timing rules of benchmarks/."""

import sys
import time
import unittest
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[3] / "benchmarks"))

from baseline import WORKERS, Baseline, Output  # noqa: E402
from measurement import Measurement, Sample, percentile, pooled  # noqa: E402
from report import Findings, Target, targets_table  # noqa: E402
from spawned import Bare  # noqa: E402
from workload import PRINT_ONE, Burst, ClosedLoop, Load, OpenLoop, Program  # noqa: E402


class Slow(Baseline):
    name = "slow"

    @contextmanager
    def run(self, program):
        time.sleep(0.02)
        yield Output(0, b"1\n", b"")


class Statistics(unittest.TestCase):
    def test_percentiles_are_by_nearest_rank(self):
        values = list(range(200, 0, -1))
        self.assertEqual([percentile(values, percent) for percent in (50, 99, 100)], [100, 198, 200])
        self.assertEqual(percentile([7], 50), 7)
        self.assertIsNone(percentile([], 50))

    def test_a_failed_run_adds_neither_speed_nor_throughput(self):
        total = pooled([Measurement([Sample("p", "ok", 9, 0)], 1, 0), Measurement([Sample("p", "error", 1, 0)], 1, 0)])
        self.assertEqual((total.latency_ms(50), total.runs_per_second), (9, 0.5))


class Schedules(unittest.TestCase):
    def test_even_pacing(self):
        self.assertEqual(OpenLoop(4, 3).due_times(), [0, 0.25, 0.5])

    def test_poisson_arrivals_keep_the_rate_and_repeat(self):
        times = OpenLoop(100, 10_000, poisson_seed=1).due_times()
        self.assertAlmostEqual(times[-1], 100, delta=4)
        self.assertEqual(times, OpenLoop(100, 10_000, poisson_seed=1).due_times())


class Harness(unittest.TestCase):
    def test_every_pacing_makes_exactly_its_runs(self):
        for pacing in (OpenLoop(1000, 5), ClosedLoop(2, runs=5), Burst(5)):
            self.assertEqual(len(Slow().measure(Load([PRINT_ONE["python"]], pacing)).ok), 5, pacing)

    def test_waiting_for_a_free_worker_is_charged(self):
        self.assertGreaterEqual(Slow().measure(Load([PRINT_ONE["python"]], Burst(3 * WORKERS))).latency_ms(100), 60)

    def test_output_and_exit_code_are_checked(self):
        programs = [Program(code, "python", code, "1\n") for code in ("print(1)", "print(2)", "raise SystemExit('no')")]
        samples = Bare().measure(Load(programs, ClosedLoop(1, runs=3))).samples
        self.assertEqual([sample.outcome for sample in samples], ["ok", "wrong_output", "exit code 1 (no)"])


class Targets(unittest.TestCase):
    def test_verdicts(self):
        for findings, result, passed in (
            (Findings(targets=[Target("t", 5, "at least", 5)]), "met", True),
            (Findings(targets=[Target("t", 2.1, "at most", 2)]), "**missed**", False),
            (Findings(targets=[Target("t", 7, "at least", 8, stretch=True)]), "**missed**", True),
            (Findings(targets=[Target("t", None, "at least", 5)]), "not measured", True),
            (Findings(targets=[Target("t", 9, "at least", 5)], faults=["a run failed"]), "**void**", False),
        ):
            self.assertEqual((targets_table([findings]).rows[0]["Result"], findings.passed), (result, passed))


if __name__ == "__main__":
    unittest.main()
