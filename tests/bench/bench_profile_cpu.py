"""What sampling at a high rate costs, up to the finished text."""

from collections.abc import Callable

import workloads
from harness import Figures, compare
from profilers import Profile, cpu_figures, perf, profile, timing_samples

HERTZ = 999
SECONDS = 5


def figures(profiler: Callable[[int, int, int], Profile], pid: int) -> Figures:
    with timing_samples() as kernel:
        result = profiler(pid, HERTZ, SECONDS)
    return cpu_figures(result.cost.cpu_seconds, kernel.seconds) | result.figures()


def run(rounds: int) -> None:
    for workload in (workloads.xz, workloads.redis):
        with workload() as pid:
            contenders = {"profile": lambda: figures(profile, pid), "perf": lambda: figures(perf, pid)}
            compare(f"{workload.__name__} for {SECONDS} s at {HERTZ} Hz", contenders, rounds)
