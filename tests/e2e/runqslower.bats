#!/usr/bin/env bats
# runqslower: the lengths and causes of waits for a CPU, its layouts, and its answers to bad input.
# shellcheck disable=SC2030,SC2031 # each test sets its own $WAITER

load helpers/common
load helpers/quota

# contend ARG...: traces $WAITER to its end, while $NEIGHBOUR wants the same CPU.
contend() {
    make_heavy_cgroup
    start_contender "${NEIGHBOUR_NAME:-neighbour}" $((400 * ${TIME_SCALE:-1}))
    NEIGHBOUR=$!
    start_contender waiter $((200 * ${TIME_SCALE:-1})) # long, beside the turns of this shell and of the tool
    WAITER=$!
    start_tool runqslower -p $WAITER "$@"
    QUEUED_BEFORE=$(queued_us $WAITER)
    open_gate "${NEIGHBOUR_NAME:-neighbour}" waiter
    finish_tool
}

# summary FILTER: applies it to the last record of JSON.
summary() {
    jq -r "select(.type == \"summary\") | $1" report
}

# bats test_tags=kernel
@test "a quota of 20% reads throttled, for as long as cpu.stat says" {
    make_heavy_cgroup
    start_contender waiter 200
    WAITER=$!
    limit_to_a_fifth
    start_tool runqslower -p $WAITER --format json 0
    open_gate waiter
    finish_tool

    local throttled untimed missing
    throttled=$(summary '.causes[] | select(.kind == "throttled").us')
    expect_between 500000 60000000 "$throttled"
    # Each wait for which the kernel skipped our hook may have been a throttle, of a period at most.
    untimed=$(sed -En 's/.* ([0-9]+) more of any length not timed.*/\1/p' log)
    missing=$(($(throttled_us) - throttled))
    ((0 <= missing && missing <= ${untimed:-0} * 100000)) || missing=0
    expect_near "$(throttled_us)" $((throttled + missing))
    expect_between 90 100 $((100 * throttled / $(summary .total)))
    expect_equal throttled "$(jq -rs 'map(select(.type == "wait")) | max_by(.us).labels.wait' report)"
}

# bats test_tags=kernel
@test "a noisy neighbour is named, for as long as schedstat says, and -U has the waiter's whole stack" {
    contend -U --format json 0

    local total
    total=$(summary .total)
    expect_near "$(queued_since "$QUEUED_BEFORE")" "$total"
    expect_equal "neighbour $NEIGHBOUR" "$(summary '.causes[0] | "\(.thread_name) \(.pid)"')"
    expect_between 90 100 $((100 * $(summary '.causes[0].us') / total))
    expect_equal runqueue "$(jq -r '.labels.wait // empty' report | sort -u)"
    jq -r 'select(.frames) | .frames | map(.name) | reverse | join(";")' report >stacks
    expect_line stacks '^_start;.*;main;contend;burn$'
    expect_line log ' 100.0% whole stacks.* 0 lost'
}

@test "the summary has the count, total and percentiles of the waits that were printed" {
    contend --format json 100

    local percent exact
    jq 'select(.type == "wait").us' report | sort -n >lengths
    expect_between 101 60000000 "$(head -n 1 lengths)"
    expect_equal "$(awk '{ sum += $1 } END { print NR, NR, sum, $1 }' lengths)" \
        "$(summary '"\(.count) \(.histogram | map(.count) | add) \(.total) \(.max)"')"
    for percent in 50 90 99; do
        exact=$(sed -n "$((($(wc -l <lengths) * percent + 99) / 100))p" lengths)
        expect_between $((exact * 96 / 100)) $((exact * 104 / 100)) "$(summary .p$percent)"
    done
}

@test "text has bcc's header and columns, and then the cause, with names made harmless" {
    NEIGHBOUR_NAME=$'noisy\e' contend -P 100

    local noisy='noisy\\x1b'
    expect_equal 'Tracing run queue latency higher than 100 us
TIME     COMM             TID           LAT(us) PREV COMM        PREV TID CAUSE' "$(head -n 2 report)"
    expect_line report "^[0-9:]{8} waiter {11}$WAITER +[0-9]+ $noisy {8}$NEIGHBOUR +$noisy \($NEIGHBOUR\)$"
    expect_line report '^     usecs               : count     distribution$'
    expect_line report '^ +[0-9]+ -> [0-9]+ +: [0-9]+ +\|\*{40}\|$'
    expect_line report '^p50 = [0-9]+, p90 = [0-9]+, p99 = [0-9]+, max = [0-9]+ usecs, total: [0-9]+ usecs, count: [0-9]+$'
    expect_line report "^ ?(9.|100)\..% +[0-9]+ $noisy \($NEIGHBOUR\)$"
}

# bats test_tags=kernel
@test "a thread that is moved to another CPU waited for whoever had the first" {
    local cpus
    set_second_guest_cpu 1
    mapfile -t cpus < <(allowed_cpus)
    make_heavy_cgroup
    start_contender waiter 60000
    WAITER=$!
    start_contender neighbour 60000
    NEIGHBOUR=$!
    # It gets a three-hundredth of the CPU, so it is soon made to wait for long.
    chrt --idle --pid 0 $WAITER
    start_tool runqslower -p $WAITER --format json --labels cpu 20000
    open_gate neighbour waiter
    # About one move in seven comes just after a turn of its own, or the kernel skips our hook. So there are nine.
    for _ in {1..9}; do
        taskset --cpu-list --pid "${cpus[0]}" $WAITER
        sleep 0.1
        taskset --cpu-list --pid "${cpus[-1]}" $WAITER
        sleep 0.02
    done
    finish_tool INT
    expect_between 3 9 "$(jq -s "map(select(.cpu == ${cpus[-1]} and .causes[0].pid == $NEIGHBOUR)) | length" report)"
}

@test "--where wait= and -c choose among the waits" {
    make_heavy_cgroup
    start_contender waiter 60
    WAITER=$!
    start_contender neighbour 60
    limit_to_a_fifth
    start_tool runqslower -p $WAITER,$! -c wait --where wait=throttled 0
    open_gate neighbour waiter
    finish_tool
    grep -E '^[0-9:]{8} ' report | awk '{ print $2, $5 }' | sort -u >rows
    expect_equal 'waiter throttled' "$(<rows)"
    expect_line log 'filtered'
    expect_no_line log 'no event had'
}

@test "with no long wait there are only the titles, and the exit status is the command's" {
    run_tool runqslower 60000000 -- sh -c 'exit 7'
    expect_status 7
    expect_equal 2 "$(wc -l <report)"
    expect_line log '^runqslower: 0 waits'
}

# refuses REGEX ARG...
refuses() {
    run_tool runqslower "${@:2}" -- true
    expect_error 2 "$1"
}

@test "bad arguments are refused" {
    refuses 'threshold' 10ms
    refuses 'second threshold.*--duration' 100 5
    refuses 'only one of -t and a command' -t 1
    refuses 'shorten -c' -c a-name-of-16-byte
    refuses 'text or json' --format folded
    refuses 'text or json' -o waits.pb.gz
}
