"""trace beside bpftrace and perf, on one uprobe in a private copy of a fixture."""

import math
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Figures, compare
from profilers import ROOT
from tracers import tracing

CALLS = 5_000
RATES = [round(10_000 * 2 ** (step / 2)) for step in range(14)]  # up to 900,000 a second
BISECTIONS = 4  # of the step that first loses events, which leaves steps of 2%
FLOOD_SECONDS = 0.5


def time_to_first_event(*command: object) -> Figures:
    """The function is called every millisecond, and says its own name."""
    start = time.monotonic()
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as tracer:
        assert tracer.stdout
        found = any(b"fired" in line for line in tracer.stdout)
        elapsed = time.monotonic() - start
        tracer.send_signal(signal.SIGINT)
        tracer.communicate()
    if not found:
        raise BenchmarkError(f"{command[0]} printed no event")
    return {"exec to first event, ms": elapsed * 1e3}


@contextmanager
def rejecting(name: str, command: Callable[[Path], tuple[object, ...]]) -> Iterator[Callable[[], Figures]]:
    """Keeps a tool attached to its own copy of the fixture, and gives a way to time one burst of calls."""
    program = Path(shutil.copy(workloads.FIXTURES / "load", name)).resolve()
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), str(program), "bursts", str(CALLS)]
    costs: list[float] = []

    def burst() -> Figures:
        assert load.stdin and load.stdout
        load.stdin.write(b"\n")
        costs.append(float(load.stdout.readline()))
        return {"one call, ns": costs[-1]}

    with subprocess.Popen(pinned, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as load:
        burst()  # By then it is the fixture that runs.
        with tracing(*command(program), "-p", load.pid, report=f"{name}.report"):
            yield burst
    if Path(f"{name}.report").read_text().count("fired") != len(costs) - 1:
        raise BenchmarkError(f"{name} should have let one call of each burst pass")


def compare_rejections(rounds: int) -> None:
    """The difference is smaller than the machine's drift, so the two take short turns."""
    with (
        rejecting("ours", lambda file: (BIN / "trace", f'{file}:target (arg1 == 7) "fired"')) as ours,
        rejecting("peer", lambda file: ("bpftrace", "-e", f'u:{file}:target /arg0 == 7/ {{ printf("fired\\n"); }}')) as peer,
    ):
        compare("a hit that the predicate rejects", {"trace": ours, "bpftrace": peer}, 60 * rounds, pause=0)


def ours_keeps_up(program: Path, rate: int) -> tuple[bool, float]:
    count = int(rate * FLOOD_SECONDS)
    with workloads.gated(program, "calls", count, rate) as load:
        with tracing(BIN / "trace", "--no-inline", "-U", f"{program}:target", "-p", load.pid):
            reached = 1e9 / float(load.release())
    report = Path("report").read_text()
    if report.count(ROOT) != report.count("target+0x0"):
        raise BenchmarkError(f"some of trace's stacks do not reach {ROOT}")
    return report.count(ROOT) == count, reached


@contextmanager
def perf_probe(program: Path) -> Iterator[tuple[str, ...]]:
    """Gives the start of a perf command that can use the event. The host's mounts stay as they are."""
    event = f"wholestack_bench_{os.getpid()}:target"
    script = 'mount -t tracefs none /sys/kernel/tracing; exec perf --buildid-dir "$PWD/perf-cache" "$@"'
    perf = ("unshare", "--mount", "sh", "-c", script, "perf")
    subprocess.run([*perf, "probe", "-q", "-x", program, "--add", f"{event}=target"], check=True)
    try:
        yield (*perf, "record", "-e", event)
    finally:
        subprocess.run([*perf, "probe", "-q", "--del", event], check=True)


def perf_keeps_up(record: tuple[str, ...], program: Path, rate: int) -> tuple[bool, float]:
    count = int(rate * FLOOD_SECONDS)
    with workloads.gated(program, "calls", count, rate) as load:
        options = ("--call-graph", "dwarf", "--no-bpf-event", "--mmap-pages", "8M", "-o", "perf.data")
        with tracing(*record, *options, "-p", load.pid):
            reached = 1e9 / float(load.release())
    Path("perf.data").unlink()
    written = re.search(r"\((\d+) samples\)", Path("log").read_text())
    return written is not None and int(written[1]) == count, reached


def highest_rate(keeps_up: Callable[[int], tuple[bool, float]]) -> Figures:
    best = 0.0
    held, lossy = 0, 0

    def try_rate(rate: int) -> None:
        nonlocal best, held, lossy
        kept_up, reached = keeps_up(rate)
        if kept_up:
            best, held = max(best, reached), rate
        else:
            lossy = rate

    for rate in RATES:
        try_rate(rate)
        if lossy or best < 0.9 * rate:  # If not lossy, the probe itself is the limit.
            break
    for _ in range(BISECTIONS if held and lossy else 0):
        try_rate(round(math.sqrt(held * lossy)))
    return {"thousand events a second": best / 1e3}


def run(rounds: int) -> None:
    program = Path(shutil.copy(workloads.FIXTURES / "load", "load")).resolve()

    with workloads.running(str(program), "calls", "1000000000", "1000") as pid:
        ours = (BIN / "trace", "-p", pid, f'{program}:target "fired"')
        theirs = ("bpftrace", "-B", "line", "-p", pid, "-e", f'uprobe:{program}:target {{ printf("fired\\n"); }}')
        contenders = {"trace": lambda: time_to_first_event(*ours), "bpftrace": lambda: time_to_first_event(*theirs)}
        compare("starting", contenders, 5 * rounds)

    compare_rejections(rounds)

    with perf_probe(program) as record:
        contenders = {
            "trace -U": lambda: highest_rate(lambda rate: ours_keeps_up(program, rate)),
            "perf record": lambda: highest_rate(lambda rate: perf_keeps_up(record, program, rate)),
        }
        compare("events with user stacks and no loss", contenders, min(rounds, 3))
