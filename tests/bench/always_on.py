"""The soak of `profile --last 60s --push` at 49 Hz, on a cgroup with short processes, a JVM and Python."""

import argparse
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import BIN, BenchmarkError
from workloads import FIXTURES

INTERVAL = 10  # seconds; the default under --push
READINGS = 30
SIGNAL_INTERVAL = 100
MOST_CPU = 0.01

# Each of these takes about a tenth of a CPU. The first also runs a program that no process has had before.
SHORT_PROCESSES = f'while :; do cp {FIXTURES}/chain "./$((++n))"; "./$n"; rm "./$n"; ls / | sort | gzip; sleep 0.6; done'
PYTHON = """
import difflib, json, random, time
def serve():
    old, new = (json.dumps(random.sample(range(99), 30), indent=1).split() for _ in range(2))
    return list(difflib.unified_diff(old, new))
while True:
    until = time.monotonic() + 0.01
    while time.monotonic() < until:
        serve()
    time.sleep(0.09)
"""
WORKLOADS = [
    ["bash", "-c", SHORT_PROCESSES],
    ["java", "-XX:+UseSerialGC", str(Path(__file__).resolve().with_name("Steady.java"))],
    ["python3", "-c", PYTHON],
]


class Receiver(BaseHTTPRequestHandler):
    """Accepts everything, and notes each body's size. What is in them is for the tests to check."""

    protocol_version = "HTTP/1.1"
    sizes: list[int] = []

    def do_POST(self) -> None:
        self.sizes.append(len(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def receiver() -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def busy_cgroup() -> Iterator[Path]:
    mount = subprocess.check_output(["findmnt", "--types", "cgroup2", "--first-only", "-no", "TARGET"], text=True)
    cgroup = Path(tempfile.mkdtemp(prefix="wholestack-soak.", dir=mount.strip()))
    enter = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', str(cgroup)]
    processes = [subprocess.Popen([*enter, *command], stdout=subprocess.DEVNULL) for command in WORKLOADS]
    try:
        yield cgroup
        if any(process.poll() is not None for process in processes):
            raise BenchmarkError("a workload ended before the soak did")
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        for process in processes:
            process.wait()
        while "populated 1" in (cgroup / "cgroup.events").read_text():
            time.sleep(0.01)
        cgroup.rmdir()


@dataclass(frozen=True)
class Reading:
    """All from the kernel, not from the tool's own metrics."""

    seconds: float
    megabytes: float
    descriptors: int
    cpu_seconds: float
    workload_seconds: float
    forks: int  # on the whole machine


def read(pid: int, cgroup: Path) -> Reading:
    process = Path(f"/proc/{pid}")
    times = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return Reading(
        time.monotonic(),
        int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6,
        len(os.listdir(process / "fd")),
        sum(map(int, times)) / os.sysconf("SC_CLK_TCK"),
        int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6,
        int(re.findall(r"processes (\d+)", Path("/proc/stat").read_text())[0]),
    )


def cpu_share(first: Reading, last: Reading) -> float:
    return (last.cpu_seconds - first.cpu_seconds) / (last.seconds - first.seconds)


def watch(tool: subprocess.Popen[bytes], cgroup: Path, seconds: float) -> list[Reading]:
    readings = [read(tool.pid, cgroup)]
    began = signalled = readings[0].seconds
    print("| second | resident memory, MB | descriptors | CPU |\n| --- | --- | --- | --- |")
    for step in range(1, READINGS + 1):
        time.sleep(max(0.0, began + seconds * step / READINGS - time.monotonic()))
        if tool.poll() is not None:
            raise BenchmarkError("profile ended before the soak did")
        now = read(tool.pid, cgroup)
        print(f"| {now.seconds - began:.0f} | {now.megabytes:.1f} | {now.descriptors} | {cpu_share(readings[-1], now):.2%} |", flush=True)
        readings.append(now)
        if now.seconds - signalled > min(SIGNAL_INTERVAL, seconds / 3):
            tool.send_signal(signal.SIGUSR1)
            signalled = now.seconds
    return readings


def metric(name: str) -> float:
    return sum(map(float, re.findall(rf"^wholestack_{name}{{.*}} (\S+)$", Path("soak.prom").read_text(), re.M)))


def judge(readings: list[Reading]) -> list[str]:
    """Prints the results, and returns what is wrong with them. The first third is for caches to fill."""
    first, last = readings[0], readings[-1]
    early, late = readings[READINGS // 3 :][: READINGS // 6], readings[-READINGS // 6 :]
    memory = [statistics.median(reading.megabytes for reading in part) for part in (early, late)]
    descriptors = [statistics.median(reading.descriptors for reading in part) for part in (early, late)]
    recorded, sent, dropped = metric("reported_total"), metric("push_sent_total"), metric("push_dropped_total")
    truncated, elapsed = metric("truncated_total"), last.seconds - first.seconds
    recordings = len(list(Path().glob("last-*")))

    print(f"\nworkloads: {(last.workload_seconds - first.workload_seconds) / elapsed:.0%} of one CPU")
    print(f"the machine: {(last.forks - first.forks) / elapsed:.0f} forks a second; each wakes the tool, target or not")
    print(f"the tool: {cpu_share(first, last):.2%} of one CPU")
    print(f"memory: {memory[0]:.1f} MB, then {memory[1]:.1f}; descriptors: {descriptors[0]}, then {descriptors[1]}")
    print(f"pushed: {sum(Receiver.sizes) / elapsed * INTERVAL:.0f} bytes an interval, in {len(Receiver.sizes)} requests")
    print(f"samples: {sent:.0f} sent + {dropped:.0f} dropped, of {recorded:.0f} recorded; {recordings} recordings kept")
    faults = {
        "memory has grown by more than a tenth": memory[1] > 1.1 * memory[0],
        "descriptors have grown by more than a tenth": descriptors[1] > 1.1 * descriptors[0],
        f"the tool took {MOST_CPU:.0%} of a CPU or more": cpu_share(first, last) >= MOST_CPU,
        "sent and dropped do not add up to what was recorded": sent + dropped != recorded,
        "not all was sent to a receiver that refused nothing": dropped or not sent or not Receiver.sizes,
        "more than 2% of the stacks are truncated": truncated > 0.02 * recorded,
        "the signals left no recordings": recordings < 2,
    }
    return [fault for fault, is_there in faults.items() if is_there]


def soak(seconds: float) -> list[str]:
    with ExitStack() as stack:
        os.chdir(stack.enter_context(tempfile.TemporaryDirectory(prefix="wholestack-soak-")))
        url, cgroup = stack.enter_context(receiver()), stack.enter_context(busy_cgroup())
        options = ["--last", "60s", "--keep", "3", "-o", "last-%H%M%S.pb.gz", "--push", url, "--metrics", "soak.prom"]
        tool = stack.enter_context(subprocess.Popen([BIN / "profile", "-F", "49", "--cgroup", cgroup, *options]))
        try:
            while tool.poll() is None and not Path("soak.prom").exists():
                time.sleep(0.05)
            if tool.poll() is not None:
                raise BenchmarkError("profile did not start")
            readings = watch(tool, cgroup, seconds)
        finally:
            tool.terminate()
        if tool.wait():
            raise BenchmarkError(f"profile ended with status {tool.returncode}")
        faults = judge(readings)
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("minutes", type=float)
    minutes = parser.parse_args().minutes
    if not minutes >= 1:
        parser.error("it takes a minute or more")
    try:
        faults = soak(60 * minutes)
    except BenchmarkError as error:
        faults = [str(error)]
    if faults:
        sys.exit("soak: " + "; ".join(faults))


if __name__ == "__main__":
    main()
