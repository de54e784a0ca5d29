#!/usr/bin/env bats
# DWARF that lies in other files: .dwo, .dwp and .debug_sup. The truth is the same code, built whole.

load helpers/common
load helpers/profile
load helpers/store

DWARF=$FIXTURES/dwarf
SOURCE=$BATS_TEST_DIRNAME/../fixtures/dwarf
PHYSICAL='shapes::physical\(shapes::Worker const&, int\)'
INLINED='shapes::Worker::work\(\) const;void shapes::innermost<unsigned int>\(unsigned int\)'

addresses_of() {
    objdump -d -j .text "$1" | sed -n 's/^ *\([0-9a-f]*\):.*/\1/p'
}

# truth_from PROGRAM: writes `addresses`, of all its instructions, and what they are called, `expected`.
truth_from() {
    addresses_of "$1" >addresses
    symbolize -e "$1" <addresses >expected
    expect_line expected innermost
}

# take VARIANT: copies its program alone.
take() {
    FROM=$DWARF/dwo-$1
    cp "$FROM/shapes" .
    truth_from "$FROM/whole"
}

# expect_truth ARG...: for symbolize.
expect_truth() {
    symbolize "$@" <addresses >report 2>log
    diff expected report
    expect_empty log
}

# expect_no_inlines WARNING ARG...
expect_no_inlines() {
    symbolize "${@:2}" <addresses >report 2>log
    expect_line report "^$PHYSICAL$"
    expect_no_line report 'innermost|Worker::work'
    expect_line log "inlined frames of shapes(-sup)? are left out: $1"
    expect_equal 1 "$(wc -l <log)"
}

# compile OUTPUT COMPILER...
compile() {
    "${@:2}" -O2 -g -Wl,--build-id -fno-optimize-sibling-calls -o "$1" "$SOURCE"/{shapes,elsewhere}.cc "$DWARF/fixture.o"
}

@test ".dwo files and packages beside a program are read, from gcc and clang, in DWARF 4 and 5" {
    for variant in {gcc,clang}{4,5}; do
        take "$variant"
        expect_no_inlines '/nonexistent/shapes-shapes.dwo was not found; .* --symbols' -e shapes
        expect_truth -e "$FROM/shapes"
        cp "$FROM/package/shapes.dwp" .
        expect_truth -e shapes
        rm shapes.dwp
    done
}

