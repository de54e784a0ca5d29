#!/usr/bin/env bats
# Files that are made to cost the tool its memory, its time or its life. See LIMITS in wholestack-symbols(7).

load helpers/common
load helpers/profile
load helpers/apps

TOO_LARGE='would take too much memory'

# inflate WAY NAME [SECTION]: makes ./NAME, a `chain` that claims a gigabyte.
inflate() {
    python3 -IS "$BATS_TEST_DIRNAME/../fixtures/inflate.py" "$1" "${PROGRAM:-$FIXTURES/chain}" "${@:2}"
}

# capped COMMAND...: it ends well within 5 s of CPU time and 128 MiB. The hard cap on memory is above what
# the files claim, or a failed allocation would hide that the tool tried.
capped() {
    run_tool prlimit --as=$((3 << 30)) --cpu=5 python3 -ISc '
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss >> 10, file=open("peak", "w"))
sys.exit(os.waitstatus_to_exitcode(status))' "$@"
    expect_status 0
    expect_between 1 128 "$(<peak)"
}

# sample_each NAME...
sample_each() {
    capped profile -f -F 999 -- "${RUN_EACH[@]}" "$@"
}

@test "DWARF that unpacks to a gigabyte is left out, with a warning, and the symbols still give names" {
    objcopy --compress-debug-sections=zlib-gnu "$FIXTURES/chain" old-style
    inflate zlib zlib .debug_info
    inflate zstd zstd .debug_str
    inflate units units .debug_info
    PROGRAM=old-style inflate zlib-gnu gnu .zdebug_info
    sample_each zlib zstd units gnu
    expect_named zlib zstd units gnu
    expect_line log "warning: parts of (zlib|zstd|units|gnu) $TOO_LARGE"
}

@test "a section that is a gigabyte of holes costs only what it would have told" {
    inflate hole dwarf .debug_info
    inflate hole unwind .eh_frame
    inflate hole symbols .strtab
    sample_each dwarf unwind symbols
    expect_named dwarf symbols
    expect_mostly unwind burn
}

@test "section headers that are missing, countless or packed cost only the names" {
    inflate no-sections missing
    inflate many-sections countless
    inflate zlib packed .shstrtab
    sample_each missing countless packed
    expect_nameless missing countless
    expect_mostly missing "__libc_start_call_main;$NAMELESS;$NAMELESS;$NAMELESS;$NAMELESS;$NAMELESS"
    expect_mostly packed "$NAMELESS"
}

@test "unwind data that speaks of millions of registers is followed" {
    fixture_as huge huge_register
    sample_each huge
    expect_mostly huge 'main;claims;burn'
}

@test "a thousand notes of a megabyte are not read" {
    inflate many-notes notes
    capped symbolize -e notes "$(symbol_address notes middle)"
    expect_line report '^middle$'
}

@test "MiniDebugInfo may not unpack to much more than its file holds" {
    objcopy --only-keep-debug "$FIXTURES/chain" symbols
    truncate --size 32M symbols
    xz -0 --check=none symbols
    objcopy --strip-all --add-section .gnu_debugdata=symbols.xz "$FIXTURES/chain" mini
    capped symbolize -e mini "$(symbol_address "$FIXTURES/chain" middle)"
    expect_line report '^\?\?$'
    expect_line log "parts of mini $TOO_LARGE"
}

@test "symupload refuses a program with a gigabyte of holes, and stores nothing of it" {
    inflate hole dwarf .debug_info
    mkdir store
    run_tool symupload --to store dwarf
    expect_status 1
    expect_line log '\.debug_info .*too large'
    expect_equal '' "$(find store -type f)"
}

@test "a large file is read, unless that would take the tool beyond ulimit -m" {
    with_large_dwarf "$FIXTURES/chain" large
    capped symbolize -e large "$(symbol_address large middle)"
    expect_line report 'chain\.c:[1-9]'
    expect_no_warning
    capped prlimit --rss=$((40 << 20)) symbolize -e large "$(symbol_address large middle)"
    expect_line report '^middle$'
    expect_line log "parts of large $TOO_LARGE"
}

@test "a debug link to a FIFO, a device or gigabytes of holes holds nothing up" {
    local name
    for name in fifo device holes plain; do
        cp "$APPS/no-id.debug" "$name.debug"
        objcopy --add-gnu-debuglink="$name.debug" "$APPS/no-id.stripped" "$name"
    done
    rm fifo.debug device.debug
    mkfifo fifo.debug
    mknod device.debug c 1 5 # like /dev/zero
    truncate --size 16G holes.debug
    sample_each fifo device holes plain
    expect_nameless fifo device holes
    expect_named plain
}

@test "a file that is truncated while it is open gives no more names, and no SIGBUS" {
    local middle inner
    fixture_as victim chain
    middle=$(symbol_address victim middle) inner=$(symbol_address victim inner)
    mkfifo questions
    start sh -c 'exec symbolize -e victim <questions >report 2>log'
    export TOOL_PID=$!
    exec 5>questions
    echo 0x1 >&5
    wait_until grep -qs '^??:0' report
    : >victim
    echo "$middle $inner" >&5
    exec 5>&-
    finish_tool
    expect_equal 3 "$(grep -c '^??:0' report)"
}

@test "a traced program that is truncated as soon as it ends is still reported" {
    fixture_as victim chain
    head -c 3M /dev/zero >>victim # too large to keep a copy of
    capped profile -f -F 999 -- sh -c './victim && : >victim'
    expect_stack '^victim'
}

@test "a program in another root cannot name a file of ours as its dwz alternate" {
    local pid
    # All of its names are in the alternate.
    objcopy --strip-all --keep-section='.debug_*' "$FIXTURES/chain" ours
    cp ours foreign
    dwz -m names -M "$PWD/names" ours foreign
    : >empty
    sample -- ./ours
    expect_named ours
    start_gated foreign unshare --mount sh -c 'mount --bind empty names && exec ./foreign'
    pid=$!
    # A namespace's mounts go with its last process, so one stays.
    start_gated keeper nsenter --target "$pid" --mount "$FIXTURES/chain" 0
    start_sampling -p "$pid"
    open_gate foreign
    finish_tool
    expect_nameless foreign
}

@test "a recording that is a bomb, one long line or too many stacks is refused within ulimit -m" {
    head -c 200M /dev/zero | gzip -1 >bomb.pb.gz
    head -c 200M /dev/zero | tr '\0' a >line.folded
    seq -f 'main;f%.0f 1' 1000000 >many.folded
    for input in bomb.pb.gz line.folded many.folded; do
        run_tool prlimit --rss=$((30 << 20)) --data=$((128 << 20)) symbolize $input
        expect_error 1 "$input: it does not fit.*ulimit -m"
    done
}
