"""Makes two programs, four plugins and some walks through them, all from one seed.

tests/fixtures/truth/walk.c says what a walk is. This adds the functions, and picks how each file is built.
"""

import subprocess
from pathlib import Path
from random import Random

SOURCES = Path(__file__).resolve().parent.parent / "fixtures" / "truth"
LETTERS = "abcdefgh"
PLUGINS = "0123"

# One of each row is picked for each file.
BUILD_CHOICES = [
    ["gcc", "clang-19"],
    ["-fuse-ld=bfd", "-fuse-ld=gold", "-fuse-ld=lld -B/usr/lib/llvm-19/bin"],
    ["-O0", "-O1", "-O2", "-O2", "-O3", "-Os"],
    ["-fomit-frame-pointer", "-fomit-frame-pointer", "-fno-omit-frame-pointer"],
    ["-g", "-g", "-gdwarf-4", "-g0"],
    ["", "", "", "-fno-asynchronous-unwind-tables -fno-unwind-tables"],
    ["-Wl,--build-id", "-Wl,--build-id", "-Wl,--build-id=none"],
    ["", "-fstack-protector-all", "-fstack-clash-protection"],
    ["", "-ffunction-sections -Wl,--gc-sections"],
]


def frame_shape(random: Random) -> str:
    """Returns statements that give a function's frame some shape, in `locals`."""
    size = random.choice([1, 24, 200, 5000])
    return random.choice([
        "char locals[1];",
        f"char locals[{size}];",
        f"_Alignas(64) char locals[{size}];",
        f"char *locals = __builtin_alloca({size} + (size_t)*walk);",
        "long a = *walk, b = a * 3, c = b * 5, d = c * 7; USE(a); USE(b); USE(c); USE(d);\n"
        "#define locals (a ^ b ^ c ^ d)\n",
    ])


def function(random: Random, name: str, may_inline: bool) -> str:
    call, inlined = "next(walk)(walk + 1);", ""
    if may_inline and random.random() < 0.3:
        inlined = (f"static inline __attribute__((always_inline)) void {name}_inlined(const char *walk)\n"
                   f"{{\nenter(__func__);\n{call}\nleave();\n}}\n")
        call = f"{name}_inlined(walk);"
    return (f"{inlined}FRAME static void {name}(const char *walk)\n{{\n{frame_shape(random)}\n"
            f"enter(__func__);\nUSE(locals);\nSPIN({random.choice([0, 10, 20000])});\n{call}\n"
            f"USE(locals);\nleave();\n#undef locals\n}}\n")


def build(random: Random, output: Path, *extra: str) -> "subprocess.Popen[bytes]":
    command = " ".join(random.choice(row) for row in BUILD_CHOICES).split()
    names = [f"t_{output.stem}_{letter}" for letter in LETTERS]
    source = output.with_suffix(".c")
    source.write_text(f'// {" ".join(command)}\n#include <stddef.h>\n#include "walk.h"\n'
                      + "".join(function(random, name, "-g0" not in command) for name in names)
                      + f"walker *const functions[] = {{{', '.join(names)}}};\n")
    return subprocess.Popen([*command, "-D_GNU_SOURCE", f"-I{SOURCES}", "-o", output, source, *extra])


def walk(random: Random) -> str:
    steps: list[str] = []
    for _ in range(random.randint(2, 10)):
        step = random.choice([*LETTERS, *"PPPPJJSAQTCFX"])
        # A signal's stack must not be entered again while a coroutine or a child has left it in use.
        if step == "A" and "A" in steps:
            step = "S"
        steps.append(step + random.choice(PLUGINS) + random.choice(LETTERS) if step == "P" else step)
    return "".join(steps)


def generate(seed: int, directory: Path) -> list[str]:
    """Builds the files in `directory`, and returns the walks to give to ./first there."""
    random = Random(seed)
    builds = [build(random, directory / f"plugin{digit}.so", "-shared", "-fPIC") for digit in PLUGINS]
    for program, other in ("first", "second"), ("second", "first"):
        builds.append(build(random, directory / program, str(SOURCES / "walk.c"), "-pthread", "-rdynamic",
                            f'-DOTHER_PROGRAM="./{other}"',
                            *random.choice([["-fPIE", "-pie"], ["-fno-PIE", "-no-pie"]])))
    if any([compiler.wait() for compiler in builds]):
        raise SystemExit(f"seed {seed} does not compile")
    return [walk(random) for _ in range(24)]
