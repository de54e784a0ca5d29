#!/usr/bin/env bats
# What profile does at its limits: it marks what it cut short, and counts what it lost.

load helpers/common
load helpers/profile

@test "a stack of 1,000 frames is whole" {
    sample -- "$FIXTURES/recurse" 1000 1
    expect_every burn "$MAIN(;descend){1000};burn"
}

@test "a stack that is deeper than --max-depth keeps its innermost frames" {
    sample -v -U --max-depth 1024 -- "$FIXTURES/recurse" 1100 1
    expect_every 'burn$' "^recurse;$TRUNCATED(;descend){1023};burn"
    expect_equal "$(samples "$TRUNCATED(;[^;]+){1024}")" "$(counter 'truncated, depth limit')"
}

@test "a stack within --max-depth is whole" {
    sample --max-depth 1200 -- "$FIXTURES/recurse" 1100 1
    expect_every burn "$MAIN(;descend){1100};burn"
}

@test "--perf-max-stack-depth lowers it, and [truncated] follows the labels" {
    sample -U --perf-max-stack-depth 3 --labels comm,thread_name -- "$FIXTURES/chain"
    expect_every 'burn$' "^comm=chain;thread_name=chain;$TRUNCATED;middle;inner;burn"
}

@test "a stack of nearly 128 KiB is whole" {
    # The environment is not part of what must be copied.
    PADDING=$(printf '%*s' 20000 '') sample -- "$FIXTURES/recurse" 30 4096
    expect_every burn "$MAIN(;descend){30};burn"
}

# bats test_tags=kernel
@test "a stack that is larger than --max-stack-size keeps its innermost frames" {
    sample -v --max-stack-size 128K -- "$FIXTURES/recurse" 40 4096
    expect_every burn "^recurse;$TRUNCATED(;descend){30,33};burn"
    expect_line log '^profile: truncated, stack size limit: [1-9][0-9]* \([0-9.]+%\)$'
    expect_line log '^profile: [0-9]+ samples, .*; .*--max-stack-size'
}

@test "a stack within --max-stack-size is whole" {
    sample --max-stack-size 1M -- "$FIXTURES/recurse" 40 4096
    expect_every burn "$MAIN(;descend){40};burn"
}

@test "--max-stack-size lowers the limit" {
    sample --max-stack-size 16K -- "$FIXTURES/recurse" 10 4096
    expect_every burn "^recurse;$TRUNCATED(;descend){3,5};burn"
}

@test "a frame that cannot be unwound is marked, not guessed at" {
    sample -v -- "$FIXTURES/dead_end"
    expect_share 80 100 "^dead_end;$TRUNCATED;dead_end"
    expect_line log '^profile: truncated, no unwind data: [1-9]'
    expect_equal "$(samples "$TRUNCATED")" "$(counter 'truncated, [^:]+')"
}

@test "a cycle of frame pointers ends the stack after one lap" {
    sample -v -U -- "$FIXTURES/frame_cycle"
    expect_every 'burn$' "^frame_cycle;$TRUNCATED;past_cycle;in_cycle;close_cycle;burn"
    expect_line log '^profile: truncated, bad return address: [1-9]'
}

@test "stacks beyond --hash-storage-size are counted as lost" {
    sample -v --hash-storage-size 2 -- "$FIXTURES/fork"
    expect_between 1 2 "$(wc -l <report)"
    expect_line log '^profile: lost, table full: [1-9][0-9]* \([0-9.]+%\)$'
    expect_line log "^profile: .* $(counter 'lost, [^:]+') lost \([0-9.]+%\); .*--hash-storage-size"
    expect_equal "$(samples)" "$(counter reported)"
    expect_balanced_counters
}

@test "samples that overflow the buffer are counted as lost" {
    # While the tool is stopped, the target produces 70 MB of stack copies.
    start_gated target "$FIXTURES/recurse" 30 4096
    local target=$!
    start_tool profile -f -v -F 9999 -p $target
    kill -STOP "$TOOL_PID"
    open_gate target
    wait_for $target
    finish_tool CONT
    expect_line log '^profile: lost, buffer full: [1-9]'
    expect_equal "$(samples)" "$(counter reported)"
    expect_balanced_counters
}
