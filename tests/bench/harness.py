"""What every benchmark needs: measuring one command, and comparing two contenders."""

import os
import re
import select
import shlex
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

BIN = Path(os.environ.get("WHOLESTACK_BUILD", Path(__file__).parents[2] / "build")).resolve() / "bin"

# One run's results, by the title of their row.
Figures = dict[str, float]


class BenchmarkError(Exception):
    """A run failed or gave wrong results, so its timing means nothing."""


@dataclass(frozen=True)
class Cost:
    wall_seconds: float
    cpu_seconds: float
    resident_bytes: int
    bpf_map_bytes: int

    def then(self, later: "Cost") -> "Cost":
        """The cost of two commands run one after the other."""
        return Cost(
            self.wall_seconds + later.wall_seconds,
            self.cpu_seconds + later.cpu_seconds,
            max(self.resident_bytes, later.resident_bytes),
            max(self.bpf_map_bytes, later.bpf_map_bytes),
        )


def bpf_map_bytes(parent: int) -> int:
    """The memory that the kernel reports for the maps held by the children of `parent`."""
    sizes: dict[str, int] = {}
    with suppress(OSError):  # They may exit at any moment.
        for pid in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            for descriptor in Path(f"/proc/{pid}/fdinfo").iterdir():
                fields = dict(re.findall(r"^(\w+):\s+(.*)$", descriptor.read_text(), re.MULTILINE))
                if "map_id" in fields and "memlock" in fields:
                    sizes[fields["map_id"]] = int(fields["memlock"])
    return sum(sizes.values())


def measure(*command: object, stdin: int = subprocess.DEVNULL) -> tuple[Cost, str]:
    """Runs a command to its end. Returns what it cost, and its stdout."""
    argv = [str(word) for word in command]
    with open("stdout", "wb") as stdout, open("stderr", "wb") as stderr:
        start = time.monotonic()
        # A child of ours would start with Python's peak memory as its own. A child of GNU time does not.
        timed = ["time", "-f", "%M", "-o", "peak", *argv]
        process = subprocess.Popen(timed, stdin=stdin, stdout=stdout, stderr=stderr)

    maps = 0
    with open(os.pidfd_open(process.pid)) as exited:
        while not select.select([exited], [], [], 0.4)[0]:
            maps = max(maps, bpf_map_bytes(process.pid))
    wall = time.monotonic() - start
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)

    if process.returncode != 0:
        raise BenchmarkError(f"{shlex.join(argv)} failed:\n{Path('stderr').read_text().rstrip()}")
    cost = Cost(wall, usage.ru_utime + usage.ru_stime, int(Path("peak").read_text()) * 1024, maps)
    return cost, Path("stdout").read_text(errors="replace")


def summarize(values: list[float]) -> str:
    return f"{statistics.median(values):.1f} ({min(values):.1f} to {max(values):.1f})"


def after(pause: float, run: Callable[[], Figures]) -> Figures:
    time.sleep(pause)
    return run()


def compare(title: str, contenders: dict[str, Callable[[], Figures]], rounds: int, pause: float = 0.2) -> None:
    """Runs two contenders in turn, ours first, and prints a Markdown table of their figures.

    Without the pause, a tool that hooks a tracepoint that the last one has just unhooked waits some 40 ms.
    """
    for run in contenders.values():
        run()  # Fills the page cache.
    ours, theirs = zip(*([after(pause, run) for run in contenders.values()] for _ in range(rounds)))

    def print_row(heading: str, left: str, right: str, ratio: str) -> None:
        print(f"| {heading:<30} | {left:<28} | {right:<28} | {ratio:<6} |", flush=True)

    print(f"\n{title}: median (least to most) of {rounds}\n")
    our_name, their_name = contenders
    print_row("", our_name, their_name, "ratio")
    print_row("---", "---", "---", "---")
    for row in ours[0]:
        left, right = [run[row] for run in ours], [run[row] for run in theirs]
        divisor = statistics.median(right)
        ratio = f"{statistics.median(left) / divisor:.2f}x" if divisor else ""
        print_row(row, summarize(left), summarize(right), ratio)
