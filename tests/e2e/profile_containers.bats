#!/usr/bin/env bats
# profile with cgroups, pid namespaces and reused pids.

load helpers/common
load helpers/profile

# bats test_tags=kernel
@test "--cgroup samples a cgroup and those below it" {
    make_cgroup
    mkdir "$CGROUP/below"
    fixture_as resident chain
    fixture_as newcomer chain
    fixture_as outsider chain
    start_gated resident "${IN_CGROUP[@]}" "$CGROUP" ./resident
    local resident=$!

    start_sampling --cgroup "$CGROUP"
    "${IN_CGROUP[@]}" "$CGROUP/below" ./newcomer
    ./outsider
    open_gate resident
    wait_for $resident
    kill -INT "$TOOL_PID" || true # it may have ended with its last target
    finish_tool

    expect_chain_in resident
    expect_chain_in newcomer
    expect_no_stack ^outsider
}

@test "the header names a cgroup" {
    make_cgroup
    start_gated resident "${IN_CGROUP[@]}" "$CGROUP" "$FIXTURES/chain"
    start_tool profile --cgroup "$CGROUP"
    finish_tool INT
    expect_line report "^Sampling at 49 Hertz of cgroup $CGROUP by "
}

sample_with_cgroupmap() {
    pin_id_set bpf/cgroups "$(stat -c %i "$CGROUP")"
    run_tool profile -f -F 999 --cgroupmap bpf/cgroups -- \
        sh -c './outsider; "$@"' sh "${IN_CGROUP[@]}" "$CGROUP" ./member
    expect_status 0
}

# bats test_tags=kernel
@test "--cgroupmap keeps the cgroups in a pinned map" {
    make_cgroup
    fixture_as member chain
    fixture_as outsider chain
    in_mount_namespace sample_with_cgroupmap
    expect_chain_in member
    expect_no_stack ^outsider
}

sample_with_mntnsmap() {
    pin_id_set bpf/namespaces "$(stat -L -c %i /proc/self/ns/mnt)"
    run_tool profile -f -F 999 --mntnsmap bpf/namespaces -- sh -c './member; unshare --mount ./outsider'
    expect_status 0
}

# bats test_tags=kernel
@test "--mntnsmap keeps the mount namespaces in a pinned map" {
    fixture_as member chain
    fixture_as outsider chain
    in_mount_namespace sample_with_mntnsmap
    expect_chain_in member
    expect_no_stack ^outsider
}

# bats test_tags=kernel
@test "a target in a pid namespace has the pid that the tool sees" {
    start_gated target unshare --pid --fork --mount-proc "$FIXTURES/chain"
    local pid
    pid=$(pgrep --parent $!)
    start_sampling -p "$pid" --labels pid,tid
    open_gate target
    finish_tool
    expect_every burn "^pid=$pid;tid=$pid;_start;...;main;$CHAIN"
}

@test "a command's descendants are followed into a pid namespace" {
    sample --labels pid -- unshare --pid --fork --mount-proc "$FIXTURES/chain"
    expect_every burn "$MAIN;$CHAIN"
    expect_no_stack '^pid=[01]'
}

sample_by_pid() {
    start_gated target "$FIXTURES/chain"
    local pid=$!
    start_tool profile -f -F 999 --labels pid,tid -p $pid
    open_gate target
    finish_tool
    expect_every burn "^pid=$pid;tid=$pid;_start;...;main;$CHAIN"
}

# bats test_tags=kernel
@test "inside a pid namespace, -p takes that namespace's pids" {
    in_pid_namespace sample_by_pid
}

sample_a_deeper_namespace() {
    run_tool profile -f -F 999 --labels pid -- unshare --pid --fork "$FIXTURES/chain"
    expect_status 0
}

@test "inside a pid namespace, a command is followed into a deeper one" {
    in_pid_namespace sample_a_deeper_namespace
    # The tool's namespace has handed out only a few pids, and 1 is what the deeper one calls the fixture.
    expect_every burn "^pid=([2-9]|\d\d);_start;...;main;$CHAIN"
}

# Both programs are loaded at the same address.
sample_two_owners_of_a_pid() {
    local reuse='echo 999 >/proc/sys/kernel/ns_last_pid'
    run_tool profile -f -F 999 --labels pid,comm -- sh -c "$reuse; ./first; $reuse; ./second; true"
    expect_status 0
}

@test "a reused pid inherits neither mappings nor names" {
    fixture_as first chain-no-pie
    fixture_as second fork-no-pie
    in_pid_namespace sample_two_owners_of_a_pid
    expect_every outer "^pid=1000;comm=first;_start;...;main;outer"
    expect_every in_parent "^pid=1000;comm=second;_start;...;main;in_parent"
    expect_whole_stacks
}

# Samples two processes with $OPTION. While one keeps the run going, a stranger gets the other's id.
reuse_a_targets_id() {
    start_gated target "$FIXTURES/chain"
    local target=$!
    start_gated keeper "$FIXTURES/chain" 0
    start_tool profile -f -F 999 "$OPTION" "$target,$!"
    open_gate target
    wait_for $target

    start_with_pid $target ./stranger
    wait_for $!
    open_gate keeper
    finish_tool
}

# bats test_tags=kernel
@test "-p does not sample a stranger that gets a target's pid" {
    fixture_as stranger chain
    OPTION=-p in_pid_namespace reuse_a_targets_id
    expect_chain_in chain
    expect_no_stack ^stranger
}

@test "-L does not sample a stranger that gets a target's tid" {
    fixture_as stranger chain
    OPTION=-L in_pid_namespace reuse_a_targets_id
    expect_chain_in chain
    expect_no_stack ^stranger
}
