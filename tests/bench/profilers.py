"""profile and its peer, each taken from a running process to symbolized stacks as text."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import BIN, BenchmarkError, Cost, Figures, measure
from tracers import tracing

# The workloads do their work on the main thread, so a whole stack has this frame. libc exports the name.
ROOT = "__libc_start_main"


@dataclass(frozen=True)
class Profile:
    cost: Cost
    samples: int
    whole: int

    def figures(self) -> Figures:
        return {
            "peak resident memory, MB": self.cost.resident_bytes / 1e6,
            "BPF maps, MB": self.cost.bpf_map_bytes / 1e6,
            "samples": self.samples,
            "stacks that reach the root, %": 100 * self.whole / self.samples,
        }


@dataclass
class KernelTime:
    seconds: float = 0


@contextmanager
def timing_samples() -> Iterator[KernelTime]:
    """Times the handler of perf's timers, in which the kernel takes a sample for either tool.

    A tick counts if it finds a workload or an idle CPU. The result is set when the block is left.
    """
    script = f"""
        tracepoint:timer:hrtimer_expire_entry
        /args->function == kaddr("perf_swevent_hrtimer") && (!pid || curtask->real_parent->tgid == {os.getpid()})/
        {{ @began[cpu] = nsecs; }}
        tracepoint:timer:hrtimer_expire_exit /@began[cpu]/ {{ @spent = sum(nsecs - @began[cpu]); @began[cpu] = 0; }}
    """
    with_tracefs = 'mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing; exec "$@"'
    result = KernelTime()
    with tracing("unshare", "--mount", "sh", "-c", with_tracefs, "sh", "bpftrace", "-e", script, report="timers"):
        yield result
    if not (spent := re.search(r"@spent: (\d+)", Path("timers").read_text())):
        raise BenchmarkError("no timer of perf's was seen to fire")
    result.seconds = int(spent[1]) / 1e9


def cpu_figures(cpu_seconds: float, kernel_seconds: float) -> Figures:
    return {"CPU, ms": cpu_seconds * 1e3, "with the kernel's share, ms": (cpu_seconds + kernel_seconds) * 1e3}


def count(folded: str, frame: str = "") -> int:
    return sum(int(line.rsplit(" ", 1)[1]) for line in folded.splitlines() if frame in line)


def checked(name: str, cost: Cost, stacks: list[tuple[str, int]], least_whole: float) -> Profile:
    samples = sum(count for _, count in stacks)
    whole = sum(count for stack, count in stacks if ROOT in stack)
    if samples == 0 or whole < least_whole * samples:
        raise BenchmarkError(f"only {whole} of {name}'s {samples} stacks reach {ROOT}")
    return Profile(cost, samples, whole)


def profile(pid: int, hertz: int, seconds: int, *options: str, environment: tuple[str, ...] = ()) -> Profile:
    command = (BIN / "profile", "--no-inline", *options, "-f", "-F", hertz, "-p", pid, seconds)
    cost, folded = measure("env", *environment, *command) if environment else measure(*command)
    lines = (line.rsplit(" ", 1) for line in folded.splitlines())
    return checked("profile", cost, [(stack, int(count)) for stack, count in lines], least_whole=0.99)


def perf(pid: int, hertz: int, seconds: int) -> Profile:
    # In place of ~/.debug. Given a relative path, perf cannot unwind through the vDSO.
    command = ("perf", "--buildid-dir", Path("perf-cache").resolve())
    sampling = ("-e", "cpu-clock", "-F", hertz, "--call-graph", "dwarf", "--no-bpf-event")
    record, _ = measure(*command, "record", *sampling, "-o", "perf.data", "-p", pid, "--", "sleep", seconds)
    script, text = measure(*command, "script", "-i", "perf.data", "--no-inline", "-F", "comm,ip,sym")
    Path("perf.data").unlink()
    stacks = [(stack, 1) for stack in text.split("\n\n") if stack.strip()]
    return checked("perf", record.then(script), stacks, least_whole=0.9)
