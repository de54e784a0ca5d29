"""Busy programs to aim the tools at. Each is a context manager that gives the pid to trace."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from harness import BIN, BenchmarkError

FIXTURES = BIN.parent / "fixtures"


@contextmanager
def running(*command: str, stdin: int = subprocess.DEVNULL) -> Iterator[int]:
    with subprocess.Popen(command, stdin=stdin, stdout=subprocess.DEVNULL) as process:
        try:
            yield process.pid
            if process.poll() is not None:
                raise BenchmarkError(f"{command[0]} ended before the benchmark did")
        finally:
            process.terminate()


@contextmanager
def xz() -> Iterator[int]:
    """One thread compressing endless input."""
    with open("/dev/urandom", "rb") as noise, running("xz", "-T1", stdin=noise.fileno()) as pid:
        yield pid


@contextmanager
def redis() -> Iterator[int]:
    """redis-server under redis-benchmark, on a Unix socket."""
    socket = "redis.sock"
    with running("redis-server", "--port", "0", "--unixsocket", socket, "--save", "") as pid:
        deadline = time.monotonic() + 10
        while not Path(socket).exists():
            if time.monotonic() > deadline:
                raise BenchmarkError("redis-server did not start")
            time.sleep(0.01)
        with running("redis-benchmark", "-s", socket, "-t", "set", "-r", "10000", "-P", "16", "-n", "2000000000"):
            yield pid


@contextmanager
def python() -> Iterator[int]:
    """Debian's Python, which keeps documenting and tokenizing its own library."""
    script = Path(__file__).parent / "programs/document.py"
    with running("/usr/bin/python3", "-c", f"import runpy\nwhile True: runpy.run_path({str(script)!r})") as pid:
        time.sleep(1)  # for its imports
        yield pid


def python_loop() -> AbstractContextManager[int]:
    """Two frames, which is the least work for a profiler that reads them with system calls."""
    return running("/usr/bin/python3", "-c", "while True: sum(i * i for i in range(1000))")


@contextmanager
def warm(*command: str) -> Iterator[int]:
    """A program whose compilers have had ten seconds."""
    with running(*command) as pid:
        time.sleep(10)
        yield pid


def javac() -> AbstractContextManager[int]:
    return warm("java", str(Path(__file__).with_name("Recompile.java")))


def tsc() -> AbstractContextManager[int]:
    return warm("env", "NODE_PATH=/usr/share/nodejs", "node", str(Path(__file__).with_name("recheck.js")))


class Gated:
    """One of the tests' fixtures, held at its gate."""

    def __init__(self, command: list[str]) -> None:
        self.gate = Path("gate")
        self.gate.unlink(missing_ok=True)
        os.mkfifo(self.gate)
        self.process = subprocess.Popen(command, env={"FIXTURE_GATE": "gate"}, stdout=subprocess.PIPE)
        self.pid = self.process.pid
        assert self.process.stdout
        self.process.stdout.readline()

    def open_gate(self) -> None:
        self.gate.write_text("\n")

    def release(self) -> str:
        """Lets it run to its end, and returns what it printed."""
        self.open_gate()
        return self.process.communicate()[0].decode()


@contextmanager
def gated(fixture: str | Path, *arguments: object) -> Iterator[Gated]:
    held = Gated([str(word) for word in (FIXTURES / fixture, *arguments)])
    try:
        yield held
    finally:
        held.process.kill()
        held.process.wait()
