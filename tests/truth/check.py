#!/usr/bin/python3
"""Usage: tests/truth/check.py FIRST_SEED [LAST_SEED]

Traces generated programs that record their own call chains, with each tool in $PATH. A stack that is called
whole must be the true one, a truncated one must be its inner part, and events must add up. The files of a
seed that fails are kept.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Optional

sys.dont_write_bytecode = True
from generate import generate

Chain = tuple[str, ...]  # outermost first
Record = dict[str, Any]

SECONDS = "0.3"
ARRIVAL = "t:syscalls:sys_enter_getpgid"
ROOTS = re.compile(r"_start|_dl_start_user|_*clone3?|thread_start|__start(_?context)|\[ld-linux.*")
UNKNOWN = "?"
# Only these reach the next tracked function by way of libc.
DETOUR = re.compile(r"(?:^|;)t_(?!raise|sort)[^;]*;(?!t_|\[)[^;]+;(?:.*;)?t_")

# Each gets a /tmp of its own, for the perf maps.
PRIVATE_TMP = ["unshare", "--mount", "sh", "-ec", 'mkdir tmp; mount -n --bind tmp /tmp; exec "$@"', "sh"]


class Stack:
    """The frames of a reported stack that the program keeps track of. A nameless one may be any."""

    def __init__(self, record: Record):
        frames = [frame for frame in reversed(record["frames"]) if not frame.get("kernel")]
        self.names = [frame["name"] for frame in frames]
        self.is_whole = not record["truncated"]
        self.chain: Chain = tuple(filter(None, map(self.tracked_name, frames)))

    @staticmethod
    def tracked_name(frame: Record) -> Optional[str]:
        if re.match(r"\[(anon\+|0x|loaded)", frame["name"]):
            return UNKNOWN
        # The compiler's clones have endings such as .constprop.0.
        return str(frame["name"]).split(".")[0] if frame["name"].startswith("t_") else None

    def fits(self, truth: Chain) -> bool:
        left = list(truth)
        for name in reversed(self.chain):
            # A nameless frame does not show what was inlined into it.
            if name == UNKNOWN and left and left[-1].endswith("_inlined"):
                left.pop()
            if not left or name not in (left.pop(), UNKNOWN):
                return False
        return (not DETOUR.search(";".join(self.names))
                and (not self.is_whole or (not left and (not self.names or bool(ROOTS.fullmatch(self.names[0]))))))

    def __str__(self) -> str:
        return ";".join(([] if self.is_whole else ["[truncated]"]) + self.names)


class Run:
    """One tool's report on one run of the program, beside the chains that the program recorded."""

    def __init__(self, directory: Path, walks: list[str], *command: str):
        (directory / "truth").unlink(missing_ok=True)
        shutil.rmtree(directory / "tmp", ignore_errors=True)
        tool = subprocess.run([*command, "-v", "--format", "json", "--", *PRIVATE_TMP, "./first", SECONDS, *walks],
                              cwd=directory, capture_output=True, text=True, timeout=120, check=False)
        if tool.returncode:
            raise SystemExit(f"{command[0]} failed in {directory}:\n{tool.stderr[-2000:]}")
        self.records = [record for record in map(json.loads, tool.stdout.splitlines()) if "frames" in record]
        self.counters = Counter[str]()
        for name, amount in re.findall(r"^\w+: (seen|reported|lost)[^:]*: (\d+)", tool.stderr, re.MULTILINE):
            self.counters[name] += int(amount)
        self.truth: dict[int, Chain] = {}  # by the offset of its line
        offset = 0
        for line in (directory / "truth").read_text().splitlines():
            self.truth[offset] = tuple(line.split(";"))
            offset += len(line) + 1

    def check_accounts(self, events: Optional[int] = None) -> Iterator[str]:
        reported = sum(record.get("value", 1) for record in self.records)
        seen = self.counters["seen"]
        if reported != self.counters["reported"] or reported + self.counters["lost"] != seen:
            yield f"{reported} are in the report, and the accounts are {dict(self.counters)}"
        if events is not None and events != seen:
            yield f"{events} happened, and {seen} were seen"

    def check_among(self, truths: Iterable[Chain]) -> Iterator[str]:
        for stack in (Stack(record) for record in self.records if record["labels"]["comm"] in ("first", "second")):
            if not any(map(stack.fits, truths)):
                yield f"never happened: {stack}"

    def share_complete(self) -> float:
        """Returns the share of events whose stacks are whole and fully named."""
        weights = [(record.get("events", 1), Stack(record)) for record in self.records]
        complete = sum(weight for weight, stack in weights if stack.is_whole and UNKNOWN not in stack.chain)
        return float(complete / sum(weight for weight, _ in weights))


def check_each_event(run: Run) -> Iterator[str]:
    yield from run.check_accounts(len(run.truth))
    for record in run.records:
        stack, truth = Stack(record), run.truth[record["values"][0]]
        if not stack.fits(truth):
            yield f"{stack}\n    is really {';'.join(truth)}"


def check_counts(run: Run) -> Iterator[str]:
    left = Counter(run.truth.values())
    yield from run.check_accounts(len(run.truth))
    yield from run.check_among(left)
    for record in run.records:
        stack = Stack(record)
        if stack.is_whole and stack.chain in left:
            left[stack.chain] -= record["value"]
    yield from (f"counted {-count} times too often: {';'.join(chain)}" for chain, count in left.items() if count < 0)


def check_samples(run: Run) -> Iterator[str]:
    """A sample may come anywhere on the way to a recorded chain, and from where a thread or a program starts."""
    ways = {chain[:length] for chain in run.truth.values() for length in range(len(chain) + 1)}
    yield from run.check_accounts()
    yield from run.check_among(ways)


CHECKS = [
    (check_each_event, ["trace", "-U", "-b", "4096", f'{ARRIVAL} "%d", args->pid']),
    (check_counts, ["stackcount", "-U", ARRIVAL]),
    (check_samples, ["profile", "-U", "-F", "4999"]),
    (check_samples, ["offcputime", "-U", "--exact"]),
]


def check_seed(seed: int) -> bool:
    # Not under /tmp, which the program will have its own of.
    directory = Path(tempfile.mkdtemp(prefix=f"truth-{seed}-", dir="/var/tmp"))
    walks = generate(seed, directory)
    faults, shares = [], []
    for check, command in CHECKS:
        run = Run(directory, walks, *command)
        faults += [f"{command[0]}: {fault}" for fault in check(run)]
        shares.append(f"{command[0]} {run.share_complete():.0%}")
        if run.share_complete() < 0.25:
            faults.append(f"{command[0]}: too few stacks are whole and named for this to show anything")
    print(f"seed {seed}: whole and named: {', '.join(shares)}", *faults[:10], sep="\n", flush=True)
    if faults:
        print(f"seed {seed}: {len(faults)} faults; in {directory}, run ./first {SECONDS}", *walks)
    else:
        shutil.rmtree(directory)
    return not faults


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    sys.exit(not all([check_seed(seed) for seed in range(int(sys.argv[1]), int(sys.argv[-1]) + 1)]))
