"""Each kind of work at ten times its usual size, beside that size. No ratio should be above 10."""

import shutil
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError, Cost, Figures, compare, measure


def figures(cost: Cost) -> Figures:
    return {"CPU, ms": cost.cpu_seconds * 1e3, "memory with BPF maps, MB": (cost.resident_bytes + cost.bpf_map_bytes) / 1e6}


def total(report: str, frame: str) -> int:
    return sum(int(line.rsplit(" ", 1)[1]) for line in report.splitlines() if frame in line)


def trace_load(command: tuple[object, ...], *work: object) -> tuple[Cost, str]:
    """Runs the tool on a fixture that is already set up, and lets that go once the tool is ready."""

    def open_when_ready(load: workloads.Gated) -> None:
        while load.process.poll() is None and "ready" not in Path("stderr").read_text():
            time.sleep(0.01)
        load.open_gate()

    Path("stderr").write_text("")
    with workloads.gated(Path("load").resolve(), *work) as load:
        threading.Thread(target=open_when_ready, args=(load,), daemon=True).start()
        return measure(*command, "--no-inline", "-f", "-p", load.pid)


def threads(count: int) -> Figures:
    cost, report = trace_load((BIN / "offcputime",), "threads", count)
    if total(report, "start_thread;nap_often;usleep") < 0.99e6 * count:
        raise BenchmarkError("offcputime missed some of the threads' naps")
    return figures(cost)


def processes(count: int) -> Figures:
    cost, report = trace_load((BIN / "profile", "-F", 999, "--follow"), "processes", count)
    if total(report, "") < count / 10 or total(report, "[truncated]") > 0.02 * total(report, ""):
        raise BenchmarkError("too few of the storm's stacks are whole")
    return figures(cost)


def mappings(count: int) -> Figures:
    cost, report = trace_load((BIN / "profile",), "mappings", count)
    if total(report, "__libc_start_main") < 20 or total(report, "[truncated]"):
        raise BenchmarkError("profile's stacks are not whole")
    return figures(cost)


def stacks(count: int) -> Figures:
    cost, report = trace_load((BIN / "stackcount", "./load:target"), "stacks", count)
    if len(report.splitlines()) != count or total(report, "__libc_start_main") != count:
        raise BenchmarkError(f"stackcount did not report {count} whole stacks")
    return figures(cost)


def run(rounds: int) -> None:
    shutil.copy(workloads.FIXTURES / "load", "load")
    sizes: dict[Callable[[int], Figures], int] = {threads: 100, processes: 1000, mappings: 6000, stacks: 10_000}
    for work, usual in sizes.items():
        contenders = {f"{size} {work.__name__}": partial(work, size) for size in (10 * usual, usual)}
        compare(f"growth with {work.__name__}", dict(contenders), min(rounds, 3))
