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

has_counted() {
    (($(samples "${@:2}") >= $1))
}

# BPF can count a stack only once the tool has unwound it, as a report shows. So this lets ping_pong go on for
# three times as long as that took. $EARLY_LINES of the report are from that time.
outlast_learning() {
    wait_until has_counted 1 'descend;ping'
    wait_until has_counted 1 'descend;pong'
    EARLY_LINES=$(wc -l <report)
    wait_until has_counted $((3 * $(samples)))
}

# watch_game PROGRAM OPTION...
watch_game() {
    start_tool offcputime -f -v --exact --interval 50ms "${@:2}" -- "$FIXTURES/$1" 1000000000
    outlast_learning
    end_command
    expect_balanced_counters
}

writes_of() {
    sed -n 's/^syscw: //p' "/proc/$1/io"
}

@test "a hot path is counted in the kernel, with unwind tables or without" {
    local program
    for program in ping_pong{,-frame-pointers,-musl}; do
        watch_game "$program"
        expect_in_kernel 50
        sed -i "1,${EARLY_LINES}d" report
        expect_share 90 100 '(descend;){20}p[io]ng'
    done
}

@test "so it is with --unwind fp" {
    watch_game ping_pong-frame-pointers --unwind fp
    expect_in_kernel 50
}

# bats test_tags=kernel
@test "stackcount counts a hot path in the kernel, and misses none" {
    start_gated game "$FIXTURES/ping_pong" 1000000000
    local game=$! before writes
    start_tool stackcount -f -v --interval $((50 * ${TIME_SCALE:-1}))ms -p $game t:syscalls:sys_enter_write
    before=$(writes_of $game)
    open_gate game
    outlast_learning
    kill -STOP $game
    wait_until is_stopped $game
    writes=$(($(writes_of $game) - before))
    finish_tool INT
    expect_balanced_counters
    expect_in_kernel 50
    expect_between $((writes - $(counter 'lost, [^:]+'))) $writes "$(samples '(descend;){20}p[io]ng')"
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
    # An emulated CPU can read all that spills only if the tool gets most of it, and spends none on libc's DWARF.
    account --no-inline --stack-storage-size 1 -- nice -n 19 "$FIXTURES/service" 400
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
    local share
    share=$(sed -En 's/^offcputime: truncated, depth limit: [1-9][0-9]* \(([0-9]+)\.([0-9])%\)$/\1\2/p' log)
    # The rest are waits in the exec and the exit, which have no user stack.
    (($(samples "$TRUNCATED") >= $(measured castor) * 98 / 100))
    expect_between -2 2 $((${share:?} - 1000 * $(samples "$TRUNCATED") / $(samples)))
    expect_between -20 20 $(($(samples "$TRUNCATED") - $(counter 'truncated, depth limit') / 1000))
}
