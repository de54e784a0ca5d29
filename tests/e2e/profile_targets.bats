#!/usr/bin/env bats
# Which threads profile samples, and for how long.

load helpers/common
load helpers/profile

# tid_of NAME: the id of that thread of the fixture `threads`, started as `target`.
tid_of() {
    awk -v name="$1" '$2 == name { print $1 }' target.out
}

# bats test_tags=kernel
@test "a command is sampled with all its descendants, and nothing else is" {
    fixture_as bystander chain
    fixture_as grandchild chain
    start ./bystander 60000
    sample -- sh -c "'$FIXTURES/chain'; (./grandchild; true); true"
    expect_chain_in chain
    expect_chain_in grandchild
    expect_no_stack '^(bystander|profile)'
}

@test "a descendant is still sampled after its parent has exited" {
    fixture_as orphan chain
    # cat ends when the orphan closes the pipe.
    sample -- sh -c '(./orphan &) | cat'
    expect_chain_in orphan
}

@test "a command's exit status becomes the tool's" {
    run_tool profile -f -F 999 -- sh -c "'$FIXTURES/chain'; exit 42"
    expect_status 42
    expect_chain_in chain
}

@test "a command that is killed by signal N gives status 128+N" {
    run_tool profile -f -- sh -c 'kill -KILL $$'
    expect_status 137
}

@test "a command gets its arguments, stdin and environment" {
    # shellcheck disable=SC2016
    echo in | WORD=word profile -q -o ignored -- sh -c 'read -r line; echo "$line $WORD $1"' sh '-p 1' >out
    expect_equal 'in word -p 1' "$(<out)"
}

@test "a command inherits none of the tool's descriptors, blocked signals or ignored signals" {
    local inspect=(grep -E '^Sig(Blk|Ign)' /proc/self/status)
    expect_equal "$("${inspect[@]}")" "$(profile -q -o ignored -- "${inspect[@]}")"
    expect_equal "$(ls /proc/self/fd)" "$(profile -q -o ignored -- ls /proc/self/fd)"
}

@test "-p samples the listed processes, and ends when they have" {
    local name pids=()
    for name in first second bystander; do
        fixture_as $name chain
        start_gated $name ./$name
        pids+=($!)
    done
    start_sampling -p "${pids[0]},${pids[1]}"
    open_gate first bystander
    wait_for "${pids[0]}"
    open_gate second
    finish_tool
    expect_chain_in first
    expect_chain_in second
    expect_no_stack '!^(first|second)'
}

# bats test_tags=kernel
@test "-p samples every thread of a process" {
    start_gated target "$FIXTURES/threads" red green
    start_sampling -p $!
    open_gate target
    finish_tool
    expect_stack ^red "$THREAD;worker;burn"
    expect_stack ^green "$THREAD;worker;burn"
}

@test "-p leaves out children" {
    start_gated target "$FIXTURES/fork"
    start_sampling -p $!
    open_gate target
    finish_tool
    expect_stack "$MAIN;in_parent;burn"
    expect_no_stack in_child
}

# bats test_tags=kernel
@test "--follow adds children and their children" {
    start_gated target "$FIXTURES/fork"
    start_sampling -p $! --follow
    open_gate target
    finish_tool
    expect_stack "$MAIN;in_parent;burn"
    expect_stack "$MAIN;fork_and_wait;in_child;burn"
    expect_stack "$MAIN;fork_and_wait;in_child;fork_and_wait;in_grandchild;burn"
}

# bats test_tags=kernel
@test "-L samples the listed threads, and ends when they have" {
    start_gated target "$FIXTURES/threads" red green blue
    start_sampling -L "$(tid_of red),$(tid_of blue)"
    open_gate target
    finish_tool
    expect_stack ^red "$THREAD;worker;burn"
    expect_stack ^blue "$THREAD;worker;burn"
    expect_no_stack '!^(red|blue)'
}

@test "-C samples one CPU" {
    local cpus
    set_second_guest_cpu 1
    mapfile -t cpus < <(allowed_cpus)
    fixture_as here chain
    fixture_as elsewhere chain
    sample -C "${cpus[1]}" -- sh -c "taskset -c ${cpus[1]} ./here; taskset -c ${cpus[0]} ./elsewhere"
    expect_chain_in here
    expect_no_stack ^elsewhere
}

@test "a duration ends the run and leaves the target running" {
    start "$FIXTURES/chain" 600000
    local target=$!
    sample -p $target 0.5
    expect_chain_in chain
    kill -0 $target
}

@test "a duration ends the sampling of a command, and the tool then waits for it" {
    mkfifo target.gate
    start_sampling 1 -- sh -c "FIXTURE_GATE=target.gate '$FIXTURES/chain'; exit 5"
    wait_until grep -qx ready log
    wait_until grep -Eq '^profile: [0-9]+ samples?,' log
    kill -0 "$TOOL_PID"
    open_gate target
    wait_for_tool
    expect_status 5
    expect_no_stack burn
}

@test "shares of samples match shares of CPU time" {
    sample -- "$FIXTURES/shares"
    expect_share 44 56 'main;half'
    expect_share 24 36 'main;three_tenths'
    expect_share 14 26 'main;one_fifth'
}

# bats test_tags=native
@test "-F sets the samples per second of CPU time" {
    noting_stolen run_tool profile -f -F 500 -- "$FIXTURES/chain" 300
    expect_between 110 $((190 + STOLEN / 2000)) "$(samples burn)"
}

# bats test_tags=kernel
@test "-c samples once per so many events" {
    # A million is 1 ms of the CPU clock, or less than that in cycles.
    run_tool profile -f -c 1000000 -- "$FIXTURES/chain"
    expect_status 0
    expect_chain_in chain
}
