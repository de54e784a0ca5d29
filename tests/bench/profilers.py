"""profile and its peer, each taken from a running process to symbolized stacks as text."""

from dataclasses import dataclass
from pathlib import Path

from harness import BIN, BenchmarkError, Cost, Figures, measure

# The workloads do their work on the main thread, so a whole stack has this frame. libc exports the name.
ROOT = "__libc_start_main"


@dataclass(frozen=True)
class Profile:
    cost: Cost
    samples: int
    whole: int

    def figures(self) -> Figures:
        return {
            "CPU, ms": self.cost.cpu_seconds * 1e3,
            "peak resident memory, MB": self.cost.resident_bytes / 1e6,
            "BPF maps, MB": self.cost.bpf_map_bytes / 1e6,
            "samples": self.samples,
            "stacks that reach the root, %": 100 * self.whole / self.samples,
        }


def checked(name: str, cost: Cost, stacks: list[tuple[str, int]], least_whole: float) -> Profile:
    samples = sum(count for _, count in stacks)
    whole = sum(count for stack, count in stacks if ROOT in stack)
    if samples == 0 or whole < least_whole * samples:
        raise BenchmarkError(f"only {whole} of {name}'s {samples} stacks reach {ROOT}")
    return Profile(cost, samples, whole)


def profile(pid: int, hertz: int, seconds: int, *options: str) -> Profile:
    cost, folded = measure(BIN / "profile", "--no-inline", *options, "-f", "-F", hertz, "-p", pid, seconds)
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
