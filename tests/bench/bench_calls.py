"""What funclatency adds to a call, beside bpftrace's entry and return probes, in private copies of a fixture."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Figures, compare
from tracers import tracing

CALLS = 2_000
Command = Callable[[str], tuple[object, ...]]


@contextmanager
def timing(name: str, command: Command, function: str, preload: str = "") -> Iterator[Callable[[], Figures]]:
    """Keeps a tool attached to its own copy of the fixture, and gives a way to time one burst of calls."""
    program = Path(shutil.copy(workloads.FIXTURES / "probed/hot", name)).resolve()
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), str(program), function, str(CALLS)]
    environment = {**os.environ, "LD_PRELOAD": preload}
    costs: list[float] = []

    def burst() -> Figures:
        assert load.stdin and load.stdout
        load.stdin.write(b"\n")
        costs.append(float(load.stdout.readline().split()[0]))
        return {"one call, ns": costs[-1]}

    with subprocess.Popen(pinned, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=environment) as load:
        burst()  # By then it is the fixture that runs.
        with tracing(*command(f"{program}:{function}"), "-p", load.pid, report=f"{name}.report"):
            yield burst
    if f"count: {(len(costs) - 1) * CALLS}\n" not in Path(f"{name}.report").read_text():
        raise BenchmarkError(f"{name} should have timed every call")


def funclatency(function: str) -> tuple[object, ...]:
    return (BIN / "funclatency", function)


def bpftrace(function: str) -> tuple[object, ...]:
    entry = f"u:{function} {{ @start[tid] = nsecs; }}"
    end = f"ur:{function} /@start[tid]/ {{ @ns = hist(nsecs - @start[tid]); @count = count(); delete(@start[tid]); }}"
    return ("bpftrace", "-e", f"{entry} {end}")


def run(rounds: int) -> None:
    """The difference is smaller than the machine's drift, so they take short turns."""
    for function, start in (("stepped", "a mov"), ("guarded", "endbr64; push")):
        with (
            timing("ours", funclatency, function) as ours,
            timing("peer", bpftrace, function) as peer,
            timing("exits", funclatency, function, preload="libstdc++.so.6") as exits,
        ):
            title = f"a timed call of a function that starts with {start}"
            compare(f"{title} (target: at most 1.0x)", {"funclatency": ours, "bpftrace": peer}, 30 * rounds, pause=0)
            contenders = {"return instructions": exits, "return probe": ours}
            compare("the same in a program with exceptions", contenders, 10 * rounds, pause=0)
