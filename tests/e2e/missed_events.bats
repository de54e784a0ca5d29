#!/usr/bin/env bats
# What the kernel keeps from BPF is made up for, or counted.

load helpers/common
load helpers/profile

# total NAME...: prints the sum of those members of the JSON report's totals.
total() {
    jq --args 'select(.type == "totals") | [.[$ARGS.positional[]] // 0] | add' "$@" <report
}

# switches PID: how often the kernel has taken that process's threads off a CPU.
switches() {
    awk '/ctxt_switches/ { sum += $2 } END { print sum }' /proc/"$1"/task/*/status
}

# is_at_rest PID THREADS [STATE]: so many nappers are done, and all threads are asleep or in that state.
is_at_rest() {
    (($(grep -c '^done' target.out) == $2)) && ! grep -q "^State:.[^${3:-S}]" /proc/"$1"/task/*/status
}

# start_nappers THREADS NAPS MICROSECONDS
start_nappers() {
    THREADS=$1
    start_gated target "$FIXTURES/nappers" "$@"
    TARGET=$!
    wait_until is_at_rest $TARGET 0
    start_tool offcputime --format json -p $TARGET
    ln -s "/proc/$TOOL_PID" tracer
    BEFORE=$(switches $TARGET)
    open_gate target
}

# A wait follows each switch. Each thread has one more: the one that it was in, or its first for a CPU.
expect_every_wait() {
    finish_tool INT
    expect_equal 0 "$(total lost)"
    expect_equal $(($(switches "$TARGET") - BEFORE + THREADS + 1)) \
        $(($(jq -s 'map(select(.frames).events) | add' report) + $(total untimed)))
}

# bats test_tags=native
@test "of half a million waits, as many are reported as the kernel counts" {
    start_nappers 16 32500 100
    PATIENCE=120 wait_until is_at_rest "$TARGET" "$THREADS"
    expect_every_wait
    (($(switches "$TARGET") > 500000))
    expect_equal 0 "$(total untimed)"
}

@test "a thread's last switch is no missed wait" {
    run_tool offcputime --format json -- sh -c 'sleep 0.01; sleep 0.01'
    expect_status 0
    expect_equal 0 "$(total untimed)"
}

# set_active 0|1: while it is 0, the tool's programs ignore every event, as if the kernel did not run them.
# It is the first byte of the one map that has a bit for each of 4 Mi pids, and little else.
set_active() {
    perl -e '
        my ($pid, $value) = @ARGV;
        open my $maps, "<", "/proc/$pid/maps" or die;
        my ($start) = map { /^(\w+)-(\w+) .*bpf-map/ && (hex($2) - hex($1)) >> 16 == 8 ? hex $1 : () } <$maps>;
        open my $memory, "+<", "/proc/$pid/mem" or die;
        sysseek $memory, $start // die, 0 and syswrite $memory, chr $value or die' "$TOOL_PID" "$1"
}

has_switched() {
    (($(switches "$TARGET") > $1))
}

# bats test_tags=kernel
@test "waits whose switches BPF did not see are counted as not timed" {
    start_nappers 2 1000000 $((2000 * ${TIME_SCALE:-1}))
    wait_until has_switched $((BEFORE + 20))
    set_active 0
    wait_until has_switched $(($(switches "$TARGET") + 20))
    set_active 1
    kill -STOP "$TARGET"
    wait_until is_at_rest "$TARGET" 0 T
    expect_every_wait
    (($(total untimed) >= 20))
    expect_line log "; $(total untimed) more not timed \(the kernel skipped our hook"
}

@test "waits outside the target cgroup are not missed ones" {
    make_cgroup
    mkdir "$CGROUP"/{in,out}
    start "$FIXTURES/nappers" 2 1000000 $((1000 * ${TIME_SCALE:-1}))
    local place TARGET=$!
    start_tool offcputime --format json --cgroup "$CGROUP/in"
    for place in in out in; do
        echo "$TARGET" >"$CGROUP/$place/cgroup.procs"
        wait_until has_switched $(($(switches "$TARGET") + 40))
    done
    finish_tool INT
    (($(total reported) > 0))
    expect_equal 0 "$(total untimed)"
}

# bats test_tags=native
@test "samples that fall in a BPF map's system call are counted as skipped" {
    noting_stolen run_tool profile --format json -F 999 -- "$FIXTURES/map_reader" 400
    expect_status 0
    expect_line log '; [0-9]{2,} more skipped \(the CPU was in other BPF work'
    expect_between 320 $((480 + STOLEN / 1000)) "$(total seen skipped)"
}

# bats test_tags=kernel,guest
@test "samples that throttling drops are counted as skipped" {
    set_sysctl kernel.perf_cpu_time_max_percent 25 # while that is 0, the rate cannot be set
    set_sysctl kernel.perf_event_max_sample_rate 250
    run_tool profile --format json -c 1000000 -- "$FIXTURES/chain"
    expect_status 0
    expect_line log '; [0-9]+ more skipped \(throttled\): .*perf_event_max_sample_rate'
    # Of each four that were due, the limit lets one through. A cycle counter shows only that it was throttled.
    if compgen -G '/sys/bus/event_source/devices/armv8*' >/dev/null; then
        expect_between $(($(total seen) * 4 / 5)) "$(total seen)" "$(total skipped)"
    else
        expect_between $((2 * $(total seen))) $((5 * $(total seen))) "$(total skipped)"
    fi
}
