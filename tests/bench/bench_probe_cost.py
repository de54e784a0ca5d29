"""What a hit costs beside bpftrace's, and the tools' estimate of their cost beside the measured one."""

import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Figures, compare
from tracers import tracing

CALLS = 5_000
SECONDS = 1.0
SHARE = "% of the target's time"


@contextmanager
def bursts(program: Path, function: str) -> Iterator[tuple[int, Callable[[], float]]]:
    """Gives the fixture's pid, and a way to have it time a burst of calls, in nanoseconds for each."""

    def burst() -> float:
        assert hot.stdin and hot.stdout
        hot.stdin.write(b"\n")
        return float(hot.stdout.readline().split()[1])

    with subprocess.Popen([program, function, str(CALLS)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as hot:
        burst()  # By then it is the fixture that runs.
        yield hot.pid, burst


def private_copy(name: str) -> Path:
    return Path(shutil.copy(workloads.FIXTURES / "probed/hot", name)).resolve()


@contextmanager
def rejecting(name: str, command: Callable[[Path], tuple[object, ...]]) -> Iterator[Callable[[], Figures]]:
    program = private_copy(name)
    with bursts(program, "guarded") as (pid, burst), tracing(*command(program), "-p", pid, report=f"{name}.report"):
        yield lambda: {"one call, ns": burst()}
    if "fired" not in Path(f"{name}.report").read_text():
        raise BenchmarkError(f"{name} saw no call")


def compare_hits(rounds: int) -> None:
    with (
        rejecting("ours", lambda file: (BIN / "trace", f'{file}:guarded (arg1 == 7) "fired"')) as ours,
        rejecting("peer", lambda file: ("bpftrace", "-e", f'u:{file}:guarded /arg0 == 7/ {{ printf("fired\\n"); }}')) as peer,
    ):
        compare("a hit on endbr64; push", {"trace": ours, "bpftrace": peer}, 10 * rounds, pause=0)


def estimated_seconds() -> float:
    said = re.search(r"probes took about .* \(([\d.]+) s\)", Path("log").read_text())
    if not said:
        raise BenchmarkError("the tool gave no estimate")
    return float(said[1])


def compare_estimate(title: str, run_once: Callable[[], tuple[float, float]], rounds: int) -> None:
    """Both figures come from one run, which gives the seconds that it took and those that the target lost."""
    last = [0.0, 0.0]

    def estimated() -> Figures:
        last[:] = run_once()
        return {SHARE: 100 * estimated_seconds() / last[0]}

    compare(title, {"estimated": estimated, "measured": lambda: {SHARE: 100 * last[1] / last[0]}}, rounds, pause=0)


def slow_fixture(program: Path, function: str, *command: object) -> tuple[float, float]:
    with bursts(program, function) as (pid, burst):
        bare, spent, lost = burst(), 0.0, 0.0
        with tracing(*command, "-p", pid):
            while spent < SECONDS / 2:
                call = burst()
                spent += call * CALLS / 1e9
                lost += (call - bare) * CALLS / 1e9
    return spent, lost


def redis_rate() -> float:
    def served() -> int:
        stats = subprocess.check_output(["redis-cli", "-s", "redis.sock", "info", "stats"], text=True)
        return int(stats.split("total_commands_processed:")[1].split()[0])

    before, start = served(), time.monotonic()
    time.sleep(SECONDS)
    return (served() - before) / (time.monotonic() - start)


def slow_redis(pid: int) -> tuple[float, float]:
    bare = redis_rate()
    with tracing(BIN / "stackcount", "-p", pid, f"{Path(f'/proc/{pid}/exe').resolve()}:zmalloc"):
        traced = redis_rate()
    share = re.search(r"probes took about ([\d.]+)%", Path("log").read_text())
    # Tracing lasts longer than the measurement, and the closing line implies for how long.
    seconds = estimated_seconds() * 100 / float(share[1] if share else "nan")
    return seconds, seconds * (1 - traced / bare)


def run(rounds: int) -> None:
    compare_hits(rounds)

    program, rounds = private_copy("hot"), min(rounds, 3)
    counting = (BIN / "stackcount", f"{program}:guarded")
    returning = (BIN / "trace", f"r:{program}:stepped (arg1 == -1)")
    compare_estimate("stackcount, emulated", lambda: slow_fixture(program, "guarded", *counting), rounds)
    compare_estimate("trace, stepped, with its return", lambda: slow_fixture(program, "stepped", *returning), rounds)
    with workloads.redis() as pid:
        compare_estimate("stackcount on redis's allocator", lambda: slow_redis(pid), rounds)
