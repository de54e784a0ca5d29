"""What accounting for waits costs the threads that are traced, and those that are not."""

import ctypes
import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Figures, compare

ROUNDS = 100_000
OURS = (str(BIN / "offcputime"),)
PEER = ("/usr/sbin/offcputime",)  # from libbpf-tools

SYS_BPF = 321
BPF_ENABLE_STATS = 32


class PingPong:
    """The fixture, held at its gate until play() is called."""

    def __init__(self, program: str) -> None:
        self.gate = Path("gate")
        self.gate.unlink(missing_ok=True)
        os.mkfifo(self.gate)
        command = [str(BIN.parent / "fixtures" / program), str(ROUNDS)]
        self.process = subprocess.Popen(command, env={"FIXTURE_GATE": "gate"}, stdout=subprocess.PIPE)
        assert self.process.stdout
        self.process.stdout.readline()

    def play(self) -> float:
        """Returns the nanoseconds of one switch, with its read and write."""
        self.gate.write_text("\n")
        return float(self.process.communicate()[0]) / 2


@contextmanager
def ping_pong(program: str) -> Iterator[PingPong]:
    game = PingPong(program)
    try:
        yield game
    finally:
        game.process.kill()
        game.process.wait()


def bare_switch(program: str) -> float:
    with ping_pong(program) as game:
        return game.play()


def descriptors(pid: int) -> str:
    """What the kernel says of the files that a process has open."""
    said = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            said.append(path.read_text())
        except FileNotFoundError:
            continue
    return "".join(said)


@contextmanager
def tracing(command: tuple[str, ...], pid: int) -> Iterator[int]:
    """Gives the tracer's pid once it is attached. Its report is in the file `report` afterwards."""
    with open("report", "wb") as report, open("log", "wb") as log:
        tracer = subprocess.Popen([*command, "-p", str(pid)], stdout=report, stderr=log)
    try:
        while tracer.poll() is None and "link_type" not in descriptors(tracer.pid):
            time.sleep(0.05)
        time.sleep(0.3)  # for its other programs
        if tracer.poll() is not None:
            raise BenchmarkError(f"{command[0]} failed:\n{Path('log').read_text().rstrip()}")
        yield tracer.pid
    finally:
        tracer.send_signal(signal.SIGINT)
        tracer.wait()


def inside(command: tuple[str, ...], program: str) -> Figures:
    bare = bare_switch(program)
    with ping_pong(program) as game, tracing(command, game.process.pid):
        traced = game.play()

    report = Path("report").read_text(errors="replace")
    if "pong (" not in report or (command != PEER and "    descend\n" * 20 not in report):
        raise BenchmarkError(f"{command[0]} did not report the threads' stacks")
    return {"bare switch, ns": bare, "traced switch, ns": traced, "traced, % of bare": 100 * traced / bare}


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


def outside(command: tuple[str, ...]) -> Figures:
    bare = bare_switch("ping_pong")
    with workloads.running("sleep", "1000") as idler, tracing(command, idler) as tracer:
        with ping_pong("ping_pong") as game, timing_programs():
            game.play()
        said = descriptors(tracer)

    # The programs also run for the rest of the machine's switches. The one on sched_switch counts them all.
    counts = [int(count) for count in re.findall(r"^run_cnt:\s+(\d+)", said, re.MULTILINE)]
    if max(counts, default=0) < 2 * ROUNDS:
        raise BenchmarkError(f"the programs of {command[0]} did not see every switch")
    switches = min(count for count in counts if count >= 2 * ROUNDS)
    cost = sum(int(spent) for spent in re.findall(r"^run_time_ns:\s+(\d+)", said, re.MULTILINE)) / switches
    return {
        "bare switch, ns": bare,
        "programs run per switch": sum(counts) / switches,
        "BPF run time per switch, ns": cost,
        "that, % of bare": 100 * cost / bare,
    }


def run(rounds: int) -> None:
    for program, built in (("ping_pong", "without"), ("ping_pong-frame-pointers", "with")):
        for options in ((), ("--exact",)):
            contenders = {
                " ".join(("offcputime", *options)): partial(inside, OURS + options, program),
                "libbpf-tools": partial(inside, PEER, program),
            }
            compare(f"ping-pong {built} frame pointers", dict(contenders), rounds)
    compare(
        "a switch outside the target",
        {"offcputime": partial(outside, OURS), "libbpf-tools": partial(outside, PEER)},
        rounds,
    )
