#!/usr/bin/env bats
# profile with no target. These sample every process, so they run only in a guest.

load helpers/common
load helpers/profile

# bats file_tags=guest

# bats test_tags=kernel
@test "with no target, old and new processes are sampled" {
    fixture_as old chain
    fixture_as new chain
    start_gated old ./old 600000
    start_tool profile -f --interval 500ms
    open_gate old
    start ./new 600000
    wait_until has_samples "$ENOUGH" '^old;...;burn'
    wait_until has_samples "$ENOUGH" '^new;...;burn'
    finish_tool INT
    expect_chain_in old
    expect_chain_in new
}

@test "the header says all threads" {
    run_tool profile 1
    expect_status 0
    expect_line report '^Sampling at 49 Hertz of all threads by user \+ kernel stack for 1 secs\.$'
}

@test "idle time is left out" {
    run_tool profile -f 1
    expect_status 0
    expect_no_stack '^swapper/\d+'
}

# bats test_tags=kernel
@test "-I includes idle time, whose stacks have no user part to truncate" {
    start_tool profile -f -I --interval 500ms
    wait_until has_samples "$ENOUGH" '^swapper/\d+;...;do_idle'
    finish_tool INT
    expect_no_stack '^swapper/\d+' "$TRUNCATED"
}

# bats test_tags=kernel
@test "frames in a kernel module have its symbols and its name" {
    # The guest reaches the repository through the module 9p.
    run_tool profile -F 999 -- "$FIXTURES/reader" "$BATS_TEST_FILENAME"
    expect_status 0
    expect_line report '^    v9fs_\w+\+0x[0-9a-f]+ \[9p\]$'
}

sample_everything_by_pid() {
    # shellcheck source=/dev/null
    source "$HELPERS/profile.bash"
    start_tool profile -f --interval 500ms --labels pid
    start "$FIXTURES/chain" 600000
    local pid=$!
    wait_until has_samples "$ENOUGH" burn
    finish_tool INT
    expect_every burn "^pid=$pid;_start;...;main;$CHAIN"
}

@test "inside a pid namespace, its own processes have their own pids" {
    in_pid_namespace sample_everything_by_pid
}