@test "they may be supplied: by their directory, or as files of any name" {
    take clang5
    mkdir -p tree/deep
    cp "$FROM"/*.dwo tree/deep
    expect_truth -e shapes -s tree
    expect_truth -e shapes -s "$FROM/package"
    cp "$FROM/package/shapes.dwp" renamed
    expect_truth -e shapes -s renamed
    mv tree/deep/shapes-shapes.dwo first
    mv tree/deep/shapes-elsewhere.dwo second
    expect_truth -e shapes -s first,second
}

@test "a package beside a separate debug file is read, also when compressed" {
    take gcc5
    mkdir debug
    objcopy --only-keep-debug shapes debug/shapes.debug
    objcopy --compress-debug-sections "$FROM/package/shapes.dwp" debug/shapes.dwp
    strip -o renamed shapes
    expect_truth -e renamed -s debug/shapes.debug
}

# bats test_tags=native
@test "type units, 64-bit DWARF and the package of binutils' dwp are read" {
    compile whole g++
    truth_from whole
    compile types g++ -gsplit-dwarf -gdwarf64 -fdebug-types-section
    expect_truth -e types
    compile packed g++ -gsplit-dwarf -gdwarf-4 -fdebug-types-section
    dwp -e packed
    rm ./*.dwo
    expect_truth -e packed
}

@test "a .dwo file or a package of another build gives no names, and is pointed out" {
    take gcc5
    cp "$DWARF"/dwo-clang5/*.dwo .
    expect_no_inlines '/.*/shapes-shapes.dwo is damaged or from another build' -e shapes
    rm ./*.dwo
    cp "$DWARF/dwo-clang5/package/shapes.dwp" .
    expect_no_inlines '/.*/shapes.dwp is damaged or from another build' -e shapes
    cp "$FROM"/*.dwo .
    expect_truth -e shapes
}

# bats test_tags=native
@test "a .dwo file that clang has rebuilt with the same id gives no names to the old program" {
    cat >edited.c <<'END'
volatile long sink;
static inline void first(void) { sink = VALUE; sink = VALUE + 1; }
static inline void second(void) { sink = 1; sink = 2; }
int main(void) { first(); second(); }
END
    clang-19 -O2 -g -gsplit-dwarf -DVALUE=5 -c edited.c
    clang-19 -Wl,--build-id -o old edited.o
    mapfile -t addresses < <(addresses_of old)
    succeed symbolize -e old "${addresses[@]}"
    expect_line report '^second$'
    clang-19 -O2 -g -gsplit-dwarf -DVALUE=0x1234567890 -c edited.c
    expect_equal 1 "$(readelf --debug-dump=info,no-follow-links old edited.dwo 2>/dev/null | grep 'DWO ID' | uniq | wc -l)"
    succeed symbolize -e old "${addresses[@]}"
    expect_no_line report '^(first|second)$'
    expect_line log 'edited.dwo is damaged or from another build'
    upload old
    expect_line log 'edited.dwo is damaged or from another build'
}

# bats test_tags=native
@test "many skeletons cannot each have their own copy of one large unit" {
    cat >skeletons.s <<'END'
    .section .debug_abbrev; .byte 1, 0x4a, 0, 0x76, 8, 0, 0, 0
    .section .debug_addr; .quad 0
    .section .debug_info
    .rept 100
    .long 26; .short 5; .byte 4, 8; .long 0; .quad 7; .byte 1; .asciz "wide.dwo"
    .endr
END
    cat >wide.s <<'END'
    .section .debug_abbrev.dwo; .byte 1, 0x11, 0, 0, 0; .fill 100000, 5, 0x3402
    .section .debug_info.dwo; .long 17; .short 5; .byte 5, 8; .long 0; .quad 7; .byte 1
END
    as -o wide.dwo wide.s
    gcc -shared -nostdlib -Wl,--build-id -o skeletons skeletons.s
    upload skeletons
    expect_line log 'its split DWARF is too large'
}

@test "FIFOs in place of .dwo files and the package cost only the inlined frames" {
    take gcc4
    mkfifo shapes.dwp shapes-{shapes,elsewhere}.dwo
    sample -- ./shapes
    expect_every "$PHYSICAL;...;burn" "$MAIN;$PHYSICAL;burn"
    expect_line log 'inlined frames of shapes are left out: .*shapes-shapes.dwo was not found'
    sample --no-inline --save-symbols store -- ./shapes
    expect_no_line log 'left out'
    expect_line log 'save-symbols: .*shapes lacks inlined frames'
}

@test "a profile has inlined frames from split DWARF, and so has a raw one with the symbols that it saved" {
    sample -- "$DWARF/dwo-clang5/shapes"
    expect_every "$PHYSICAL;...;burn" "$MAIN;$PHYSICAL;$INLINED;burn"
    sample --raw --save-symbols store -- "$DWARF/dwo-gcc4/shapes"
    mv report raw
    succeed symbolize -s store raw
    expect_every "$PHYSICAL;...;burn" "$MAIN;$PHYSICAL;$INLINED;burn"
}

# sample_contained SCRIPT: samples bin/shapes in a mount namespace that the script has set up.
sample_contained() {
    rm -f target.*
    start_gated target unshare --mount sh -c "$1 && ${FIXTURES@Q}/chain 0 && exec bin/shapes"
    local pid=$!
    # A namespace's mounts go with its last process, so one stays.
    start_gated "keeper$pid" nsenter --target "$pid" --mount "$FIXTURES/chain" 0
    watch_target "$pid" profile -f -F "$RATE"
}

# bats test_tags=native
@test "a container's .dwo files are found in its own root, and it cannot name ours" {
    mkdir bin objects empty hidden
    (cd objects && compile shapes g++ -gsplit-dwarf)
    mv objects/shapes bin
    sample_contained 'mount --bind empty objects'
    expect_every "$PHYSICAL;...;burn" "$MAIN;$PHYSICAL;burn"
    mv objects/*.dwo hidden
    sample_contained 'mount --bind hidden objects'
    expect_every "$PHYSICAL;...;burn" "$MAIN;$PHYSICAL;$INLINED;burn"
}

@test "a store has the split units, from .dwo files or from a package" {
    for variant in {gcc,clang}{4,5}; do
        take "$variant"
        strip -o stripped shapes
        upload "$FROM/shapes"
        expect_truth -e stripped -s store
        rm -r store
        upload shapes "$FROM/package/shapes.dwp"
        expect_truth -e stripped -s store
    done
}

@test "an entry that lacks split units is completed by a later upload, and never made worse" {
    take gcc5
    upload shapes
    expect_line log 'shapes lacks inlined frames: .*shapes-shapes.dwo was not found'
    expect_no_inlines '.* was not found' -e shapes -s store
    cp "$FROM/shapes-shapes.dwo" .
    upload shapes
    expect_line log 'shapes-elsewhere.dwo was not found'
    upload "$FROM/shapes"
    expect_line report '^uploaded .*: the split DWARF that its entry lacked$'
    upload shapes
    expect_line report '^skipped '
    expect_no_line log lacks
    rm shapes-shapes.dwo
    expect_truth -e shapes -s store
    expect_equal '1 2' "$(jq -r '"\(.format) \(.split_units)"' "$(entry shapes)/metadata.json")"
}

@test "the supplementary file of .debug_sup is found beside the program, when supplied, and in a store" {
    truth_from "$DWARF/shapes-gcc5"
    expect_truth -e "$DWARF/shapes-sup"
    cp "$DWARF/shapes-sup" .
    expect_no_inlines 'shapes.sup was not found' -e shapes-sup
    expect_truth -e shapes-sup -s "$DWARF/shapes.sup"
    upload shapes-sup
    expect_line log 'shapes-sup lacks inlined frames: shapes.sup was not found'
    upload "$DWARF/shapes-sup"
    strip shapes-sup
    expect_truth -e shapes-sup -s store
}

@test "a supplementary file with another checksum gives no names" {
    truth_from "$DWARF/shapes-gcc5"
    cp "$DWARF"/shapes{-sup,.sup} .
    objcopy --dump-section .debug_sup=section shapes.sup
    perl -0777 -i -pe 'substr($_, -1) ^= "\1"' section
    objcopy --update-section .debug_sup=section shapes.sup
    expect_no_inlines 'shapes.sup was not found, or is from another build' -e shapes-sup
}
