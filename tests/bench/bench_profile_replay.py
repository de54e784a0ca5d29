"""Whether profile's one thread keeps up with a large host: real samples, replayed at the rate of 256 busy CPUs."""

from pathlib import Path

import workloads
from harness import BIN, BenchmarkError
from profilers import profile

HERTZ = 999
CPUS = 256
SECONDS = 3
STEP = 2**0.25
REPLAY = BIN.parent / "bench/replay.so"


def replay(pid: int, rate: int) -> tuple[int, float, float]:
    """Returns the samples that were lost, how full the buffer got, and the seconds of CPU for each sample."""
    settings = (f"LD_PRELOAD={REPLAY}", f"REPLAY_RATE={rate}", f"REPLAY_SECONDS={SECONDS}")
    report = profile(pid, HERTZ, 600, environment=settings)
    recorded, delivered, lost, fullest, nanoseconds = map(float, Path("replayed").read_text().split())

    if report.samples != recorded + delivered:
        raise BenchmarkError(f"profile was given {recorded + delivered:.0f} samples, and reported {report.samples}")
    return int(lost), fullest, nanoseconds / delivered / 1e9


def highest_rate(pid: int, cost: float) -> int:
    """Comes down from all that one CPU could do, until nothing is lost and the buffer is not filling up."""
    rate = int(1 / cost)
    while replay(pid, rate)[1] > 0.5:
        rate = int(rate / STEP)
    return rate


def run(_rounds: int) -> None:
    print(f"\nSamples replayed for {SECONDS} s, first as from {CPUS} CPUs at {HERTZ} Hz\n")
    print("| Work | Lost | Buffer, at most | CPU a sample | Rate held | As CPUs |")
    print("|---|---|---|---|---|---|")
    for workload in (workloads.xz, workloads.redis, workloads.python):
        with workload() as pid:
            lost, fullest, cost = replay(pid, CPUS * HERTZ)
            rate = highest_rate(pid, cost)
        figures = f"{lost:,} | {fullest:.0%} | {cost * 1e6:.2f} µs | {rate:,} | {rate // HERTZ}"
        print(f"| {workload.__name__} | {figures} |", flush=True)
