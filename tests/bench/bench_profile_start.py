"""What a short profile costs: the wall time beyond the second that was asked for, report included; and memory."""

import workloads
from harness import Cost, Figures, compare, measure
from profilers import perf, profile


def figures(cost: Cost) -> Figures:
    return {
        "start plus stop, ms": (cost.wall_seconds - 1) * 1e3,
        "CPU, ms": cost.cpu_seconds * 1e3,
        "peak resident memory, MB": cost.resident_bytes / 1e6,
        "that plus BPF maps, MB": (cost.resident_bytes + cost.bpf_map_bytes) / 1e6,
    }


def run(rounds: int) -> None:
    with workloads.xz() as pid:
        others = {
            "libbpf-tools offcputime": lambda: figures(measure("/usr/sbin/offcputime", "-p", pid, 1)[0]),
            "perf": lambda: figures(perf(pid, 49, 1).cost),
            "profile --no-runtime": lambda: figures(profile(pid, 49, 1, "--no-runtime").cost),
        }
        for name, other in others.items():
            contenders = {"profile": lambda: figures(profile(pid, 49, 1).cost), name: other}
            compare("xz for 1 s at 49 Hz", contenders, rounds)
