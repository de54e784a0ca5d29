#!/usr/bin/env bats
# Every wait is accounted for: on-CPU plus off-CPU time is the thread's life in the window.

load helpers/common
load helpers/offcputime

# Prints each thread's name and its time on a CPU so far, in microseconds.
cpu_times() {
    local task name nanoseconds
    for task in /proc/"$1"/task/*; do
        read -r name <"$task/comm"
        read -r nanoseconds _ <"$task/schedstat"
        echo "$name $((nanoseconds / 1000))"
    done
}

# bats test_tags=kernel
@test "each thread of a command adds up to its life, with sampled stacks and a hot path in the kernel" {
    # Under emulation, no thread switches often enough to be sampled until the first stacks have been named.
    # With libc's DWARF, or only a seventh of the one CPU, that would take about as long as the buffer lasts.
    account --no-inline -- nice -n 19 "$FIXTURES/service" $((600 * ${TIME_SCALE:-1}))
    expect_service_measured
    expect_line log ' 0 lost.*; stacks were sampled for .*--exact'
    expect_line log '^offcputime: counted in the kernel: [1-9]'
    expect_no_stack "$TRUNCATED"
    # Since Linux 7.0, a thread can be preempted in one of our hooks.
    expect_no_stack '(bpf_|__bpf_|__traceiter_)[^;]*' '!(bpf_|__bpf_|__traceiter_)[^;]*;...;preempt_schedule\w*'
    expect_stack '^napper' 'nap_often;...;do_nanosleep;schedule'
}

@test "--exact adds up too, and samples nothing" {
    account --exact -- "$FIXTURES/service" 400
    MAY_OVERFLOW=1 expect_service_measured
    expect_no_line log 'were sampled'
}

@test "a stuck thread, a napper, a sleep(2) loop and a lock convoy each fill the window" {
    local name before after window began=${EPOCHREALTIME/./}
    start_service
    cpu_times "$SERVICE" >before
    noting_stolen account -p "$SERVICE" 3
    cpu_times "$SERVICE" >after

    window=$(samples '^stuck')
    expect_between 3000000 $((${EPOCHREALTIME/./} - began)) "$window"
    while read -r name before after; do
        expect_between $((window * 98 / 100 - (after - before) - STOLEN)) $((window * 1001 / 1000)) \
            "$(samples "^$name")"
    done < <(join <(sort before) <(sort after))

    expect_every '^stuck' "$THREAD;run_worker;timed;deadlock;...;[^;]*pthread_mutex_lock;...;futex_wait"
    expect_every '^service' "$MAIN;wait_at_gate"
    expect_every '^sleeper' "$THREAD;run_worker;timed;sleep_long"
    expect_every '^napper' "$THREAD;run_worker;timed;nap_often"
    expect_every '^convoy\d' "$THREAD;run_worker;timed;join_convoy"
    expect_stack 'join_convoy;...;[^;]*pthread_mutex_lock'
}

@test "the threads that it sweeps up are not woken" {
    local status
    start_service
    status=/proc/$SERVICE/task/$(tid_of "$SERVICE" stuck)/status
    grep ctxt_switches "$status" >before
    start_tool offcputime -f -p "$SERVICE"
    finish_tool INT
    expect_stack '^stuck;...;deadlock'
    expect_equal "$(<before)" "$(grep ctxt_switches "$status")"
}

# bats test_tags=kernel
@test "a goroutine that is blocked throughout has its whole stack" {
    start_gated target "$FIXTURES/go/plain-stripped" stuck
    account -p $! 1
    expect_every 'main\.stuck' '^[^;]+;...;runtime\.main;main\.main;main\.stuck;...;syscall\.read'
    (($(samples 'main\.stuck') >= 980000))
    expect_no_stack "$TRUNCATED"
}

@test "a target that exits in mid-run ends it, and keeps its data" {
    start_service
    start_tool offcputime -f -v -p "$SERVICE" 1000
    sleep 0.1
    open_gate target
    finish_tool
    (($(samples "^stuck;...;timed;deadlock") >= 100000))
    (($(samples "$MAIN;wait_at_gate") >= 100000))
    expect_balanced_counters
}

@test "a stopped process is off its CPU for the whole window" {
    start_service
    kill -STOP "$SERVICE"
    wait_until grep -q '^State:.T' "/proc/$SERVICE/task/$(tid_of "$SERVICE" napper)/status"
    start_tool offcputime --summary -p "$SERVICE"
    finish_tool TERM
    expect_equal '100.0% 1' "$(cell napper SHARE) $(cell napper WAITS)"
}

# bats test_tags=native
@test "sampling is fair to both halves of a rhythm, and takes every long wait" {
    local name margin
    account -- "$FIXTURES/waits" periodic
    expect_line log 'stacks were sampled'

    # There are about 800 samples, so a share deviates by 1.6% of the total.
    margin=$(($(samples periodic) * 8 / 100))
    for name in brief longer; do
        expect_between $(($(measured $name) - margin)) $(($(measured $name most) + margin)) "$(samples "periodic;$name")"
    done
    # Had these 20 been sampled, their total would deviate by about 20%. A short preemption beside one is sampled.
    (($(samples 'periodic;rare') >= $(measured rare) * 95 / 100))
    expect_between 1 $(($(measured rare most) * 105 / 100)) "$(samples 'periodic;rare;...;do_nanosleep')"
}

@test "what a thread does while it is out of the target cgroup is not taken for one long wait" {
    make_cgroup
    local outside=$CGROUP/outside inside=$CGROUP/inside
    mkdir "$inside" "$outside"
    start_service
    start sleep 1000
    echo $! >"$inside/cgroup.procs"
    echo "$SERVICE" >"$inside/cgroup.procs"
    start_tool offcputime --summary --cgroup "$inside"
    echo "$SERVICE" >"$outside/cgroup.procs"
    sleep 0.5
    echo "$SERVICE" >"$inside/cgroup.procs"
    sleep 0.1
    finish_tool INT
    expect_between 1 450000 "$(cell napper MAX_US)"
}

@test "with --interval, each report has its own part of a long wait, and its own extremes" {
    # The shell waits for the fixture throughout.
    # shellcheck disable=SC2016
    run_tool offcputime -v --summary --interval 1 -- sh -c '"$0" quicken; true' "$FIXTURES/waits"
    expect_status 0
    expect_balanced_counters

    mv report tables
    awk '$1 == "PID" { tables++ } tables == 1' tables >report
    (($(cell waits MAX_US) >= 400000 && $(cell sh MAX_US | head -n 1) >= 500000))
    awk '$1 == "PID" { tables++ } tables == 2' tables >report
    expect_between 20000 399999 "$(cell waits MAX_US)"
    expect_between 90 110 "$(cell sh SHARE | cut -d . -f 1)"
}
