#!/usr/bin/env bats
# Counting in the kernel: hot paths stay there, and neither new code nor full tables misplace any time.

load helpers/common
load helpers/offcputime

TWINS=$FIXTURES/twins

# Copies the twins to one/twin and two/twin, so that not even their processes' names differ.
disguise_twins() {
    mkdir one two
    cp "$TWINS/castor" one/twin
    cp "$TWINS/pollux" two/twin
    expect_equal "$(nm one/twin | sed -n 's/ castor$//p')" "$(nm two/twin | sed -n 's/ pollux$//p')"
}

expect_twins_apart() {
    expect_line log '^offcputime: counted in the kernel: [1-9]'
    expect_measured castor "$MAIN;run_twin;castor"
    expect_measured pollux "$MAIN;run_twin;pollux"
}

# expect_in_kernel PERCENT: at least that much was never sent.
expect_in_kernel() {
    expect_between $(($(counter seen) * $1 / 100)) "$(counter seen)" "$(counter 'counted in the kernel')"
}

@test "a hot path is counted in the kernel, with unwind tables or without" {
    local program
    for program in ping_pong{,-frame-pointers,-musl}; do
        account --exact -- "$FIXTURES/$program" 20000
        expect_in_kernel 50
        expect_share 90 100 '(descend;){20}p[io]ng'
    done
}

@test "so it is with --unwind fp" {
    account --exact --unwind fp -- "$FIXTURES/ping_pong-frame-pointers" 20000
    expect_in_kernel 50
}

# bats test_tags=kernel
@test "stackcount counts a hot path in the kernel, and misses none" {
    local rounds=$((${TIME_SCALE:-1} > 1 ? 4000 : 30000))
    run_tool stackcount -f -v t:syscalls:sys_enter_write -- "$FIXTURES/ping_pong" $rounds
    expect_status 0
    expect_balanced_counters
    expect_in_kernel 50
    expect_between $((2 * rounds - $(counter 'lost, [^:]+'))) $((2 * rounds)) "$(samples '(descend;){20}p[io]ng')"
}

@test "what was learned of a program does not outlive its exec" {
    disguise_twins
    account -- one/twin 60 two/twin 40
    expect_twins_apart
}

trace_two_owners_of_a_pid() {
    local reuse='echo 999 >/proc/sys/kernel/ns_last_pid'
    run_tool offcputime -f -v --labels pid -- sh -c "$reuse; one/twin 60; $reuse; two/twin 40; true"
    expect_status 0
}

@test "nor its pid" {
    disguise_twins
    in_pid_namespace trace_two_owners_of_a_pid
    expect_every 'castor|pollux' '^pid=1000'
    expect_twins_apart
}

@test "a library that takes another's address gets its own time" {
    account -- "$FIXTURES/reload" "$TWINS/castor.so" "$TWINS/pollux.so"
    expect_at_most castor castor
    expect_at_most pollux pollux
    (($(samples pollux) + $(counter 'lost, code replaced') / 1000 >= $(measured pollux) * 98 / 100))
    expect_stack 'run_library;run_twin;pollux'
}

@test "it does so even if the tool is stopped meanwhile" {
    # Another tracer that comes or goes changes the kernel's stack, and BPF would not count the new one.
    account -U -- "$FIXTURES/reload" "$TWINS/castor.so" "$TWINS/pollux.so" stop
    expect_at_most castor castor
    (($(samples pollux) >= $(measured pollux) * 90 / 100))
}

# bats test_tags=native
@test "a busy thread keeps its time when exec gives it another id" {
    account -- "$FIXTURES/waits" exec_from_thread "$TWINS/castor" 20
    TOLERANCE=8 expect_measured in_handler 'exec_when_busy;...;in_handler'
    expect_measured castor 'run_twin;castor'
}

@test "with the smallest table in the kernel, stacks spill to user space and nothing is lost" {
    account --stack-storage-size 1 -- "$FIXTURES/service" 400
    expect_service_measured
    expect_line log ' 0 lost'
}

@test "time beyond --hash-storage-size is lost, and reported as a share" {
    account --hash-storage-size 3 -- "$FIXTURES/service" 100
    expect_between 1 3 "$(wc -l <report)"
    expect_line log '^offcputime: lost, table full: [1-9][0-9]* \([0-9.]+%\)$'
    expect_line log '^offcputime: [0-9]+ waits?, .* us lost \([0-9.]+%\); .*--hash-storage-size'
    expect_between -3 3 $(($(samples) - $(counter reported) / 1000))
}

@test "while the tool is stopped, what overflows the buffer is counted as lost" {
    start_gated target "$FIXTURES/ping_pong" 20000
    local target=$!
    start_tool offcputime -f -v --exact -p $target
    kill -STOP "$TOOL_PID"
    open_gate target
    wait_for $target
    finish_tool CONT
    expect_line log '^offcputime: lost, buffer full: [1-9]'
    expect_balanced_counters
    # In each round, one thread or the other is waiting at all times.
    (($(counter seen) >= 20000 * $(tail -n 1 target.out) * 98 / 100))
}

# bats test_tags=native
@test "a truncated stack is classed, as a share of time" {
    account -U --max-depth 2 -- "$TWINS/castor" 10
    expect_line log '^offcputime: truncated, depth limit: [1-9][0-9]* \((9[0-9]|100)\.[0-9]%\)$'
    expect_between -20 20 $(($(samples "$TRUNCATED") - $(counter 'truncated, depth limit') / 1000))
}
