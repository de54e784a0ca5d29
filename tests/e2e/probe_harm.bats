#!/usr/bin/env bats
# A probe that could kill, corrupt or hang its target is refused, or warned of.

load helpers/common
load helpers/trace

# bats test_tags=kernel
@test "a process whose seccomp filter kills for unknown system calls survives a return probe" {
    use evasive
    start_gated app ./evasive filter gate ticks
    local app=$!
    start_tool stackcount -f -p $app r:./evasive:tick
    open_gate app
    wait_for $app
    finish_tool
    expect_line log ' 5 events,'
    expect_no_line log warning
}

# Runs trace as on a kernel that puts the uretprobe system call to seccomp filters: the call fails with the
# error that the filter of trace's trial gives.
trace_on_unfixed_kernel() {
    has_kernel_function __x64_sys_uretprobe || skip "return probes make no system call in this kernel"
    run_tool env LD_PRELOAD="$FIXTURES/probed/filtered_uretprobe.so" trace "$@"
}

# bats test_tags=x86
@test "where a filter would see that call, a return probe is refused unless its targets have none" {
    use evasive
    trace_on_unfixed_kernel r:./evasive:tick -- ./evasive ticks
    expect_status 1
    expect_line log 'a return probe can kill any process that maps the file'

    start_gated filtered ./evasive filter gate
    local filtered=$!
    trace_on_unfixed_kernel -p $filtered r:./evasive:tick
    expect_status 1
    expect_line log "can kill process $filtered, which has a seccomp filter"

    trace_on_unfixed_kernel ./evasive:tick -- ./evasive ticks
    expect_line log ' 5 events,'
}

# bats test_tags=x86
@test "instructions that go wrong under a probe are refused" {
    use delicate
    expect_refusal ./delicate:flags 'flags\+0x0 is a pushf'
    expect_refusal ./delicate:sleeper+5 'is a system call, which no signal can interrupt'
    expect_refusal ./delicate:mover+3 'is a repeated string instruction'
    expect_refusal u:./delicate:astray 'does not point to a nop'
}

# bats test_tags=kernel,x86
@test "a probe on a 5-byte nop leaves the red zone alone" {
    use delicate
    run_tool trace ./delicate:keep+5 -- ./delicate
    expect_events keep keep
}

@test "a return probe in a program with coroutines is warned of" {
    use coroutine
    run_tool trace r:./coroutine:main -- ./coroutine
    expect_line log '^trace: warning: a switch to another coroutine inside main '
}

# bats test_tags=kernel
@test "the run ends when a probed file is overwritten, but not when it is touched" {
    use evasive
    start_gated idle sh -c 'echo ready; exec sleep 1000'
    start_tool trace -p $! ./evasive:tick
    touch evasive
    finish_tool INT
    expect_no_line log overwritten

    start_tool trace -p "${STARTED_PIDS[0]}" ./evasive:tick
    cat "$FIXTURES/probed/calls" >evasive
    finish_tool
    expect_line log "warning: $PWD/evasive has been overwritten"
}
