"""Prints how many stacks are whole and how many frames named, on real programs, for profile and for perf."""

import argparse
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness import BIN, BenchmarkError, measure
from main import describe_machine
from real_programs import PROGRAMS, Program, prepare

HERTZ = 499

# The functions that a thread's stack begins in: libc's and the loader's, then Go's. Debian strips a program's own
# _start, so perf is let off that frame.
ROOTS = re.compile(
    r"__libc_start_(call_)?main.*|_start|_dl_start(_user)?|start_thread|(__GI_)?_*clone3?"
    r"|runtime\.(goexit|mstart|rt0_go|clone)(\.abi0)?"
)


@dataclass(frozen=True)
class Shares:
    """In percent: of all samples, lost ones included, and of the user frames."""

    samples: int
    whole: float
    named: float


def ours(program: Program) -> Shares:
    measure(BIN / "profile", "-v", "-U", "-f", "--no-inline", "-F", HERTZ, "-o", "report", "--", *program.argv())
    log = Path("stderr").read_text(errors="replace")
    seen = re.search(r"^profile: seen: (\d+)", log, re.MULTILINE)
    named = re.search(r"^profile: .* ([\d.]+)% of frames named", log, re.MULTILINE)
    if not seen or not named:
        raise BenchmarkError(f"profile gave no accounts for {program.name}")
    rows = (line.rsplit(" ", 1) for line in Path("report").read_text(errors="replace").splitlines())
    whole = sum(int(count) for stack, count in rows if ";[truncated]" not in stack)
    return Shares(int(seen[1]), 100 * whole / int(seen[1]), float(named[1]))


def perfs(program: Program) -> Shares:
    perf = ("perf", "--buildid-dir", Path("perf-cache").resolve())
    sampling = ("-e", "cpu-clock", "-F", HERTZ, "--call-graph", "dwarf,65528", "-m", "64M", "--no-bpf-event")
    measure(*perf, "record", *sampling, "-o", "perf.data", "--", *program.argv())
    _, text = measure(*perf, "script", "-i", "perf.data", "--no-inline", "--max-stack", 32768, "-F", "comm,ip,sym")
    Path("perf.data").unlink()

    # Kernel addresses have the top bit set. perf ends some stacks with an address of all ones.
    frame = re.compile(r"^\s+(?!ffff[0-9a-f]{12} )[0-9a-f]+ (.*)$", re.MULTILINE)
    stacks = [frame.findall(sample) for sample in text.split("\n\n") if sample.strip()]
    names = [name for stack in stacks for name in stack]
    if not names:
        raise BenchmarkError(f"perf found no user frames in {program.name}")
    # As with ours, a sample that has no user stack lacks nothing: the thread was in exec or exit.
    whole = sum(not stack or any(map(ROOTS.fullmatch, stack[-3:])) for stack in stacks)
    named = sum(name != "[unknown]" for name in names)
    return Shares(len(stacks), 100 * whole / len(stacks), 100 * named / len(names))


def main() -> None:
    known = [program.name for program in PROGRAMS]
    parser = argparse.ArgumentParser(prog="bench-stacks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)} (default: all)")
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")

    # Debian's programs, and only the symbols that are installed.
    os.environ.update(PATH="/usr/bin:/usr/sbin", DEBUGINFOD_URLS="")
    print(describe_machine(), end="\n\n")
    print("| Program | Work | Samples | Whole | perf | Named | perf |\n|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="wholestack-bench-") as scratch:
        os.chdir(scratch)
        try:
            prepare()
            for program in (program for program in PROGRAMS if program.name in names):
                our, their = ours(program), perfs(program)
                shares = " | ".join(f"{share:.1f}%" for share in (our.whole, their.whole, our.named, their.named))
                print(f"| {program.name} | {program.work} | {our.samples:,} | {shares} |", flush=True)
        except BenchmarkError as error:
            sys.exit(f"bench-stacks: {error}")


if __name__ == "__main__":
    main()
