#!/usr/bin/env bats
# The roots of profile's stacks: --labels and --where.

load helpers/common
load helpers/profile

@test "the default root is the thread's name" {
    sample -- "$FIXTURES/threads" red green
    expect_every burn "^(red|green);$THREAD_ROOT"
    expect_stack '^red;...;burn'
    expect_stack '^green;...;burn'
}

@test "--labels gives one root per key, in the order given" {
    local tid
    start_gated target "$FIXTURES/threads" red
    local pid=$!
    read -r tid _ <target.out
    start_sampling -p $pid --labels tid,comm,pid,thread_name
    open_gate target
    finish_tool
    expect_every burn "^tid=$tid;comm=threads;pid=$pid;thread_name=red;$THREAD_ROOT"
}

@test "the cpu label is where the thread ran" {
    local cpus
    set_second_guest_cpu 1
    mapfile -t cpus < <(allowed_cpus)
    sample --labels cpu -- sh -c \
        "taskset -c ${cpus[0]} '$FIXTURES/chain'; taskset -c ${cpus[1]} '$FIXTURES/noreturn'"
    expect_every inner "^cpu=${cpus[0]}"
    expect_every 'never_returns' "^cpu=${cpus[1]}"
}

@test "--labels none gives no root" {
    sample --labels none -- "$FIXTURES/chain"
    expect_every burn "^_start;...;main;$CHAIN"
}

@test "a label that a thread does not have is (none)" {
    sample --labels comm,colour -- "$FIXTURES/chain"
    expect_every burn '^comm=chain;colour=\(none\);_start'
    expect_line log "; .*'colour'"
}

# bats test_tags=kernel
@test "a new name for a thread or its process shows at once" {
    sample --labels comm,thread_name -- "$FIXTURES/renames"
    expect_every before_renaming '^comm=renames;thread_name=renames'
    expect_every after_thread_rename '^comm=renames;thread_name=new-thread'
    expect_every after_process_rename '^comm=new-process;thread_name=new-thread'
}

@test "--where keeps one value of a label, and counts the rest as filtered out" {
    sample -v --where thread_name=red -- "$FIXTURES/threads" red redder
    expect_stack '^red;...;burn'
    expect_no_stack '!^red'
    expect_line log '^profile: filtered out: [1-9]'
    expect_balanced_counters
}

@test "--where, repeated, keeps what meets every condition" {
    sample --where comm=renames --where thread_name=new-thread -- "$FIXTURES/renames"
    expect_stack after_thread_rename
    expect_no_stack 'before_renaming|after_process_rename'
}

@test "--where that nothing meets gives an empty report" {
    sample --where comm=nobody -- "$FIXTURES/chain" 20
    expect_empty report
    expect_line log '^profile: 0 samples'
}
