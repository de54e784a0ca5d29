#!/usr/bin/env bats
# stackbuildid, and the same stack map in profile --unwind fp.
# Programs run from copies, because on 9p the kernel may find no build ids.

# The lists of kinds are split on purpose.
# shellcheck disable=SC2086

load helpers/common
load helpers/profile
load helpers/apps

sample_ids() {
    run_tool stackbuildid -f -F "$RATE" "$@"
    expect_status 0
}

# Its notes lie beyond its first page.
FAR_NOTES=lld-segments

# expect_all_named_from ENDING [KIND...]
expect_all_named_from() {
    local kinds=${*:2}
    : "${kinds:=${LAYOUTS/$FAR_NOTES/} $ID_SIZES}"
    stripped $kinds
    sample_ids -s "$(files_of "$1" $kinds)" -- "${RUN_EACH[@]}" $kinds
    expect_named $kinds
    expect_no_warning
}

# bats test_tags=kernel
@test "a build id beyond the first page is found, by the kernels that look there" {
    printf '6.12\n%s\n' "$(uname -r)" | sort -CV || skip "the kernel looks there since 6.12"
    for ending in full debug eu-debug; do
        expect_all_named_from $ending $FAR_NOTES
    done
}

@test "programs name their frames, however they were linked" {
    expect_all_named_from full
}

@test "a debug file by objcopy is enough, though its segments have moved" {
    expect_all_named_from debug
}

@test "a debug file by eu-strip is enough" {
    expect_all_named_from eu-debug
}

# bats test_tags=kernel
@test "ids whose length the kernel has lost are found in a .build-id tree" {
    local kind id
    stripped $ID_SIZES
    for kind in $ID_SIZES; do
        id=$(build_id $kind)
        install -D "$APPS/$kind.debug" "tree/.build-id/${id:0:2}/${id:2}.debug"
    done
    sample_ids -s tree -- "${RUN_EACH[@]}" $ID_SIZES
    expect_named $ID_SIZES
}

@test "with no file supplied, a frame is its build id and file offset" {
    local id offset
    cp "$APPS/no-pie.full" app
    id=$(build_id no-pie)
    offset=$(($(return_address app outer middle) - $(symbol_address app outer) + $(symbol_offset app outer)))
    sample_ids -- ./app
    expect_nameless app
    expect_mostly app "\[$id\+$(printf %#x $offset)\]"
    expect_line log "most nameless frames are in the file with build id $id"
}

@test "libc is named from the system's debug folder" {
    stripped pie
    sample_ids -s "$APPS/pie.debug" -- ./pie
    expect_mostly pie "__libc_start_call_main;$APP_CHAIN"
}

@test "two supplied programs with one build id name nothing" {
    stripped original
    sample_ids -s "$(files_of full twin original stranger)" -- ./original
    expect_nameless original
    expect_equal 3 "$(grep -c 'warning: .*supply one' log)"
}

@test "a supplied file that is missing is an error, and one that matched nothing a warning" {
    run_tool stackbuildid -s ./missing -- true
    expect_error 1 missing
    sample_ids -s "$APPS/pie.debug" -- true
    expect_line log "warning: .*pie.debug .*$(build_id pie).* matched nothing"
}

@test "it opens nothing of its target, and takes its stacks from a build-id stack map" {
    local pid map
    cp "$APPS/pie.stripped" the-target
    start_gated target ./the-target
    pid=$!
    start_tool strace -f -y -o calls stackbuildid -f -F "$RATE" -s "$APPS/pie.debug" -p $pid
    open_gate target
    finish_tool
    expect_named the-target

    expect_line calls 'open.*pie\.debug'
    expect_no_line calls 'open.*the-target|process_vm_readv|ptrace\(|pidfd_getfd'
    expect_no_line calls "\<$pid(/task/[0-9]+)?(/|>, \")(s?maps|map_files|mem|exe|root|cwd|fd)\>"
    map=$(sed -n 's/.*BPF_MAP_TYPE_STACK_TRACE.*BPF_F_STACK_BUILD_ID.* = \([0-9]*\).*/\1/p' calls)
    expect_line calls "BPF_MAP_LOOKUP_ELEM, \{map_fd=${map:?}\>.* = 0"
}

