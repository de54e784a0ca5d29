"""What sampling Python at a high rate costs, beside py-spy."""

from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Figures, compare, measure
from profilers import count, cpu_figures, profile, timing_samples

HERTZ = 999
SECONDS = 5
PY_SPY = BIN.parent / "py-spy/bin/py-spy"


def figures(name: str, folded: str, cpu_seconds: float, kernel_seconds: float) -> Figures:
    if not count(folded, "<module>"):
        raise BenchmarkError(f"none of {name}'s stacks has Python's functions")
    return cpu_figures(cpu_seconds, kernel_seconds) | {"samples": count(folded)}


def ours(pid: int) -> Figures:
    with timing_samples() as kernel:
        cost = profile(pid, HERTZ, SECONDS).cost
    return figures("profile", Path("stdout").read_text(), cost.cpu_seconds, kernel.seconds)


def py_spy(pid: int) -> Figures:
    """It is told not to pause the target, which is its cheaper way. The kernel takes no samples for it."""
    options = ("--nonblocking", "--format", "raw", "--output", "folded")
    cost, _ = measure(PY_SPY, "record", *options, "--rate", HERTZ, "--duration", SECONDS, "--pid", pid)
    return figures("py-spy", Path("folded").read_text(), cost.cpu_seconds, 0)


def run(rounds: int) -> None:
    for workload in (workloads.python, workloads.python_loop):
        with workload() as pid:
            contenders = {"profile": lambda: ours(pid), "py-spy": lambda: py_spy(pid)}
            compare(f"{workload.__name__} for {SECONDS} s at {HERTZ} Hz", contenders, rounds)
