"""100,000 distinct stacks: the SVG beside flamegraph.pl's, and the HTML page in Chromium."""

import random
import sys
import time
from pathlib import Path

from harness import BIN, BenchmarkError, Figures, compare, measure, summarize

sys.path.append(str(Path(__file__).parents[1] / "browser"))
from browser import FRAME_HEIGHT, PAINTED, Browser

STACKS = 100_000
FUNCTIONS = 20_000
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
WORDS = ("request session cache buffer parser index query table row stream socket handler codec pool task lock "
         "read write find update flush decode encode resolve dispatch validate merge scan").split()


def write_stacks(path: Path) -> tuple[int, str]:
    """Random walks down a call graph in layers, where each function prefers a few of its callees, below the
    frames of a framework. Returns the number of samples, and a description."""
    dice = random.Random(1)
    names = ["{}::{}_{}::{}_{}_{}".format(*dice.choices(WORDS, k=5), i) for i in range(FUNCTIONS)]
    layer = FUNCTIONS // 40
    callees = [[(i // layer + 1) * layer + dice.randrange(layer) for _ in range(dice.choice((1, 1, 1, 2, 3, 6)))]
               for i in range(FUNCTIONS)]
    framework = tuple(range(1, 11))
    counts: dict[tuple[int, ...], int] = {}
    while len(counts) < STACKS:
        walk = [dice.randrange(11, 19)]
        for _ in range(dice.randrange(8, 40)):
            choices = callees[walk[-1]]
            walk.append(choices[int(dice.expovariate(1.2)) % len(choices)])
        stack = framework + tuple(walk)
        counts[stack] = counts.get(stack, 0) + 1
    path.write_text("".join(f"{';'.join(names[i] for i in stack)} {count}\n" for stack, count in counts.items()))
    depth = sum(map(len, counts)) / STACKS
    return sum(counts.values()), f"{STACKS} stacks, {depth:.0f} frames deep, {path.stat().st_size / 1e6:.0f} MB as text"


def draw_svg(samples: int, *command: object) -> Figures:
    cost, svg = measure(*command)
    if str(samples) not in svg.replace(",", "") or "</svg>" not in svg:
        raise BenchmarkError(f"{command[0]} did not draw all {samples} samples")
    return {"time, ms": cost.wall_seconds * 1e3, "peak resident memory, MB": cost.resident_bytes / 1e6}


def time_click(browser: Browser, selector: str, across: float = 0.5, down: float | None = None) -> float:
    """From the click to the frame that shows its result, by the page's clock."""
    before = browser.evaluate("location.hash")
    browser.evaluate(f"""void addEventListener('click', event => window.took =
        {PAINTED}.then(() => performance.now() - event.timeStamp), {{once: true}})""")
    browser.click(selector, across, down)
    if browser.evaluate("location.hash") == before:
        raise BenchmarkError(f"a click on {selector} did nothing")
    return float(browser.evaluate("took"))


def use_page(samples: int) -> Figures:
    page = Path("page.html")
    cost, _ = measure(BIN / "stackview", "-o", page, "stacks")
    with Browser() as browser:
        start = time.monotonic()
        browser.open(page)
        drawn = time.monotonic() - start
        if f"({samples:,} samples)" not in browser.text("#status"):
            raise BenchmarkError(f"the page does not have all {samples} samples")
        zooms = [time_click(browser, "#flame", 0.01, (depth + 0.5) * FRAME_HEIGHT) for depth in (11, 13, 15, 17, 0)]
        return {
            "writing it, ms": cost.wall_seconds * 1e3,
            "size, MB": page.stat().st_size / 1e6,
            "until it is drawn, ms": drawn * 1e3,
            "the slowest of five zooms, ms": max(zooms),
            "inverting, ms": time_click(browser, "#invert"),
        }


def run(rounds: int) -> None:
    samples, title = write_stacks(Path("stacks"))
    contenders = {
        "stackview": lambda: draw_svg(samples, BIN / "stackview", "--format", "svg", "stacks"),
        "flamegraph.pl": lambda: draw_svg(samples, "perl", FLAMEGRAPH, "stacks"),
    }
    compare(f"An SVG of {title}", contenders, min(rounds, 3))

    runs = [use_page(samples) for _ in range(rounds)]
    print(f"\nTheir HTML page: median (least to most) of {rounds}\n")
    for heading, figure in [("", "stackview"), ("---", "---"),
                            *((row, summarize([each[row] for each in runs])) for row in runs[0])]:
        print(f"| {heading:<30} | {figure:<28} |")
