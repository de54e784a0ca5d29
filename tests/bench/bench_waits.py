"""What walltime, offwaketime and runqslower cost two threads that do little but switch."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import workloads
from bench_offcputime import ROUNDS, bare_switch, switch_time
from harness import BIN, BenchmarkError, Figures, compare
from tracers import program_times, timing_programs, tracing

PEER_DIRECTORY = Path("/usr/sbin")  # libbpf-tools

# Takes the report, and the microseconds of the game.
Check = Callable[[str, float], bool]


def in_whole_stacks(lines: list[str]) -> int:
    return sum(int(line.split()[-1]) for line in lines if ";descend" * 20 in line)


def has_both_lives(report: str, elapsed: float) -> bool:
    return in_whole_stacks(report.splitlines()) >= 0.9 * 2 * elapsed


def has_waits_and_wakers(report: str, elapsed: float) -> bool:
    wakers = [line.partition(";--;")[2] for line in report.splitlines()]
    return in_whole_stacks(report.splitlines()) >= 0.95 * elapsed and in_whole_stacks(wakers) > 0


def has_waits(report: str, elapsed: float) -> bool:
    return in_whole_stacks(report.splitlines()) >= 0.95 * elapsed


def has_titles(report: str, _: float) -> bool:
    """On a quiet machine no wait reaches the threshold."""
    return "LAT(us)" in report


def slowdown(check: Check, *command: object) -> Figures:
    bare = bare_switch("ping_pong")
    with workloads.gated("ping_pong", ROUNDS) as game, tracing(*command, "-p", game.pid):
        traced = switch_time(game)

    if not check(Path("report").read_text(errors="replace"), traced * 2 * ROUNDS / 1e3):
        raise BenchmarkError(f"the report of {command[0]} falls short: {Path('log').read_text()}")
    return {"bare switch, ns": bare, "traced switch, ns": traced, "traced, % of bare": 100 * traced / bare}


def with_run_time(tool: Path) -> Figures:
    """Adds what the kernel says that the programs took in another game, which varies less than a slowdown does."""
    with workloads.gated("ping_pong", ROUNDS) as game, tracing(tool, "-p", game.pid) as tracer, timing_programs():
        game.open_gate()
        time.sleep(0.2)  # Ours ends with its target, so this is read in mid-game.
        times = program_times(tracer)

    switches = max(runs for runs, _ in times)
    return slowdown(has_titles, tool) | {"BPF run time per switch, ns": sum(spent for _, spent in times) / switches}


def run(rounds: int) -> None:
    for tool, check, target in (("walltime", has_both_lives, 125), ("offwaketime", has_waits_and_wakers, 150)):
        compare(
            f"ping-pong under {tool} (target: {target}% of bare)",
            {
                tool: partial(slowdown, check, BIN / tool, "-f"),
                "offcputime": partial(slowdown, has_waits, BIN / "offcputime", "-f"),
            },
            rounds,
        )
    compare(
        "ping-pong under runqslower (target: a ratio of 1.0x)",
        {
            "runqslower": partial(with_run_time, BIN / "runqslower"),
            "libbpf-tools": partial(with_run_time, PEER_DIRECTORY / "runqslower"),
        },
        rounds,
    )
