"""What a short profile costs: the wall time beyond the second that was asked for, report included."""

import workloads
from harness import Figures, compare
from profilers import Profile, perf, profile


def figures(result: Profile) -> Figures:
    return {"start plus stop, ms": (result.cost.wall_seconds - 1) * 1e3, **result.figures()}


def run(rounds: int) -> None:
    with workloads.xz() as pid:
        contenders = {
            "profile": lambda: figures(profile(pid, hertz=49, seconds=1)),
            "perf": lambda: figures(perf(pid, hertz=49, seconds=1)),
        }
        compare("xz for 1 s at 49 Hz", contenders, rounds)
