#!/usr/bin/env bats
# What only arm64 has: signed return addresses, a link register, and its own registers and conventions.
# shellcheck disable=SC2016 # $latency and the like are the probe language's

load ../helpers/common
load ../helpers/profile
load ../helpers/trace
load ../helpers/instructions

@test "return addresses are really signed, and stacks are whole all the same" {
    grep -qw paca /proc/cpuinfo || skip 'this CPU has no pointer authentication'
    use calls-fp
    # Where `leaf` starts, the frame record is that of its caller. A signature may be 0, so take two.
    run_tool trace -U 'p:./calls-fp:leaf "%d", (*(u64 *)(ctx->x29 + 8) | *(u64 *)(*(u64 *)ctx->x29 + 8)) >> 48 != 0' \
        -- ./calls-fp chain
    expect_events 'leaf 1'
    event_stacks >stacks
    expect_line stacks '^leaf: leaf inner middle outer main .*_start$'
}

@test "parameters are found in registers, on the stack and by address, with and without optimization" {
    local program
    for program in passing passing-O0; do
        use $program
        run_tool trace "p:./$program:mixed \"%d %d %d\", after_floats, large.last, final" \
            "p:./$program:many \"%d %d %d %d\", arg6, eighth, ninth, tenth" \
            "u:./$program:announce \"%d %ld %d\", arg1, arg2, arg3" -- ./$program
        expect_events 'mixed 4 7 8' 'many 6 8 -9 10' "announce -1 $((1 << 40)) -5"
    done
}

@test "registers have their own names, in programs and in the kernel" {
    use calls documented
    run_tool trace 'p:./calls:leaf "%d %U %U", ctx->x0, ctx->pc, ctx->x30' 'r:./calls:leaf "%d", ctx->x0' -- ./calls chain
    expect_event 'leaf 10 leaf\+0x0.* inner\+0x\w+.*'
    expect_event 'leaf 11'
    run_tool trace 'rw_verify_area (ctx->x3 == 11) "%K", ctx->pc' 'r::vfs_read (count == 11) "%d", ctx->x0' \
        -- ./documented kernel
    expect_event 'rw_verify_area rw_verify_area\+0x[0-9]'
    expect_event 'vfs_read 11'
}

@test "a system call has its arguments and its result, by its name and by its wrapper's" {
    use documented
    run_tool trace 'sys_setsockopt "%d %d", *(int *)arg4, optlen' 'r::sys_execve ((int)retval < 0) "%s %d", arg1, retval' \
        '__arm64_sys_read (arg3 > 20000) "%d", arg3' -- ./documented syscalls
    expect_event 'sys_setsockopt 108 4'
    expect_event 'sys_execve /no/such/file -2'
    expect_event '__arm64_sys_read 20001'
}

@test "an offset must be that of an instruction" {
    use calls
    expect_refusal p:./calls:inner+2 'instruction boundary'
    run_tool trace 'p:./calls:inner+4 "%d", ctx->x0' -- ./calls chain
    expect_events 'inner 10'
}

@test "BPF follows signed addresses and the link register to count a hot path itself" {
    local program
    for program in ping_pong{,-frame-pointers}; do
        run_tool offcputime -f -v --exact -- "$FIXTURES/$program" 2000
        expect_line log '^offcputime: counted in the kernel: [1-9]'
        expect_stack "$MAIN;...;(descend;){20}p[io]ng"
    done
}

@test "a stack goes through glibc's lazy binder, whose unwind data is wrong" {
    use calls
    cp "$(ldd calls | awk '/ld-linux/ { print $1 }')" loader
    run_tool stackcount -f ./loader:_dl_fixup -- ./loader ./calls nap
    expect_equal 1 "$(samples "$MAIN;naps;nap;_dl_runtime_resolve;_dl_fixup")"

    probe_offsets ./loader:_dl_runtime_resolve "$(seq 0 4 116)" ./loader ./calls nap
    expect_true_callers
    expect_no_line hits truncated
    expect_line hits ' 0x0: nap\+\w+ naps\+\w+ main'
}

@test "a new thread does not get the callers of its maker, whose link register it has" {
    use calls
    cp "$(ldd calls | awk '/libc\.so/ { print $3 }')" libc.so.6
    probe_every_instruction ./libc.so.6 __clone env LD_LIBRARY_PATH=. ./calls threads 1
    local maker
    read -r maker _ <hits
    expect_no_line hits truncated
    expect_line hits "^$maker 0x0: create_thread"
    expect_equal "$(grep -c "^$maker " hits)" "$(grep -c ': create_thread.* main' hits)"
    grep -v "^$maker " hits >new
    expect_line new ': $'
    expect_no_line new ': .'
}

@test "a kernel function's entry has its caller, whichever of its entry and its return is probed first" {
    local entry='vfs_read (count == 11)' return='r::vfs_read (0)'
    use documented
    for probes in "$entry" "$entry,$return" "$return,$entry"; do
        IFS=, read -ra list <<<"$probes"
        run_tool trace -K "${list[@]}" -- ./documented kernel
        event_stacks >stacks
        expect_line stacks '^vfs_read: vfs_read ksys_read __arm64_sys_read '
    done
}
