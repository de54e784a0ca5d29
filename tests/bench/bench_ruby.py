"""What it costs to sample a Rails application, beside rbspy at the same rate."""

import time
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Figures, compare, measure
from profilers import count
from tracers import program_times, timing_programs, tracing

HERTZ = 99
SECONDS = 20
RBSPY = BIN.parent / "rbspy/bin/rbspy"


def profile(pid: int) -> Figures:
    """BPF runs on the target's time, and is added to the tool's."""
    command = (BIN / "profile", "-f", "-F", HERTZ, "-p", pid)
    cost, folded = measure(*command, SECONDS)
    with timing_programs(), tracing(*command) as tracer:
        time.sleep(2)
        spent = sum(nanoseconds for _, nanoseconds in program_times(tracer))
    in_bpf = spent / count(Path("report").read_text()) * count(folded) / 1e9

    if count(folded, "[truncated]") > 0.01 * count(folded) or not count(folded, "ItemsController#index"):
        raise BenchmarkError("our stacks are not whole, or none has the controller")
    return {"CPU, ms": (cost.cpu_seconds + in_bpf) * 1e3, "samples": count(folded)}


def rbspy(pid: int) -> Figures:
    """It is told not to pause the target, which is its cheaper way."""
    options = ("--nonblocking", "--silent", "--format", "collapsed", "--file", "folded", "--raw-file", "raw")
    cost, _ = measure(RBSPY, "record", *options, "--rate", HERTZ, "--duration", SECONDS, "--pid", pid)
    folded = Path("folded").read_text()

    if not count(folded, "index - "):
        raise BenchmarkError("none of rbspy's stacks has the controller")
    return {"CPU, ms": cost.cpu_seconds * 1e3, "samples": count(folded)}


def run(rounds: int) -> None:
    with workloads.warm("ruby", str(Path(__file__).with_name("shop.ru"))) as pid:
        contenders = {"profile": lambda: profile(pid), "rbspy": lambda: rbspy(pid)}
        compare(f"Rails for {SECONDS} s at {HERTZ} Hz", contenders, min(rounds, 3))
