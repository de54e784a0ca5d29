"""What sampling at a high rate costs, up to the finished text."""

import workloads
from harness import compare
from profilers import perf, profile

HERTZ = 999
SECONDS = 5


def run(rounds: int) -> None:
    for workload in (workloads.xz, workloads.redis):
        with workload() as pid:
            contenders = {
                "profile": lambda: profile(pid, HERTZ, SECONDS).figures(),
                "perf": lambda: perf(pid, HERTZ, SECONDS).figures(),
            }
            compare(f"{workload.__name__} for {SECONDS} s at {HERTZ} Hz", contenders, rounds)
