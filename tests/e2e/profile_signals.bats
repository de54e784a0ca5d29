#!/usr/bin/env bats
# How a run of profile is cut short: signals and closed pipes.

load helpers/common
load helpers/profile

# expect_report_after SIGNAL: it ends a run whose target lives on.
expect_report_after() {
    start_gated idle "$FIXTURES/chain"
    local idle=$!
    start_gated busy "$FIXTURES/chain"
    local busy=$!
    start_sampling -p $idle,$busy
    open_gate busy
    wait_for $busy

    finish_tool "$1"
    expect_chain_in chain
    kill -0 $idle
}

# expect_passed_on SIGNAL: the command gets it, and the tool ends with the command's answer.
expect_passed_on() {
    start_sampling -- sh -c "trap 'exit 7' $1; '$FIXTURES/chain'; echo waiting; sleep 600 & wait"
    wait_until grep -qx waiting log
    kill "-$1" "$TOOL_PID"
    wait_for_tool
    expect_status 7
    expect_chain_in chain
}

@test "SIGINT ends the run with a report" {
    expect_report_after INT
}

@test "SIGTERM ends the run with a report" {
    expect_report_after TERM
}

@test "SIGHUP ends the run with a report" {
    expect_report_after HUP
}

@test "SIGINT is passed on to a command" {
    expect_passed_on INT
}

@test "SIGTERM is passed on to a command" {
    expect_passed_on TERM
}

@test "SIGHUP is passed on to a command" {
    expect_passed_on HUP
}

@test "a report into a closed pipe ends quietly" {
    run_into_closed_pipe profile -q -f -F 999 -- "$FIXTURES/chain" 20
    expect_quiet_end
}

@test "a closed pipe ends a run that would otherwise go on" {
    start_gated idle "$FIXTURES/chain"
    run_into_closed_pipe profile -q -p $!
    expect_quiet_end
}

@test "a target carries on when the tool is killed" {
    start_gated target "$FIXTURES/chain" 20
    local target=$!
    start_sampling -p $target
    kill -KILL "$TOOL_PID"
    open_gate target
    wait_for $target
}
