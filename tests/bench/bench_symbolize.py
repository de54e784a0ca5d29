"""symbolize -e beside llvm-symbolizer: 100,000 addresses, with inlined calls and lines."""

import random
import re
import subprocess
from collections import Counter
from pathlib import Path

from harness import BIN, BenchmarkError, Figures, compare, measure

ADDRESSES = 100_000
LIBC = Path("/lib/x86_64-linux-gnu/libc.so.6")
LARGE_PACKAGE = "librados2-dbg"  # Ceph's C++ library


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], capture_output=True, text=True, check=True).stdout


def libc_debug_file() -> Path:
    build_id = output_of("readelf", "--notes", LIBC).split("Build ID: ")[1].split()[0]
    return Path("/usr/lib/debug/.build-id", build_id[:2], f"{build_id[2:]}.debug")


def large_debug_file() -> Path:
    """Unpacked and not installed, since the package would bring Ceph's libraries along."""
    folder = BIN.parent / "bench" / LARGE_PACKAGE
    if not folder.exists():
        output_of("apt-get", "download", LARGE_PACKAGE)
        folder.parent.mkdir(exist_ok=True)
        output_of("dpkg", "--extract", next(Path().glob(f"{LARGE_PACKAGE}_*.deb")), folder)
    return max(folder.glob("usr/lib/debug/.build-id/*/*.debug"), key=lambda path: path.stat().st_size)


def write_addresses(debug_file: Path) -> None:
    """Spread evenly over the bytes of its functions."""
    functions = re.findall(r"^(\w+) (\w+) [tTW] ", output_of("nm", "--print-size", debug_file), re.MULTILINE)
    spans = sorted({(int(start, 16), int(size, 16)) for start, size in functions})
    dice = random.Random(1)
    chosen = dice.choices(spans, weights=[size for _, size in spans], k=ADDRESSES)
    Path("addresses").write_text("".join(f"{start + dice.randrange(size):#x}\n" for start, size in chosen))


def name_all(answers: list[Counter[str]], *command: object) -> Figures:
    with open("addresses", "rb") as addresses:
        cost, answer = measure(*command, stdin=addresses.fileno())
    answers.append(Counter(re.findall(r"^(?:/?[^?\n]*/)?([^?/:\n]+:[1-9]\d*)", answer, re.MULTILINE)))
    # A function that gcc has inlined into itself is one frame to us, and two to the peer.
    agreed, most = (answers[0] & answers[-1]).total(), max(answers[0].total(), answers[-1].total(), ADDRESSES)
    if agreed < 0.9 * most:
        raise BenchmarkError(f"the two agree on the file and line of only {agreed} frames of {most}")
    return {"time, ms": cost.wall_seconds * 1e3, "peak resident memory, MB": cost.resident_bytes / 1e6}


def dwarf_bytes(debug_file: Path) -> int:
    """Unpacked."""
    output_of("objcopy", "--decompress-debug-sections", debug_file, "unpacked")
    sizes = re.findall(r"^\.debug_\w+ +(\d+)", output_of("size", "-A", "unpacked"), re.MULTILINE)
    Path("unpacked").unlink()
    return sum(map(int, sizes))


def run(rounds: int) -> None:
    for name, debug_file in (("libc", libc_debug_file()), (LARGE_PACKAGE, large_debug_file())):
        write_addresses(debug_file)
        answers: list[Counter[str]] = []
        options = ("--no-debuginfod", "-e", debug_file)
        contenders = {
            "symbolize": lambda: name_all(answers, BIN / "symbolize", *options),
            "llvm-symbolizer": lambda: name_all(answers, "llvm-symbolizer-19", *options),
        }
        title = f"{ADDRESSES} addresses in {name}, with {dwarf_bytes(debug_file) / 1e6:.0f} MB of DWARF"
        compare(title, contenders, min(rounds, 3))
