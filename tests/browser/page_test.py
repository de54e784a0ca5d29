"""Uses the HTML page in one Chromium, with real clicks and keys, and prints TAP. Arguments pick tests by name."""

import base64
import colorsys
import gzip
import json
import os
import re
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

from browser import FRAME_HEIGHT, PAINTED, SHIFT, Browser

BUILD = Path(os.environ.get("WHOLESTACK_BUILD", Path(__file__).parents[2] / "build")).resolve()
START = 1_700_000_000  # 2023-11-14 22:13:20 UTC

# 1000 samples in ten seconds. `collect` runs from 4 to 4.2 s, and the others in the middle of each second.
SHOP = [
    ("acme", "main;serve;parse", 300),
    ("acme", "main;serve;parse;copy", 100),
    ("bolt", "main;serve;render", 200),
    ("bolt", "main;serve;render;copy", 150),
    ("acme", "main;serve;vfs_read", 40),
    (None, "main;walk;walk;walk", 130),
    ("bolt", "main;collect", 80),
]
TRAITS: dict[str, dict[str, object]] = {
    "copy": {"inlined": True}, "vfs_read": {"kernel": True, "module": None}, "collect": {"runtime": "go"}}


def expect(wanted: object, got: object) -> None:
    assert wanted == got, f"expected {wanted!r}, got {got!r}"


def expect_in(part: str, text: str) -> None:
    assert part in text, f"expected {part!r} in {text!r}"


def make_page(tool: str, *arguments: object) -> Path:
    subprocess.run([BUILD / "bin" / tool, "-q", "-o", "page.html", *map(str, arguments)], check=True, timeout=60)
    return Path("page.html")


def folded(name: str, counts: dict[str, int]) -> str:
    Path(name).write_text("".join(f"{stack} {count}\n" for stack, count in counts.items()))
    return name


def recording(stacks: list[dict[str, object]], unit: str = "samples") -> str:
    totals: dict[str, object] = {"type": "totals", "tool": "profile", "unit": unit, "start": START, "end": START + 10}
    kind: dict[str, object] = {"type": "stack"}
    records = [*(kind | stack for stack in stacks), totals]
    Path("in.json").write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))
    return "in.json"


def frames(stack: str) -> list[dict[str, object]]:
    return [{"name": name, "module": "shop", **TRAITS.get(name, {})} for name in reversed(stack.split(";"))]


def tick(time: float, value: int, duration: float = 0.01) -> dict[str, float]:
    return {"time": START + time, "duration": duration, "value": value, "events": 1}


