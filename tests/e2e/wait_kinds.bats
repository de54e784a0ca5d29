#!/usr/bin/env bats
# The label `wait`: each kind, in waits that end and in those that do not.

load helpers/common
load helpers/labels
load helpers/offcputime
load helpers/quota

KINDS=(lock network pipe poll sleep child page_fault other)

# expect_kinds US: each thread of `blockers` was blocked for at least so long on what it is named for.
expect_kinds() {
    local kind
    for kind in "${KINDS[@]}"; do
        expect_between "$1" $((PATIENCE * 1000000)) "$(samples "^thread_name=$kind;wait=$kind" "on_$kind")" || fail "for $kind"
    done
}

# bats test_tags=kernel
@test "each kind of wait is told by its kernel stack, which -U then leaves out" {
    account -U --labels thread_name,wait -- "$FIXTURES/blockers" $((300 * ${TIME_SCALE:-1}))
    expect_kinds 100000
    expect_no_stack 'schedule|__schedule'
    expect_line report '^thread_name=lock;wait=runqueue;.*;on_lock;'
}

# bats test_tags=kernel
@test "so it is in threads that never wake" {
    start_blockers
    account --labels thread_name,wait -p "$BLOCKERS" 200ms
    expect_kinds 200000
    expect_no_stack 'wait=(runqueue|throttled)'
}

start_writer() {
    start dd if=/dev/zero of=file bs=4k count=1000000 oflag=dsync
    wait_until test -s file
}

is_caught_on_disk() {
    run_tool walltime --once -f --labels wait -p "$1"
    expect_no_stack 'wait=(?!disk|none|runqueue|lock)\w+' || exit
    grep -q '^wait=disk;' report
}

# bats test_tags=native
@test "a synchronous write waits for the disk, also when it is caught in mid-wait" {
    start_writer
    local writer=$!
    account --labels wait --state uninterruptible -p $writer 300ms
    expect_stack '^wait=disk' write
    ((10 * $(samples '^wait=(?!disk|runqueue)\w+') < $(samples '^wait=disk')))
    wait_until is_caught_on_disk $writer
}

is_caught_on_inode_lock() {
    run_tool walltime --once -f -K --labels state,wait -p "$1"
    grep -E '^state=uninterruptible;.*(write_iter|xfs_ilock|btrfs_inode_lock) [0-9]+$' report >caught
}

# bats test_tags=native
@test "a thread that is caught waiting for an inode's lock is not said to wait for the disk" {
    local writers=()
    # shellcheck disable=SC2016
    while ((${#writers[@]} < 3)); do
        start perl -e 'open F, ">", "file"; $_ = "x" x 2**24; syswrite F, $_ and sysseek F, 0, 0 while 1'
        writers+=($!)
    done
    wait_until is_caught_on_inode_lock "$(IFS=, && echo "${writers[*]}")"
    expect_no_line caught 'wait=disk'
    if zgrep -qs '^CONFIG_DETECT_HUNG_TASK_BLOCKER=y' /proc/config.gz; then
        expect_line caught 'wait=lock'
    fi
}

@test "a wait that is split counts once, keeps its state, and --where picks its parts" {
    run_tool offcputime --format json --labels state,wait -- "$FIXTURES/blockers" 200
    jq -c 'select(any(.frames[]?; .name == "on_pipe"))' report >pipe
    expect_equal 'pipe 1,runqueue 0' \
        "$(jq -rs 'map(select(.labels.state == "sleeping") | "\(.labels.wait) \(.events)") | sort | join(",")' pipe)"

    account --where wait=pipe --where wait=child -- "$FIXTURES/blockers" 200
    expect_stack on_pipe
    expect_stack on_child
    expect_no_stack 'on_(lock|sleep|poll)'
}

@test "a program's own label of that name prevails, and the other tools have no other" {
    start_each "$LABELLED/glibc-program" own_wait 50
    watch_each offcputime -f --labels wait
    expect_between 49000 $((PATIENCE * 1000000)) "$(samples '^wait=backoff' label_a_wait)"
    expect_between 49000 $((PATIENCE * 1000000)) "$(samples '^wait=sleep' label_a_wait)"
    start_each "$LABELLED/glibc-tlsdesc" own_wait 1
    watch_each stackcount -f --labels wait t:syscalls:sys_enter_clock_nanosleep
    expect_equal '1 1' "$(samples '^wait=backoff') $(samples '^wait=\(none\)')"
}

@test "offcputime has the label only on request" {
    run_tool offcputime --format json -- sleep 0.01
    expect_line report '"state":"sleeping"'
    expect_no_line report '"wait":'
}

# bats test_tags=kernel
@test "a quota of 20% reads throttled, for as long as cpu.stat says" {
    make_heavy_cgroup
    start_contender waiter 200
    local waiter=$!
    limit_to_a_fifth
    start_tool offcputime -f --labels state,wait -p $waiter
    open_gate waiter
    finish_tool

    local throttled
    throttled=$(samples '^state=preempted;wait=throttled' contend)
    expect_between 500000 60000000 "$throttled"
    expect_near "$(throttled_us)" "$(samples 'wait=throttled')" # also while the fixture starts and ends
    expect_between 90 100 $((100 * throttled / $(samples contend)))
}

# bats test_tags=kernel
@test "a thread that is throttled for the whole run reads so, in each interval" {
    make_heavy_cgroup
    start_contender waiter 100000
    local waiter=$!
    limit_cpu 1000 1000000
    open_gate waiter
    wait_until is_throttled_again "$(throttled_us)"
    account --labels wait --interval 100ms -p $waiter 300ms
    expect_share 90 100 '^wait=throttled'
    limit_cpu 1000000 1000000
}

is_throttled_again() {
    (($(throttled_us) > $1))
}

@test "a noisy neighbour reads runqueue, for as long as schedstat says" {
    make_heavy_cgroup
    start_contender neighbour 400
    start_contender waiter 200
    local waiter=$! before
    start_tool offcputime -f --labels wait -p $waiter
    before=$(queued_us $waiter)
    open_gate neighbour waiter
    finish_tool
    expect_near "$(queued_since "$before")" "$(samples '^wait=runqueue')"
    expect_between 90 100 $((100 * $(samples '^wait=runqueue' contend) / $(samples contend)))
}

# bats test_tags=native
@test "time in the run queue stays exact while stacks are sampled" {
    # The scheduler leaves the switch itself out of a wait, so the waits must be much longer than that.
    start_gated game "$FIXTURES/ping_pong" 100000000 50000
    local game=$! before after
    kill -STOP $game
    wait_until is_stopped $game
    open_gate game
    start_tool offcputime -f -v --labels wait -p $game
    before=$(queued_us $game)
    kill -CONT $game
    sleep 0.5
    kill -STOP $game
    wait_until is_stopped $game
    after=$(queued_us $game)
    finish_tool INT
    expect_balanced_counters
    expect_line log 'stacks were sampled'
    expect_near $((after - before)) "$(samples '^wait=runqueue')"
}
