#!/usr/bin/env bats
# Inlined frames, lines, demangling and MiniDebugInfo, as profile shows them.

load helpers/common
load helpers/profile

SHAPES=$FIXTURES/dwarf/shapes
PHYSICAL='shapes::physical\(shapes::Worker const&, int\)'
WORK='shapes::Worker::work\(\) const'
INNERMOST='void shapes::innermost<unsigned int>\(unsigned int\)'

# place FILE COMMENT: prints FILE:LINE for that comment in the fixture's source.
place() {
    echo "$1:$(grep -n "// $2\$" "$BATS_TEST_DIRNAME/../fixtures/dwarf/$1" | cut -d : -f 1)"
}

expect_inlined_frames() {
    expect_every "$PHYSICAL;...;burn" "$MAIN;$PHYSICAL;$WORK;$INNERMOST;burn"
}

expect_only_physical_frames() {
    expect_every "$PHYSICAL;...;burn" "$MAIN;$PHYSICAL;burn"
}

# with_minidebug PACKED: makes `mini`, a stripped `chain` with that file as its .gnu_debugdata.
with_minidebug() {
    objcopy --strip-all --add-section .gnu_debugdata="$1" "$FIXTURES/chain" mini
}

pack_symbols() {
    objcopy --only-keep-debug "$FIXTURES/chain" symbols
    strip --strip-debug symbols
    xz symbols
}

# bytes_read ARG...: prints how much a run of profile reads. A shell is credited with its children's reads.
bytes_read() {
    sh -c 'profile -q -f -F 999 "$@" >report && sed -n "s/^rchar: //p" /proc/$$/io' sh "$@"
}

@test "inlined calls are frames of their own" {
    sample -- "$SHAPES-gcc5"
    expect_inlined_frames
}

@test "a function that gcc split is one frame, and inlined recursion is one for each call" {
    sample -- "$FIXTURES/dwarf/split"
    expect_stack 'main;calls_guarded;guarded\.part\.0;burn'
    expect_stack 'main;descend;descend;descend;descend;descend;burn'
    sample --lines -- "$FIXTURES/dwarf/split"
    expect_stack "main [^;]+;rejoined \[$(place split.c 'CALLS BURN')\];burn [^;]+"
}

@test "-a marks inlined frames" {
    sample -a -- "$SHAPES-clang5"
    expect_stack "main;$PHYSICAL;${WORK}_\[i\];${INNERMOST}_\[i\];burn"
}

@test "--no-inline leaves out inlined frames" {
    sample --no-inline -- "$SHAPES-gcc5"
    expect_only_physical_frames
}

@test "--no-inline never reads DWARF" {
    local size=$((32 << 20))
    truncate --size "$size" zeros
    objcopy --update-section .debug_info=zeros "$SHAPES-gcc5" large
    expect_between "$size" $((2 * size)) "$(bytes_read -- ./large)"
    expect_between 1 $((size - 1)) "$(bytes_read --no-inline -- ./large)"
    expect_only_physical_frames
}

@test "--lines gives each folded frame the line of its call" {
    local frames
    frames="$PHYSICAL \[$(place shapes.cc 'CALLS WORK')\]"
    frames+=";$WORK \[$(place shapes.h 'CALLS INNERMOST')\]"
    frames+=";$INNERMOST \[$(place shapes.h 'CALLS BURN')\]"
    sample --lines -- "$SHAPES-gcc5"
    expect_stack "$frames;burn \[fixture.c:\d+\]"
}

@test "--lines gives whole paths in the multi-line layout" {
    run_tool profile -F 999 --lines -- "$SHAPES-gcc5"
    expect_status 0
    expect_line report "^ +$INNERMOST \(inlined\) \[shapes-gcc5\] at /.*/dwarf/$(place shapes.h 'CALLS BURN')$"
    expect_line report "^ +$PHYSICAL\+0x[0-9a-f]+ \[shapes-gcc5\] at /.*/dwarf/$(place shapes.cc 'CALLS WORK')$"
}

@test "--lines with --no-inline gives the line in the physical function" {
    sample --lines --no-inline -- "$SHAPES-gcc5"
    expect_stack "$PHYSICAL \[$(place shapes.cc 'CALLS WORK')\];burn [^;]+"
}

@test "--no-demangle leaves linkage names" {
    sample --no-demangle -- "$SHAPES-gcc5"
    expect_stack 'main;_ZN6shapes8physicalERKNS_6WorkerEi;_ZNK6shapes6Worker4workEv;_ZN6shapes9innermostIjEEvT_;burn'
}

@test "Rust names of both kinds are demangled, without their hashes" {
    sample -- "$FIXTURES/dwarf/rust_names"
    expect_every burn 'main;<app::Queue<T> as core::ops::Drop>::drop;app::parse::<u32>;burn'
}

@test "a stripped program is named from MiniDebugInfo" {
    pack_symbols
    with_minidebug symbols.xz
    sample -- ./mini
    expect_chain_in mini
}

@test "MiniDebugInfo that is cut short gives no names" {
    pack_symbols
    truncate --size -20 symbols.xz
    with_minidebug symbols.xz
    sample -- ./mini
    expect_share 80 100 "__libc_start_call_main;$NAMELESS;$NAMELESS"
}

@test "MiniDebugInfo over 128 MiB gives no names" {
    pack_symbols
    xz --decompress symbols.xz
    truncate --size 129M symbols
    xz -0 --check=none symbols
    with_minidebug symbols.xz
    sample -- ./mini
    expect_share 80 100 "__libc_start_call_main;$NAMELESS;$NAMELESS"
}

@test "inlined frames are named from a dwz alternate" {
    sample -- "$SHAPES-dwz"
    expect_inlined_frames
}

@test "a FIFO in place of the dwz alternate costs only its names" {
    cp "$SHAPES-dwz" .
    mkfifo shapes.alt
    sample -- ./shapes-dwz
    expect_only_physical_frames
}

@test "damaged DWARF costs only the inlined frames" {
    yes damage | head -c 4096 >noise
    objcopy --update-section .debug_info=noise "$SHAPES-gcc5" damaged
    sample -- ./damaged
    expect_only_physical_frames
}

@test "a damaged line table costs only the lines" {
    yes damage | head -c 4096 >noise
    objcopy --update-section .debug_line=noise "$SHAPES-gcc5" damaged
    sample --lines -- ./damaged
    expect_stack "main;$PHYSICAL;$WORK;$INNERMOST;burn"
}
