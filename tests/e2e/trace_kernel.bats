#!/usr/bin/env bats
# trace on the kernel: functions by kprobe and by fentry, system calls and tracepoints.
# shellcheck disable=SC2016 # $latency and the like are the probe language's

load helpers/common
load helpers/trace

# expect_kernel_function_probes HOOK [WRAPPER...]
expect_kernel_function_probes() {
    use documented
    run_tool "${@:2}" trace -v -K -U 'vfs_read (count == 11) "%s", file->f_path.dentry->d_name.name' \
        'r::vfs_read (arg3 == 11) "%d %.5s %d", retval, buf, $latency > 0 && $latency < 50000000000' \
        -- ./documented kernel
    expect_events 'vfs_read passwd' 'vfs_read 11 root: 1'
    expect_line log "^$1 vfs_read\$"
    event_stacks >stacks
    expect_equal 2 "$(grep -Ec "^vfs_read: (vfs_read )?ksys_read .*$IN_SYSCALL .* main .*_start\$" stacks)"
    expect_line stacks '^vfs_read: vfs_read '
}

# bats test_tags=kernel,guest
@test "a kernel function and its return are probed by kprobe, with BTF's parameter names" {
    expect_kernel_function_probes kprobe
}

# bats test_tags=kernel,guest,x86
@test "where there are no kprobes, fentry gives the same" {
    expect_kernel_function_probes fentry "${WITHOUT_KPROBES[@]}"
}

# bats test_tags=guest,x86
@test "where there are no kprobes, offsets and registers are refused" {
    run_tool "${WITHOUT_KPROBES[@]}" trace vfs_read+5 -- true
    expect_line log '^trace: an offset needs kprobes'
    run_tool "${WITHOUT_KPROBES[@]}" trace 'vfs_read "%d", ctx->dx' -- true
    expect_line log '^trace: .*fentry, which is given no registers'
}

# bats test_tags=guest,x86
@test "no return is missed when many threads are in the function at once" {
    forgo_preemption
    use calls
    run_tool trace 'r::hrtimer_nanosleep "%d %d", arg1, retval' -- ./calls crowd 40
    expect_equal 40 "$(events | grep -cx 'hrtimer_nanosleep 500000000 0')"
}

# bats test_tags=kernel,guest
@test "the returns that a kretprobe has no room for are counted" {
    local reported
    use calls
    run_tool trace "r::hrtimer_nanosleep \"%d\", ctx->$RESULT_REGISTER" -- ./calls crowd 40
    reported=$(events | grep -cx 'hrtimer_nanosleep 0')
    expect_between 1 39 "$reported"
    expect_line log "; the kernel skipped $((40 - reported)) of the hits"
}

# bats test_tags=kernel,guest,x86
@test "registers can be read at an entry and at a return, and pending returns leave no mark on a kernel stack" {
    use documented
    run_tool trace -v -K 'rw_verify_area (ctx->cx == 11) "%K", ctx->ip' 'r::vfs_read (count == 11) "%d", ctx->ax' \
        'r::ksys_read (retval == 11)' -- ./documented kernel
    expect_line log '^kprobe on the return of vfs_read$'
    expect_line log '^fentry on the return of ksys_read$'
    expect_event 'rw_verify_area rw_verify_area\+0x[0-9]'
    expect_event 'vfs_read 11'
    event_stacks >stacks
    expect_line stacks '^rw_verify_area: rw_verify_area vfs_read ksys_read (\w+_sys_read )?do_syscall_64 entry_\w+$'
}

# bats test_tags=kernel,guest,x86
@test "a function in a module is probed by its parameters' names" {
    run_tool trace -v -K 'v9fs_file_open "%s", file->f_path.dentry->d_name.name' 'r::v9fs_file_open "=%d", retval' \
        -- cat "$BATS_TEST_FILENAME"
    expect_event 'v9fs_file_open trace_kernel.bats'
    expect_event 'v9fs_file_open =0'
    expect_line log '^fentry on the return of v9fs_file_open$'
    expect_line report '^        v9fs_file_open\+0x[0-9] \[9p\]$'
}

# bats test_tags=kernel,x86
@test "system calls and tracepoints have their arguments, and tracefs is left as it was" {
    use documented
    grep tracefs /proc/self/mounts >mounts || true
    run_tool trace 't:sched:sched_process_exec "%s %d", args->filename, args->pid == $tgid' \
        'r::sys_open ((int)retval < 0 && STRCMP("/no/", arg1))
            "%s: %d", filename, retval' \
        'sys_setsockopt "%d %d", *(int *)arg4, optlen' -- ./documented syscalls
    expect_events 'sched_process_exec ./documented 1' 'sys_open /no/such/file: -2' 'sys_setsockopt 108 4' \
        'sys_setsockopt 16 4'
    diff mounts <(grep tracefs /proc/self/mounts)
}

look_for_tracefs_during_a_run() {
    umount --all --lazy --types tracefs,debugfs
    run_tool trace t:sched:sched_process_exec -- sh -c 'cat /proc/$PPID/mounts'
    expect_line report sched_process_exec
    expect_line log '^proc /proc '
    expect_no_line log '^[^ ]+ [^ ]+ tracefs '
}

@test "where tracefs is not mounted, it is not mounted during the run either" {
    in_mount_namespace look_for_tracefs_during_a_run
}

# bats test_tags=guest
@test "with no target trace leaves itself out, unless -S is given" {
    run_tool trace --duration 1 -n trace sys_ppoll
    expect_status 0
    expect_no_line report sys_ppoll
    run_tool trace -S -M 1 -n trace sys_ppoll
    expect_events sys_ppoll
}

@test "several probes share a tracepoint" {
    use strings
    run_tool trace "sys_$ACCESS (mode == 1) \"first\"" "t:syscalls:sys_enter_$ACCESS (args->mode == 1) \"second\"" \
        "r::sys_$ACCESS (mode == 1) \"%d\", \$latency > 0" -- ./strings absent
    local call=("sys_$ACCESS first" "sys_enter_$ACCESS second" "sys_$ACCESS 1")
    expect_events "${call[@]}" "${call[@]}"
}

@test "hits that the kernel skips are counted" {
    printf '6.7\n%s\n' "$(uname -r)" | sort -CV || skip "the kernel counts them since 6.7"
    # The first probe's program runs so often that timer interrupts fall inside it.
    run_tool trace 't:raw_syscalls:sys_enter (args->id == -7)' 't:timer:hrtimer_expire_entry (0)' \
        -- dd if=/dev/zero of=/dev/null bs=1 count=300000
    expect_line log ' 0 lost; the kernel skipped [1-9][0-9]* of the hits'
}
