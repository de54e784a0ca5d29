#!/usr/bin/env bats
# Processes and files that are gone by the time profile writes its report.

load helpers/common
load helpers/profile

# 600 processes that live 4 ms each: 3 ms of work, and about one to start and end.
STORM=("$FIXTURES/storm" 600 "$FIXTURES/chain" 3)

# bats test_tags=kernel
@test "a program that is deleted as soon as it ends keeps its names" {
    fixture_as doomed chain
    sample -- sh -c './doomed && rm doomed'
    expect_chain_in doomed
}

# bats test_tags=kernel
@test "a program that was deleted before the tool started keeps its names" {
    fixture_as doomed chain
    start_gated target ./doomed
    rm doomed
    start_sampling -p $!
    open_gate target
    finish_tool
    expect_chain_in doomed
}

@test "two programs that had the same path keep their own names" {
    fixture_as program chain-no-pie
    fixture_as successor fork-no-pie
    sample -- sh -c './program && mv successor program && ./program'
    expect_stack "$MAIN;$CHAIN"
    expect_stack "$MAIN;in_parent;burn"
    expect_whole_stacks
}

@test "a program keeps its names after its mount namespace is gone" {
    mkdir private
    sample -- unshare --mount sh -c \
        "mount -t tmpfs tmpfs private && cp '$FIXTURES/chain' private && private/chain"
    expect_chain_in chain
}

# bats test_tags=kernel
@test "a process is named from the new program after exec" {
    sample -- env "$FIXTURES/chain"
    expect_chain_in chain
    expect_whole_stacks
}

@test "short-lived programs, each deleted at once, are named from their first sample" {
    local i
    for i in {1..200}; do
        fixture_as "brief$i" chain
    done
    # The next one waits for the thread that opens files, so that a stall of its CPU costs one program, not dozens.
    # shellcheck disable=SC2016
    sample -- sh -c 'for program in brief*; do
        ./$program 3; rm $program
        for thread in /proc/$PPID/task/*; do
            [ ${thread##*/} != $PPID ] || continue
            while read -r _ _ state _ <$thread/stat && [ $state = R ]; do sleep 0.002; done
        done
    done'
    expect_no_stack '^brief\d+' "__libc_start_call_main;$NAMELESS"
    expect_every burn "$MAIN;$CHAIN"
    expect_whole_stacks
}

@test "the descriptor table is large from the start, since growing it would stall the opening of files" {
    ulimit -n 4096
    start_sampling -- sleep 600
    expect_line "/proc/$TOOL_PID/status" '^FDSize:\s+4096$'
}

# bats test_tags=native
@test "in a storm of short-lived processes, 98% of stacks are whole and named" {
    sample -- "${STORM[@]}"
    expect_share 98 100 "!$TRUNCATED" "!$NAMELESS"
    # The work is due 1,800 samples, however long this machine takes to start a process.
    expect_between 1500 "$(samples)" "$(samples "$MAIN;$CHAIN")"
    expect_line log ' 0 lost'
}

@test "at the default 49 Hz, a storm gets the samples that its CPU time is due" {
    local ms due
    run_tool profile -f -o storm.folded -- "${STORM[@]}"
    expect_status 0
    read -r ms _ <report
    mv storm.folded report

    # About 110 are due. On a busy machine that is a random draw, with a deviation of up to 10.
    due=$((ms * 49 / 1000))
    expect_between $((due * 6 / 10)) $((due * 15 / 10)) "$(samples)"
}
