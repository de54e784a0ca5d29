#!/usr/bin/env bats
# Which name and state a wait goes under, and the filters on those.

load helpers/common
load helpers/offcputime

STATES=("$FIXTURES/waits" states)

# bats test_tags=kernel
@test "the label state tells sleeping, uninterruptible and preempted apart" {
    account --labels state -- "${STATES[@]}"
    expect_measured asleep asleep
    expect_measured crowded '^state=preempted' crowded
    expect_every 'asleep;...;do_nanosleep;schedule' '^state=sleeping'
    (($(samples '^state=uninterruptible' in_vfork) >= 90000))
    expect_no_stack '^state=sleeping' 'in_vfork|crowded' '!nap_in_child'
}

@test "--state keeps one state, by name" {
    account --labels state --state uninterruptible -- "${STATES[@]}"
    expect_every '[^;]+' '^state=uninterruptible'
    expect_stack in_vfork
}

@test "--state takes bcc's mask, where 0 is preempted" {
    account --labels state --state 0 -- "${STATES[@]}"
    expect_every '[^;]+' '^state=preempted'
    expect_measured crowded crowded
    account --labels state --state 3 -- "${STATES[@]}"
    expect_no_stack '^state=preempted'
    expect_stack asleep
    expect_stack in_vfork
}

@test "--where selects by state, and counts the rest as filtered out" {
    account --where state=sleeping -- "${STATES[@]}"
    expect_stack asleep
    expect_no_stack crowded
    (($(counter 'filtered out') / 1000 >= $(measured crowded)))
}

@test "-m drops short waits, and counts them as filtered out" {
    run_tool offcputime -v --summary -m 9000 -- "$FIXTURES/service" 200
    expect_balanced_counters
    (($(cell napper MIN_US) >= 9000 && $(counter 'filtered out') > 0))
    expect_equal '' "$(awk '$1 ~ /^[0-9]+$/ && $8 < 9000' report)"
}

@test "-M drops long waits, also one that never ends" {
    start_service
    start_tool offcputime -v --summary -M 50000 -p "$SERVICE"
    sleep 0.3
    finish_tool INT
    expect_balanced_counters
    expect_no_line report stuck
    expect_between 1 50000 "$(cell napper MAX_US)"
}

# bats test_tags=native
@test "a busy thread that renames itself leaves each name its own time" {
    account -- "$FIXTURES/waits" rename_self
    expect_line log 'stacks were sampled'
    # Its naps are so short that the clocks disagree by a few percent. No stopwatch runs during a rename.
    TOLERANCE=8 expect_measured one '^one' nap_briskly
    TOLERANCE=8 expect_measured other '^other' nap_briskly
}

# The renaming thread may be kept waiting between a rename and its stopwatch, so these are lower bounds. Their
# sum is bounded from above by the main thread's life.
expect_three_names() {
    local name
    for name in first second third; do
        (($(samples "^$name" "$THREAD;be_renamed") >= $(measured $name elapsed) * 98 / 100)) ||
            fail "$name has too little"
    done
    (($(samples '^(first|second|third)') <= $(samples "$MAIN") * (100 + TOLERANCE) / 100))
}

# bats test_tags=kernel
@test "one wait is split among the names that another thread gives it" {
    account -- "$FIXTURES/waits" rename_other
    expect_three_names
}

@test "so is a wait that outlasts the run" {
    start_gated target "$FIXTURES/waits" rename_other forever
    start_tool offcputime -f -v -p $!
    open_gate target
    wait_until grep -q third target.out
    finish_tool INT
    expect_three_names
    expect_stack '^last;...;be_renamed'
    expect_balanced_counters
}

@test "a thread that is swept up has the CPU that it last ran on" {
    local first last
    set_second_guest_cpu 1
    first=$(allowed_cpus | head -n 1) last=$(allowed_cpus | tail -n 1)
    ((first != last)) || skip "needs two CPUs"
    start_gated target taskset -c "$last" "$FIXTURES/service"
    start_tool taskset -c "$first" offcputime -f --labels cpu -p $!
    finish_tool INT
    expect_every wait_at_gate "^cpu=$last"
}

@test "-t keeps to those threads" {
    start_service
    start_tool offcputime -f -t "$(tid_of "$SERVICE" stuck),$(tid_of "$SERVICE" napper)"
    finish_tool INT
    expect_equal 'napper stuck' "$(cut -d ';' -f 1 report | sort -u | xargs)"
}
