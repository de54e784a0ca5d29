"""memleak beside three plain probes of bpftrace's, on private copies of libc; and --pages on redis."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Figures, compare
from tracers import tracing

LIBC = Path(f"/usr/lib/{os.uname().machine}-linux-gnu/libc.so.6")


@contextmanager
def probed(name: str, command: Callable[[Path], tuple[object, ...]]) -> Iterator[Callable[[], Figures]]:
    """Keeps a tool attached to its own run of the fixture, and gives a way to time one burst of calls."""
    Path(name).mkdir()
    libc = Path(shutil.copy(LIBC, name)).resolve()
    pinned = ["taskset", "-c", str(min(os.sched_getaffinity(0))), str(workloads.FIXTURES / "leaks"), "bursts"]
    environment = {"LD_LIBRARY_PATH": str(libc.parent)}

    def burst() -> Figures:
        assert load.stdin and load.stdout
        load.stdin.write(b"\n")
        return {"malloc and free, ns": float(load.stdout.readline())}

    with subprocess.Popen(pinned, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, env=environment) as load:
        bare = max(burst().values())
        with tracing(*command(libc), "-p", load.pid, report=f"{name}.report"):
            if max(burst().values()) < 2 * bare:
                raise BenchmarkError(f"the probes of {name} are not being hit")
            yield burst


def three_probes(libc: Path) -> tuple[object, ...]:
    return "bpftrace", "-e", f"u:{libc}:malloc, ur:{libc}:malloc, u:{libc}:free {{ @ = count(); }}"


def time_redis() -> Figures:
    def commands() -> int:
        stats = subprocess.check_output(["redis-cli", "-s", "redis.sock", "info", "stats"], text=True)
        return int(stats.split("total_commands_processed:")[1].split()[0])

    before, start = commands(), time.monotonic()
    time.sleep(0.5)
    done = commands() - before
    return {"one request, ns": (time.monotonic() - start) * 1e9 / done}


def time_redis_traced(pid: int) -> Figures:
    with tracing(BIN / "memleak", "--pages", "-p", pid):
        return time_redis()


def run(rounds: int) -> None:
    with probed("ours", lambda _: (BIN / "memleak",)) as ours, probed("peer", three_probes) as peer:
        compare("an allocation that is freed", {"memleak": ours, "bpftrace": peer}, 10 * rounds, pause=0)
    with workloads.redis() as pid:
        compare("redis", {"memleak --pages": lambda: time_redis_traced(pid), "untraced": time_redis}, 2 * rounds)
