#!/usr/bin/env bats
# A lack of memory, of descriptors or of a reader costs events, which are counted, and never the report.
# A hint that names a value gives one that is enough.

load helpers/common
load helpers/profile

# Prints the options that the closing line says to raise, with their values.
advised_options() {
    tail -n 1 log | grep -oP -- '--[a-z-]+ to \w+' | sed 's/ to /=/'
}

# count_wide COMMAND...: 4,096 stacks of 1,000 frames, which take 16 MB as numbers.
count_wide() {
    fixture_as wide wide
    run_tool /usr/bin/time -f %M -o peak "$@" -f -v ./wide:hit -- ./wide 12 1000
    expect_equal 4096 "$(counter seen)"
    expect_equal "$(samples)" "$(counter reported)"
    expect_balanced_counters
}

@test "--max-memory bounds the tool, and the value that is advised is enough" {
    count_wide stackcount --max-memory 50M
    expect_status 0
    expect_between 100 3000 "$(counter reported)"
    expect_between 1 $((50 << 10)) "$(<peak)"
    count_wide stackcount "$(advised_options)"
    expect_equal 0 "$(counter 'lost, memory limit')"
}

@test "the buffer of events stays within --max-memory, and leaves room for names" {
    fixture_as wide wide
    run_tool /usr/bin/time -f %M -o peak trace -b 16384 --max-memory 64M -U ./wide:hit -- ./wide 2 3
    expect_status 0
    expect_between 1 $((64 << 10)) "$(<peak)"
    expect_equal 0 "$(grep -c warning log)"
}

@test "under a limit on address space there is a report, and the hint names that limit" {
    count_wide prlimit --data=$((72 << 20)) stackcount
    expect_status 0
    expect_line log 'lost \(memory limit\): raise .ulimit -d'
}

@test "when an allocation fails, the run ends with a report, and the rest is counted" {
    fixture_as wide wide
    start_gated target ./wide 11 1000
    local target=$!
    start_tool stackcount -f -v ./wide:hit -p $target
    prlimit --pid "$TOOL_PID" --data=$((($(awk '/^VmData/ { print $2 }' "/proc/$TOOL_PID/status") + 2048) << 10))
    open_gate target
    wait_for_tool
    expect_status 1
    expect_line log 'out of memory, so the run ends here'
    expect_between 1 2047 "$(counter reported)"
    expect_equal "$(samples "$MAIN;left;...;hit")" "$(counter reported)"
    expect_balanced_counters
}

@test "there is a report also when memory runs out among the mapping records, or in the unwinder" {
    local spare target
    for spare in 0 8 200 400 600 800; do
        start_gated "target$spare" "$FIXTURES/many_files"
        target=$!
        start_tool profile -F 49 -p $target
        prlimit --pid "$TOOL_PID" --data=$((($(awk '/^VmData/ { print $2 }' "/proc/$TOOL_PID/status") + spare) << 10))
        open_gate "target$spare"
        wait_for_tool
        expect_status 1
        expect_line log 'out of memory, so the run ends here'
        expect_line log '^profile: [0-9]+ samples?, '
    done
}

@test "the values that are advised for deep and large stacks are enough" {
    local shape options
    [[ ! -d /run/guest ]] || export RATE=49 # or the advice is about a full buffer
    for shape in '3000 1' '200 4096' '3000 200'; do
        # shellcheck disable=SC2086 # two arguments
        sample -U --max-depth 1024 --max-stack-size 128K -- "$FIXTURES/recurse" $shape
        mapfile -t options < <(advised_options)
        # shellcheck disable=SC2086
        sample -U --max-depth 1024 --max-stack-size 128K "${options[@]}" -- "$FIXTURES/recurse" $shape
        expect_every burn "$MAIN(;descend){${shape% *}};burn"
    done
}

@test "a large array that was never touched counts towards the advised size, and not towards the depth" {
    sample -U --max-stack-size 8K -- "$FIXTURES/untouched_array"
    [[ $(advised_options) == --max-stack-size=+([0-9])[KM] ]]
    sample -U "$(advised_options)" -- "$FIXTURES/untouched_array"
    expect_every burn "$MAIN;with_untouched_array;burn"
}

@test "symbols that do not fit are blamed on the memory limit, and the value that is advised is enough" {
    with_large_dwarf "$FIXTURES/chain" large
    objcopy --strip-all --keep-section='.debug_*' large
    sample -U --max-memory 32M -- ./large
    expect_line log 'most nameless frames are in large.*did not fit: raise --max-memory to'
    sample -U "$(advised_options)" -- ./large
    expect_every burn "$CHAIN"
}

@test "the value that is advised for a full table is enough, and not far more" {
    fixture_as wide wide
    run_tool stackcount -f --hash-storage-size 10 ./wide:hit -- ./wide 8 10
    expect_equal --hash-storage-size=512 "$(advised_options)"
}

@test "a truncated stack's hint names the file that it ends in" {
    sample -- "$FIXTURES/dead_end"
    expect_line log 'truncated \(no unwind data\): in dead_end, '
}

@test "whatever fails for lack of descriptors says so" {
    local tool limit
    for tool in profile stackbuildid offcputime {trace,stackcount}' t:syscalls:sys_enter_getppid'; do
        for ((limit = 8; ; limit += limit < 32 ? 8 : 1)); do
            # shellcheck disable=SC2086 # with its probe
            run_tool prlimit --nofile=$limit $tool -- true
            ! grep -q ' lost' log || break
            expect_line log 'Too many open files.*.ulimit -n'
        done
    done
}

# unread TOOL ARG...: nobody reads its report until the target, with 4,096 long stacks, has ended.
unread() {
    fixture_as wide wide
    start_gated target ./wide 12 "$DEPTH" "${PAUSE:-1000}"
    local target=$!
    mkfifo pipe
    exec 8<>pipe
    start_tool "$@" -v -o pipe -p $target
    exec 9<pipe 8>&-
    ln -sfn "/proc/$TOOL_PID" tracer
    open_gate target
    wait_for $target
    cat <&9 >report
    finish_tool
    expect_equal 4096 "$(counter seen)"
    expect_balanced_counters
}

@test "a reader who stalls costs a counting tool nothing" {
    DEPTH=400 PAUSE=2500 unread stackcount -f -i 1 ./wide:hit
    expect_equal 4096 "$(samples hit)"
}

@test "trace keeps events for a reader who stalls, and then counts them as lost" {
    DEPTH=20 unread trace -U ./wide:hit
    expect_equal 4096 "$(grep -c '^ *hit+' report)"
    rm pipe target.gate
    DEPTH=300 PAUSE=2000 unread trace -U ./wide:hit
    expect_equal $((4096 - $(counter 'lost, slow reader'))) "$(grep -c '^ *hit+' report)"
    expect_line log 'lost \(slow reader\)'
}
