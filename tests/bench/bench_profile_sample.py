"""What each sample costs the target, by the BPF program's own run time."""

import time
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Figures, compare
from profilers import ROOT
from tracers import program_times, timing_programs, tracing

HERTZ = 99
SECONDS = 2


def sample(pid: int, *options: str) -> Figures:
    with timing_programs(), tracing(BIN / "profile", "--no-inline", *options, "-f", "-F", HERTZ, "-p", pid) as tracer:
        time.sleep(SECONDS)
        spent = sum(nanoseconds for _, nanoseconds in program_times(tracer))

    lines = [line.rsplit(" ", 1) for line in Path("report").read_text().splitlines()]
    samples = sum(int(count) for _, count in lines)
    if not samples or sum(int(count) for stack, count in lines if ROOT in stack) < 0.99 * samples:
        raise BenchmarkError(f"profile's stacks do not reach {ROOT}")
    # The ticks of the other CPUs, which find no target, are charged to the samples too.
    return {"BPF run time per sample, ns": spent / samples, "slowdown, parts per million": spent / samples * HERTZ / 1e3}


def run(rounds: int) -> None:
    for workload in (workloads.xz, workloads.redis):
        with workload() as pid:
            contenders = {"profile": lambda: sample(pid), "profile --no-runtime": lambda: sample(pid, "--no-runtime")}
            compare(f"{workload.__name__} at {HERTZ} Hz", contenders, rounds)
