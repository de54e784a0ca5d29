#!/usr/bin/env bats
# The stacks that trace prints.

load helpers/common
load helpers/trace

# Entries and returns of functions with a frame and without, while the returns of their callers are pending.
expect_each_caller_once() {
    use calls-fp
    run_tool trace -U --unwind "$1" {p,r}:./calls-fp:{middle,inner,leaf} -- ./calls-fp chain
    expect_status 0
    diff - <(event_stacks | sed 's/ main .*/ main/') <<'END'
middle: middle outer main
inner: inner middle outer main
leaf: leaf inner middle outer main
leaf: inner middle outer main
inner: middle outer main
middle: outer main
END
    expect_line log ' 100.0% whole stacks, 100.0% of frames named'
}

# bats test_tags=kernel
@test "each caller appears once, and pending returns cut no stack" {
    expect_each_caller_once auto
}

# bats test_tags=kernel
@test "with --unwind fp too, each caller appears once, and pending returns cut no stack" {
    expect_each_caller_once fp
}

@test "a recursive function is its own caller as often as it was called" {
    use calls-fp
    local mode
    for mode in auto fp; do
        run_tool trace -U --unwind $mode 'p:./calls-fp:factorial (arg1 == 1)' 'r:./calls-fp:factorial (arg1 == 2)' \
            -- ./calls-fp recurse
        expect_equal "factorial: factorial factorial factorial factorial recurse main
factorial: factorial factorial recurse main" "$(event_stacks | sed 's/ main .*/ main/')"
    done
}

@test "a return address has the offset that objdump gives, and -a adds the address" {
    use calls
    local offset=$(($(return_address calls inner leaf) - $(symbol_address calls inner)))
    run_tool trace -U p:./calls:leaf -- ./calls chain
    expect_line report '^        leaf\+0x0 \[calls\]$'
    expect_line report "^        inner\\+$(printf %#x $offset) \\[calls\\]\$"
    expect_equal 'leaf: leaf inner middle outer main _start' "$(event_stacks | sed 's/ __libc[a-z_]*//g')"
    expect_equal '' "$(tail -n 1 report)"

    run_tool trace -U -a p:./calls:leaf -- ./calls chain
    expect_line report "^ {12}[0-9a-f]{9}$(symbol_address calls leaf | tail -c 4) leaf\\+0x0 \\[calls\\]\$"
}

@test "-s names a stripped program that is dead and deleted, with --unwind fp as without" {
    local mode
    for mode in auto fp; do
        strip -o app "$FIXTURES/probed/calls-fp"
        start_gated $mode ./app gate chain
        local app=$!
        start_tool trace -p $app -U --unwind $mode -s "$FIXTURES/probed/calls-fp" p:./app:leaf
        kill -STOP "$TOOL_PID"
        open_gate $mode
        wait_for $app
        rm app
        finish_tool CONT
        expect_equal 'leaf: leaf inner middle outer main' "$(event_stacks | sed 's/ main .*/ main/')"
    done
}

# bats test_tags=kernel
@test "-K and -U give the kernel's frames and then the program's, and none of the tracer's" {
    use calls
    run_tool trace -K -U sys_clock_nanosleep -- ./calls nap
    event_stacks >stacks
    expect_line stacks "^sys_clock_nanosleep: .*$IN_SYSCALL (el0t_64_sync_handler )?$SYSCALL_ROOT .*nanosleep nap naps main .*_start\$"
    expect_no_line stacks 'bpf|perf_'
}

@test "a Go stack reaches its root" {
    use greeter-stripped
    run_tool trace -U p:./greeter-stripped:main.nine -- ./greeter-stripped
    expect_equal 'main.nine: main.nine main.main runtime.main runtime.goexit' "$(event_stacks)"
}

# Prints the last three digits of the address in each frame that gdb finds at ping's first inet_pton.
# Files are mapped at page boundaries, so those digits are the same in every run.
ping_frames_by_gdb() {
    gdb -batch -nx -iex 'set debug-file-directory' \
        -ex 'set startup-with-shell off' -ex 'set backtrace past-main' \
        -ex 'catch load libc.so' -ex run -ex delete -ex 'break *inet_pton' -ex continue \
        -ex "frame apply all -q p/x \$pc" --args /bin/ping -c1 localhost 2>gdb.log |
        sed -n 's/^\$[0-9]* = 0x.*\(...\)$/\1/p'
}

# trace_ping ARGUMENT...: leaves the frames of ping's first event in `frames`.
trace_ping() {
    start_tool trace "$@"
    ping -c1 localhost >/dev/null
    finish_tool INT
    perl -00 -ne 'if (/^\d+ +\d+ +ping +inet_pton *\n(.*\n)\n/ms) { print $1; exit }' report >frames
}

# bats test_tags=guest
@test "bcc's ping example gives every frame that gdb has, and the same offsets with and without -s" {
    trace_ping -s libc.so.6,/bin/ping 'p:c:inet_pton' -U
    mv frames as-written
    expect_line as-written '^        inet_pton\+0x0 \[libc.so.6\]$'
    expect_line as-written '^        getaddrinfo\+0x[0-9a-f]+ \[libc.so.6\]$'
    expect_no_line as-written 'unknown|truncated'

    trace_ping 'p:c:inet_pton' -U -a
    diff as-written <(cut -c -8,26- frames)
    diff <(ping_frames_by_gdb) <(grep -v inlined frames | cut -c 22-24)
}
