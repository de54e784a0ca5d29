"""Twenty real programs, each at its usual kind of work. Each is a command that ends within seconds."""

import random
import shutil
from dataclasses import dataclass
from pathlib import Path

from harness import measure

SCRIPTS = Path(__file__).resolve().with_name("programs")


@dataclass(frozen=True)
class Program:
    name: str
    work: str
    command: str  # Split at spaces. `{}` is the directory of scripts.

    def argv(self) -> list[str]:
        return [word.replace("{}", str(SCRIPTS)) for word in self.command.split()]


PROGRAMS = [
    Program("xz", "compresses text", "xz -T1 -k -f words.txt"),
    Program("ffmpeg", "encodes with x264", "ffmpeg -v error -f lavfi -i testsrc2=size=1280x720:duration=2 -c:v libx264 -f null -"),
    Program("openssl", "RSA and SHA-256", "openssl speed -seconds 1 -bytes 4096 rsa2048 sha256"),
    Program("git", "adds, commits and packs", "sh {}/git.sh"),
    Program("sqlite3", "sorts and joins", "sqlite3 -init {}/query.sql :memory: .quit"),
    Program("redis", "with `redis-benchmark`", "sh {}/redis.sh"),
    Program("postgres", "with `initdb` and `pgbench`", "setpriv --reuid=nobody --regid=nogroup --clear-groups sh postgres.sh"),
    Program("gcc", "compiles C++", "g++ -O2 -c {}/patterns.cc"),
    Program("clang", "the same", "clang++-19 -O2 -c {}/patterns.cc"),
    Program("rustc", "compiles generic code", "rustc --crate-type lib generated.rs"),
    Program("OCaml", "`ocamlopt` on 2,000 functions", "ocamlopt -c generated.ml"),
    Program("Go", "compiles `go/types`", "sh {}/go.sh"),
    Program("Java", "`javac` on lambdas", "javac Generated.java"),
    Program("Node", "TypeScript's compiler", "node /usr/share/nodejs/typescript/lib/tsc.js --noEmit --lib es5 generated.ts"),
    Program("Python", "`pydoc` and the tokenizer", "python3 {}/document.py"),
    Program("Ruby", "RDoc", "rdoc -q -O -o rdoc /usr/lib/ruby/3.1.0/optparse.rb /usr/lib/ruby/3.1.0/set.rb"),
    Program("PHP", "regular expressions", "php {}/patterns.php"),
    Program("Perl", "`pod2man`", "perl {}/document.pl"),
    Program("LuaJIT", "sorts and counts words", "luajit {}/words.lua"),
    Program("Erlang", "`erlc` on 400 functions", "erlc generated.erl"),
]


def generate(name: str, count: int, each: str, head: str = "", tail: str = "") -> None:
    """Writes a source file that has `each` so many times, with a number for its `@`."""
    Path(name).write_text(head + "".join(each.replace("@", str(i)) + "\n" for i in range(count)) + tail)


def prepare() -> None:
    """Puts the programs' input in the working directory."""
    chance = random.Random(1)
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(20000)]
    Path("words.txt").write_text("".join(" ".join(chance.choices(words, k=10)) + "\n" for _ in range(40000)))
    generate(
        "generated.rs",
        12,
        "#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)] pub struct S@(u32, String);"
        ' pub fn f@(v: Vec<S@>) -> String { format!("{:?}", v.into_iter().collect::<BTreeSet<_>>()) }',
        head="use std::collections::BTreeSet;\n",
    )
    generate("generated.ml", 2000, "let f@ l = List.fold_left (fun a x -> if x > @ then a + x else a * 2) @ l")
    generate(
        "Generated.java",
        100,
        "long f@(java.util.List<String> l) { return l.stream().map(w -> w + @).filter(w -> w.length() > 2).count(); }",
        head="class Generated {\n",
        tail="}\n",
    )
    generate("generated.ts", 1000, "export const f@ = <T>(l: T[]) => l.map(x => ({ x, n: @ })).filter(y => y.n > 2);")
    generate(
        "generated.erl",
        400,
        "f@(L) -> [{X, Y} || {X, Y} <- L, X > @, is_list(Y)].",
        head="-module(generated).\n-compile([export_all, nowarn_export_all]).\n",
    )
    # The server does not run as root, and another user may not reach our checkout.
    shutil.copy(SCRIPTS / "postgres.sh", ".")
    measure("install", "-d", "-o", "nobody", "postgres")
    Path.cwd().chmod(0o755)
