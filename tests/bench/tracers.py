"""Running a tracer in the background, and asking the kernel what its BPF programs cost."""

import ctypes
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness import BenchmarkError

SYS_BPF = 321
BPF_ENABLE_STATS = 32


def descriptors(pid: int) -> str:
    """What the kernel says of the files that a process has open."""
    said = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            said.append(path.read_text())
        except FileNotFoundError:
            continue
    return "".join(said)


def is_attached(pid: int) -> bool:
    """Whether it holds a BPF link or a perf event."""
    try:
        links = [os.readlink(path) for path in Path(f"/proc/{pid}/fd").iterdir()]
    except FileNotFoundError:
        return False
    return any("bpf_link" in link or "perf_event" in link for link in links)


@contextmanager
def tracing(*command: object, report: str = "report") -> Iterator[int]:
    """Gives the tracer's pid once it is attached. Afterwards its output is in the files `report` and `log`."""
    with open(report, "wb") as output, open("log", "wb") as log:
        tracer = subprocess.Popen([str(word) for word in command], stdout=output, stderr=log)
    try:
        while tracer.poll() is None and not is_attached(tracer.pid):
            time.sleep(0.05)
        time.sleep(0.3)  # for its other programs
        if tracer.poll() is not None:
            raise BenchmarkError(f"{command[0]} failed:\n{Path('log').read_text().rstrip()}")
        yield tracer.pid
    finally:
        while tracer.poll() is None:  # bpftrace misses a signal that comes while it is not asleep.
            tracer.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                tracer.wait(5)


@contextmanager
def timing_programs() -> Iterator[None]:
    """The kernel times BPF programs for as long as this descriptor is open."""
    kind = ctypes.c_uint32(0)  # BPF_STATS_RUN_TIME
    descriptor = ctypes.CDLL(None).syscall(SYS_BPF, BPF_ENABLE_STATS, ctypes.byref(kind), ctypes.sizeof(kind))
    if descriptor < 0:
        raise BenchmarkError("the kernel will not time BPF programs")
    try:
        yield
    finally:
        os.close(descriptor)


def program_times(pid: int) -> list[tuple[int, int]]:
    """For each BPF program of a process: how often it has run while timed, and for how many nanoseconds."""
    pairs = re.findall(r"^run_time_ns:\s+(\d+)\nrun_cnt:\s+(\d+)", descriptors(pid), re.MULTILINE)
    return [(int(runs), int(spent)) for spent, runs in pairs]
