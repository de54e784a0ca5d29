#!/usr/bin/env bats
# memleak: exact bytes under each allocator, and its other sources. Sizes are those in fixtures/leaks/leaks.cc.

load helpers/common

LIBRARIES=/usr/lib/$HOSTTYPE-linux-gnu

# bytes_under FUNCTION: adds up the folded stacks that have it.
bytes_under() {
    awk -v name="$1" '$0 ~ ";" name "[; ]" { sum += $NF } END { print sum + 0 }' report
}

# expect_kinds [VARIABLE=VALUE]: each way to allocate counts once, and an operator new that throws is caught.
expect_kinds() {
    local pair
    start_gated leaks "$@" "$FIXTURES/leaks" kinds
    start_tool memleak -f -p $!
    open_gate leaks
    finish_tool
    expect_line leaks.out '^caught$'
    for pair in calloc:77 realloc:5000 failed_realloc:33 aligned:640 posix:999 large:50000000 new:123 \
        aligned_new:256 part_of_mapping:24576 remapped:28672 remapped_part:36864 failed_remap:12288; do
        expect_equal "$pair" "${pair%:*}:$(bytes_under "keeps_${pair%:*}")"
    done
    expect_no_line report ';frees_(new|by_throwing);|;frees_on_thread;[a-z_]*malloc '
}

@test "the leaking function comes first, with its exact bytes, though another allocates 200 times as much" {
    run_tool memleak -c "$FIXTURES/leaks leak" -z 100 -Z 2000 -a
    expect_status 0
    expect_line report '^Attaching to pid [0-9]+, Ctrl\+C to quit\.$'
    expect_line report '^\[[0-9:]{8}\] Top 10 stacks with outstanding allocations:$'
    grep -m 1 -A 2 'from stack' report >first
    expect_line first $'^\t5000 bytes in 50 allocations from stack$'
    expect_line first 'keeps_little\+0x'
    expect_no_line report frees_much
    expect_equal 50 "$(grep -c 'addr = [0-9a-f]* size = 100$' report)"
    expect_line log 'earlier allocations are unseen'
}

# bats test_tags=kernel
@test "each way to allocate counts once under glibc" {
    expect_kinds
}

@test "each way to allocate counts once under jemalloc" {
    expect_kinds LD_PRELOAD="$LIBRARIES/libjemalloc.so.2"
}

# bats test_tags=native
@test "each way to allocate counts once under tcmalloc" {
    expect_kinds LD_PRELOAD="$LIBRARIES/libtcmalloc_minimal.so.4"
}

@test "what jemalloc maps for itself outside an allocation is not the program's" {
    cat >arena.py <<'END'
import ctypes, os
c = ctypes.CDLL(None)
arena, size = ctypes.c_uint(), ctypes.c_size_t(4)
def grow(): return c.mallctl(b"arenas.create", ctypes.byref(arena), ctypes.byref(size), None, None) or c.malloc(1234567)
gate = os.open(os.environ["FIXTURE_GATE"], os.O_RDWR)
print("ready", flush=True)
os.read(gate, 1)
grow()
os._exit(0)
END
    start_gated python LD_PRELOAD="$LIBRARIES/libjemalloc.so.2" /usr/bin/python3 -S arena.py
    start_tool memleak -f -z 1M -p $!
    open_gate python
    finish_tool
    expect_equal 1234567 "$(bytes_under 'grow')"
}

@test "an allocator that cannot be probed is named" {
    # The loader does not read the size of the sections' names.
    perl -0777 -pe 'my ($table, $names) = unpack "x40 Q x14 S"; substr($_, $table + 64 * $names + 32, 8) = pack "Q", 1 << 40' \
        "$LIBRARIES/libjemalloc.so.2" >damaged.so
    start_gated leaks LD_PRELOAD="$PWD/damaged.so" "$FIXTURES/leaks" leak
    start_tool memleak -f -p $!
    open_gate leaks
    finish_tool
    expect_line log 'any allocator in .*/damaged.so is unseen: .*damaged or too large'
}

@test "musl's allocator is found, also in a static program" {
    local program
    for program in leaks_in_c-musl leaks_in_c-musl-static; do
        run_tool memleak -f -- "$FIXTURES/$program"
        expect_equal 6000 "$(bytes_under 'keeps')"
    done
}

