"""What Java's and JavaScript's frames cost, against the same run without them."""

import itertools
import subprocess
import time
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Figures, compare, measure
from tracers import program_times, timing_programs, tracing

HERTZ = 99
SECONDS = 5


def profile(pid: int, root: str, *options: str) -> Figures:
    command = (BIN / "profile", *options, "-f", "-F", HERTZ, "-p", pid)
    cost, folded = measure(*command, SECONDS)
    with timing_programs(), tracing(*command) as tracer:
        time.sleep(1)
        spent = sum(nanoseconds for _, nanoseconds in program_times(tracer))
    timed = sum(int(line.rsplit(" ", 1)[1]) for line in Path("report").read_text().splitlines())

    lines = [line.rsplit(" ", 1) for line in folded.splitlines()]
    samples = sum(int(count) for _, count in lines)
    whole = sum(int(count) for stack, count in lines if "[truncated]" not in stack)
    if not options and (root not in folded or whole < 0.99 * samples):
        raise BenchmarkError(f"only {whole} of {samples} stacks are whole, or none has {root}")
    return {
        "whole stacks, %": 100 * whole / samples,
        "slowdown, parts per million": spent / timed * HERTZ / 1e3,
        "the tool's CPU, ms": cost.cpu_seconds * 1e3,
        "memory with BPF maps, MB": (cost.resident_bytes + cost.bpf_map_bytes) / 1e6,
    }


def first_stack(pid: int, *options: str) -> Figures:
    """The fixture calls the probed function without pause, so the first event is due at once."""
    probe = f"p:{workloads.FIXTURES / 'libshop_jni.so'}:Java_Shop_weigh"
    start = time.monotonic()
    command = [str(BIN / "trace"), *options, "-U", "-M", "1", "-p", str(pid), probe]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as tracer:
        assert tracer.stdout
        stack = "".join(itertools.takewhile(str.strip, tracer.stdout))
        elapsed = time.monotonic() - start
    if not options and ("Shop.main" not in stack or "[truncated]" in stack):
        raise BenchmarkError(f"the first stack is not whole:\n{stack}")
    return {"exec to the first stack, ms": elapsed * 1e3}


def run(rounds: int) -> None:
    with workloads.warm("java", f"-Djava.library.path={workloads.FIXTURES}", "-cp", str(workloads.FIXTURES), "Shop", "jni") as pid:
        contenders = {"trace -U": lambda: first_stack(pid), "--no-runtime": lambda: first_stack(pid, "--no-runtime")}
        compare("a JVM's first stack", contenders, rounds)
    for workload, root in ((workloads.javac, "JavaCompiler.compile"), (workloads.tsc, "createProgram")):
        with workload() as pid:
            contenders = {"profile": lambda: profile(pid, root), "--no-runtime": lambda: profile(pid, root, "--no-runtime")}
            compare(f"{workload.__name__} for {SECONDS} s at {HERTZ} Hz", contenders, min(rounds, 3))