# bats test_tags=kernel
@test "a raw address does not end the stack" {
    cp "$APPS/generated" .
    sample_ids -s generated -- ./generated caller
    expect_mostly generated 'main;run_caller;\[0x[0-9a-f]+\];burn'
}

# bats test_tags=kernel
@test "with a single bucket, no sample and no name is lost" {
    stripped no-pie lld-no-pie static
    sample_ids -v --stack-storage-size 1 -s "$(files_of debug no-pie lld-no-pie static)" -- \
        "${RUN_EACH[@]}" no-pie lld-no-pie static
    expect_named no-pie lld-no-pie static
    expect_balanced_counters
    expect_equal "$(counter seen)" "$(samples)"
}

@test "programs with the same addresses do not get each other's stacks" {
    cp "$APPS/static.stripped" first
    # The same code under another build id, for which nothing is supplied.
    ID=$(build_id static) perl -0777 -pe 'my $id = pack "H*", $ENV{ID}; s/\Q$id/~$id/e' first >second
    chmod +x second
    sample_ids -s "$APPS/static.debug" -- "${RUN_EACH[@]}" first second
    expect_named first
    expect_nameless second
}

# bats test_tags=x86
@test "shallow stacks point to profile" {
    fixture_as chain chain
    sample_ids -s chain -- ./chain
    expect_mostly chain "$TRUNCATED;burn"
    expect_line log 'no frame pointers.*profile'
}

expect_gaps_marked() {
    local place
    for place in leaf 'between;burn' 'compare;burn' 'handler;burn'; do
        expect_every "$place" "^gaps;$TRUNCATED"
    done
    expect_every 'complete;burn' '^gaps;[^;]+;main;complete;burn'
    expect_no_stack 'complete;burn' "$TRUNCATED"
}

# bats test_tags=kernel,x86
@test "a chain that lacks a caller is not called whole, even with no code to look at" {
    cp "$APPS/gaps" .
    objcopy --only-keep-debug gaps gaps.debug
    sample_ids -U -s gaps.debug -- ./gaps
    expect_gaps_marked
    sample -U --unwind fp -- ./gaps
    expect_gaps_marked
}

has_closed_debug_file() {
    ! tool_holds pie.debug
}

@test "under --interval, a file that has no more samples is closed, and serves again when it has" {
    stripped pie
    install -D "$APPS/pie.debug" folder/pie.debug
    mkfifo again
    start_tool stackbuildid -f -F "$RATE" --interval 1 -s folder -- sh -c './pie; cat again; cp pie second; ./second'
    wait_until tool_holds pie.debug
    wait_until has_closed_debug_file
    echo >again
    finish_tool
    expect_named pie second
}

@test "it has profile's targets, labels and text layout" {
    stripped pie
    start_gated target ./pie
    local pid=$!
    start_tool stackbuildid -F "$RATE" -U -s "$APPS/pie.debug" -p $pid --labels comm,pid
    open_gate target
    finish_tool
    expect_line report "^Sampling at 999 Hertz of PID.*$pid"
    expect_line report '^ +middle\>'
    expect_line report "pid=$pid"
}

@test "profile --unwind fp needs no --symbols, and resolves raw addresses from mappings" {
    cp "$APPS/pie.full" pie
    cp "$APPS/no-id.full" no-id
    cp "$APPS/generated" .
    sample --unwind fp --stack-storage-size 1 -- sh -c './pie; ./no-id; ./generated caller'
    expect_named pie no-id
    expect_mostly generated 'main;run_caller;\[anon\+0x[0-9a-f]+\];burn'
}

@test "profile --unwind fp tells apart programs that share a build id" {
    cp "$APPS/original.full" original
    cp "$APPS/twin.full" twin
    sample --unwind fp -- "${RUN_EACH[@]}" original twin
    expect_named original
    expect_mostly twin "$OTHER_CHAIN"
}
