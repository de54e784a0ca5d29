"""Ten minutes of --interval under constant process churn and `ulimit -n 1024`. It runs only when it is named."""

import re
import subprocess
import time
from pathlib import Path

import workloads
from harness import BIN, BenchmarkError

MINUTES = 10
INTERVAL = 10

# Each round runs a program that no process has had before, and then deletes it.
CHURN = f'while :; do cp {workloads.FIXTURES}/chain "./$((++n))"; "./$n"; rm "./$n"; /bin/true; sleep 0.02; done'


def run(_rounds: int) -> None:
    print(f"\nprofile --interval {INTERVAL} under churn\n\n| minute | resident memory, MB | descriptors |\n| --- | --- | --- |")
    readings: list[tuple[int, int]] = []
    with workloads.running("bash", "-c", CHURN) as pid:
        options = ["--follow", "-p", str(pid), "--interval", str(INTERVAL), "-o", "cpu-%H%M%S.pb.gz", str(60 * MINUTES + 1)]
        with subprocess.Popen(["prlimit", "--nofile=1024", BIN / "profile", *options], stderr=subprocess.PIPE) as tool:
            for minute in range(1, MINUTES + 1):
                time.sleep(60)
                resident = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{tool.pid}/status").read_text())[0]
                descriptors = len(list(Path(f"/proc/{tool.pid}/fd").iterdir()))
                readings.append((int(resident), descriptors))
                print(f"| {minute} | {int(resident) * 1024 / 1e6:.1f} | {descriptors} |", flush=True)
            closing_line = tool.communicate()[1].decode().splitlines()[-1]
    whole = re.search(r"([\d.]+)% whole stacks", closing_line)
    if not whole or float(whole[1]) < 98 or len(list(Path().glob("cpu-*.pb.gz"))) < 60 * MINUTES / INTERVAL:
        raise BenchmarkError(f"the run lacks stacks or files: {closing_line}")
    if any(last > 1.5 * first for first, last in zip(readings[0], readings[-1])):
        raise BenchmarkError("memory or descriptors have grown by more than half")
    print(f"\n{closing_line}")
