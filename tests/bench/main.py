"""Runs the benchmarks. Each is a file here named bench_NAME.py, with a function run(rounds)."""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from harness import BenchmarkError


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in cpuinfo if line.startswith("model name")), "unknown CPU")
    return f"{os.cpu_count()} x {model}, Linux {os.uname().release}, load average {os.getloadavg()[0]:.2f}"


def main() -> None:
    known = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    parser = argparse.ArgumentParser(prog="bench", description="Compare the tools with their peers.")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(known)} (default: all but churn)")
    parser.add_argument("--rounds", type=int, default=5, help="timed runs of each contender (default: 5)")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    print(describe_machine())
    # Benchmarks leave their files in the working directory.
    with tempfile.TemporaryDirectory(prefix="wholestack-bench-") as scratch:
        try:
            for name in options.names or [name for name in known if name != "churn"]:
                os.chdir(tempfile.mkdtemp(dir=scratch))
                importlib.import_module(f"bench_{name}").run(options.rounds)
        except BenchmarkError as error:
            sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