def shop() -> Path:
    stacks: list[dict[str, object]] = []
    for tenant, stack, count in SHOP:
        times = [4 + i / 100 for i in range(20)] if "collect" in stack else [i + 0.5 for i in range(10)]
        stacks.append({"labels": {"tenant": tenant, "zone": "east" if "copy" in stack else "west"},
                       "frames": frames(stack), "value": count, "events": count,
                       "timeline": [tick(time, count // len(times)) for time in times]})
    return make_page("stackview", recording(stacks))


def hover(page: Browser, depth: int, across: float) -> str:
    """Returns the tooltip of the frame at that place in the graph, or nothing."""
    page.mouse("Moved", page.point("#flame", across, (depth + 0.5) * FRAME_HEIGHT), "none")
    return str(page.of("#tooltip", "it.hidden ? '' : [...it.children].map(line => line.textContent).join(' | ')"))


def pixel(page: Browser, canvas: str, across: float, down: int) -> list[int]:
    return list(page.of(canvas, f"""{{
        const pixel = new OffscreenCanvas(1, 1).getContext("2d");
        pixel.drawImage(it, -Math.floor({across} * it.width), -{down});
        return [...pixel.getImageData(0, 0, 1, 1).data];
    }}"""))


def color(page: Browser, depth: int, across: float) -> str:
    red, green, blue, alpha = pixel(page, "#flame", across, depth * FRAME_HEIGHT + 3)
    hue, _, saturation = colorsys.rgb_to_hls(red / 255, green / 255, blue / 255)
    names = {20: "red", 60: "amber", 180: "teal", 205: "cyan", 240: "blue", 320: "purple", 361: "red"}
    return "faded" if alpha < 255 else "grey" if saturation < 0.2 else names[min(n for n in names if n > hue * 360)]


def table(page: Browser, name: str) -> list[list[str]]:
    return list(page.of(f"#{name} tbody", "[...it.rows].map(row => [...row.cells].map(cell => cell.textContent))"))


def search(page: Browser, text: str) -> str:
    page.press("Escape", "/")
    page.type(text)
    return page.text("#matched")


def drag(page: Browser, start: float, end: float) -> None:
    page.mouse("Pressed", page.point("#strip", start))
    page.mouse("Moved", page.point("#strip", end))
    page.mouse("Released", page.point("#strip", end))


def test_a_frame_is_as_wide_as_its_share_and_a_click_zooms_to_it(page: Browser) -> None:
    page.open(shop())
    expect("serve | total 79.0% (790 samples) | self 0% (0 samples) | native, shop", hover(page, 2, 0.78))
    expect_in("walk | total 13.0%", hover(page, 2, 0.80))
    expect_in("render | total 35.0% (350 samples) | self 20.0% (200 samples)", hover(page, 3, 0.41))
    page.click("#flame", 0.41, 3.5 * FRAME_HEIGHT)
    expect_in("render |", hover(page, 3, 0.99))
    expect_in("copy | total 15.0%", hover(page, 4, 150 / 350 - 0.01))
    expect("", hover(page, 4, 150 / 350 + 0.01))
    page.click("#flame", 0.5, 0.5 * FRAME_HEIGHT)
    expect_in("collect |", hover(page, 2, 0.99))


def test_native_kernel_inlined_and_runtime_frames_have_their_colours_in_light_and_dark(page: Browser) -> None:
    page.open(shop())
    for scheme, paper in (("dark", "rgb(20, 23, 28)"), ("light", "rgb(255, 255, 255)")):
        page.prefer(scheme)
        page.wait_until(f"getComputedStyle(document.body).backgroundColor === '{paper}'")
        expect(["red", "amber", "teal", "cyan"],
               [color(page, *place) for place in ((3, 0.2), (3, 0.788), (4, 0.06), (2, 0.998))])
    expect("gonativekernelinlined", page.text("#legend"))
    page.press("d")
    expect("dark", page.of("html", "getComputedStyle(it).colorScheme"))


def test_search_marks_the_matches_and_counts_a_stack_once(page: Browser) -> None:
    page.open(shop())
    expect("13.0% matched", search(page, "walk"))
    expect("55.0% matched", search(page, "^(parse|copy)$"))
    expect(["purple", "faded", "purple"], [color(page, 3, 0.2), color(page, 3, 0.6), color(page, 4, 0.5)])
    expect(["parse", "copy"], [row[2] for row in table(page, "functions")])
    page.press("Enter", "n")
    expect_in("copy total 15.0%", page.text("#status"))
    for absent in ("Parse", "(parse", "[truncated]"):
        expect("0% matched", search(page, absent))
    page.open(make_page("stackview", folded("scripts", {"run [app.py]": 1, "run abc": 3})))
    expect("25.0% matched", search(page, "run [app.py]"))


def test_inversion_starts_from_the_leaves(page: Browser) -> None:
    page.open(shop())
    page.click("#invert")
    expect_in("parse | total 30.0%", hover(page, 1, 0.29))
    expect_in("copy | total 25.0%", hover(page, 1, 0.31))
    expect_in("render | total 15.0%", hover(page, 2, 0.31))
    expect_in("parse | total 10.0%", hover(page, 2, 0.46))


def test_the_table_sorts_by_each_column_and_counts_recursion_once(page: Browser) -> None:
    page.open(shop())
    expect([["300 30.0%", "400 40.0%", "parse", "shop"], ["250 25.0%", "250 25.0%", "copy", "shop"],
            ["200 20.0%", "350 35.0%", "render", "shop"], ["130 13.0%", "130 13.0%", "walk", "shop"]],
           table(page, "functions")[:4])
    expect(False, page.of("#functions", "[...it.rows[1].cells].some(cell => cell.scrollWidth > cell.clientWidth)"))
    by_total = ["main", "serve", "parse", "render", "copy", "walk", "collect", "vfs_read"]
    for column, names in (("total", by_total), ("total", by_total[::-1]), ("name", sorted(by_total))):
        page.click(f"#sort-{column}")
        expect(names, [row[2] for row in table(page, "functions")])


def test_a_function_shows_its_callers_and_callees_and_can_be_the_root(page: Browser) -> None:
    page.open(shop())
    page.click("#functions [data-title=copy]")
    expect([["150 15.0%", "render"], ["100 10.0%", "parse"]], table(page, "callers"))
    page.click("#focus")
    expect_in("copy | total 25.0%", hover(page, 1, 0.99))
    page.click("#invert")
    expect_in("parse | total 10.0%", hover(page, 2, 0.61))
    page.click("#callers [data-title=render]")
    expect([[["350 35.0%", "serve"]], [["150 15.0%", "copy"]]], [table(page, "callers"), table(page, "callees")])
    page.click("#functions [data-title=walk]")
    expect([["130 13.0%", "walk"]], table(page, "callees"))


def test_functions_of_one_name_in_two_modules_keep_their_own_callers(page: Browser) -> None:
    page.open(make_page("stackview", recording([
        {"frames": [{"name": "init", "module": module}, *frames(caller)], "value": count, "events": count}
        for module, caller, count in (("liba.so", "first", 3), ("libb.so", "second", 1))])))
    for row, (title, *callers) in enumerate([("init in liba.so", "3 75.0%", "first"),
                                             ("init in libb.so", "1 25.0%", "second")]):
        page.click(f"#functions-{row}")
        expect([title, [callers]], [page.text("#chosen-name"), table(page, "callers")])


def test_a_filter_takes_any_chosen_value_of_each_key(page: Browser) -> None:
    page.open(shop())
    page.click("#show-labels")
    expect("tenantacme 44.0%bolt 43.0%(none) 13.0%zonewest 75.0%east 25.0%", page.text("#label-list"))
    for label, count in (("tenant=bolt", 430), ("tenant=(none)", 560), ("zone=west", 410)):
        page.click(f"#labels [title='{label}']")
        expect(f"all total 100% ({count} samples)", page.text("#status"))
    page.click("#chips button")
    expect([["130 100%", "130 100%", "walk", "shop"], ["0 0%", "130 100%", "main", "shop"]], table(page, "functions"))


def test_a_label_splits_the_graph(page: Browser) -> None:
    page.open(shop())
    page.press("s", "ArrowDown")
    expect(["tenant=acme | total 44.0% (440 samples)", "tenant=bolt | total 43.0% (430 samples)",
            "tenant=(none) | total 13.0% (130 samples)"], [hover(page, 1, across) for across in (0.43, 0.45, 0.88)])
    expect_in("serve | total 35.0%", hover(page, 3, 0.45))


def test_dragging_over_a_spike_shows_what_ran_in_it(page: Browser) -> None:
    page.open(shop())
    drag(page, 0.43, 0.39)
    expect_in("3.8 s to 4.4 s", page.text("#strip-status"))
    expect_in("collect | total 100% (80 samples)", hover(page, 2, 0.5))
    page.click("#magnify")
    drag(page, 0.01, 0.49)
    expect_in("3.8 s to 4.1 s", page.text("#strip-status"))
    expect(["40 100%", "40 100%", "collect", "shop"], table(page, "functions")[0])


def test_a_wait_is_spread_over_its_time_and_shown_in_its_unit(page: Browser) -> None:
    second = 10**9
    page.open(make_page("stackview", recording([
        {"frames": frames("main;sleep"), "value": 4 * second, "events": 1, "timeline": [tick(2, 4 * second, 4)]},
        {"frames": frames("main;read"), "value": second // 400, "events": 1},
    ], "nanoseconds")))
    expect([["4 s 99.9%", "sleep"], ["2.5 ms 0.06%", "read"]], [row[1:3] for row in table(page, "functions")[:2]])
    expect_in("not on the timeline: 2.5 ms", page.text("#strip-status"))
    drag(page, 0.51, 0.99)
    expect("all total 100% (1 s)", page.text("#status"))


def waiting_threads(kind_of_lock: str = "lock") -> Path:
    """Thread 9 runs for 2 s and then waits for a lock. Thread 10 polls for 5 s, and is then throttled for 3."""
    return make_page("stackview", recording([
        {"labels": {"tid": tid, "thread_name": name, "wait": kind}, "frames": frames(stack), "events": 1,
         "value": seconds * 10**9, "timeline": [tick(start, seconds * 10**9, seconds)]}
        for tid, name, kind, stack, start, seconds in (
            ("9", "<b>", "none", "main;work", 0, 2), ("9", "<b>", kind_of_lock, "main;acquire", 2, 8),
            ("10", "io", "poll", "main;listen", 0, 5), ("10", "io", "throttled", "main;reply", 5, 3))
    ], "nanoseconds"))


def meaning(page: Browser, canvas: str, across: float, down: int) -> str:
    """Returns what the legend says of the colour at that place."""
    legend = page.of("#legend", "[...it.children].map(entry => [entry.firstChild.style.background, entry.textContent])")
    red, green, blue, _ = pixel(page, canvas, across, down)
    return str(dict(legend).get(f"rgb({red}, {green}, {blue})", ""))


def test_waits_are_coloured_by_kind_unless_the_label_is_a_programs_own(page: Browser) -> None:
    page.open(waiting_threads())
    expect(["lock", "poll", "throttled", "running"],
           [meaning(page, "#flame", across, 2 * FRAME_HEIGHT + 1) for across in (0.2, 0.6, 0.8, 0.95)])
    expect("mixed", meaning(page, "#flame", 0.5, FRAME_HEIGHT + 1))
    expect_in("| lock 44.4%, poll 27.8%, throttled 16.7%, running 11.1% |", hover(page, 1, 0.5))
    page.open(waiting_threads("for lunch"))
    expect(["native", ""], [page.text("#legend"), page.text("#lanes")])


def test_each_thread_has_a_lane_that_shows_its_waits_and_filters_by_it(page: Browser) -> None:
    first, second = "#lanes canvas:nth-of-type(1)", "#lanes canvas:nth-of-type(2)"
    page.open(waiting_threads())
    expect("<b> (9)io (10)", page.text("#lanes"))
    expect([["running", "lock", "lock", "lock"], ["poll", "poll", "throttled", ""]],
           [[meaning(page, lane, across, 8) for across in (0.19, 0.21, 0.51, 0.81)] for lane in (first, second)])
    page.mouse("Moved", page.point(second, 0.6), "none")
    expect_in("throttled 100%", page.text("#tooltip"))
    page.click("#lanes button:nth-of-type(2)")
    expect("all total 100% (8 s) · poll 62.5%, throttled 37.5%", page.text("#status"))
    page.mouse("Pressed", page.point(first, 0.41))
    page.mouse("Moved", page.point(first, 0.59))
    page.mouse("Released", page.point(first, 0.59))
    expect("all total 100% (2 s) · throttled 50.0%, poll 50.0%", page.text("#status"))
    page.click("#magnify")
    expect(["poll", "throttled"], [meaning(page, second, across, 8) for across in (0.49, 0.51)])


def test_the_keyboard_reaches_the_graph_the_table_the_labels_and_the_timeline(page: Browser) -> None:
    page.open(shop())
    page.press("ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight", "Enter")
    expect_in("render total 35.0%", page.text("#status"))
    expect_in("render |", hover(page, 3, 0.01))
    page.press("Backspace")
    expect_in("vfs_read |", hover(page, 3, 0.99))
    page.press("Escape", "t", "ArrowDown", "Enter")
    expect("copy", page.text("#chosen-name"))
    page.press("l", "Tab", " ", "Tab", " ")
    expect("all total 100% (870 samples)", page.text("#status"))
    page.press("Escape", "0", "r", "ArrowRight", "ArrowRight")
    page.press("ArrowRight", modifiers=SHIFT)
    expect_in("0.2 s to 0.6 s", page.text("#strip-status"))
    expect("all total 100% (92 samples)", page.text("#status"))


def test_the_view_survives_in_the_fragment_and_back_undoes_a_step(page: Browser) -> None:
    page.open(shop(), "#where=tenant%3Dbolt&split=zone")
    drag(page, 0.01, 0.49)
    page.press("i", "d")
    page.click("#sort-name")
    search(page, "co[lp]")
    page.click("#flame", 0.01, 2.5 * FRAME_HEIGHT)
    look = "[document.body.innerText, document.documentElement.className, search.value]"
    before = page.evaluate(look)
    page.open(Path("page.html"), page.evaluate("location.hash"))
    expect(before, page.evaluate(look))
    expect_in("render total 39.2% (100 samples)", page.text("#status"))  # of half of bolt's 350, and the spike
    page.click("#invert")
    page.evaluate("new Promise(done => { addEventListener('hashchange', () => done()); history.back() })")
    expect(before, page.evaluate(look))


def test_the_fragment_of_another_page_is_ignored(page: Browser) -> None:
    page.open(shop(), "#where=a%3Db&split=c&focus=d&function=e&zoom=zz.%&range=9-1&span=x&sort=f&pane=g&__proto__=h")
    expect("all total 100% (1,000 samples)", page.text("#status"))


def test_a_comparison_is_by_share_and_shows_what_went_and_what_is_noise(page: Browser) -> None:
    base = folded("base", {"main;grown": 3000, "main;shrunk": 3000, "main;steady": 2000, "main;gone": 2000})
    later = folded("later", {"main;grown": 1200, "main;shrunk": 280, "main;steady": 420, "main;new": 100})
    page.open(make_page("stackview", "--diff", base, later))
    # The widths are the mean shares: 45%, 22%, 20.5%, 10% and 2.5%.
    for across, shade, text in ((0.30, "red", "grown | total 30.0% → 60.0% (+30.0 points)"),
                                (0.56, "blue", "shrunk | total 30.0% → 14.0% (−16.0 points)"),
                                (0.77, "grey", "steady | total 20.0% → 21.0% (≈ +1.0 points, within noise)"),
                                (0.93, "blue", "gone | total 20.0% → 0% (−20.0 points, gone)"),
                                (0.977, "red", "new | total 0% → 5.0% (+5.0 points, new)")):
        expect(shade, color(page, 2, across))
        expect_in(text, hover(page, 2, across))
    expect([("grown", "+30.0"), ("new", "+5.0"), ("steady", "≈ +1.0"), ("main", ""), ("shrunk", "−16.0"),
            ("gone", "−20.0")], [(row[4], row[1]) for row in table(page, "functions")])


def test_markup_in_a_name_a_label_or_an_option_stays_text(page: Browser) -> None:
    names = ["</script><script>alert(1)</script>", "<img src=missing.png onerror=alert(2)>", "<!--", "{{script}}",
             "\"'&amp\\", "__proto__", "größe 😀"]
    stacks: list[dict[str, object]] = [
        {"labels": {"<b>": name}, "frames": [{"name": name, "module": name}], "value": 9 - i, "events": 1}
        for i, name in enumerate(names)]
    page.open(make_page("stackview", "--focus", "<u>|.", recording(stacks)))
    expect([[name, name] for name in names], [row[2:] for row in table(page, "functions")])
    expect_in("--focus '<u>|.'", page.text("#summary"))
    page.click("#flame", 0.01, 1.5 * FRAME_HEIGHT)
    expect(names[0], page.text("#chosen-name"))
    expect("21.4% matched", search(page, names[0]))
    page.click("#show-labels")
    page.click("#labels label:nth-of-type(2)")
    expect_in(f"<b>={names[1]}", page.text("#chips"))
    expect([2, 0], page.evaluate("[document.scripts.length, document.querySelectorAll('img, u, #labels b').length]"))


def test_the_page_asks_for_nothing_and_its_policy_forbids_a_fetch(page: Browser) -> None:
    page.requests.clear()
    page.open(shop())
    expect([Path("page.html").resolve().as_uri()], page.requests)
    expect("refused", page.evaluate("fetch('data:,text').then(() => 'fetched', () => 'refused')"))
    page.evaluate(PAINTED)
    expect_in("Content Security Policy", page.problems[0])
    page.problems.clear()


def test_a_match_too_narrow_to_draw_is_marked_and_the_keyboard_reaches_it(page: Browser) -> None:
    page.open(make_page("stackview", folded("thin", {"wide": 9000, **{f"thin{i}": 1 for i in range(1000)}})))
    expect("5.0% matched", search(page, "[0-4]$"))
    expect(["purple", "grey"], [color(page, 1, 0.94), color(page, 1, 0.96)])
    page.press("Escape", "ArrowDown", "ArrowRight", "Enter")
    assert re.match(r"thin\d+ \| total 0.01%", hover(page, 1, 0.5))


def test_a_deep_stack_scrolls_and_an_empty_report_says_so(page: Browser) -> None:
    page.open(make_page("stackview", folded("deep", {";".join(f"f{i}" for i in range(1, 1001)): 1})))
    search(page, "f1000")
    page.press("Enter", "Enter")
    page.open(Path("page.html"), page.evaluate("location.hash"))
    expect_in("f1000 total 100% (1 sample)", page.text("#status"))
    assert page.of("#scroller", "it.scrollTop + it.clientHeight") >= 1001 * FRAME_HEIGHT
    page.open(make_page("stackview", folded("empty", {})))
    expect_in("No stacks to show.", page.of("body", "it.innerText"))


def test_a_run_shows_its_options_host_and_accounts_but_no_secret(page: Browser) -> None:
    path = make_page("profile", "--timeline", "-F", "999", "--labels", "comm,tid", "--", "sh", "-c",
                     "i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done", "hunter2")
    page.open(path)
    page.press("a")
    about = page.of("#about", "it.innerText")
    for part in ("profile -q -o page.html --timeline -F 999 --labels comm,tid\n", os.uname().nodename,
                 os.uname().release, " UTC, for ", " whole stacks", "seen: ", "reported: "):
        expect_in(part, about)
    expect(False, page.of("#timeline", "it.hidden"))
    expect_no_secret(path)

    page.open(make_page("stackview", "--focus", "main|https://me:hunter2@host/hunter2?hunter2", recording([
        {"frames": frames("main"), "value": 1, "events": 1}])))
    expect_in("2023-11-14 22:13:20 UTC, for 10 s", page.text("#summary"))
    expect_in("'main|https://...'", page.text("#summary"))
    expect("stackview", page.text("#title"))  # This host did not record it.
    expect_no_secret(path)


def expect_no_secret(path: Path) -> None:
    markup = path.read_text()
    (packed,) = re.findall(r'<script id="profile"[^>]*>([^<]*)', markup)
    assert "hunter2" not in markup + gzip.decompress(base64.b64decode(packed)).decode()


def main() -> int:
    tests = {name.removeprefix("test_").replace("_", " "): test for name, test in globals().items()
             if name.startswith("test_") and all(word in name for word in sys.argv[1:])}
    failures = 0
    print(f"1..{len(tests)}")
    with tempfile.TemporaryDirectory() as scratch, Browser() as page:
        os.chdir(scratch)
        for number, (title, test) in enumerate(tests.items(), 1):
            page.problems.clear()
            try:
                test(page)
                expect([], page.problems)
                print(f"ok {number} {title}", flush=True)
            except Exception:
                failures += 1
                print(f"not ok {number} {title}")
                for line in [*traceback.format_exc().splitlines(), *page.problems]:
                    print(f"# {line}")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
