#!/usr/bin/env bats
# Each way of hooking a thread's resuming, and the whole system.

load helpers/common
load helpers/offcputime

# bats test_tags=kernel
@test "the resume is hooked by the tracepoint if there is one, or else by a kprobe" {
    local way='on resuming, by tracepoint'
    has_resume_tracepoint || way='on resuming, by kprobe'
    has_resume_tracepoint || [[ -d /sys/bus/event_source/devices/kprobe ]] || way='at switch-out'
    account -- "$FIXTURES/twins/castor" 40
    expect_line log "^offcputime: stacks are taken $way$"
    expect_measured castor "$MAIN;run_twin;castor"
}

# shellcheck disable=SC2016
trace_without_kprobes() {
    mount -t tmpfs tmpfs /sys/bus/event_source/devices
    run_tool offcputime -f -v -- sh -c '"$0/service" 600 && "$0/waits" rename_other' "$FIXTURES"
    expect_status 0
}

# bats test_tags=kernel,guest
@test "with neither, every stack is taken at switch-out" {
    ! has_resume_tracepoint || skip "this kernel has the tracepoint"
    in_mount_namespace trace_without_kprobes
    expect_line log '^offcputime: stacks are taken at switch-out$'
    expect_balanced_counters
    MAY_OVERFLOW=1 expect_service_measured
    expect_no_line log 'were sampled'
    expect_line log '^offcputime: counted in the kernel: [1-9]'
    expect_no_stack '(bpf_|__bpf_|__traceiter_)[^;]*'
    expect_stack '^napper' 'nap_often;...;do_nanosleep;schedule;__schedule$'
    expect_stack "$THREAD;be_renamed"
}

sweep_without_kprobes() {
    mount -t tmpfs tmpfs /sys/bus/event_source/devices
    start_tool offcputime -f -v -p "$SERVICE"
    sleep 0.5
    open_gate target
    finish_tool
}

# bats test_tags=guest
@test "at switch-out, a wait that began before the run has its stack" {
    ! has_resume_tracepoint || skip "this kernel has the tracepoint"
    start_service
    SERVICE=$SERVICE in_mount_namespace sweep_without_kprobes
    expect_balanced_counters
    (($(samples "^stuck" "$THREAD;run_worker;timed;deadlock") >= 500000))
}

# bats test_tags=guest
@test "the whole system has user and kernel threads, but neither the idle tasks nor the tool" {
    start_service
    account 1
    (($(samples "^stuck" "$THREAD;run_worker;timed;deadlock") >= 1000000))
    expect_stack '^kthreadd;...;kthreadd'
    expect_no_stack '^(swapper[^;]*|offcputime)'
    expect_line log ' 0 lost'
}

# bats test_tags=guest
@test "-u leaves out kernel threads, and -k all others" {
    start_service
    account -u -K 1
    expect_stack '^stuck'
    expect_no_stack 'kthreadd?'
    account -k --labels thread_name,state 1
    expect_every '[^;]+' 'ret_from_fork'
    # An idle worker's wait is uninterruptible to the kernel, but adds nothing to the load.
    expect_stack 'worker_thread;schedule|worker_thread$' 'state=sleeping'
    expect_no_stack 'worker_thread;schedule|worker_thread$' 'state=uninterruptible'
}
