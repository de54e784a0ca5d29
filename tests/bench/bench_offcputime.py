"""What accounting for waits costs the threads that are traced, and those that are not."""

from functools import partial
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Figures, compare
from tracers import program_times, timing_programs, tracing

ROUNDS = 100_000
OURS = (str(BIN / "offcputime"),)
PEER = ("/usr/sbin/offcputime",)  # from libbpf-tools


def switch_time(game: workloads.Gated) -> float:
    """The nanoseconds of one switch, with its read and write."""
    return float(game.release()) / 2


def bare_switch(program: str) -> float:
    with workloads.gated(program, ROUNDS) as game:
        return switch_time(game)


def check_report(command: tuple[str, ...], elapsed: float) -> None:
    """At any moment of the game, one of its two threads is waiting. Times are in microseconds."""
    report = Path("report").read_text(errors="replace")
    if "pong (" not in report:
        raise BenchmarkError(f"{command[0]} did not report the threads")
    whole = sum(int(stack.split()[-1]) for stack in report.split("\n\n") if "    descend\n" * 20 in stack)
    if command != PEER and whole < 0.95 * elapsed:
        raise BenchmarkError(f"only {whole} of {elapsed:.0f} us are in whole stacks: {Path('log').read_text()}")


def inside(command: tuple[str, ...], program: str) -> Figures:
    bare = bare_switch(program)
    with workloads.gated(program, ROUNDS) as game, tracing(*command, "-p", game.pid):
        traced = switch_time(game)

    check_report(command, traced * 2 * ROUNDS / 1e3)
    return {"bare switch, ns": bare, "traced switch, ns": traced, "traced, % of bare": 100 * traced / bare}


def outside(command: tuple[str, ...]) -> Figures:
    bare = bare_switch("ping_pong")
    with workloads.running("sleep", "1000") as idler, tracing(*command, "-p", idler) as tracer:
        with workloads.gated("ping_pong", ROUNDS) as game, timing_programs():
            game.release()
        times = program_times(tracer)

    # The programs also run for the rest of the machine's switches. The one on sched_switch counts them all.
    counts = [runs for runs, _ in times]
    if max(counts, default=0) < 2 * ROUNDS:
        raise BenchmarkError(f"the programs of {command[0]} did not see every switch")
    switches = min(count for count in counts if count >= 2 * ROUNDS)
    cost = sum(spent for _, spent in times) / switches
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