@test "a child's allocations are its own, and an exec frees all" {
    mkdir private
    cp "$LIBRARIES/libc.so.6" private
    LD_LIBRARY_PATH=$PWD/private start_gated leaks "$FIXTURES/leaks" forks
    start_tool memleak -f --follow -O "$PWD/private/libc.so.6" -p $!
    open_gate leaks
    finish_tool
    expect_equal '100 55' "$(bytes_under 'keeps_little') $(bytes_under 'keeps_in_child')"
    run_tool memleak -f -- "$FIXTURES/leaks" leak exec
    expect_equal '100 0' "$(bytes_under 'keeps_little') $(bytes_under 'keeps_in_child')"
}

@test "later reports show each stack's growth" {
    start_gated leaks "$FIXTURES/leaks" leak wait
    start_tool memleak -p $! -o 0 --sort growth 0.2
    wait_until grep -q Top report
    open_gate leaks
    wait_until grep -qF '5000 bytes in 50 allocations from stack (+0 bytes)' report
    finish_tool INT
    expect_equal 5000 "$(grep -B 2 keeps_little report | awk -F '[( ]' '/from stack/ { sum += $9 } END { print sum }')"
    expect_line log '^memleak: 5[0-9] allocations, '
}

@test "--sample-bytes estimates the sum, and a full table is a counted loss" {
    run_tool memleak -f --sample-bytes 1000 -- "$FIXTURES/leaks" many
    expect_between 1740000 2260000 "$(bytes_under 'keeps_little')" # six standard deviations
    run_tool memleak -f -v -z 100 -Z 100 --max-allocations 20 -- "$FIXTURES/leaks" leak
    expect_equal '2000 3000' "$(samples) $(counter 'lost, too many allocations')"
    expect_balanced_counters
}

# bats test_tags=kernel
@test "-t prints each allocation and free" {
    run_tool memleak -t -z 2000 -Z 2000 -- "$FIXTURES/leaks" leak
    expect_equal '500 500' "$(grep -c ' alloc .* size = 2000$' report) $(grep -c ' free .* size = 2000$' report)"
}

@test "Python's frames show above the native ones" {
    cat >hoard.py <<'END'
import os
def hoard(): return bytearray(1234567)
gate = os.open(os.environ["FIXTURE_GATE"], os.O_RDWR)
print("ready", flush=True)
os.read(gate, 1)
kept = hoard()
os._exit(0)
END
    start_gated python /usr/bin/python3 -S hoard.py
    start_tool memleak -f -z 1M -p $!
    open_gate python
    finish_tool
    expect_equal 1234568 "$(bytes_under 'hoard')" # with a NUL
}

# bats test_tags=native
@test "what a real program leaves allocated is what heaptrack finds" {
    seq 300 >numbers
    heaptrack -o recording sort numbers >/dev/null 2>&1
    heaptrack_print --disable-builtin-suppressions --flamegraph-cost-type leaked -F theirs recording.* >/dev/null
    run_tool memleak -f -- sort numbers
    expect_equal "$(awk '{ sum += $NF } END { print sum }' theirs)" "$(samples)"
}

# bats test_tags=kernel
@test "--pages charges what was touched and not given back" {
    run_tool memleak -f --pages -- taskset -c "$(allowed_cpus | head -n 1)" "$FIXTURES/leaks" pages
    expect_status 0
    # The stack may grow by a page, and the loader binds memset.
    expect_between 300 302 $(($(bytes_under 'keeps_touched') / 4096))
    expect_between 0 2 $(($(bytes_under 'frees_touched') / 4096))
}

# bats test_tags=guest
@test "with no target, the kernel's allocations are shown until they are freed" {
    mkdir files
    mount -t tmpfs none files
    start_tool memleak -f --max-allocations 100000 -o 0
    head -c 409600 /dev/zero >files/kept
    head -c 819200 /dev/zero >files/removed
    rm files/removed
    finish_tool INT
    umount files
    expect_equal 409600 "$(grep -E '^head;.*;shmem_alloc_[a-z_]*folio;.*alloc_pages' report | grep -Ev 'xas_|kmem_cache' | awk '{ sum += $NF } END { print sum }')"
    expect_line report '^[^;]+;.*shmem_alloc_inode'
    expect_no_line report ';(allocate_slab|new_slab|___slab_alloc);[^ ]*alloc_pages[a-z_]* '
}

@test "options that cannot work are refused" {
    run_tool memleak -p $$ -o out.svg
    expect_error 2 'after --output'
    run_tool memleak -p $$ --pages -O c
    expect_error 2 'probes no allocator'
    run_tool memleak -p $$ --pages --max-overhead 5
    expect_error 2 'this run has none'
    run_tool memleak -S none_ -- true
    expect_error 1 'found no none_malloc'
}
